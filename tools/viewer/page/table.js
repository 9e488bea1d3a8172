// The lower panel's table: a column of names and columns of figures, which sorts by any of them.

/** @import { Child } from "./dom.js" */
import { button, byId, element, fill, keepingFocus } from "./dom.js";
import { formatCount, formatShare } from "./format.js";
import { changeUrl, urlNumbers } from "./url.js";

/**
 * A figure that is 0 or not known shows as a dash. A column in which no row has one is left out.
 * @template Row
 * @typedef {object} Column
 * @property {string} name
 * @property {string} title What the figure means.
 * @property {(row: Row) => number | null} value
 * @property {(value: number, row: Row) => Child} format
 * @property {number} [whole] Each cell has a bar for its share of this.
 * @property {number} [width] In pixels.
 */

/**
 * @template Row
 * @typedef {object} Contents
 * @property {string} heading Of the names.
 * @property {Column<Row>[]} columns
 * @property {number} [firstOrder] The column to sort by until the user chooses one.
 * @property {(compare: (a: Row, b: Row) => number) => Row[]} rows Those to show, in order.
 * @property {(row: Row) => string} name
 * @property {(row: Row) => HTMLElement} nameCell
 * @property {(row: Row) => number} indent The pixels before the row's name.
 * @property {string} empty What to say if there are no rows.
 */

/** The table grows by this many rows at a time. */
const PAGE = 300;
const COLUMN_WIDTH = 62;
/** A name is cut after about this many characters. If the panel is too narrow for that, it scrolls. */
const NAME_CHARACTERS = 32;
const CHARACTER_WIDTH = 7;

/**
 * The columns that have a figure in any of `rows`.
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 */
export const withFigures = (columns, rows) => columns.filter(({ value }) => rows.some(value));

/**
 * @template Row
 * @param {Column<Row>} column
 * @param {Row} row
 */
function figureCell({ value, format, whole }, row) {
  const own = value(row);
  const cell = own ? element("td", "", format(own, row)) : element("td", "nothing", "–");
  if (own && whole) {
    cell.classList.add("share");
    cell.style.setProperty("--share", formatShare(own, whole));
  }
  return cell;
}

/** @template Row */
export class Table {
  #limit = PAGE;

  /** @param {Contents<Row>} contents */
  constructor(contents) {
    this.contents = contents;
  }

  /** The order is that in the URL. */
  show() {
    const { columns, firstOrder = 0, name, rows } = this.contents;
    const [position = firstOrder, isReversed] = urlNumbers("sort") ?? [];
    const value = position in columns ? columns[position].value : null;
    /** @type {(a: Row, b: Row) => number} */
    const compare = value
      ? (a, b) => (value(b) ?? 0) - (value(a) ?? 0)
      : (a, b) => name(a).localeCompare(name(b), "en", { numeric: true });
    const sorted = rows(isReversed ? (a, b) => compare(b, a) : compare);
    keepingFocus(byId("scopes"), () => this.#draw(sorted, value ? position : -1, isReversed === 1));
  }

  /**
   * @param {number} position Of the column, or -1 for the names.
   * @param {number} order The position that the rows are sorted by.
   * @param {boolean} isReversed
   */
  #heading(position, order, isReversed) {
    const column = position >= 0 ? this.contents.columns[position] : null;
    const sort = () => {
      changeUrl({ sort: [position, Number(position === order && !isReversed)].join() });
      this.show();
    };
    const sorter = button("", sort, column?.name ?? this.contents.heading);
    sorter.dataset.key = `sort${position}`;
    const heading = element("th", "", sorter);
    if (column) Object.assign(heading, { title: column.title }).style.width = `${column.width ?? COLUMN_WIDTH}px`;
    if (position === order) heading.ariaSort = isReversed === !column ? "descending" : "ascending";
    return heading;
  }

  /**
   * @param {Row[]} rows
   * @param {number} order
   * @param {boolean} isReversed
   */
  #draw(rows, order, isReversed) {
    const { columns, name, nameCell, indent, empty } = this.contents;
    if (rows.length === 0) return fill(byId("scopes"), element("p", "quiet", empty));
    const shown = rows.slice(0, this.#limit);
    const headings = [-1, ...columns.keys()].map((position) => this.#heading(position, order, isReversed));
    const lines = shown.map((row) => element("tr", "", nameCell(row), ...columns.map((it) => figureCell(it, row))));
    const table = element("table", "", element("thead", "", element("tr", "", ...headings)), element("tbody", "", ...lines));
    const names = Math.max(150, ...shown.map((row) => indent(row) + CHARACTER_WIDTH * Math.min(NAME_CHARACTERS, name(row).length)));
    const widths = columns.map(({ width = COLUMN_WIDTH }) => width);
    // The names take up what would otherwise show only a part of a column.
    let spare = byId("scopes").clientWidth - names;
    for (let i = 0; widths[i] <= spare; i++) spare -= widths[i];
    table.style.minWidth = `${widths.reduce((sum, width) => sum + width, names + Math.max(0, spare))}px`;
    const showMore = () => {
      this.#limit += PAGE;
      this.show();
    };
    const hidden = rows.length - shown.length;
    fill(byId("scopes"), table, hidden > 0 && button("link quiet", showMore, `Show more (${formatCount(hidden)} left)`));
  }
}
