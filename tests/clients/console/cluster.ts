// A service on Kafka, to which a second server comes, and from which it goes.

import assert from "node:assert/strict";
import {
  ask,
  eventually,
  ksql,
  photograph,
  produce,
  pull,
  rowsOf,
  trafficOf,
  typeAndRun,
  visit,
  withConsole,
} from "./harness.js";

const KEYS = 100_000;
const SENT = 700;

await ksql(`CREATE STREAM sales (shop STRING KEY, amount INT) WITH (KAFKA_TOPIC='console_sales', VALUE_FORMAT='JSON', PARTITIONS=4);
  CREATE TABLE totals WITH (KAFKA_TOPIC='console_totals') AS SELECT shop, SUM(amount) AS total FROM sales GROUP BY shop;`);
await produce("console_sales", Array.from({ length: KEYS }, (_, shop) => `${String(shop)}|{"amount":1}\n`).join(""));
await eventually(() => pull("SELECT COUNT(*) FROM totals;"), [[KEYS]]);

await withConsole(async (page) => {
  await visit(page, "Cluster");
  const servers = page.getByRole("article");
  await servers.getByRole("row", { name: "ACTIVE 0, 1, 2, 3" }).waitFor();

  const second = page.getByRole("article", { name: await ask("a second server, held while it restores") });
  await second.getByRole("row", { name: /RESTORING .* [1-9][\d,]*$/ }).waitFor();
  await photograph(page, "restoring");
  await ask("let it go on");
  for (const server of await servers.all()) {
    await server.getByRole("row", { name: /TOTALS.* ACTIVE \d, \d 0 0$/ }).waitFor();
    await server.getByRole("row", { name: /TOTALS.* STANDBY \d, \d 0 0$/ }).waitFor();
  }
  assert.equal(await servers.count(), 2);
  await photograph(page, "standby");

  // Both servers count, and the page has their sums.
  await produce(
    "console_sales",
    Array.from({ length: SENT }, (_, at) => `new${String(at % 70)}|{"amount":2}\n`).join(""),
  );
  await visit(page, "Flow");
  await trafficOf(page, "TOTAL INTEGER").first().waitFor();
  await page.getByRole("button", { name: /^query CTAS_TOTALS/ }).click();
  const total = (KEYS + SENT).toLocaleString("en");
  for (const edge of ["From SALES", "To TOTALS"])
    await page
      .getByLabel("Details")
      .getByRole("heading", { name: new RegExp(`^${edge} .* ${total} rows$`) })
      .waitFor();
  await visit(page, "Editor");
  await typeAndRun(page, "SELECT COUNT(*), SUM(total) FROM totals;");
  await eventually(() => rowsOf(page), [[String(KEYS + 70), String(KEYS + 2 * SENT)]]);

  await visit(page, "Cluster");
  await ask("kill it");
  await second.getByText("GONE").waitFor();
  await servers.first().getByRole("row", { name: "ACTIVE 0, 1, 2, 3" }).waitFor();
  assert.equal(await second.getByRole("row").count(), 0);
  await photograph(page, "gone");
});
