//! Scripts and records as people really write them, and expressions that fail on some rows.

use serde_json::json;

use crate::harness::{Log, Server, assert_contains, wait_until};

#[test]
fn an_untidy_script_reads_untidy_records_and_a_failing_expression_costs_only_its_row() {
    let server = Server::start(Log::Embedded);
    let script = "\u{feff}-- parts; and their shares\r\n\
        create stream parts (Total int, /* how many */ ways int)\r\n\
          with (kafka_topic='parts', value_format='json', partitions=1);\r\n\
        create stream shares as select total, total / ways as share from parts;\r\n\
        create stream large as select total from parts where total / ways > 0";
    server.cli(&["-e", script]).success();
    server.produce(
        "parts",
        "null|\u{feff}{\"total\": \"8\", \"WAYS\": 2}\r\nnull|{\"Total\": 5, \"ways\": \"0\"}\r\nnull|{\"tOTAL\": 3, \"ways\": 1}",
    );
    let holds = |sql: &str, rows| wait_until(sql, || server.pull(sql) == rows);
    holds("SELECT * FROM shares;", json!([[8, 4], [5, null], [3, 3]]));
    holds("SELECT * FROM large;", json!([[8], [3]]));
    for query in ["CSAS_SHARES", "CSAS_LARGE"] {
        let is_logged = |line: &str| line.contains(query) && line.contains("by zero");
        wait_until("the failure is logged", || server.process.stderr().lines().any(is_logged));
    }
}

#[test]
fn a_curly_quote_is_named_and_pointed_at() {
    let message =
        Server::start(Log::Embedded).cli(&["-e", "SHOW STREAMS;\nSET 'auto.offset.reset' = ‘earliest’;"]).failure();
    assert_contains(&message, "‘ is a curly quote");
    assert_contains(
        &message,
        "2 | SET 'auto.offset.reset' = ‘earliest’;\n  |                           ^ use a straight '",
    );
}
