// What the catalog, the graph and the list of queries say, against what was sent.

import assert from "node:assert/strict";
import {
  button,
  eventually,
  ksql,
  photograph,
  produce,
  pull,
  rowsOf,
  trafficOf,
  typeInto,
  url,
  visit,
  withConsole,
} from "./harness.js";

const declared = (topic: string, more = ""): string =>
  `WITH (KAFKA_TOPIC='${topic}', VALUE_FORMAT='JSON', PARTITIONS=2${more})`;
const times = (count: number, line: string): string => `${line}\n`.repeat(count);

const chain = Array.from(
  { length: 10 },
  (_, at) => `CREATE STREAM link${String(at + 1)} AS SELECT * FROM link${String(at)};`,
);
await ksql(`CREATE STREAM link0 (id STRING KEY, hop INT) ${declared("link0")}; ${chain.join("")}`);

await withConsole(async (page) => {
  const node = (name: string) => page.getByRole("button", { name: new RegExp(`^query ${name}`) });
  const badges = (name: string): Promise<string[]> => node(name).locator(".drops").allTextContents();

  // Ten chained queries open whole, on a small screen too.
  await page.setViewportSize({ width: 1366, height: 625 });
  await visit(page, "Flow");
  await eventually(() => page.locator(".node.query").count(), 10);
  const frame = await page.locator(".canvas").boundingBox();
  const boxes = await page
    .locator(".node .name")
    .evaluateAll((all) => all.map((name) => name.getBoundingClientRect().toJSON() as DOMRect));
  assert.ok(frame);
  for (const { left, right, top, bottom, height } of boxes) {
    assert.ok(left >= frame.x && right <= frame.x + frame.width && top >= frame.y && bottom <= frame.y + frame.height);
    assert.ok(height >= 9, `a name is ${String(height)} px high`);
  }
  await photograph(page, "chain");
  await page.setViewportSize({ width: 1360, height: 900 });

  await ksql(`TERMINATE ALL;
    CREATE STREAM sales (shop STRING KEY, amount STRING) ${declared("sales", ", DEAD_LETTER_TOPIC='dead'")};
    CREATE TABLE shops (shop STRING PRIMARY KEY, town STRING) ${declared("shops")};
    CREATE TABLE counts AS SELECT shop, COUNT(*) AS n FROM sales GROUP BY shop HAVING COUNT(*) <> 25;
    CREATE STREAM parsed AS SELECT shop, CAST(amount AS INT) AS parsed FROM sales;
    CREATE STREAM placed AS SELECT sales.shop, town AS place FROM sales JOIN shops ON sales.shop = shops.shop;
    CREATE STREAM quiet (id STRING KEY, still INT) ${declared("quiet")};
    CREATE STREAM calm AS SELECT * FROM quiet;`);

  await page.goto(`${url}/ui#catalog?name=SALEZ`);
  await page.getByText("There is no stream or table named SALEZ").waitFor();
  assert.equal(await page.getByRole("article").count(), 0);

  await ksql(`INSERT INTO shops VALUES ('a', 'old'); INSERT INTO shops VALUES ('b', 'gone');`);
  await produce("shops", times(30, 'a|{"town":"old"}') + 'a|{"town":"new"}\n');
  await ksql("DELETE FROM shops WHERE shop = 'b';");
  await produce(
    "sales",
    times(84, 'a|{"amount":"1"}') +
      times(56, 'b|{"amount":"2"}') +
      times(25, 'c|{"amount":"x"}') +
      times(3, "a|broken"),
  );

  // A table's sample has its present rows, whether or not it can be pulled.
  const current = [
    ["a", "84"],
    ["b", "56"],
  ];
  await eventually(
    async () => (await pull("SELECT * FROM counts ORDER BY shop;")).map((row) => row.map(String)),
    current,
  );
  for (const [name, rows] of [
    ["COUNTS", current],
    ["SHOPS", [["a", "new"]]],
  ] as const) {
    await page.goto(`${url}/ui#catalog?name=${name}`);
    await button(page.getByRole("article", { name }), "Sample rows").click();
    await eventually<unknown>(async () => (await rowsOf(page)).sort(), rows);
  }
  await photograph(page, "sample");

  // A failed expression is no drop, a row with no match is shown, and dead letters have an edge.
  await visit(page, "Flow");
  await typeInto(page.getByLabel("Find"), "sales");
  await eventually(() => badges("CSAS_PARSED"), ["3 dropped", "25 failed expressions"]);
  await trafficOf(page, "PARSED INTEGER").first().getByText("165 rows").waitFor();
  await eventually(() => badges("CSAS_PLACED"), ["3 dropped", "81 unmatched"]);
  await trafficOf(page, "PLACE STRING").first().getByText("84 rows").waitFor();
  await button(page, "topic dead").waitFor();
  await eventually(
    async () => (await page.locator(".traffic", { hasText: "dead" }).allTextContents()).sort(),
    ["3 dead letters", "3 dead letters", "dead letters"],
  );
  await photograph(page, "losses");

  // A query that is resumed with nothing to read has no rate.
  await produce("quiet", times(500, 'a|{"still":1}'));
  await eventually(async () => (await pull("SELECT * FROM calm;")).length, 500);
  await page.reload();
  await typeInto(page.getByLabel("Find"), "calm");
  await node("CSAS_CALM").click();
  const details = page.getByLabel("Details");
  const resting = Array<string>(4).fill("0/s · 500 rows");
  await button(details, "Pause").click();
  await node("CSAS_CALM").getByText("paused").waitFor();
  await eventually(() => page.locator(".traffic").allTextContents(), resting);
  await button(details, "Resume").click();
  await node("CSAS_CALM").getByText("running").waitFor();
  assert.deepEqual(await page.locator(".traffic").allTextContents(), resting);

  // That the server does not answer is said only for as long as it is so.
  await page.context().setOffline(true);
  await button(details, "Pause").click();
  await button(page, "DOT").click();
  await eventually(() => page.getByText("The server does not answer.", { exact: true }).count(), 2);
  await page.context().setOffline(false);
  await eventually(() => page.getByText("does not answer").count(), 0);

  // This one reads 500 rows at each attempt, and commits none.
  await produce("quiet", "a|broken\n");
  await ksql(
    "SET 'ksql.fail.on.deserialization.error' = 'true'; CREATE STREAM wrong AS SELECT id, still AS lost FROM quiet;",
  );
  await typeInto(page.getByLabel("Find"), "wrong");
  await eventually(() => trafficOf(page, "LOST INTEGER").allTextContents(), ["query is failing", "query is failing"]);
  await photograph(page, "failing");

  await visit(page, "Queries");
  const listed = async (): Promise<string[]> =>
    (await page.getByRole("article").locator("h2").allTextContents()).map((id) => id.split("_")[1]);
  await eventually(async () => (await listed()).at(0), "WRONG");
  assert.equal((await listed()).length, 5);
  await typeInto(page.getByLabel("Filter"), "from quiet");
  await eventually(listed, ["WRONG", "CALM"]);
  const wrong = page.getByRole("article", { name: /^CSAS_WRONG/ });
  await wrong.getByText("lag unknown").waitFor();
  await button(wrong, "Pause").click();
  await wrong.getByText("PAUSED", { exact: true }).waitFor();
  // It has its record to skip only until its next attempt, which reads nothing.
  assert.deepEqual(await wrong.getByRole("button").filter({ hasNotText: "Skip" }).allTextContents(), [
    "Resume",
    "Terminate",
  ]);
  await photograph(page, "paused");
});
