//! Top-N against naive models, on random out-of-order input with nulls, deletes and restarts.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::harness::*;

/// For each group and window, its rows in order of arrival: what they are ranked by, and what is selected.
type Boards<O> = BTreeMap<(i64, Vec<i64>), Vec<(O, Json)>>;

fn ranks<O: Ord>(boards: Boards<O>, limit: usize) -> Table {
    let mut table = Table::new();
    for ((group, window), mut rows) in boards {
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        for (rank, (_, row)) in (1..).zip(rows).take(limit) {
            table.insert((json!({"G": group, "PLACE": rank}).to_string(), window.clone()), row);
        }
    }
    table
}

/// Highest first, and nulls last.
fn descending(value: &Json) -> Reverse<Option<i64>> {
    Reverse(value.as_i64())
}

fn grouped(inputs: &[Input]) -> impl Iterator<Item = (i64, &Input)> {
    inputs.iter().filter_map(|input| Some((input.value["G"].as_i64()?, input)))
}

#[track_caller]
fn assert_no_repeats(outputs: Vec<Output>) {
    let mut present = BTreeMap::new();
    for row in outputs {
        let before = present.insert((row.key.to_string(), row.window.clone()), row.value.clone());
        assert_ne!(before.unwrap_or_default(), row.value, "{row:?} changes nothing");
    }
}

#[test]
fn the_first_rows_of_a_stream_match_the_model() {
    let queries = "CREATE TABLE top AS SELECT g, ROW_NUMBER() OVER (PARTITION BY g ORDER BY v DESC, ROWTIME) AS place,
                     v, ROWTIME AS t FROM s QUALIFY place <= 4;
                   CREATE TABLE first AS SELECT k, v, ROWTIME AS t FROM s
                     QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v / 20) = 1;";
    for_each_trial(&(declare("STREAM", "s") + queries), |trial| {
        let (inputs, mut boards, mut firsts) = (trial.inputs(&["s"], 300, 20_000), Boards::new(), BTreeMap::new());
        trial.feed(&inputs);
        let selected = |input: &Input| json!({"V": input.value["V"], "T": input.time});
        for (group, input) in grouped(&inputs) {
            boards
                .entry((group, vec![]))
                .or_default()
                .push(((descending(&input.value["V"]), input.time), selected(input)));
        }
        let expected = ranks(boards, 4);
        assert_eq!(trial.server.table("TOP"), expected);
        assert_no_repeats(trial.server.outputs("TOP"));
        let time_at = |place| expected[&(json!({"G": 2, "PLACE": place}).to_string(), vec![])]["T"].to_string();
        assert_eq!(trial.server.pull("SELECT t FROM top WHERE g = 2 AND place = 3;"), [time_at(3)]);
        assert_eq!(trial.server.pull("SELECT place FROM top WHERE g = 2 AND place > 2;"), ["3", "4"]);
        assert_eq!(trial.server.pull("SELECT place FROM top WHERE g = 2;"), ["1", "2", "3", "4"]);
        assert_eq!(trial.server.pull("SELECT g FROM top WHERE g >= 4;").len(), 8);
        assert_eq!(trial.server.pull("SELECT * FROM top;").len(), expected.len());

        // A key's rows arrive in one order, so here ties are decided.
        for input in inputs.iter().filter(|input| !input.key.is_null() && !input.value.is_null()) {
            let order = input.value["V"].as_i64().map_or(i64::MAX, |value| value / 20);
            let best = firsts.entry((input.key.to_string(), vec![])).or_insert((order, selected(input)));
            if order < best.0 {
                *best = (order, selected(input));
            }
        }
        assert_eq!(trial.server.table("FIRST"), firsts.into_iter().map(|(key, (_, row))| (key, row)).collect());
    });
}

