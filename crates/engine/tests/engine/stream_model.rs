//! De-duplication, running values, branches and unions against naive models.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use crate::harness::*;

fn rows(inputs: &[Input]) -> impl Iterator<Item = &Input> {
    inputs.iter().filter(|input| !input.value.is_null())
}

#[test]
fn deduplication_matches_the_model() {
    const WITHIN: i64 = 6_000;
    let query = |name, by, grace| {
        format!(
            "CREATE STREAM {name} AS SELECT k, ROWTIME AS t FROM s WHERE v > 5 DEDUPLICATE BY {by} WITHIN 6 SECONDS {grace};"
        )
    };
    let script = declare("STREAM", "s")
        + &query("by_key", "k", "GRACE PERIOD 1 HOUR")
        + &query("by_more", "k, g % 2", "GRACE PERIOD 1 HOUR")
        + &query("forgetful", "g", "");
    for_each_trial(&script, |trial| {
        let inputs = trial.inputs(&["s"], 400, 20_000);
        trial.feed(&inputs);
        let check = |name, by: fn(&Input) -> Vec<Option<i64>>, grace: i64| {
            let (mut last_seen, mut now, mut kept) = (BTreeMap::new(), 0, Vec::new());
            for input in inputs.iter().filter(|input| input.value["V"].as_i64() > Some(5)) {
                last_seen.retain(|_, last| now < *last + WITHIN + grace);
                now = input.time.max(now);
                let last: Option<i64> = last_seen.get(&by(input)).copied();
                last_seen.insert(by(input), last.unwrap_or(0).max(input.time));
                if by(input).contains(&None) || last.is_none_or(|last| (last - input.time).abs() > WITHIN) {
                    kept.push((input.key.clone(), json!({"T": input.time})));
                }
            }
            assert!(kept.len() < rows(&inputs).count() * 9 / 10, "the input has too few duplicates");
            assert_eq!(trial.server.stream(name), sorted(kept), "{name}");
        };
        check("BY_KEY", |input| vec![input.key.as_i64()], 3_600_000);
        check("BY_MORE", |input| vec![input.key.as_i64(), input.value["G"].as_i64().map(|g| g % 2)], 3_600_000);
        // Rows of one group come from several partitions, in no fixed order.
        if trial.partitions == 1 {
            check("FORGETFUL", |input| vec![input.value["G"].as_i64()], WITHIN);
        }
    });
}

#[test]
fn running_values_match_the_model() {
    let queries = "CREATE STREAM running AS SELECT k, SUM(v) OVER (PARTITION BY k) AS total,
                     LAG(v) OVER (PARTITION BY k) AS last, LAG(v, 3) OVER (PARTITION BY k, g) AS third,
                     COUNT(DISTINCT g) OVER (PARTITION BY k) AS groups, ROW_NUMBER() OVER (PARTITION BY k, g) AS n
                     FROM s WHERE k IS NOT NULL;
                   CREATE STREAM rises AS SELECT k, v FROM s WHERE k IS NOT NULL QUALIFY v > LAG(v) OVER (PARTITION BY k);
                   CREATE STREAM numbered AS SELECT k, COUNT(*) OVER () AS n FROM s WHERE k IS NOT NULL;";
    for_each_trial(&(declare("STREAM", "s") + queries), |trial| {
        let inputs = trial.inputs(&["s"], 400, 20_000);
        trial.feed(&inputs);
        let (inputs, mut running, mut rises) =
            (Vec::from_iter(rows(&inputs).filter(|row| !row.key.is_null())), vec![], vec![]);
        for (position, input) in inputs.iter().enumerate() {
            // The row itself comes first.
            let of_key =
                || inputs[..=position].iter().rev().filter(|other| other.key == input.key).map(|row| &row.value);
            let of_group = || of_key().filter(|other| other["G"] == input.value["G"]);
            let (value, last) = (input.value["V"].as_i64(), of_key().nth(1).and_then(|row| row["V"].as_i64()));
            let row = json!({
                "TOTAL": of_key().filter_map(|row| row["V"].as_i64()).sum::<i64>(),
                "LAST": last,
                "THIRD": of_group().nth(3).map(|row| &row["V"]),
                "GROUPS": BTreeSet::from_iter(of_key().filter_map(|row| row["G"].as_i64())).len(),
                "N": of_group().count(),
            });
            running.push((input.key.clone(), row));
            rises.extend((last.is_some() && value > last).then(|| (input.key.clone(), json!({"V": value}))));
        }
        assert_eq!(trial.server.stream("RUNNING"), sorted(running));
        assert_eq!(trial.server.stream("RISES"), sorted(rises));
        let numbers = trial.server.outputs("NUMBERED").into_iter().map(|row| row.value["N"].as_u64().unwrap() as usize);
        assert_eq!(BTreeSet::from_iter(numbers), (1..=inputs.len()).collect());
    });
}

