// Further arguments: the password of the user `reader`, and an admin's token.

import assert from "node:assert/strict";
import { button, photograph, run, visit, withConsole } from "./harness.js";

const [password, token] = process.argv.slice(3);

await withConsole(async (page) => {
  await page.getByLabel("Or a bearer token").fill(token);
  await page.keyboard.press("Enter");
  await run(page, "CREATE STREAM copied AS SELECT * FROM clicks;");
  await page.getByText("Ran 1 statement.").waitFor();
  await button(page, "Log out").click();

  await page.getByLabel("User").fill("reader");
  await page.getByLabel("Password").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").waitFor();
  await photograph(page, "login");
  await page.getByLabel("Password").fill(password);
  await page.keyboard.press("Enter");
  await page.getByText("reader (reader)").waitFor();

  await run(page, "SHOW STREAMS; DROP STREAM copied;");
  await page.getByRole("alert").getByText("needs the role admin").waitFor();
  assert.deepEqual(await page.getByLabel("Statements").locator(".state").allTextContents(), ["not run", "failed"]);
  await run(page, "SELECT * FROM clicks;");
  await page.getByText("FINISHED").waitFor();
  await visit(page, "Queries");
  await button(page, "Pause").press("Enter");
  await page.getByText("Pause needs the role admin, and you have the role reader.").waitFor();
  const stored = await page.evaluate(() => JSON.stringify([localStorage, sessionStorage]));
  assert.ok(stored.includes("DROP STREAM") && !stored.includes(token) && !stored.includes(password));
});
