//! A step that is cut into many transactions, with restarts between them, gives what it gives in one.

use freshet_engine::Extent;
use freshet_log::{HeaderBuf, Record};
use freshet_types::PartitionId;

use crate::harness::*;

const HOPPING: &str = "WINDOW HOPPING (SIZE 30 SECONDS, ADVANCE BY 3 SECONDS, GRACE PERIOD 2 SECONDS)";

/// Runs each query twice: as `WHOLE<n>`, and as `CUT<n>` with transactions that are full after one result.
fn check(queries: &[(&str, String)], compare: impl Fn(&Trial, &str, &str)) {
    let create = |name: &str| -> String {
        queries.iter().zip(0..).map(|((kind, query), n)| format!("CREATE {kind} {name}{n} {query};")).collect()
    };
    let sources =
        [("STREAM", "s"), ("STREAM", "r"), ("TABLE", "a"), ("TABLE", "b")].map(|(kind, name)| declare(kind, name));
    let (limit, no_limit) = ("SET 'freshet.transaction.max.bytes'='1';", "UNSET 'freshet.transaction.max.bytes';");
    for_each_new_trial(&[&sources.concat(), no_limit, &create("whole"), limit, &create("cut")].concat(), |trial| {
        let mut inputs = trial.inputs(&["s", "r", "a", "b"], 160, 0);
        // After each silence much is due at once.
        inputs.iter_mut().for_each(|input| input.time += input.time / 40_000 * 100_000);
        trial.feed(&inputs);
        for (n, (_, query)) in queries.iter().enumerate() {
            println!("{query}");
            assert!(!trial.server.outputs(&format!("WHOLE{n}")).is_empty());
            compare(trial, &format!("WHOLE{n}"), &format!("CUT{n}"));
        }
    });
}

/// Only one partition has one order of records.
fn same_records(trial: &Trial, whole: &str, cut: &str) {
    match trial.partitions {
        1 => assert_eq!(trial.server.outputs(cut), trial.server.outputs(whole)),
        _ => {
            let of_each_key = |name| {
                let mut outputs = trial.server.outputs(name);
                outputs.sort_by_key(|output| output.key.to_string());
                outputs
            };
            assert_eq!(of_each_key(cut), of_each_key(whole));
        }
    }
}

#[test]
fn windows_expiry_and_table_functions_give_the_same_records() {
    let sums = "SELECT k, COUNT(*) AS n, SUM(v) AS total FROM s";
    let queries = [
        ("TABLE", format!("AS {sums} {HOPPING} GROUP BY k HAVING SUM(v) > 20")),
        ("TABLE", format!("AS {sums} {HOPPING} GROUP BY k EMIT FINAL")),
("STREAM", "AS SELECT k, MIN(v) OVER (PARTITION BY k ORDER BY ROWTIME RANGE INTERVAL '40' SECOND PRECEDING) AS n FROM s".to_owned()),
("STREAM", "WITH (STATE_TTL='50 SECONDS') AS SELECT k, COUNT(DISTINCT v) OVER (PARTITION BY k ROWS 3 PRECEDING) AS n FROM s".to_owned()),
        ("TABLE", format!("AS {sums} WINDOW SESSION (4 SECONDS, GRACE PERIOD 9 SECONDS) GROUP BY k EMIT FINAL")),
        ("TABLE", format!("AS {sums} WINDOW SLIDING (SIZE 9 SECONDS, GRACE PERIOD 9 SECONDS) GROUP BY k EMIT FINAL")),
        ("TABLE", "WITH (STATE_TTL='50 SECONDS') AS SELECT k, COUNT(DISTINCT v) AS n FROM s GROUP BY k".to_owned()),
        ("TABLE", "WITH (STATE_TTL='50 SECONDS') AS SELECT * FROM a WHERE v > 20".to_owned()),
        ("TABLE", "WITH (STATE_TTL='50 SECONDS') AS SELECT k, v FROM s QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v) = 1".to_owned()),
        ("TABLE", format!("AS SELECT k, v FROM s {HOPPING} QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v) = 1 EMIT FINAL")),
        ("TABLE", format!("AS SELECT k, SUM(n) AS n FROM (SELECT k, EXPLODE(GENERATE_SERIES(0, g)) AS n FROM s) {HOPPING} GROUP BY k")),
        ("STREAM", "AS SELECT k, EXPLODE(GENERATE_SERIES(0, g)) AS n FROM s DEDUPLICATE BY k WITHIN 3 SECONDS".to_owned()),
    ];
    check(&queries, same_records);
}

