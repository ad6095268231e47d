//! Reading a backlog gives what reading it live would have, and expired state goes away.

use freshet_engine::{Cause, Extent};
use serde_json::{Value as Json, json};

use crate::harness::*;

#[test]
fn a_partition_that_runs_ahead_makes_no_record_late() {
    const MINUTES: i64 = 600;
    let server = Server::new();
    server.run(&declare("STREAM", "s").replace("{P}", "4"));
    let mut counts = Table::new();
    // The last partition stays empty, and must hold nobody back.
    for (partition, per_minute) in [(0, 1), (1, 3), (2, 12)] {
        let times = (0..=MINUTES * per_minute).map(|position| position * 60_000 / per_minute);
        let inputs: Vec<Input> =
            times.map(|time| Input { topic: "s", key: Json::Null, value: json!({"G": 1}), time }).collect();
        server.write_to(partition, &inputs);
    }
    counts.extend((0..MINUTES).map(|minute| (("1".to_owned(), vec![minute * 60_000]), json!({"N": 16}))));

    server
        .run("CREATE TABLE t AS SELECT g, COUNT(*) AS n FROM s WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY g EMIT FINAL;");
    assert_eq!(server.table("T"), counts);
    assert!(server.queries()[0].activity.skipped.contains(&(Cause::Late, 0)));
}

#[test]
fn a_repartitioned_stream_waits_for_the_older_rows_of_its_table() {
    let server = Server::new();
    server.run(&(declare("STREAM", "s") + &declare("TABLE", "t")).replace("{P}", "4"));
    let rows = |topic, first_time: i64| {
        (0..6_000).map(move |key| Input {
            topic,
            key: json!(key),
            value: json!({"G": 5_999 - key}),
            time: first_time + key,
        })
    };
    server.write_to(0, &rows("s", 10_000).chain(rows("t", 0)).collect::<Vec<_>>());
    server.run("CREATE STREAM joined AS SELECT s.g, t.g AS back FROM s JOIN t ON s.g = t.k;");
    assert_eq!(server.outputs("JOINED").len(), 6_000);
}

#[test]
fn expired_state_is_deleted() {
    let server = Server::new();
    server.run(&(declare("STREAM", "a") + &declare("STREAM", "b")).replace("{P}", "1"));
    server.run(
        "CREATE TABLE windows AS SELECT k, COUNT(*) FROM a WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 0 SECONDS) GROUP BY k;
         CREATE TABLE sessions AS SELECT k, COUNT(*) FROM a WINDOW SESSION (1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY k;
         CREATE TABLE slides AS SELECT k, COUNT(*) FROM a WINDOW SLIDING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY k;
         CREATE TABLE kinds AS SELECT k, COUNT(DISTINCT ROWTIME) FROM a WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 0 SECONDS) GROUP BY k;
         CREATE TABLE ranks AS SELECT k, v FROM a WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 0 SECONDS)
           QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v) = 1;
         CREATE STREAM distinct_rows AS SELECT k, v FROM a DEDUPLICATE BY ROWTIME WITHIN 1 SECOND;
         CREATE STREAM pairs AS SELECT a.k, b.v FROM a LEFT JOIN b WITHIN 1 SECOND GRACE PERIOD 1 SECOND ON a.k = b.k;",
    );
    let input = |minute: i64| Input {
        topic: ["a", "b"][minute as usize % 2],
        key: json!(1),
        value: json!({}),
        time: minute * 60_000,
    };
    (0..400).map(input).collect::<Vec<_>>().chunks(50).for_each(|inputs| server.write_batch(inputs));
    server.engine().wait_until_idle();

    let topics = server.engine().log().list_topics().unwrap();
    let changelogs: Vec<_> = topics.iter().filter(|topic| topic.name.ends_with("-changelog")).collect();
    assert_eq!(changelogs.len(), 7);
    for changelog in changelogs {
        let (mut reader, mut live) = (
            server.engine().records().read_topic(&changelog.name, Extent::UpToNow).unwrap(),
            std::collections::HashMap::new(),
        );
        while reader
            .read(PATIENCE, |record| live.extend([(record.key.unwrap().to_vec(), record.value.is_some())]))
            .unwrap()
        {}
        let kept = live.values().filter(|&&is_live| is_live).count();
        assert!(live.len() >= 200 && kept <= 8, "{} keeps {kept} of {}", changelog.name, live.len());
    }
}
