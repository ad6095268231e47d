//! A table takes back exactly what it added, when its filters are replaced and when its expressions are volatile.

use std::collections::BTreeMap;

use rand::seq::IndexedRandom;
use serde_json::{Value as Json, json};

use crate::harness::*;

type Rule = fn(i64) -> bool;

const CONDITIONS: [(&str, Rule); 5] = [
    ("", |_| true),
    ("# > 3", |n| n > 3),
    ("# > 60", |n| n > 60),
    ("# % 2 = 0", |n| n % 2 == 0),
    ("is_small(#)", |n| n < 40),
];

fn clause(keyword: &str, condition: &str, operand: &str) -> String {
    if condition.is_empty() { String::new() } else { format!("{keyword} {}", condition.replace('#', operand)) }
}

/// Every row has a key, and each that is not a tombstone has a group and a value.
fn changes(trial: &mut Trial, count: i64) -> Vec<Input> {
    let mut inputs = trial.inputs(&["a"], count, 0);
    inputs.retain(|input| {
        !input.key.is_null() && ["G", "V"].iter().all(|name| input.value.get(name) != Some(&Json::Null))
    });
    inputs
}

fn delete_all(trial: &mut Trial) {
    trial.feed(&Vec::from_iter((0..12).map(|key| Input { topic: "a", key: json!(key), value: Json::Null, time: 0 })));
}

fn by_key(table: Table) -> BTreeMap<i64, Json> {
    table.into_iter().map(|((key, _), row)| (key.parse().unwrap(), row)).collect()
}

/// A pull query finds the keys and windows that the table's topic has.
#[track_caller]
fn assert_pull_agrees(trial: &Trial, table: &str, key: &str) {
    let mut keys = Vec::from_iter(trial.server.table(table).into_keys().map(|(key, _)| key));
    keys.sort();
    assert_eq!(trial.server.pull(&format!("SELECT {key} FROM {table};")), keys, "{table}");
}

#[test]
fn a_row_is_judged_by_the_where_that_it_last_met() {
    let script = declare("TABLE", "a") + "CREATE FUNCTION is_small(n BIGINT) RETURNS BOOLEAN RETURN n < 40;";
    for_each_new_trial(&script, |trial| {
        let mut passed = BTreeMap::new();
        for _ in 0..5 {
            let (condition, holds) = CONDITIONS.choose(&mut trial.random).unwrap();
            let filter = clause("WHERE", condition, "v");
            trial.server.run(&format!(
                "CREATE OR REPLACE TABLE chosen AS SELECT * FROM a {filter};
                 CREATE OR REPLACE TABLE totals AS SELECT g, COUNT(*) AS n, SUM(v) AS total, MAX(v) AS high FROM a {filter} GROUP BY g;"
            ));
            let inputs = changes(trial, 25);
            trial.feed(&inputs);
            for input in inputs {
                passed.remove(&input.key.as_i64().unwrap());
                passed.extend(
                    input.value["V"].as_i64().is_some_and(holds).then(|| (input.key.as_i64().unwrap(), input.value)),
                );
            }
            assert_eq!(by_key(trial.server.table("CHOSEN")), passed, "{filter}");
            assert_pull_agrees(trial, "CHOSEN", "k");
            let totals = by_key(trial.server.table("TOTALS"));
            assert!(passed.values().all(|row| totals.contains_key(&row["G"].as_i64().unwrap())));
            for (group, row) in totals {
                let values = || passed.values().filter(|row| row["G"] == group).filter_map(|row| row["V"].as_i64());
                assert_eq!(
                    row,
                    json!({"N": values().count(), "TOTAL": values().sum::<i64>(), "HIGH": values().max()}),
                    "{filter}"
                );
            }
        }
    });
}

#[test]
fn a_group_is_judged_by_the_having_that_it_last_met() {
    let script = declare("STREAM", "a") + "CREATE FUNCTION is_small(n BIGINT) RETURNS BOOLEAN RETURN n < 40;";
    for_each_new_trial(&script, |trial| {
        let (mut sums, mut passed) = (BTreeMap::new(), BTreeMap::new());
        for _ in 0..5 {
            let (condition, holds) = CONDITIONS.choose(&mut trial.random).unwrap();
            let filter = clause("HAVING", condition, "SUM(v) % 100");
            trial
                .server
                .run(&format!("CREATE OR REPLACE TABLE sums AS SELECT k, SUM(v) AS total FROM a GROUP BY k {filter};"));
            let inputs = changes(trial, 25);
            trial.feed(&inputs);
            for (key, value) in inputs.iter().filter_map(|input| input.key.as_i64().zip(input.value["V"].as_i64())) {
                let total = *sums.entry(key).and_modify(|sum| *sum += value).or_insert(value);
                passed.remove(&key);
                passed.extend(holds(total % 100).then(|| (key, json!({"TOTAL": total}))));
            }
            assert_eq!(by_key(trial.server.table("SUMS")), passed, "{filter}");
            assert_pull_agrees(trial, "SUMS", "k");
        }
    });
}

