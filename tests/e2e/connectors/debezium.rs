//! `DEBEZIUM_JSON` on what a real Debezium writes for PostgreSQL, with its default settings.

use std::fs;

use serde_json::{Value, json};

use crate::harness::postgres::{PASSWORD, Postgres};
use crate::harness::{Log, ROOT, Server, example, free_port, kafka_tools, wait_for_rows};

/// Each is a connector's topic prefix, with whether its records hold their schemas, as they do by default.
const CONNECTORS: [(&str, bool); 2] = [("cdc_wrapped", true), ("cdc_bare", false)];

#[test]
fn a_table_stays_equal_to_its_source_through_kafka() {
    let (dir, postgres) = (tempfile::tempdir().unwrap(), Postgres::start());
    let worker = example("debezium/worker.properties")
        .replace("127.0.0.1:9092", &kafka_tools::broker())
        .replace("8083", &free_port().to_string())
        .replace("shop-connect", "cdc-connect");
    fs::write(dir.path().join("worker"), worker).unwrap();
    let config = format!("ksql.connect.worker.config={}", dir.path().join("worker").display());
    let command = format!("freshet.connect.worker.command={ROOT}/scripts/connect.sh");
    let server = Server::with_settings(Log::Kafka, &[&config, &command, "auto.offset.reset=earliest"]);

    postgres.run(
        "CREATE TABLE items (id INT PRIMARY KEY, price NUMERIC(8, 2), weight NUMERIC, day DATE, opens TIME,
           made TIMESTAMP, seen TIMESTAMPTZ);
         INSERT INTO items VALUES
           (1, 19.99, 0.125, '2024-03-01', '10:00:05', '2024-03-01 12:00:00.123456', '2024-03-01 12:00+01');",
    );
    for (name, has_schemas) in CONNECTORS {
        let units =
            if has_schemas { "" } else { ", DEBEZIUM_UNITS='price: scale 2, opens: microseconds, made: microseconds'" };
        server.ksql(&format!(
            "CREATE TABLE {name} (id INT PRIMARY KEY, price DECIMAL(8, 2), weight DOUBLE, day DATE, opens TIME,
               made TIMESTAMP, seen TIMESTAMP, note STRING)
               WITH (KAFKA_TOPIC='{name}.public.items', VALUE_FORMAT='DEBEZIUM_JSON', PARTITIONS=2{units});
             CREATE TABLE {name}_copy AS SELECT * FROM {name};
             CREATE SOURCE CONNECTOR {name} WITH (
               'connector.class'='io.debezium.connector.postgresql.PostgresConnector', 'plugin.name'='pgoutput',
               'database.hostname'='127.0.0.1', 'database.port'='{}', 'database.user'='postgres',
               'database.password'='{PASSWORD}', 'database.dbname'='postgres',
               'topic.prefix'='{name}', 'slot.name'='{name}', 'publication.name'='{name}',
               'key.converter'='org.apache.kafka.connect.json.JsonConverter',
               'value.converter'='org.apache.kafka.connect.json.JsonConverter',
               'key.converter.schemas.enable'='{has_schemas}', 'value.converter.schemas.enable'='{has_schemas}');",
            postgres.port
        ));
    }
    let both_hold = |columns: &str, rows: Value| {
        for (name, _) in CONNECTORS {
            wait_for_rows(&server, &format!("SELECT {columns} FROM {name}_copy ORDER BY id;"), rows.clone());
        }
    };
    both_hold(
        "*",
        json!([[
            1,
            19.99,
            0.125,
            "2024-03-01",
            "10:00:05",
            "2024-03-01T12:00:00.123",
            "2024-03-01T11:00:00.000",
            null
        ]]),
    );
    postgres
        .run("INSERT INTO items (id, price) VALUES (2, -4.25), (3, 1.11); UPDATE items SET price = 0.01 WHERE id = 1;");
    both_hold("id, price", json!([[1, 0.01], [2, -4.25], [3, 1.11]]));
    postgres.run("DELETE FROM items WHERE id = 1; UPDATE items SET id = 4 WHERE id = 3;");
    both_hold("id, price", json!([[2, -4.25], [4, 1.11]]));
    postgres.run("ALTER TABLE items ADD note TEXT; UPDATE items SET note = 'blå' WHERE id = 2;");
    both_hold("id, price, note", json!([[2, -4.25, "blå"], [4, 1.11, null]]));
    wait_for_rows(&server, "SELECT note FROM cdc_wrapped_copy WHERE id = 2;", json!([["blå"]]));

    // PostgreSQL keeps so large a value apart from its row, and does not log it when it stays the same.
    postgres.run(
        "UPDATE items SET note = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 999) n) WHERE id = 4;",
    );
    both_hold("LEN(note), price", json!([[3, -4.25], [31968, 1.11]]));
    postgres.run("UPDATE items SET price = 2.22 WHERE id = 4;");
    server.wait_for_failure("CDC_WRAPPED_COPY", "column NOTE: the database did not log its unchanged value");
    server.ksql(
        "CREATE OR REPLACE TABLE cdc_wrapped (id INT PRIMARY KEY, price DECIMAL(8, 2), weight DOUBLE, day DATE, opens TIME,
           made TIMESTAMP, seen TIMESTAMP, note STRING)
           WITH (KAFKA_TOPIC='cdc_wrapped.public.items', VALUE_FORMAT='DEBEZIUM_JSON', DEBEZIUM_SKIP='UNAVAILABLE');
         CREATE OR REPLACE TABLE cdc_wrapped_copy AS SELECT * FROM cdc_wrapped;",
    );
    postgres.run("ALTER TABLE items REPLICA IDENTITY FULL; UPDATE items SET price = 3.33 WHERE id = 4;");
    wait_for_rows(&server, "SELECT LEN(note), price FROM cdc_wrapped_copy WHERE id = 4;", json!([[31968, 3.33]]));
}
