// The roofline: each piece of work by its FLOPs a byte and its FLOP/s, under the device's peaks.

/** @import { Point, Roofline } from "./types" */
/** @import { Column } from "./table.js" */
/** @import { Find } from "./search.js" */
import { paintOf } from "./colors.js";
import { button, byId, element, fill, showTip, svg, swatch } from "./dom.js";
import { formatDuration, formatRate, formatShare, formatValue } from "./format.js";
import { Table, withFigures } from "./table.js";
import { changeUrl, urlNumbers } from "./url.js";

/** Pixels around the plot, for the axes' labels. */
const MARGIN = { left: 52, right: 14, top: 6, bottom: 30 };

/** @param {Point} point */
const intensityOf = ({ rates }) => rates.flops_per_s / rates.bytes_per_s;

/** @param {Point} point */
const colorOf = ({ family, color }) => paintOf({ name: family, noun: "scope", color }).thin;

/** @type {Column<Point>[]} */
const COLUMNS = [
  { name: "Time", title: "The time that its rates are over", value: ({ rates }) => rates.time_ns, format: formatDuration },
  { name: "FLOP/s", title: "FLOPs a second", value: ({ rates }) => rates.flops_per_s, format: (rate) => formatRate(rate, "") },
  { name: "Bytes/s", title: "Bytes a second", value: ({ rates }) => rates.bytes_per_s, format: (rate) => formatRate(rate, "B") },
  { name: "FLOP/B", title: "FLOPs for each byte", value: intensityOf, format: (intensity) => formatRate(intensity, "") },
  {
    name: "of roof",
    title: "How near it is to the peak that bounds it",
    value: ({ rates }) => rates.roof?.share ?? null,
    format: (share, { rates }) => `${formatShare(share, 1)} ${rates.roof?.bound}`,
    width: 106,
  },
];

/**
 * A logarithmic axis that holds `values` with some room, and the powers of ten to mark on it.
 * @param {number[]} values
 * @param {number} from The pixel of its least value.
 * @param {number} to
 */