#[test]
fn branches_match_the_model() {
    let branches = |taking, [a, b, c]: [&str; 3]| {
        [a, b, c].map(|name| declare("STREAM", name)).concat()
            + &format!(
                "INSERT {taking} WHEN v > 100 THEN INTO {a} WHEN g = 1 OR k = 2 THEN INTO {b} ELSE INTO {c}
                 SELECT k, g, v * 2 AS v FROM s WHERE ROWTIME >= 0;"
            )
    };
    let (firsts, alls) = (["FA", "FB", "FC"], ["AA", "AB", "AC"]);
    for_each_trial(&(declare("STREAM", "s") + &branches("FIRST", firsts) + &branches("ALL", alls)), |trial| {
        let inputs = trial.inputs(&["s"], 200, 20_000);
        trial.feed(&inputs);
        let (large, special) =
            (|row: &Input| row.value["V"].as_i64() > Some(50), |row: &Input| row.value["G"] == 1 || row.key == 2);
        let check = |name: &str, takes: &dyn Fn(&Input) -> bool| {
            let doubled = |row: &Input| json!({"G": row.value["G"], "V": row.value["V"].as_i64().map(|v| v * 2)});
            let expected = rows(&inputs).filter(|row| takes(row)).map(|row| (row.key.clone(), doubled(row)));
            assert_eq!(trial.server.stream(name), sorted(expected), "{name}");
        };
        for [first, _, last] in [firsts, alls] {
            check(first, &large);
            check(last, &|row| !large(row) && !special(row));
        }
        check("FB", &|row| !large(row) && special(row));
        check("AB", &special);
    });
}

#[test]
fn unions_match_the_model() {
    let script = declare("STREAM", "a")
        + &declare("STREAM", "b").replace("{P}", "3")
        + "CREATE STREAM twice AS SELECT k, v FROM a WHERE g < 3 UNION ALL SELECT k, CAST(g AS BIGINT) FROM a WHERE v > 50;
           CREATE STREAM unequal AS SELECT k, v FROM a WHERE g < 3 UNION ALL SELECT g, v FROM b WHERE v > 50;
           CREATE TABLE counted AS WITH both_sides AS (SELECT k, v FROM a UNION ALL SELECT k, v FROM b)
             SELECT k, COUNT(*) AS n FROM both_sides GROUP BY k;";
    for_each_trial(&script, |trial| {
        let inputs = trial.inputs(&["a", "b"], 300, 20_000);
        trial.feed(&inputs);
        let of = |topic| rows(&inputs).filter(move |row| row.topic == topic);
        let low = || of("a").filter(|row| row.value["G"].as_i64().is_some_and(|g| g < 3));
        let large = |topic| of(topic).filter(|row| row.value["V"].as_i64() > Some(50));
        let keyed = |row: &Input, column| (row.key.clone(), json!({"V": row.value[column]}));
        let twice = low().map(|row| keyed(row, "V")).chain(large("a").map(|row| keyed(row, "G")));
        assert_eq!(trial.server.stream("TWICE"), sorted(twice));
        // Its branches disagree about the key, so it has none.
        let plain = |key: &Json, row: &Input| (Json::Null, json!({"K": key, "V": row.value["V"]}));
        let unequal = low().map(|row| plain(&row.key, row)).chain(large("b").map(|row| plain(&row.value["G"], row)));
        assert_eq!(trial.server.stream("UNEQUAL"), sorted(unequal));
        let count = |key: &Json| json!({"N": rows(&inputs).filter(|row| row.key == *key).count()});
        let counts =
            rows(&inputs).filter(|row| !row.key.is_null()).map(|row| ((row.key.to_string(), vec![]), count(&row.key)));
        assert_eq!(trial.server.table("COUNTED"), counts.collect());
    });
}
