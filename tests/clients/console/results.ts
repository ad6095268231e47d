// Taking rows away, reading them, and charting them. A further argument: the executable, for its CSV.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import type { Page } from "playwright-core";
import { button, eventually, ksql, photograph, produce, rowsOf, typeAndRun, url, withConsole } from "./harness.js";

const LONG = `${"long ".repeat(600)}end`;
const MANY = 10_500;

await ksql(`CREATE STREAM odd (id STRING KEY, t STRING, n BIGINT, d DECIMAL(22, 2), s STRUCT<a ARRAY<INT>>)
    WITH (KAFKA_TOPIC='odd', VALUE_FORMAT='JSON', PARTITIONS=2);
  INSERT INTO odd VALUES ('k', '${LONG}', 9007199254740993, 12345678901234567890.10, STRUCT(a := ARRAY[1, 2]));
  INSERT INTO odd (id, t, n) VALUES ('k', 'null', -1);
  INSERT INTO odd (id, t) VALUES ('k', '');
  INSERT INTO odd (id) VALUES ('k');
  INSERT INTO odd (id, t) VALUES ('k', '=1+1\n"x",y');
  CREATE STREAM sales (shop STRING KEY, n INT) WITH (KAFKA_TOPIC='sales', VALUE_FORMAT='JSON', PARTITIONS=3);
  CREATE STREAM many (id STRING KEY, n INT) WITH (KAFKA_TOPIC='many', VALUE_FORMAT='JSON', PARTITIONS=3);
  CREATE STREAM timed (id STRING KEY) WITH (KAFKA_TOPIC='timed', VALUE_FORMAT='JSON', PARTITIONS=2);
  INSERT INTO timed (ROWTIME, id) VALUES (4102446600000, 'a');`);
await produce("many", Array.from({ length: MANY }, (_, n) => `${String(n)}|{"n":${String(n)}}\n`).join(""));

const CSV = `"ID","T","N","D","S"
"k","${LONG}",9007199254740993,12345678901234567890.10,"{""A"":[1,2]}"
"k","null",-1,,
"k","",,,
"k",,,,
"k","'=1+1\n""x"",y",,,
`;

async function saved(page: Page, format: string): Promise<string> {
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, format).click()]);
  return readFileSync(await download.path(), "utf8");
}

/** Each line's name and colour. Runs in the page. */
function legend(): Record<string, string> {
  const entries = [...document.querySelectorAll(".u-series")]
    .slice(1)
    .map((series): [string, string] => [
      series.querySelector(".u-label")?.textContent ?? "",
      series.querySelector<HTMLElement>(".u-marker")?.style.borderColor ?? "",
    ]);
  return Object.fromEntries(entries);
}

await withConsole(async (page) => {
  await typeAndRun(page, "SELECT * FROM odd;");
  await page.getByText("FINISHED").waitFor();
  assert.equal(await saved(page, "CSV"), CSV);
  assert.equal(
    execFileSync(process.argv[3], ["cli", url, "--output", "CSV", "-e", "SELECT * FROM odd;"]).toString(),
    CSV,
  );
  const json = await saved(page, "JSON");
  assert.deepEqual(
    (JSON.parse(json) as { T: unknown }[]).map(({ T }) => T),
    [LONG, "null", "", null, '=1+1\n"x",y'],
  );
  assert.ok(json.includes('"N":9007199254740993,"D":12345678901234567890.10,"S":{"A":[1,2]}'));
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await button(page, "Copy").click();
  await page.getByText("Copied 5 rows").waitFor();
  const copied = await page.evaluate(() => navigator.clipboard.readText());
  assert.ok(copied.endsWith(`"k"\t"null"\t-1\t\t\n"k"\t""\t\t\t\n"k"\t\t\t\t\n"k"\t"'=1+1\n""x"",y"\t\t\t\n`));

  // A row opens, with the mouse or the keyboard.
  const value = (column: string): Promise<string | null> =>
    page.getByRole("dialog").getByLabel(column, { exact: true }).locator("pre").textContent();
  await page.getByRole("cell", { name: /^long/ }).click();
  assert.deepEqual([await value("T"), await value("S")], [LONG, JSON.stringify({ A: [1, 2] }, null, 2)]);
  await photograph(page, "row");
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await page.getByRole("table", { name: "Rows" }).press("Enter");
  await button(page, "Next").click();
  await eventually(() => value("N"), "-1");
  await button(page, "Close").click();

  // A column is widened by a drag, and narrowed by a key.
  const width = async (): Promise<number> =>
    Math.round((await page.getByRole("cell", { name: /^long/ }).boundingBox())?.width ?? 0);
  const [edge, before] = [page.getByLabel("Width of T"), await width()];
  const grip = await edge.boundingBox();
  assert.ok(grip);
  await page.mouse.move(grip.x + 4, grip.y + 4);
  await page.mouse.down();
  await page.mouse.move(grip.x + grip.width + 300, grip.y + 4, { steps: 5 });
  await page.mouse.up();
  await eventually(width, before + 300);
  await edge.press("ArrowLeft");
  await eventually(width, before + 260);
  await photograph(page, "widened");

  // A file has the rows that the page does not keep.
  await typeAndRun(page, "SELECT n FROM many;");
  await page.getByText("more rows than the page shows").waitFor();
  const numbers = (await saved(page, "CSV")).trim().split("\n").slice(1).map(Number);
  assert.deepEqual(
    numbers.sort((a, b) => a - b),
    [...Array(MANY).keys()],
  );

  await page.getByLabel("Start from").selectOption("earliest");
  await typeAndRun(
    page,
    "SELECT id, WINDOWSTART, WINDOWEND AS till, COUNT(*) FROM timed\nWINDOW TUMBLING (SIZE 1 HOUR) GROUP BY id EMIT CHANGES;",
  );
  await eventually(() => rowsOf(page), [["a", "2100-01-01T00:00:00.000Z", "2100-01-01T01:00:00.000Z", "1"]]);
  assert.match(await saved(page, "CSV"), /\n"a",4102444800000,4102448400000,1\n$/);

  // The largest come first here, so they are not the newest.
  await typeAndRun(page, "SHOW TYPES; SELECT shop, SUM(n) AS total FROM sales GROUP BY shop EMIT CHANGES;");
  await page.getByLabel("Chart", { exact: true }).selectOption("TOTAL");
  const sell = (shops: string, n: number): Promise<void> =>
    produce("sales", Array.from(shops, (shop) => `${shop}|{"n":${String(n)}}\n`).join(""));
  await sell("abcdefg", 100);
  await sell("h", 50);
  await page.getByText("All 8 keys").waitFor();
  const { h, ...staying } = await page.evaluate(legend);
  assert.equal(new Set([h, ...Object.values(staying)]).size, 8);
  await sell("wxyz", 1);
  await page.getByText("The 8 largest of 12 keys").waitFor();
  assert.deepEqual(await page.evaluate(legend), { h, ...staying });
  await sell("z", 500);
  await eventually(() => page.evaluate(legend), { z: h, ...staying });

  for (const [name, size] of Object.entries({
    laptop: { width: 1366, height: 625 },
    phone: { width: 375, height: 667 },
  })) {
    await page.setViewportSize(size);
    for (const pane of [page.locator(".chart .u-wrap"), page.locator(".grid")]) {
      await eventually(async () => {
        const box = await pane.boundingBox();
        return box && box.height >= 110 && box.width >= 300 && box.x + box.width <= size.width;
      }, true);
    }
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), size.width);
    await photograph(page, name);
  }
});
