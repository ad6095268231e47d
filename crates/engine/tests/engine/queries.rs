//! Push and pull queries.

use freshet_engine::End;

use crate::harness::*;

fn with_counts() -> Server {
    let server = Server::new();
    server.run(&declare("STREAM", "s").replace("{P}", "4"));
    server.run(
        "CREATE TABLE counts AS SELECT g, COUNT(*) AS n FROM s GROUP BY g;
         CREATE TABLE minutes AS SELECT g, COUNT(*) AS n FROM s WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY g;
         INSERT INTO s (ROWTIME, k, g) VALUES (1000, 1, 7);
         INSERT INTO s (ROWTIME, k, g) VALUES (2000, 2, 8);
         INSERT INTO s (ROWTIME, k, g) VALUES (61000, 3, 7);",
    );
    server
}

#[test]
fn a_table_is_pulled_by_key_list_window_and_scan() {
    let server = with_counts();
    assert_eq!(server.pull("SELECT * FROM counts WHERE g = 7;"), ["7,2"]);
    assert_eq!(server.pull("SELECT n FROM counts WHERE g = 9;"), [""; 0]);
    assert_eq!(server.pull("SELECT g FROM counts WHERE g IN (8, 7, 8) AND n < 2;"), ["8"]);
    assert_eq!(server.pull("SELECT g, ROWTIME FROM counts WHERE g = 8 OR n = 2;"), ["7,61000", "8,2000"]);
    assert_eq!(server.pull("SELECT * FROM minutes WHERE g = 7;"), ["7,0,60000,1", "7,60000,120000,1"]);
    assert_eq!(server.pull("SELECT g FROM minutes WHERE WINDOWSTART = 0;"), ["7", "8"]);
    assert_eq!(server.pull("SELECT * FROM minutes LIMIT 2;").len(), 2);
}

#[test]
fn a_key_range_finds_what_a_scan_does() {
    let server = Server::new();
    server.run(&declare("STREAM", "s").replace("{P}", "3"));
    let windows = [
        "",
        "WINDOW HOPPING (SIZE 2 MINUTES, ADVANCE BY 1 MINUTE, RETENTION 10 MINUTES, GRACE PERIOD 0 SECONDS)",
        "WINDOW SESSION (1 MINUTE)",
    ];
    for (number, window) in windows.iter().enumerate() {
        server.run(&format!(
            "CREATE TABLE t{number} WITH (FORMAT='JSON') AS SELECT k, g, COUNT(*) AS n FROM s {window} GROUP BY k, g;"
        ));
    }
    let insert = |n: i32| format!("INSERT INTO s (ROWTIME, k, g) VALUES ({}, {}, {});", n * 10_000, n % 7 - 2, n % 3);
    server.run(&(0..60).map(insert).collect::<String>());
    let on_keys = [
        "k > 1",
        "2 >= k",
        "k BETWEEN -1 AND 1",
        "k < 0 OR k > 3 OR k IN (-1, 4, 2)",
        "k > 0 AND k < 3 OR k BETWEEN 1 AND 4",
        "k = 1 AND g >= 1",
        "k IN (0, 1) AND g = 2",
        "g < 1",
        "k > 1.5",
        "k = 1 AND k IN (1, 2)",
    ];
    let on_windows =
        ["k > 0 AND WINDOWSTART >= 120000 AND WINDOWEND <= 420000", "k = 1 AND g = 0 AND 200000 < WINDOWEND"];
    for table in 0..windows.len() {
        for condition in on_keys.iter().chain(on_windows.iter().filter(|_| table > 0)) {
            let scanned = server.pull(&format!("SELECT * FROM t{table} WHERE NOT (NOT ({condition}));"));
            assert!(!scanned.is_empty(), "t{table}: {condition}");
            assert_eq!(
                server.pull(&format!("SELECT * FROM t{table} WHERE {condition};")),
                scanned,
                "t{table}: {condition}"
            );
        }
    }
    assert_eq!(server.pull("SELECT * FROM t0 WHERE k > 3 AND k < 1;"), [""; 0]);
}

#[test]
fn a_stream_is_pulled_to_its_present_end() {
    assert_eq!(with_counts().pull("SELECT k FROM s WHERE g = 7;"), ["1", "3"]);
}

#[test]
fn a_table_can_be_pulled_whether_a_query_keeps_it_or_not() {
    let server = Server::new();
    server.run(
        &(declare("TABLE", "t") + &declare("TABLE", "kept").replace("TABLE", "SOURCE TABLE").replace("'kept'", "'t'"))
            .replace("{P}", "2"),
    );
    server.run("INSERT INTO t VALUES (1, 2, 3);");
    assert_eq!(server.pull("SELECT * FROM kept WHERE k = 1;"), ["1,2,3"]);
    server.run("INSERT INTO t VALUES (4, 5, 6), (1, 2, 7), (8, 9, 3); DELETE FROM t WHERE k = 8;");
    assert_eq!(server.pull("SELECT * FROM t WHERE v < 7;"), ["4,5,6"]);
}

#[test]
fn a_push_query_aggregates_shows_deletes_and_leaves_nothing_behind() {
    let server = with_counts();
    let topics = server.engine().log().list_topics().unwrap();
    let rows = server.open("SELECT COUNT(*), g FROM s WHERE g = 8 GROUP BY g HAVING COUNT(*) < 2 EMIT CHANGES;");
    assert_eq!(rows.next().unwrap(), "1,8");
    server.run("INSERT INTO s (k, g) VALUES (4, 8);");
    assert_eq!(rows.next().unwrap(), "-null,8");
    assert_eq!(server.queries().len(), 3);
    drop(rows);
    assert_eq!(server.queries().len(), 2);
    assert_eq!(server.engine().log().list_topics().unwrap(), topics);
}

#[test]
fn a_push_query_ends_at_its_limit_or_when_terminated() {
    let server = with_counts();
    let limited = server.open("SELECT k FROM s WHERE g = 8 EMIT CHANGES LIMIT 1;");
    assert_eq!([limited.next(), limited.next()], [Ok("2".to_owned()), Err(End::LimitReached)]);
    drop(limited);
    let endless = server.open("SELECT k FROM s WHERE g = 0 EMIT CHANGES;");
    server.run(&format!("TERMINATE {};", server.queries().last().unwrap().id));
    assert_eq!(endless.next(), Err(End::Complete));
}
