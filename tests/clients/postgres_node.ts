// npm's `pg` against the Postgres protocol. The argument is the URL of a server with the tests' shop.

import assert from "node:assert/strict";
import pg from "pg";
import Cursor from "pg-cursor";

// `pg` reads a date as midnight in the machine's zone, and writes a timestamp with that zone's offset.
process.env.TZ = "America/Lima";

const ROW: Record<string, unknown> = {
  b: true,
  i: -7,
  l: "4611686018427387904",
  d: 1e-7,
  n: "-12345678901234567890.1200",
  s: "it's \\ ${x} -- \"é\"\n😀",
  y: Buffer.from([0, 255, 39]),
  day: new Date(1969, 11, 31),
  t: "23:59:59.999",
  ts: new Date("2026-03-02T09:10:00.250Z"),
  a: ["a,b", null, "NULL", ""],
  m: { k: 1 },
  r: { city: "Oslo", zip: null },
};

async function connect(): Promise<pg.Client> {
  const client = new pg.Client(process.argv[2]);
  await client.connect();
  return client;
}

async function pullsByKey(client: pg.Client): Promise<void> {
  const pull = async (item: string): Promise<unknown[]> =>
    (await client.query<object>({ name: "pull", text: "SELECT cents FROM latest WHERE item = $1", values: [item] })).rows;
  assert.deepEqual([await pull("tea"), await pull("it's"), await pull("none")], [[{ cents: 250 }], [{ cents: 1 }], []]);
}

async function roundTrips(client: pg.Client): Promise<void> {
  const nulls = Object.fromEntries(Object.keys(ROW).map((name) => [name, null]));
  const rows = [ROW, nulls, { ...nulls, s: "", y: Buffer.alloc(0), a: [], m: {} }].map((row, id) => ({ id, ...row }));
  const places = Object.keys(rows[0]).map((_, index) => `$${String(index + 1)}`);
  for (const row of rows) {
    const inserted = await client.query(`INSERT INTO everything VALUES (${places.join()})`, Object.values(row));
    assert.equal(inserted.rowCount, 1);
  }
  assert.deepEqual((await client.query("SELECT * FROM everything")).rows, rows);
}

async function follows(client: pg.Client, writer: pg.Client): Promise<void> {
  await client.query("SET 'auto.offset.reset' = 'earliest'");
  const cursor = client.query(new Cursor<object>("SELECT * FROM prices WHERE item = $1 EMIT CHANGES", ["tea"]));
  assert.deepEqual(await cursor.read(1), [{ item: "tea", cents: 250, _deleted: false }]);
  await writer.query("DELETE FROM prices WHERE item = $1", ["tea"]);
  assert.deepEqual(await cursor.read(1), [{ item: "tea", cents: null, _deleted: true }]);
  await cursor.close();
}

const [client, writer] = [await connect(), await connect()];
await pullsByKey(client);
await roundTrips(client);
await follows(client, writer);
await assert.rejects(client.query("SELECT cnets FROM latest"), { code: "42703", position: "8" });
await Promise.all([client.end(), writer.end()]);
