//! Random pull queries, with joins, groups, frames and subqueries, beside a real PostgreSQL that has the same rows.

use serde_json::json;

use super::query_generator::{QueryGenerator, TABLES};
use super::{as_psql_prints, number_from, seeded_random};
use crate::harness::postgres::Postgres;
use crate::harness::{Log, Random, Server, wait_until};

const KEYS: u64 = 8;
const END: &str = "end of rows";

/// `FRESHET_TEST_PULLS` sets their number, and `FRESHET_TEST_SEED` repeats a run.
#[test]
fn random_pulls_agree_with_postgres() {
    let (mut random, server, postgres) = (seeded_random(), Server::start(Log::Embedded), Postgres::start());
    fill(&server, &postgres, &mut random);

    let mut generator = QueryGenerator::new(random);
    let queries = Vec::from_iter((0..number_from("FRESHET_TEST_PULLS").unwrap_or(300)).map(|_| generator.statement()));
    let script = String::from_iter(queries.iter().map(|(query, _)| format!("{query};\n\\echo {END}\n")));
    let answers = postgres.run(&format!("SET jit = off;\n{script}"));
    let (mut with_rows, mut wrong) = (0, Vec::new());
    assert_eq!(answers.matches(END).count(), queries.len());
    for ((query, is_sorted), theirs) in queries.iter().zip(answers.split(END)) {
        let mut theirs = Vec::from_iter(theirs.lines().filter(|line| !line.is_empty()).map(str::to_owned));
        let mut ours = Vec::from_iter(server.pull(&format!("{query};")).as_array().unwrap().iter().map(as_psql_prints));
        [&mut ours, &mut theirs].into_iter().filter(|_| !is_sorted).for_each(|rows| rows.sort());
        with_rows += usize::from(!theirs.is_empty());
        wrong.extend((ours != theirs).then(|| format!("{query}\n  gives {ours:?}\n  and PostgreSQL {theirs:?}")));
    }
    println!("{} pulls compared, of which {with_rows} had rows", queries.len());
    wrong.sort_by_key(String::len);
    assert!(wrong.is_empty(), "{} differ, such as\n{}", wrong.len(), wrong[..wrong.len().min(3)].join("\n"));
    assert!(with_rows > queries.len() / 3);
}

/// One table is held by a query, one is only a topic, and the third is a stream. Some keys have several records.
fn fill(server: &Server, postgres: &Postgres, random: &mut Random) {
    let declare = |kind, name, key| {
        format!(
            "CREATE {kind} {name} (k INT {key}, g INT, v BIGINT, s STRING) WITH (KAFKA_TOPIC='{name}', FORMAT='JSON', PARTITIONS=3);"
        )
    };
    server.ksql(
        &[
            declare("TABLE", "to_hold", "PRIMARY KEY"),
            declare("TABLE", "plain", "PRIMARY KEY"),
            declare("STREAM", "flowing", "KEY"),
        ]
        .concat(),
    );
    server.ksql("CREATE TABLE held AS SELECT * FROM to_hold;");
    for table in TABLES {
        let (target, is_stream) = (if table == "held" { "to_hold" } else { table }, table == "flowing");
        let (mut ours, mut theirs) =
            (String::new(), format!("CREATE TABLE {table} (k int, g int, v bigint, s text COLLATE \"C\");"));
        for _ in 0..if is_stream { KEYS } else { 2 * KEYS } {
            let key = random.below(KEYS);
            let mut value = |choices: &[&'static str]| {
                choices.get(random.below(choices.len() as u64 + 1) as usize).copied().unwrap_or("NULL")
            };
            let row = [
                value(&["0", "1", "2", "3"]),
                value(&["-2", "0", "1", "3", "4", "7"]),
                value(&["'ash'", "'elm'", "'oak'", "'alder'"]),
            ]
            .join(", ");
            let delete = format!("DELETE FROM {table} WHERE k = {key};");
            theirs.extend((!is_stream).then_some(&*delete));
            if !is_stream && random.below(8) == 0 {
                ours += &delete.replace(table, target);
            } else {
                ours += &format!("INSERT INTO {target} VALUES ({key}, {row});");
                theirs += &format!("INSERT INTO {table} VALUES ({key}, {row});");
            }
        }
        server.ksql(&ours);
        postgres.run(&format!("{theirs} ANALYZE;"));
    }
    // A time of its own tells the last row of each key from the earlier ones.
    let rows_of = |table| server.pull(&format!("SELECT *, ROWTIME FROM {table} ORDER BY k;"));
    wait_until("the table is held", || rows_of("held") == rows_of("to_hold") && rows_of("held") != json!([]));
}
