//! Rolling frames, and `STATE_TTL` for `OVER`, against naive models.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use crate::harness::*;

fn keyed_rows(inputs: &[Input]) -> Vec<&Input> {
    inputs.iter().filter(|row| !row.value.is_null() && !row.key.is_null()).collect()
}

/// Its aggregates take rows back in each way that there is: by a sum, by a tally, and not at all.
fn query(name: &str, with: &str, over: &str) -> String {
    format!("CREATE STREAM {name} {with} AS SELECT k, ROWTIME AS t, SUM(v) OVER ({over}) AS total, MAX(v) OVER ({over}) AS high,
             COUNT(DISTINCT g) FILTER (WHERE v > 20) OVER ({over}) AS groups, TOPK(v, 2) OVER ({over}) AS top
         FROM s WHERE k IS NOT NULL;")
}

fn result(row: &Input, frame: &[&Input]) -> (Json, Json) {
    let mut values = Vec::from_iter(frame.iter().filter_map(|row| row.value["V"].as_i64()));
    values.sort_by(|a, b| b.cmp(a));
    let groups =
        frame.iter().filter(|row| row.value["V"].as_i64() > Some(20)).filter_map(|row| row.value["G"].as_i64());
    let (groups, top) = (BTreeSet::from_iter(groups).len(), &values[..values.len().min(2)]);
    (
        row.key.clone(),
        json!({"T": row.time, "TOTAL": values.iter().sum::<i64>(), "HIGH": values.first(), "GROUPS": groups, "TOP": top}),
    )
}

/// `frame` gets the rows so far that `are_together` with a row, which is the last of them.
fn model<'i>(
    rows: &[&'i Input],
    are_together: fn(&Input, &Input) -> bool,
    frame: impl Fn(Vec<&'i Input>) -> Vec<&'i Input>,
) -> Vec<String> {
    let so_far = |position: usize| {
        rows[..=position].iter().copied().filter(|other| are_together(other, rows[position])).collect()
    };
    sorted((0..rows.len()).map(|position| result(rows[position], &frame(so_far(position)))))
}

fn last_seconds(seconds: i64) -> impl Fn(Vec<&Input>) -> Vec<&Input> {
    move |rows| {
        let time = rows[rows.len() - 1].time;
        rows.into_iter().filter(|other| (time - seconds * 1000..=time).contains(&other.time)).collect()
    }
}

#[test]
fn frames_of_rows_and_of_time_match_the_model() {
    let script = declare("STREAM", "s")
        + &query("by_rows", "", "PARTITION BY k ORDER BY ROWTIME ROWS 3 PRECEDING")
        + &query(
            "by_time",
            "",
            "PARTITION BY k ORDER BY ROWTIME RANGE BETWEEN INTERVAL '40' SECOND PRECEDING AND CURRENT ROW",
        );
    for_each_new_trial(&script, |trial| {
        let inputs = trial.inputs(&["s"], 600, 55_000);
        trial.feed(&inputs);
        let (rows, same_key) = (keyed_rows(&inputs), |a: &Input, b: &Input| a.key == b.key);
        assert_eq!(
            trial.server.stream("BY_ROWS"),
            model(&rows, same_key, |rows| rows[rows.len().saturating_sub(4)..].to_vec())
        );
        assert_eq!(trial.server.stream("BY_TIME"), model(&rows, same_key, last_seconds(40)));
    });
}

#[test]
fn rows_from_several_partitions_meet_in_order_and_idle_partitions_start_anew() {
    const TTL: i64 = 9_000;
    let script = declare("STREAM", "s")
        + &query("by_group", "", "PARTITION BY g ORDER BY ROWTIME RANGE INTERVAL '30' SECOND PRECEDING")
        + &query("forgetful", "WITH (STATE_TTL='9 SECONDS')", "PARTITION BY g")
        + &query("both", "WITH (STATE_TTL='9 SECONDS')", "PARTITION BY g ROWS 2 PRECEDING");
    for_each_new_trial(&script, |trial| {
        let inputs = trial.inputs(&["s"], 300, 0);
        trial.feed(&inputs);
        let (rows, same_group) = (keyed_rows(&inputs), |a: &Input, b: &Input| a.value["G"] == b.value["G"]);
        assert_eq!(trial.server.stream("BY_GROUP"), model(&rows, same_group, last_seconds(30)));
        let since_silence = |rows: &[&Input]| {
            rows.windows(2).rposition(|pair| pair[1].time - pair[0].time >= TTL).map_or(0, |before| before + 1)
        };
        assert_eq!(
            trial.server.stream("FORGETFUL"),
            model(&rows, same_group, |rows| rows[since_silence(&rows)..].to_vec())
        );
        assert_eq!(
            trial.server.stream("BOTH"),
            model(&rows, same_group, |rows| rows[since_silence(&rows).max(rows.len().saturating_sub(3))..].to_vec())
        );
    });
}

#[test]
fn a_row_whose_frame_is_gone_gets_nulls_and_is_counted() {
    let server = Server::new();
    server.run(&declare("STREAM", "s").replace("{P}", "1"));
    server.run("CREATE STREAM n AS SELECT k, COUNT(*) OVER (PARTITION BY k ORDER BY ROWTIME RANGE INTERVAL '5' MINUTE PRECEDING) AS n FROM s;");
    let input =
        |(key, minute): (i64, i64)| Input { topic: "s", key: json!(key), value: json!({}), time: minute * 60_000 };
    server.write_batch(&[(1, 0), (1, 10), (1, 4), (1, 5), (2, 2000), (1, 11)].map(input));
    let counts = Vec::from_iter(server.outputs("N").into_iter().map(|row| row.value["N"].as_i64()));
    assert_eq!(counts, [Some(1), Some(1), None, Some(3), Some(1), None]);
    assert_eq!(server.queries()[0].activity.skipped.iter().map(|(_, count)| count).sum::<u64>(), 2);
}
