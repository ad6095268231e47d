//! `freshet cli`, as scripts use it.

use serde_json::{Value, json};

use crate::harness::{Log, Process, Server, assert_contains, closed_address, freshet, run};

fn with_notes() -> Server {
    let server = Server::start(Log::Embedded);
    server.ksql(
        "CREATE STREAM notes (id INT KEY, text STRING) WITH (KAFKA_TOPIC='notes', VALUE_FORMAT='JSON', PARTITIONS=1);
         INSERT INTO notes VALUES (1, 'red \u{1b}[31m\u{9b}');",
    );
    server
}

#[test]
fn settings_and_variables_last_from_one_statement_to_the_next() {
    let script = "SET 'auto.offset.reset' = 'earliest'; DEFINE source = 'notes';
                  SELECT id FROM ${source} EMIT CHANGES LIMIT 1; UNDEFINE source; SELECT id FROM ${source};";
    let finished = with_notes().cli(&["-e", script]);
    let expected = "Set 'auto.offset.reset' to 'earliest'\n ID\n------------\n 1\nLimit Reached\n";
    assert_eq!(String::from_utf8_lossy(&finished.stdout), expected);
    assert_contains(&finished.failure(), "the variable source is not defined");
}

#[test]
fn a_script_stops_at_its_first_failure_and_names_the_line() {
    let (server, file) = (with_notes(), tempfile::NamedTempFile::new().unwrap());
    let script = "\u{feff}-- a; comment\r\nINSERT INTO notes VALUES (2, ';');\r\n\r\n  SELECT txet FROM notes;\r\nDROP STREAM notes;";
    std::fs::write(&file, script).unwrap();
    let message = server.cli(&["-f", file.path().to_str().unwrap()]).failure();
    assert!(message.starts_with("error: "), "{message}");
    assert_contains(
        &message,
        "(line 4, column 10)\n  |\n4 |   SELECT txet FROM notes;\n  |          ^^^^ did you mean TEXT?",
    );
    assert_eq!(server.pull("SELECT id FROM notes;"), json!([[1], [2]]));
}

#[test]
fn control_characters_are_never_printed_raw() {
    let server = with_notes();
    assert_contains(&server.cli(&["-e", "SELECT text FROM notes;"]).success(), " red \\u001b[31m\\u009b\n");
    let lines = server.cli(&["-e", "SELECT text FROM notes;", "--output", "json"]).success();
    assert!(!lines.contains(['\u{1b}', '\u{9b}']));
    let row: Value = serde_json::from_str(lines.lines().nth(1).unwrap()).unwrap();
    assert_eq!(row["row"]["columns"], json!(["red \u{1b}[31m\u{9b}"]));
}

