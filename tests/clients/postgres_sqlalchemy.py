"""SQLAlchemy and pandas against the Postgres protocol. The argument is the URL of a server with the tests' shop."""

import sys
from datetime import UTC, datetime
from typing import Any

import pandas
import sqlalchemy


def inspects(engine: Any) -> None:
    inspector = sqlalchemy.inspect(engine)
    assert "public" in inspector.get_schema_names()
    assert sorted(inspector.get_table_names()) == ["everything", "latest", "prices"]
    assert inspector.has_table("prices") and not inspector.has_table("nothing")
    columns = [(column["name"], column["nullable"]) for column in inspector.get_columns("prices")]
    assert columns == [("item", False), ("cents", True)], columns
    types = [column["type"].compile(engine.dialect) for column in inspector.get_columns("everything")]
    assert types == [
        "INTEGER",
        "BOOLEAN",
        "INTEGER",
        "BIGINT",
        "DOUBLE PRECISION",
        "NUMERIC(30, 4)",
        "TEXT",
        "BYTEA",
        "DATE",
        "TIME WITHOUT TIME ZONE",
        "TIMESTAMP WITH TIME ZONE",
        "TEXT[]",
        "JSONB",
        "JSONB",
    ], types


def writes_and_reads_a_reflected_table(engine: Any) -> None:
    table = sqlalchemy.Table("everything", sqlalchemy.MetaData(), schema="public", autoload_with=engine)
    row = {"id": 1, "l": 2, "s": "it's", "ts": datetime(2026, 3, 2, tzinfo=UTC), "a": ["x"], "m": {"k": 1}}
    with engine.begin() as connection:
        connection.execute(table.insert().values(row))
        query = sqlalchemy.select(*(table.c[name] for name in row)).where(table.c.s == "it's").limit(5)
        assert [dict(found) for found in connection.execute(query).mappings()] == [row]


def pandas_reads(engine: Any) -> None:
    expected = [{"item": "it's", "cents": 1}, {"item": "tea", "cents": 250}]
    for table_or_query in ("latest", "SELECT * FROM latest"):
        frame = pandas.read_sql(table_or_query, engine)
        assert frame.sort_values("item").to_dict("records") == expected, frame


def main(url: str) -> None:
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    inspects(engine)
    writes_and_reads_a_reflected_table(engine)
    pandas_reads(engine)


main(sys.argv[1])
