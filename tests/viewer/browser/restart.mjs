// The page outlives its server. The script runs the command itself, to stop and start it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";

export const tolerated = /ERR_CONNECTION_(REFUSED|RESET)|ERR_EMPTY_RESPONSE/;

export default async function (visitor, { command, first, second }) {
  const { page } = visitor;
  const serve = async (trace, use) => {
    const server = spawn(command, ["view", "--no-open", "--port", new URL(visitor.url).port, trace]);
    try {
      await once(server.stdout, "data");
      await use();
    } finally {
      server.kill();
    }
    await once(server, "exit");
  };
  const noticeTheStop = async () => {
    await page.keyboard.press("w");
    await page.locator("#failure").getByText("has stopped").waitFor();
  };

  await serve(first, () => visitor.open("#theme=dark&q=mlp"));
  await noticeTheStop();
  await serve(first, async () => {
    await page.locator("#failure").waitFor({ state: "hidden" });
    await visitor.settle();
    await visitor.parameters(({ q }) => q === "mlp");
  });
  await noticeTheStop();
  await serve(second, async () => {
    await page.locator("h1").getByText("second.kscope").waitFor();
    await visitor.settle();
    const { theme, q } = await visitor.parameters(({ t }) => t);
    assert.deepEqual([theme, q], ["dark", undefined]);
  });
}
