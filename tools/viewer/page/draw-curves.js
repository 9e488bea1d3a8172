// Drawing the lines that are curves: how busy a device was, a memory's level, and a counter's value.

/** @import { Lane, LineStrip, Marks } from "./types" */
/** @import { DrawState } from "./draw-marks.js" */
/** @import { View } from "./view.js" */
import { forColumns, forVisible } from "./draw-marks.js";
import { clamp, formatBytes, formatValue } from "./format.js";
import { GUTTER } from "./layout.js";

/** Utilisation is averaged over this many pixels. */
const BIN = 3;

/**
 * What a height from 0 to 1 stands for in the lane of a memory or a counter.
 * @param {Lane} lane
 * @param {number} level
 */
export function formatLevel({ range, unit, peak }, level) {
  if (!range) return formatBytes(Math.round(level * peak));
  // Rounding leaves a trace of the range in a value that was 0.
  const value = range[0] * (1 - level) + range[1] * level;
  return formatValue(Math.abs(value) < (range[1] - range[0]) * 1e-14 ? 0 : value, unit ?? "");
}

/**
 * A curve's height from 0 to 1 in each bin of pixels.
 * @param {View} view
 * @param {LineStrip} strip
 * @param {Marks} marks
 * @param {number} bin
 */
export function curveLevels(view, { lane }, marks, bin) {
  const levels = new Float64Array(Math.ceil(view.plotWidth / bin));
  forVisible(view, marks, (i, left, right) => {
    const density = marks.amount[i] / (marks.end[i] - marks.start[i]) || 0;
    forColumns(left / bin, right / bin, levels.length, (column, covered) => {
      if (lane.role !== "utilisation") levels[column] = Math.max(levels[column], marks.amount[i] / lane.peak || 0);
      else levels[column] += covered * density;
    });
  });
  return levels.map((level) => clamp(level, 0, 1));
}

/**
 * @param {DrawState} state
 * @param {LineStrip} strip
 * @param {Marks} marks
 */
export function drawCurve({ context, view, theme }, strip, marks) {
  const { role } = strip.lane;
  const isLevel = role !== "utilisation";
  const bin = isLevel ? 1 : BIN;
  const [base, height] = [view.yOf(strip.top) + strip.height - 1.5, strip.height - 3];
  const curve = new Path2D();
  // Before the first record, a level is not zero but unknown.
  const left = isLevel ? clamp(view.xOf(marks.start[0] ?? view.to), GUTTER - bin, view.width) : GUTTER - bin;
  curve.moveTo(left, base);
  curveLevels(view, strip, marks, bin).forEach((level, column) => {
    const x = GUTTER + (column + 0.5) * bin;
    if (x >= left) curve.lineTo(column === 0 ? left : x, base - level * height);
  });
  curve.lineTo(view.width + bin, base);
  context.fillStyle = context.strokeStyle = role === "counter" ? theme.counter : isLevel ? theme.memory : theme.busy;
  context.lineWidth = 1;
  context.lineJoin = "round";
  context.stroke(curve);
  context.globalAlpha = 0.25;
  context.fill(curve);
  context.globalAlpha = 1;
  if (strip.lane.peak > 0) drawPeak({ context, view, theme }, strip, base - height);
}

/**
 * A dot where a curve was highest, with its level. If that is out of sight, the level stands at the left.
 * @param {DrawState} state
 * @param {LineStrip} strip
 * @param {number} y
 */
function drawPeak({ context, view, theme }, { lane, height }, y) {
  const [x, text] = [view.xOf(lane.peak_time), `peak ${formatLevel(lane, 1)}`];
  context.beginPath();
  context.arc(x, y + 1, 3, 0, 2 * Math.PI);
  context.fill();
  context.font = `10px ${theme.font}`;
  context.fillStyle = theme.text;
  const isInSight = x >= GUTTER && x <= view.width;
  const left = isInSight ? Math.min(x + 6, view.width - context.measureText(text).width - 14) : GUTTER + 6;
  context.fillText(text, left, y + height / 2);
}
