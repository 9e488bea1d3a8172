// What the timeline shows now. Every change goes through here, and ends up in the URL.

/** @import { Details, Frame, Place, Store } from "./types" */
import { showFailure } from "./dom.js";
import { clamp } from "./format.js";
import { GROUP_HEIGHT, GUTTER, MAX_LINES, RULER, layOut, locate, pathLineOf } from "./layout.js";
import { changeUrl, urlNumbers, urlParameters } from "./url.js";

const LEAST_SPAN = 20;
const MAX_SCALE = 1.5;
/** The lines of closed ranks shrink this far, so that all ranks fit on the screen. */
const MIN_SCALE = 0.5;
/** Lines this far out of sight are fetched too, so that scrolling finds them ready. */
const OVERSCAN = 80;
/** Browsers limit how often the URL may change. */
const URL_DELAY_MS = 150;

/** Sends `change` when it needs drawing, and `select` when the selection is another. */
export class View extends EventTarget {
  from = 0;
  to = 1;
  scroll = 0;
  width = GUTTER + 1;
  height = RULER + 1;
  query = "";
  /** @type {Details | null} */
  selection = null;
  /** @type {[number, number] | null} A finding's interval, or one that is being dragged out. */
  highlight = null;
  /** @type {Frame} */
  frame = { labels: [], lines: new Map(), query: "" };
  /** @type {Set<number>} */
  open = new Set();
  /** @type {[number, number] | null} The lines between these two are hidden, so that both fit on the screen. */
  folded = null;
  /** @type {Details[]} The operations of the selected launch. */
  launched = [];
  /** @type {Details | null} The event whose time the selected segment of a critical path is. */
  owner = null;
  /** @type {number | null} The group whose critical path is lit. */
  litGroup = null;
  layout = layOut([], this.open);

  /** The request that `frame` answers. */
  #answered = "";
  #isFetching = false;
  #selections = 0;
  #urlTimer = 0;

  /** @param {Store} store */
  constructor(store) {
    super();
    this.store = store;
    const [first, last] = store.overview.extent;
    const margin = Math.max(LEAST_SPAN, (last - first) * 0.01);
    this.bounds = [first - margin, last + margin];
    [this.from, this.to] = this.bounds;
    // Where ranks' clocks are years apart, a number can't hold single nanoseconds.
    this.leastSpan = Math.max(LEAST_SPAN, last * 1e-13);
  }

  get plotWidth() {
    return Math.max(1, this.width - GUTTER);
  }

  get span() {
    return this.to - this.from;
  }

  /** The line of the critical path that is lit. */
  get pathLine() {
    return pathLineOf(this.store.overview.groups[this.litGroup ?? -1]);
  }

  /** Whether the frame is that of this very view. */
  get isSettled() {
    return this.#answered === JSON.stringify(this.#request());
  }

  /** @param {number} time */
  xOf = (time) => GUTTER + ((time - this.from) / this.span) * this.plotWidth;

  /** @param {number} x */
  timeAt = (x) => this.from + ((x - GUTTER) / this.plotWidth) * this.span;

  /** @param {number} top A strip's. */
  yOf = (top) => RULER + top - this.scroll;

