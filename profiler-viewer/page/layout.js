// Where each group, track and line lies, from top to bottom.

/** @import { Group, Lane, Role, Strip, Track } from "./types" */

export const GUTTER = 208;
export const RULER = 26;

/** @type {Record<Role, [string, number]>} Each lane's caption, and the height of its lines. */
const LANES = {
  steps: ["", 18],
  utilisation: ["busy", 30],
  memory: ["memory", 30],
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

const GROUP_HEIGHT = 24;
const TRACK_PADDING = 4;

/** @param {Lane} lane */
export const isCurve = (lane) => lane.role === "utilisation" || lane.role === "memory";

/**
 * @param {Track} track
 * @param {Lane[]} lanes
 * @param {number} top
 * @returns {Strip[]}
 */
function layOutTrack(track, lanes, top) {
  /** @type {Strip[]} */
  const lines = [];
  let bottom = top + TRACK_PADDING;
  for (const lane of lanes) {
    const [caption, height] = LANES[lane.role];
    for (let line = lane.lines.start; line < lane.lines.end; line++, bottom += height) {
      lines.push({ type: "line", top: bottom, height, line, lane, caption: line === lane.lines.start ? caption : "" });
    }
    bottom += 2;
  }
  return [{ type: "track", top, height: bottom + TRACK_PADDING - 2 - top, track }, ...lines];
}

/**
 * A closed group shows only how busy its devices were. A lone group has no heading.
 * @param {Group[]} groups
 * @param {Set<number>} open
 */
export function layOut(groups, open) {
  /** @type {Strip[]} */
  const strips = [];
  let top = 0;
  groups.forEach((group, index) => {
    const isOpen = open.has(index) || groups.length === 1;
    if (groups.length > 1) {
      strips.push({ type: "group", top, height: GROUP_HEIGHT, group, index, isOpen });
      top += GROUP_HEIGHT;
    }
    for (const track of group.tracks) {
      const lanes = track.lanes.filter((lane) => isOpen || lane.role === "utilisation");
      if (lanes.length === 0) continue;
      const own = layOutTrack(track, lanes, top);
      strips.push(...own);
      top += own[0].height;
    }
  });
  const byLine = new Map(strips.flatMap((strip) => (strip.type === "line" ? [[strip.line, strip]] : [])));
  return { strips, byLine, height: top };
}

/**
 * The index of the group that holds a line.
 * @param {Group[]} groups
 * @param {number} line
 */
export function groupOfLine(groups, line) {
  return groups.findIndex((group) => line < (group.tracks.at(-1)?.lanes.at(-1)?.lines.end ?? 0));
}
