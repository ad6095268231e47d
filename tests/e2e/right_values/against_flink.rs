//! Random patterns and rolling frames, as persistent and as pull queries, beside a real Flink SQL that has the same rows.

use std::process::Command;

use super::sequence_generator::SequenceGenerator;
use super::{as_psql_prints, number_from, seeded_random};
use crate::harness::{Log, ROOT, Random, Server, wait_for_value};

const ROWS: u64 = 240;
const KEYS: u64 = 5;
const GROUPS: u64 = 3;

/// `FRESHET_TEST_QUERIES` sets their number, and `FRESHET_TEST_SEED` repeats a run.
#[test]
#[ignore = "`make test-flink` runs it"]
fn random_patterns_and_frames_agree_with_flink() {
    let mut random = seeded_random();
    let (rows, mut generator) = (rows(&mut random), SequenceGenerator(random));
    let draw = |number| if number % 3 == 0 { generator.frame() } else { generator.pattern() };
    let queries = Vec::from_iter((0..number_from("FRESHET_TEST_QUERIES").unwrap_or(300)).map(draw));
    let answers = flinks_answers(&rows, &queries);

    let server = Server::start(Log::Embedded);
    server.ksql(&format!(
        "CREATE STREAM s (k BIGINT KEY, t BIGINT, g BIGINT, v BIGINT) WITH (KAFKA_TOPIC='s', FORMAT='JSON', PARTITIONS=3, TIMESTAMP='t');
         INSERT INTO s (t, k, g, v) VALUES ({});",
        rows.join("), (")
    ));
    let pull = |query: &str| lines(server.pull(query).as_array().unwrap().iter().map(as_psql_prints).collect());
    for (number, (query, theirs)) in queries.iter().zip(&answers).enumerate() {
        server.ksql(&format!("CREATE STREAM r{number} WITH (START_AT='earliest') AS {query};"));
        assert_eq!(pull(&format!("{query};")), *theirs, "{query}");
        wait_for_value(query, || pull(&format!("SELECT * FROM r{number};")), theirs);
        server.ksql(&format!("DROP STREAM r{number} DELETE TOPIC;"));
    }
    let (with_rows, results) =
        (answers.iter().filter(|rows| !rows.is_empty()), answers.iter().flat_map(|rows| rows.lines()));
    println!("{} queries compared, with {} rows", queries.len(), results.count());
    assert!(with_rows.count() > queries.len() * 2 / 3);
}

/// As `t,k,g,v`, with no two of one time. The last rows end the partial matches of each key and group.
fn rows(random: &mut Random) -> Vec<String> {
    let mut time = 1000;
    let row = |number| {
        time += 500 * (1 + random.below(3));
        let value = if random.below(16) == 0 { "NULL".to_owned() } else { random.below(100).to_string() };
        match number < ROWS {
            true => format!("{time},{},{},{value}", random.below(KEYS), random.below(GROUPS)),
            false => format!("{time},{},{},-1", number % KEYS, number % GROUPS),
        }
    };
    (0..ROWS + KEYS).map(row).collect()
}

fn flinks_answers(rows: &[String], queries: &[String]) -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    let files = [("rows", rows), ("queries", queries)].map(|(name, lines)| {
        std::fs::write(dir.path().join(name), lines.join("\n")).unwrap();
        dir.path().join(name)
    });
    let flink = Command::new(format!("{ROOT}/scripts/peers.sh")).arg("flink-answers").args(files).output().unwrap();
    assert!(flink.status.success(), "{}", String::from_utf8_lossy(&flink.stderr));
    let mut answers = vec![Vec::new(); queries.len()];
    for line in String::from_utf8(flink.stdout).unwrap().lines() {
        let (number, row) = line.split_once('|').unwrap();
        answers[number.parse::<usize>().unwrap()].push(row.to_owned());
    }
    answers.into_iter().map(lines).collect()
}

fn lines(mut rows: Vec<String>) -> String {
    rows.sort();
    rows.join("\n")
}
