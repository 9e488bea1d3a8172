// Everything that the page offers, on 600 steps of `Training`.

import assert from "node:assert/strict";

/** The second step's softmax is in the middle, and its launch in sight. */
const SOFTMAX = "#t=36400,56400";

/** How many separate runs of rows have any pixels. */
const bands = (rows) => rows.filter((count, y) => count > 0 && !rows[y - 1]).length;

async function clickAKernel(visitor) {
  await visitor.open(SOFTMAX);
  const { x, y } = await visitor.pointAt("softmax");
  const inked = async () => (await visitor.pixelsOf("--text")).filter((count) => count > 0).length;
  const before = await inked();
  await visitor.page.mouse.click(x, y);
  assert.deepEqual(await visitor.details("softmax"), {
    Scope: "train/attention",
    Source: "src/model.rs:42",
    Duration: "796 ns",
    Start: "46.000 µs",
    Step: "1",
    Device: "0 · cupti",
    Stream: "7",
    "Launched by": "cuLaunchKernel",
    "On thread": "worker-0",
    "Queue delay": "3.00 µs",
    Correlation: "1008",
    Attribution: "the scope of its launch",
    "Timed by": "cupti",
    "Full name": "model::softmax(float*, int)",
  });
  // The two outlines account for 40 rows at most.
  assert.ok((await inked()) > before + 50, "an arrow crosses the lanes between the kernel and its launch");

  await visitor.page.getByRole("button", { name: "cuLaunchKernel" }).click();
  assert.equal((await visitor.details("cuLaunchKernel")).Start, "41.000 µs");
}

async function search(visitor, markup) {
  await visitor.open();
  assert.equal(bands(await visitor.pixelsOf("--hit")), 0);
  await visitor.search("train/attention", "3,600 hits");
  assert.equal(bands(await visitor.pixelsOf("--hit")), 4, "projections, kernels, ranges and calls are lit");
  await visitor.search("SOFTMAX", "600 hits");
  // No ID, but a part of `sgemm_128x64` and of `step 128`.
  await visitor.search("128", "1,201 hits");

  await visitor.search("1010", "2 hits");
  assert.equal(bands(await visitor.pixelsOf("--hit")), 2, "a launch and its kernel are lit");
  await visitor.page.keyboard.press("Enter");
  await visitor.waitForText("#hits", "1 of 2");
  await visitor.page.keyboard.press("Enter");
  assert.equal((await visitor.details(markup)).Scope, `train/${markup}`);
  assert.equal(await visitor.page.locator("img").count(), 0);
}

async function shareTheView(visitor, markup) {
  await visitor.page.getByTitle("Light or dark").click();
  await visitor.parameters(({ theme, q, select }) => theme === "dark" && q === "1010" && select?.endsWith(",7"));
  await visitor.settle();
  const picture = () => visitor.page.locator("#timeline").evaluate((canvas) => canvas.toDataURL());
  const shown = await picture();
  await visitor.open(await visitor.page.evaluate(() => location.hash));
  assert.equal((await visitor.details(markup)).Correlation, "1010");
  assert.ok((await picture()) === shown, "the URL gives the same picture");
  const background = await visitor.page.locator("body").evaluate((body) => getComputedStyle(body).backgroundColor);
  assert.equal(background, "rgb(19, 22, 29)");

  await visitor.open("#t=9,nonsense&select=-1&open=x&y=1e99&flame=none");
}

async function move(visitor) {
  const { mouse, keyboard } = visitor.page;
  const from = async (action) => {
    await visitor.open("#t=1000000,2000000");
    await mouse.move(600, 200);
    const [start, end] = await visitor.intervalAfter(action);
    return { start, span: end - start };
  };
  const dragLeft = async () => {
    await mouse.down();
    await mouse.move(400, 200);
    await mouse.up();
  };
  assert.ok((await from(() => keyboard.press("w"))).span < 1e6);
  assert.ok((await from(() => keyboard.press("s"))).span > 1e6);
  assert.ok((await from(() => keyboard.press("a"))).start < 1e6);
  assert.ok((await from(() => keyboard.press("d"))).start > 1e6);
  assert.ok((await from(() => mouse.wheel(0, -200))).span < 1e6);
  const dragged = await from(dragLeft);
  assert.ok(dragged.start > 1e6 && Math.abs(dragged.span - 1e6) <= 1);
}

async function clickAFinding(visitor, { rule, window: { start_ns, end_ns } }) {
  await visitor.open("#t=17990000,17991000");
  const [from, to] = await visitor.intervalAfter(() => visitor.page.locator(".finding").getByText(rule).click());
  assert.ok(from <= start_ns && end_ns <= to && to - from < 1.5 * (end_ns - start_ns));
}

async function exploreScopes(visitor, markup) {
  const { page } = visitor;
  const names = () => page.locator("#scopes .name").allTextContents();
  assert.deepEqual((await names()).slice(0, 2), ["train", "attention"]);
  await page.locator("#scopes th button").first().click();
  assert.deepEqual(await names(), ["train", markup, "attention", "mlp"]);
  await page.locator("#scopes th button").first().click();
  assert.deepEqual(await names(), ["train", "mlp", "attention", markup]);

  const bar = (name) => page.locator("#flame").getByRole("button", { name, exact: true });
  const share = async (name) => (await bar(name).boundingBox()).width / (await bar("all").boundingBox()).width;
  assert.equal(await bar("attention").textContent(), "attention1.20 ms");
  await page.locator("#flame-choice").getByText("Host").click();
  assert.equal(await bar("attention").textContent(), "attention6.00 ms");
  assert.ok(Math.abs((await share("attention")) - 10 / 26) < 0.01);
  await bar("attention").click();
  assert.equal(await share("attention"), 1);

  await page.locator("#scopes").getByText("mlp").click();
  await visitor.waitForText("#hits", "2,400 hits");

  await page.setViewportSize({ width: 760, height: 600 });
  await page.waitForFunction(() => innerWidth === 760);
  await visitor.settle();
  // A resize rebuilds the table, so the heading is found and measured in one step.
  const nameWidth = await page.evaluate(() => document.querySelector("#scopes th").getBoundingClientRect().width);
  assert.ok(nameWidth > 120, "a narrow window leaves room for the names");
}

export default async function (visitor, { markup, finding }) {
  await clickAKernel(visitor);
  await search(visitor, markup);
  await shareTheView(visitor, markup);
  await move(visitor);
  await clickAFinding(visitor, finding);
  await exploreScopes(visitor, markup);
}
