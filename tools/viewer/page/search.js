// The search box: counting hits, and stepping through them.

/** @import { View } from "./view.js" */
import { byId, fill, showFailure } from "./dom.js";
import { formatCount } from "./format.js";

/** @typedef {(query: string) => void} Find Puts a query in the box, and searches for it. */

export class Search {
  #input = /** @type {HTMLInputElement} */ (byId("query"));
  #count = 0;
  /** Searches and steps happen in order, one at a time. */
  #queue = Promise.resolve();

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    this.#input.addEventListener("input", () => this.#update());
    this.#input.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.#step(event.shiftKey);
    });
    byId("previous").addEventListener("click", () => this.#step(true));
    byId("next").addEventListener("click", () => this.#step(false));
    addEventListener("keydown", (event) => {
      if (event.key === "/" && event.target !== this.#input) {
        event.preventDefault();
        this.#input.focus();
        this.#input.select();
      } else if (event.key === "Escape") {
        this.#input.blur();
        this.find("");
        view.highlight = null;
        view.lightPath(null);
        view.select(null).catch(showFailure);
      }
    });
  }

  /** @param {string} query */
  find = (query) => {
    this.#input.value = query;
    this.#update();
  };

  /** @param {() => Promise<void>} task */
  #enqueue(task) {
    this.#queue = this.#queue.then(task).catch(showFailure);
  }

  #update() {
    const { value } = this.#input;
    this.#enqueue(async () => {
      // Whatever was typed over while this waited is not worth a search.
      if (value !== this.#input.value) return;
      const query = value.trim();
      this.#count = query ? await this.view.store.count(query) : 0;
      fill(byId("hits"), query && `${formatCount(this.#count)} ${this.#count === 1 ? "hit" : "hits"}`);
      this.view.query = query;
      this.view.changed();
    });
  }

  /** @param {boolean} back */
  #step(back) {
    const { view } = this;
    this.#enqueue(async () => {
      const start = Math.max(0, Math.floor(back ? view.to : view.from));
      const from = view.selection?.place ?? { start, end: start, line: 0, index: 0 };
      const hit = await view.store.next(view.query, from, back);
      if (!hit) return;
      view.reveal(hit[0]);
      await view.select(hit[0]);
      fill(byId("hits"), `${formatCount(hit[1])} of ${formatCount(this.#count)}`);
    });
  }
}
