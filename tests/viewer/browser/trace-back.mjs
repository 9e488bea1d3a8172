// Clicks one kernel, and compares its details with `kernscope report --correlation`.

import assert from "node:assert/strict";

import { assertTime } from "./visitor.mjs";

export default async function (visitor, { correlation, call, ops: [op] }) {
  const { page } = visitor;
  await visitor.open(`#t=${op.start_ns},${op.start_ns + op.duration_ns}`);
  await page.getByRole("textbox", { name: "Search" }).fill(`${correlation}`);
  await page.locator("#hits").getByText("hits").waitFor();
  await visitor.settle();

  // Only the kernel is lit all the way across, by a line under its bar.
  const underline = (await visitor.pixelsOf("--hit")).findIndex((count) => count > 700);
  assert.ok(underline > 0);
  await page.mouse.click(visitor.box.x + 600, visitor.box.y + underline - 5);
  await visitor.waitForText("#details-heading", "Kernel");
  const name = await page.locator("#details h3").textContent();
  const details = await visitor.details(name);
  assert.equal(details["Full name"] ?? name, op.name);
  assert.equal(details.Scope, op.scope.join("/") || "none");
  assert.equal(details.Correlation, `${correlation}`);
  assert.equal(details["Launched by"], call.api);
  assertTime(details.Duration, op.duration_ns);
  assertTime(details["Queue delay"], op.queue_delay_ns);
}
