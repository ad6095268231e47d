//! The processing log, metrics, readiness, and what `DESCRIBE ... EXTENDED` says of a query that produces nothing.

use reqwest::Method;
use serde_json::json;

use crate::harness::service::Service;
use crate::harness::{Log, Server, assert_contains, wait_until};

on_both_logs!(
    the_processing_log_is_a_stream_of_what_went_wrong,
    metrics_count_each_querys_work,
    describe_shows_the_fields_of_a_source_whose_columns_are_all_null
);

fn the_processing_log_is_a_stream_of_what_went_wrong(log: Log) {
    let settings = ["topic.auto.create", "stream.auto.create", "rows.include"];
    let settings = settings.map(|name| format!("ksql.logging.processing.{name}=true"));
    let mut server = Server::with_settings(log, &settings.each_ref().map(String::as_str));
    server.ksql(
        "CREATE STREAM shares (n INT) WITH (KAFKA_TOPIC='shares', VALUE_FORMAT='JSON', PARTITIONS=1);
         CREATE STREAM portions AS SELECT 10 / n AS part FROM shares;
         CREATE STREAM faulty_log_reader AS SELECT 1 / (`TIME` - `TIME`) AS x FROM ksql_processing_log;",
    );
    server.produce("shares", "null|oops\nnull|{\"n\":0}\nnull|{\"n\":5}\n");
    let select = "SELECT logger, level, message->type, message->deserializationError->target,
                    message->deserializationError->recordB64, message->deserializationError->`topic`,
                    message->recordProcessingError->record FROM ksql_processing_log;";
    let expected = json!([
        ["processing.CSAS_PORTIONS_0.KsqlTopic.Source.deserializer", "ERROR", 0, "value", "b29wcw==", "shares", null],
        ["processing.CSAS_PORTIONS_0", "ERROR", 1, null, null, null, "{\"n\":0}"],
    ]);
    wait_until("the log's reader has failed at both entries", || server.counter("failed-expressions") >= 3);
    server.shut_down();
    server.start_again();
    assert_eq!(server.pull(select), expected);
}

#[test]
fn the_processing_log_holds_no_record_unless_told_to_and_tells_of_failures() {
    let server = Server::with_settings(
        Log::Embedded,
        &["ksql.logging.processing.topic.auto.create=true", "ksql.logging.processing.topic.name=faults"],
    );
    server.ksql(
        "CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=1);
         CREATE STREAM skips AS SELECT * FROM s;
         SET 'ksql.fail.on.deserialization.error' = 'true';
         CREATE STREAM stops AS SELECT * FROM s;",
    );
    server.produce("s", "null|oops\n");
    wait_until("both are logged", || {
        ["\"type\":0", "\"type\":4"].iter().all(|kind| server.consume("faults").contains(kind))
    });
    assert_contains(&server.consume("faults"), "\"recordB64\":null");
    assert!(metric(&server, "restarts_total{query=\"CSAS_STOPS_1\"}") >= Some(1.0));
}

fn metric(server: &Server, series: &str) -> Option<f64> {
    let text = server.request(Method::GET, "/metrics").send().unwrap().text().unwrap();
    text.lines().find_map(|line| line.strip_prefix("freshet_query_")?.strip_prefix(series)?.trim().parse().ok())
}

