//! Standard SQL's clauses in queries that go on running.

use serde_json::json;

use crate::harness::*;

fn rows(inputs: &[Input]) -> impl Iterator<Item = &Input> {
    inputs.iter().filter(|input| input.topic == "s" && !input.value.is_null())
}

#[test]
fn aliases_positions_and_filters_in_an_aggregation() {
    let script = declare("STREAM", "s") + &declare("TABLE", "t") + "
        CREATE TABLE of_s AS SELECT g % 2 AS odd, COUNT(*) FILTER (WHERE v > 50) AS n, MIN(v) FILTER (WHERE v > 50) AS low
            FROM s GROUP BY 1 HAVING n > 0;
        CREATE TABLE of_t AS SELECT g % 2 AS odd, COUNT(*) FILTER (WHERE v > 50) AS n, MIN(v) FILTER (WHERE v > 50) AS low
            FROM t GROUP BY odd HAVING n > 0;
        CREATE TABLE constant AS SELECT 1 AS one, COUNT(*) AS n FROM s GROUP BY 1;";
    for_each_trial(&script, |trial| {
        let inputs = trial.inputs(&["s", "t"], 200, 0);
        trial.feed(&inputs);
        let of_stream = Vec::from_iter(rows(&inputs).map(|row| row.value.clone()));
        assert_eq!(trial.server.table("CONSTANT"), [(("1".to_owned(), vec![]), json!({"N": of_stream.len()}))].into());
        for (name, rows) in [("OF_S", of_stream), ("OF_T", final_rows(&inputs, "t").into_values().collect())] {
            let group = |odd| {
                let own = rows.iter().filter(|row| row["G"].as_i64().map(|g| g % 2) == Some(odd));
                let large = Vec::from_iter(own.filter_map(|row| row["V"].as_i64()).filter(|&v| v > 50));
                large.iter().min().map(|low| ((odd.to_string(), vec![]), json!({"N": large.len(), "LOW": low})))
            };
            assert_eq!(trial.server.table(name), (0..2).filter_map(group).collect(), "{name}");
        }
    });
}

#[test]
fn distinct_unnest_using_and_except() {
    let script = declare("STREAM", "s")
        + &declare("TABLE", "t")
        + "
        INSERT INTO t (k, v, ROWTIME) VALUES (1, 10, 0), (2, 20, 0);
        CREATE STREAM kinds AS SELECT DISTINCT * EXCEPT (v) FROM s;
        CREATE STREAM spread AS SELECT k, n FROM s CROSS JOIN UNNEST(ARRAY[g, v]) AS u (n) WHERE n > 3;
        CREATE STREAM joined AS SELECT k, t.v AS v FROM s JOIN t USING (k);";
    for_each_trial(&script, |trial| {
        let inputs = trial.inputs(&["s"], 200, 0);
        trial.feed(&inputs);
        let mut kinds = sorted(rows(&inputs).map(|row| (row.key.clone(), json!({"G": row.value["G"]}))));
        kinds.dedup();
        assert_eq!(trial.server.stream("KINDS"), kinds);
        let spread =
            rows(&inputs).flat_map(|row| ["G", "V"].map(|name| (row.key.clone(), json!({"N": row.value[name]}))));
        assert_eq!(trial.server.stream("SPREAD"), sorted(spread.filter(|(_, value)| value["N"].as_i64() > Some(3))));
        let keys = rows(&inputs).filter_map(|row| row.key.as_i64()).filter(|key| matches!(key, 1 | 2));
        assert_eq!(trial.server.stream("JOINED"), sorted(keys.map(|key| (json!(key), json!({"V": key * 10})))));
    });
}

#[test]
fn a_subquery_sees_its_table_as_it_was_at_each_row() {
    let script = declare("STREAM", "s") + &declare("TABLE", "t") + "
        CREATE STREAM listed AS SELECT * FROM s WHERE g IN (SELECT k FROM t WHERE v > 30);
        CREATE STREAM unlisted AS SELECT * FROM s WHERE v > 90 OR NOT EXISTS (SELECT 1 FROM t WHERE t.k = s.g AND v > 30);";
    for_each_trial(&script, |trial| {
        let inputs = trial.inputs(&["s", "t"], 300, 0);
        trial.feed(&inputs);
        let (mut listed, mut unlisted) = (Vec::new(), Vec::new());
        for row in rows(&inputs) {
            let mut table = final_rows(&inputs[..(row.time / 1000) as usize], "t");
            table.retain(|_, other| other["V"].as_i64() > Some(30));
            let (group, whole) = (&row.value["G"], || (row.key.clone(), row.value.clone()));
            let is_found = group.as_i64().is_some_and(|g| table.contains_key(&g));
            listed.extend(is_found.then(whole));
            unlisted.extend((row.value["V"].as_i64() > Some(90) || !is_found).then(whole));
        }
        assert_eq!(trial.server.stream("LISTED"), sorted(listed));
        assert_eq!(trial.server.stream("UNLISTED"), sorted(unlisted));
    });
}

#[test]
fn a_wrong_row_keeps_the_others_of_its_insert_out() {
    let server = Server::new();
    server.run(&declare("STREAM", "s").replace("{P}", "2"));
    assert!(server.refusal("INSERT INTO s VALUES (1, 1, 1), (2, 'two', 2);").message.contains("G: "));
    assert_eq!(server.pull("SELECT * FROM s;"), [""; 0]);
}
