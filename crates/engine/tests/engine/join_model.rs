//! Joins against naive models, on random out-of-order input with nulls, deletes and restarts.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use crate::harness::*;

/// Each kind of join, and whether it keeps the left and the right rows that have no partner.
const KINDS: [(&str, bool, bool); 4] =
    [("INNER", false, false), ("LEFT", true, false), ("RIGHT", false, true), ("FULL", true, true)];

fn pair(left: Option<&Json>, right: Option<&Json>) -> Json {
    json!({"L": left.map(|row| &row["V"]), "R": right.map(|row| &row["V"])})
}

fn sorted(rows: impl IntoIterator<Item = (Json, Json)>) -> Vec<String> {
    let mut rows: Vec<String> = rows.into_iter().map(|(key, value)| format!("{key} {value}")).collect();
    rows.sort();
    rows
}

fn stream_rows(trial: &Trial, name: &str) -> Vec<String> {
    sorted(trial.server.outputs(name).into_iter().map(|row| (row.key, row.value)))
}

#[test]
fn stream_stream_joins_match_the_model() {
    let query = |(kind, ..): (&str, bool, bool)| {
        let key = if kind == "FULL" { "ROWKEY AS g" } else { "a.g" };
        format!(
            "CREATE STREAM {kind}_join AS SELECT {key}, a.v AS l, b.v AS r FROM a {kind} JOIN b
             WITHIN (3 SECONDS, 8 SECONDS) GRACE PERIOD 30 SECONDS ON a.g = b.k;"
        )
    };
    for_each_trial(&(declare("STREAM", "a") + &declare("STREAM", "b") + &KINDS.map(query).concat()), |trial| {
        let mut inputs = trial.inputs(&["a", "b"], 300, 15_000);
        // A late pair for each key makes every earlier row give up waiting.
        let closing =
            |key| ["a", "b"].map(|topic| Input { topic, key: json!(key), value: json!({"G": key}), time: 10_000_000 });
        inputs.extend((0..12).flat_map(closing));
        trial.feed(&inputs);

        let rows_of = |topic| inputs.iter().filter(move |input| input.topic == topic && !input.value.is_null());
        let meet = |a: &Input, b: &Input| {
            !b.key.is_null() && a.value["G"] == b.key && (a.time - 3_000..=a.time + 8_000).contains(&b.time)
        };
        for (kind, keeps_left, keeps_right) in KINDS {
            let pairs = rows_of("a").flat_map(|a| {
                rows_of("b").filter(|b| meet(a, b)).map(|b| (b.key.clone(), pair(Some(&a.value), Some(&b.value))))
            });
            let left = rows_of("a").filter(|a| keeps_left && !rows_of("b").any(|b| meet(a, b)));
            let right = rows_of("b").filter(|b| keeps_right && !rows_of("a").any(|a| meet(a, b)));
            let left = left.map(|a| (a.value["G"].clone(), pair(Some(&a.value), None)));
            let right = right.map(|b| (b.key.clone(), pair(None, Some(&b.value))));
            assert_eq!(stream_rows(trial, &format!("{kind}_JOIN")), sorted(pairs.chain(left).chain(right)), "{kind}");
        }
    });
}

#[test]
fn a_stream_joins_itself() {
    let query =
        "CREATE STREAM pairs AS SELECT x.k, x.v AS l, y.v AS r FROM a x JOIN a y WITHIN 9 SECONDS ON x.k = y.g;";
    for_each_trial(&(declare("STREAM", "a") + query), |trial| {
        let inputs = trial.inputs(&["a"], 200, 15_000);
        trial.feed(&inputs);
        let meet = |x: &Input, y: &Input| {
            !x.key.is_null() && !x.value.is_null() && x.key == y.value["G"] && (x.time - y.time).abs() <= 9_000
        };
        let pairs = inputs.iter().flat_map(|x| {
            inputs.iter().filter(|y| meet(x, y)).map(|y| (x.key.clone(), pair(Some(&x.value), Some(&y.value))))
        });
        assert_eq!(stream_rows(trial, "PAIRS"), sorted(pairs));
    });
}

