// The table of kernels, and beside it the chosen kernel's distribution and scopes.

/** @import { Distribution, Kernel, Overview } from "./types" */
/** @import { Column } from "./table.js" */
/** @import { Find } from "./search.js" */
import { button, byId, element, fill, showTip, svg } from "./dom.js";
import { formatCount, formatDuration, formatShare, formatShortCount } from "./format.js";
import { Table, withFigures } from "./table.js";
import { changeUrl, urlNumbers } from "./url.js";

/**
 * The durations from which and up to which a bin counts, as in `distribution.rs`.
 * @param {Distribution} distribution
 * @param {number} bin
 */
const edgesOf = ({ min, max, bins }, bin) => [bin, bin + 1].map((edge) => (min + 1) * ((max + 1) / (min + 1)) ** (edge / bins.length) - 1);

/**
 * Each bin's height from 0 to 1. Even a lone run shows, since the rare ones are often the point.
 * @param {Distribution} distribution
 */
const heightsOf = ({ bins }) => bins.map((count) => count && Math.max(0.08, count / Math.max(...bins)));

/** @param {Distribution} distribution */
function sparkline(distribution) {
  const bars = heightsOf(distribution).map((height, bin) => `M${bin} 1h1v${-height}h-1z`);
  return svg("svg", { class: "spark", viewBox: `0 0 ${bars.length} 1`, preserveAspectRatio: "none" }, svg("path", { d: bars.join("") }));
}

/** @param {Kernel} kernel */
function histogram({ distribution, median, p99 }) {
  const { min, max, bins } = distribution;
  if (min === max) return element("p", "quiet", bins[0] > 0 ? `Every run took ${formatDuration(min)}.` : "No run has a time.");
  const bars = heightsOf(distribution).map((height, bin) => {
    const bar = element("span", "");
    bar.style.setProperty("--height", `${100 * height}%`);
    const count = `${formatCount(bins[bin])} ${bins[bin] === 1 ? "run" : "runs"}`;
    const edges = edgesOf(distribution, bin).map(formatDuration).join(" to ");
    bar.addEventListener("pointermove", (event) => showTip(event, element("b", "", count), edges));
    bar.addEventListener("pointerout", (event) => showTip(event));
    return bar;
  });
  const axis = [formatDuration(min), `median ${formatDuration(median)} · p99 ${formatDuration(p99)}`, formatDuration(max)];
  return element("div", "histogram", element("div", "bins", ...bars), element("div", "axis", ...axis.map((text) => element("span", "", text))));
}

/**
 * @param {Kernel} kernel
 * @param {Find} find
 */
function showKernel(kernel, find) {
  const { name, full_name, kind, shape, sum, scopes, scope_count } = kernel;
  const shares = scopes.map(({ path, count, sum_ns }) => {
    const title = path.join("/");
    const scope = title ? Object.assign(button("link", () => find(title), element("bdi", "", title)), { title }) : "no scope";
    const figures = [`${formatShortCount(count)}×`, formatDuration(sum_ns), formatShare(sum_ns, sum)];
    return element("li", "", element("span", "", scope), ...figures.map((figure) => element("span", "", figure)));
  });
  const launch = shape && shape.grid[0] > 0 && `grid ${shape.grid.join("×")}, block ${shape.block.join("×")}`;
  fill(byId("figure-heading"), name);
  fill(
    byId("flame"),
    histogram(kernel),
    element("ul", "kernel-scopes", ...shares),
    scope_count > scopes.length && element("p", "quiet", `And ${formatCount(scope_count - scopes.length)} lighter scopes.`),
    element("p", "quiet", [`Kind: ${kind.replaceAll("_", " ")}`, launch].filter(Boolean).join(" · ")),
    full_name !== name && element("p", "quiet", element("code", "", full_name)),
  );
}

/**
 * A GPU's time and a CPU stream's never share a total, so in a job with both, only the first has shares.
 * @param {Overview["totals"]} totals
 * @returns {Column<Kernel>[]}
 */
function columnsOf({ sum_ns, cpu_ns }) {
  const isMixed = cpu_ns > 0 && cpu_ns < sum_ns;
  const whole = isMixed ? sum_ns - cpu_ns : sum_ns;
  return [
    { name: "Total", title: "The durations of its runs, added", value: (it) => it.sum, format: formatDuration },
    { name: "Share", title: "Of all device time", value: (it) => it.sum - (isMixed ? it.cpu : 0), format: (own) => formatShare(own, whole), whole, width: 56 },
    { name: "Runs", title: "How often it ran", value: (it) => it.count, format: formatShortCount, width: 50 },
    { name: "Untimed", title: "Runs that have no time, and are in no sum", value: (it) => it.untimed, format: formatShortCount },
    { name: "median", title: "The median duration", value: (it) => it.median, format: formatDuration },
    { name: "p99", title: "The duration that 99% of the runs don't exceed", value: (it) => it.p99, format: formatDuration },
    {
      name: "Spread",
      title: "Its runs from the shortest to the longest. It sorts by the ratio of the two",
      value: ({ distribution: { min, max } }) => (max > min ? (max + 1) / (min + 1) : null),
      format: (_, { distribution }) => sparkline(distribution),
    },
    { name: "Scopes", title: "How many scopes launched it", value: (it) => it.scopes[0]?.path.length > 0 || it.scope_count > 1 ? it.scope_count : null, format: formatShortCount, width: 58 },
  ];
}

/**
 * Gives the function that shows both panels. The URL has the chosen kernel.
 * @param {Overview} overview
 * @param {Find} find
 */
export function mountKernels({ kernels, totals }, find) {
  const chosen = () => kernels[urlNumbers("kernel")?.[0] ?? 0] ?? kernels[0];
  const show = () => {
    table.show();
    showKernel(chosen(), find);
  };
  /** @param {Kernel} kernel */
  const nameCell = (kernel) => {
    const choose = () => {
      changeUrl({ kernel: `${kernels.indexOf(kernel)}` });
      find(kernel.name);
      show();
    };
    const name = Object.assign(button("name", choose, kernel.name), { ariaCurrent: `${kernel === chosen()}` });
    name.dataset.key = `kernel${kernels.indexOf(kernel)}`;
    return Object.assign(element("td", "", element("div", "", name)), { title: kernel.name });
  };
  /** @type {Table<Kernel>} */
  const table = new Table({
    heading: "Kernel",
    columns: withFigures(columnsOf(totals), kernels),
    rows: (compare) => kernels.toSorted(compare),
    name: (kernel) => kernel.name,
    nameCell,
    indent: () => 0,
    empty: "The trace has no kernels.",
  });
  return show;
}
