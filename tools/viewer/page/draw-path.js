// Lighting a critical path: a veil over whatever is off it, and a line that runs from lane to lane.

/** @import { Label, Track } from "./types" */
/** @import { DrawState } from "./draw-marks.js" */
/** @import { View } from "./view.js" */
import { paintOf } from "./colors.js";
import { forVisible } from "./draw-marks.js";
import { clamp } from "./format.js";
import { GUTTER, locate } from "./layout.js";

const VEIL_OPACITY = 0.76;
/** Segments are joined only if one is this many pixels wide. Otherwise the joins would fill the screen. */
const LEAST_JOINED = 5;

/** @typedef {{ label: Label, track: Track | undefined, left: number, right: number, isWide: boolean }} Segment */

/**
 * Fades every lane, except where the path runs along its track.
 * @param {DrawState} state
 * @param {Segment[]} segments
 */
function drawVeil({ context, view, theme }, segments) {
  /** @type {Map<Track | undefined, Segment[]>} */
  const byTrack = new Map();
  for (const segment of segments) {
    const own = byTrack.get(segment.track) ?? [];
    byTrack.set(segment.track, own);
    own.push(segment);
  }
  context.fillStyle = theme.panel;
  context.globalAlpha = VEIL_OPACITY;
  for (const strip of view.visibleStrips()) {
    if (strip.type !== "line" || strip.lane.role === "steps" || strip.line === view.pathLine) continue;
    let x = GUTTER;
    for (const { left, right } of [...(byTrack.get(strip.track) ?? []), { left: view.width, right: view.width }]) {
      if (Math.floor(left) > x) context.fillRect(x, view.yOf(strip.top), Math.floor(left) - x, strip.height);
      x = Math.max(x, Math.ceil(right));
    }
  }
  context.globalAlpha = 1;
}

/**
 * The height at which the path runs along a lane, if the lane is laid out. It passes under a stream's
 * operations and over a thread's events, and so between the two.
 * @param {View} view
 * @param {Label} label
 */
function heightOf(view, { line = -1 }) {
  const strip = view.layout.byLine.get(line);
  if (!strip) return null;
  const isOnDevice = strip.lane.role === "kernels" || strip.lane.role === "copies";
  return view.yOf(strip.top) + (isOnDevice ? strip.height : 0) - 0.5;
}

/** @param {DrawState} state */
export function drawPath(state) {
  const { context, view, theme } = state;
  const marks = view.frame.lines.get(view.pathLine ?? -1);
  if (!marks) return;
  const { labels } = view.frame;
  const tracks = labels.map(({ line }) => (line === undefined ? undefined : locate(view.store.overview.groups, line).track));
  /** @type {Segment[]} */
  const segments = [];
  forVisible(view, marks, (i, from, to) => {
    const [left, right] = [from, to].map((x) => clamp(GUTTER + x, GUTTER - 2, view.width + 2));
    segments.push({ label: labels[marks.label[i]], track: tracks[marks.label[i]], left, right, isWide: to - from >= LEAST_JOINED });
  });
  drawVeil(state, segments);

  segments.forEach(({ label, left, right, isWide }, i) => {
    const [y, before] = [heightOf(view, label), segments[i - 1]];
    if (y === null) return;
    const previous = before && (isWide || before.isWide) ? heightOf(view, before.label) : null;
    context.fillStyle = theme.muted;
    if (previous !== null) context.fillRect(left - 0.5, Math.min(y, previous), 1, Math.abs(y - previous));
    context.fillStyle = paintOf(label).thin;
    context.fillRect(left, y - 1.5, Math.max(1, right - left), 3);
  });
}
