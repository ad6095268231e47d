//! The statements around Freshet's own SQL, and what is refused in it.

use serde_json::json;

use crate::harness::*;

fn server() -> Server {
    let server = Server::new();
    server.run(&(declare("STREAM", "s") + &declare("STREAM", "other") + &declare("TABLE", "a")).replace("{P}", "2"));
    server
}

#[test]
fn delete_writes_a_tombstone_for_the_key() {
    let server = server();
    server.run(
        "CREATE TABLE pairs (x INT PRIMARY KEY, y STRING PRIMARY KEY, v INT) WITH (KAFKA_TOPIC='pairs', FORMAT='JSON', PARTITIONS=4);
         CREATE TABLE kept AS SELECT * FROM pairs;
         INSERT INTO pairs VALUES (1, 'a', 10);
         INSERT INTO pairs VALUES (1, 'b', 20);
         DELETE FROM pairs WHERE 'a' = y AND (pairs.x = 1);",
    );
    assert_eq!(server.pull("SELECT * FROM kept;"), [r#"1,"b",20"#]);
    assert!(server.outputs("PAIRS").contains(&Output {
        key: json!({"X": 1, "Y": "a"}),
        window: vec![],
        value: json!(null)
    }));
}

#[test]
fn a_query_holds_its_branches_and_global_tables() {
    let server = server();
    server.run(
        &(declare("STREAM", "third") + &declare("TABLE", "whole").replace("TABLE", "GLOBAL TABLE")).replace("{P}", "1"),
    );
    server.run("INSERT FIRST WHEN v > 1 THEN INTO other ELSE INTO third SELECT s.k AS k, s.g AS g, w.v AS v FROM s JOIN whole w ON s.g = w.k;");
    for statement in ["DROP STREAM other;", "DROP STREAM third;", "DROP TABLE whole;"] {
        assert!(server.refusal(statement).message.contains("INSERTQUERY_"), "{statement}");
    }
    let plan = server.queries().pop().unwrap().plan;
    let steps: Vec<&str> = plan.lines().map(|line| line.split(" (").next().unwrap()).collect();
    assert_eq!(steps[..3], ["WRITE STREAM OTHER", "WRITE STREAM THIRD", "└─ BRANCH"], "{plan}");
    server.run("TERMINATE ALL; DROP TABLE whole; DROP STREAM third;");
}

#[test]
fn push_queries_rank_throttle_and_join_global_tables() {
    let server = server();
    server.run(&declare("TABLE", "whole").replace("TABLE", "GLOBAL TABLE").replace("{P}", "3"));
    server.run(
        "INSERT INTO whole VALUES (7, 0, 70);
         INSERT INTO s (ROWTIME, k, g, v) VALUES (1, 1, 7, 5);
         INSERT INTO s (ROWTIME, k, g, v) VALUES (2, 1, 7, 9);",
    );
    let rows = |query: &str| server.pull(query);
    assert_eq!(rows("SELECT s.v, w.v FROM s JOIN whole w ON s.g = w.k EMIT CHANGES LIMIT 2;"), ["5,70", "9,70"]);
    assert_eq!(
        rows("SELECT v FROM s QUALIFY ROW_NUMBER() OVER (ORDER BY v DESC) = 1 EMIT CHANGES LIMIT 2;"),
        ["5", "9"]
    );
    assert_eq!(rows("SELECT SUM(v) FROM s EMIT CHANGES EVERY 200 MILLISECONDS LIMIT 1;"), ["14"]);
}

#[test]
fn misuse_is_refused_with_its_cause() {
    let server = server();
    let doubling: String =
        (1..20).map(|n| format!(", q{n} AS (SELECT * FROM q{0} UNION ALL SELECT * FROM q{0})", n - 1)).collect();
    let rank = "ROW_NUMBER() OVER (PARTITION BY g ORDER BY v)";
    let selects = [
        (format!("SELECT g, {rank} AS r FROM s"), "needs a bound"),
        (format!("SELECT g, v FROM s QUALIFY {rank} > 2"), "must bound this rank"),
        (format!("SELECT g, v FROM s QUALIFY {rank} < 1"), "from 1 to 10000 rows"),
        (format!("SELECT g, ROW_NUMBER() OVER (ORDER BY k) AS r FROM s QUALIFY {rank} = 1"), "only one way"),
        (format!("SELECT v FROM s QUALIFY {rank} = 1"), "must include the result's key: G"),
        (format!("SELECT g, v FROM s WINDOW SESSION (1 HOUR) QUALIFY {rank} = 1"), "only in TUMBLING or HOPPING"),
        (format!("SELECT g, v FROM s QUALIFY {rank} = 1 EMIT FINAL"), "EMIT FINAL needs"),
        (format!("WITH q0 AS (SELECT * FROM s){doubling} SELECT * FROM q19"), "more than 1000 steps"),
    ];
    let plain = [
        ("SELECT k, SUM(v) OVER (PARTITION BY g) AS t FROM a", "OVER needs a stream"),
        ("SELECT k, SUM(v) OVER (ORDER BY g) AS t FROM s", "order of arrival"),
        ("SELECT k, LAG(v, g) OVER () AS t FROM s", "LAG and LEAD take a value"),
        ("SELECT k, SUM(v) OVER (RANGE 1 PRECEDING) AS t FROM s", "needs ORDER BY ROWTIME and an INTERVAL"),
        ("SELECT DISTINCT * FROM a", "DISTINCT needs a stream"),
        ("SELECT * FROM s WHERE g IN (SELECT k FROM other)", "must read a table"),
        ("SELECT * FROM s WHERE g IN (SELECT v FROM a)", "whole primary key"),
        ("SELECT * FROM s WHERE EXISTS (SELECT 1 FROM a WHERE a.k < s.k)", "only in an equality"),
        ("SELECT k, (SELECT 1) AS one FROM s", "a subquery cannot stand here"),
        ("SELECT k, v FROM s WHERE LAG(v) OVER () > 1", "OVER can stand only"),
        ("SELECT * FROM a DEDUPLICATE BY g WITHIN 1 HOUR", "DEDUPLICATE BY needs a stream"),
        ("SELECT * FROM CHANGES(s)", "CHANGES needs a table"),
        ("SELECT * FROM s EMIT CHANGES EVERY 1 SECOND", "needs a table"),
        ("SELECT k, v FROM s UNION ALL SELECT k FROM other", "begins with 2 columns"),
        ("SELECT k, v FROM s UNION ALL SELECT k, ARRAY[v] FROM other", "INTEGER and ARRAY<INTEGER>"),
        ("SELECT k, v FROM s UNION ALL SELECT k, v FROM a", "needs streams"),
        ("WITH q AS (SELECT * FROM s), q AS (SELECT * FROM s) SELECT * FROM q", "names two queries Q"),
        ("SELECT * FROM (SELECT * FROM s LIMIT 1)", "subquery cannot have a LIMIT"),
        ("SELECT * FROM ALL_CHANGES(s)", "needs a table"),
        ("SELECT s.k, a.v FROM s JOIN a FOR SYSTEM_TIME AS OF a.ROWTIME ON s.k = a.k", "of the stream's row"),
        ("SELECT x.k, a.v FROM a x JOIN a FOR SYSTEM_TIME AS OF x.ROWTIME ON x.k = a.k", "joins a stream with a table"),
        ("SELECT s.k, a.v FROM s JOIN a ON s.k < a.k", "needs an equality"),
        ("SELECT s.k, a.v FROM s JOIN a ON s.k = a.k AND s.v", "must be BOOLEAN"),
        ("SELECT ROWKEY, x.v FROM a x FULL JOIN a y ON x.k = y.k AND x.v < y.v", "only their keys"),
        ("SELECT g, COUNT(*) FROM s WINDOW TUMBLING (SIZE 1 DAY, TIME ZONE 'Berlin') GROUP BY g", "not a time zone"),
    ];
    let selects = selects.into_iter().chain(plain.map(|(select, cause)| (select.to_owned(), cause)));
    let statements = [
        ("CREATE STREAM t WITH (STATE_TTL='1 DAY') AS SELECT * FROM s", "only to a table with no windows"),
        ("CREATE TABLE t WITH (STATE_TTL='soon') AS SELECT * FROM a", "not a length of time"),
        ("CREATE STREAM t WITH (TIMESTAMP='v->at') AS SELECT * FROM s", "V->AT does not exist"),
        ("INSERT ALL WHEN v THEN INTO other SELECT * FROM s", "must be BOOLEAN"),
        ("INSERT ALL WHEN v > 1 THEN INTO other ELSE INTO a SELECT * FROM s", "A is a table"),
        ("INSERT FIRST WHEN v > 1 THEN INTO other SELECT k, v FROM s", "OTHER has the columns"),
        ("DELETE FROM s WHERE k = 1", "S is a stream"),
        ("DELETE FROM a WHERE k > 1", "one value for each key column"),
        ("DELETE FROM a WHERE k = 1 AND v = 2", "one value for each key column"),
        ("DELETE FROM a WHERE k = NULL", "needs a value"),
    ];
    let statements = statements.map(|(statement, cause)| (statement.to_owned(), cause));
    for (statement, cause) in
        selects.map(|(select, cause)| (format!("CREATE TABLE t AS {select}"), cause)).chain(statements)
    {
        let message = server.refusal(&format!("{statement};")).message;
        assert!(message.contains(cause) && message.contains('^'), "{statement}\n{message}");
    }
}
