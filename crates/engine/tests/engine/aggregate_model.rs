//! Aggregates and windows against naive models, on random out-of-order input with nulls, deletes and restarts.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::harness::*;

const SUMMARY: &str = "g, COUNT(*) AS n, SUM(v) AS total, MIN(v) AS low, MAX(v) AS high, COUNT(DISTINCT v) AS kinds";

/// For each group and window, the `V` of its rows.
type Groups = BTreeMap<(String, Vec<i64>), Vec<Option<i64>>>;

fn summaries(groups: Groups) -> Table {
    let summary = |rows: Vec<Option<i64>>| {
        let values = || rows.iter().flatten();
        json!({"N": rows.len(), "TOTAL": values().sum::<i64>(), "LOW": values().min(), "HIGH": values().max(), "KINDS": BTreeSet::from_iter(values()).len()})
    };
    groups.into_iter().map(|(key, rows)| (key, summary(rows))).collect()
}

/// The group, value and time of each row that has a group.
fn grouped(inputs: &[Input]) -> impl Iterator<Item = (String, Option<i64>, i64)> {
    let has_group = |input: &&Input| !input.value["G"].is_null();
    inputs.iter().filter(has_group).map(|input| (input.value["G"].to_string(), input.value["V"].as_i64(), input.time))
}

/// On several partitions the order of arrival is not fixed, so only there must the grace cover all disorder.
fn disorder(trial: &Trial) -> i64 {
    if trial.partitions == 1 { 25_000 } else { 4_000 }
}

/// One late row for each group, which closes every earlier window wherever the group lives.
fn closing_rows() -> Vec<Input> {
    (0..6)
        .map(|group| Input { topic: "s", key: json!(0), value: json!({"G": group}), time: 1_780_000_000_000 })
        .collect()
}

#[test]
fn a_stream_aggregate_with_having_matches_the_model() {
    let script = declare("STREAM", "s")
        + &format!("CREATE TABLE t AS SELECT {SUMMARY} FROM s GROUP BY g HAVING SUM(v) % 2 = 0;");
    for_each_trial(&script, |trial| {
        let (inputs, mut groups) = (trial.inputs(&["s"], 300, 20_000), Groups::new());
        trial.feed(&inputs);
        grouped(&inputs).for_each(|(group, value, _)| groups.entry((group, vec![])).or_default().push(value));
        let mut expected = summaries(groups);
        expected.retain(|_, row| row["TOTAL"].as_i64().unwrap() % 2 == 0);
        assert_eq!(trial.server.table("T"), expected);
        let pulled: Vec<String> = expected.iter().map(|((group, _), row)| format!("{group},{}", row["N"])).collect();
        assert_eq!(trial.server.pull("SELECT g, n FROM t;"), pulled);
    });
}

#[test]
fn a_filtered_table_aggregate_retracts_as_the_model_does() {
    let query =
        "CREATE TABLE t AS SELECT g, COUNT(*) AS n, SUM(v) AS total FROM a WHERE v > 20 GROUP BY g HAVING COUNT(*) > 0;
                 CREATE TABLE large AS SELECT * FROM a WHERE v > 20;";
    for_each_new_trial(&(declare("TABLE", "a") + query), |trial| {
        let (inputs, mut groups) = (trial.inputs(&["a"], 300, 20_000), Groups::new());
        trial.feed(&inputs);
        let mut rows = final_rows(&inputs, "a");
        rows.retain(|_, row| row["V"].as_i64() > Some(20));
        for row in rows.values().filter(|row| !row["G"].is_null()) {
            groups.entry((row["G"].to_string(), vec![])).or_default().push(row["V"].as_i64());
        }
        let expected =
            summaries(groups).into_iter().map(|(key, row)| (key, json!({"N": row["N"], "TOTAL": row["TOTAL"]})));
        assert_eq!(trial.server.table("T"), expected.collect());
        assert_eq!(
            trial.server.table("LARGE"),
            rows.into_iter().map(|(key, row)| ((key.to_string(), vec![]), row)).collect()
        );
    });
}

