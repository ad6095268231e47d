//! Joins with versions, windows and rules, and a table's every change, against naive models.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use crate::harness::*;

fn rows_of<'a>(inputs: &'a [Input], topic: &'a str) -> impl Iterator<Item = &'a Input> {
    inputs.iter().filter(move |row| row.topic == topic && !row.value.is_null())
}

#[test]
fn a_row_meets_the_version_that_it_asks_for() {
    let query = "CREATE STREAM j AS SELECT a.k, a.v AS l, t.v AS r
                 FROM a LEFT JOIN b FOR SYSTEM_TIME AS OF a.ROWTIME - 5000 AS t ON a.k = t.k;";
    for_each_new_trial(&(declare("STREAM", "a") + &declare("TABLE", "b") + query), |trial| {
        // Three days, so that old versions are forgotten on the way. Then rows that are hours late.
        let mut inputs = trial.inputs(&["a", "b"], 250, 0);
        inputs.iter_mut().for_each(|row| row.time *= 1000);
        trial.feed(&inputs);
        let end = inputs.iter().map(|row| row.time).max().unwrap();
        let late = Vec::from_iter((0..24).map(|hour| Input {
            topic: "a",
            key: json!(hour % 12),
            value: json!({"V": hour}),
            time: end - hour * 3_600_000,
        }));
        trial.feed(&late);
        let joined = |a: &Input| {
            let versions = inputs
                .iter()
                .filter(|b| b.topic == "b" && !b.key.is_null() && b.key == a.key && b.time <= a.time - 5000);
            (a.key.clone(), json!({"L": a.value["V"], "R": versions.max_by_key(|b| b.time).map(|b| &b.value["V"])}))
        };
        assert_eq!(trial.server.stream("J"), sorted(rows_of(&inputs, "a").chain(&late).map(joined)));
    });
}

#[test]
fn windowed_tables_join_each_other_and_their_rows() {
    let counts = |name| {
        format!(
            "CREATE TABLE {name}_counts AS SELECT g, COUNT(*) AS n FROM {name} WINDOW TUMBLING (SIZE 20 SECONDS) GROUP BY g;"
        )
    };
    let script = declare("STREAM", "a")
        + &declare("STREAM", "b")
        + &counts("a")
        + &counts("b")
        + "
        CREATE TABLE both_counts AS SELECT x.g AS g, x.n AS l, y.n AS r FROM a_counts x LEFT JOIN b_counts y ON x.g = y.g;
        CREATE TABLE finals AS SELECT g, COUNT(*) AS n FROM a WINDOW TUMBLING (SIZE 20 SECONDS) GROUP BY g EMIT FINAL;
        CREATE STREAM shares AS SELECT a.g, a.v, w.n FROM a JOIN CHANGES(finals) w WITHIN 20 SECONDS
          ON a.g = w.g AND a.ROWTIME >= w.WINDOWSTART AND a.ROWTIME < w.WINDOWEND;";
    for_each_new_trial(&script, |trial| {
        let inputs = trial.inputs(&["a", "b"], 200, 0);
        trial.feed(&inputs);
        let group = |row: &Input| row.value["G"].as_i64().map(|g| (g, row.time / 20_000 * 20_000));
        let counts = |topic| {
            let mut counts = BTreeMap::new();
            rows_of(&inputs, topic).filter_map(group).for_each(|group| *counts.entry(group).or_insert(0) += 1);
            counts
        };
        let (left, right) = (counts("a"), counts("b"));
        let pairs =
            left.iter().map(|(&(g, start), n)| (g.to_string(), start, json!({"L": n, "R": right.get(&(g, start))})));
        let found = trial.server.table("BOTH_COUNTS").into_iter().map(|((g, window), value)| (g, window[0], value));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(pairs));
        for g in 0..6 {
            let pulled = trial.server.pull(&format!("SELECT l FROM both_counts WHERE g = {g};"));
            assert_eq!(pulled.len(), left.keys().filter(|group| group.0 == g).count());
        }

        let closed =
            Vec::from_iter(trial.server.table("FINALS").into_keys().map(|(g, window)| (g.parse().unwrap(), window[0])));
        let share = |row: &Input| {
            group(row)
                .filter(|group| closed.contains(group))
                .map(|group| (json!(group.0), json!({"V": row.value["V"], "N": left[&group]})))
        };
        assert!(!closed.is_empty());
        assert_eq!(trial.server.stream("SHARES"), sorted(rows_of(&inputs, "a").filter_map(share)));
    });
}

#[test]
fn a_global_table_is_joined_on_any_condition() {
    let script = declare("STREAM", "a") + &declare("TABLE", "b").replace("TABLE", "GLOBAL TABLE");
    for_each_new_trial(&script, |trial| {
        let (rules, inputs) = (trial.inputs(&["b"], 40, 0), trial.inputs(&["a"], 100, 0));
        trial.feed(&rules);
        trial.server.run("CREATE STREAM j AS SELECT a.k, a.v AS l, b.v AS r FROM a LEFT JOIN b ON a.v < b.v;");
        trial.feed(&inputs);
        let rules = final_rows(&rules, "b");
        let joined = |a: &Input| {
            let above =
                |rule: &&Json| a.value["V"].as_i64().zip(rule.as_i64()).is_some_and(|(value, rule)| value < rule);
            let mut partners = Vec::from_iter(rules.values().map(|rule| &rule["V"]).filter(above));
            partners.resize(partners.len().max(1), &Json::Null);
            Vec::from_iter(partners.into_iter().map(|rule| (a.key.clone(), json!({"L": a.value["V"], "R": rule}))))
        };
        assert_eq!(trial.server.stream("J"), sorted(rows_of(&inputs, "a").flat_map(joined)));
    });
}

#[test]
fn all_changes_has_deletes_and_the_row_before() {
    let query = "CREATE STREAM c AS SELECT k, ROWCHANGE AS how, ROWBEFORE->v AS was, v FROM ALL_CHANGES(t);";
    for_each_new_trial(&(declare("TABLE", "t") + query), |trial| {
        let inputs = trial.inputs(&["t"], 150, 0);
        trial.feed(&inputs);
        let change = |(position, row): (usize, &Input)| {
            let before = final_rows(&inputs[..position], "t").remove(&row.key.as_i64()?);
            let how = match (&before, row.value.is_null()) {
                (None, true) => return None,
                (None, false) => "INSERT",
                (Some(_), false) => "UPDATE",
                (Some(_), true) => "DELETE",
            };
            Some((row.key.clone(), json!({"HOW": how, "WAS": before.unwrap_or_default()["V"], "V": row.value["V"]})))
        };
        assert_eq!(trial.server.stream("C"), sorted(inputs.iter().enumerate().filter_map(change)));
    });
}
