// Numbers, as people read them.

/** @import { Label } from "./types" */

/** @type {[number, string][]} */
const TIME_UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];

/** @param {number} ns */
const timeUnit = (ns) => TIME_UNITS.find(([size]) => Math.abs(ns) >= size) ?? TIME_UNITS[3];

/** @param {number} value */
const threeFigures = (value) => value.toFixed(Math.abs(value) >= 99.95 ? 0 : Math.abs(value) >= 9.995 ? 1 : 2);

/** @param {number} ns */
export function formatDuration(ns) {
  const [size, unit] = timeUnit(ns * 1.0005);
  return `${size === 1 ? Math.round(ns) : threeFigures(ns / size)} ${unit}`;
}

/**
 * An instant, with enough decimals to tell apart instants that are `step` apart.
 * @param {number} ns
 * @param {number} step
 * @param {number} [largest] The instant whose unit to use.
 */
export function formatInstant(ns, step, largest = ns) {
  const [size, unit] = timeUnit(largest);
  const decimals = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));
  return `${(ns / size).toFixed(decimals)} ${unit}`;
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${power === 0 ? bytes : threeFigures(bytes / 1024 ** power)} ${unit}`;
}

/**
 * A name without the prefix that PyTorch gives every module, which would fill a narrow bar or column.
 * @param {string} name
 */
export const shortName = (name) => name.replace(/^nn\.Module: /, "");

/**
 * What a bar says. A segment of a critical path names its cause, unless it is an operation's own time.
 * @param {Label} label
 */
export const barText = ({ name, cause }) => (cause === "host" || cause === "launch" || cause === "unknown" ? `${cause} · ${name}` : shortName(name));

/**
 * An amount with a decimal prefix, such as `1.25 T` or `310 GB`.
 * @param {number} amount
 * @param {string} unit
 */
export function formatRate(amount, unit) {
  const power = clamp(Math.floor(Math.log10(amount * 1.0005) / 3), 0, 6);
  return `${threeFigures(amount / 1000 ** power)} ${" kMGTPE"[power].trim()}${unit}`.trim();
}

/**
 * A counter's value.
 * @param {number} value
 * @param {string} unit
 */
export function formatValue(value, unit) {
  if (unit === "bytes" && value >= 0) return formatBytes(Math.round(value));
  const size = Math.abs(value);
  const text = size >= 1000 && size < 1e12 ? formatCount(Math.round(value)) : `${Number(value.toPrecision(4))}`;
  return `${text} ${unit}`.trim();
}

/** @param {number} count */
export const formatCount = (count) => count.toLocaleString("en-US");

/** @param {number} count */
export const formatShortCount = (count) => (count < 1e6 ? formatCount(count) : `${threeFigures(count / 1e6)} M`);

/**
 * A percentage, which is 100% only of everything.
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  if (percent >= 99.5 && percent < 99.999_999) return "99%";
  return `${percent.toFixed(percent >= 9.95 || percent === 0 ? 0 : 1)}%`;
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
