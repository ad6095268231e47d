// Opens the console of the server whose URL is the first argument. Set SCREENSHOTS to a folder to get pictures.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Locator, Page } from "playwright-core";
import { launch } from "../chromium.js";

export const url = process.argv[2];
const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 60_000);
const [KEY_MS, PAUSE_MS] = [4, 150];

/** Also fails if the page throws, breaks its content security policy, or asks another server for anything. */
export async function withConsole(test: (page: Page) => Promise<void>): Promise<void> {
  const browser = await launch();
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  const faults: string[] = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("request", (request) => request.url().startsWith(url) || faults.push(request.url()));
  page.on("console", (message) => {
    if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
      faults.push(message.text());
  });
  try {
    const response = await page.goto(`${url}/ui`);
    assert.match(response?.headers()["content-security-policy"] ?? "", /^default-src 'none'; script-src 'self';/);
    await test(page);
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(faults, (await page.locator("body").innerText()).slice(0, 2000));
    throw error;
  } finally {
    await browser.close();
  }
}

export async function ksql(sql: string): Promise<void> {
  const body = JSON.stringify({ ksql: sql, streamsProperties: { "auto.offset.reset": "earliest" } });
  const response = await fetch(`${url}/ksql`, { method: "POST", body });
  assert.equal(response.status, 200, await response.text());
}

/** Each line is a key, `|` and a value. */
export async function produce(topic: string, lines: string): Promise<void> {
  const address = `${url}/freshet/v1/topics/${topic}/records?keySeparator=|`;
  const response = await fetch(address, { method: "POST", body: lines });
  assert.equal(response.status, 200, await response.text());
}

/** The rows of a pull query, as the server has them. */
export async function pull(sql: string): Promise<unknown[][]> {
  const headers = { Accept: "application/json" };
  const response = await fetch(`${url}/query-stream`, { method: "POST", headers, body: JSON.stringify({ sql }) });
  assert.equal(response.status, 200);
  return ((await response.json()) as unknown[]).filter((element) => Array.isArray(element));
}

/** Has the test in tests/e2e/console.rs do something, and gives its answer. */
export async function ask(question: string): Promise<string> {
  const input = createInterface({ input: process.stdin });
  console.log(question);
  const [answer] = (await once(input, "line")) as [string];
  input.close();
  return answer;
}

export async function eventually<T>(read: () => Promise<T>, expected: T): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  let found = await read();
  for (; !isDeepStrictEqual(found, expected) && Date.now() < deadline; found = await read()) await setTimeout(50);
  assert.deepEqual(found, expected);
}

export const button = (within: Page | Locator, name: string): Locator =>
  within.getByRole("button", { name, exact: true });

export function visit(page: Page, name: string): Promise<void> {
  return page.getByRole("link", { name, exact: true }).press("Enter");
}

export async function write(page: Page, sql: string): Promise<void> {
  await page.getByRole("textbox", { name: "SQL" }).press("ControlOrMeta+a");
  // Typing over coloured text makes Chromium try an inline style of its own, which the policy blocks and logs.
  await page.keyboard.press("Backspace");
  await page.keyboard.insertText(sql);
}

/** As a person does: key by key, and with a pause after each line in which completions come up. */
export async function type(page: Page, text: string): Promise<void> {
  for (const [at, line] of text.split("\n").entries()) {
    if (at > 0) await page.keyboard.press("Enter");
    await page.keyboard.type(line, { delay: KEY_MS });
    await setTimeout(PAUSE_MS);
  }
}

export async function typeAndRun(page: Page, sql: string): Promise<void> {
  await write(page, "");
  await type(page, sql);
  await page.keyboard.press("ControlOrMeta+Enter");
}

export async function typeInto(field: Locator, text: string): Promise<void> {
  await field.clear();
  await type(field.page(), text);
}

export async function editorText(page: Page): Promise<string> {
  return (await page.locator(".cm-line:not(:has(.cm-placeholder))").allTextContents()).join("\n");
}

/** What a graph says of each edge that has this column. */
export const trafficOf = (page: Page, column: string): Locator =>
  page
    .locator(".label")
    .filter({ has: page.locator("title", { hasText: column }) })
    .locator(".traffic");

export async function run(page: Page, sql: string): Promise<void> {
  await write(page, sql);
  await page.keyboard.press("ControlOrMeta+Enter");
}

/** The rows of the result that is in sight. */
export function rowsOf(page: Page): Promise<(string | null)[][]> {
  const rows = page.locator(".grid:visible [role=rowgroup] [role=row]");
  return rows.evaluateAll((all) => all.map((row) => [...row.children].map((cell) => cell.textContent)));
}

/** In both themes. */
export async function photograph(page: Page, name: string): Promise<void> {
  const folder = process.env.SCREENSHOTS;
  if (!folder) return;
  await page.locator("header a:focus").evaluateAll((links) => {
    for (const link of links) (link as HTMLElement).blur();
  });
  for (const theme of ["light", "dark"]) {
    await setTimeout(200);
    await page.screenshot({ path: `${folder}/${name}-${theme}.png` });
    await page.getByRole("button", { name: /theme$/ }).dispatchEvent("click");
  }
}
