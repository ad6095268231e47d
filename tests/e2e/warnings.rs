//! A push or pull query says what it has left out.

use std::process::Command;

use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::harness::service::Service;
use crate::harness::{Log, Process, Server, assert_contains, freshet, run, wait_for_rows, wait_until};

on_both_logs!(every_form_of_reply_says_how_many_records_were_skipped_and_why);

const SKIPPED: &str = "the query skipped 2 records that could not be read; for example, topic ";

/// Three good records, of which one has a zero, and two bad ones.
fn fill(server: &Server, topic: &str) {
    server.ksql(&format!(
        "CREATE STREAM s (k STRING KEY, n INT) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=3);"
    ));
    server.produce(
        topic,
        "a|{\"n\":1}\nb|{\"n\":\"\\u001bmany\"}\nc|{\"n\":0}\nd|{\"n\":\"\\u001bmore\"}\ne|{\"n\":2}\n",
    );
}

/// The counts by cause in the one message that has warnings.
#[track_caller]
fn counts(messages: &[Value]) -> Value {
    let told: Vec<_> = messages.iter().filter_map(|message| message.get("warnings")?.as_array()).collect();
    assert_eq!(told.len(), 1, "{messages:?}");
    told[0].iter().map(|one| (one["cause"].as_str().unwrap().to_owned(), one["count"].clone())).collect()
}

fn messages(server: &Server, sql: &str) -> Vec<Value> {
    server.post("/query", sql).1.as_array().unwrap().clone()
}

fn every_form_of_reply_says_how_many_records_were_skipped_and_why(log: Log) {
    let server = Server::start(log);
    fill(&server, "warned");
    let expected = json!({"skipped-undecodable": 2, "failed-expressions": 1});
    let forms = [
        ("/query", "application/json", json!({"consistencyToken": ""})),
        ("/query-stream", "application/vnd.ksql.v1+json", json!({"consistencyToken": ""})),
        ("/query-stream", "application/vnd.ksql.v1+protobuf", json!({"consistencyToken": ""})),
        ("/query-stream", "application/json", json!("")),
        ("/query-stream", "application/vnd.ksqlapi.delimited.v1", json!("")),
    ];
    for sql in ["SELECT 6 / n AS x FROM s;", "SELECT k FROM s WHERE 6 / n > 0 ORDER BY k;"] {
        for (path, accept, token) in &forms {
            let request = server.request(Method::POST, path).header("Accept", *accept).json(&json!({"sql": sql}));
            let text = request.send().unwrap().text().unwrap();
            let messages: Vec<Value> = serde_json::from_str(&text)
                .unwrap_or_else(|_| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect());
            assert_eq!(counts(&messages), expected, "{sql} as {accept}");
            assert!(messages.iter().any(|message| message.get("consistencyToken") == Some(token)), "{text}");
            assert_contains(&text, &format!("{SKIPPED}warned, partition "));
        }
        let base = format!("{}/ws/query", server.url.replace("http", "ws"));
        let url = Url::parse_with_params(&base, [("request", json!({"ksql": sql}).to_string())]).unwrap();
        let mut socket = tungstenite::connect(url.as_str()).unwrap().0;
        let texts = std::iter::from_fn(|| socket.read().ok()).filter(|message| message.is_text());
        let messages: Vec<Value> = texts.map(|text| serde_json::from_slice(&text.into_data()).unwrap()).collect();
        assert_eq!(counts(&messages), expected);
    }
}

#[test]
fn bare_rows_over_http_2_have_their_warnings_in_trailers_unless_the_request_asks() {
    let server = Server::start(Log::Embedded);
    fill(&server, "s");
    let ask = |body: Value| {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "--http2-prior-knowledge", "--dump-header", "/dev/stderr", "-d"]);
        let finished = run(curl.arg(body.to_string()).arg(format!("{}/query-stream", server.url)), "");
        (finished.stderr.clone(), finished.success())
    };
    let (headers, rows) = ask(json!({"sql": "SELECT n FROM s;"}));
    assert_contains(&headers, &format!("freshet-warning: {SKIPPED}"));
    assert_eq!(rows.lines().count(), 4, "{rows}");
    let (headers, rows) = ask(json!({"sql": "SELECT n FROM s;", "warnings": true}));
    assert_contains(&rows, SKIPPED);
    assert!(!headers.contains("freshet-warning"), "{headers}");
}