#[test]
fn volatile_filters_groups_and_arguments_leave_nothing_behind() {
    const SUMMARY: &str = "COUNT(*) AS n, SUM(v) AS total, COLLECT_LIST(k) AS keys, COLLECT_LIST(RANDOM()) AS draws, SUM(RANDOM()) AS drawn";
    let script = declare("TABLE", "a")
        + &format!(
            "CREATE FUNCTION lucky(v INT) RETURNS BOOLEAN RETURN v > 70 OR RANDOM() < 0.5;
             CREATE TABLE chosen AS SELECT * FROM a WHERE lucky(v);
             CREATE TABLE filtered AS SELECT g, {SUMMARY} FROM a WHERE v > 70 OR RANDOM() < 0.5 GROUP BY g;
             CREATE TABLE scattered AS SELECT CAST(RANDOM() * 4 AS INT) AS lot, {SUMMARY} FROM a GROUP BY CAST(RANDOM() * 4 AS INT);
             CREATE TABLE joined AS SELECT l.g, COUNT(*) AS n, COLLECT_LIST(RANDOM()) AS draws FROM a l JOIN chosen r ON l.k = r.k GROUP BY l.g;
             CREATE TABLE ranked AS SELECT CAST(RANDOM() * 2 AS INT) AS lot, k AS id FROM a
               QUALIFY ROW_NUMBER() OVER (PARTITION BY CAST(RANDOM() * 2 AS INT) ORDER BY k) <= 12;"
        );
    for_each_new_trial(&script, |trial| {
        let inputs = changes(trial, 200);
        trial.feed(&inputs);
        let rows = final_rows(&inputs, "a");
        let is_among = |keys: &[i64]| rows.iter().all(|(key, row)| keys.contains(key) || row["V"].as_i64() <= Some(70));

        let chosen = by_key(trial.server.table("CHOSEN"));
        assert!(chosen.iter().all(|(key, row)| rows.get(key) == Some(row)), "{chosen:?}");
        assert!(is_among(&Vec::from_iter(chosen.keys().copied())));
        assert_pull_agrees(trial, "CHOSEN", "k");
        let joined = trial.server.table("JOINED");
        assert!(joined.values().all(|group| group["N"] == group["DRAWS"].as_array().unwrap().len()), "{joined:?}");
        assert_eq!(joined.values().filter_map(|group| group["N"].as_u64()).sum::<u64>(), chosen.len() as u64);

        let counted = |table: &str| {
            let mut all = Vec::new();
            for group in trial.server.table(table).values() {
                let keys: Vec<i64> = serde_json::from_value(group["KEYS"].clone()).unwrap();
                let total: i64 = keys.iter().map(|key| rows[key]["V"].as_i64().unwrap()).sum();
                assert_eq!((&group["N"], &group["TOTAL"]), (&json!(keys.len()), &json!(total)), "{table}");
                assert_eq!(group["DRAWS"].as_array().unwrap().len(), keys.len(), "{table}");
                all.extend(keys);
            }
            all.sort();
            assert!(all.is_sorted_by(|a, b| a < b), "{table} counts a row twice: {all:?}");
            all
        };
        assert!(is_among(&counted("FILTERED")));
        assert!(counted("SCATTERED").iter().eq(rows.keys()));
        let mut ranked = Vec::from_iter(trial.server.table("RANKED").values().filter_map(|row| row["ID"].as_i64()));
        ranked.sort();
        assert!(ranked.iter().eq(rows.keys()), "{ranked:?}");

        delete_all(trial);
        for group in ["FILTERED", "SCATTERED"].into_iter().flat_map(|table| trial.server.table(table).into_values()) {
            assert_eq!(group, json!({"N": 0, "TOTAL": 0, "KEYS": [], "DRAWS": [], "DRAWN": 0.0}));
        }
        assert_eq!((trial.server.table("CHOSEN"), trial.server.table("RANKED")), Default::default());
    });
}

#[test]
fn windows_under_volatile_expressions_are_taken_back() {
    let windows = ["TUMBLING (SIZE 20 SECONDS)", "SESSION (6 SECONDS)", "SLIDING (SIZE 5 SECONDS)"];
    let queries = windows.iter().zip(0..).map(|(window, number)| {
        format!(
            "CREATE TABLE every{number} AS SELECT g, COUNT(*) AS n FROM a WINDOW {window} GROUP BY g;
             CREATE TABLE some{number} AS SELECT g, COUNT(*) AS n FROM a WINDOW {window} GROUP BY g HAVING RANDOM() < 0.5;"
        )
    });
    let regroupings = "CREATE TABLE whole AS SELECT g, COUNT(*) AS n, COLLECT_LIST(RANDOM()) AS draws FROM every0 GROUP BY g;
         CREATE TABLE minutes AS SELECT g, COUNT(*) AS n, COLLECT_LIST(RANDOM()) AS draws FROM every0 WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY g;";
    for_each_new_trial(&(declare("STREAM", "a") + &queries.collect::<String>() + regroupings), |trial| {
        let inputs = changes(trial, 200);
        trial.feed(&inputs);
        for number in 0..windows.len() {
            let (every, some) =
                (trial.server.table(&format!("EVERY{number}")), trial.server.table(&format!("SOME{number}")));
            assert!(!some.is_empty() && some.iter().all(|(window, row)| every.get(window) == Some(row)), "{some:?}");
            assert_pull_agrees(trial, &format!("SOME{number}"), "g");
        }
        for table in ["WHOLE", "MINUTES"].map(|table| trial.server.table(table)) {
            assert!(table.values().all(|group| group["N"] == group["DRAWS"].as_array().unwrap().len()), "{table:?}");
            let count: u64 = table.values().filter_map(|group| group["N"].as_u64()).sum();
            assert_eq!(count, trial.server.table("EVERY0").len() as u64);
        }
    });
}
