// The panel that traces the selected event back.

/** @import { Details, Noun, Place } from "./types" */
/** @import { Child } from "./dom.js" */
/** @import { Find } from "./search.js" */
/** @import { View } from "./view.js" */
import { paintOf } from "./colors.js";
import { button, byId, element, fill, keepingFocus, showFailure, sourcePath, swatch } from "./dom.js";
import { formatBytes, formatDuration, formatInstant } from "./format.js";
import { locate } from "./layout.js";
import { CAUSES, followPath } from "./path.js";

/** @type {Record<Noun, string>} */
const HEADINGS = {
  scope: "Scope on the host",
  projection: "Scope on the device",
  operator: "Operator",
  step: "Step",
  kernel: "Kernel",
  copy: "Copy",
  memset: "Memset",
  envelope: "Program run",
  wait: "Blocking call",
  launch: "Launch",
  call: "Call",
  path: "On the critical path",
};

/**
 * A path in which each name finds its scope.
 * @param {string[]} path
 * @param {Find} find
 * @param {number} [most] Only this many of the last names show.
 */
function crumbs(path, find, most = path.length) {
  const links = path.map((name, i) => button("link", () => find(path.slice(0, i + 1).join("/")), name)).slice(-most);
  return element("span", "crumbs", path.length > most && "…/", ...links.flatMap((link, i) => (i > 0 ? ["/", link] : [link])));
}

/**
 * A link that selects another event.
 * @param {View} view
 * @param {Place} place
 * @param {string} name
 */
function linkTo(view, place, name) {
  const goThere = () => {
    view.remember();
    view.reveal(place);
    view.select(place).catch(showFailure);
  };
  return button("link", goThere, name);
}

/**
 * The rank, and the device and stream or the thread.
 * @param {View} view
 * @param {Place} place
 * @returns {[string, Child][]}
 */
function locationFacts(view, { line }) {
  const { groups } = view.store.overview;
  const { index, track, device } = locate(groups, line);
  const named = [device, track].flatMap((own) => {
    const [, what, which] = own?.title.match(/^(Device|Stream|Thread) (.*)/) ?? [];
    return what ? [/** @type {[string, Child]} */ ([what, [which, own?.subtitle].filter(Boolean).join(" · ")])] : [];
  });
  const { rank, program } = groups[index];
  return [[program ? "Process" : "Rank", groups.length > 1 && (program ?? `${rank}`)], ...named];
}

/**
 * @param {View} view
 * @param {Details} details
 * @returns {[string, Child][]}
 */
function launchFacts(view, { links: { launch } }) {
  if (!launch) return view.launched.map(({ place, kind }) => ["Launched", linkTo(view, place, kind.name)]);
  return [
    ["Launched by", launch.place ? linkTo(view, launch.place, launch.api) : launch.api],
    ["On thread", launch.thread],
    ["In operator", launch.operator],
    ["Queue delay", formatDuration(launch.queue_delay)],
  ];
}

/**
 * @param {View} view
 * @param {Details} details
 * @param {Find} find
 * @returns {[string, Child][]}
 */
function factsOf(view, details, find) {
  const { place, kind, links } = details;
  const [duration, { correlation }] = [place.end - place.start, links];
  const rate = kind.bytes && duration > 0 ? ` at ${(kind.bytes / duration).toFixed(1)} GB/s` : "";
  return [
    ["Scope", kind.scope.length > 0 ? crumbs(kind.scope, find) : "none"],
    ["Function", kind.function.length > 0 && crumbs(kind.function, find, 3)],
    ["Source", kind.source && sourcePath("", kind.source)],
    ["Duration", formatDuration(duration)],
    ["Start", formatInstant(place.start, 1)],
    ["Size", kind.bytes !== null && formatBytes(kind.bytes) + rate],
    ["Step", links.step],
    ...locationFacts(view, place),
    ...launchFacts(view, details),
    ["Correlation", correlation && button("link", () => find(correlation), correlation)],
    ...(links.arguments ?? []),
    ...kind.facts,
    ["Full name", kind.full_name !== kind.name && element("code", "", kind.full_name)],
  ];
}

/**
 * @param {View} view
 * @param {Details} segment
 * @param {Find} find
 * @returns {[string, Child][]}
 */
function segmentFacts(view, { place, kind: { cause = "unknown", line } }, find) {
  const { owner } = view;
  return [
    ["Cause", `${cause}: ${CAUSES[cause]}`],
    ["Duration", formatDuration(place.end - place.start)],
    ["Start", formatInstant(place.start, 1)],
    ["Event", owner && linkTo(view, owner.place, owner.kind.name)],
    ["Scope", owner && owner.kind.scope.length > 0 && crumbs(owner.kind.scope, find)],
    ["Source", owner?.kind.source && sourcePath("", owner.kind.source)],
    ...(line === undefined ? [] : locationFacts(view, { ...place, line })),
  ];
}

/**
 * @param {View} view
 * @param {Place} place Of the selected segment.
 */
function pathButtons(view, { index }) {
  const back = Object.assign(button("action", () => followPath(view, -1), "← Its cause"), { title: ",", disabled: index === 0 });
  const on = Object.assign(button("action", () => followPath(view, 1), "What followed →"), { title: "." });
  [back.dataset.key, on.dataset.key] = ["back", "on"];
  return element("div", "actions", back, on);
}

/**
 * @param {View} view
 * @param {Find} find
 */
export function showDetails(view, find) {
  const details = view.selection;
  byId("hints").hidden = details !== null;
  byId("focus").hidden = details === null;
  byId("details").parentElement?.scrollTo(0, 0);
  fill(byId("details-heading"), details ? HEADINGS[details.kind.noun] : "Details");
  if (!details) return fill(byId("details"));
  const isSegment = details.kind.noun === "path";
  const facts = (isSegment ? segmentFacts : factsOf)(view, details, find).filter(([, value]) => value);
  const contents = [
    element("h3", "", swatch(paintOf(details.kind).fill), details.kind.name),
    isSegment && pathButtons(view, details.place),
    element("dl", "", ...facts.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)])),
  ];
  keepingFocus(byId("details"), () => fill(byId("details"), ...contents));
}
