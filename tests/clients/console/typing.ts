// Typing a script, running it, and what the page says of each statement.

import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import {
  button,
  editorText,
  eventually,
  ksql,
  photograph,
  pull,
  rowsOf,
  type,
  typeAndRun,
  withConsole,
  write,
} from "./harness.js";

await ksql("CREATE STREAM orders (n INT) WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='JSON', PARTITIONS=3);");
const written = async (): Promise<unknown[]> => (await pull("SELECT n FROM orders;")).flat().sort();

await withConsole(async (page) => {
  const states = (): Promise<string[]> => page.getByLabel("Statements").locator(".state").allTextContents();
  const mark = page.locator(".cm-lintRange-error");
  const completion = page.getByRole("option", { name: /^ORDERS/ });

  // Enter begins a line while a completion is offered, and Tab takes it.
  await write(page, "");
  await type(page, "SELECT * FROM orders");
  await completion.waitFor();
  await type(page, "\nEMIT CHANGES; DESCRIBE orde");
  await completion.waitFor();
  await page.keyboard.press("Tab");
  assert.match(await editorText(page), /^SELECT \* FROM orders\n *EMIT CHANGES; DESCRIBE ORDERS$/);

  // A script that breaks off says what ran, and does not repeat it unasked.
  await typeAndRun(
    page,
    "INSERT INTO orders VALUES (1);\nINSERT INTO orders VALUES (2);\nSHOW TYPES; SELECT n FROM orders;\nSHOW TABLES; SELECT -n FROM order;",
  );
  await eventually(states, ["done", "done", "done", "done", "done", "failed"]);
  await photograph(page, "failed");
  await page.keyboard.press("Backspace");
  await type(page, "s;");
  await page.keyboard.press("ControlOrMeta+Enter");
  await page.getByRole("alertdialog").getByText("2 statements").waitFor();
  await photograph(page, "again");
  await page.keyboard.press("Enter");
  await eventually(states, ["skipped", "skipped", "done", "done", "done", "done"]);
  assert.deepEqual(await written(), [1, 2]);

  // Each query keeps its rows.
  const shown = async (): Promise<unknown[]> => (await rowsOf(page)).flat().sort();
  await eventually(shown, ["-1", "-2"]);
  await button(page, "Show its rows").click();
  await eventually(shown, ["1", "2"]);
  await photograph(page, "script");

  // What is found wrong beforehand stops all, and what fails later stops the rest.
  await typeAndRun(page, "INSERT INTO orders VALUES (9); DROP TABLE x; SHOW TYPES;");
  await eventually(states, ["not run", "failed", "not run"]);
  await typeAndRun(page, "INSERT INTO orders VALUES (3); DESCRIBE x; SHOW TYPES;");
  await eventually(states, ["done", "failed", "not run"]);

  // The server takes this one, and its reply is lost. That is not forgotten after a look at the rows.
  await page.route("**/ksql", async (route) => {
    if (!route.request().postData()?.includes("VALUES (4)")) return route.fallback();
    await route.fetch();
    await route.abort();
  });
  await typeAndRun(page, "INSERT INTO orders VALUES (4); SELECT n FROM orders;");
  await eventually(states, ["unknown", "not run"]);
  await page.unrouteAll();
  await typeAndRun(page, "SELECT n FROM orders;");
  await eventually(shown, ["1", "2", "3", "4"]);
  await page.keyboard.press("Alt+ArrowUp");
  await page.keyboard.press("ControlOrMeta+Enter");
  await button(page, "Run the rest").click();
  await eventually(states, ["skipped", "done"]);

  // A slow double click, whose first request has ended by the second, and a key that is pressed twice.
  await write(page, "");
  await type(page, "INSERT INTO orders VALUES (5);");
  await button(page, "Run").dblclick({ delay: 150 });
  await eventually(states, ["done"]);
  await typeAndRun(page, "INSERT INTO orders VALUES (6);");
  await setTimeout(100);
  await page.keyboard.press("ControlOrMeta+Enter");
  await page
    .getByLabel("Statements")
    .getByRole("listitem")
    .filter({ hasText: /^doneINSERT.*6/ })
    .waitFor();

  // A query says that it has left the earlier records out.
  const fromLatest = page.getByText("began at the latest record of ORDERS");
  await typeAndRun(page, "CREATE STREAM late AS SELECT * FROM orders;");
  await page.getByLabel("Statements").getByText("began at the latest record of ORDERS").waitFor();
  assert.deepEqual(await written(), [1, 2, 3, 4, 5, 6]);
  await typeAndRun(page, "SELECT n FROM orders EMIT CHANGES;");
  await page.getByText("Waiting for rows").waitFor();
  await fromLatest.waitFor();
  await page.getByLabel("Start from").selectOption("earliest");
  await setTimeout(700);
  await button(page, "Run").click();
  await eventually(async () => (await rowsOf(page)).length, 6);
  assert.equal(await fromLatest.count(), 0);

  // An error is marked after values that are longer and shorter than their variables, and is brought into sight.
  await write(page, "");
  await type(page, "DEFINE a = 'it''s a long text'; DEFINE col = 'n';");
  await page.keyboard.insertText("\n".repeat(60));
  await type(page, "SELECT '${a}', ${col}, oops FROM orders;");
  await page.keyboard.press("ControlOrMeta+Home");
  await page.keyboard.press("ControlOrMeta+Enter");
  await eventually(() => mark.allTextContents(), ["oops"]);
  await eventually(async () => {
    const [inner, outer] = [await mark.boundingBox(), await page.locator(".editor").boundingBox()];
    return inner && outer && inner.y >= outer.y && inner.y + inner.height <= outer.y + outer.height;
  }, true);
  await typeAndRun(page, "SELECT '${a}', ${b} FROM orders;");
  await eventually(() => mark.allTextContents(), ["${b}"]);

  // A reload keeps the draft, but for a secret.
  await write(page, "");
  await type(page, "DEFINE password = 'sesame';\nSELECT half");
  await page.reload();
  await eventually(() => editorText(page), "\n-- A statement that may hold a login was not kept.\n\nSELECT half");
  assert.doesNotMatch(await page.evaluate(() => JSON.stringify([localStorage, sessionStorage])), /sesame/);

  // The example moves, and leaves the tutorial its names.
  await button(page, "start from an example").click();
  await page.keyboard.press("ControlOrMeta+Enter");
  const visits = async (): Promise<number> => (await rowsOf(page)).reduce((sum, row) => sum + Number(row[1]), 0);
  await eventually(async () => (await visits()) > 0, true);
  const earlier = await visits();
  await eventually(async () => (await visits()) > earlier, true);
  await photograph(page, "example");
  await ksql(`ASSERT NOT EXISTS TOPIC 'clicks';
    CREATE STREAM clicks (page STRING) WITH (KAFKA_TOPIC='clicks', VALUE_FORMAT='JSON', PARTITIONS=2);
    CREATE SOURCE CONNECTOR visitors WITH ('connector.class'='freshet.Generator', 'quickstart'='clicks', 'topic'='clicks');`);
});