function logAxis(values, from, to) {
  const logs = values.map(Math.log10);
  const [low, high] = [Math.min(...logs) - 0.55, Math.max(...logs) + 0.55];
  const stride = Math.ceil((high - low) / Math.max(1, Math.abs(to - from) / 30));
  const first = Math.ceil(low);
  const ticks = Array.from({ length: Math.floor((high - first) / stride) + 1 }, (_, i) => 10 ** (first + i * stride));
  const at = (/** @type {number} */ value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
  return { at, ticks, least: 10 ** low, greatest: 10 ** high };
}

/**
 * A roof for each peak of FLOP/s that some point is compared with, or for all if none is. Either of a
 * roof's two peaks is infinite if it isn't known.
 * @param {Roofline} roofline
 */
function roofsOf({ points, peaks }) {
  const used = new Set(points.map(({ rates }) => rates.roof?.data_type));
  return peaks.flatMap((device) => {
    const bandwidth = device.peaks.find(({ of }) => of === "memory")?.per_s ?? Infinity;
    const all = device.peaks.filter(({ of }) => of !== "memory");
    const shown = all.some(({ of }) => used.has(of)) ? all.filter(({ of }) => used.has(of)) : all;
    const rates = [...new Set(shown.map(({ per_s }) => per_s))];
    /** @param {number} rate */
    const typesOf = (rate) => (rates.length === 1 && shown.length > 2 ? "" : shown.filter(({ per_s }) => per_s === rate).map(({ of }) => of).join(", "));
    if (rates.length === 0) return bandwidth < Infinity ? [{ flops: Infinity, bandwidth, types: "" }] : [];
    return rates.map((flops) => ({ flops, bandwidth, types: typesOf(flops) }));
  });
}

/**
 * @param {Roofline} roofline
 * @param {Point | undefined} chosen
 * @param {(point: Point) => void} choose
 */
function plot(roofline, chosen, choose) {
  const [{ points }, roofs] = [roofline, roofsOf(roofline)];
  const [width, height] = [byId("flame").clientWidth, Math.max(110, byId("flame").clientHeight)];
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const ridges = roofs.map(({ flops, bandwidth }) => flops / bandwidth).filter((ridge) => ridge > 0 && ridge < Infinity);
  const x = logAxis([...points.map(intensityOf), ...ridges], left, right);
  const ceilings = roofs.map(({ flops, bandwidth }) => (flops < Infinity ? flops : bandwidth * x.greatest));
  const y = logAxis([...points.map(({ rates }) => rates.flops_per_s), ...ceilings], bottom, top);
  /** @type {(text: string, across: number, down: number, anchor: string) => SVGElement} */
  const label = (text, across, down, anchor) => svg("text", { x: across, y: down, "text-anchor": anchor }, text);
  /** @type {(tick: number) => string} */
  const round = (tick) => (tick < 1 ? formatValue(tick, "") : formatRate(tick, "").replace(/\.0+/, ""));

  const grid = [...x.ticks.map((tick) => `M${x.at(tick)} ${top}V${bottom}`), ...y.ticks.map((tick) => `M${left} ${y.at(tick)}H${right}`)];
  const lines = roofs.flatMap(({ flops, bandwidth, types }) => {
    const first = Math.max(x.least, y.least / bandwidth);
    const corners = [first, ...(flops / bandwidth > first && flops < Infinity ? [flops / bandwidth] : []), x.greatest];
    const path = corners.map((intensity) => `${x.at(intensity)} ${y.at(Math.min(flops, bandwidth * intensity))}`);
    const name = flops < Infinity && label(`${types} ${formatRate(flops, "FLOP/s")}`.trim(), left + 5, y.at(flops) - 4, "start");
    return [svg("path", { class: "roof", d: `M${path.join("L")}` }), name];
  });
  const bandwidths = new Set(roofs.map(({ bandwidth }) => bandwidth).filter(Number.isFinite));
  const note = roofs.length === 0 ? "no peaks are known" : [...bandwidths].map((rate) => `memory ${formatRate(rate, "B/s")}`).join(", ");
  // The longest come first, so the smaller dots lie on top.
  const dots = points.map((point) => {
    const { time_ns, flops_per_s, roof } = point.rates;
    const r = 2.5 + 5 * Math.sqrt(time_ns / points[0].rates.time_ns);
    const dot = svg("circle", { cx: x.at(intensityOf(point)), cy: y.at(flops_per_s), r, fill: colorOf(point), "aria-current": `${point === chosen}` });
    const figures = [formatRate(flops_per_s, "FLOP/s"), roof && `${formatShare(roof.share, 1)} of the ${roof.bound} roof`].filter(Boolean).join(" · ");
    dot.addEventListener("pointermove", (event) => showTip(/** @type {PointerEvent} */ (event), element("b", "", figures), point.name));
    dot.addEventListener("pointerout", (event) => showTip(/** @type {PointerEvent} */ (event)));
    dot.addEventListener("click", () => choose(point));
    return dot;
  });
  return svg(
    "svg",
    { class: "roofline", width, height, role: "img", "aria-label": "Roofline" },
    svg("path", { class: "grid", d: `${grid.join("")}M${left} ${top}V${bottom}H${right}` }),
    ...x.ticks.map((tick) => label(round(tick), x.at(tick), bottom + 12, "middle")),
    ...y.ticks.map((tick) => label(round(tick), left - 5, y.at(tick) + 3.5, "end")),
    label("FLOP/s", left - 5, height - 5, "end"),
    label("against FLOPs a byte", left, height - 5, "start"),
    label(note, right, height - 5, "end"),
    ...lines,
    ...dots,
  );
}

/**
 * Gives the function that shows the table of the points and the plot. The URL has the chosen point.
 * @param {Roofline} roofline
 * @param {Find} find
 */
export function mountRoofline(roofline, find) {
  const { points, peaks } = roofline;
  const chosen = () => points[urlNumbers("point")?.[0] ?? -1];
  /** @param {Point} point */
  const choose = (point) => {
    changeUrl({ point: `${points.indexOf(point)}` });
    find(point.query);
    show();
    byId("scopes").querySelector('[aria-current="true"]')?.scrollIntoView({ block: "center" });
  };
  const show = () => {
    table.show();
    fill(byId("figure-heading"), ["Roofline", ...peaks.map(({ device }) => device)].join(" · "));
    // The last figure may have left a scroll bar, which would narrow this one.
    fill(byId("flame"));
    fill(byId("flame"), plot(roofline, chosen(), choose));
  };
  /** @param {Point} point */
  const nameCell = (point) => {
    const name = Object.assign(button("name", () => choose(point), point.name), { ariaCurrent: `${point === chosen()}` });
    name.dataset.key = `point${points.indexOf(point)}`;
    return Object.assign(element("td", "", element("div", "", swatch(colorOf(point)), name)), { title: point.name });
  };
  /** @type {Table<Point>} */
  const table = new Table({
    heading: "Work",
    columns: withFigures(COLUMNS, points),
    rows: (compare) => points.toSorted(compare),
    name: (point) => point.name,
    nameCell,
    indent: () => 0,
    empty: "No work has both its FLOPs and its bytes known.",
  });
  return show;
}
