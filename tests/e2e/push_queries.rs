//! Push queries that are resumed from a token, or that hold updates back.

use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Log, Random, Server, assert_contains, wait_until};

on_both_logs!(a_query_that_is_cut_100_times_under_load_gives_every_row_once, buffering_gives_each_keys_last_update);

const TOKEN: &str = "request.ksql.query.push.continuation.token";
const PARTITIONS: usize = 4;

fn with_events(log: Log, topic: &str) -> Server {
    let server = Server::start(log);
    server.ksql(&format!(
        "CREATE STREAM events (k STRING KEY, n BIGINT)
           WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS={PARTITIONS});"
    ));
    server
}

/// The lines after the header.
fn open(server: &Server, request: &Value) -> impl Iterator<Item = Value> + use<> {
    let response = server.request(Method::POST, "/query-stream").json(request).send().unwrap();
    assert_eq!(response.status(), 200, "{}", response.text().unwrap());
    BufReader::new(response).lines().skip(1).map(|line| serde_json::from_str(&line.unwrap()).unwrap())
}

/// Ends the load even if the test fails.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn a_query_that_is_cut_100_times_under_load_gives_every_row_once(log: Log) {
    const CUTS: usize = 100;
    let server = with_events(log, "resumed");
    let sql = "SELECT ROWPARTITION AS p, n FROM events WHERE n % 7 <> 0 EMIT CHANGES;";
    let properties = json!({"ksql.query.push.v2.continuation.tokens.enabled": true});
    let resume = |token: &Value| open(&server, &json!({"sql": sql, "requestProperties": {TOKEN: token}}));
    let mut token =
        open(&server, &json!({"sql": sql, "properties": properties})).next().unwrap()["continuationToken"].take();

    // As a client that wants no row twice does, this keeps rows only once a token has followed them.
    let mut kept = Vec::new();
    let mut take = |line: Value, pending: &mut Vec<Value>, token: &mut Value| {
        match line.get("continuationToken") {
            Some(next) => {
                *token = next.clone();
                kept.append(pending);
            }
            None => pending.push(line),
        }
        kept.len()
    };
    let (is_finished, sent, mut random, mut cuts_amid_rows) =
        (AtomicBool::new(false), AtomicU64::new(0), Random::new(1), 0);
    let (seen, mut count) = (AtomicU64::new(0), 0);
    std::thread::scope(|scope| {
        let _finish = Finish(&is_finished);
        scope.spawn(|| {
            while !is_finished.load(Ordering::Relaxed) {
                let first = sent.fetch_add(50, Ordering::Relaxed);
                let lines = (first..first + 50).map(|n| format!("k{}|{{\"n\":{n}}}\n", n % 23));
                let request = server.request(Method::POST, "/freshet/v1/topics/resumed/records?keySeparator=%7C");
                assert_eq!(request.body(lines.collect::<String>()).send().unwrap().status(), 200);
                // It stays ahead of the reader, by a bounded number of rows.
                let has_room = || first < seen.load(Ordering::Relaxed) + 500;
                wait_until("the reader goes on", || has_room() || is_finished.load(Ordering::Relaxed));
            }
        });
        for _ in 0..CUTS {
            let mut pending = Vec::new();
            let mut lines =
                resume(&token).inspect(|line| _ = seen.fetch_max(line[1].as_u64().unwrap_or(0), Ordering::Relaxed));
            let before = count;
            while count == before {
                count = take(lines.next().unwrap(), &mut pending, &mut token);
            }
            for line in lines.take(random.below(200) as usize) {
                count = take(line, &mut pending, &mut token);
            }
            cuts_amid_rows += usize::from(!pending.is_empty());
        }
    });
    let expected: Vec<u64> = (0..sent.into_inner()).filter(|n| n % 7 != 0).collect();
    let (mut rest, mut pending) = (resume(&token), Vec::new());
    while count < expected.len() {
        count = take(rest.next().unwrap(), &mut pending, &mut token);
    }
    println!("{} rows; {cuts_amid_rows} of {CUTS} cuts came between a row and its token", kept.len());
    assert!(cuts_amid_rows > 0);

    let numbers = |rows: &mut dyn Iterator<Item = &Value>| rows.map(|row| row[1].as_u64().unwrap()).collect::<Vec<_>>();
    for partition in 0..PARTITIONS {
        let own = numbers(&mut kept.iter().filter(|row| row[0] == partition));
        assert!(!own.is_empty() && own.is_sorted(), "partition {partition}");
    }
    let mut all = numbers(&mut kept.iter());
    all.sort_unstable();
    assert!(all == expected, "{} rows of {}", all.len(), expected.len());
}

