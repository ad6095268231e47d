//! Chains of queries give the right rows when they read a backlog. `make test-crash` runs this at full size.

use std::collections::BTreeSet;
use std::fmt::Write;

use freshet_log::{Log as _, Record, librdkafka_partition_for, partition_for};
use freshet_types::Timestamp;
use serde_json::{Value, json};

use crate::harness::service::{Service, connect};
use crate::harness::{Log, Process, Server, assert_contains, full_size, kafka_tools, recent_time};
use crate::harness::{wait_for_rows, wait_until};

on_both_logs!(
    a_window_after_another_query_drops_no_row,
    an_order_gets_the_price_of_its_time,
    a_join_waits_for_its_table
);

fn a_window_after_another_query_drops_no_row(log: Log) {
    events_are_counted(&Server::start(log), "one");
}

fn an_order_gets_the_price_of_its_time(log: Log) {
    orders_are_priced(&Server::start(log), "one");
}

fn a_join_waits_for_its_table(log: Log) {
    visits_find_their_sign_up(&Server::start(log), "one");
}

#[test]
fn keys_that_another_partitioner_placed_find_their_partner_on_kafka() {
    keys_meet(&Server::start(Log::Kafka), "one");
}

#[test]
fn three_servers_give_the_same_on_kafka() {
    let service = Service::new("pipelines", &[]);
    let servers = [(); 3].map(|()| service.start_server());
    events_are_counted(&servers[0], "three");
    orders_are_priced(&servers[1], "three");
    visits_find_their_sign_up(&servers[2], "three");
    keys_meet(&servers[0], "three");
    servers[0].wait_for_spread("THREE_PRICED", 8, 3);
}

