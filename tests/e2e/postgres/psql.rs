//! `psql`, which speaks the simple protocol.

use super::{Front, Refused};
use crate::harness::{Process, ROOT, assert_contains, run, wait_for_value, wait_until};

/// The text of each block that has this label, with the block after it.
fn blocks<'p>(page: &'p str, label: &str) -> Vec<(&'p str, Option<&'p str>)> {
    let parts: Vec<_> = page.split("```").collect();
    let result = |at: usize| parts.get(at + 2)?.strip_prefix("text\n").filter(|_| parts[at + 1].trim().is_empty());
    (1..parts.len()).step_by(2).filter_map(|at| Some((parts[at].strip_prefix(label)?, result(at)))).collect()
}

/// The tutorial's rows, as `psql -At` prints them.
fn as_psql_prints(table: &str) -> String {
    let cell = |cell: &str| match cell.trim().strip_suffix(".000") {
        Some(time) => format!("{}+00", time.replace('T', " ")),
        None => cell.trim().to_owned(),
    };
    let rows = table.lines().skip(2).filter(|line| line.contains('|'));
    rows.map(|row| Vec::from_iter(row.split('|').map(cell)).join("|") + "\n").collect()
}

#[test]
fn psql_runs_the_tutorial() {
    let (front, page) = (Front::start(&[]), std::fs::read_to_string(format!("{ROOT}/docs/tutorial.md")).unwrap());
    let psql =
        |script: &str| run(front.psql_with("options='-c auto.offset.reset=earliest'").arg("-q"), script).success();
    let (mut compared, late_order) = (0, blocks(&page, "sh\necho '")[0].0.split('\'').next().unwrap());
    for (sql, table) in blocks(&page, "sql\n") {
        let (statements, query) =
            sql.split_at(sql.rfind("\nSELECT").or(sql.starts_with("SELECT").then_some(0)).unwrap_or(sql.len()));
        psql(statements);
        if query.contains("city = 'Oslo'") {
            front.server.produce("orders", late_order);
        }
        if let Some(table) = table {
            let deleted = if query.contains("EMIT CHANGES") { "|f\n" } else { "\n" };
            wait_for_value(query, || psql(query), &as_psql_prints(table).replace('\n', deleted));
            compared += 1;
        }
    }
    assert_eq!(compared, 6);
    assert_contains(&psql("SELECT place FROM top_pages EMIT CHANGES LIMIT 1;"), "1|f");
}

#[test]
fn ctrl_c_ends_a_push_query() {
    let front = Front::with_shop(&[]);
    let mut psql = Process::start(front.psql_with("").args(["-c", "SELECT * FROM prices EMIT CHANGES"]));
    wait_until("the query runs", || front.server.open_queries() == 2);
    psql.signal("INT");
    assert_contains(&psql.finish().refusal(), "57014: canceling statement due to user request");
    wait_until("the query has stopped", || front.server.open_queries() == 1);

    let timed = front.psql("SET statement_timeout = '50ms'; SELECT * FROM prices EMIT CHANGES;");
    assert_contains(&timed.refusal(), "57014: canceling statement due to statement timeout");
}

#[test]
fn an_error_has_its_code_its_place_and_its_hint() {
    let front = Front::with_shop(&[]);
    let error = front.psql("SELECT 'é' AS e,\n  \"item\", cnets FROM public.latest;").refusal();
    assert_contains(&error, "42703: LATEST has no column CNETS\nLINE 2:   \"item\", cnets FROM public.latest;\n");
    assert_contains(&error, &format!("\n{}^\nHINT:  did you mean CENTS?", " ".repeat(18)));
    for (statement, code) in [
        ("SELECT * FORM latest;", "42601"),
        ("SELECT * FROM nothing;", "42P01"),
        ("SELECT NOTHING(item) FROM latest;", "42883"),
        ("CREATE TABLE latest AS SELECT * FROM prices;", "42P07"),
        ("SELECT * FROM latest WHERE item = $1;", "42P02"),
        ("SET client_encoding = 'LATIN1';", "22023"),
        ("COPY latest TO '/tmp/file';", "42601"),
        ("BEGIN READ ONLY; INSERT INTO prices VALUES ('a', 1);", "25006"),
        ("BEGIN; SAVEPOINT a; INSERT INTO prices VALUES ('a', 1); SAVEPOINT b; ROLLBACK TO b; ROLLBACK TO a;", "0A000"),
    ] {
        assert_contains(&front.psql(statement).refusal(), &format!("ERROR:  {code}: "));
    }
}

