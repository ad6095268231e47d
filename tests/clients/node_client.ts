// Drives a server with npm's ksqldb-client, which speaks HTTP/2. Arguments: the server's URL, and a topic to create.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type Package from "ksqldb-client";

// Its types declare a default export, which the package does not have.
const KsqldbClient = createRequire(import.meta.url)("ksqldb-client") as typeof Package.default;

const [url, topic] = process.argv.slice(2);
const { hostname, port } = new URL(url);
const client = new KsqldbClient({ host: hostname, port });
await client.connect();

async function run(statement: string): Promise<void> {
  assert.equal((await client.executeStatement(statement)).error, undefined, statement);
}

async function until(holds: () => boolean | Promise<boolean>): Promise<void> {
  while (!(await holds())) await setTimeout(20);
}

await run(`CREATE STREAM orders (id STRING KEY, amount INT, tags ARRAY<STRING>)
  WITH (KAFKA_TOPIC='${topic}', VALUE_FORMAT='JSON', PARTITIONS=1);`);
await run(`CREATE TABLE totals WITH (KAFKA_TOPIC='${topic}_totals') AS
  SELECT id, SUM(amount) AS total FROM orders GROUP BY id;`);
const names = (list: { name: string }[]): string[] => list.map(({ name }) => name);
assert.deepEqual(names(await client.listStreams()), ["ORDERS"]);
assert.deepEqual(names(await client.listTables()), ["TOTALS"]);
assert.ok(names(await client.listTopics()).includes(topic));
assert.deepEqual((await client.listQueries())[0].sinks, ["TOTALS"]);
assert.deepEqual(names((await client.describeSource("orders")).fields), ["ID", "AMOUNT", "TAGS"]);

const live = { id: "", rows: [] as unknown[] };
const pushing = client.streamQuery("SELECT * FROM orders EMIT CHANGES;", ({ metadata, rows }) => {
  live.id = metadata.queryId ?? "";
  live.rows.push(...(rows ?? []));
});
await until(() => live.id !== "");
const orders = [
  { ID: "a", AMOUNT: 2, TAGS: ["new"] },
  { ID: "b", AMOUNT: 5, TAGS: null },
  { ID: "a", AMOUNT: 4, TAGS: [] },
];
for (const [position, order] of orders.entries()) {
  assert.deepEqual((await client.insertInto("orders", order)).data.rows, [{ status: "ok", seq: 0 }]);
  await until(() => live.rows.length > position);
}
assert.deepEqual(live.rows, orders);
assert.equal((await client.terminatePushQuery(live.id)).status, 200);
assert.equal((await pushing).status, 200);

// These rows leave the server together, and this client parses each frame as one row.
const replayed: unknown[] = [];
await client.streamQuery("SELECT * FROM orders EMIT CHANGES LIMIT 3;", ({ rows }) => replayed.push(...(rows ?? [])), {
  streamsProperties: { "auto.offset.reset": "earliest" },
});
assert.deepEqual(replayed, orders);

await until(async () => {
  const pulled = await client.query("SELECT * FROM totals WHERE id = '${id}';", { sessionVariables: { id: "a" } });
  assert.equal(pulled.error, undefined);
  return isDeepStrictEqual(pulled.data?.rows, [{ ID: "a", TOTAL: 6 }]);
});

// This client would take a warning among the rows for one more row.
const failing = await client.query("SELECT 10 / (amount - 5) AS n FROM orders;");
assert.deepEqual(failing.data?.rows, [{ N: -3 }, { N: null }, { N: -10 }]);

assert.match((await client.query("SELECT * FROM totls;")).error?.message ?? "", /did you mean TOTALS/);
assert.match((await client.insertInto("orders", { AMOUNT: "many" })).error?.message ?? "", /AMOUNT/);
await client.disconnect();