fn check_time_windows(window: &str, size: i64, advance: i64) {
    const GRACE: i64 = 5_000;
    let query = |name, emit| {
        format!(
            "CREATE TABLE {name} AS SELECT {SUMMARY} FROM s WINDOW {window}, GRACE PERIOD 5 SECONDS) GROUP BY g EMIT {emit};"
        )
    };
    for_each_trial(&(declare("STREAM", "s") + &query("changes", "CHANGES") + &query("finals", "FINAL")), |trial| {
        let (inputs, mut groups, mut now) = (trial.inputs(&["s"], 300, disorder(trial)), Groups::new(), 0);
        trial.feed(&inputs);
        for (group, value, time) in grouped(&inputs) {
            now = time.max(now);
            for start in
                (0..=time).step_by(advance as usize).filter(|start| time < start + size && now < start + size + GRACE)
            {
                groups.entry((group.clone(), vec![start])).or_default().push(value);
            }
        }
        check_changes_and_finals(trial, summaries(groups));
    });
}

fn check_changes_and_finals(trial: &mut Trial, expected: Table) {
    assert_eq!(trial.server.table("CHANGES"), expected);
    trial.feed(&closing_rows());
    assert_eq!(trial.server.outputs("FINALS").len(), expected.len(), "each window is final once");
    assert_eq!(trial.server.table("FINALS"), expected);
}

#[test]
fn tumbling_windows_match_the_model() {
    check_time_windows("TUMBLING (SIZE 10 SECONDS", 10_000, 10_000);
}

#[test]
fn hopping_windows_match_the_model() {
    check_time_windows("HOPPING (SIZE 10 SECONDS, ADVANCE BY 3 SECONDS", 10_000, 3_000);
}

#[test]
fn session_windows_match_the_model() {
    const GAP: i64 = 6_000;
    const GRACE: i64 = 12_000;
    let query = |name, emit| {
        format!(
            "CREATE TABLE {name} AS SELECT {SUMMARY} FROM s WINDOW SESSION (6 SECONDS, GRACE PERIOD 12 SECONDS) GROUP BY g EMIT {emit};"
        )
    };
    for_each_trial(&(declare("STREAM", "s") + &query("changes", "CHANGES") + &query("finals", "FINAL")), |trial| {
        let (inputs, mut groups, mut now) = (trial.inputs(&["s"], 300, disorder(trial)), Groups::new(), 0);
        trial.feed(&inputs);
        for (group, value, time) in grouped(&inputs) {
            now = time.max(now);
            let is_open = |end: i64| end + GAP + GRACE >= now;
            let touches = |(other, bounds): &(String, Vec<i64>)| {
                *other == group && is_open(bounds[0]) && (bounds[1] - GAP..=bounds[0] + GAP).contains(&time)
            };
            let touched: Vec<_> = groups.extract_if(.., |key, _| touches(key)).collect();
            let (end, start) = touched
                .iter()
                .fold((time, time), |(end, start), ((_, bounds), _)| (end.max(bounds[0]), start.min(bounds[1])));
            if is_open(end) {
                groups.insert(
                    (group, vec![end, start]),
                    touched.into_iter().flat_map(|(_, rows)| rows).chain([value]).collect(),
                );
            }
        }
        check_changes_and_finals(trial, summaries(groups));
    });
}

#[test]
fn sliding_windows_match_the_model() {
    const SIZE: i64 = 20_000;
    const GRACE: i64 = 5_000;
    let query = |name, emit| {
        format!(
            "CREATE TABLE {name} AS SELECT {SUMMARY} FROM s WINDOW SLIDING (SIZE 20 SECONDS, GRACE PERIOD 5 SECONDS) GROUP BY g EMIT {emit};"
        )
    };
    for_each_trial(&(declare("STREAM", "s") + &query("changes", "CHANGES") + &query("finals", "FINAL")), |trial| {
        let (inputs, mut groups, mut now) = (trial.inputs(&["s"], 300, disorder(trial)), Groups::new(), 0);
        trial.feed(&inputs);
        let mut seen = Vec::new();
        for (group, value, time) in grouped(&inputs) {
            now = time.max(now);
            seen.push((group.clone(), value, time));
            // Every window that is still open is computed anew: one ends at each row, and one starts after it.
            let rows = || seen.iter().filter(|row| row.0 == group);
            let starts = rows().flat_map(|&(_, _, time)| [(time - SIZE).max(0), time + 1]);
            for start in starts.filter(|start| now <= start + SIZE + GRACE) {
                let values =
                    Vec::from_iter(rows().filter(|row| (start..=start + SIZE).contains(&row.2)).map(|row| row.1));
                groups.extend((!values.is_empty()).then(|| ((group.clone(), vec![start]), values)));
            }
        }
        check_changes_and_finals(trial, summaries(groups));
    });
}

