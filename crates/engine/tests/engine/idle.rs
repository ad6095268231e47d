//! `freshet.idle.timeout.ms`: what waits for stream time goes by the wall clock once input is quiet.

use freshet_engine::Cause;
use freshet_types::Timestamp;
use serde_json::json;

use crate::harness::*;

const WAITING: [&str; 5] = ["TUMBLING", "SESSIONS", "SLIDING", "RANKS", "UNMATCHED"];

fn start(partitions: &str, timeout: u32) -> Server {
    let server = Server::new();
    server.run(&(declare("STREAM", "a") + &declare("STREAM", "b")).replace("{P}", partitions));
    server.run(&format!(
        "SET 'freshet.idle.timeout.ms' = '{timeout}';
         CREATE TABLE tumbling AS SELECT g, COUNT(*) AS n FROM a WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY g EMIT FINAL;
         CREATE TABLE sessions AS SELECT k, COUNT(*) AS n FROM a WINDOW SESSION (1 MINUTE) GROUP BY k EMIT FINAL;
         CREATE TABLE sliding AS SELECT g, COUNT(*) AS n FROM a WINDOW SLIDING (SIZE 1 MINUTE) GROUP BY g EMIT FINAL;
         CREATE TABLE ranks AS SELECT g, v FROM a WINDOW TUMBLING (SIZE 1 MINUTE)
           QUALIFY ROW_NUMBER() OVER (PARTITION BY g ORDER BY v) = 1 EMIT FINAL;
         CREATE STREAM unmatched AS SELECT a.g, b.v FROM a LEFT JOIN b WITHIN 1 MINUTE GRACE PERIOD 1 SECOND ON a.g = b.k;"
    ));
    server
}

fn row(time: i64) -> [Input; 1] {
    [Input { topic: "a", key: json!(1), value: json!({"G": 2, "V": 3}), time }]
}

#[test]
fn windows_and_outer_joins_close_when_input_goes_quiet() {
    for partitions in ["1", "4"] {
        let mut server = start(partitions, 50);
        let wait_for = |server: &Server, count| {
            WAITING.iter().for_each(|name| wait_until(name, || server.outputs(name).len() == count));
        };
        server.write_to(0, &row(1_000));
        wait_for(&server, 1);

        // What was closed stays closed, and stream time has gone no further than that.
        server.restart_without_local_state();
        server.write_to(0, &row(1_000));
        for name in ["TUMBLING", "SESSIONS", "RANKS"] {
            let query = || server.queries().into_iter().find(|query| query.id.0.contains(name)).unwrap();
            wait_until(name, || !query().activity.skipped.contains(&(Cause::Late, 0)));
            assert_eq!(server.outputs(name).len(), 1, "{name}");
        }
        server.write_to(0, &row(600_000));
        wait_until("the later window closes", || server.outputs("TUMBLING").len() == 2);
    }
}

#[test]
fn nothing_closes_before_the_wall_clock_has_passed_it_or_with_no_timeout() {
    let (ahead, off, control) = (start("1", 50), start("1", 0), start("1", 300));
    ahead.write_to(0, &row(Timestamp::now().0 + 3_600_000));
    off.write_to(0, &row(1_000));
    control.write_to(0, &row(1_000));
    for name in WAITING {
        wait_until(name, || !control.outputs(name).is_empty());
        assert_eq!([ahead.outputs(name), off.outputs(name)], [[], []], "{name}");
    }
}
