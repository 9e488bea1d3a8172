// Using the page as a person does: by the mouse, the keys and what is on the screen.
// A script's default export takes a `Visitor`, and what the page should show. `runner.mjs` calls it.

import assert from "node:assert/strict";

/** Where the lanes begin, after their names. */
const GUTTER = 208;
const NANOSECONDS = { ns: 1, µs: 1e3, ms: 1e6, s: 1e9 };

/** Checks that `text` is `ns` to three figures. */
export function assertTime(text, ns) {
  const [number, unit] = text.split(" ");
  assert.ok(Math.abs(number * NANOSECONDS[unit] - ns) <= ns * 0.005, `${text} is not ${ns} ns`);
}

/** A script that runs those of `checks` that the test names, each on a page that has just opened. */
export const runChecks = (checks) => async (visitor, expected) => {
  for (const name of expected.checks) {
    await visitor.open();
    await checks[name](visitor, expected).catch((error) => {
      throw Object.assign(error, { message: `${name}: ${error.message}` });
    });
  }
};

export class Visitor {
  constructor(page, url) {
    this.page = page;
    this.url = url;
  }

  async open(hash = "") {
    await this.page.goto("about:blank");
    await this.page.goto(this.url + hash);
    await this.settle();
    this.box = await this.page.locator("#timeline").boundingBox();
  }

  async reload() {
    await this.page.reload();
    await this.settle();
  }

  /** Where on the screen a time is, while the view shows `[from, to]`. */
  xOf(time, [from, to]) {
    return this.box.x + GUTTER + ((time - from) / (to - from)) * (this.box.width - GUTTER);
  }

  /** Waits until the timeline has drawn the data of its current view. */
  async settle() {
    await this.page.locator('#timeline[aria-busy="false"]').waitFor();
    await this.page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
  }

  /** Waits until `test` holds of the URL's parameters, and gives them. */
  async parameters(test) {
    for (let href = ""; ; ) {
      href = await (await this.page.waitForFunction((old) => location.href !== old && location.href, href)).jsonValue();
      const parameters = Object.fromEntries(new URLSearchParams(new URL(href).hash.slice(1)));
      if (test(parameters)) return parameters;
    }
  }

  /** The interval in view. */
  async interval() {
    return (await this.parameters(({ t }) => t)).t.split(",").map(Number);
  }

  /** Does something, and gives the interval that the view moved to. */
  async intervalAfter(action) {
    const before = await this.parameters(({ t }) => t !== undefined);
    await action();
    const after = await this.parameters(({ t }) => t !== before.t);
    return after.t.split(",").map(Number);
  }

  async waitForText(selector, text) {
    await this.page
      .waitForFunction(([s, t]) => document.querySelector(s)?.textContent === t, [selector, text])
      .catch(async () => assert.deepEqual(await this.page.locator(selector).allTextContents(), [text]));
  }

  async search(query, hits) {
    await this.page.getByRole("textbox", { name: "Search" }).fill(query);
    await this.waitForText("#hits", hits);
    await this.settle();
  }

  /** Moves down the timeline, by default its middle, until the tip names `name`, and gives that point. */
  async pointAt(name, x = this.box.x + (GUTTER + this.box.width) / 2) {
    for (let y = this.box.y + 30; y < this.box.y + this.box.height; y += 12) {
      await this.page.mouse.move(x, y);
      if ((await this.page.locator("#tip").textContent()).includes(name)) return { x, y };
    }
    assert.fail(`nothing called ${name} is at x = ${x}`);
  }

  /** The details panel's facts, once it shows `name`. */
  async details(name) {
    await this.waitForText("#details h3", name);
    await this.settle();
    const [names, values] = await Promise.all(
      ["dt", "dd"].map((tag) => this.page.locator(`#details ${tag}`).allTextContents()),
    );
    return Object.fromEntries(names.map((key, i) => [key, values[i]]));
  }

  /** The colours of one row of the lanes, with one for each CSS pixel. */
  #colorsAt(y) {
    return this.page.locator("#timeline").evaluate(
      (canvas, [left, top]) => {
        const { data } = canvas.getContext("2d").getImageData(0, top * devicePixelRatio, canvas.width, 1);
        const at = (x) => 4 * (left + x) * devicePixelRatio;
        return Array.from({ length: canvas.clientWidth - left }, (_, x) => Array.from(data.slice(at(x), at(x) + 3)));
      },
      [GUTTER, Math.floor(y - this.box.y)],
    );
  }

  async colorAt(x, y) {
    return (await this.#colorsAt(y))[Math.floor(x - this.box.x - GUTTER)];
  }

  /** How many separate bars cross a row, in the light theme. A bar is coloured, and the background is grey. */
  async barsAt(y) {
    const isColored = (await this.#colorsAt(y)).map((color) => Math.max(...color) - Math.min(...color) > 16);
    // A letter of a label may break a bar for a few pixels.
    return isColored.filter((is, x) => is && !isColored.slice(Math.max(0, x - 12), x).includes(true)).length;
  }

  /** For each row of the lanes' CSS pixels, how many have the colour of a CSS variable. */
  pixelsOf(variable) {
    return this.page.locator("#timeline").evaluate(
      (canvas, [name, left]) => {
        const hex = getComputedStyle(canvas).getPropertyValue(name).trim();
        const [red, green, blue] = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
        const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const rows = Array.from({ length: Math.ceil(height / devicePixelRatio) }, () => 0);
        for (let y = 0; y < height; y++) {
          for (let at = 4 * (y * width + left * devicePixelRatio); at < 4 * (y + 1) * width; at += 4) {
            const distance = Math.max(Math.abs(data[at] - red), Math.abs(data[at + 1] - green), Math.abs(data[at + 2] - blue));
            if (distance < 6) rows[Math.floor(y / devicePixelRatio)] += 1 / devicePixelRatio ** 2;
          }
        }
        return rows;
      },
      [variable, GUTTER],
    );
  }
}