#[test]
fn the_first_rows_of_a_table_move_up_as_in_the_model() {
    let query = "CREATE TABLE top AS SELECT g, ROW_NUMBER() OVER (PARTITION BY g ORDER BY v DESC, k) AS place, k, v
                   FROM a WHERE k <> 3 QUALIFY 3 > place;";
    for_each_trial(&(declare("TABLE", "a") + query), |trial| {
        let mut inputs = trial.inputs(&["a"], 400, 20_000);
        // Few groups, so that each has more rows than ranks.
        for group in inputs.iter_mut().filter_map(|input| input.value.get_mut("G")) {
            *group = group.as_i64().map(|group| group % 2).into();
        }
        for end in [100, 250, 400] {
            trial.feed(&inputs[end - end.min(150)..end]);
            let mut boards = Boards::new();
            for (key, row) in final_rows(&inputs[..end], "a").into_iter().filter(|&(key, _)| key != 3) {
                let Some(group) = row["G"].as_i64() else { continue };
                boards
                    .entry((group, vec![]))
                    .or_default()
                    .push((descending(&row["V"]), json!({"K": key, "V": row["V"]})));
            }
            let expected = ranks(boards, 2);
            assert_eq!(trial.server.table("TOP"), expected);
            assert_eq!(trial.server.pull("SELECT * FROM top;").len(), expected.len());
        }
        assert_no_repeats(trial.server.outputs("TOP"));
    });
}

#[test]
fn rows_are_ranked_where_they_are_if_their_key_is_among_the_groups_columns() {
    let query = "CREATE TABLE top AS SELECT g, k, v FROM s
                   QUALIFY ROW_NUMBER() OVER (PARTITION BY g, k ORDER BY v DESC) = 1;";
    for_each_trial(&(declare("STREAM", "s") + query), |trial| {
        let (inputs, mut highest) = (trial.inputs(&["s"], 300, 20_000), BTreeMap::new());
        trial.feed(&inputs);
        for (group, input) in grouped(&inputs) {
            let Some(key) = input.key.as_i64() else { continue };
            let best = highest.entry((group, key)).or_insert(None);
            *best = input.value["V"].as_i64().max(*best);
        }
        assert_eq!(trial.server.table("TOP").len(), highest.len());
        for ((group, key), value) in highest {
            let row = trial.server.pull(&format!("SELECT v FROM top WHERE g = {group} AND k = {key};"));
            assert_eq!(row, [json!(value).to_string()]);
        }
        let plan = &trial.server.queries()[0].plan;
        assert!(plan.contains("TOP") && !plan.contains("REPARTITION"), "{plan}");
    });
}

const WINDOW: &str = "WINDOW HOPPING (SIZE 20 SECONDS, ADVANCE BY 10 SECONDS, GRACE PERIOD 5 SECONDS)";

/// On several partitions the order of arrival is not fixed, so only there must the grace cover all disorder.
fn windowed_inputs(trial: &mut Trial) -> Vec<Input> {
    let inputs = trial.inputs(&["s"], 300, if trial.partitions == 1 { 25_000 } else { 4_000 });
    inputs.into_iter().filter(|input| !input.key.is_null() && !input.value["G"].is_null()).collect()
}

/// Each row, with the start of each of its windows that is open when it comes.
fn in_open_windows(inputs: &[Input]) -> Vec<(i64, i64, &Input)> {
    let (mut found, mut now) = (Vec::new(), 0);
    for (group, input) in grouped(inputs) {
        now = input.time.max(now);
        let is_open = |start: &i64| input.time < start + 20_000 && now < start + 25_000;
        found.extend((0..=input.time).step_by(10_000).filter(is_open).map(|start| (group, start, input)));
    }
    found
}

fn check_changes_and_finals(trial: &mut Trial, changes: &[&str], finals: &[&str], expected: Table) {
    changes.iter().for_each(|name| assert_eq!(trial.server.table(name), expected, "{name}"));
    let late = |(key, group)| Input { topic: "s", key: json!(key), value: json!({"G": group}), time: 10_000_000 };
    trial.feed(&Vec::from_iter((0..12).flat_map(|key| (0..6).map(move |group| (key, group))).map(late)));
    for name in finals {
        assert_eq!(trial.server.outputs(name).len(), expected.len(), "each rank of {name} is final once");
        assert_eq!(trial.server.table(name), expected, "{name}");
    }
}

#[test]
fn rows_are_ranked_in_each_window() {
    let query = |name, emit| {
        format!(
            "CREATE TABLE {name} AS SELECT g, ROW_NUMBER() OVER (PARTITION BY g ORDER BY v DESC, ROWTIME) AS place, v,
               ROWTIME - WINDOWSTART AS t FROM s {WINDOW} QUALIFY place <= 2 EMIT {emit};"
        )
    };
    for_each_trial(&(declare("STREAM", "s") + &query("changes", "CHANGES") + &query("finals", "FINAL")), |trial| {
        let (inputs, mut boards) = (windowed_inputs(trial), Boards::new());
        trial.feed(&inputs);
        for (group, start, input) in in_open_windows(&inputs) {
            let row = json!({"V": input.value["V"], "T": input.time - start});
            boards.entry((group, vec![start])).or_default().push(((descending(&input.value["V"]), input.time), row));
        }
        check_changes_and_finals(trial, &["CHANGES"], &["FINALS"], ranks(boards, 2));
    });
}

