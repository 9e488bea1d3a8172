// Drawing the timeline: the ruler, the tracks' names, and the selection over the lines.

/** @import { Place, Strip, Track } from "./types" */
/** @import { DrawState } from "./draw-marks.js" */
/** @import { View } from "./view.js" */
import { readTheme } from "./colors.js";
import { drawCurve, formatLevel } from "./draw-curves.js";
import { drawEvents, fitText } from "./draw-marks.js";
import { drawPath } from "./draw-path.js";
import { clamp, formatCount, formatDuration, formatInstant } from "./format.js";
import { GROUP_HEIGHT, GUTTER, RULER, isCurve } from "./layout.js";

/**
 * The round times at which the ruler has ticks, and their distance.
 * @param {View} view
 */
function ticksOf(view) {
  const least = Math.max(1, (view.span / view.plotWidth) * (view.to / view.span > 1e4 ? 120 : 90));
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((multiple) => multiple * power >= least) ?? 10);
  const first = Math.max(0, Math.ceil(view.from / step));
  const length = Math.min(view.plotWidth, Math.floor(view.to / step) - first + 1);
  return { step, times: Array.from({ length }, (_, i) => (first + i) * step) };
}

/**
 * Runs `draw` with nothing showing left of `left` or over the ruler.
 * @param {DrawState} state
 * @param {number} left
 * @param {() => void} draw
 */
function clipped({ context, view }, left, draw) {
  context.save();
  context.beginPath();
  context.rect(left, RULER, view.width, view.height);
  context.clip();
  draw();
  context.restore();
}

/**
 * An open group's heading runs across the timeline. A closed one's is in the gutter.
 * @param {DrawState} state
 * @param {Extract<Strip, { type: "group" }> & { device?: Track }} strip
 */
function drawGroup({ context, view, theme }, { top, height, group, isOpen, device }) {
  const [y, middle] = [view.yOf(top), view.yOf(top) + GROUP_HEIGHT / 2];
  context.fillStyle = theme.band;
  context.fillRect(0, y, isOpen ? view.width : GUTTER - 1, height);
  context.fillStyle = theme.rule;
  context.fillRect(0, y + height - 1, view.width, 1);
  context.strokeStyle = theme.muted;
  context.lineWidth = 1.5;
  context.stroke(new Path2D(isOpen ? `M11 ${middle - 2}l4 4l4 -4` : `M13 ${middle - 4}l4 4l-4 4`));
  context.font = `600 12px ${theme.font}`;
  context.fillStyle = theme.text;
  const used = fitText(context, group.program ?? `Rank ${group.rank}`, 26, middle + 0.5, GUTTER);
  context.font = `11px ${theme.font}`;
  context.fillStyle = theme.muted;
  const subtitle = [group.subtitle, device?.title, device?.subtitle].filter(Boolean).join(" · ");
  if (isOpen) fitText(context, subtitle, 36 + used, middle + 0.5, view.width - 48 - used);
  else if (height >= 36) fitText(context, subtitle, 26, middle + 15, GUTTER - 36);
}

/**
 * @param {DrawState} state
 * @param {Extract<Strip, { type: "fold" }>} strip
 */
function drawFold({ context, view, theme }, { top, height, count }) {
  context.fillStyle = theme.band;
  context.fillRect(0, view.yOf(top), view.width, height);
  context.font = `11px ${theme.font}`;
  context.fillStyle = theme.accent;
  context.fillText(`Show ${formatCount(count)} hidden rows`, 12, view.yOf(top) + height / 2);
}

/**
 * @param {DrawState} state
 * @param {Extract<Strip, { type: "track" }>} strip
 */
function drawTrack({ context, view, theme }, { top, height, track }) {
  const bottom = view.yOf(top) + height;
  context.fillStyle = theme.grid;
  context.fillRect(0, bottom - 1, view.width, 1);
  const [lane] = track.lanes;
  const subtitle = lane.range ? [...new Set([0, 1].map((level) => formatLevel(lane, level)))].join(" to ") : track.subtitle;
  const hasTwoLines = subtitle !== "" && height >= 36;
  // The title stays in sight while its track does.
  const y = Math.min(Math.max(view.yOf(top), RULER + (view.stuckHeading ? GROUP_HEIGHT : 0)) + 14, bottom - (hasTwoLines ? 25 : 11));
  const room = GUTTER - (lane.range ? 20 : 74);
  context.font = `500 11.5px ${theme.font}`;
  context.fillStyle = theme.text;
  const used = fitText(context, track.title, 12, y, room) + 6;
  context.font = `10.5px ${theme.font}`;
  context.fillStyle = theme.muted;
  if (hasTwoLines) fitText(context, subtitle, 12, y + 14, room);
  else fitText(context, subtitle, 12 + used, y, room - used);
}

/**
 * @param {DrawState} state
 * @param {Strip} strip
 */
function drawHeading(state, strip) {
  const { context, view, theme } = state;
  if (strip.type === "group") return drawGroup(state, strip);
  if (strip.type === "track") return drawTrack(state, strip);
  if (strip.type === "fold") return drawFold(state, strip);
  context.font = `10.5px ${theme.font}`;
  context.fillStyle = theme.muted;
  const y = view.yOf(strip.top) + Math.min(10, strip.height / 2);
  context.fillText(strip.caption, GUTTER - 9 - context.measureText(strip.caption).width, y);
}

