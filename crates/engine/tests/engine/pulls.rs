//! What pull queries do beyond ksqlDB's, and their kept plans.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_engine::{ClientRow, Demand, End, RowSink, Skips, SuppliedTable};
use freshet_session::Session;
use freshet_types::{Field, OwnedValue, SqlType, Value};
use serde_json::json;

use crate::harness::*;

/// A stream `s`, and a table `t` of the same rows.
fn with_rows(rows: impl Iterator<Item = (i64, Option<i64>, i64)>) -> Server {
    let server = Server::new();
    server.run(&declare("STREAM", "s").replace("{P}", "3"));
    server.run(&declare("TABLE", "t").replace("TABLE", "SOURCE TABLE").replace("'t'", "'s'").replace("{P}", "3"));
    let input = |(k, g, v)| Input { topic: "s", key: json!(k), value: json!({"G": g, "V": v}), time: k };
    server.write_batch(&rows.map(input).collect::<Vec<_>>());
    server.engine().wait_until_idle();
    server
}

fn with_few_rows() -> Server {
    with_rows([(1, Some(7), 30), (2, None, 10), (3, Some(8), -20), (4, Some(7), 40)].into_iter())
}

#[track_caller]
fn in_order(server: &Server, query: &str) -> Vec<String> {
    let rows = server.open(query);
    std::iter::from_fn(|| rows.next().map_err(|end| assert!(!matches!(end, End::Failed(_)), "{end:?}")).ok()).collect()
}

#[test]
fn rows_are_sorted_paged_and_aggregated() {
    let server = with_few_rows();
    for (query, rows) in [
        ("SELECT k FROM {} ORDER BY v", "3 2 1 4"),
        ("SELECT k, g FROM {} ORDER BY g, k DESC", "4,7 1,7 3,8 2,null"),
        ("SELECT k, g FROM {} ORDER BY 2 DESC, 1", "3,8 1,7 4,7 2,null"),
        ("SELECT -v AS v FROM {} x WHERE k > 1 ORDER BY v", "-40 -10 20"),
        ("SELECT k FROM {} x ORDER BY ABS(x.v) LIMIT 2 OFFSET 1", "3 1"),
        ("SELECT 1 FROM {} OFFSET 3", "1"),
        ("SELECT k FROM {} ORDER BY k LIMIT 0", ""),
        ("SELECT COUNT(*), COUNT(g), COUNT(DISTINCT g), MIN(v), MAX(v) + 1, AVG(v) FROM {}", "4,3,2,-20,41,15.0"),
        ("SELECT COUNT(*), MAX(v) FROM {} WHERE k > 9", "0,null"),
        ("SELECT g, COUNT(*) FROM {} WHERE k > 9 GROUP BY g", ""),
        ("SELECT x.g, SUM(v) FROM {} x GROUP BY g ORDER BY SUM(x.v) DESC", "7,70 null,10 8,-20"),
        ("SELECT k % 2 AS odd, TOPK(v, 1) FROM {} GROUP BY k % 2 HAVING MIN(v) > 0", "0,[40]"),
        ("SELECT g FROM {} GROUP BY g ORDER BY COUNT(*) DESC, g LIMIT 2", "7 8"),
    ] {
        for source in ["s", "t"] {
            let query = query.replace("{}", source);
            assert_eq!(in_order(&server, &query).join(" "), rows, "{query}");
        }
    }
}