#[test]
fn windowed_aggregates_are_ranked_in_their_query_and_from_their_table() {
    let direct = |name, emit| {
        format!(
            "CREATE TABLE {name} AS SELECT g, ROW_NUMBER() OVER (PARTITION BY g ORDER BY SUM(v) DESC, k) AS place, k,
               SUM(v) AS total FROM s {WINDOW} GROUP BY g, k QUALIFY place <= 2 EMIT {emit};"
        )
    };
    let script = declare("STREAM", "s")
        + &direct("changes", "CHANGES")
        + &direct("finals", "FINAL")
        + &format!("CREATE TABLE sums AS SELECT g, k, SUM(v) AS total FROM s {WINDOW} GROUP BY g, k;")
        + "CREATE TABLE of_table AS SELECT g, ROW_NUMBER() OVER (PARTITION BY g, WINDOWSTART ORDER BY total DESC, k)
             AS place, k, total FROM sums QUALIFY place <= 2;"
        + &format!(
            "CREATE TABLE of_finals AS SELECT g, ROW_NUMBER() OVER (PARTITION BY g ORDER BY total DESC, k) AS place, k,
               total FROM (SELECT g, k, SUM(v) AS total FROM s {WINDOW} GROUP BY g, k EMIT FINAL) QUALIFY place <= 2;"
        );
    for_each_trial(&script, |trial| {
        let (inputs, mut sums, mut boards) = (windowed_inputs(trial), BTreeMap::new(), Boards::new());
        trial.feed(&inputs);
        for (group, start, input) in in_open_windows(&inputs) {
            *sums.entry((group, start, input.key.as_i64())).or_insert(0) += input.value["V"].as_i64().unwrap_or(0);
        }
        for ((group, start, key), total) in sums {
            boards.entry((group, vec![start])).or_default().push((Reverse(total), json!({"K": key, "TOTAL": total})));
        }
        let expected = ranks(boards, 2);
        check_changes_and_finals(trial, &["CHANGES", "OF_TABLE"], &["FINALS"], expected.clone());
        assert_eq!(trial.server.table("OF_FINALS"), expected);
    });
}

#[test]
fn rows_that_tie_share_a_rank() {
    let query = |name, function, source| {
        format!(
            "CREATE TABLE {name} AS SELECT g, {function}() OVER (PARTITION BY g ORDER BY v % 5 DESC) AS r, v % 5 AS v
             FROM {source} QUALIFY r <= 3;"
        )
    };
    let cases = [("S1", "RANK", "s"), ("S2", "DENSE_RANK", "s"), ("T1", "RANK", "t"), ("T2", "DENSE_RANK", "t")];
    let script = declare("STREAM", "s")
        + &declare("TABLE", "t")
        + &cases.map(|(name, function, source)| query(name, function, source)).concat();
    for_each_new_trial(&script, |trial| {
        let inputs = trial.inputs(&["s", "t"], 200, 0);
        trial.feed(&inputs);
        for (name, function, source) in cases {
            let rows = match source {
                "s" => Vec::from_iter(inputs.iter().filter(|row| row.topic == "s").map(|row| row.value.clone())),
                _ => final_rows(&inputs, "t").into_values().collect(),
            };
            let mut expected = Table::new();
            for group in 0..6 {
                let mut values = Vec::from_iter(
                    rows.iter().filter(|row| row["G"] == group).map(|row| Reverse(row["V"].as_i64().map(|v| v % 5))),
                );
                values.sort();
                for (position, value) in values.iter().enumerate() {
                    let mut ahead = Vec::from_iter(values.iter().filter(|other| *other < value));
                    ahead.dedup_by(|a, b| function == "DENSE_RANK" && a == b);
                    let key = (json!({"G": group, "ROW_NUMBER": position + 1}).to_string(), vec![]);
                    expected.extend((ahead.len() < 3).then(|| (key, json!({"R": ahead.len() + 1, "V": value.0}))));
                }
            }
            assert_eq!(trial.server.table(name), expected, "{name}");
            assert_eq!(trial.server.pull(&format!("SELECT * FROM {name};")).len(), expected.len());
        }
    });
}
