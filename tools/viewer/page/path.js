// Lighting a rank's critical path, and following it from one cause to the next.

/** @import { Cause } from "./types" */
/** @import { View } from "./view.js" */
import { showFailure } from "./dom.js";
import { clamp } from "./format.js";
import { locate, pathLineOf } from "./layout.js";
import { markAt } from "./marks.js";

/** @type {Record<Cause, string>} What happened during a segment, in the order in which the report lists causes. */
export const CAUSES = {
  compute: "a kernel ran",
  copy: "a copy or a memset ran",
  communication: "a collective ran, after every rank had joined it",
  launch: "a launch ran, an operation was about to start, or a wait was about to return",
  host: "a thread did its own work",
  unknown: "the trace doesn't say",
};

/** Moves happen in order, however fast the keys come. */
let moves = Promise.resolve();

/**
 * The group whose path the user means: the lit one, the selection's, or the one that the report leads with.
 * @param {View} view
 */
function meantGroup({ litGroup, selection, store: { overview } }) {
  const candidates = [litGroup, selection && locate(overview.groups, selection.place.line).index, overview.longest_path];
  return candidates.find((group) => group !== null && pathLineOf(overview.groups[group]) !== undefined) ?? null;
}

/** @param {View} view */
export function togglePath(view) {
  view.lightPath(view.litGroup === null ? meantGroup(view) : null);
}

/**
 * The index of the segment in which the selected event ends, or else the one at the right of the view.
 * @param {View} view
 * @param {number} line
 */
async function firstSegment({ store, selection, to }, line) {
  const [first, last] = store.overview.extent;
  const time = clamp(Math.floor(selection?.place.end ?? to), first + 1, last) - 1;
  // A path ends with its own rank's trace, which may be before that time.
  for (const from of [time, first]) {
    const marks = (await store.window({ from, to: time + 1, pixels: 1, lines: [line], query: "" })).lines.get(line);
    const i = marks ? markAt(marks, time + 0.5, Infinity) : -1;
    if (marks && i >= 0) return marks.first[i] + marks.count[i] - 1;
  }
  return 0;
}

/**
 * Selects the cause of the selected segment, or its effect. If no segment is selected, it selects one.
 * @param {View} view
 * @param {-1 | 1} direction
 */
export function followPath(view, direction) {
  const move = async () => {
    const at = view.selection?.kind.noun === "path" ? view.selection.place : null;
    const group = meantGroup(view);
    const line = at?.line ?? (group === null ? undefined : pathLineOf(view.store.overview.groups[group]));
    if (line === undefined) return;
    const index = at ? at.index + direction : await firstSegment(view, line);
    const segment = index >= 0 && (await view.store.details(line, index));
    if (!segment) return;
    if (!at) view.remember();
    const { start, end } = segment.place;
    if (end - start > view.span) view.showAround(start, end, 0.5);
    view.reveal({ ...segment.place, line: segment.links.owner?.line ?? segment.kind.line ?? line });
    await view.select(segment.place);
  };
  moves = moves.then(move).catch(showFailure);
}
