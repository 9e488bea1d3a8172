// The mouse and the keys, on the timeline.

/** @import { LineStrip, Marks } from "./types" */
/** @import { View } from "./view.js" */
import { paintOf } from "./colors.js";
import { byId, element, hideTip, showFailure, showTip, swatch } from "./dom.js";
import { curveLevels, formatLevel } from "./draw-curves.js";
import { barText, formatCount, formatDuration, formatShare } from "./format.js";
import { GROUP_HEIGHT, GUTTER, RULER, isCurve } from "./layout.js";
import { busyTime, markAt } from "./marks.js";
import { followPath, togglePath } from "./path.js";

/** A press that moves no further than this is a click, and a click may miss by as much. */
const SLACK = 3;

/**
 * What lies under the pointer. `i` is -1 if no mark does.
 * @param {View} view
 * @param {MouseEvent} event
 */
function pick(view, { offsetX, offsetY }) {
  const y = offsetY - RULER + view.scroll;
  const under = view.visibleStrips().filter((s) => offsetY > RULER && s.top <= y && y < s.top + s.height);
  const stuck = offsetY > RULER && offsetY < RULER + GROUP_HEIGHT ? view.stuckHeading : null;
  const strip = stuck ?? under.findLast((s) => s.type !== "line" || offsetX >= GUTTER);
  const marks = strip?.type === "line" ? view.frame.lines.get(strip.line) : undefined;
  const i = marks ? markAt(marks, view.timeAt(offsetX), (SLACK * view.span) / view.plotWidth) : -1;
  return { strip, marks, i };
}

/**
 * @param {View} view
 * @param {LineStrip} strip
 * @param {Marks} marks
 * @param {number} x
 */
function describeCurve(view, strip, marks, x) {
  const level = curveLevels(view, strip, marks, 1)[Math.floor(x - GUTTER)] ?? 0;
  const { lane } = strip;
  if (lane.role === "utilisation") return `${formatShare(level, 1)} busy`;
  if (isOnPeak(view, strip, x)) return `${formatLevel(lane, 1)} at the peak. Click to zoom in.`;
  if (!(marks.start[0] <= view.timeAt(x + 1))) return "Not recorded yet";
  return lane.role === "memory" ? `${formatLevel(lane, level)} in use` : `${strip.track.title}: ${formatLevel(lane, level)}`;
}

/**
 * @param {View} view
 * @param {LineStrip} strip
 * @param {number} x
 */
const isOnPeak = (view, { lane }, x) => lane.peak > 0 && Math.abs(view.xOf(lane.peak_time) - x) <= 2 * SLACK;

/**
 * @param {View} view
 * @param {Marks} marks
 * @param {number} i
 */
function describeMark(view, marks, i) {
  const label = view.frame.labels[marks.label[i]];
  const [time, count] = [formatDuration(busyTime(marks, i)), marks.count[i]];
  const own = label.cause ? barText(label) : label.name;
  const name = count === 1 ? own : `${own} and ${formatCount(count - 1)} more`;
  return [swatch(paintOf(label).fill), element("b", "", time), name];
}

/**
 * @param {View} view
 * @param {MouseEvent} event
 */
function hover(view, event) {
  const { strip, marks, i } = pick(view, event);
  if (strip?.type === "line" && marks && isCurve(strip.lane)) {
    showTip(event, describeCurve(view, strip, marks, event.offsetX));
    return isOnPeak(view, strip, event.offsetX) ? "pointer" : "";
  } else if (marks && i >= 0) {
    showTip(event, ...describeMark(view, marks, i));
    return "pointer";
  } else if (strip?.type === "track" && event.offsetX < GUTTER) {
    showTip(event, element("b", "", strip.track.title), strip.track.subtitle);
  } else {
    showTip(event);
  }
  return strip?.type === "group" || strip?.type === "fold" ? "pointer" : event.offsetY < RULER ? "col-resize" : "";
}

/**
 * @param {View} view
 * @param {MouseEvent} event
 */
function click(view, event) {
  const { strip, marks, i } = pick(view, event);
  view.highlight = null;
  if (strip?.type === "group") {
    view.setOpen(strip.index, !strip.isOpen);
  } else if (strip?.type === "fold") {
    view.fold(null);
  } else if (strip?.type === "line" && isOnPeak(view, strip, event.offsetX)) {
    view.remember();
    view.show(strip.lane.peak_time - view.span / 40, strip.lane.peak_time + view.span / 40);
  } else if (strip?.type !== "line" || isCurve(strip.lane) || !marks || i < 0) {
    view.select(null).catch(showFailure);
  } else if (marks.count[i] > 1) {
    view.remember();
    view.showAround(marks.start[i], marks.end[i], 8);
  } else {
    view.openAround(strip.line);
    view.select({ line: strip.line, index: marks.first[i] }).catch(showFailure);
  }
}

/**
 * A drag pans. With Shift it measures an interval, and on the ruler it also zooms to that.
 * @param {HTMLCanvasElement} canvas
 * @param {View} view
 * @param {PointerEvent} press
 */
