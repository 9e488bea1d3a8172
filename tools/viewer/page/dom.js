// Building elements. Strings always become text nodes, so a trace's names are never markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  fill(made, ...children);
  return made;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * @param {string} className
 * @param {() => void} action
 * @param {Child[]} children
 */
export function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.addEventListener("click", action);
  return made;
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, `${value}`);
  fill(made, ...children);
  return made;
}

/** @param {string} color */
export function swatch(color) {
  const made = element("span", "swatch");
  made.style.background = color;
  return made;
}

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * Shows a card beside the pointer, or with no children hides it.
 * @param {MouseEvent} event
 * @param {Child[]} children
 */
export function showTip(event, ...children) {
  const tip = byId("tip");
  fill(tip, ...children);
  tip.hidden = children.length === 0;
  const left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8);
  const fitsBelow = event.clientY + tip.offsetHeight + 26 < innerHeight;
  const top = fitsBelow ? event.clientY + 18 : event.clientY - tip.offsetHeight - 10;
  tip.style.translate = `${left}px ${top}px`;
}

export function hideTip() {
  byId("tip").hidden = true;
}

/**
 * A `code` element that wraps after a path's separators, and not inside a name or a line number.
 * @param {string} className
 * @param {string} path
 */
export function sourcePath(className, path) {
  return element("code", className, ...path.split(/(?<=[/\\])/).flatMap((part) => [part, element("wbr", "")]));
}

/**
 * Runs `rebuild`, which replaces the contents of `parent`, and gives the focus back to the element
 * with the same `data-key`.
 * @param {HTMLElement} parent
 * @param {() => void} rebuild
 */
export function keepingFocus(parent, rebuild) {
  const focused = document.activeElement;
  const key = focused instanceof HTMLElement && parent.contains(focused) ? focused.dataset.key : undefined;
  rebuild();
  const again = key && parent.querySelector(`[data-key="${key}"]`);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

/**
 * Says that the page's data could not be had.
 * @param {unknown} error
 */
export function showFailure(error) {
  const failure = byId("failure");
  fill(failure, error instanceof Error ? error.message : String(error));
  failure.hidden = false;
}

export function clearFailure() {
  fill(byId("failure"));
  byId("failure").hidden = true;
}
