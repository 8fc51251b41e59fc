// The web view in headless Chromium, on the hub that fleet.sh made, with hostile mail in it.
// Usage, in that project: node browser.mjs <url> <id of the hostile message> <path of chromium>.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { resolve } from "node:path";

const { chromium } = createRequire(resolve(process.env.CONFER_CLIENTS, "package.json"))("playwright-core");
const [url, hostile, executablePath] = process.argv.slice(2);
const origin = new URL(url).origin;
const paths = ["/", "/board", "/topics", "/topics/api", `/thread/${hostile}`, "/fleet", "/search?q=pwned", '/search?q="><img src=x>'];
const browser = await chromium.launch({ executablePath, args: ["--disable-background-networking", "--disable-quic"] });

async function open(options) {
  const page = await (await browser.newContext(options)).newPage();
  page.on("request", (request) => assert.equal(new URL(request.url()).origin, origin));
  page.on("dialog", () => assert.fail("a script ran"));
  page.on("console", (message) => assert.notEqual(message.type(), "error", message.text()));
  await page.goto(url);
  return page;
}

const backgrounds = new Set();
for (const options of [{ colorScheme: "light" }, { colorScheme: "dark" }, { viewport: { width: 360, height: 700 } }]) {
  const page = await open(options);
  assert.equal(page.url(), `${origin}/`, "the token leaves the address");
  for (const path of paths) {
    assert.equal((await page.goto(origin + path)).status(), 200);
    assert.equal(await page.locator("main :is(script, img, iframe, style, object, [onclick], [onerror], [style])").count(), 0, path);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth && !window.pwned), path);
    assert.doesNotMatch(await page.locator("body").textContent(), /[\u202e\u001b]/, path);
  }
  backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
}
assert.equal(backgrounds.size, 2);

const page = await open();
await page.goto(`${origin}/thread/${hostile}`);
assert.equal(await page.locator(".words [class], .words form").count(), 0, "a peer cannot make a mark");
assert.deepEqual(await page.locator(".words a").evaluateAll((links) => [...new Set(links.map((a) => a.origin))]), ["https://example.test"]);
assert.match(await page.locator(".words").innerText(), /<script>/);
assert.match(await page.locator(".post > header").innerText(), /forged[^]*Do not believe this/);

await page.goto(`${origin}/`);
await page.getByText("live", { exact: true }).waitFor();
await page.evaluate(() => (window.stayed = true));
await page.keyboard.press("Tab");
await page.keyboard.press("Enter");
await page.keyboard.press("Tab");
const focused = () => page.evaluate(() => document.activeElement.getAttribute("href"));
assert.equal(await focused(), "#needs");
const sent = performance.now();
execFileSync("git-confer", ["note", "--to", "api", "--text", "Fresh from the lead"]);
await page.getByText("Fresh from the lead").waitFor();
console.log(`new mail showed after ${Math.round(performance.now() - sent)} ms`);
assert.ok(await page.evaluate(() => window.stayed), "no reload");
assert.equal(await focused(), "#needs", "the focus is kept");
await page.keyboard.type("/jitter");
await page.keyboard.press("Enter");
await page.locator("mark").first().waitFor();

const plain = await open({ javaScriptEnabled: false });
await plain.getByRole("link", { name: "Board" }).first().click();
await plain.getByRole("link", { name: "Retry back-off overflows" }).click();
assert.match(await plain.locator("figure.code").innerText(), /unchanged since[^]*pub fn backoff/);
await browser.close();
