//! Queries over queries, and state with a time to live, against naive models.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use crate::harness::*;

fn unwindowed<K: ToString>(rows: impl IntoIterator<Item = (K, Json)>) -> Table {
    rows.into_iter().map(|(key, row)| ((key.to_string(), vec![]), row)).collect()
}

fn extremes(values: &[Option<i64>]) -> Json {
    let distinct: BTreeSet<i64> = values.iter().flatten().copied().collect();
    json!({"N": values.len(), "KINDS": distinct.len(), "LOW": distinct.first(), "HIGH": distinct.last()})
}

const EXTREMES: &str = "COUNT(*) AS n, COUNT(DISTINCT v) AS kinds, MIN(v) AS low, MAX(v) AS high";

#[test]
fn extremes_and_distinct_counts_of_a_table_match_the_model() {
    let queries = format!(
        "CREATE TABLE by_group AS SELECT g, {EXTREMES} FROM (SELECT g % 2 AS g, v / 10 AS v FROM a) GROUP BY g HAVING COUNT(*) > 0;
         CREATE TABLE overall AS SELECT {EXTREMES} FROM a;"
    );
    for_each_trial(&(declare("TABLE", "a") + &queries), |trial| {
        let inputs = trial.inputs(&["a"], 300, 20_000);
        for end in [100, 200, 300] {
            trial.feed(&inputs[end - 100..end]);
            let (rows, mut groups) = (final_rows(&inputs[..end], "a"), BTreeMap::<i64, Vec<_>>::new());
            for (group, row) in rows.values().filter_map(|row| Some((row["G"].as_i64()?, row))) {
                groups.entry(group % 2).or_default().push(row["V"].as_i64().map(|value| value / 10));
            }
            assert_eq!(trial.server.table("BY_GROUP"), unwindowed(groups.iter().map(|(g, rows)| (g, extremes(rows)))));
            let all = Vec::from_iter(rows.values().map(|row| row["V"].as_i64()));
            assert_eq!(trial.server.table("OVERALL"), unwindowed([(1, extremes(&all))]));
        }
    });
}

#[test]
fn a_windowed_result_is_regrouped_as_in_the_model() {
    let queries = format!(
        "CREATE TABLE seconds AS SELECT g, k, COUNT(DISTINCT v) AS v FROM s WINDOW TUMBLING (SIZE 20 SECONDS) GROUP BY g, k;
         CREATE TABLE minutes AS SELECT g, {EXTREMES} FROM seconds WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY g;
         CREATE TABLE starts AS SELECT WINDOWSTART AS since, {EXTREMES} FROM seconds GROUP BY WINDOWSTART;
         CREATE TABLE busy AS SELECT * FROM
           (SELECT g, k, COUNT(DISTINCT v) AS v FROM s WINDOW TUMBLING (SIZE 20 SECONDS) GROUP BY g, k) WHERE v > 1;"
    );
    for_each_trial(&(declare("STREAM", "s") + &queries), |trial| {
        let (inputs, mut seconds) = (trial.inputs(&["s"], 400, 60_000), BTreeMap::<_, BTreeSet<i64>>::new());
        trial.feed(&inputs);
        for input in &inputs {
            let Some(key) = input.value["G"].as_i64().zip(input.key.as_i64()) else { continue };
            seconds.entry((key, input.time / 20_000 * 20_000)).or_default().extend(input.value["V"].as_i64());
        }
        let (mut minutes, mut starts) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (&((group, _), start), values) in &seconds {
            minutes
                .entry((group.to_string(), vec![start / 60_000 * 60_000]))
                .or_default()
                .push(Some(values.len() as i64));
            starts.entry(start).or_default().push(Some(values.len() as i64));
        }
        assert_eq!(
            trial.server.table("MINUTES"),
            minutes.into_iter().map(|(key, rows)| (key, extremes(&rows))).collect()
        );
        assert_eq!(
            trial.server.table("STARTS"),
            unwindowed(starts.iter().map(|(start, rows)| (start, extremes(rows))))
        );
        let busy = seconds.iter().filter(|(_, values)| values.len() > 1);
        let mut busy =
            Vec::from_iter(busy.map(|(((g, k), start), values)| format!("{g},{k},{start},{}", values.len())));
        busy.sort();
        assert_eq!(trial.server.pull("SELECT g, k, WINDOWSTART, v FROM busy;"), busy);
    });
}

