// The page says what the report says. Each check needs a certain trace, so `checks` says which to run.

import assert from "node:assert/strict";

import { assertTime, runChecks } from "./visitor.mjs";

const tab = (page, name) => page.locator("#tab-choice").getByText(name).click();
const sortBy = (page, name) => page.locator("#scopes th").getByText(name, { exact: true }).first().click();

/** The table's rows, as objects by heading. Of two columns with one heading, the first counts. */
const rowsOf = (page) =>
  page.locator("#scopes table").evaluate(({ rows: [head, ...rows] }) => {
    const entries = (row) => [...row.cells].map((cell, i) => [head.cells[i].textContent, cell.textContent]);
    return rows.map((row) => Object.fromEntries(entries(row).toReversed()));
  });

const CHECKS = {
  async "the losses, the verdict and the findings are in the report's words"({ page }, { text, report }) {
    const said = (await page.locator("#warnings, #bound p, #findings p").allTextContents()).filter(Boolean);
    const plain = text.replaceAll(/\s+/g, " ").replaceAll("`", "");
    assert.ok(said.length >= 3);
    for (const sentence of said) assert.ok(plain.includes(sentence.replaceAll(/\s/g, " ").replace(/ (Follow it back)?$/, "")), `the report doesn't say: ${sentence}`);
    assert.equal(said.some((sentence) => sentence.startsWith("Incomplete")), !report.complete);
    assert.equal(said.some((sentence) => sentence.startsWith("Verdict: inconclusive")), report.verdict === "inconclusive");
    const heads = await page.locator(".finding-head > span:first-child").allTextContents();
    assert.equal(heads.length, report.findings.length);
    for (const [i, head] of heads.entries()) {
      const { rule, window, ranks } = report.findings[i];
      const where = report.ranks ? ` on rank ${window.rank}${ranks.length > 1 ? `, the worst of ${ranks.length}` : ""}` : "";
      assert.equal(head, rule + where);
    }
  },

  async "kernels sort by any column, and each has its scopes and its distribution"(visitor, { report: { kernels } }) {
    const { page } = visitor;
    await tab(page, "Kernels");
    const rows = await rowsOf(page);
    assert.deepEqual(rows.map((row) => row.Kernel), kernels.map((kernel) => kernel.short_name));
    for (const [i, { count, sum_ns, median_ns, p99_ns }] of kernels.entries()) {
      assert.equal(rows[i].Runs, count.toLocaleString("en-US"));
      for (const [column, ns] of [["Total", sum_ns], ["median", median_ns], ["p99", p99_ns]]) assertTime(rows[i][column], ns);
    }
    const [heaviest] = kernels;
    assert.deepEqual(await page.locator(".kernel-scopes .link").allTextContents(), heaviest.scopes.map(({ path }) => path.join("/")));
    await sortBy(page, "Runs");
    await sortBy(page, "Runs");
    assert.equal((await rowsOf(page)).at(-1).Kernel, heaviest.short_name);

    await page.locator("#scopes").getByText("softmax").click();
    await visitor.waitForText("#hits", "600 hits");
    await visitor.reload();
    await visitor.waitForText("#figure-heading", "softmax");
    const runs = await page.locator(".bins span").evaluateAll((bins) =>
      bins.map((bin) => (bin.dispatchEvent(new PointerEvent("pointermove")), parseInt(document.querySelector("#tip b").textContent))),
    );
    assert.equal(runs.reduce((sum, count) => sum + count), 600);
  },

  async "a tree has percentiles"({ page }, { report: { scopes } }) {
    for (const row of await rowsOf(page)) {
      const { median_ns, p99_ns, max_ns } = scopes.find(({ path }) => path.at(-1) === row.Scope);
      for (const [column, ns] of [["median", median_ns], ["p99", p99_ns], ["max", max_ns]]) assertTime(row[column], ns);
    }
  },

  async "a flat tree adds up each name, and sorts by self time"({ page }, { report, tree }) {
    await tab(page, tree.tab);
    await page.locator("#form-choice").getByText("Flat").click();
    const byName = new Map();
    for (const { path, device_ns, device_self_ns } of report[tree.key]) {
      const name = path.at(-1);
      const [total, self] = byName.get(name) ?? [0, 0];
      byName.set(name, [total + (path.indexOf(name) === path.length - 1 ? device_ns : 0), self + device_self_ns]);
    }
    const heaviest = [...byName].filter(([, [, self]]) => self > 0).toSorted((a, b) => b[1][1] - a[1][1]).slice(0, 3);
    const rows = (await rowsOf(page)).filter((row) => !row[tree.heading].startsWith("(no "));
    for (const [i, [name, [total, self]]] of heaviest.entries()) {
      assert.equal(rows[i][tree.heading], name.replace("nn.Module: ", ""));
      assertTime(rows[i].Device, total);
      assertTime(rows[i].self, self);
    }
  },

  async "a function lights its kernels, which name it"(visitor) {
    const { page } = visitor;
    await tab(page, "Functions");
    await page.locator("#scopes").getByText("Model::forward").click();
    await visitor.waitForText("#hits", `${20 * 4 * 2} hits`);
    await page.getByTitle("Next hit").click();
    assert.equal((await visitor.details("cuLaunchKernel")).Function, "main/Model::forward");
  },

  async "a scope has its rates, and its place under the roof"(visitor, { report }) {
    const { page } = visitor;
    const [attention, mlp] = ["attention", "mlp"].map((name) => report.scopes.find(({ path }) => path.at(-1) === name).rates);
    const row = (await rowsOf(page)).find(({ Scope }) => Scope === "attention");
    assert.equal(row["FLOP/s"], `${(attention.flops_per_s / 1e12).toPrecision(3)} T`);
    assert.equal(row["Bytes/s"], `${(attention.bytes_per_s / 1e9).toPrecision(3)} GB`);
    assert.equal(row["of roof"], `${Math.round(100 * attention.roof.share)}%`);

    await tab(page, "Roofline");
    assert.deepEqual((await rowsOf(page)).map((own) => [own.Work, own["FLOP/B"]]), [["train/attention", "20.0"], ["train/mlp", "1.00"]]);
    const [first, second] = await page.locator(".roofline circle").evaluateAll((dots) => dots.map(({ cx, cy }) => [cx.baseVal.value, cy.baseVal.value]));
    const [slope, ridge] = (await page.locator(".roof").getAttribute("d")).slice(1).split("L").map((corner) => corner.split(" ").map(Number));
    const decade = (second[1] - first[1]) / Math.log10(attention.flops_per_s / mlp.flops_per_s);
    const overMlp = slope[1] + ((second[0] - slope[0]) / (ridge[0] - slope[0])) * (ridge[1] - slope[1]);
    // Attention is under the flat part of the roof, and the MLP under its slope.
    assert.ok(second[0] < ridge[0] && ridge[0] < first[0]);
    for (const [share, dot, roof] of [[attention.roof.share, first[1], ridge[1]], [mlp.roof.share, second[1], overMlp]]) {
      assert.ok(Math.abs(10 ** ((roof - dot) / decade) - share) < 0.01, `${share}`);
    }
    await page.locator(".roofline circle").last().click();
    await visitor.parameters(({ q }) => q === "train/mlp");
  },

  async "a counter is a curve of its values"(visitor) {
    const whole = await visitor.interval();
    const { y } = await visitor.pointAt("loss: ");
    for (const step of [2, 11, 19]) {
      await visitor.page.mouse.move(visitor.xOf(30_000 * step + 15_000, whole), y);
      await visitor.waitForText("#tip", `loss: ${20 - step}`);
    }
    assert.ok((await visitor.pixelsOf("--counter")).some((count) => count > 0));
  },

  async "the critical path is lit, and leads back one cause at a time"(visitor, { markup }) {
    const { page } = visitor;
    // The last step's softmax is in the middle. It is off the path, since the host sets the pace.
    await visitor.open("#t=17976000,17996600");
    const { x, y } = await visitor.pointAt("softmax");
    const [plain, last] = [await visitor.colorAt(x, y), await visitor.colorAt(visitor.xOf(17_996_050, await visitor.interval()), y)];
    await page.keyboard.press("p");
    await visitor.parameters(({ path }) => path === "0");
    await visitor.settle();
    assert.notDeepEqual(await visitor.colorAt(x, y), plain, "what is off the path fades");
    assert.deepEqual(await visitor.colorAt(visitor.xOf(17_996_050, await visitor.interval()), y), last, "what is on it doesn't");

    await page.getByRole("button", { name: "Follow it back" }).click();
    const run = await visitor.details(markup);
    assert.deepEqual([run.Cause, run.Scope, run.Stream], ["compute: a kernel ran", `train/${markup}`, "7"]);
    await page.getByRole("button", { name: "Its cause" }).click();
    assert.equal((await visitor.details(`${markup} is ready`)).Duration, "3.00 µs");
    await page.keyboard.press(",");
    const launch = await visitor.details("worker-0");
    assert.deepEqual([launch.Event, launch.Duration, launch.Source], ["cuLaunchKernel", "2.00 µs", "src/model.rs:99"]);
    await page.keyboard.press(".");
    await visitor.details(`${markup} is ready`);
  },

  async "the critical path crosses to the rank that a collective waited for"(visitor, { report }) {
    const { page } = visitor;
    const { rank, other_ranks: others } = report.critical_paths.find((path) => path.other_ranks.length > 0);
    await visitor.open(`#path=${rank}`);
    const shown = () => page.locator("#details").textContent();
    for (let step = 0; step < 400; step++) {
      const before = await shown();
      await page.keyboard.press(",");
      await page.waitForFunction((old) => document.querySelector("#details").textContent !== old, before);
      const now = Number((await shown()).match(/Rank(\d+)/)?.[1] ?? rank);
      if (now === rank) continue;
      assert.ok(others.some((other) => other.rank === now));
      return visitor.parameters(({ open, path }) => path === `${rank}` && open.split(",").includes(`${now}`));
    }
    assert.fail("the path stayed on its own rank");
  },
};

export default runChecks(CHECKS);
