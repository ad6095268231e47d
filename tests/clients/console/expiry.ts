// Tokens that expire, and people who take turns at one browser. Further arguments: the tokens of ana, ben and nobody.

import assert from "node:assert/strict";
import { ask, button, editorText, eventually, photograph, rowsOf, type, typeAndRun, withConsole } from "./harness.js";

const [ana, ben, nobody] = process.argv.slice(3);

await withConsole(async (page) => {
  const logIn = async (token: string, name: string): Promise<void> => {
    await page.getByLabel("Or a bearer token").fill(token);
    await page.keyboard.press("Enter");
    await page.getByText(`${name} (admin)`).waitFor();
  };
  const lapse = (): Promise<void> => page.getByText(/Your login has ended: .*expired/).waitFor();
  const history = (): Promise<string[]> => page.getByLabel("History").locator("option:not([hidden])").allTextContents();
  const assertBlank = async (): Promise<void> => {
    await page.getByText("Results appear here").waitFor();
    assert.deepEqual([await editorText(page), await history(), await page.locator(".grid").count()], ["", [], 0]);
  };
  const QUERY = "SELECT 'of ana' FROM clicks EMIT CHANGES;";

  await logIn(ana, "ana");
  await typeAndRun(page, "INSERT INTO clicks (page) VALUES ('a');");
  await page.getByText("Ran 1 statement.").waitFor();
  await typeAndRun(page, QUERY);
  await page.getByText("Waiting for rows").waitFor();

  // She gets her draft back after a reload, and her results after an expiry, which ends her query.
  await page.reload();
  await logIn(await ask("a brief token of ana"), "ana");
  await eventually(() => editorText(page), QUERY);
  await page.getByLabel("Start from").selectOption("earliest");
  await button(page, "Run").click();
  // An open row must not keep her from the form.
  await page.getByRole("cell", { name: "of ana" }).click();
  await lapse();
  await photograph(page, "expired");
  await logIn(await ask("a brief token of ana"), "ana");
  await page.getByRole("alert").getByText("the token has expired").waitFor();
  assert.deepEqual([(await history())[0], await rowsOf(page)], [QUERY, [["of ana"]]]);

  await lapse();
  await logIn(ben, "ben");
  await assertBlank();
  await typeAndRun(page, "SELECT 'of ben' FROM clicks;");
  await page.getByText("FINISHED").waitFor();
  await button(page, "Log out").click();

  // Tokens with no subject may be those of two people.
  await logIn(nobody, "this token");
  assert.doesNotMatch(await page.evaluate(() => JSON.stringify([localStorage, sessionStorage])), /of ben/);
  await page.getByRole("textbox", { name: "SQL" }).focus();
  await type(page, "SHOW");
  await page.reload();
  await logIn(nobody, "this token");
  await assertBlank();
});