function drag(canvas, view, press) {
  const [origin, scroll, anchor] = [press.offsetX, view.scroll, view.timeAt(press.offsetX)];
  const isMarking = press.shiftKey || press.offsetY < RULER;
  const gesture = new AbortController();
  let [x, hasMoved] = [origin, false];

  /** @param {PointerEvent} move */
  const follow = (move) => {
    hasMoved ||= Math.hypot(move.offsetX - origin, move.clientY - press.clientY) > SLACK;
    if (!hasMoved) return;
    if (isMarking) {
      const time = view.timeAt(move.offsetX);
      view.highlight = [Math.min(anchor, time), Math.max(anchor, time)];
      view.changed();
    } else {
      view.pan(x - move.offsetX);
      view.scrollTo(scroll + press.clientY - move.clientY);
    }
    x = move.offsetX;
  };
  /** @param {PointerEvent} release */
  const finish = (release) => {
    if (!hasMoved) {
      click(view, release);
    } else if (isMarking && !press.shiftKey && view.highlight) {
      view.remember();
      view.showAround(...view.highlight, 0.04);
    }
  };
  canvas.setPointerCapture(press.pointerId);
  canvas.addEventListener("pointermove", follow, { signal: gesture.signal });
  canvas.addEventListener("pointerup", finish, { signal: gesture.signal });
  canvas.addEventListener("lostpointercapture", () => gesture.abort(), { once: true });
}

/**
 * Over the lanes the wheel zooms, and over their names it scrolls.
 * @param {View} view
 * @param {WheelEvent} event
 */
function turnWheel(view, event) {
  event.preventDefault();
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  const [across, down] = [event.deltaX * unit, event.deltaY * unit];
  if (event.offsetX < GUTTER || event.shiftKey) view.scrollTo(view.scroll + (down || across));
  else if (Math.abs(across) > Math.abs(down)) view.pan(across);
  else view.zoom(Math.exp(down * (event.ctrlKey ? 0.008 : 0.002)), event.offsetX);
}

/**
 * WASD and the arrows move for as long as they are held. They go by position on the keyboard.
 * @param {View} view
 * @param {() => number} pivot
 */
function followKeys(view, pivot) {
  /** @type {Record<string, (ms: number) => void>} */
  const motions = {
    KeyW: (ms) => view.zoom(Math.exp(-ms / 220), pivot()),
    KeyS: (ms) => view.zoom(Math.exp(ms / 220), pivot()),
    KeyA: (ms) => view.pan(-ms * 1.2),
    KeyD: (ms) => view.pan(ms * 1.2),
    ArrowLeft: (ms) => view.pan(-ms * 1.2),
    ArrowRight: (ms) => view.pan(ms * 1.2),
    ArrowUp: (ms) => view.scrollTo(view.scroll - ms * 0.8),
    ArrowDown: (ms) => view.scrollTo(view.scroll + ms * 0.8),
  };
  /** @type {Map<string, number>} When each held key last moved the view. */
  const held = new Map();
  /** @param {string} code */
  const repeat = (code) => {
    const [last, now] = [held.get(code), performance.now()];
    if (last === undefined) return;
    held.set(code, now);
    motions[code](Math.min(now - last, 50));
    requestAnimationFrame(() => repeat(code));
  };
  addEventListener("keydown", (event) => {
    if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "f") view.focus();
    if (event.key === "0") byId("fit").click();
    if (event.key === "c") view.toggleAll();
    if (event.key === "p") togglePath(view);
    if (event.key === ",") followPath(view, -1);
    if (event.key === ".") followPath(view, 1);
    if (!(event.code in motions)) return;
    event.preventDefault();
    if (held.has(event.code)) return;
    held.set(event.code, performance.now() - 40);
    repeat(event.code);
  });
  addEventListener("keyup", (event) => held.delete(event.code));
  addEventListener("blur", () => held.clear());
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {View} view
 */
export function followGestures(canvas, view) {
  /** @type {number | null} */
  let pointerX = null;
  let shown = "";
  view.addEventListener("change", () => {
    // What was under the pointer has moved away.
    const now = [view.from, view.to, view.scroll, view.layout.height].join();
    if (now !== shown) hideTip();
    shown = now;
  });
  canvas.addEventListener("pointerdown", (event) => {
    showTip(event);
    if (event.button === 0) drag(canvas, view, event);
  });
  canvas.addEventListener("pointermove", (event) => {
    pointerX = event.offsetX;
    if (event.buttons === 0) canvas.style.cursor = hover(view, event);
  });
  canvas.addEventListener("pointerleave", (event) => {
    pointerX = null;
    showTip(event);
  });
  canvas.addEventListener("dblclick", (event) => {
    if (pick(view, event).i >= 0) view.focus();
  });
  canvas.addEventListener("wheel", (event) => turnWheel(view, event), { passive: false });
  followKeys(view, () => pointerX ?? GUTTER + view.plotWidth / 2);
}