#[test]
fn calendar_windows_follow_their_zone() {
    const HOUR: i64 = 3_600_000;
    /// Midnight in Berlin before 28 March 2026. On the 29th, the clocks go forward.
    const SATURDAY: i64 = 1_774_652_400_000;
    let query = |name, emit| {
        format!(
            "CREATE TABLE {name} AS SELECT {SUMMARY} FROM s
             WINDOW TUMBLING (SIZE 1 DAY, TIME ZONE 'Europe/Berlin', GRACE PERIOD 2 HOURS) GROUP BY g EMIT {emit};"
        )
    };
    for_each_trial(&(declare("STREAM", "s") + &query("changes", "CHANGES") + &query("finals", "FINAL")), |trial| {
        let (mut inputs, mut groups, mut now) = (trial.inputs(&["s"], 300, disorder(trial)), Groups::new(), 0);
        inputs.iter_mut().for_each(|input| input.time = SATURDAY + input.time * 1_000);
        trial.feed(&inputs);
        let midnights = [0, 24, 47, 71, 95].map(|hours| SATURDAY + hours * HOUR);
        for (group, value, time) in grouped(&inputs) {
            now = time.max(now);
            for day in midnights.windows(2).filter(|day| (day[0]..day[1]).contains(&time) && now < day[1] + 2 * HOUR) {
                groups.entry((group.clone(), vec![day[0]])).or_default().push(value);
            }
        }
        check_changes_and_finals(trial, summaries(groups));
    });
}

#[test]
fn coalescing_writes_fewer_updates_and_the_same_table() {
    let query = |name| format!("CREATE TABLE {name} AS SELECT {SUMMARY} FROM s GROUP BY g;");
    let script =
        declare("STREAM", "s") + &query("every") + "SET 'cache.max.bytes.buffering'='1000000';" + &query("few");
    for_each_trial(&script, |trial| {
        let inputs = trial.inputs(&["s"], 300, 0);
        trial.feed(&inputs);
        assert_eq!(trial.server.table("FEW"), trial.server.table("EVERY"));
        assert_eq!(trial.server.outputs("EVERY").len(), grouped(&inputs).count());
        assert!(trial.server.outputs("FEW").len() < grouped(&inputs).count() / 2);
    });
}

#[test]
fn coalescing_skips_a_session_that_comes_and_goes_within_a_transaction() {
    let query = |name| {
        format!(
            "CREATE TABLE {name} AS SELECT {SUMMARY} FROM s WINDOW SESSION (6 SECONDS) GROUP BY g HAVING COUNT(*) % 5 > 0;"
        )
    };
    let script = [
        declare("STREAM", "s"),
        query("every"),
        "SET 'cache.max.bytes.buffering'='1000000';".to_owned() + &query("few"),
        "SET 'processing.guarantee'='at_least_once';".to_owned() + &query("repeatable"),
    ];
    for_each_trial(&script.concat(), |trial| {
        let inputs = trial.inputs(&["s"], 300, 4_000);
        trial.feed(&inputs);
        let deletes = |table| {
            let deletes = trial.server.outputs(table).into_iter().filter(|row| row.value.is_null());
            BTreeSet::from_iter(deletes.map(|row| (row.key.to_string(), row.window)))
        };
        assert_eq!(trial.server.table("FEW"), trial.server.table("EVERY"));
        assert_eq!(trial.server.table("REPEATABLE"), trial.server.table("EVERY"));
        assert!(deletes("FEW").len() < deletes("EVERY").len());
        if trial.partitions == 1 {
            let kept = trial.server.table("EVERY");
            let gone = |table| Vec::from_iter(deletes(table).into_iter().filter(|key| !kept.contains_key(key)));
            assert_eq!(gone("REPEATABLE"), gone("EVERY"));
        }
    });
}