/// Topics begin with `name`.
fn events_are_counted(server: &Server, name: &str) {
    let (count, start, mut lines) = (full_size(400_000), recent_time() - 86_400_000, String::new());
    server.ksql(&format!(
        "CREATE STREAM events (id STRING KEY, site STRING, at BIGINT)
           WITH (KAFKA_TOPIC='{name}_events', VALUE_FORMAT='JSON', PARTITIONS=6, TIMESTAMP='at');"
    ));
    for number in 0..count {
        writeln!(lines, r#"e{number}|{{"site":"s{}","at":{}}}"#, number % 7, start + number * 200).unwrap();
    }
    server.produce(&format!("{name}_events"), &lines);
    let minutes = |table: &str| {
        format!(
            "CREATE TABLE {name}_{table} AS SELECT site, COUNT(*) AS n FROM {name}_by_site
               WINDOW TUMBLING (SIZE 1 MINUTE, RETENTION 2 DAYS, GRACE PERIOD 10 SECONDS) GROUP BY site;"
        )
    };
    let earliest = "SET 'auto.offset.reset' = 'earliest';";
    server.ksql(&format!(
        "{earliest} CREATE STREAM {name}_by_site AS SELECT * FROM events PARTITION BY site; {}",
        minutes("at_once")
    ));
    wait_for_rows(server, &format!("SELECT SUM(n) FROM {name}_at_once;"), json!([[count]]));
    server.ksql(&format!("{earliest} {}", minutes("later")));
    wait_for_rows(server, &format!("SELECT SUM(n) FROM {name}_later;"), json!([[count]]));
    println!("{name}: all {count} events were counted, by a query created at once and by one created later");
}

fn orders_are_priced(server: &Server, name: &str) {
    const PRODUCTS: u64 = 20;
    let (count, start) = (full_size(200_000), recent_time() / 1000);
    server.ksql(&format!(
        "CREATE TABLE prices (product STRING PRIMARY KEY, price BIGINT, at BIGINT)
           WITH (KAFKA_TOPIC='{name}_prices', VALUE_FORMAT='JSON', PARTITIONS=4, TIMESTAMP='at');
         CREATE STREAM orders (id STRING KEY, product STRING, at BIGINT)
           WITH (KAFKA_TOPIC='{name}_orders', VALUE_FORMAT='JSON', PARTITIONS=4, TIMESTAMP='at');"
    ));
    // A product's price is the second that it was set in.
    let (mut prices, mut orders) = (String::new(), String::new());
    for (second, product) in (start..=start + count / 100).flat_map(|at| (0..PRODUCTS).map(move |it| (at, it))) {
        writeln!(prices, r#"p{product}|{{"price":{second},"at":{second}000}}"#).unwrap();
    }
    for number in 0..count {
        writeln!(orders, r#"o{number}|{{"product":"p{}","at":{}}}"#, number % 19, start * 1000 + number * 10).unwrap();
    }
    server.produce(&format!("{name}_prices"), &prices);
    server.produce(&format!("{name}_orders"), &orders);
    server.ksql(&format!(
        "SET 'auto.offset.reset' = 'earliest';
         CREATE STREAM {name}_priced AS
           SELECT o.product, o.id AS id, o.at AS at, p.price FROM orders o LEFT JOIN prices p ON o.product = p.product;"
    ));
    let rows = results(server, &format!("{name}_priced"), count);
    let wrong = rows.iter().filter(|row| row["PRICE"].as_u64() != row["AT"].as_u64().map(|at| at / 1000)).count();
    assert_eq!((wrong, BTreeSet::from_iter(rows.iter().map(|row| row["ID"].as_str())).len() as u64), (0, count));
    println!("{name}: each of {count} orders got the price of its time");
}

fn visits_find_their_sign_up(server: &Server, name: &str) {
    let (count, start) = (full_size(300_000), recent_time());
    server.ksql(&format!(
        "CREATE STREAM sign_ups (id STRING KEY, who STRING, number BIGINT, at BIGINT)
           WITH (KAFKA_TOPIC='{name}_sign_ups', VALUE_FORMAT='JSON', PARTITIONS=4, TIMESTAMP='at');
         CREATE STREAM visits (who STRING KEY, number BIGINT, at BIGINT)
           WITH (KAFKA_TOPIC='{name}_visits', VALUE_FORMAT='JSON', PARTITIONS=4, TIMESTAMP='at');"
    ));
    let (mut sign_ups, mut visits) = (String::new(), String::new());
    for number in 0..count {
        writeln!(sign_ups, r#"s{number}|{{"who":"u{number}","number":{number},"at":{}}}"#, start + number).unwrap();
    }
    for number in count - count / 100..count {
        writeln!(visits, r#"u{number}|{{"number":{number},"at":{}}}"#, start + count + number).unwrap();
    }
    server.produce(&format!("{name}_sign_ups"), &sign_ups);
    server.produce(&format!("{name}_visits"), &visits);
    server.ksql(&format!(
        "SET 'auto.offset.reset' = 'earliest';
         CREATE TABLE {name}_users AS SELECT who, MAX(number) AS number FROM sign_ups GROUP BY who;
         CREATE STREAM {name}_known AS
           SELECT v.who, v.number AS own, u.number AS found FROM visits v LEFT JOIN {name}_users u ON v.who = u.who;"
    ));
    let rows = results(server, &format!("{name}_known"), count / 100);
    assert_eq!(rows.iter().filter(|row| row["OWN"] == row["FOUND"]).count(), rows.len());
    println!("{name}: all {} visits found their row among {count}", rows.len());
}

/// Half of the clicks come before the query, and half after.
fn keys_meet(server: &Server, name: &str) {
    let (topic, start, log) = (format!("{name}_clicks"), recent_time() as i64, connect(&kafka_tools::broker()));
    server.ksql(&format!(
        "CREATE TABLE pages (page STRING PRIMARY KEY, number INT, at BIGINT)
           WITH (KAFKA_TOPIC='{name}_pages', VALUE_FORMAT='JSON', PARTITIONS=6, TIMESTAMP='at');
         CREATE STREAM clicks (page STRING KEY, number INT) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=6);"
    ));
    let pages = (0..400).map(|number| format!("page{number}|{{\"number\":{number},\"at\":{start}}}\n"));
    kafka_tools::produce(&format!("{name}_pages"), &String::from_iter(pages), Some("|"));
    let click = |numbers: std::ops::Range<i64>| {
        let texts = Vec::from_iter(numbers.map(|at| (at, format!("page{at}"), format!(r#"{{"number":{at}}}"#))));
        let records = texts.iter().map(|(number, key, value)| {
            let (key, value, timestamp) = (key.as_bytes(), Some(value.as_bytes()), Some(Timestamp(start + number)));
            (librdkafka_partition_for(key, 6), Record { key: Some(key), value, timestamp, ..Record::default() })
        });
        log.append(&topic, &Vec::from_iter(records)).unwrap();
    };
    let join = |target: &str| {
        server.ksql(&format!(
            "SET 'auto.offset.reset' = 'earliest';
             CREATE STREAM {name}_{target} AS
               SELECT c.page, c.number AS own, p.number AS found FROM clicks c LEFT JOIN pages p ON c.page = p.page;"
        ))
    };
    join("before");
    click(0..200);
    join("between");
    click(200..400);
    for target in ["before", "between"] {
        let rows = results(server, &format!("{name}_{target}"), 400);
        assert_eq!(rows.iter().filter(|row| row["OWN"] == row["FOUND"]).count(), 400, "{target}");
    }
}

/// The partition that the later producer's rows belong on is short, so its task is the first to finish.
#[test]
fn a_producer_with_another_partitioner_that_began_late_in_a_backlog_loses_no_row_on_kafka() {
    let (server, start, log) = (Server::start(Log::Kafka), recent_time() as i64, connect(&kafka_tools::broker()));
    server.ksql(
        "CREATE STREAM s (k STRING KEY, v INT) WITH (KAFKA_TOPIC='joined_late', VALUE_FORMAT='JSON', PARTITIONS=2);",
    );
    let (rare, busy) = (&b"a"[..], &b"d"[..]);
    assert_ne!(partition_for(rare, 2), partition_for(busy, 2));
    let mut records = Vec::new();
    for number in 0..60_000 {
        let (value, timestamp) = (Some(&br#"{"v":1}"#[..]), Some(Timestamp(start + number)));
        let record = |key| Record { key: Some(key), value, timestamp, ..Record::default() };
        records.push((partition_for(busy, 2), record(if number > 50_000 && number % 10 == 5 { rare } else { busy })));
        records.extend((number % 1000 == 999).then(|| (partition_for(rare, 2), record(rare))));
    }
    log.append("joined_late", &records).unwrap();
    server.ksql(
        "SET 'auto.offset.reset' = 'earliest';
         CREATE TABLE joined_late_counts AS SELECT k, COUNT(*) AS n FROM s
           WINDOW TUMBLING (SIZE 1 SECOND, RETENTION 1 DAY, GRACE PERIOD 0 SECONDS) GROUP BY k;",
    );
    wait_for_rows(&server, "SELECT SUM(n) FROM joined_late_counts;", json!([[records.len()]]));
}

#[test]
fn a_paused_query_that_holds_a_window_back_is_named() {
    let server = Server::start(Log::Embedded);
    server.ksql(
        "CREATE STREAM a (k INT KEY, v INT) WITH (KAFKA_TOPIC='a', FORMAT='JSON', PARTITIONS=3);
         CREATE STREAM b AS SELECT * FROM a;
         CREATE TABLE c AS SELECT k, COUNT(*) AS n FROM b WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY k EMIT FINAL;",
    );
    let copy = server.query("B")["id"].as_str().unwrap().to_owned();
    server.ksql(&format!(
        "PAUSE {copy}; INSERT INTO a (ROWTIME, k, v) VALUES (1000, 1, 1); INSERT INTO b (ROWTIME, k, v) VALUES (90000, 1, 1);"
    ));
    let described = || server.ksql("DESCRIBE c EXTENDED;").to_string();
    wait_until("the cause is named", || described().contains("wait for query"));
    assert_contains(&described(), &format!("wait for query {copy}, which has records to read"));
    server.ksql(&format!("RESUME {copy};"));
    wait_for_rows(&server, "SELECT n FROM c WHERE k = 1 AND WINDOWSTART = 0;", json!([[1]]));
}

/// The backlog is long enough to be scouted.
#[test]
fn a_long_backlog_that_another_query_has_mixed_is_put_in_order() {
    let (count, server, start, mut lines) = (130_000, Server::start(Log::Embedded), recent_time(), String::new());
    server.ksql("CREATE STREAM a (k STRING KEY, at BIGINT) WITH (KAFKA_TOPIC='a', VALUE_FORMAT='JSON', PARTITIONS=2, TIMESTAMP='at');");
    (0..count).for_each(|number| writeln!(lines, r#"k{number}|{{"at":{}}}"#, start + number).unwrap());
    server.produce("a", &lines);
    server.ksql("SET 'auto.offset.reset' = 'earliest'; CREATE STREAM b AS SELECT 1 AS k, at FROM a PARTITION BY 1;");
    wait_until("the first query has finished", || server.counter("records-written") == count);
    server.ksql(
        "SET 'auto.offset.reset' = 'earliest';
         CREATE STREAM c AS SELECT k, at, LAG(at) OVER (PARTITION BY k) AS before FROM b;",
    );
    let rows = results(&server, "c", count);
    assert!(rows.iter().skip(1).all(|row| row["BEFORE"].as_u64().map(|at| at + 1) == row["AT"].as_u64()));
}

fn results(server: &Server, stream: &str, count: u64) -> Vec<Value> {
    let output = Process::start(server.keyed("consume", &stream.to_uppercase()).arg("--follow"));
    let row = |_| serde_json::from_str(output.next_line().rsplit_once('|').unwrap().1).unwrap();
    (0..count).map(row).collect()
}
