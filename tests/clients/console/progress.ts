// A query's watermark and who holds it back, and the record that has stopped a query.

import assert from "node:assert/strict";
import { button, eventually, ksql, photograph, produce, pull, typeAndRun, visit, withConsole } from "./harness.js";

const KEYS = Array.from({ length: 20 }, (_, key) => `k${String(key)}`);
const atTime = (at: number): string => KEYS.map((key) => `${key}|{"at":${String(at)}}\n`).join("");
const MARKUP = "<img src=x onerror=alert(1)>";

await ksql(`
  CREATE STREAM raw (k STRING KEY, at BIGINT) WITH (KAFKA_TOPIC='raw', VALUE_FORMAT='JSON', PARTITIONS=2, TIMESTAMP='at');
  CREATE STREAM copied WITH (TIMESTAMP='at') AS SELECT * FROM raw;
  CREATE TABLE minutes AS SELECT k, COUNT(*) AS n FROM copied WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY k EMIT FINAL;
  CREATE STREAM sizes (k STRING KEY, n INT) WITH (KAFKA_TOPIC='sizes', VALUE_FORMAT='JSON', PARTITIONS=2);`);
await produce("raw", atTime(10_000));
// No topic takes the result of the first record.
await produce("sizes", `${MARKUP}|{"n":1500000}\n${KEYS.map((key) => `${key}|{"n":1}\n`).join("")}`);

await withConsole(async (page) => {
  const card = (name: string) => page.getByRole("article", { name: new RegExp(`^C.AS_${name}`) });
  const watermark = (): Promise<string[]> => card("MINUTES").locator(".watermark").allTextContents();

  await visit(page, "Queries");
  await eventually(watermark, ["Watermark 1970-01-01T00:00:10.000Z"]);
  assert.equal(await card("COPIED").locator(".watermark").count(), 0);

  // The paused query has earlier records to read than those that reach its topic from elsewhere.
  await button(card("COPIED"), "Pause").click();
  await card("COPIED").getByText("PAUSED", { exact: true }).waitFor();
  await produce("raw", atTime(20_000));
  await produce("COPIED", atTime(90_000));
  const copier = await card("COPIED").locator("h2").innerText();
  await card("MINUTES").getByText(`held back by ${copier}`).waitFor();
  assert.doesNotMatch((await watermark()).join(), /00:01:30/);
  await photograph(page, "held-back");
  await card("MINUTES").getByRole("link", { name: copier }).click();
  await button(page, "Resume").click();
  await visit(page, "Queries");
  await eventually(watermark, ["Watermark 1970-01-01T00:01:30.000Z"]);

  await visit(page, "Editor");
  await typeAndRun(
    page,
    "SET 'auto.offset.reset' = 'earliest';\nCREATE STREAM padded AS SELECT k, LPAD('', n, 'x') AS padding FROM sizes;",
  );
  await visit(page, "Queries");
  const record = card("PADDED").getByRole("group", { name: "Stopping record" });
  const place = (await record.locator("strong").innerText()).replace("Stopped at ", "");
  assert.match(place, /^topic sizes, partition [01], offset 0$/);
  const message = await record.locator("pre").innerText();
  assert.ok(message.includes("too large for topic 'PADDED'") && message.includes(MARKUP), message);
  assert.equal(await page.locator("article img").count(), 0);
  assert.equal(await button(page, "Skip the record").count(), 1);
  await photograph(page, "stopped");

  const [questions, skips]: string[][] = [[], []];
  page.on("request", (request) => request.postData()?.includes("ALTER QUERY") && skips.push(request.url()));
  page.on("dialog", (dialog) => void (questions.push(dialog.message()) === 1 ? dialog.dismiss() : dialog.accept()));
  await button(page, "Skip the record").click();
  await button(page, "Skip the record").click();
  await card("PADDED").getByText("RUNNING", { exact: true }).waitFor();
  await eventually(async () => (await pull("SELECT k FROM padded;")).flat().sort(), [...KEYS].sort());
  await eventually(() => record.count(), 0);
  assert.deepEqual(
    questions.map((question) => question.includes(place)),
    [true, true],
  );
  assert.equal(skips.length, 1);
});