#[test]
fn csv_holds_only_rows_with_their_exact_values() {
    let script = r#"CREATE STREAM odd (t STRING, n BIGINT, d DECIMAL(22, 2), a ARRAY<STRING>)
                      WITH (KAFKA_TOPIC='odd', VALUE_FORMAT='JSON', PARTITIONS=1);
                    INSERT INTO odd VALUES ('null', 9007199254740993, 12345678901234567890.10, ARRAY['a', 'b']);
                    INSERT INTO odd (t, n) VALUES ('', -1);
                    INSERT INTO odd (n) VALUES (2);
                    INSERT INTO odd (t) VALUES ('=1+1');
                    INSERT INTO odd (t) VALUES ('a,"b"
c');
                    SELECT * FROM odd;"#;
    let expected = r#""T","N","D","A"
"null",9007199254740993,12345678901234567890.10,"[""a"",""b""]"
"",-1,,
,2,,
"'=1+1",,,
"a,""b""
c",,,
"#;
    let server = with_notes();
    assert_eq!(server.cli(&["-e", script, "--output", "csv"]).success(), expected);
    let switched = server.cli(&["-e", "output csv\nSELECT text FROM notes;"]).success();
    assert_eq!(switched, "\"TEXT\"\n\"red \u{1b}[31m\u{9b}\"\n");
}

#[test]
fn every_kind_of_reply_is_laid_out() {
    let server = with_notes();
    server.ksql(
        "CREATE TYPE point AS STRUCT<x DECIMAL(4, 1)>; CREATE TABLE n AS SELECT id, COUNT(*) FROM notes GROUP BY id;",
    );
    let cases = [
        ("SHOW STREAMS;", " NOTES       | notes       | KAFKA      | JSON         | false\n"),
        ("SHOW TABLES;", " N          | N           | KAFKA "),
        ("SHOW TOPICS;", " notes       | 1          | 1\n"),
        ("SHOW QUERIES;", " | PERSISTENT | RUNNING | N "),
        ("SHOW QUERIES EXTENDED;", "Execution plan"),
        ("SHOW TYPES;", " POINT     | STRUCT<X DECIMAL(4, 1)>\n"),
        ("SHOW FUNCTIONS;", "| AGGREGATE | AGGREGATE\n"),
        ("SHOW PROPERTIES;", "| default_\n"),
        ("DEFINE a = 'b'; SHOW VARIABLES;", " a             | b\n"),
        ("DESCRIBE n;", "| INTEGER (primary key)\n"),
        ("DESCRIBE STREAMS EXTENDED;", "Queries that read it"),
        ("DESCRIBE FUNCTION ucase;", " UCASE(text STRING) | STRING\n"),
        ("EXPLAIN SELECT * FROM notes EMIT CHANGES;", "Sources         : NOTES\n"),
        ("SHOW TOPICS EXTENDED;", "| Consumers | Consumer Groups\n"),
        ("DESCRIBE n EXTENDED;", "\n notes       | 0         | 0            | 1          | "),
        ("ASSERT TOPIC 'notes';", "Topic notes exists\n"),
        ("ASSERT NOT EXISTS SCHEMA SUBJECT 's';", "Schema with subject s does not exist\n"),
        ("PRINT 'notes' FROM BEGINNING LIMIT 1;", "Value format: JSON or KAFKA_STRING\nrowtime: "),
        ("DROP STREAM IF EXISTS nothing;", "NOTHING"),
    ];
    for (script, expected) in cases {
        // With no terminal, standard input is the script.
        assert_contains(&run(&mut freshet(&["cli", &server.url]), script).success(), expected);
    }
}

#[test]
fn run_script_shares_the_session_and_names_the_file_of_a_failure() {
    let (server, folder) = (with_notes(), tempfile::tempdir().unwrap());
    let write = |name: &str, script: &str| std::fs::write(folder.path().join(name), script).unwrap();
    let cli = |arguments: &[&str]| run(freshet(&["cli", &server.url]).args(arguments).current_dir(&folder), "");
    write("it's å.sql", "INSERT INTO notes (id) VALUES (${id});\nDEFINE source = 'notes'");
    let script = "RUN SCRIPT 'it''s å.sql'; SELECT id FROM ${source} WHERE id > 1;";
    assert_contains(&cli(&["--define", "id=7", "-e", script]).success(), "\n 7\n");

    write("wrong.sql", "\nSELECT txet FROM notes;");
    write("outer.sql", "\n\nRUN SCRIPT 'wrong.sql'; DROP STREAM notes;");
    let message = cli(&["-f", "outer.sql"]).failure();
    assert!(message.starts_with("error: wrong.sql: "), "{message}");
    assert_contains(&message, "(line 2, column 8) (in the statement at line 3)\n");
    write("loop.sql", "RUN SCRIPT './loop.sql';");
    assert_contains(&cli(&["-f", "loop.sql"]).failure(), "./loop.sql would run itself without end");
    assert_contains(&cli(&["-e", "RUN SCRIPT 'none.sql';"]).failure(), "cannot read none.sql");
    assert_eq!(server.pull("SELECT id FROM notes;"), json!([[1], [7]]));
}

#[test]
fn spool_copies_statements_replies_and_errors_until_it_is_off() {
    let (server, folder) = (with_notes(), tempfile::tempdir().unwrap());
    let cli = |script: &str| run(freshet(&["cli", &server.url]).current_dir(&folder), script);
    let spooled = || std::fs::read_to_string(folder.path().join("log.txt")).unwrap();
    let shown = cli("SPOOL 'log.txt';\nSELECT id FROM notes;\nspool off\nSHOW TOPICS;").success();
    let (opening, rows) = ("Spooling to log.txt, until SPOOL OFF\n", " ID\n----\n 1\nQuery Completed\n");
    assert_contains(&shown, rows);
    let first = format!("{opening}ksql> SELECT id FROM notes;\n{rows}ksql> spool off\n");
    assert_eq!(spooled(), first);

    let message = cli("spool log.txt\nspool other.txt").failure();
    assert_contains(&message, "already spooling to log.txt");
    assert_eq!(spooled(), format!("{first}{opening}ksql> spool other.txt\n{message}"));
    assert_contains(&cli("spool no/such/folder").failure(), "cannot spool to no/such/folder");
}

#[test]
fn commands_work_in_scripts_too() {
    let server = with_notes();
    let script = "output\noutput json\nSHOW TYPES;\nserver\nversion\nhelp\nexit\nnonsense;";
    let shown = server.cli(&["-e", script]).success();
    let lines: Vec<&str> = shown.lines().collect();
    assert_eq!([lines[0], lines[2]], ["TABULAR", &server.url]);
    assert_eq!(serde_json::from_str::<Value>(lines[1]).unwrap()["@type"], "type_list");
    assert_contains(lines[3], &format!("Client {}, server ", env!("CARGO_PKG_VERSION")));
    assert_contains(&shown, "RUN SCRIPT");
}

#[test]
fn an_interrupt_ends_a_push_query() {
    let server = with_notes();
    let mut cli = Process::start(&mut freshet(&["cli", &server.url, "-e", "SELECT id FROM notes EMIT CHANGES;"]));
    assert_eq!(cli.next_line(), " ID");
    cli.signal("INT");
    let finished = cli.finish();
    assert_eq!((finished.code, finished.stderr.trim()), (Some(130), "Query terminated"));
}

#[test]
fn a_server_that_dies_in_a_query_is_a_failure() {
    let mut server = with_notes();
    let mut cli = Process::start(&mut freshet(&["cli", &server.url, "-e", "SELECT id FROM notes EMIT CHANGES;"]));
    cli.next_line();
    server.kill();
    assert_contains(&cli.finish().failure(), "lost the connection");
}

#[test]
fn a_server_that_is_down_gives_one_line() {
    let (address, _closed) = closed_address();
    for arguments in [
        ["cli", &address, "-e", "SHOW STREAMS;"],
        ["produce", "t", "--url", &address],
        ["consume", "t", "--url", &address],
    ] {
        let message = run(&mut freshet(&arguments), "").failure();
        assert!(message.starts_with(&format!("error: cannot reach a server at http://{address}")), "{message}");
        assert_eq!(message.lines().count(), 1, "{message}");
    }
}

#[test]
fn a_command_keeps_its_status_when_nobody_reads_its_output() {
    let script = tempfile::Builder::new().suffix(".sql").tempfile().unwrap();
    for (sql, status) in [("SHOW STREAMS;", 0), ("DESCRIBE nothing;", 1)] {
        std::fs::write(&script, sql).unwrap();
        for subcommand in ["test", "check"] {
            let (reader, writer) = std::io::pipe().unwrap();
            drop(reader);
            let finished = freshet(&[subcommand]).arg(script.path()).stdout(writer).output().unwrap();
            assert_eq!(finished.status.code(), Some(status), "{subcommand}: {finished:?}");
        }
    }
}
