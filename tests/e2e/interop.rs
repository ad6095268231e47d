//! Confluent's own Python serializers write a topic, a query reads it, and their deserializers read what it writes.

use std::process::Command;

use crate::harness::{Log, Process, ROOT, kafka_tools, run};
use crate::registry::{Registry, server_with_registry};

const VALUE_COLUMNS: &str = "QUANTITY INTEGER, ADDRESS STRUCT<CITY STRING, FLOOR INTEGER>, \
    LINES ARRAY<STRUCT<SKU STRING, WEIGHT DOUBLE>>, LABELS MAP<STRING, BIGINT>, STATUS STRING, PRICE DECIMAL(9, 2), \
    PLACED TIMESTAMP, DUE DATE, OPENS TIME, SEAL BYTES";

#[derive(PartialEq)]
enum KeySchema {
    Generated,
    Writers,
}

/// Keys and values have the format. The script checks each record that it reads against the one that it wrote.
fn round_trip(registry: &str, topic: &str, format: &str, key_schema: KeySchema, key_column: &str) {
    let python = |step: &str, topic: &str| {
        let mut command = Command::new(format!("{ROOT}/scripts/python.sh"));
        command.current_dir(format!("{ROOT}/tests/interop/serializers")).args(["requirements.txt", "-B", "orders.py"]);
        run(command.args([step, format, topic, &kafka_tools::broker(), registry]), "").success()
    };
    let (server, topic) = (server_with_registry(Log::Kafka, registry), format!("{topic}_{format}"));
    server.create_uncompacted_topic(&topic, 1);
    let ids = python("write", &topic);
    let (key_id, value_id) = ids.trim().split_once(' ').unwrap();
    let key = if key_schema == KeySchema::Writers { format!(", KEY_SCHEMA_ID={key_id}") } else { String::new() };
    let source = format!("KAFKA_TOPIC='{topic}', FORMAT='{format}'{key}");
    server.ksql(&format!(
        "SET 'auto.offset.reset' = 'earliest';
         CREATE STREAM inferred WITH ({source});
         CREATE STREAM by_id WITH ({source}, VALUE_SCHEMA_ID={value_id});
         CREATE STREAM generated WITH (KAFKA_TOPIC='{topic}_generated'{key}) AS SELECT * FROM inferred WHERE quantity > 0;
         CREATE STREAM pinned WITH (KAFKA_TOPIC='{topic}_pinned'{key}, VALUE_SCHEMA_ID={value_id})
           AS SELECT * FROM by_id WHERE `quantity` > 0;"
    ));
    let mut rows = server.push("SELECT * FROM inferred EMIT CHANGES;", "earliest");
    let columns = rows.header["schema"].as_str().unwrap().replace('`', "");
    assert_eq!(columns, format!("{key_column}, {VALUE_COLUMNS}"));
    assert!(rows.next_row().to_string().contains("Tromsø"));
    for step in ["generated", "pinned"] {
        assert_eq!(python(step, &format!("{topic}_{step}")).trim(), "2 records agree");
    }
}

#[test]
fn through_apicurio_on_kafka() {
    let apicurio = Process::start(&mut Command::new(format!("{ROOT}/scripts/apicurio.sh")));
    let address = loop {
        if let Some((_, address)) = apicurio.next_line().split_once("Listening on: ") {
            break address.to_owned();
        }
    };
    let url = &format!("{address}/apis/ccompat/v6");
    round_trip(url, "apicurio", "AVRO", KeySchema::Generated, "ROWKEY STRUCT<ID BIGINT>");
    round_trip(url, "apicurio", "PROTOBUF", KeySchema::Generated, "ID BIGINT");
    // Apicurio does not take a bare `oneOf`, which is what ksqlDB makes of a key, for a JSON Schema.
    round_trip(url, "apicurio", "JSON_SR", KeySchema::Writers, "ROWKEY STRUCT<id BIGINT>");
}

#[test]
fn through_the_built_in_registry_on_kafka() {
    let registry = Registry::start();
    round_trip(&registry.url, "built_in", "AVRO", KeySchema::Generated, "ROWKEY STRUCT<ID BIGINT>");
    round_trip(&registry.url, "built_in", "PROTOBUF", KeySchema::Generated, "ID BIGINT");
    round_trip(&registry.url, "built_in", "JSON_SR", KeySchema::Generated, "ROWKEY STRUCT<ID BIGINT>");
}
