// A first visit: from an empty service to a pipeline, its rows, its catalog and its end.

import assert from "node:assert/strict";
import { button, eventually, ksql, photograph, rowsOf, run, visit, withConsole, write } from "./harness.js";

const PIPELINE = `SET 'auto.offset.reset' = 'earliest';
CREATE STREAM orders (shop STRING, amount BIGINT)
  WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='JSON', PARTITIONS=2); -- two; it's enough
CREATE TABLE totals AS
  SELECT shop, SUM(amount) AS total FROM orders GROUP BY shop HAVING SUM(amount) > 0;`;

const order = (shop: string, amount: string): Promise<void> =>
  ksql(`INSERT INTO orders VALUES ('${shop}', ${amount});`);

await withConsole(async (page) => {
  const editor = page.getByRole("textbox", { name: "SQL" });
  for (const [name, advice] of [
    ["Flow", "Nothing flows yet"],
    ["Catalog", "No streams or tables yet"],
    ["Queries", "No query is running"],
    ["Editor", "Results appear here"],
  ]) {
    await visit(page, name);
    await page.getByText(advice).waitFor();
  }
  await photograph(page, "empty");

  await run(page, PIPELINE);
  await page.getByText("Ran 3 statements.").waitFor();

  // An error is marked where it is, after another request and a character of two UTF-16 units.
  await run(page, "SHOW STREAMS;\nSELECT '🌊' AS wave, ammount FROM orders EMIT CHANGES;");
  await page.getByRole("alert").getByText("did you mean AMOUNT?").waitFor();
  assert.equal(await page.locator(".cm-lintRange-error").textContent(), "ammount");
  await photograph(page, "error");

  await write(page, "SELECT * FROM ");
  await page.keyboard.type("tot");
  await page.getByRole("option", { name: /^TOTALS/ }).click();
  await page.keyboard.insertText(" EMIT CHANGES");
  assert.equal(await editor.textContent(), "SELECT * FROM TOTALS EMIT CHANGES");
  await page.keyboard.press("ControlOrMeta+Enter");

  // A table's rows change in place, keep every digit, and go when they are deleted.
  await order("north", "5");
  await eventually(() => rowsOf(page), [["north", "5"]]);
  await order("south", "9007199254740993");
  await order("north", "2");
  await eventually(
    () => rowsOf(page),
    [
      ["north", "7"],
      ["south", "9007199254740993"],
    ],
  );
  await order("south", "-9007199254740993");
  await eventually(() => rowsOf(page), [["north", "7"]]);

  await page.getByLabel("Chart", { exact: true }).selectOption("TOTAL");
  await order("east", "3");
  await page.getByRole("img", { name: "Chart of TOTAL" }).getByText("east").waitFor();

  await button(page, "Pause").click();
  await order("north", "1");
  await page.getByText("from 6 changes").waitFor();
  assert.deepEqual((await rowsOf(page))[0], ["north", "7"]);
  await button(page, "Resume").click();
  await eventually(async () => (await rowsOf(page))[0], ["north", "8"]);
  await photograph(page, "editor");
  await button(page, "Stop").click();
  await page.getByText("STOPPED").waitFor();

  await page.reload();
  await write(page, "");
  for (let back = 0; back < 3; back++) await editor.press("Alt+ArrowUp");
  assert.equal(await editor.textContent(), PIPELINE.replaceAll("\n", ""));

  await visit(page, "Catalog");
  await page.getByRole("row", { name: "AMOUNT BIGINT value" }).waitFor();
  await button(page, "Sample rows").click();
  await eventually(async () => (await rowsOf(page)).length, 6);
  await photograph(page, "catalog");

  await visit(page, "Cluster");
  await page.getByRole("row", { name: "CTAS_TOTALS_0 1 ACTIVE 0, 1" }).waitFor();
  await photograph(page, "cluster");

  await visit(page, "Queries");
  const query = page.getByRole("article", { name: "CTAS_TOTALS_0" });
  await button(query, "Pause").click();
  await query.getByText("PAUSED").waitFor();
  await button(query, "Resume").click();
  await query.getByText("RUNNING").waitFor();
  await ksql(`SET 'ksql.fail.on.deserialization.error' = 'true';
    CREATE STREAM misread (shop INT) WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='JSON');
    CREATE STREAM failing AS SELECT * FROM misread;`);
  await page.getByRole("article", { name: "CSAS_FAILING_1" }).getByText("topic orders, partition").first().waitFor();
  await photograph(page, "queries");
  page.once("dialog", (dialog) => void dialog.accept());
  await button(query, "Terminate").click();
  // The push queries have ended too.
  await eventually(() => page.getByRole("article").locator("h2").allTextContents(), ["CSAS_FAILING_1"]);

  await page.context().setOffline(true);
  await page.getByText("Disconnected.").waitFor();
  await photograph(page, "disconnected");
  await page.context().setOffline(false);
  await page.getByText("Disconnected.").waitFor({ state: "hidden" });
});
