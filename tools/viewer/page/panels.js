// The two lower panels: a table, and a figure of the same data. Tabs choose what they are about.

/** @import { Overview, Scope } from "./types" */
/** @import { Find } from "./search.js" */
import { button, byId, fill, keepingFocus } from "./dom.js";
import { showFlame } from "./flame.js";
import { mountKernels } from "./kernels.js";
import { mountRoofline } from "./roofline.js";
import { flatTable, nestedTable } from "./scope-table.js";
import { growTree, metricsOf } from "./scope-tree.js";
import { changeUrl, urlParameters } from "./url.js";

/** @type {Record<string, Record<string, string>>} What a choice removes from the URL, since it is about the old one. */
const RESETS = { tab: { sort: "", rows: "", zoom: "" }, form: { sort: "" } };

/**
 * A row of buttons, of which one is pressed. The choice is kept in the URL under `key`.
 * @template {{ name: string }} Option
 * @param {string} key
 * @param {Option[]} options
 * @param {() => void} onChange
 * @param {Option} [usual] The choice until the user makes one.
 */
function choose(key, options, onChange, usual = options[0]) {
  const chosen = options.find(({ name }) => name === urlParameters().get(key)) ?? usual;
  const buttons = options.map((option) => {
    const press = () => {
      changeUrl({ [key]: option.name, ...RESETS[key] });
      if (key in RESETS) byId("scopes").scrollTo(0, 0);
      onChange();
    };
    const made = Object.assign(button("", press, option.name), { ariaPressed: `${option === chosen}` });
    made.dataset.key = option.name;
    return made;
  });
  const row = byId(`${key}-choice`);
  keepingFocus(row, () => fill(row, ...(options.length > 1 || key === "tab" ? buttons : [])));
  return chosen;
}

/**
 * Gives the function that shows a tree's table and its flame graph.
 * @param {string} noun What a row is.
 * @param {Scope[]} scopes
 * @param {Overview["totals"]} totals
 * @param {Find} find
 */
function mountTree(noun, scopes, totals, find) {
  const root = growTree(scopes, totals, `(no ${noun.toLowerCase()})`);
  const metrics = metricsOf(root);
  const forms = [
    { name: "Tree", table: nestedTable(noun, root, metrics, find) },
    { name: "Flat", table: flatTable(noun, root, metrics, find) },
  ];
  return function show() {
    choose("form", forms, show).table.show();
    fill(byId("figure-heading"), "Flame graph");
    showFlame(root, choose("flame", metrics, show));
  };
}

/**
 * Gives the function that shows both panels.
 * @param {Overview} overview
 * @param {Find} find
 */
export function mountPanels(overview, find) {
  const { scopes, operators, functions, kernels, roofline, totals } = overview;
  /** @type {{ name: string, rows: unknown[], mount: () => () => void, show?: () => void }[]} */
  const all = [
    { name: "Scopes", rows: scopes, mount: () => mountTree("Scope", scopes, totals, find) },
    { name: "Operators", rows: operators, mount: () => mountTree("Operator", operators, totals, find) },
    { name: "Functions", rows: functions, mount: () => mountTree("Function", functions, totals, find) },
    { name: "Kernels", rows: kernels, mount: () => mountKernels(overview, find) },
    { name: "Roofline", rows: roofline.points, mount: () => mountRoofline(roofline, find) },
  ];
  const tabs = all.some(({ rows }) => rows.length > 0) ? all.filter(({ rows }) => rows.length > 0) : [all[0]];
  // A tree of a few scopes says less than the framework's operators do.
  const ofScopes = operators.length > 0 && scopes.length <= 4 ? all[1] : tabs[0];
  const usual = overview.leads_with_functions ? all[2] : ofScopes;
  return function show() {
    const tab = choose("tab", tabs, show, usual);
    for (const key of ["form", "flame"]) fill(byId(`${key}-choice`));
    (tab.show ??= tab.mount())();
  };
}
