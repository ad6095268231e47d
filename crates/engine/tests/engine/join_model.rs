//! Joins against naive models, on random out-of-order input with nulls, deletes and restarts.

use std::collections::{BTreeMap, BTreeSet};

use freshet_engine::Extent;
use serde_json::{Value as Json, json};

use crate::harness::*;

/// Each kind of join, and whether it keeps the left and the right rows that have no partner.
const KINDS: [(&str, bool, bool); 4] =
    [("INNER", false, false), ("LEFT", true, false), ("RIGHT", false, true), ("FULL", true, true)];

fn pair(left: Option<&Json>, right: Option<&Json>) -> Json {
    json!({"L": left.map(|row| &row["V"]), "R": right.map(|row| &row["V"])})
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
            assert_eq!(trial.server.stream(&format!("{kind}_JOIN")), sorted(pairs.chain(left).chain(right)), "{kind}");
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
        assert_eq!(trial.server.stream("PAIRS"), sorted(pairs));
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
                    trial.server.stream(&format!("{kind}_JOIN")),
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

/// `l.v < r.v`
fn is_less(left: &Json, right: &Json) -> bool {
    left["V"].as_i64().zip(right["V"].as_i64()).is_some_and(|(left, right)| left < right)
}

#[test]
fn streams_join_on_several_equalities_and_a_further_condition() {
    let query = |(kind, ..): (&str, bool, bool)| {
        let key = if kind == "FULL" { "ROWKEY AS k" } else { "a.k" };
        format!(
            "CREATE STREAM {kind}_join AS SELECT {key}, a.v AS l, b.v AS r FROM a {kind} JOIN b WITHIN 90 SECONDS
             GRACE PERIOD 30 SECONDS ON a.g % 2 = b.g % 2 AND (a.v < b.v AND b.k = a.k);"
        )
    };
    for_each_trial(&(declare("STREAM", "a") + &declare("STREAM", "b") + &KINDS.map(query).concat()), |trial| {
        let mut inputs = trial.inputs(&["a", "b"], 300, 15_000);
        let closing = |key| {
            [("a", 0), ("b", 1)].map(|(topic, v)| Input {
                topic,
                key: json!(key),
                value: json!({"G": 0, "V": v}),
                time: 10_000_000,
            })
        };
        inputs.extend((0..12).flat_map(closing));
        trial.feed(&inputs);

        let rows_of = |topic| inputs.iter().filter(move |input| input.topic == topic && !input.value.is_null());
        let equal = |row: &Input| row.key.as_i64().zip(row.value["G"].as_i64().map(|group| group % 2));
        let meet = |a: &Input, b: &Input| {
            equal(a).is_some()
                && equal(a) == equal(b)
                && is_less(&a.value, &b.value)
                && (a.time - b.time).abs() <= 90_000
        };
        for (kind, keeps_left, keeps_right) in KINDS {
            let pairs = rows_of("a").flat_map(|a| {
                rows_of("b").filter(|b| meet(a, b)).map(|b| (b.key.clone(), pair(Some(&a.value), Some(&b.value))))
            });
            let left = rows_of("a").filter(|a| keeps_left && !rows_of("b").any(|b| meet(a, b)));
            let right = rows_of("b").filter(|b| keeps_right && !rows_of("a").any(|a| meet(a, b)));
            let left = left.map(|a| (a.key.clone(), pair(Some(&a.value), None)));
            let right = right.map(|b| (b.key.clone(), pair(None, Some(&b.value))));
            assert_eq!(trial.server.stream(&format!("{kind}_JOIN")), sorted(pairs.chain(left).chain(right)), "{kind}");
        }
    });
}

#[test]
fn tables_join_under_a_further_condition() {
    let queries = |(kind, ..): &(&str, bool, bool)| {
        [("k", "primary"), ("g", "foreign")].map(|(column, name)| {
            format!(
                "CREATE TABLE {kind}_{name} AS SELECT a.k, a.v AS l, b.v AS r FROM a {kind} JOIN b
                 ON a.{column} = b.k AND a.v < b.v;"
            )
        })
    };
    let queries: String = KINDS[..2].iter().flat_map(queries).collect();
    for_each_trial(&(declare("TABLE", "a") + &declare("TABLE", "b") + &queries), |trial| {
        let inputs = trial.inputs(&["a", "b"], 300, 20_000);
        trial.feed(&inputs);
        let right = final_rows(&inputs, "b");
        for ((kind, keeps_left, _), name) in KINDS[..2].iter().flat_map(|kind| [(kind, "PRIMARY"), (kind, "FOREIGN")]) {
            let joined = |(key, row): (i64, Json)| {
                let wanted = if name == "PRIMARY" { Some(key) } else { row["G"].as_i64() };
                let partner = wanted.and_then(|key| right.get(&key)).filter(|partner| is_less(&row, partner));
                (partner.is_some() || *keeps_left).then(|| ((key.to_string(), vec![]), pair(Some(&row), partner)))
            };
            let expected = final_rows(&inputs, "a").into_iter().filter_map(joined).collect();
            assert_eq!(trial.server.table(&format!("{kind}_{name}")), expected, "{kind} {name}");
        }
    });
}

#[test]
fn a_global_table_is_joined_whole_and_the_stream_keeps_its_key() {
    let query = |(kind, ..): &(&str, bool, bool)| {
        format!(
            "CREATE STREAM {kind}_join AS SELECT a.k, a.v AS l, b.v AS r FROM a {kind} JOIN b ON a.g = b.k AND a.v < b.v;"
        )
    };
    let table = declare("TABLE", "b").replace("TABLE", "GLOBAL TABLE").replace("{P}", "3");
    for_each_trial(&(declare("STREAM", "a") + &table + &KINDS[..2].iter().map(query).collect::<String>()), |trial| {
        let (mut changes, mut joined) = (Vec::new(), Vec::new());
        for round in 0..3 {
            // Later than every row of the stream, which makes no difference.
            let batch = trial.inputs(&["b"], 40, 0).into_iter().map(|row| Input { time: row.time + 10_000_000, ..row });
            changes.extend(batch);
            trial.server.write_to(0, &changes[round * 40..]);
            trial.server.engine().wait_until_idle();
            let (inputs, table) = (trial.inputs(&["a"], 100, 20_000), final_rows(&changes, "b"));
            trial.feed(&inputs);
            trial.server.engine().wait_until_idle();
            for row in inputs.into_iter().filter(|row| !row.value.is_null()) {
                let partner = row.value["G"].as_i64().and_then(|key| table.get(&key));
                joined.push((row.key, pair(Some(&row.value), partner.filter(|partner| is_less(&row.value, partner)))));
            }
        }
        assert_eq!(trial.server.stream("LEFT_JOIN"), sorted(joined.clone()));
        assert_eq!(
            trial.server.stream("INNER_JOIN"),
            sorted(joined.into_iter().filter(|(_, row)| !row["R"].is_null()))
        );
        assert_eq!(trial.server.pull("SELECT k FROM b;").len(), final_rows(&changes, "b").len());
        let topics = trial.server.engine().log().list_topics().unwrap();
        assert!(topics.iter().all(|topic| !topic.name.ends_with("-repartition")));
    });
}

#[test]
fn a_subquery_that_keeps_its_key_is_joined_where_it_is() {
    let queries = "CREATE STREAM of_streams AS SELECT a.k, a.v AS l, b.v AS r
                     FROM a JOIN (SELECT * FROM (SELECT k, g, v FROM b) WHERE g < 3) b WITHIN 9 SECONDS ON a.k = b.k;
                   CREATE STREAM of_table AS SELECT a.k, a.v AS l, t.v AS r
                     FROM a JOIN (SELECT v FROM t WHERE g < 3) t ON a.k = t.k;
                   CREATE STREAM rekeyed AS SELECT a.k, a.v AS l, b.v AS r
                     FROM a JOIN (SELECT g, v FROM b PARTITION BY g) b WITHIN 9 SECONDS ON a.k = b.g;";
    for_each_trial(&(declare("STREAM", "a") + &declare("STREAM", "b") + &declare("TABLE", "t") + queries), |trial| {
        let inputs = trial.inputs(&["a", "b", "t"], 300, 0);
        trial.feed(&inputs);
        let is_low = |row: &Json| row["G"].as_i64().is_some_and(|group| group < 3);
        let (mut of_streams, mut of_table, mut rekeyed) = (Vec::new(), Vec::new(), Vec::new());
        for (position, a) in inputs.iter().enumerate().filter(|(_, a)| a.topic == "a" && !a.value.is_null()) {
            let Some(key) = a.key.as_i64() else { continue };
            let joined = |partner: &Json| (a.key.clone(), pair(Some(&a.value), Some(partner)));
            let near = || inputs.iter().filter(|b| b.topic == "b" && (a.time - b.time).abs() <= 9_000);
            of_streams.extend(near().filter(|b| b.key == key && is_low(&b.value)).map(|b| joined(&b.value)));
            rekeyed.extend(near().filter(|b| b.value["G"] == key).map(|b| joined(&b.value)));
            of_table.extend(final_rows(&inputs[..position], "t").get(&key).filter(|row| is_low(row)).map(joined));
        }
        for (name, rows, moves) in
            [("OF_STREAMS", of_streams, false), ("OF_TABLE", of_table, false), ("REKEYED", rekeyed, true)]
        {
            assert_eq!(trial.server.stream(name), sorted(rows), "{name}");
            let plan = trial.server.queries().into_iter().find(|query| query.plan.contains(name)).unwrap().plan;
            assert_eq!(plan.contains("REPARTITION"), moves, "{plan}");
        }
    });
}

#[test]
fn keys_of_several_columns_meet_whatever_their_names() {
    let server = Server::new();
    server.run(
        "CREATE TABLE prices (item INT PRIMARY KEY, shop INT PRIMARY KEY, cents INT)
           WITH (KAFKA_TOPIC='prices', FORMAT='JSON', PARTITIONS=4);
         CREATE TABLE stock (thing INT PRIMARY KEY, place INT PRIMARY KEY, units INT)
           WITH (KAFKA_TOPIC='stock', FORMAT='JSON', PARTITIONS=4);
         CREATE STREAM sales (what INT, whence INT) WITH (KAFKA_TOPIC='sales', FORMAT='JSON', PARTITIONS=4);
         CREATE TABLE worth AS SELECT item, shop, cents * units AS total
           FROM prices JOIN stock ON item = thing AND shop = place;
         CREATE STREAM paid AS SELECT item, shop, cents FROM sales JOIN prices ON what = item AND whence = shop;",
    );
    for n in 0..20 {
        server.run(&format!(
            "INSERT INTO prices (ROWTIME, item, shop, cents) VALUES (1, {n}, 7, {n});
             INSERT INTO stock (ROWTIME, thing, place, units) VALUES (1, {n}, 7, 2);"
        ));
    }
    (0..20).for_each(|n| drop(server.run(&format!("INSERT INTO sales VALUES ({n}, 7);"))));
    let key = |n| json!({"ITEM": n, "SHOP": 7});
    let worth = (0..20).map(|n| ((key(n).to_string(), vec![]), json!({"TOTAL": 2 * n})));
    assert_eq!(server.table("WORTH"), worth.collect());
    assert_eq!(server.stream("PAID"), sorted((0..20).map(|n| (key(n), json!({"CENTS": n})))));
}

#[test]
fn a_foreign_key_join_keeps_nothing_of_deleted_rows() {
    let query = "CREATE TABLE j AS SELECT a.k, a.v, b.v FROM a LEFT JOIN b ON a.g = b.k;";
    for_each_new_trial(&(declare("TABLE", "a") + &declare("TABLE", "b") + query), |trial| {
        let mut inputs = trial.inputs(&["a", "a", "b"], 300, 5_000);
        let delete = |topic, key: i64| Input { topic, key: json!(key), value: Json::Null, time: 400_000 };
        inputs.extend((0..12).flat_map(|key| [delete("a", key), delete("b", key)]));
        trial.feed(&inputs);
        assert_eq!(trial.server.table("J"), Table::new());

        let catalog = trial.server.engine().catalog();
        let steps = &catalog.queries().next().unwrap().plan.steps;
        let store = steps.iter().find_map(|step| step.state.stores.get("versions")).unwrap().to_be_bytes();
        let changelogs = trial
            .server
            .engine()
            .log()
            .list_topics()
            .unwrap()
            .into_iter()
            .map(|topic| topic.name)
            .filter(|name| name.contains("changelog"));
        let (mut reader, mut is_kept) = (
            trial.server.engine().records().read_topic(&changelogs.max().unwrap(), Extent::UpToNow).unwrap(),
            BTreeMap::new(),
        );
        let mut note = |key: &[u8], has_value| {
            is_kept.insert(key.to_vec(), has_value);
        };
        while reader.read(PATIENCE, |record| note(record.key.unwrap(), record.value.is_some())).unwrap() {}
        is_kept.retain(|key, _| key[1..3] == store);
        assert!(!is_kept.is_empty() && !is_kept.values().any(|&is_kept| is_kept), "{is_kept:?}");
    });
}