#[test]
fn names_show_in_lower_case_and_are_found_again() {
    let front = Front::start(&[]);
    let script = r#"CREATE STREAM "Odd" (plain INT, "lower" INT, "Mixed" STRUCT<inner_field INT>)
                      WITH (KAFKA_TOPIC='odd', VALUE_FORMAT='JSON', PARTITIONS=1);
                    INSERT INTO "public"."Odd" ("plain", lower, "Mixed") VALUES (1, 2, STRUCT("inner_field" := 3));
                    \pset tuples_only off
                    \pset footer off
                    SELECT * FROM "Odd";
                    SELECT "Odd"."plain" AS "first", "lower", lower + 1 AS "Next" FROM "Odd" WHERE "Mixed"->"inner_field" = 3;"#;
    let printed = run(front.psql_with("").arg("-q"), script).success();
    assert_eq!(printed, "plain|lower|Mixed\n1|2|{\"inner_field\":3}\nfirst|lower|Next\n1|2|3\n");
    assert_eq!(front.server.consume("odd"), "null|{\"PLAIN\":1,\"lower\":2,\"Mixed\":{\"INNER_FIELD\":3}}\n");
}

#[test]
fn every_kind_of_reply_is_a_table() {
    let front = Front::with_shop(&[]);
    front.psql("CREATE TYPE place AS STRUCT<city STRING>;").success();
    for (statement, part) in [
        ("SHOW STREAMS;", "EVERYTHING|everything|KAFKA|JSON|false\n"),
        ("SHOW TABLES EXTENDED;", "sourceDescriptions[2].topic|prices\n"),
        ("SHOW TOPICS EXTENDED;", "everything|1|0|0\n"),
        ("SHOW QUERIES;", "|PERSISTENT|RUNNING|LATEST|CREATE TABLE"),
        ("SHOW FUNCTIONS;", "ABS|SCALAR|"),
        ("SHOW TYPES;", "PLACE|STRUCT<`CITY` STRING>\n"),
        ("SET auto.offset.reset TO earliest; SHOW PROPERTIES;", "auto.offset.reset|earliest\n"),
        ("DEFINE a = 'b'; DEFINE token = 'c'; SHOW VARIABLES;", "a|b\ntoken|[hidden]\n"),
        ("SHOW CONNECTOR PLUGINS;", "freshet.Generator|source|"),
        ("SHOW CREATE prices;", "CREATE TABLE"),
        ("SHOW server_version;", "15.0\n"),
        ("DESCRIBE prices;", "item|STRING|key\ncents|INTEGER|\n"),
        ("DESCRIBE FUNCTION abs;", "name|ABS\n"),
        ("EXPLAIN SELECT * FROM prices EMIT CHANGES;", "executionPlan|"),
        ("EXPLAIN (FORMAT DOT) SELECT * FROM prices EMIT CHANGES;", "digraph"),
        ("PRINT prices FROM BEGINNING LIMIT 1;", "{\"CENTS\":250}"),
        ("ASSERT TOPIC prices;", "ASSERT\n"),
    ] {
        assert_contains(&front.psql(statement).success(), part);
    }
}

#[test]
fn copy_writes_the_rows_before_a_wrong_one_and_says_so() {
    let front = Front::with_shop(&[]);
    let error = front.psql(
        "COPY everything (id, s, i) FROM STDIN CSV HEADER;\nid,s,i\n1,\"\",\n2,\"a\n\"\"b\",3\n3,c,x\n4,d,5\n\\.\n",
    );
    let error = error.refusal();
    assert_contains(&error, "22P02: row 3: cannot read i as INTEGER");
    assert_contains(&error, "and stay: 2");
    let copied = front.psql("COPY everything (id, s, i) TO STDOUT (FORMAT csv, HEADER true, DELIMITER ';');").success();
    assert_eq!(copied, "id;s;i\n1;\"\";\n2;\"a\n\"\"b\";3\n");
}
