// A single file that was over its budget.

import assert from "node:assert/strict";

export default async function (visitor, { note, title }) {
  await visitor.open();
  assert.equal(await visitor.page.locator("#warnings").innerText(), note);
  assert.equal(await visitor.page.locator("h1").textContent(), title);
  await visitor.pointAt(" more");
  const blank = await visitor.pixelsOf("--panel");
  assert.ok(blank.filter((count) => count < 100).length > 100, "the lanes are full of density");
}