#[test]
fn standard_clauses_work_on_streams_and_on_tables_held_or_not() {
    let server = with_few_rows();
    server.run(&declare("TABLE", "p").replace("'p'", "'s'").replace("{P}", "3"));
    for (query, rows) in [
        ("SELECT * EXCEPT (g, k) FROM {} WHERE k = 1", "30"),
        ("SELECT DISTINCT g FROM {} ORDER BY g NULLS FIRST", "null 7 8"),
        ("SELECT g + 1 AS next, COUNT(*) AS n FROM {} GROUP BY next HAVING n > 1", "8,2"),
        ("SELECT * FROM {} a JOIN t b USING (k, g) WHERE k = 3", "3,8,-20,-20"),
        ("SELECT k FROM (SELECT 9 AS k) a FULL JOIN {} USING (k) ORDER BY 1", "1 2 3 4 9"),
        ("SELECT k, n FROM {} CROSS JOIN UNNEST(ARRAY[g, v]) AS u (n) WHERE n > 8 AND k < 3 ORDER BY k", "1,30 2,10"),
        (
            "SELECT name, v FROM (VALUES (1, 'a'), (9, NULL)) AS x (k, name) LEFT JOIN {} USING (k)",
            r#""a",30 null,null"#,
        ),
        ("SELECT n FROM GENERATE_SERIES(3, 6) n WHERE n NOT IN (SELECT k FROM {})", "5 6"),
        ("SELECT ARRAY(SELECT v FROM {} WHERE g = o.g ORDER BY v DESC) FROM t o WHERE k = 1", "[40,30]"),
        ("SELECT k FROM {} QUALIFY RANK() OVER (ORDER BY g) = 1 ORDER BY k", "1 4"),
        ("SELECT ARRAY_AGG(k ORDER BY v DESC), MAX_BY(k, v) FILTER (WHERE k < 4) FROM {}", "[4,1,2,3],1"),
        ("SELECT WINDOWSTART, SUM(v) FROM {} WINDOW TUMBLING (SIZE 2 MILLISECONDS) ORDER BY 1", "0,30 2,-10 4,40"),
        (
            "SELECT g, WINDOWEND, COUNT(*) FROM {} WINDOW SESSION (3 MILLISECONDS) GROUP BY g ORDER BY g",
            "7,4,2 8,3,1 null,2,1",
        ),
        ("SELECT COUNT(*) FROM {} WINDOW SLIDING (SIZE 1 MILLISECOND) ORDER BY WINDOWSTART", "1 2 2 2 1"),
        (
            "SELECT SUM(v) OVER (ORDER BY ROWTIME RANGE INTERVAL '1' MILLISECOND PRECEDING) FROM {} ORDER BY k",
            "30 40 -10 20",
        ),
        ("SELECT k FROM {} WHERE ROWTIME >= 3 ORDER BY k", "3 4"),
        ("SELECT COUNT(*) FROM {} WHERE ROWTIME > NOW() - INTERVAL '1' HOUR", "0"),
        ("SELECT 1 + 1, NULL WHERE EXISTS (SELECT * FROM {})", "2,null"),
    ] {
        for source in ["s", "t", "p"] {
            let query = query.replace("{}", source);
            assert_eq!(in_order(&server, &query).join(" "), rows, "{query}");
            server.run(&format!("EXPLAIN {query}; EXPLAIN (FORMAT DOT) {query};"));
        }
    }
    let too_many = server.open("SELECT (SELECT k FROM t)").next();
    assert!(matches!(&too_many, Err(End::Failed(why)) if why.contains("more than one row")), "{too_many:?}");
}

#[test]
fn a_join_on_a_key_and_a_bound_on_time_read_nothing_else() {
    let server = with_rows((0..40).map(|k| (k, Some(k % 2), k)));
    // The division fails on the row with this key, and a failure in a row that is read is reported.
    let warns = |query: &str| {
        let (sender, receiver) = std::sync::mpsc::channel();
        let _open =
            server.engine().prepare_query(query, &Session::default()).unwrap().start(Box::new(Warnings(sender)));
        receiver.recv_timeout(PATIENCE).unwrap()
    };
    assert!(!warns("SELECT t.v FROM s JOIN t ON s.g = t.k WHERE 1 / (t.v - 7) < 5"));
    assert!(warns("SELECT t.v FROM s JOIN t ON s.g = t.v WHERE 1 / (t.v - 7) < 5"));
    assert!(!warns("SELECT v FROM s WHERE 1 / (v - 7) < 5 AND ROWTIME > 20"));
    assert!(warns("SELECT v FROM s WHERE 1 / (v - 7) < 5 AND ROWTIME + 0 > 20"));
}

/// Sends whether the query warned before it ended.
struct Warnings(std::sync::mpsc::Sender<bool>);

impl RowSink for Warnings {
    fn push(&mut self, _: ClientRow) {}

    fn flush(&mut self) -> Demand {
        Demand::More
    }

    fn warn(&mut self, _: &Skips) {
        _ = self.0.send(true);
    }

    fn finish(&mut self, _: End) {
        _ = self.0.send(false);
    }
}

