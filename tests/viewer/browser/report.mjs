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
    const heaviest = [...byName].toSorted((a, b) => b[1][1] - a[1][1]).slice(0, 3);
    const rows = (await rowsOf(page)).filter((row) => !row[tree.heading].startsWith("(no "));
    for (const [i, [name, [total, self]]] of heaviest.entries()) {
      assert.equal(rows[i][tree.heading], name.replace("nn.Module: ", ""));
      assertTime(rows[i].Device, total);
      assertTime(rows[i].self, self);
    }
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