#[test]
fn a_pull_that_aggregates_counts_what_fails_in_each_of_its_parts() {
    let server = Server::start(Log::Embedded);
    fill(&server, "s");
    for sql in [
        "SELECT SUM(6 / n) FROM s;",
        "SELECT COUNT(*) FROM s GROUP BY 6 / n;",
        "SELECT k FROM s GROUP BY k HAVING 6 / SUM(n) > 0;",
        "SELECT ABS(6 / MIN(n)) FROM s;",
    ] {
        assert_eq!(
            counts(&messages(&server, sql)),
            json!({"skipped-undecodable": 2, "failed-expressions": 1}),
            "{sql}"
        );
    }
}

#[test]
fn a_push_query_warns_while_it_runs_and_gives_its_totals_at_its_end() {
    let server = Server::start(Log::Embedded);
    fill(&server, "s");
    let mut rows = server.push("SELECT n FROM s EMIT CHANGES LIMIT 1;", "latest");
    server.produce("s", "a|{\n");
    assert_eq!(counts(&[rows.next_message()]), json!({"skipped-undecodable": 1}));
    server.produce("s", "a|{\na|{\na|{\"n\":7}\n");
    let rest = [(); 3].map(|()| rows.next_message());
    assert_eq!((counts(&rest), &rest[2]["finalMessage"]), (json!({"skipped-undecodable": 3}), &json!("Limit Reached")));
}

#[test]
fn the_cli_warns_on_standard_error_in_each_format_and_while_a_query_runs() {
    let server = Server::start(Log::Embedded);
    fill(&server, "s");
    for format in ["tabular", "json"] {
        let finished = server.cli(&["--output", format, "-e", "SELECT n FROM s;"]);
        assert_contains(&finished.stderr, &format!("warning: {SKIPPED}"));
        assert!(!finished.stderr.contains('\x1b'), "{}", finished.stderr);
        assert!(!finished.success().contains("skipped"));
    }
    let sql = "SET 'auto.offset.reset'='earliest'; SELECT n FROM s EMIT CHANGES;";
    let endless = Process::start(&mut freshet(&["cli", &server.url, "-e", sql]));
    wait_until("the CLI warns", || endless.stderr().contains("that could not be read"));
}

#[test]
fn kafka_a_pull_on_a_table_counts_the_failed_expressions_of_every_server() {
    let service = Service::new("warning", &[]);
    let servers = [service.start_server(), service.start_server()];
    servers[0].ksql(
        "CREATE STREAM s (k STRING KEY, n INT) WITH (KAFKA_TOPIC='warning', VALUE_FORMAT='JSON', PARTITIONS=4);
         CREATE TABLE t WITH (KAFKA_TOPIC='warning_totals') AS SELECT k, SUM(n) AS n FROM s GROUP BY k;",
    );
    servers[0].wait_for_spread("T", 4, 2);
    servers[0].produce("warning", &(0..40).map(|key| format!("{key}|{{\"n\":{}}}\n", key % 2)).collect::<String>());
    for server in &servers {
        wait_for_rows(server, "SELECT COUNT(*) FROM t;", json!([[40]]));
        for sql in ["SELECT 1 / n FROM t;", "SELECT k FROM t WHERE 1 / n > 0;"] {
            assert_eq!(counts(&messages(server, sql)), json!({"failed-expressions": 20}));
        }
        // The second is answered from the plan that the first leaves.
        for key in [0, 2] {
            let sql = format!("SELECT 1 / n FROM t WHERE k = '{key}';");
            assert_eq!(counts(&messages(server, &sql)), json!({"failed-expressions": 1}));
        }
        assert_eq!(messages(server, "SELECT 1 / n FROM t WHERE k = '1';").len(), 2);
    }
}