#[test]
fn a_long_pull_ends_when_its_client_goes() {
    struct Gone;
    impl RowSink for Gone {
        fn push(&mut self, _: ClientRow) {
            panic!("the count of a part of the rows was sent");
        }

        fn flush(&mut self) -> Demand {
            Demand::Never
        }

        fn finish(&mut self, end: End) {
            assert_eq!(end, End::Complete);
        }
    }
    let server = with_rows((0..200).map(|k| (k, None, k)));
    let endless = "SELECT COUNT(*) FROM t a, t b, t c, s d, s e, s f";
    server.engine().prepare_query(endless, &Session::default()).unwrap().start(Box::new(Gone)).unwrap();
}

#[test]
fn a_front_can_supply_tables_of_its_own() {
    let row = |number, name| vec![OwnedValue::new(Value::Int(number)), OwnedValue::new(Value::String(name))];
    let columns = vec![Field::new("G", SqlType::Int), Field::new("NAME", SqlType::String)];
    let table = Arc::new(SuppliedTable { columns, rows: vec![row(7, "seven"), row(9, "nine")] });
    let (server, supplied) = (with_few_rows(), |name: &str| (name == "EXTRA.NAMES").then(|| table.clone()));
    let query = "SELECT names.name, SUM(v) FROM extra.names JOIN t USING (g) GROUP BY 1";
    let rows = Rows::of(server.engine().prepare_query_over(query, &Session::default(), &supplied).unwrap());
    assert_eq!([rows.next(), rows.next()], [Ok(r#""seven",70"#.to_owned()), Err(End::Complete)]);
}

#[test]
fn a_wrong_sort_or_aggregation_says_why() {
    let server = with_few_rows();
    for (query, cause) in [
        ("SELECT k, COUNT(*) FROM t", "K is neither in GROUP BY"),
        ("SELECT * FROM t GROUP BY k", "G is neither in GROUP BY"),
        ("SELECT SUM(COUNT(*)) FROM t", "cannot be nested"),
        ("SELECT SUM(vv) FROM t", "T has no column VV"),
        ("SELECT SUM(other.v) FROM t", "OTHER is not a stream"),
        ("SELECT SUMM(v) FROM t GROUP BY g", "SUMM"),
        ("SELECT COUNT(*) FROM t HAVING COUNT(*)", "must be BOOLEAN"),
        ("SELECT k FROM t WHERE COUNT(*) > 1", "cannot be used here"),
        ("SELECT k FROM t ORDER BY 2", "1 to 1"),
        ("SELECT k FROM t ORDER BY MAP('a' := v)", "have no order"),
        ("SELECT k FROM t WHERE ROWOFFSET = 1", "cannot use ROWOFFSET"),
        ("SELECT v FROM t a JOIN s b ON a.k = b.k", "V is ambiguous"),
        ("SELECT k FROM t WHERE k IN (SELECT k, v FROM s)", "must select one column"),
        ("SELECT (SELECT MAX(vv) FROM s) FROM t", "no column VV"),
        ("SELECT DISTINCT g FROM t ORDER BY v", "only by what it selects"),
        ("SELECT k FROM t UNION SELECT 'a'", "types INTEGER and STRING"),
        ("SELECT k FROM t UNION SELECT 1, 2", "begins with 1 columns"),
        ("SELECT * EXCEPT (w) FROM t", "no column W to leave out"),
        ("SELECT * FROM (VALUES (1), (2, 3))", "same number of values"),
        ("SELECT *", "selects no column"),
        ("SELECT SUM(v) OVER (ORDER BY 'a' RANGE 1 PRECEDING) FROM t", "cannot measure STRING"),
        ("SELECT DATE_TRUNC('huor', ROWTIME) FROM t", "not a part of a time"),
        ("SELECT 1 EMIT CHANGES", "expected"),
        ("SELECT * FROM (SELECT 1) EMIT CHANGES", "must read a stream or table"),
    ] {
        let error = server.engine().prepare_query(query, &Session::default()).err().expect(query);
        assert!(error.message.contains(cause), "{query}: {error}");
    }
}

#[test]
fn rows_and_groups_that_outgrow_memory_give_the_same_results() {
    // With this padding, several times what a query holds in memory.
    const ROWS: i64 = 3000;
    let padded = "RPAD(CAST(g AS STRING), 8000, ' ')";
    let rows = || (0..ROWS).map(|k| (k, Some(k * 7919 % 1201), k * 104_729 % 3001));
    let server = with_rows(rows());

    let mut sorted: Vec<_> = rows().map(|(k, g, _)| (g.unwrap().to_string(), -k)).collect();
    sorted.sort();
    let keys: Vec<_> = sorted.iter().map(|(_, k)| (-k).to_string()).collect();
    let query = format!("SELECT k FROM t ORDER BY {padded}, k DESC");
    assert_eq!(in_order(&server, &query), keys);
    assert_eq!(in_order(&server, &format!("{query} LIMIT 5 OFFSET 2000")), keys[2000..2005]);
    assert_eq!(in_order(&server, &format!("{query} LIMIT 5 OFFSET 2")), keys[2..7]);

    let mut groups: BTreeMap<i64, (i64, i64)> = BTreeMap::new();
    for (_, g, v) in rows() {
        let (count, sum) = groups.entry(g.unwrap()).or_default();
        (*count, *sum) = (*count + 1, *sum + v);
    }
    let expected: Vec<_> = groups.iter().map(|(g, (count, sum))| format!("{g},{count},{sum}")).collect();
    assert_eq!(
        in_order(&server, &format!("SELECT MIN(g), COUNT(*), SUM(v) FROM t GROUP BY {padded} ORDER BY 1")),
        expected
    );
    let pairs = groups.values().map(|(count, _)| count * count).sum::<i64>();
    let padded_rows = format!("(SELECT {padded} AS wide FROM s)");
    assert_eq!(
        in_order(&server, &format!("SELECT COUNT(*) FROM {padded_rows} a JOIN {padded_rows} b USING (wide)")),
        [pairs.to_string()]
    );
}

#[test]
fn a_kept_plan_serves_only_the_same_query_with_another_key() {
    let server = with_few_rows();
    let kept = |query: &str, session: &Session| server.engine().prepare_key_pull(query, session).is_some();
    let (plain, query) = (&Session::default(), "SELECT v FROM t WHERE k = 2;");
    assert!(!kept(query, plain));
    assert_eq!(server.pull("SELECT v FROM t WHERE k = 1;"), ["30"]);
    let rows = Rows::of(server.engine().prepare_key_pull(query, plain).unwrap());
    assert_eq!([rows.next(), rows.next()], [Ok("10".to_owned()), Err(End::Complete)]);

    for other in [
        "g FROM t WHERE k = 2",
        "v FROM t WHERE k = 2 AND v = 0",
        "v FROM t WHERE g = 2",
        "v FROM t WHERE k = '2'",
        "v FROM t WHERE k = 2 EMIT CHANGES",
        "v FROM s WHERE k = 2",
    ] {
        assert!(!kept(&format!("SELECT {other};"), plain), "{other}");
    }
    assert!(!kept(query, &Session { properties: [("no.such".to_owned(), "1".to_owned())].into(), ..plain.clone() }));
    server.run("DROP TABLE t;");
    assert!(!kept(query, plain));
}

#[test]
fn a_kept_plan_reads_a_key_as_the_parser_does_or_not_at_all() {
    let server = Server::new();
    server.run(
        r"CREATE STREAM s (name STRING KEY, n BIGINT KEY, v INT) WITH (KAFKA_TOPIC='s', FORMAT='JSON', PARTITIONS=2);
          CREATE TABLE t AS SELECT name, n, SUM(v) AS v FROM s GROUP BY name, n;
          INSERT INTO s VALUES ('a', 1, 1); INSERT INTO s VALUES ('', -5000000000, 2); INSERT INTO s VALUES ('o''k', 1, 3);
          INSERT INTO s VALUES ('\n; --é', 7, 4); INSERT INTO s VALUES ('o', 1, 5);",
    );
    let query = |n: &str, name: &str| format!("SELECT v FROM t WHERE n = {n} AND t.name = {name};");
    let kept = |query: &str| server.engine().prepare_key_pull(query, &Session::default());
    assert_eq!(server.pull(&query("1", "'a'")), ["1"]);
    for (n, name, row) in [("-5000000000", "''", "2"), ("007", r"'\n; --é'", "4"), ("1", "'o'", "5")] {
        assert_eq!(Rows::of(kept(&query(n, name)).unwrap()).next().unwrap(), row);
        assert_eq!(server.pull(&query(n, name)), [row]);
    }
    for (n, name) in [
        ("1", "'o''k'"),
        ("1", "'a' OR v > 0"),
        ("1.5", "'a'"),
        ("1e1", "'a'"),
        ("--1", "'a'"),
        ("", "'a'"),
        ("1", "'a"),
        ("99999999999999999999", "'a'"),
    ] {
        assert!(kept(&query(n, name)).is_none(), "{n} {name}");
    }
    assert_eq!(server.pull(&query("1", "'o''k'")), ["3"]);
}

#[test]
fn a_key_is_found_on_whichever_partition_its_producer_chose() {
    let server = Server::new();
    server.run(&(declare("TABLE", "a").replace("{P}", "4") + "CREATE TABLE t AS SELECT k, v FROM a;"));
    for key in 0..8_u32 {
        let (text, value) = (key.to_string(), format!(r#"{{"v":{key}}}"#));
        let record =
            freshet_log::Record { key: Some(text.as_bytes()), value: Some(value.as_bytes()), ..Default::default() };
        server.engine().log().append("a", &[(freshet_types::PartitionId(key % 4), record)]).unwrap();
        assert_eq!(server.pull(&format!("SELECT v FROM t WHERE k = {key};")), [text]);
    }
    assert_eq!(server.pull("SELECT v FROM t WHERE k IN (1, 6, 9);"), ["1", "6"]);
}

#[test]
fn closed_windows_stay_for_a_day_and_are_told_from_open_ones() {
    let server = Server::new();
    server.run(&declare("STREAM", "s").replace("{P}", "3"));
    let count = |window| format!("SELECT k, COUNT(*) AS n FROM s WINDOW {window} GROUP BY k");
    let ranks = "SELECT k, v FROM s WINDOW TUMBLING (SIZE 10 SECONDS) QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v) = 1";
    // Each with the start of its first window, and the time at which that closes.
    let tables = [
        (count("TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 1 SECOND)"), 20_000, 31_000),
        (count("SESSION (10 SECONDS)"), 21_000, 31_001),
        (count("SLIDING (SIZE 1 SECOND, GRACE PERIOD 9 SECONDS)"), 20_000, 30_001),
        (ranks.to_owned(), 20_000, 30_000),
    ];
    for (number, (select, ..)) in tables.iter().enumerate() {
        let select = select.replace("FROM s", &format!("FROM s{number}"));
        server.run(
            &declare("STREAM", "s")
                .replace("{P}", "1")
                .replace(" s ", &format!(" s{number} "))
                .replace("'s'", &format!("'s{number}'")),
        );
        server.run(&format!("CREATE TABLE t{number} AS {select} EMIT FINAL;"));
    }
    for ((number, (_, start, closes)), topic) in tables.into_iter().enumerate().zip(["s0", "s1", "s2", "s3"]) {
        let closed_after = |key: i64, time| {
            server.write_to(0, &[Input { topic, key: json!(key), value: json!({"V": 1}), time }]);
            let first = format!("FROM t{number} WHERE k = 1 AND WINDOWSTART = {start}");
            let scanned = server.pull(&format!("SELECT WINDOWCLOSED {first};"));
            assert_eq!(server.pull(&format!("SELECT DISTINCT WINDOWCLOSED {first};")), scanned);
            scanned.concat()
        };
        let found = [(1, 21_000), (2, closes - 1), (2, closes), (2, 86_400_000), (2, 2 * 86_400_000)]
            .map(|(key, time)| closed_after(key, time));
        assert_eq!(found, ["false", "false", "true", "true", ""], "t{number}");
    }
    assert_eq!(server.pull("SELECT * FROM t0 WHERE NOT WINDOWCLOSED;"), ["2,172800000,172810000,1"]);
    assert_eq!(server.pull("SELECT * FROM t0 ORDER BY WINDOWCLOSED LIMIT 1;"), ["2,172800000,172810000,1"]);
}

#[test]
fn a_query_that_kept_no_closed_windows_can_be_replaced_by_its_own_text() {
    let server = Server::new();
    server.run(&declare("STREAM", "s").replace("{P}", "3"));
    let create = |retention: &str| {
        let window = format!("WINDOW TUMBLING (SIZE 1 HOUR{retention})");
        format!("CREATE OR REPLACE TABLE t AS SELECT k, COUNT(*) AS n FROM s {window} GROUP BY k EMIT FINAL;")
    };
    server.run(&create(", RETENTION 1 HOUR"));
    let steps = || {
        let catalog = server.engine().catalog();
        let plan = &catalog.queries().next().unwrap().plan;
        Vec::from_iter(plan.steps[..plan.steps.len() - 1].iter().map(|step| step.operation.clone()))
    };
    let before = steps();
    server.run(&create(""));
    assert_eq!(steps(), before);
    assert!(server.refusal(&create(", RETENTION 2 HOURS")).message.contains("cannot be replaced"));
}