#[test]
fn a_token_that_would_leave_a_gap_or_a_wrong_result_is_refused() {
    let settings = ["freshet.log.cleanup.interval.ms=50", "ksql.query.push.v2.continuation.tokens.enabled=true"];
    let server = Server::with_settings(Log::Embedded, &settings);
    server.ksql(
        "CREATE STREAM brief (n INT) WITH (KAFKA_TOPIC='brief', VALUE_FORMAT='JSON', PARTITIONS=1, RETENTION_MS=1);
         CREATE STREAM other (n INT) WITH (KAFKA_TOPIC='other', VALUE_FORMAT='JSON', PARTITIONS=1);",
    );
    let plain = "SELECT n FROM brief EMIT CHANGES LIMIT 0;";
    let token = server.post("/query", plain).1[1]["continuationToken"]["continuationToken"].take();
    let refusal = |sql: &str, token: &Value| {
        let request =
            server.request(Method::POST, "/query").json(&json!({"ksql": sql, "requestProperties": {TOKEN: token}}));
        request.send().unwrap().json::<Value>().unwrap()["message"].as_str().unwrap_or_default().to_owned()
    };
    assert_eq!(refusal(plain, &token), "");
    assert_contains(&refusal("SELECT n FROM other EMIT CHANGES;", &token), "from a query on another topic");
    assert_contains(&refusal("SELECT n, COUNT(*) FROM brief GROUP BY n EMIT CHANGES;", &token), "keeps state");
    assert_contains(&refusal(plain, &json!("1:brief:-1")), "not a token that Freshet has sent");
    for beyond in ["1:brief:5", "1:brief:0,0"] {
        assert_contains(&refusal(plain, &json!(beyond)), "has been made anew");
    }
    server.produce("brief", "a|{}\n");
    wait_until("the record is deleted", || refusal(plain, &token).contains("no longer has the records from offset 0"));
}

#[test]
fn a_filter_of_a_table_is_resumed_unless_its_deletes_are_shown() {
    let server = Server::with_settings(Log::Embedded, &["ksql.query.push.v2.continuation.tokens.enabled=true"]);
    server.ksql(
        "CREATE TABLE t (k STRING PRIMARY KEY, n INT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON', PARTITIONS=2);",
    );
    server.produce("t", "a|{\"n\":1}\n");
    let mut request = json!({"sql": "SELECT * FROM t WHERE n > 0 EMIT CHANGES;"});
    let mut first = open(&server, &request).skip_while(|line| !line.is_array());
    assert_eq!(first.next().unwrap(), json!(["a", 1]));
    request["requestProperties"] = json!({TOKEN: first.next().unwrap()["continuationToken"]});
    drop(first);
    server.produce("t", "a|{\"n\":0}\na|{\"n\":2}\n");
    assert_eq!(open(&server, &request).find(Value::is_array).unwrap(), json!(["a", 2]));
    let with_deletes = server.request(Method::POST, "/query").json(&request).send().unwrap();
    assert_eq!(with_deletes.status(), 400);
    assert_contains(&with_deletes.text().unwrap(), "the deletes of a table that it filters");
}

fn buffering_gives_each_keys_last_update(log: Log) {
    let server = with_events(log, "buffered");
    server.produce("buffered", &(0..30).map(|n| format!("k{}|{{\"n\":{n}}}\n", n % 3)).collect::<String>());
    let counts = |bytes: u32| {
        let sql = "SELECT k, COUNT(*) FROM events GROUP BY k HAVING k <> 'k1' OR COUNT(*) < 5 EMIT CHANGES LIMIT 2;";
        let properties =
            json!({"auto.offset.reset": "earliest", "cache.max.bytes.buffering": bytes, "commit.interval.ms": 2000});
        let mut rows: Vec<_> = open(&server, &json!({"sql": sql, "properties": properties})).collect();
        rows.sort_by_key(Value::to_string);
        Value::from(rows)
    };
    // k1 has come and gone meanwhile.
    assert_eq!(counts(10_000_000), json!([["k0", 10], ["k2", 10]]));
    for too_small in [0, 1] {
        assert_eq!(counts(too_small)[0][1], 1);
    }
}
