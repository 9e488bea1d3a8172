// What the report says of the whole job: its totals, warnings, critical path, verdict and findings.

/** @import { Cause, Finding, Overview } from "./types" */
/** @import { View } from "./view.js" */
import { paintOf } from "./colors.js";
import { button, byId, element, fill, showFailure, sourcePath } from "./dom.js";
import { evidenceOf } from "./evidence.js";
import { formatCount, formatDuration, formatShare } from "./format.js";
import { pathLineOf } from "./layout.js";
import { followPath } from "./path.js";

/** @param {Overview} overview */
function figuresOf({ extent, groups, totals, busy }) {
  const gpuTime = totals.sum_ns - totals.cpu_ns;
  return [
    [formatDuration(extent[1] - extent[0]), "long"],
    groups.length > 1 ? [formatCount(groups.length), groups.some((it) => it.program) ? "processes" : "ranks"] : [],
    totals.ops > 0 ? [formatCount(totals.kernels), totals.kernels === 1 ? "kernel" : "kernels"] : [],
    totals.ops > 0 ? [formatDuration(gpuTime || totals.cpu_ns), gpuTime ? "device time" : "on CPU streams"] : [],
    busy[1] > 0 ? [formatShare(...busy), "busy"] : [],
  ].filter((figure) => figure.length > 0);
}

/**
 * Sets what stands between backticks as a name, and keeps each time with its unit.
 * @param {string} text
 */
const withNames = (text) =>
  text.split(/`([^`]+)`/).map((piece, i) => (i % 2 ? element("em", "", piece) : piece.replaceAll(/(?<=\d) (?=[nµm]?s\b)/g, "\u00a0")));

/**
 * @param {View} view
 * @param {Finding} finding
 * @param {() => void} clearSearch
 */
function findingCard(view, finding, clearSearch) {
  const { rule, cost_ns, message, remedy, file, line, ranks, window } = finding;
  const zoomTo = async () => {
    view.remember();
    clearSearch();
    view.lightPath(null);
    for (const other of byId("findings").children) other.classList.toggle("chosen", other === card);
    view.highlight = [window.start_ns, window.end_ns];
    view.revealRank(window.rank);
    view.showAround(window.start_ns, window.end_ns, 0.15);
    const evidence = await evidenceOf(view.store, finding);
    if (evidence) view.openAround(evidence.line);
    await view.select(evidence);
  };
  const worst = ranks.length > 1 ? `, the worst of ${ranks.length}` : "";
  const { groups } = view.store.overview;
  const program = groups.find((group) => group.rank === window.rank)?.program;
  const place = program ? ` in ${program}` : ` on rank ${window.rank}`;
  const where = groups.length > 1 && element("span", "remedy", `${place}${worst}`);
  const card = button(
    "finding",
    () => zoomTo().catch(showFailure),
    element("span", "finding-head", element("span", "", element("b", "", rule), where), element("span", "cost", formatDuration(cost_ns))),
    element("span", "", ...withNames(message)),
    element("span", "remedy", ...withNames(remedy)),
    file && sourcePath("remedy", line > 0 ? `${file}:${line}` : file),
  );
  return card;
}

/**
 * What bounds the run, for the rank whose path is lit, or else for the one that the report leads with.
 * @param {View} view
 */
export function showPathSummary(view) {
  const { groups, longest_path } = view.store.overview;
  const group = groups[view.litGroup ?? longest_path ?? -1];
  byId("bound").hidden = !group?.path;
  if (!group?.path) return;
  const causes = /** @type {[Cause, number][]} */ (Object.entries(group.path.causes));
  const parts = causes.filter(([, time]) => time > 0).sort((a, b) => b[1] - a[1]).map(([cause, time]) => {
    const part = Object.assign(element("span", ""), { title: `${cause}: ${formatDuration(time)}` });
    Object.assign(part.style, { flexGrow: time, background: paintOf({ name: "", noun: "path", color: null, cause }).thin });
    return part;
  });
  const follow = pathLineOf(group) !== undefined && button("link", () => followPath(view, -1), "Follow it back");
  fill(byId("bound"), element("div", "causes", ...parts), element("p", "", ...withNames(group.path.sentence), " ", follow));
}

/**
 * @param {View} view
 * @param {() => void} clearSearch
 */
export function showSummary(view, clearSearch) {
  const { overview } = view.store;
  const { title, filter, warnings, notes, verdict, conclusion, summary, findings } = overview;
  document.title = `${title} · kernscope`;
  fill(byId("title"), title);
  const figures = figuresOf(overview).map(([value, name]) => element("span", "", element("b", "", value), ` ${name}`));
  fill(byId("figures"), ...figures);
  fill(byId("filter"), "Filtered by ", element("code", "", filter), ". The figures are of that part alone.");
  byId("filter").hidden = filter === "";
  fill(byId("warnings"), warnings.join(" "));
  byId("warnings").hidden = warnings.length === 0;
  fill(byId("finding-count"), findings.length > 0 && `${findings.length} ${findings.length === 1 ? "finding" : "findings"}`);
  fill(
    byId("findings"),
    conclusion && element("p", `verdict ${verdict}`, ...withNames(conclusion)),
    ...findings.map((finding) => findingCard(view, finding, clearSearch)),
    ...[...summary, ...notes].map((sentence) => element("p", "quiet", ...withNames(sentence))),
  );
}
