// Opening the store, and wiring the parts of the page to it.

import { isDark } from "./colors.js";
import { showDetails } from "./details.js";
import { mountDividers, restoreDividers } from "./dividers.js";
import { byId, showFailure } from "./dom.js";
import { drawTimeline } from "./draw.js";
import { openEmbedded } from "./embedded.js";
import { followGestures } from "./gestures.js";
import { RULER, pathLineOf } from "./layout.js";
import { mountPanels } from "./panels.js";
import { togglePath } from "./path.js";
import { openRemote } from "./remote.js";
import { Search } from "./search.js";
import { showPathSummary, showSummary } from "./summary.js";
import { changeUrl, urlParameters } from "./url.js";
import { View } from "./view.js";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const theme = urlParameters().get("theme") ?? (systemIsDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
}

/**
 * Keeps the canvas drawn, at its element's size, and in step with the scroll bar beside it.
 * @param {View} view
 */
function mountTimeline(view) {
  const canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
  const bar = byId("scroll-bar");
  let isDue = false;
  const paint = () => {
    isDue = false;
    drawTimeline(canvas, view);
    canvas.ariaBusy = `${!view.isSettled}`;
    byId("scroll-length").style.height = `${view.layout.height}px`;
    if (Math.abs(bar.scrollTop - view.scroll) > 1) bar.scrollTop = view.scroll;
  };
  view.addEventListener("change", () => {
    if (!view.isSettled) canvas.ariaBusy = "true";
    if (!isDue) requestAnimationFrame(paint);
    isDue = true;
  });
  bar.style.top = `${RULER}px`;
  bar.addEventListener("scroll", () => {
    if (!isDue && Math.abs(bar.scrollTop - view.scroll) > 1) view.scrollTo(bar.scrollTop);
  });
  const measure = () => view.resize(canvas.clientWidth, canvas.clientHeight);
  measure();
  new ResizeObserver(measure).observe(canvas);
  followGestures(canvas, view);
}

async function main() {
  applyTheme();
  const data = byId("data").textContent;
  /** @type {View} */
  const view = new View(await (data ? openEmbedded(data) : openRemote(() => view.changed())));
  const search = new Search(view);
  const showPanels = mountPanels(view.store.overview, search.find);
  const repaint = () => {
    applyTheme();
    showPanels();
    showPathSummary(view);
    showDetails(view, search.find);
    view.changed();
  };
  const restore = async () => {
    restoreDividers();
    const restored = view.restore();
    search.find(view.query);
    repaint();
    await restored;
  };

  let { litGroup } = view;
  showSummary(view, () => search.find(""));
  mountTimeline(view);
  mountDividers();
  view.addEventListener("select", () => showDetails(view, search.find));
  byId("focus").addEventListener("click", () => view.focus());
  byId("fit").addEventListener("click", () => {
    view.remember();
    view.showAll();
  });
  byId("ranks").hidden = view.store.overview.groups.length < 2;
  byId("ranks").addEventListener("click", () => view.toggleAll());
  byId("path").hidden = view.store.overview.groups.every((group) => pathLineOf(group) === undefined);
  byId("path").addEventListener("click", () => togglePath(view));
  view.addEventListener("change", () => {
    byId("path").ariaPressed = `${view.litGroup !== null}`;
    if (view.litGroup !== litGroup) showPathSummary(view);
    litGroup = view.litGroup;
  });
  byId("theme").addEventListener("click", () => {
    changeUrl({ theme: isDark() ? "light" : "dark" });
    repaint();
  });
  // The table's columns and the roofline are fitted to their panels.
  const panels = new ResizeObserver(showPanels);
  for (const panel of document.querySelectorAll(".lower section")) panels.observe(panel);
  systemIsDark.addEventListener("change", repaint);
  addEventListener("hashchange", () => restore().catch(showFailure));
  await restore();
}

main().catch(showFailure);
