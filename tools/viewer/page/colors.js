// The colours of bars. An annotation keeps its hue, toned so that text on it can be read.

/** @import { Cause, Label, Noun } from "./types" */
/** @typedef {{ fill: string, soft: string, thin: string, ink: string }} Paint */

/** Hues for names that have no colour. */
const HUES = [212, 28, 142, 354, 266, 184, 44, 322, 92, 232, 14, 164];

/** @type {Partial<Record<Noun, [number, number]>>} Hue and saturation of what has no name's colour. */
const NOUN_TONES = {
  step: [220, 0.14],
  envelope: [220, 0.14],
  call: [220, 0.12],
  launch: [212, 0.5],
  wait: [4, 0.7],
  copy: [36, 0.78],
  memset: [300, 0.3],
};

/** @type {Record<Cause, [number, number]>} The same for the segments of a critical path. */
const CAUSE_TONES = {
  compute: [156, 0.66],
  copy: [36, 0.78],
  communication: [272, 0.62],
  launch: [212, 0.7],
  host: [335, 0.48],
  unknown: [220, 0.06],
};

/** @typedef {[hue: number, saturation: number, lightness: number]} Hsl */

/** @type {Hsl} */
const LIGHT_INK = [223, 0.47, 0.97];
/** @type {Hsl} */
const DARK_INK = [220, 0.31, 0.11];
/** WCAG's least contrast for small text is 4.5. The rest allows for rounding to 8 bits. */
const LEAST_CONTRAST = 4.6;

/** @param {Hsl} color */
const css = ([hue, saturation, lightness]) => `hsl(${hue} ${100 * saturation}% ${100 * lightness}%)`;

/** @param {Hsl} color */
function luminance([hue, saturation, lightness]) {
  const amplitude = saturation * Math.min(lightness, 1 - lightness);
  const [red, green, blue] = [0, 8, 4].map((offset) => {
    const sector = (offset + hue / 30) % 12;
    const value = lightness - amplitude * Math.max(-1, Math.min(sector - 3, 9 - sector, 1));
    return value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
  });
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

/**
 * `color`, with its lightness moved away from that of `ink` until text in `ink` can be read on it.
 * @param {Hsl} ink
 * @param {Hsl} color
 * @returns {Hsl}
 */
function behind(ink, [hue, saturation, lightness]) {
  const ratio = (luminance(ink) + 0.05) / (luminance([hue, saturation, lightness]) + 0.05);
  if (Math.max(ratio, 1 / ratio) >= LEAST_CONTRAST) return [hue, saturation, lightness];
  return behind(ink, [hue, saturation, lightness + (ink[2] > 0.5 ? -0.01 : 0.01)]);
}

/** @param {string} name */
function hueOfName(name) {
  let hash = 0x811c9dc5;
  // `layer[3]` and `layer[4]` are one thing, and so are `Block_3` and `Block_4`.
  for (const letter of name.replace(/\[[^[]*\]$|_\d+$/, "")) {
    hash = Math.imul(hash ^ letter.charCodeAt(0), 0x01000193);
  }
  return HUES[(hash >>> 8) % HUES.length];
}

/**
 * @param {number} rgb
 * @returns {[number, number]}
 */
function toneOfColor(rgb) {
  const [r, g, b] = [16, 8, 0].map((shift) => ((rgb >> shift) & 255) / 255);
  const [most, least] = [Math.max(r, g, b), Math.min(r, g, b)];
  const chroma = most - least;
  if (chroma === 0) return [220, 0.04];
  const sector = most === r ? (g - b) / chroma : most === g ? 2 + (b - r) / chroma : 4 + (r - g) / chroma;
  return [(sector * 60 + 360) % 360, Math.min(0.7, chroma / (1 - Math.abs(most + least - 1)))];
}

/** @param {Label} label */
function toneOf({ name, noun, color, cause }) {
  if (cause) return CAUSE_TONES[cause];
  if (color !== null) return toneOfColor(color);
  return NOUN_TONES[noun] ?? [hueOfName(name), noun === "operator" ? 0.4 : 0.64];
}

export const isDark = () => document.documentElement.dataset.theme === "dark";

/** @type {WeakMap<Label, Paint>[]} By theme. */
const paints = [new WeakMap(), new WeakMap()];

/**
 * `fill` is for bars of work, and `soft` for the scopes around them. `ink` can be read on both.
 * `thin` is for density, which needs more contrast than a bar.
 * @param {Label} label
 * @returns {Paint}
 */
export function paintOf(label) {
  const dark = isDark();
  const known = paints[Number(dark)].get(label);
  if (known) return known;
  const [hue, saturation] = toneOf(label);
  // At one lightness, yellows and greens look brighter than blues.
  const glare = Math.max(0, Math.cos(((hue - 105) * Math.PI) / 190)) * Math.min(1, saturation * 2);
  /** @type {(lightness: number, strength?: number) => Hsl} */
  const shade = (lightness, strength = 1) => [hue, saturation * strength * (1 - glare * 0.35), lightness - glare * 0.08];
  const ink = dark ? LIGHT_INK : DARK_INK;
  const [fill, soft] = (dark ? [shade(0.5, 0.8), shade(0.34, 0.6)] : [shade(0.69), shade(0.86)]).map((color) =>
    css(behind(ink, color)),
  );
  const paint = { fill, soft, thin: css(shade(dark ? 0.64 : 0.54)), ink: css(ink) };
  paints[Number(dark)].set(label, paint);
  return paint;
}

/** The style sheet's colours and font, for the canvas. */
export function readTheme() {
  const style = getComputedStyle(document.documentElement);
  /** @param {string} name */
  const read = (name) => style.getPropertyValue(`--${name}`).trim();
  return {
    panel: read("panel"),
    band: read("band"),
    rule: read("rule"),
    grid: read("grid"),
    text: read("text"),
    muted: read("muted"),
    accent: read("accent"),
    hit: read("hit"),
    busy: read("busy"),
    memory: read("memory"),
    counter: read("counter"),
    font: read("font"),
  };
}

/** @typedef {ReturnType<typeof readTheme>} Theme */