  /** @param {number} [margin] */
  visibleStrips(margin = 0) {
    const [top, bottom] = [this.scroll - margin, this.scroll + this.height - RULER + margin];
    return this.layout.strips.filter((strip) => strip.top + strip.height > top && strip.top < bottom);
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  show(from, to) {
    const [first, last] = this.bounds;
    const span = clamp(to - from, this.leastSpan, last - first);
    this.from = clamp((from + to - span) / 2, first, last - span);
    this.to = this.from + span;
    this.changed();
  }

  /** Makes the present view an entry of the browser's history, so that Back undoes the jump that follows. */
  remember() {
    this.#save();
    history.pushState(null, "");
  }

  showAll() {
    this.show(this.bounds[0], this.bounds[1]);
  }

  /**
   * @param {number} from
   * @param {number} to
   * @param {number} margin On each side, as a share of the interval.
   */
  showAround(from, to, margin) {
    const extra = Math.max(to - from, 100) * margin;
    this.show(from - extra, to + extra);
  }

  /**
   * @param {number} factor Above 1 zooms out.
   * @param {number} x The point that stays put.
   */
  zoom(factor, x) {
    const pivot = this.timeAt(Math.max(x, GUTTER));
    const allowed = Math.max(factor, this.leastSpan / this.span);
    this.show(pivot - (pivot - this.from) * allowed, pivot + (this.to - pivot) * allowed);
  }

  /** @param {number} pixels */
  pan(pixels) {
    const shift = (pixels / this.plotWidth) * this.span;
    this.show(this.from + shift, this.to + shift);
  }

  /** @param {number} scroll */
  scrollTo(scroll) {
    this.scroll = clamp(Math.round(scroll), 0, Math.max(0, this.layout.height - this.height + RULER));
    this.changed();
  }

  /**
   * @param {number} group
   * @param {boolean} isOpen
   */
  setOpen(group, isOpen) {
    if (isOpen) this.open.add(group);
    else this.open.delete(group);
    this.#arrange();
  }

  /** Closes every group, or opens them all if none is open. */
  toggleAll() {
    this.open = new Set(this.open.size > 0 ? [] : this.store.overview.groups.keys());
    this.scroll = 0;
    this.fold(null);
  }

  /** @param {number | null} group */
  lightPath(group) {
    this.litGroup = group;
    if (this.pathLine !== undefined) this.openAround(this.pathLine);
    this.changed();
  }

  /** @param {[number, number] | null} lines */
  fold(lines) {
    this.folded = lines;
    this.#arrange();
  }

  /** The heading that stays at the top while its open group is scrolled, and the device under it. */
  get stuckHeading() {
    const { strips } = this.layout;
    const group = strips.findLast((strip) => strip.type === "group" && strip.top < this.scroll);
    const first = strips.find((strip) => strip.type === "line" && strip.top + strip.height > this.scroll + GROUP_HEIGHT);
    if (group?.type !== "group" || !group.isOpen || first?.type !== "line") return null;
    const { index, device } = locate(this.store.overview.groups, first.line);
    return index === group.index ? { ...group, top: this.scroll, device } : null;
  }

  /**
   * Opens the group that holds a line, and keeps the line where it is on the screen.
   * @param {number} line
   */
  openAround(line) {
    const topOf = () => this.layout.byLine.get(line)?.top ?? NaN;
    const y = topOf() - this.scroll;
    if (!this.layout.byLine.has(line)) this.folded = null;
    this.setOpen(locate(this.store.overview.groups, line).index, true);
    this.scrollTo(y >= (this.stuckHeading ? GROUP_HEIGHT : 0) && y < this.height - 2 * RULER ? topOf() - y : topOf() - this.height / 3);
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  resize(width, height) {
    Object.assign(this, { width, height });
    this.#arrange();
  }

  /** Lines grow into the room that there is. */
  #arrange() {
    const { groups } = this.store.overview;
    const least = groups.length > 1 && this.open.size === 0 ? MIN_SCALE : 1;
    const fitting = (0.9 * (this.height - RULER)) / layOut(groups, this.open).height;
    this.layout = layOut(groups, this.open, clamp(fitting, least, MAX_SCALE), this.folded);
    this.scrollTo(this.scroll);
  }

  /** @param {number} rank */
  revealRank(rank) {
    const index = this.store.overview.groups.findIndex((group) => group.rank === rank);
    this.setOpen(index, true);
    this.scrollTo(this.layout.strips.find((strip) => strip.type === "group" && strip.index === index)?.top ?? 0);
  }

  /**
   * Brings an event into sight, and zooms in if it is too small to see.
   * @param {Place} place
   */
  reveal({ start, end, line }) {
    this.openAround(line);
    const middle = (start + end) / 2;
    if (this.xOf(end) - this.xOf(start) < 4) this.showAround(start, end, 20);
    else if (end < this.from || start > this.to) this.show(middle - this.span / 2, middle + this.span / 2);
  }

  /** Shows the selection with its launch or its first operation, or else the measured interval. */
  focus() {
    if (!this.selection && !this.highlight) return;
    this.remember();
    if (!this.selection) return this.highlight && this.showAround(...this.highlight, 0.04);
    const { place, links } = this.selection;
    const other = links.launch?.place ?? this.launched[0]?.place ?? { ...place, line: links.owner?.line ?? place.line };
    this.folded = null;
    this.reveal(place);
    this.showAround(Math.min(place.start, other.start), Math.max(place.end, other.end), 0.25);
    this.#showLines(Math.min(place.line, other.line), Math.max(place.line, other.line));
  }

  /**
   * Scrolls to two lines, and hides those between them if they are too far apart.
   * @param {number} upper
   * @param {number} lower
   */
  #showLines(upper, lower) {
    const topOf = (/** @type {number} */ line) => this.layout.byLine.get(line)?.top ?? 0;
    const room = this.height - RULER;
    if (topOf(lower) - topOf(upper) > room - 4 * GROUP_HEIGHT) this.fold([upper, lower]);
    this.scrollTo((topOf(upper) + topOf(lower) - room) / 2);
  }

