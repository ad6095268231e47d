"""psycopg 3 against the Postgres protocol. The argument is the URL of a server with the tests' shop."""

import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

TEXT = 'it\'s \\ ${x} -- "é"\n😀'
ROW: list[Any] = [
    True,
    -7,
    2**62,
    0.1,
    Decimal("-12345678901234567890.1200"),
    TEXT,
    b"\x00\xff'",
    date(1969, 12, 31),
    time(23, 59, 59, 999000),
    datetime(2026, 3, 2, 9, 10, 0, 250000, UTC),
    ["a,b", None, "NULL", ""],
    {"k": 1},
    {"city": "Oslo", "zip": None},
]
INSERT = f"INSERT INTO everything VALUES ({', '.join(['%s'] * (len(ROW) + 1))})"


def pulls_by_key(connection: Any) -> None:
    # After five runs, psycopg prepares the statement under a name.
    for item, rows in [("tea", [(250,)]), ("it's", [(1,)]), ("x' OR '1'='1", [])] * 3:
        assert connection.execute("SELECT cents FROM latest WHERE item = %s", [item]).fetchall() == rows, item


def round_trips(connection: Any) -> None:
    sent = [Jsonb(value) if isinstance(value, dict) else value for value in ROW]
    connection.execute(INSERT, [1, *sent])
    connection.execute(INSERT.replace("%s", "%b"), [2, *sent])
    connection.execute(INSERT, [3] + [None] * len(ROW))
    with connection.cursor().copy("COPY everything FROM STDIN") as copy:
        copy.write_row([4, *sent])
        copy.write_row([5] + [None] * len(ROW))
    expected = [(number, *(ROW if number in (1, 2, 4) else [None] * len(ROW))) for number in range(1, 6)]
    for binary in (False, True):
        rows = connection.execute("SELECT * FROM everything", binary=binary).fetchall()
        assert rows == expected, rows


def follows(connection: Any, writer: Any) -> None:
    query = "SELECT item, cents FROM prices WHERE item = %s EMIT CHANGES"
    with connection.cursor(name="changes") as cursor:
        cursor.execute(query, ["jam"])
        assert [column.name for column in cursor.description] == ["item", "cents", "_deleted"]
        writer.execute("INSERT INTO prices VALUES (%s, %s)", ["jam", 400])
        assert cursor.fetchone() == ("jam", 400, False)
        writer.execute("DELETE FROM prices WHERE item = %s", ["jam"])
        assert cursor.fetchone() == ("jam", None, True)
    connection.rollback()

    writer.execute("SET auto.offset.reset = 'earliest'")
    for row in writer.cursor().stream(query, ["tea"]):
        assert row == ("tea", 250, False)
        break


def cannot_roll_back_a_write(connection: Any) -> None:
    connection.execute("INSERT INTO prices VALUES ('salt', 1)")
    try:
        connection.rollback()
    except psycopg.errors.FeatureNotSupported as error:
        assert "cannot undo" in str(error)
    else:
        raise AssertionError("the write was rolled back")


def main(url: str) -> None:
    with psycopg.connect(url) as connection, psycopg.connect(url, autocommit=True) as writer:
        pulls_by_key(connection)
        round_trips(writer)
        follows(connection, writer)
        cannot_roll_back_a_write(connection)


main(sys.argv[1])