fn metrics_count_each_querys_work(log: Log) {
    let server = Server::start(log);
    server.ksql(
        "CREATE STREAM ticks (k STRING KEY, at BIGINT) WITH (KAFKA_TOPIC='ticks', VALUE_FORMAT='JSON', PARTITIONS=1, TIMESTAMP='at');
         CREATE TABLE `a\"b\\c` WITH (KAFKA_TOPIC='tick-counts') AS
           SELECT k, COUNT(*) AS n FROM ticks WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY k;",
    );
    server.produce("ticks", "a|{\"at\":5000}\na|{\"at\":1}\nnull|{\"at\":5000}\na|oops\nb|{\"at\":6000}\n");
    let expect = |name: &str, labels: &str, value: f64| {
        let series = format!(r#"{name}{{query="CTAS_a\"b\\c_0"{labels}}}"#);
        wait_until(&format!("{series} is {value}"), || metric(&server, &series) == Some(value));
    };
    expect("records_read_total", "", 5.0);
    expect("records_written_total", "", 2.0);
    for cause in ["dropped-late", "dropped-null-key", "skipped-undecodable"] {
        expect("bad_records_total", &format!(",cause=\"{cause}\""), 1.0);
    }
    expect("event_time_seconds", "", 6.0);
    expect("state", ",state=\"RUNNING\"", 1.0);
    expect("lag_records", ",topic=\"ticks\",partition=\"0\"", 0.0);
    assert!(metric(&server, r#"commit_seconds_total{query="CTAS_a\"b\\c_0"}"#) > Some(0.0));

    server.ksql("PAUSE ALL;");
    server.produce("ticks", &"a|{}\n".repeat(7));
    expect("lag_records", ",topic=\"ticks\",partition=\"0\"", 7.0);
    expect("state", ",state=\"PAUSED\"", 1.0);
}

#[test]
fn kafka_a_server_is_ready_once_its_queries_have_their_state() {
    let service = Service::new("readiness", &["session.timeout.ms=290000"]);
    let paused = service.start_server();
    paused.ksql(
        "CREATE STREAM s (k STRING KEY, v INT) WITH (KAFKA_TOPIC='readiness', VALUE_FORMAT='JSON', PARTITIONS=2);
         CREATE TABLE t WITH (KAFKA_TOPIC='readiness-t') AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;",
    );
    paused.wait_for_spread("T", 2, 1);
    // The group waits for this server, so the next cannot get its assignment.
    paused.process.signal("STOP");
    let joining = service.start_server();
    let status = |path: &str| joining.request(Method::GET, path).send().unwrap().status().as_u16();
    assert_eq!((status("/healthcheck"), status("/healthcheck/ready")), (200, 503));
    paused.process.signal("CONT");
    wait_until("it is ready", || status("/healthcheck/ready") == 200);
}

#[test]
fn describe_says_why_a_query_produces_nothing() {
    let server = Server::start(Log::Embedded);
    server.ksql("CREATE STREAM s (k STRING KEY, at BIGINT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=1, TIMESTAMP='at');");
    server.produce("s", "a|{\"at\":1}\n");
    server.ksql(
        "CREATE TABLE t AS SELECT k, COUNT(*) AS n FROM s
           WINDOW TUMBLING (SIZE 1 HOUR, GRACE PERIOD 1 MINUTE) GROUP BY k EMIT FINAL;",
    );
    let report = || {
        let described = &server.ksql("DESCRIBE t EXTENDED;")[0]["sourceDescription"];
        format!("{}{}", described["statistics"].as_str().unwrap(), described["errorStats"].as_str().unwrap())
    };
    let expect = |part: &str| wait_until(&format!("the report says: {part}"), || report().contains(part));
    expect("warning: it started at the end of topic s (offsets 1), and nothing has come since");

    server.produce("s", "a|{\"at\":1700000000}\na|{\"at\":1000}\nnull|{\"at\":1700000000}\n");
    expect("CTAS_T_0: it started at the end of topic s");
    expect("waits for stream time 1970-01-20T17:01:00Z on partition 0, whose stream time is 1970-01-20T16:13:20Z");
    expect("the timestamp 1700000000 looks like seconds");
    expect("dropped-late: 1; the last: topic s, partition 0, offset 2: its time is 1970-01-01T00:00:01Z");
    expect("dropped-null-key: 1; the last: topic s, partition 0, offset 3");

    server.produce("s", &format!("a|{{\"at\":{}}}\n", crate::harness::recent_time()));
    wait_until("the warnings are gone", || !report().contains("warning"));
    server.produce("s", "a|{\"at\":1700000000000000}\n");
    expect("looks like microseconds");
}

/// Waits for the report on `name` to have `part`, and gives it.
#[track_caller]
fn report_with(server: &Server, name: &str, part: &str) -> String {
    let mut report = String::new();
    wait_until(&format!("the report on {name} says: {part}"), || {
        let reply = server.ksql(&format!("DESCRIBE {name} EXTENDED;"));
        report = reply[0]["sourceDescription"]["statistics"].as_str().unwrap().to_owned();
        report.contains(part)
    });
    report
}

fn describe_shows_the_fields_of_a_source_whose_columns_are_all_null(log: Log) {
    let server = Server::start(log);
    server.ksql(
        "CREATE STREAM wrapped (k STRING KEY, id INT, at BIGINT)
           WITH (KAFKA_TOPIC='null_wrapped', VALUE_FORMAT='JSON', PARTITIONS=3, TIMESTAMP='at');
         CREATE STREAM null_large AS SELECT * FROM wrapped WHERE id > 1;",
    );
    let line = |key| format!("{key}|{}\n", json!({"data": {"id": 2, "at": 5}, "new\n\u{1b}line": 1}));
    server.produce("null_wrapped", &String::from_iter((0..9).map(line)));
    report_with(
        &server,
        "null_large",
        "warning: every value column of WRAPPED is NULL in the latest records of topic null_wrapped (9 sampled): \
         a record has the fields data->id, data->at, new\u{fffd}\u{fffd}line\n",
    );
    server.produce("null_wrapped", &format!("a|{}\n", json!({"id": 2, "at": crate::harness::recent_time()})));
    assert!(!report_with(&server, "null_large", "records-written: 1").contains("is NULL"));
}

#[test]
fn describe_takes_the_fields_of_a_record_from_its_schema() {
    let server = Server::start(Log::Embedded);
    server.ksql(
        "CREATE STREAM written (id INT, buyer STRUCT<town STRING>) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='AVRO', PARTITIONS=2);
         CREATE STREAM misread (order_id INT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='AVRO');
         CREATE STREAM copied AS SELECT * FROM misread;
         INSERT INTO written VALUES (1, STRUCT(town := 'Oslo'));",
    );
    report_with(&server, "copied", "(1 sampled): a record has the fields ID, BUYER->TOWN\n");
}

#[test]
fn describe_shows_a_key_from_each_side_of_a_join_that_matches_nothing() {
    let server = Server::start(Log::Embedded);
    let with = |topic| format!("WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=3);");
    let declarations = [
        ("STREAM sales (id STRING KEY, shop STRING)", "sales"),
        ("TABLE last_sales (id STRING PRIMARY KEY, shop STRING)", "sales"),
        ("STREAM openings (id STRING KEY, town STRING)", "shops"),
        ("TABLE shops (id STRING PRIMARY KEY, town STRING)", "shops"),
        ("GLOBAL TABLE all_shops (id STRING PRIMARY KEY, town STRING)", "shops"),
        ("TABLE empty (id STRING PRIMARY KEY, town STRING)", "empty"),
    ];
    server.ksql(&declarations.map(|(source, topic)| format!("CREATE {source} {}", with(topic))).concat());
    server.ksql("INSERT INTO shops (ROWTIME, id, town) VALUES (1000, 'A', 'Oslo');");
    server.produce("sales", "s1|{\"shop\":\"a \"}\n");

    let differ = |left, key, right| format!(r#"a key of {left} is "{key}", and a key of {right} is "A""#);
    let joins = [
        ("STREAM", "sales l JOIN shops r ON l.shop = r.id", differ("SALES", "a ", "SHOPS")),
        ("STREAM", "sales l LEFT JOIN shops r ON TRIM(l.shop) = r.id", differ("SALES", "a", "SHOPS")),
        ("STREAM", "sales l LEFT JOIN all_shops r ON l.shop = r.id", differ("SALES", "a ", "ALL_SHOPS")),
        ("STREAM", "sales l LEFT JOIN openings r WITHIN 1 HOUR ON l.id = r.id", differ("SALES", "s1", "OPENINGS")),
        ("TABLE", "last_sales l JOIN shops r ON l.id = r.id", differ("LAST_SALES", "s1", "SHOPS")),
        ("TABLE", "last_sales l LEFT JOIN shops r ON l.shop = r.id", differ("LAST_SALES", "a ", "SHOPS")),
        ("STREAM", "sales l JOIN empty r ON l.id = r.id", r#"a key of SALES is "s1", and no row of EMPTY"#.into()),
        (
            "STREAM",
            "sales l JOIN openings r WITHIN 1 HOUR ON UCASE(TRIM(l.shop)) = r.id",
            r#"both have the key "A", so look at the rows' times"#.into(),
        ),
    ];
    for (number, (kind, from, _)) in joins.iter().enumerate() {
        server.ksql(&format!("SET 'auto.offset.reset' = 'earliest'; CREATE {kind} j{number} AS SELECT * FROM {from};"));
    }
    for (number, (.., keys)) in joins.iter().enumerate() {
        report_with(&server, &format!("j{number}"), &format!("has matched 0 of 1 rows: {keys}"));
    }

    server.produce("sales", "A|{\"shop\":\"A\"}\n");
    for (name, written) in [("j0", 1), ("j1", 2), ("j2", 2), ("j4", 1), ("j5", 2)] {
        assert!(!report_with(&server, name, &format!("records-written: {written}")).contains("has matched"), "{name}");
    }
}
