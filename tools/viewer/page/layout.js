// Where each group, track and line lies, from top to bottom.

/** @import { Group, Lane, Role, Strip, Track } from "./types" */

export const GUTTER = 208;
export const RULER = 26;
export const GROUP_HEIGHT = 21;
/** The most lines that the server gives in one window. */
export const MAX_LINES = 500;

/** @type {Record<Role, [string, number]>} Each lane's caption, and the height of its lines. */
const LANES = {
  steps: ["", 18],
  path: ["", 18],
  utilisation: ["busy", 30],
  memory: ["memory", 30],
  counter: ["", 32],
  projections: ["scopes", 17],
  envelopes: ["programs", 17],
  kernels: ["kernels", 21],
  copies: ["copies", 17],
  ranges: ["scopes", 17],
  spans: ["spans", 17],
  marks: ["marks", 13],
  operators: ["operators", 14],
  calls: ["calls", 17],
};

const TRACK_PADDING = 4;
const FOLD_HEIGHT = 20;

/** @param {Lane} lane */
export const isCurve = (lane) => ["utilisation", "memory", "counter"].includes(lane.role);

/**
 * The line of a group's critical path, if it has one.
 * @param {Group | undefined} group
 */
export const pathLineOf = (group) => group?.tracks.find(({ lanes }) => lanes[0].role === "path")?.lanes[0].lines.start;

/**
 * @param {Track} track
 * @param {Lane} lane
 * @param {number} top
 * @param {number} height Of each line.
 * @param {string} caption
 * @param {(line: number) => boolean} isShown
 * @returns {Strip[]}
 */
function layOutLane(track, lane, top, height, caption, isShown = () => true) {
  const { start, end } = lane.lines;
  const lines = Array.from({ length: end - start }, (_, i) => start + i).filter(isShown);
  return lines.map((line, i) => ({ type: "line", top: top + i * height, height, line, track, lane, caption: i ? "" : caption }));
}

/**
 * A closed group has its name in the gutter, beside how busy its devices were and their kernels.
 * @param {Group} group
 * @param {number} top
 * @param {number} scale
 */
function layOutClosed(group, top, scale) {
  const lanes = group.tracks.flatMap((track) => track.lanes.map((lane) => ({ track, lane })));
  /** @type {Strip[]} */
  const strips = [];
  let bottom = top + 2;
  for (const { track, lane } of lanes.filter(({ lane: { role } }) => role === "utilisation" || role === "kernels")) {
    const height = Math.floor((isCurve(lane) ? 18 : 10) * scale);
    const lines = layOutLane(track, lane, bottom, height, isCurve(lane) ? "busy" : "");
    strips.push(...lines);
    bottom += lines.length * height;
  }
  return { strips, bottom: Math.max(bottom + 3, top + GROUP_HEIGHT) };
}

/**
 * @param {Group} group
 * @param {number} top
 * @param {number} scale
 * @param {[number, number] | null} folded
 */
function layOutOpen(group, top, scale, folded) {
  const isShown = (/** @type {number} */ line) => !folded || line <= folded[0] || line >= folded[1];
  /** @type {Strip[]} */
  const strips = [];
  let bottom = top;
  for (const track of group.tracks) {
    /** @type {Strip[]} */
    const lines = [];
    let y = bottom + TRACK_PADDING;
    for (const lane of track.lanes) {
      const [caption, height] = [LANES[lane.role][0], Math.round(LANES[lane.role][1] * scale)];
      const own = layOutLane(track, lane, y, height, caption, isShown);
      lines.push(...own);
      if (own.length > 0) y += own.length * height + 1;
    }
    if (lines.length === 0) continue;
    const height = y + TRACK_PADDING - 1 - bottom;
    strips.push({ type: "track", top: bottom, height, track }, ...lines);
    bottom += height;
    if (folded && lines.some((strip) => strip.type === "line" && strip.line === folded[0])) {
      strips.push({ type: "fold", top: bottom, height: FOLD_HEIGHT, count: folded[1] - folded[0] - 1 });
      bottom += FOLD_HEIGHT;
    }
  }
  return { strips, bottom };
}

/**
 * A lone group has no heading, and is always open.
 * @param {Group[]} groups
 * @param {Set<number>} open
 * @param {number} [scale] Of the lines' heights.
 * @param {[number, number] | null} [folded] The lines between these two are left out.
 */
export function layOut(groups, open, scale = 1, folded = null) {
  /** @type {Strip[]} */
  const strips = [];
  let top = 0;
  groups.forEach((group, index) => {
    const hasHeading = groups.length > 1;
    const isOpen = open.has(index) || !hasHeading;
    const own = isOpen
      ? layOutOpen(group, top + (hasHeading ? GROUP_HEIGHT : 0), scale, folded)
      : layOutClosed(group, top, scale);
    if (hasHeading) strips.push({ type: "group", top, height: isOpen ? GROUP_HEIGHT : own.bottom - top, group, index, isOpen });
    strips.push(...own.strips);
    top = own.bottom;
  });
  const byLine = new Map(strips.flatMap((strip) => (strip.type === "line" ? [[strip.line, strip]] : [])));
  return { strips, byLine, height: top };
}

/**
 * The group and the track that hold a line, and the track of its device if it is a stream's.
 * @param {Group[]} groups
 * @param {number} line
 */
export function locate(groups, line) {
  const reaches = (/** @type {Track | undefined} */ track) => line < (track?.lanes.at(-1)?.lines.end ?? 0);
  const index = groups.findIndex((group) => reaches(group.tracks.at(-1)));
  const tracks = groups[index]?.tracks ?? [];
  const at = tracks.findIndex(reaches);
  const isStream = tracks[at]?.lanes.some(({ role }) => ["kernels", "copies", "envelopes"].includes(role));
  const device = isStream ? tracks.slice(0, at).findLast(({ lanes }) => lanes[0].role === "utilisation") : undefined;
  return { index, track: tracks.at(at), device };
}
