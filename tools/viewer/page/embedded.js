// The store of a single file. It searches by the rules of `search.rs`.

/** @import { Description, Details, Embedded, Frame, Links, Marks, Place, Store } from "./types" */
import { decodeFrame, lowerBound } from "./marks.js";

/** As in `details.rs`. */
const MAX_LAUNCHED = 8;

/**
 * @param {string} base64
 * @returns {Promise<Embedded>}
 */
async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/**
 * @param {number} line
 * @param {Marks} marks
 * @param {number} i
 * @returns {Place}
 */
const placeOf = (line, marks, i) => ({ start: marks.start[i], end: marks.end[i], line, index: marks.first[i] });

/**
 * @param {Place} a
 * @param {Place} b
 */
const comparePlaces = (a, b) => a.start - b.start || a.line - b.line || a.index - b.index;

/**
 * Sets the hits of `frame`, and gives them in order.
 * @param {Frame} frame
 * @param {Embedded} data
 * @param {string} query
 */
function lightUp(frame, { kinds, links }, query) {
  const text = query.toLowerCase();
  /** @param {Description} kind */
  const holdsText = (kind) =>
    [kind.short_name, kind.full_name, kind.scope.join("/"), kind.function.join("/")].some((name) => name.toLowerCase().includes(text));
  const isId = /^\d+$/.test(query) && links.some((line) => line.some((own) => own?.correlation === query));
  const inOperator = kinds.map((kind) => query !== "" && kind.operator.join("/").toLowerCase().includes(text));
  const matches = kinds.map((kind, label) => inOperator[label] || (query !== "" && holdsText(kind)));
  /** @param {Links} own */
  const launchedInOperator = ({ launch }) => {
    const marks = launch?.place && frame.lines.get(launch.place.line);
    if (!launch?.place || !marks) return false;
    const i = lowerBound(marks.first, launch.place.index);
    return marks.first[i] === launch.place.index && marks.count[i] === 1 && inOperator[marks.label[i]];
  };

  /** @type {Place[]} */
  const hits = [];
  for (const [line, marks] of frame.lines) {
    links[line].forEach((own, i) => {
      const isHit = own !== null && (isId ? own.correlation === query : matches[marks.label[i]] || launchedInOperator(own));
      marks.hits[i] = Number(isHit);
      if (isHit) hits.push(placeOf(line, marks, i));
    });
  }
  frame.query = query;
  return hits.sort(comparePlaces);
}

/**
 * @param {string} base64
 * @returns {Promise<Store>}
 */
export async function openEmbedded(base64) {
  const data = await unpack(base64).catch(() => {
    throw new Error("The data in this file is damaged. Copy or export it again.");
  });
  const frame = decodeFrame(data.frame, "");
  /** @type {Place[]} */
  let hits = [];
  /** @param {string} query */
  const search = (query) => (query === frame.query ? hits : (hits = lightUp(frame, data, query)));

  return {
    overview: data.overview,
    async window({ query }) {
      search(query);
      return frame;
    },
    async details(line, index) {
      const marks = frame.lines.get(line);
      const i = marks ? lowerBound(marks.first, index) : 0;
      const links = marks?.first[i] === index && data.links[line][i];
      return links ? { place: placeOf(line, marks, i), kind: data.kinds[marks.label[i]], links } : null;
    },
    async launched({ line, index }) {
      /** @type {Details[]} */
      const found = [];
      for (const [own, marks] of frame.lines) {
        data.links[own].forEach((links, i) => {
          const launch = links?.launch?.place;
          if (!links || launch?.line !== line || launch.index !== index) return;
          found.push({ place: placeOf(own, marks, i), kind: data.kinds[marks.label[i]], links });
        });
      }
      return found.sort((a, b) => comparePlaces(a.place, b.place)).slice(0, MAX_LAUNCHED);
    },
    count: async (query) => search(query).length,
    async next(query, from, back) {
      const all = search(query);
      const found = back
        ? all.findLastIndex((hit) => comparePlaces(hit, from) < 0)
        : all.findIndex((hit) => comparePlaces(hit, from) > 0);
      const at = found >= 0 ? found : back ? all.length - 1 : 0;
      return all.length > 0 ? [all[at], at + 1] : null;
    },
  };
}