#[test]
fn a_stream_joins_an_aggregate_of_itself() {
    let queries = "CREATE TABLE shares AS
                     WITH counts AS (SELECT k, g, COUNT(*) AS n FROM s GROUP BY k, g),
                          totals AS (SELECT g, SUM(n) AS total FROM counts GROUP BY g)
                     SELECT c.k AS k, c.g AS g, n, total FROM counts c JOIN totals t ON c.g = t.g;
                   CREATE STREAM tenths AS WITH counts AS (SELECT g, COUNT(*) AS n FROM s GROUP BY g)
                     SELECT g, n FROM CHANGES(counts) WHERE n % 10 = 0;";
    for_each_trial(&(declare("STREAM", "s") + queries), |trial| {
        let inputs = trial.inputs(&["s"], 300, 20_000);
        trial.feed(&inputs);
        let pairs = Vec::from_iter(inputs.iter().filter_map(|input| input.key.as_i64().zip(input.value["G"].as_i64())));
        let share = |&(key, group): &(i64, i64)| {
            let in_group = || pairs.iter().filter(|pair| pair.1 == group);
            let row = json!({"N": in_group().filter(|pair| pair.0 == key).count(), "TOTAL": in_group().count()});
            (json!({"K": key, "G": group}), row)
        };
        assert_eq!(trial.server.table("SHARES"), unwindowed(pairs.iter().map(share)));
        let count = |group: i64| inputs.iter().filter(|input| input.value["G"] == group).count();
        let tenths = (0..6).flat_map(|g| (10..=count(g)).step_by(10).map(move |n| (json!(g), json!({"N": n}))));
        assert_eq!(trial.server.stream("TENTHS"), sorted(tenths));
    });
}

#[test]
fn keys_outlive_their_last_update_only_by_their_time_to_live() {
    const TTL: i64 = 15_000;
    let queries = "CREATE TABLE counts WITH (STATE_TTL='15 SECONDS') AS
                     SELECT k, COUNT(*) AS n, COUNT(DISTINCT g) AS kinds FROM s GROUP BY k;
                   CREATE TABLE best WITH (STATE_TTL='15 SECONDS') AS
                     SELECT k, v FROM s QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v DESC) = 1;
                   CREATE TABLE latest WITH (STATE_TTL='15 SECONDS') AS SELECT k, v FROM a;";
    for_each_trial(&(declare("STREAM", "s") + &declare("TABLE", "a") + queries), |trial| {
        let inputs = trial.inputs(&["s", "s", "a"], 400, 8_000);
        trial.feed(&inputs);
        // For each key, its rows since it last expired. Each partition has its own stream time.
        let alive = |topic: &str| {
            let (mut alive, mut times) = (BTreeMap::<i64, Vec<&Input>>::new(), BTreeMap::new());
            let partition = |key: i64| freshet_log::partition_for(key.to_string().as_bytes(), trial.partitions);
            for input in inputs.iter().filter(|input| input.topic == topic && (topic == "a" || !input.value.is_null()))
            {
                let Some(key) = input.key.as_i64() else { continue };
                let now =
                    *times.entry(partition(key)).and_modify(|now| *now = input.time.max(*now)).or_insert(input.time);
                let expire = |alive: &mut BTreeMap<i64, Vec<&Input>>| {
                    alive.retain(|&other, rows| {
                        partition(other) != partition(key) || rows.iter().any(|row| now < row.time + TTL)
                    });
                };
                expire(&mut alive);
                alive.entry(key).or_default().retain(|_| topic == "s");
                alive.entry(key).or_default().extend(Some(input).filter(|input| !input.value.is_null()));
                expire(&mut alive);
            }
            alive
        };
        let check = |name, topic, summary: fn(&[&Input]) -> Json| {
            let expected = unwindowed(alive(topic).iter().map(|(key, rows)| (key, summary(rows))));
            assert_eq!(trial.server.table(name), expected, "{name}");
            assert_eq!(trial.server.pull(&format!("SELECT k FROM {name};")).len(), expected.len(), "{name}");
        };
        let highest: fn(&[&Input]) -> Json =
            |rows| json!({"V": rows.iter().filter_map(|row| row.value["V"].as_i64()).max()});
        check("BEST", "s", highest);
        check("LATEST", "a", highest);
        check(
            "COUNTS",
            "s",
            |rows| json!({"N": rows.len(), "KINDS": BTreeSet::from_iter(rows.iter().filter_map(|row| row.value["G"].as_i64())).len()}),
        );
        assert!(trial.server.outputs("COUNTS").iter().any(|row| row.value.is_null()));
    });
}

#[test]
fn throttling_writes_fewer_updates_and_the_same_table() {
    let query = |name, every| {
        format!(
            "CREATE TABLE {name} AS SELECT g, COUNT(*) AS n FROM s GROUP BY g HAVING COUNT(*) % 5 > 0 EMIT CHANGES {every};"
        )
    };
    let script = declare("STREAM", "s")
        + &query("every", "")
        + &query("few", "EVERY 300 MILLISECONDS")
        + &query("held", "EVERY 1 HOUR");
    for_each_trial(&script, |trial| {
        let inputs = trial.inputs(&["s"], 300, 0);
        trial.feed(&inputs);
        let expected = trial.server.table("EVERY");
        wait_until("the last changes are written", || trial.server.table("FEW") == expected);
        assert!(trial.server.outputs("FEW").len() < trial.server.outputs("EVERY").len() / 2);
        assert_eq!(trial.server.outputs("HELD"), []);
        assert_eq!(trial.server.pull("SELECT * FROM held;"), trial.server.pull("SELECT * FROM every;"));
    });
}
