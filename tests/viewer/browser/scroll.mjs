// The page opens, and draws every screen down to its last lane, with all of its groups open.

import assert from "node:assert/strict";

export default async function (visitor, { groups }) {
  await visitor.open();
  if (groups > 2) await visitor.open(`#open=${Array.from({ length: groups }, (_, group) => group)}`);
  const bar = visitor.page.locator("#scroll-bar");
  const [page, length] = await bar.evaluate(({ clientHeight, scrollHeight }) => [clientHeight, scrollHeight]);
  for (let top = 0; top < length - page; ) {
    top = Math.min(top + page, length - page);
    await bar.evaluate((element, y) => element.scrollTo(0, y), top);
    await visitor.parameters(({ y }) => Math.abs(y - top) <= 1);
    await visitor.settle();
  }
  const blank = await visitor.pixelsOf("--panel");
  assert.ok(new Set(blank).size > 2, "the last screen has lanes on it");
}