#[test]
fn stream_table_joins_see_the_table_as_it_was() {
    let query = |(kind, ..): &(&str, bool, bool)| {
        format!("CREATE STREAM {kind}_join AS SELECT a.k, a.v AS l, b.v AS r FROM a {kind} JOIN b ON a.k = b.k;")
    };
    for_each_trial(
        &(declare("STREAM", "a") + &declare("TABLE", "b") + &KINDS[..2].iter().map(query).collect::<String>()),
        |trial| {
            let inputs = trial.inputs(&["a", "b"], 300, 0);
            trial.feed(&inputs);
            for (kind, keeps_left, _) in &KINDS[..2] {
                let joined = |(position, a): (usize, &Input)| {
                    let partner = a.key.as_i64().and_then(|key| final_rows(&inputs[..position], "b").remove(&key));
                    let has_result = a.topic == "a" && !a.value.is_null() && (partner.is_some() || *keeps_left);
                    has_result.then(|| (a.key.clone(), pair(Some(&a.value), partner.as_ref())))
                };
                assert_eq!(
                    stream_rows(trial, &format!("{kind}_JOIN")),
                    sorted(inputs.iter().enumerate().filter_map(joined)),
                    "{kind}"
                );
            }
        },
    );
}

#[test]
fn table_table_joins_match_the_model() {
    let query = |(kind, ..): (&str, bool, bool)| {
        let key = if kind == "FULL" { "ROWKEY AS k" } else { "a.k" };
        format!("CREATE TABLE {kind}_join AS SELECT {key}, a.v AS l, b.v AS r FROM a {kind} JOIN b ON a.k = b.k;")
    };
    // Unequal partition counts, so that both tables are repartitioned.
    let script = declare("TABLE", "a") + &declare("TABLE", "b").replace("{P}", "3") + &KINDS.map(query).concat();
    for_each_trial(&script, |trial| {
        let inputs = trial.inputs(&["a", "b"], 200, 20_000);
        trial.feed(&inputs);
        let (left, right) = (final_rows(&inputs, "a"), final_rows(&inputs, "b"));
        for (kind, keeps_left, keeps_right) in KINDS {
            let has_result =
                |key: &&i64| (left.contains_key(key) || keeps_right) && (right.contains_key(key) || keeps_left);
            let keys: BTreeSet<&i64> = left.keys().chain(right.keys()).filter(has_result).collect();
            let expected = keys.into_iter().map(|key| ((key.to_string(), vec![]), pair(left.get(key), right.get(key))));
            assert_eq!(trial.server.table(&format!("{kind}_JOIN")), expected.collect(), "{kind}");
        }
    });
}

#[test]
fn foreign_key_joins_match_the_model() {
    let query = |(kind, ..): &(&str, bool, bool)| {
        format!("CREATE TABLE {kind}_join AS SELECT a.k, a.v AS l, b.v AS r FROM a {kind} JOIN b ON a.g = b.k;")
    };
    for_each_trial(
        &(declare("TABLE", "a") + &declare("TABLE", "b") + &KINDS[..2].iter().map(query).collect::<String>()),
        |trial| {
            let inputs = trial.inputs(&["a", "a", "b"], 300, 20_000);
            trial.feed(&inputs);
            let right = final_rows(&inputs, "b");
            for (kind, keeps_left, _) in &KINDS[..2] {
                let joined = |(key, row): (i64, Json)| {
                    let partner = row["G"].as_i64().and_then(|key| right.get(&key));
                    (partner.is_some() || *keeps_left).then(|| ((key.to_string(), vec![]), pair(Some(&row), partner)))
                };
                assert_eq!(
                    trial.server.table(&format!("{kind}_JOIN")),
                    final_rows(&inputs, "a").into_iter().filter_map(joined).collect(),
                    "{kind}"
                );
            }
        },
    );
}
