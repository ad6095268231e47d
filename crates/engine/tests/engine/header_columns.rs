//! Queries that write columns as headers.

use freshet_log::{HeaderBuf, Log, Record};
use freshet_types::PartitionId;

use crate::harness::Server;

fn with_orders() -> Server {
    let server = Server::new();
    server.run("CREATE STREAM orders (n INT, tenant STRING, trace BYTES) WITH (KAFKA_TOPIC='orders', FORMAT='JSON', PARTITIONS=2);");
    server
}

#[test]
fn a_column_replaces_the_header_of_its_name_and_leaves_the_value() {
    let server = with_orders();
    server.run(
        "CREATE STREAM tagged WITH (HEADER_COLUMNS='ce-tenant, trace') AS
           SELECT n % 2 AS odd, trace, n, tenant AS `ce-tenant` FROM orders PARTITION BY n % 2;
         CREATE STREAM raw (n INT, all_headers ARRAY<STRUCT<key STRING, value BYTES>> HEADERS) WITH (KAFKA_TOPIC='TAGGED', FORMAT='JSON');",
    );
    let mut headers = HeaderBuf::default();
    [("trace", b"old"), ("other", b"own")].into_iter().for_each(|(name, value)| headers.push(name, Some(value)));
    for (partition, value) in [(0, r#"{"n": 1, "tenant": "elm", "trace": "bmV3"}"#), (1, r#"{"n": 2}"#)] {
        let record = Record { value: Some(value.as_bytes()), headers: headers.as_headers(), ..Record::default() };
        server.log.append("orders", &[(PartitionId(partition), record)]).unwrap();
    }
    assert_eq!(server.stream("TAGGED"), [r#"0 {"N":2}"#, r#"1 {"N":1}"#]);
    let listed = "ARRAY_JOIN(TRANSFORM(all_headers, h => h->key + '=' + FROM_BYTES(h->value, 'utf8')), ' ')";
    assert_eq!(
        server.pull(&format!("SELECT n, {listed} FROM raw;")),
        [r#"1,"other=own ce-tenant=elm trace=new""#, r#"2,"other=own""#]
    );
    assert_eq!(server.pull("SELECT n, LEN(`ce-tenant`) FROM tagged;"), ["1,3", "2,null"]);
}

#[test]
fn a_wrong_list_says_why() {
    let server = with_orders();
    for (kind, list, select, cause) in [
        ("STREAM", "tenat", "* FROM orders", "did you mean TENANT?"),
        ("STREAM", "trace, trace", "* FROM orders", "no value column 'trace'"),
        ("STREAM", "n", "* FROM orders", "STRING or BYTES"),
        ("STREAM", "trace", "trace FROM orders", "must leave the result a value column"),
        ("TABLE", "t", "n, MAX(tenant) AS t, COUNT(*) FROM orders GROUP BY n", "only to a stream"),
    ] {
        let message =
            server.refusal(&format!("CREATE {kind} r WITH (HEADER_COLUMNS='{list}') AS SELECT {select};")).message;
        assert!(message.contains(cause), "{list}: {message}");
    }
}
