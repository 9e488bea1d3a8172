// Drawing one line: bars where events can be told apart, and density where they can't.

/** @import { LineStrip, Marks } from "./types" */
/** @import { Theme } from "./colors.js" */
/** @import { View } from "./view.js" */
import { paintOf } from "./colors.js";
import { barText, clamp } from "./format.js";
import { GUTTER } from "./layout.js";
import { busyTime, lowerBound } from "./marks.js";

/** @typedef {{ context: CanvasRenderingContext2D, view: View, theme: Theme }} DrawState */

/** An event at least this many pixels wide is a bar of its own. */
const LEAST_BAR = 2;
/** The opacity of what a search did not find. */
const DIMMED = 0.3;

/**
 * Writes as much of `text` as fits.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {number} room
 */
export function fitText(context, text, x, y, room) {
  if (room <= 0) return 0;
  let [shown, length] = [text, text.length];
  for (let width; (width = context.measureText(shown).width) > room; ) {
    length = Math.min(length - 1, Math.floor((length * room) / width));
    if (length < 3) return 0;
    shown = `${text.slice(0, length)}…`;
  }
  context.fillText(shown, x, y);
  return context.measureText(shown).width;
}

/**
 * Calls `each` for the marks in sight, with their edges in pixels from the plot's left.
 * @param {View} view
 * @param {Marks} marks
 * @param {(i: number, left: number, right: number) => void} each
 */
export function forVisible({ from, to, span, plotWidth }, marks, each) {
  const scale = plotWidth / span;
  for (let i = lowerBound(marks.reach, from); marks.start[i] <= to; i++) {
    if (marks.end[i] >= from) each(i, (marks.start[i] - from) * scale, (marks.end[i] - from) * scale);
  }
}

/**
 * Calls `each` for the columns under `left..right`, with how much of each it covers.
 * @param {number} left
 * @param {number} right
 * @param {number} count
 * @param {(column: number, covered: number) => void} each
 */
export function forColumns(left, right, count, each) {
  const last = Math.min(count - 1, Math.max(Math.floor(left), Math.ceil(right) - 1));
  for (let column = Math.max(0, Math.floor(left)); column <= last; column++) {
    each(column, Math.min(right, column + 1) - Math.max(left, column));
  }
}

/**
 * @param {DrawState} state
 * @param {LineStrip} strip
 * @param {Marks} marks
 */
export function drawEvents({ context, view, theme }, strip, marks) {
  const { labels, query } = view.frame;
  const [top, height, columns] = [view.yOf(strip.top), strip.height - 1, Math.ceil(view.plotWidth)];
  const isWork = ["kernels", "copies", "calls", "marks", "path"].includes(strip.lane.role);
  const [cover, heaviest] = [new Float32Array(columns), new Float32Array(columns)];
  const [owner, lit] = [new Int32Array(columns).fill(-1), new Uint8Array(columns)];
  context.font = `${clamp(7 + height / 4, 9.5, 12)}px ${theme.font}`;

  forVisible(view, marks, (i, left, right) => {
    const isHit = marks.hits[i] > 0;
    if (marks.count[i] > 1 || right - left < LEAST_BAR) {
      const density = Math.min(1, busyTime(marks, i) / (marks.end[i] - marks.start[i]) || 0);
      const instant = strip.lane.role === "marks" ? 1 : 0;
      forColumns(left - instant, right + instant, columns, (column, covered) => {
        const weight = instant || covered * density;
        cover[column] += weight;
        lit[column] |= Number(isHit);
        if (weight >= heaviest[column]) [heaviest[column], owner[column]] = [weight, marks.label[i]];
      });
      return;
    }
    const label = labels[marks.label[i]];
    const paint = paintOf(label);
    const x = GUTTER + Math.max(left, -4);
    const width = GUTTER + Math.min(right, columns + 4) - x - (right - left > 3 ? 0.75 : 0.25);
    context.globalAlpha = query && !isHit ? DIMMED : 1;
    context.fillStyle = (isWork && label.noun !== "wait") || isHit ? paint.fill : paint.soft;
    context.beginPath();
    context.roundRect(x, top, width, height, width > 6 ? 2.5 : 0);
    context.fill();
    if (width > 26 && height > 8) {
      const textLeft = Math.max(x, GUTTER) + 4;
      context.globalAlpha = query && !isHit ? 0.5 : 1;
      context.fillStyle = paint.ink;
      fitText(context, barText(label), textLeft, top + height / 2 + 0.5, x + width - textLeft - 2);
    }
    if (isHit) {
      context.fillStyle = theme.hit;
      context.fillRect(x, top + height - 2, width, 2);
    }
  });

  owner.forEach((label, column) => {
    if (label < 0) return;
    // Even the least event shows, and a full pixel is as strong as a bar.
    const strength = 0.4 + 0.6 * Math.min(1, cover[column]);
    context.globalAlpha = lit[column] ? 1 : strength * (query ? DIMMED : 1) * (isWork ? 1 : 0.6);
    context.fillStyle = lit[column] ? theme.hit : paintOf(labels[label]).thin;
    context.fillRect(GUTTER + column, top, 1, height);
  });
  context.globalAlpha = 1;
}