#[test]
fn joins_of_streams_give_the_same_records() {
    let join = |left: &str, kind: &str, right: &str| {
        let on = "WITHIN 10 MINUTES GRACE PERIOD 1 SECOND ON x.k = y.k AND x.v < y.v";
        ("STREAM", format!("AS SELECT x.k, x.v AS one, y.v AS other FROM {left} x {kind} JOIN {right} y {on}"))
    };
    let outer = "AS SELECT x.k, x.v AS one, y.v AS other FROM s x LEFT JOIN r y WITHIN 20 SECONDS GRACE PERIOD 9 SECONDS ON x.k = y.k";
    check(&[join("s", "INNER", "r"), join("s", "INNER", "s"), ("STREAM", outer.to_owned())], |trial, whole, cut| {
        // The two sides come from two topics, and either may be read first.
        let records = |name| sorted(trial.server.outputs(name).into_iter().map(|output| (output.key, output.value)));
        assert_eq!(records(cut), records(whole));
    });
}

#[test]
fn steps_after_a_repartition_give_the_same_tables() {
    let queries = [
        ("TABLE", format!("AS SELECT g, COUNT(*) AS n, SUM(v) AS total FROM s {HOPPING} GROUP BY g")),
        (
            "TABLE",
            format!(
                "AS SELECT g, SUM(n) AS n FROM (SELECT k, g, COUNT(*) AS n FROM s {HOPPING} GROUP BY k, g) GROUP BY g"
            ),
        ),
        ("TABLE", "AS SELECT a.k, a.v AS one, b.v AS other FROM a LEFT JOIN b ON a.g = b.k".to_owned()),
    ];
    check(&queries, |trial, whole, cut| assert_eq!(trial.server.table(cut), trial.server.table(whole)));
}

#[test]
fn timed_output_is_cut_too_and_misses_no_key() {
    let query = "CREATE TABLE every AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;
                 SET 'freshet.transaction.max.bytes'='1';
                 CREATE TABLE timed AS SELECT k, COUNT(*) AS n FROM s GROUP BY k EMIT CHANGES EVERY 30 MILLISECONDS;";
    for_each_new_trial(&(declare("STREAM", "s") + query), |trial| {
        let inputs = trial.inputs(&["s"], 200, 0);
        trial.feed(&inputs);
        wait_until("the last changes are emitted", || trial.server.table("TIMED") == trial.server.table("EVERY"));
    });
}

#[test]
fn each_part_of_a_fan_out_is_a_transaction_and_has_the_record_s_headers() {
    let mut server = Server::new();
    server.run(&declare("STREAM", "s").replace("{P}", "1"));
    server.run(
        "SET 'freshet.transaction.max.bytes'='1';
         CREATE TABLE t AS SELECT k, COUNT(*) AS n FROM s WINDOW HOPPING (SIZE 2000 SECONDS, ADVANCE BY 1 SECOND) GROUP BY k;",
    );
    let mut headers = HeaderBuf::default();
    headers.push("trace", Some(b"7"));
    headers.push("flag", None);
    let record = Record { key: Some(b"1"), value: Some(b"{}"), headers: headers.as_headers(), ..Record::default() };
    server.engine().log().append("s", &[(PartitionId(0), record)]).unwrap();
    let written = |server: &Server| {
        let (mut reader, mut count) = (server.engine().records().read_topic("T", Extent::UpToNow).unwrap(), 0);
        let mut check = |record: Record| {
            assert_eq!(record.headers, headers.as_headers());
            count += 1;
        };
        while reader.read(PATIENCE, &mut check).unwrap() {}
        count
    };
    wait_until("the first window is written", || written(&server) > 0);
    server.restart_without_local_state();
    server.engine().wait_until_idle();
    assert_eq!(written(&server), 2000);

    server.engine().log().append("s", &[(PartitionId(0), record)]).unwrap();
    assert!(server.queries()[0].activity.commits >= 2000);
}

#[test]
fn a_push_query_goes_on_with_a_fan_out_that_outlasts_its_turn() {
    let server = Server::new();
    server.run(&(declare("STREAM", "s").replace("{P}", "1") + "INSERT INTO s (ROWTIME, k) VALUES (99999999, 1);"));
    let window = "WINDOW HOPPING (SIZE 50000 SECONDS, ADVANCE BY 1 SECOND)";
    let rows = server.open(&format!("SELECT WINDOWSTART / 1000, COUNT(*) FROM s {window} GROUP BY k EMIT CHANGES;"));
    (50_000..100_000).for_each(|start| assert_eq!(rows.next().unwrap(), format!("{start},1")));
}
