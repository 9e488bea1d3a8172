// Runs the other scripts in browsers that stay open, since starting one takes longer than most tests.
//
// Each line of standard input is a job in JSON: `{ script, url, expected, browser, density }`. Each
// answer is a line of JSON too: `null`, or why the job failed. The browsers close when the input ends.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

import { Visitor } from "./visitor.mjs";

// Unlike `import`, `require` looks in NODE_PATH.
const { chromium, firefox } = createRequire(import.meta.url)("playwright-core");

/** A page that loops for ever never answers, and Playwright waits for some answers without limit. */
const TIMEOUT_MS = 600_000;

/** Both are kept from their makers' servers. */
const LAUNCHERS = {
  chromium: () =>
    chromium.launch({
      executablePath: process.env.CHROMIUM,
      args: [
        "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
        // At an emulated pixel density, two loads of one page otherwise sometimes place their glyphs differently.
        "--disable-font-subpixel-positioning", "--font-render-hinting=none",
      ],
      timeout: TIMEOUT_MS,
    }),
  // This channel drives an ordinary Firefox by WebDriver BiDi, and not Playwright's own build.
  firefox: () =>
    firefox.launch({
      channel: "moz-firefox",
      executablePath: process.env.FIREFOX,
      firefoxUserPrefs: { "network.dns.disabled": true, "network.proxy.type": 0 },
      timeout: TIMEOUT_MS,
    }),
};

const browsers = new Map();

/** Fails if the page logs a problem that the script doesn't export as `tolerated`, or asks for anything outside itself. */
async function run({ script, url, expected, browser, density }) {
  const { default: check, tolerated } = await import(`./${script}`);
  if (!browsers.has(browser)) browsers.set(browser, await LAUNCHERS[browser]());
  const page = await browsers.get(browser).newPage({ viewport: { width: 1280, height: 720 }, deviceScaleFactor: density });
  const problems = [];
  try {
    page.setDefaultTimeout(120_000);
    page.on("pageerror", (error) => problems.push(error.stack));
    page.on("console", (message) => {
      if (message.type() === "error" && !tolerated?.test(message.text())) problems.push(message.text());
    });
    page.on("request", (request) => {
      if (![url, "data:", "about:"].some((own) => request.url().startsWith(own))) problems.push(`a request for ${request.url()}`);
    });
    const frozen = setTimeout(TIMEOUT_MS, null, { ref: false }).then(() => assert.fail("the page froze"));
    await Promise.race([check(new Visitor(page, url), expected), frozen]);
    assert.equal(await page.evaluate(() => devicePixelRatio), density);
    assert.equal(await page.locator("#failure").textContent(), "");
  } finally {
    await page.close();
    assert.deepEqual(problems, []);
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const failure = await run(JSON.parse(line)).then(() => null, (error) => `${error.message}\n${error.stack}`);
  console.log(JSON.stringify(failure));
}
await Promise.all([...browsers.values()].map((browser) => browser.close()));
