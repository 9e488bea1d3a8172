// A tree of scopes, operators or functions as a table: either nested, or flat with one row for each name.

/** @import { Branch, Metric } from "./scope-tree.js" */
/** @import { Column } from "./table.js" */
/** @import { Find } from "./search.js" */
import { paintOf } from "./colors.js";
import { button, element, swatch } from "./dom.js";
import { formatDuration, formatRate, formatShare, formatShortCount, shortName } from "./format.js";
import { descendants, flatten, isMadeUp, lineage, pathOf } from "./scope-tree.js";
import { Table, withFigures } from "./table.js";
import { changeUrl, urlNumbers } from "./url.js";

/** This many rows are unfolded at first. */
const FIRST_ROWS = 40;
/** Pixels for each level. */
const INDENT = 10;
/** Pixels for the fold button, the swatch and the padding. */
const NAME_MARGIN = 48;

/**
 * @param {string} name
 * @param {"flops" | "bytes" | "items"} key
 * @param {string} unit
 * @returns {Column<Branch>}
 */
const rateColumn = (name, key, unit) => ({
  name,
  title: "Its declared work, over its device time, or over its host time if it has none",
  value: ({ scope }) => (scope.work?.time ? (1e9 * scope.work[key]) / scope.work.time : null),
  format: (rate) => formatRate(rate, unit),
  width: 70,
});

/** @type {Column<Branch>[]} */
const RATES = [
  rateColumn("FLOP/s", "flops", ""),
  rateColumn("Bytes/s", "bytes", "B"),
  rateColumn("Items/s", "items", ""),
  { name: "of roof", title: "How near it is to the device's peak", value: ({ scope }) => scope.work?.roof ?? null, format: (share) => formatShare(share, 1) },
];

/** @type {Column<Branch>[]} */
const CALLS = [
  { name: "Calls", title: "How often it was called", value: ({ scope }) => scope.calls, format: formatShortCount, width: 50 },
  { name: "median", title: "The median host time of one call", value: ({ scope }) => scope.median, format: formatDuration },
  { name: "p99", title: "The host time that 99% of the calls don't exceed", value: ({ scope }) => scope.p99, format: formatDuration },
  { name: "max", title: "The host time of the longest call", value: ({ scope }) => scope.max, format: formatDuration },
  { name: "Backward", title: "Device time of the backward operators whose forward operator ran in it", value: ({ scope }) => scope.backward, format: formatDuration, width: 76 },
  { name: "Ops", title: "Its kernels, copies and memsets", value: ({ scope }) => scope.ops, format: formatShortCount, width: 50 },
];

/**
 * The first two are the first metric's total and its self time.
 * @param {Branch} root
 * @param {Metric[]} metrics
 * @param {Branch[]} rows
 * @returns {Column<Branch>[]}
 */
function columnsOf(root, metrics, rows) {
  /** @type {Column<Branch>[]} */
  const [total, self, ...others] = metrics.flatMap((metric) => [
    { name: metric.name, title: `${metric.title}, with what is under it`, value: (/** @type {Branch} */ { scope }) => metric.total(scope), format: formatDuration, width: Math.max(66, 7.5 * metric.name.length) },
    { name: "self", title: `${metric.title}, without what is under it`, value: (/** @type {Branch} */ { scope }) => metric.self(scope), format: formatDuration },
  ]);
  const whole = total.value(root) ?? 0;
  return [{ ...total, whole }, { ...self, whole }, ...withFigures([...RATES, ...others, ...CALLS], rows)];
}

/**
 * The branches to unfold so that the heaviest few rows show.
 * @param {Branch} root
 * @param {Metric} metric
 */
function heaviestBranches(root, { total }) {
  /** @type {Set<Branch>} */
  const unfolded = new Set();
  const folded = [...root.children];
  for (let rows = folded.length; rows < FIRST_ROWS && folded.length > 0; ) {
    const [heaviest] = folded.sort((a, b) => total(b.scope) - total(a.scope)).splice(0, 1);
    rows += heaviest.children.length;
    unfolded.add(heaviest);
    folded.push(...heaviest.children);
  }
  return unfolded;
}

/**
 * @param {Branch} branch
 * @param {HTMLElement} fold
 * @param {Find} find
 */
function nameCell(branch, fold, find) {
  const name = button("name", () => find(pathOf(branch)), shortName(branch.scope.name));
  name.disabled = isMadeUp(branch);
  const cell = element("td", "", element("div", "", fold, swatch(paintOf(branch.label).fill), name));
  cell.style.paddingLeft = `${6 + (lineage(branch).length - 1) * INDENT}px`;
  cell.title = [pathOf(branch), branch.scope.source ?? ""].join("\n").trim();
  return cell;
}

/** @param {string} heading */
const namesOf = (heading) => ({
  heading,
  name: (/** @type {Branch} */ branch) => shortName(branch.scope.name),
  indent: (/** @type {Branch} */ branch) => NAME_MARGIN + (lineage(branch).length - 1) * INDENT,
  empty: "The trace has no scopes.",
});

/**
 * The URL lists the branches that the user has folded or unfolded.
 * @param {string} heading
 * @param {Branch} root
 * @param {Metric[]} metrics
 * @param {Find} find
 */
export function nestedTable(heading, root, metrics, find) {
  const unfoldedAtFirst = heaviestBranches(root, metrics[0]);
  /** @type {Set<number>} */
  let toggled = new Set();
  const isUnfolded = (/** @type {Branch} */ branch) => unfoldedAtFirst.has(branch) !== toggled.has(branch.id);

  /** @param {Branch} branch */
  const foldButton = (branch) => {
    const fold = button("fold", () => {
      if (!toggled.delete(branch.id)) toggled.add(branch.id);
      changeUrl({ rows: [...toggled].join() });
      table.show();
    });
    fold.dataset.key = `fold${branch.id}`;
    return Object.assign(fold, { ariaLabel: "Fold or unfold", ariaExpanded: `${isUnfolded(branch)}`, disabled: branch.children.length === 0 });
  };
  /** @type {Table<Branch>} */
  const table = new Table({
    ...namesOf(heading),
    columns: columnsOf(root, metrics, descendants(root)),
    nameCell: (branch) => nameCell(branch, foldButton(branch), find),
    rows(compare) {
      toggled = new Set(urlNumbers("rows"));
      /** @type {(parent: Branch) => Branch[]} */
      const under = (parent) => parent.children.toSorted(compare).flatMap((it) => [it, ...(isUnfolded(it) ? under(it) : [])]);
      return under(root);
    },
  });
  return table;
}

/**
 * It is sorted by self time at first.
 * @param {string} heading
 * @param {Branch} root
 * @param {Metric[]} metrics
 * @param {Find} find
 * @returns {Table<Branch>}
 */
export function flatTable(heading, root, metrics, find) {
  const rows = flatten(root);
  return new Table({
    ...namesOf(heading),
    columns: columnsOf(root, metrics, rows),
    firstOrder: 1,
    nameCell: (branch) => nameCell(branch, element("span", "no-fold"), find),
    rows: (compare) => rows.toSorted(compare),
  });
}
