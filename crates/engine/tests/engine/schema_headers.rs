//! Records that name their schema in a header.

use freshet_formats::registry::{Language, Schema};
use freshet_log::{HeaderBuf, Log, Record};
use freshet_types::PartitionId;
use serde_json::json;

use crate::harness::Server;

#[test]
fn the_header_is_followed_and_never_reaches_a_result() {
    let server = Server::new();
    server.run(
        "CREATE STREAM s (a INT, b INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='AVRO', PARTITIONS=2);
         CREATE STREAM sums AS SELECT a * 10 + b AS n FROM s;
         CREATE STREAM res WITH (VALUE_FORMAT='JSON') AS SELECT n FROM sums;",
    );
    let fields = ["b", "a"].map(|name| json!({"name": name, "type": "int"}));
    let schema = Schema::new(Language::Avro, json!({"type": "record", "name": "R", "fields": fields}).to_string());
    let id = server.engine().formats().registry().unwrap().register("s-value", &schema, None).unwrap();
    let mut headers = HeaderBuf::default();
    headers.push("__value_schema_id", Some(&[&[0][..], &id.0.to_be_bytes()].concat()));
    let record = Record { value: Some(&[2, 8]), headers: headers.as_headers(), ..Record::default() };
    server.log.append("s", &[(PartitionId(1), record)]).unwrap();
    assert_eq!(Vec::from_iter(server.outputs("RES").into_iter().map(|row| row.value)), [json!({"N": 41})]);
}
