// The progress of a backfill, its cancellation, and its end.

import assert from "node:assert/strict";
import { button, eventually, ksql, photograph, produce, pull, typeAndRun, visit, withConsole } from "./harness.js";

const REPLACE =
  "CREATE OR REPLACE TABLE totals WITH (BACKFILL='ALL') AS\nSELECT k, SUM(n) AS total FROM sales WHERE k <> '<b>' GROUP BY k;";

await ksql(`
  CREATE STREAM sales (k STRING KEY, n INT) WITH (KAFKA_TOPIC='sales', VALUE_FORMAT='JSON', PARTITIONS=2);
  CREATE TABLE totals AS SELECT k, COUNT(*) AS sold FROM sales GROUP BY k;`);
await produce("sales", 'a|{"n":2}\n'.repeat(1200));
await eventually(() => pull("SELECT sold FROM totals;"), [[1200]]);
await ksql("PAUSE ALL;");

await withConsole(async (page) => {
  const card = page.getByRole("article", { name: /^CTAS_TOTALS/ });
  const backfill = card.getByRole("group", { name: "Backfill" });
  page.on("dialog", (dialog) => void dialog.accept());

  await visit(page, "Editor");
  await typeAndRun(page, REPLACE);
  await visit(page, "Queries");
  await backfill.getByText("Building a new version: 0 of 1,200 records").waitFor();
  assert.equal(await backfill.getByRole("progressbar").getAttribute("max"), "1200");
  assert.ok((await backfill.locator("pre").innerText()).includes("k <> '<b>'"));
  await photograph(page, "backfill");
  await button(card, "Cancel the backfill").click();
  await eventually(() => backfill.count(), 0);
  assert.deepEqual(await pull("SELECT sold FROM totals;"), [[1200]]);

  await ksql(REPLACE);
  await backfill.waitFor();
  await button(card, "Resume").click();
  await eventually(() => backfill.count(), 0);
  assert.match(await card.locator("pre").innerText(), /SUM\(n\)/);
  assert.deepEqual(await pull("SELECT total FROM totals;"), [[2400]]);
});