  /** @param {{ line: number, index: number } | null} event */
  async select(event) {
    const ticket = ++this.#selections;
    const details = event && (await this.store.details(event.line, event.index));
    const isLaunch = details?.kind.noun === "launch" || details?.kind.noun === "wait";
    const launched = isLaunch ? await this.store.launched(details.place) : [];
    const place = details?.links.owner;
    const owner = place ? await this.store.details(place.line, place.index) : null;
    if (ticket !== this.#selections) return;
    Object.assign(this, { selection: details, launched, owner });
    if (details?.kind.noun === "path") this.litGroup = locate(this.store.overview.groups, details.place.line).index;
    this.dispatchEvent(new Event("select"));
    this.changed();
  }

  /** Takes the view from the URL. Whatever is missing there, or makes no sense, has its default. */
  async restore() {
    /** @type {(key: string) => [number, number] | null} */
    const interval = (key) => {
      const [from, to] = urlNumbers(key) ?? [];
      return from < to ? [from, to] : null;
    };
    this.open = new Set(urlNumbers("open") ?? (this.store.overview.groups.length <= 2 ? [0, 1] : []));
    this.fold(interval("fold"));
    this.query = urlParameters().get("q") ?? "";
    this.highlight = interval("mark");
    this.litGroup = urlNumbers("path")?.[0] ?? null;
    const [from, to] = interval("t") ?? this.bounds;
    this.show(from, to);
    this.scrollTo(urlNumbers("y")?.[0] ?? 0);
    const [line, index] = urlNumbers("select") ?? [];
    await this.select(line >= 0 && index >= 0 ? { line, index } : null);
  }

  changed() {
    this.dispatchEvent(new Event("change"));
    clearTimeout(this.#urlTimer);
    this.#urlTimer = setTimeout(() => this.#save(), URL_DELAY_MS);
    // Changes come several at a time, and only their outcome is worth fetching.
    queueMicrotask(() => this.#fetch().catch(showFailure));
  }

  #save() {
    const place = this.selection?.place;
    changeUrl({
      t: `${Math.round(this.from)},${Math.round(this.to)}`,
      y: this.scroll > 0 ? `${this.scroll}` : "",
      open: this.store.overview.groups.length > 1 ? [...this.open].join() || "none" : "",
      fold: this.folded?.join() ?? "",
      mark: this.highlight?.map(Math.round).join() ?? "",
      path: `${this.litGroup ?? ""}`,
      q: this.query,
      select: place ? `${place.line},${place.index}` : "",
    });
  }

  #request() {
    const lines = this.visibleStrips(OVERSCAN).flatMap((strip) => (strip.type === "line" ? [strip.line] : []));
    const { from, to, query, pathLine } = this;
    if (pathLine !== undefined && !lines.includes(pathLine)) lines.unshift(pathLine);
    return { from, to, query, pixels: Math.round(this.plotWidth), lines: lines.slice(0, MAX_LINES) };
  }

  /** One request is in flight at a time. The old frame is drawn meanwhile, stretched. */
  async #fetch() {
    if (this.#isFetching || this.isSettled) return;
    this.#isFetching = true;
    const request = this.#request();
    try {
      this.frame = await this.store.window(request);
      this.#answered = JSON.stringify(request);
    } finally {
      this.#isFetching = false;
    }
    this.dispatchEvent(new Event("change"));
    await this.#fetch();
  }
}
