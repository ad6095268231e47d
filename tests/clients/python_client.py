"""Drives a server with PyPI's ksqldb. Arguments: the server's URL, and a topic to create."""

import asyncio
import sys
import time

from ksqldb import KSQLdbClient

ORDERS = [{"id": "a", "amount": 2}, {"id": "b", "amount": 5}, {"id": "a", "amount": 4}]


async def insert_and_push(client: KSQLdbClient) -> None:
    rows = client.query_async("SELECT * FROM orders EMIT CHANGES;", timeout=60)
    header = await anext(rows)
    assert (header["columnNames"], header["columnTypes"]) == (["ID", "AMOUNT"], ["STRING", "INTEGER"]), header
    acks = client.inserts_stream("orders", ORDERS)
    assert acks == [{"status": "ok", "seq": seq} for seq in range(len(ORDERS))], acks
    for order in ORDERS:
        assert await anext(rows) == list(order.values())
    assert client.close_query(header["queryId"])
    assert [row async for row in rows] == []
    assert not client.close_query(header["queryId"])


def main(url: str, topic: str) -> None:
    client = KSQLdbClient(url)
    created = client.ksql(
        f"""CREATE STREAM orders (id STRING KEY, amount INT)
              WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=1);
            CREATE TABLE totals WITH (KAFKA_TOPIC='{topic}_totals') AS
              SELECT id, SUM(amount) AS total FROM orders GROUP BY id;"""
    )
    assert [entity["commandStatus"]["status"] for entity in created] == ["SUCCESS"] * 2, created
    assert "ksql.service.id" in [setting["name"] for setting in client.get_properties()]

    asyncio.run(insert_and_push(client))

    while client.query_sync("SELECT * FROM totals WHERE id = 'a';", timeout=60)[1:] != [["a", 6]]:
        time.sleep(0.02)
    assert client.query_sync("SELECT id FROM totals ORDER BY total;")[1:] == [["b"], ["a"]]
    # This client would take a warning among the rows for one more row.
    assert client.query_sync("SELECT 10 / (amount - 5) FROM orders;")[1:] == [[-3], [None], [-10]]


if __name__ == "__main__":
    main(*sys.argv[1:])