/**
 * Outlines an event, and gives its box if its line is laid out.
 * @param {DrawState} state
 * @param {Place} place
 */
function outline({ context, view, theme }, { start, end, line }) {
  const strip = view.layout.byLine.get(line);
  if (!strip) return null;
  const [left, right] = [start, end].map((time) => clamp(view.xOf(time), -1e4, 1e4));
  const [top, bottom] = [view.yOf(strip.top) - 0.5, view.yOf(strip.top) + strip.height - 0.5];
  context.strokeStyle = theme.text;
  context.lineWidth = 1.5;
  context.beginPath();
  context.roundRect(left - 0.5, top, Math.max(2, right - left), bottom - top, 3);
  context.stroke();
  return { left, right, top, bottom };
}

/**
 * The selected event, and an arrow to an operation from its launch, which is always on a line below.
 * @param {DrawState} state
 */
function drawSelection(state) {
  const { context, view, theme } = state;
  const [{ selection }, [first]] = [view, view.launched];
  if (view.owner) outline(state, view.owner.place);
  const ends = first ? [first.place, selection?.place] : [selection?.place, selection?.links.launch?.place];
  const [to, from] = ends.map((place) => place && outline(state, place));
  if (!to || !from) return;
  const x = to.left + Math.min(6, (to.right - to.left) / 2);
  const [origin, tip] = [(from.left + from.right) / 2, to.bottom + 1];
  const bend = (from.top + tip) / 2;
  const shaft = new Path2D(`M${origin} ${from.top}C${origin} ${bend} ${x} ${bend} ${x} ${tip + 6}`);
  context.strokeStyle = theme.panel;
  context.lineWidth = 4;
  context.stroke(shaft);
  context.strokeStyle = context.fillStyle = theme.text;
  context.lineWidth = 1.5;
  context.stroke(shaft);
  context.fill(new Path2D(`M${x} ${tip}l4.5 8h-9z`));
}

/** @param {DrawState} state */
function drawHighlight({ context, view, theme }) {
  if (!view.highlight) return;
  const [from, to] = view.highlight;
  if (to < view.from || from > view.to) return;
  const [left, right] = [from, to].map((time) => clamp(view.xOf(time), GUTTER, view.width));
  context.fillStyle = theme.accent;
  context.globalAlpha = 0.09;
  context.fillRect(left, 0, right - left, view.height);
  context.globalAlpha = 1;
  for (const x of [left, right]) context.fillRect(Math.round(x), 0, 1, view.height);
  const text = formatDuration(to - from);
  const [middle, width] = [(left + right) / 2, context.measureText(text).width + 14];
  context.beginPath();
  context.roundRect(middle - width / 2, 4, width, RULER - 9, 9);
  context.fill();
  context.fillStyle = theme.panel;
  context.fillText(text, middle - width / 2 + 7, RULER / 2);
}

/**
 * @param {DrawState} state
 * @param {ReturnType<typeof ticksOf>} ticks
 */
function drawRuler({ context, view, theme }, { step, times }) {
  context.fillStyle = theme.rule;
  context.fillRect(0, RULER - 1, view.width, 1);
  for (const time of times) context.fillRect(Math.round(view.xOf(time)), 7, 1, RULER - 8);
  context.font = `10.5px ${theme.font}`;
  context.fillStyle = theme.muted;
  for (const time of times) {
    const [text, x] = [formatInstant(time, step, view.to), view.xOf(time) + 5];
    if (x + context.measureText(text).width < view.width) context.fillText(text, x, RULER / 2);
  }
  context.fillText(`${formatDuration(view.span)} in view`, 12, RULER / 2);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {View} view
 */
export function drawTimeline(canvas, view) {
  const context = canvas.getContext("2d");
  if (!context) return;
  const [width, height] = [view.width, view.height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.textBaseline = "middle";
  const state = { context, view, theme: readTheme() };
  const [strips, ticks] = [view.visibleStrips(), ticksOf(view)];

  context.fillStyle = state.theme.panel;
  context.fillRect(0, 0, view.width, view.height);
  context.fillStyle = state.theme.grid;
  for (const time of ticks.times) context.fillRect(Math.round(view.xOf(time)), RULER, 1, view.height);
  context.fillStyle = state.theme.rule;
  context.fillRect(GUTTER - 1, 0, 1, view.height);
  clipped(state, 0, () => strips.forEach((strip) => drawHeading(state, strip)));
  clipped(state, GUTTER, () => {
    for (const strip of strips) {
      const marks = strip.type === "line" && view.frame.lines.get(strip.line);
      if (marks) (isCurve(strip.lane) ? drawCurve : drawEvents)(state, strip, marks);
    }
    drawPath(state);
  });
  drawRuler(state, ticks);
  drawHighlight(state);
  clipped(state, GUTTER, () => drawSelection(state));
  const { stuckHeading } = view;
  if (stuckHeading) drawGroup(state, stuckHeading);
  if (strips.length === 0) context.fillText("The trace has no events to draw.", GUTTER + 12, RULER + 20);
}
