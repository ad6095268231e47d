//! `START_AT`, its setting, and `PRINT ... FROM`.

use serde_json::json;

use crate::harness::{Log, Server, assert_contains, assert_refused, recent_time, run, wait_for_rows, wait_until};

const HOUR: u64 = 3_600_000;

on_both_logs!(queries_and_print_start_at_a_time);

fn printed(server: &Server, sql: &str) -> Vec<String> {
    let text = server.cli(&["-e", sql]).success();
    let mut values = Vec::from_iter(text.lines().filter_map(|line| Some(line.split_once("\"N\":")?.1[..1].to_owned())));
    values.sort();
    values
}

fn queries_and_print_start_at_a_time(log: Log) {
    let server = Server::start(log);
    server.ksql(
        "CREATE STREAM ticks (id INT KEY, n INT) WITH (KAFKA_TOPIC='old_ticks', VALUE_FORMAT='JSON', PARTITIONS=3);
         CREATE TABLE tickers (id INT PRIMARY KEY, w INT) WITH (KAFKA_TOPIC='tickers', VALUE_FORMAT='JSON', PARTITIONS=3);
         CREATE STREAM tick_copies AS SELECT * FROM ticks;",
    );
    let insert = |into: &str, hours: u64, id: u64| {
        let time = recent_time() - (hours - 1) * HOUR;
        server.ksql(&format!("INSERT INTO {into} VALUES ({time}, {id}, {id});"));
    };
    (1..=6).for_each(|id| insert("tickers (ROWTIME, id, w)", 9, id));
    // In two transactions, so that on Kafka a new marker lies among the copy's old records.
    for (ids, hours, all) in [(1..=2, 6, 2), (3..=3, 5, 3), (4..=6, 1, 6)] {
        ids.for_each(|id| insert("ticks (ROWTIME, id, n)", hours, id));
        wait_until("they are copied", || {
            let copies = run(&mut server.keyed("consume", "TICK_COPIES"), "").stdout;
            String::from_utf8_lossy(&copies).matches("\"N\"").count() == all
        });
    }
    insert("ticks (ROWTIME, id, n)", 1, 1);

    server.ksql(
        "CREATE STREAM ticks_joined WITH (START_AT='2 HOURS AGO') AS
           SELECT t.id, w FROM tick_copies t JOIN tickers ON t.id = tickers.id;
         CREATE STREAM ticks_all WITH (START_AT='2001-03-02T09:00:00') AS SELECT * FROM ticks;
         SET 'auto.offset.reset'='earliest';
         CREATE STREAM ticks_new WITH (START_AT='LATEST') AS SELECT * FROM ticks;
         INSERT INTO ticks_new WITH (START_AT='2 HOURS AGO') SELECT * FROM ticks WHERE n < 5;",
    );
    wait_for_rows(&server, "SELECT w FROM ticks_joined ORDER BY w;", json!([[1], [4], [5], [6]]));
    wait_for_rows(&server, "SELECT COUNT(*) FROM ticks_all;", json!([[7]]));
    wait_for_rows(&server, "SELECT n FROM ticks_new ORDER BY n;", json!([[1], [4]]));

    let push = "SET 'freshet.start.at'='2 hours ago'; SELECT n FROM ticks EMIT CHANGES LIMIT 4;";
    let rows = server.cli(&["--output", "csv", "-e", push]).success();
    let mut rows = Vec::from_iter(rows.lines().skip(1));
    rows.sort();
    assert_eq!(rows, ["1", "4", "5", "6"]);
    assert_eq!(printed(&server, "PRINT old_ticks FROM '2 HOURS AGO' LIMIT 4;"), ["1", "4", "5", "6"]);
}

#[test]
fn print_starts_at_an_offset_and_a_wrong_start_is_refused() {
    let server = Server::start(Log::Embedded);
    server.ksql("CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=1);");
    (0..4).for_each(|n| drop(server.ksql(&format!("INSERT INTO s VALUES ({n});"))));
    assert_eq!(printed(&server, "PRINT s FROM OFFSET 2 LIMIT 2;"), ["2", "3"]);
    assert_eq!(printed(&server, "PRINT s FROM OFFSET 1 PARTITION 0 LIMIT 1;"), ["1"]);
    assert_contains(&server.cli(&["-e", "PRINT s FROM OFFSET 1 PARTITION 1;"]).failure(), "has no partition 1");
    assert_contains(&server.cli(&["-e", "PRINT s FROM 'noon';"]).failure(), "this is not a time");
    assert_refused(&server, "CREATE STREAM t WITH (START_AT='noon') AS SELECT * FROM s;", "invalid START_AT");
    assert_refused(&server, "SET 'freshet.start.at'='noon';", "'2 HOURS AGO'");
}
