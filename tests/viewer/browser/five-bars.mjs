// Under `--scope mlp`, each call of the scope around it still has a bar of its own over the device's work.

import assert from "node:assert/strict";

export default async function (visitor, { name, calls }) {
  await visitor.open();
  assert.equal(await visitor.page.locator("#filter").innerText(), "Filtered by --scope mlp. The figures are of that part alone.");
  const whole = await visitor.interval();
  const middles = calls.map(([start, end]) => visitor.xOf((start + end) / 2, whole));
  const { y } = await visitor.pointAt(name, middles[0]);
  assert.equal(await visitor.barsAt(y), calls.length);
  for (const [i, x] of middles.entries()) {
    await visitor.page.mouse.click(x, y);
    await visitor.parameters(({ select }) => select?.endsWith(`,${i}`));
    await visitor.waitForText("#details-heading", "Scope on the device");
    assert.equal((await visitor.details(name)).Start, `${(calls[i][0] / 1000).toFixed(3)} µs`);
  }
}
