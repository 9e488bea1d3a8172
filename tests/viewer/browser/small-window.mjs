// What must work in a window of 1280×720. Each check needs a certain trace, so `checks` says which
// to run.

import assert from "node:assert/strict";

import { runChecks } from "./visitor.mjs";

const intervalOf = ({ t }) => t.split(",").map(Number);

/** Selects the first hit of `query` whose details have `heading`, and gives those details. */
async function selectFirst(visitor, query, heading) {
  const { page } = visitor;
  await page.getByRole("textbox", { name: "Search" }).fill(query);
  await page.locator("#hits").getByText(/hits?$/).waitFor();
  for (let hit = 1; hit < 200; hit++) {
    await page.keyboard.press("Enter");
    await page.locator("#hits").getByText(" of ").filter({ hasText: new RegExp(`^${hit} of`) }).waitFor();
    if ((await page.locator("#details-heading").textContent()) !== heading) continue;
    await page.getByRole("textbox", { name: "Search" }).blur();
    return visitor.details(await page.locator("#details h3").textContent());
  }
  assert.fail(`no ${heading} is among the first hits of ${query}`);
}

const CHECKS = {
  async "the title is the folder's name"(visitor, { title }) {
    assert.equal(await visitor.page.locator("h1").textContent(), title);
  },

  async "memory has its level from the start, and a peak to click"(visitor, { peak }) {
    const y = visitor.box.y + (await visitor.pixelsOf("--memory")).findIndex((count) => count > 0) + 8;
    const tipAt = async (x) => {
      await visitor.page.mouse.move(x, y);
      return visitor.page.locator("#tip").textContent();
    };
    const whole = intervalOf(await visitor.parameters(({ t }) => t));
    const x = visitor.xOf(peak, whole);
    assert.match(await tipAt(x), /at the peak/);
    const [from, to] = await visitor.intervalAfter(() => visitor.page.mouse.click(x, y));
    assert.ok(from < peak && peak < to && to - from < (whole[1] - whole[0]) / 10);

    await visitor.open("#t=100000,400000");
    assert.equal(await tipAt(600), "87.1 MiB in use");
  },

  async "a module lights its kernels and launches"(visitor) {
    const { "Launched by": api } = await selectFirst(visitor, "BertLayer_0", "Kernel");
    const kernel = await visitor.page.locator("#details h3").textContent();
    await visitor.page.getByRole("button", { name: api }).click();
    assert.equal((await visitor.details(api)).Launched, kernel, "the launch names its kernel");
    await visitor.open();
    assert.ok(await selectFirst(visitor, "BertLayer_0", "Launch"));
  },

  async "F shows a kernel and its launch"(visitor) {
    const { Correlation } = await selectFirst(visitor, "gemm", "Kernel");
    await visitor.search(Correlation, "2 hits");
    await visitor.page.getByRole("textbox", { name: "Search" }).blur();
    await visitor.intervalAfter(() => visitor.page.keyboard.press("f"));
    await visitor.settle();
    const lit = await visitor.pixelsOf("--hit");
    assert.equal(lit.filter((count, y) => count > 0 && !lit.slice(Math.max(0, y - 8), y).some(Boolean)).length, 2);
  },

  async "the tree's names fit, and the panels resize"(visitor) {
    const { page } = visitor;
    const widths = await page.locator("#scopes .name").evaluateAll((names) => names.map((n) => [n.textContent, n.scrollWidth - n.clientWidth]));
    assert.ok(widths.length >= 30);
    assert.deepEqual(widths.filter(([name, excess]) => name.startsWith("Bert") && excess > 0), []);
    for (const [divider, panel, x, y] of [["table", "#scopes", 500, 650], ["side", "aside", 880, 300], ["lower", ".lower", 300, 400]]) {
      const size = async () => JSON.stringify(await page.locator(panel).boundingBox());
      const before = await size();
      await page.locator(`#${divider}-divider`).hover();
      await page.mouse.down();
      await page.mouse.move(x, y);
      await page.mouse.up();
      const after = await size();
      assert.notEqual(after, before, divider);
      await visitor.reload();
      assert.equal(await size(), after, divider);
    }
  },

  async "all ranks fit, and one key closes them"(visitor) {
    const overflow = () => visitor.page.locator("#scroll-bar").evaluate((bar) => bar.scrollHeight - bar.clientHeight);
    assert.equal(await overflow(), 0);
    await visitor.open("#open=1,5");
    assert.ok((await overflow()) > 0);
    await visitor.page.keyboard.press("c");
    await visitor.parameters(({ open }) => open === "none");
    await visitor.settle();
    assert.equal(await overflow(), 0);
  },

  async "a kernel has its rank, device and stream, and its heading stays"(visitor) {
    const details = await selectFirst(visitor, "gemm", "Kernel");
    for (const fact of ["Rank", "Device", "Stream"]) assert.match(details[fact], /^\d/, fact);

    await visitor.open("#open=0,1&y=90");
    assert.ok((await visitor.pixelsOf("--band"))[30] > 500, "the rank's heading is under the ruler");
    await visitor.page.mouse.click(visitor.box.x + 600, visitor.box.y + 36);
    await visitor.parameters(({ open }) => open === "1");
  },

  async "a finding selects its evidence, and Back undoes that"(visitor, { findings }) {
    const { page } = visitor;
    assert.ok(findings.length > 0);
    for (const [at, { window }] of findings.entries()) {
      await visitor.open("#q=nothing+has+this+name");
      const before = await visitor.parameters(({ t }) => t);
      await page.locator(".finding").nth(at).click();
      await visitor.parameters(({ q, select }) => !q && select);
      const details = await visitor.details(await page.locator("#details h3").textContent());
      assert.equal(details.Rank, `${window.rank}`);
      const ink = async () => (await visitor.pixelsOf("--text")).reduce((sum, count) => sum + count);
      const outlined = await ink();
      await page.keyboard.press("Escape");
      await visitor.parameters(({ select }) => !select);
      assert.ok(outlined > (await ink()), "the selection's outline was in sight");
      await page.goBack();
      assert.deepEqual(await visitor.parameters(({ q }) => q), before);
    }
  },

  async "measuring doesn't zoom, and Back undoes a zoom"(visitor) {
    const { mouse, keyboard } = visitor.page;
    const dragAt = async (y) => {
      await mouse.move(400, y);
      await mouse.down();
      await mouse.move(500, y);
      await mouse.up();
    };
    const { t } = await visitor.parameters((all) => all.t);
    await keyboard.down("Shift");
    await dragAt(200);
    await keyboard.up("Shift");
    assert.equal((await visitor.parameters(({ mark }) => mark)).t, t);
    await visitor.intervalAfter(() => dragAt(visitor.box.y + 10));
    assert.deepEqual(await visitor.intervalAfter(() => visitor.page.goBack()), intervalOf({ t }));
  },

  async "folds, the sort and the flame's zoom are kept"(visitor) {
    const { page } = visitor;
    const focused = () => page.evaluate(() => [document.activeElement.className, document.activeElement.ariaExpanded]);
    await page.locator("#scopes th button").first().click();
    await page.locator("#flame").getByRole("button", { name: "attention" }).click();
    const panels = () => page.locator(".lower").innerText();
    const sortedAndZoomed = await panels();
    await page.locator(".fold:enabled").first().press("Enter");
    assert.deepEqual(await focused(), ["fold", "false"]);
    const folded = await panels();
    await page.getByTitle("Light or dark").click();
    assert.equal(await panels(), folded);
    await visitor.reload();
    assert.equal(await panels(), folded);
    await page.locator(".fold:enabled").first().press("Enter");
    assert.equal(await panels(), sortedAndZoomed);
  },

  async "details start at the top, and wrap between words"(visitor) {
    const { page } = visitor;
    await visitor.open("#side=210");
    await selectFirst(visitor, "softmax", "Kernel");
    const panel = page.locator("aside .body").first();
    assert.ok((await panel.evaluate((body) => (body.scrollTo(0, 1000), body.scrollTop))) > 0);
    await page.getByRole("button", { name: "cuLaunchKernel" }).click();
    await visitor.details("cuLaunchKernel");
    assert.equal(await panel.evaluate((body) => body.scrollTop), 0);
    const boxes = await page.locator("#details code").first().evaluate((code) => {
      const range = new Range();
      range.selectNode([...code.childNodes].findLast((node) => node.textContent));
      return [range.toString(), range.getClientRects().length];
    });
    assert.deepEqual(boxes, ["model.rs:42", 1]);
  },

  async "a kernel with no launch says so in words"(visitor) {
    const details = await selectFirst(visitor, "orphan", "Kernel");
    assert.equal(details.Attribution, "no launch was recorded");
    assert.doesNotMatch(await visitor.page.locator("body").innerText(), /no_launch|no_scope/);
  },

  async "a pan hides the tip"(visitor) {
    await visitor.open("#t=36400,56400");
    await visitor.pointAt("softmax");
    await visitor.intervalAfter(() => visitor.page.keyboard.press("d"));
    assert.ok(await visitor.page.locator("#tip").isHidden());
  },

  async "labels have a contrast of 4.5 on any colour"(visitor) {
    const least = await visitor.page.evaluate(async () => {
      const { paintOf } = await import(location.protocol === "file:" ? "page/colors.js" : "/page/colors.js");
      const context = new OffscreenCanvas(1, 1).getContext("2d");
      const luminance = (color) => {
        context.fillStyle = color;
        const channels = [1, 3, 5].map((at) => parseInt(context.fillStyle.slice(at, at + 2), 16) / 255);
        const [r, g, b] = channels.map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
      };
      const labels = Array.from({ length: 4096 }, (_, i) => ({ name: `n${i}`, noun: "scope", color: i % 8 ? i * 4097 + (i % 16) * 240 : null }));
      labels.push(...["step", "call", "launch", "wait", "copy", "memset"].map((noun) => ({ name: "", noun, color: null })));
      labels.push(...["compute", "copy", "communication", "launch", "host", "unknown"].map((cause) => ({ name: "", noun: "path", color: null, cause })));
      const ratios = ["light", "dark"].flatMap((theme) => {
        document.documentElement.dataset.theme = theme;
        return labels.map(paintOf).flatMap(({ fill, soft, ink }) => [fill, soft].map((color) => luminance(color) / luminance(ink)));
      });
      return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
    });
    assert.ok(least >= 4.5, `${least}`);
  },
};

export default runChecks(CHECKS);
