//! `freshet migrate`.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::certificates::{Authority, STORE_PASSWORD};
use crate::harness::{Finished, Log, Process, Server, assert_contains, freshet, kafka_tools, run};

const HISTORY: &str = "default_ksql_MIGRATION_EVENTS_freshet";
const NOTES: &str = "CREATE STREAM notes (n INT) WITH (KAFKA_TOPIC='${topic}', VALUE_FORMAT='JSON', PARTITIONS=1);\n";
const WAITS: &str = "ASSERT TOPIC go TIMEOUT 2 MINUTES;";

on_both_logs!(migrations_are_applied_once_and_in_order, of_many_runs_at_once_only_one_applies_each_migration);

struct Project(TempDir);

impl Project {
    /// As `ksql-migrations` would have left it. Each script is the next version.
    fn new(url: &str, settings: &str, scripts: &[&str]) -> Project {
        let project = Project(tempfile::tempdir().unwrap());
        std::fs::create_dir(project.0.path().join("migrations")).unwrap();
        project.configure(&format!("ksql.server.url={}\n# ssl.alpn=false\n{settings}", url.replace(':', "\\:")));
        (1..).zip(scripts).for_each(|(version, script)| project.write(version, script));
        project
    }

    fn configure(&self, settings: &str) {
        std::fs::write(self.0.path().join("ksql-migrations.properties"), settings).unwrap();
    }

    fn file(&self, version: u32) -> PathBuf {
        self.0.path().join(format!("migrations/V{version:06}__Step_{version}.sql"))
    }

    fn write(&self, version: u32, script: &str) {
        std::fs::write(self.file(version), script).unwrap();
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = freshet(&["migrate"]);
        command.args(arguments).current_dir(&self.0);
        command
    }

    fn run(&self, arguments: &[&str]) -> Finished {
        run(&mut self.command(arguments), "")
    }

    /// That of each version, as `info` lists them.
    fn states(&self) -> Vec<String> {
        let table = self.run(&["info"]).success();
        table.lines().skip(3).map(|row| row.split('|').nth(2).unwrap().trim().to_owned()).collect()
    }
}

fn insert(n: u32) -> String {
    format!("INSERT INTO notes VALUES ({n});\n")
}

fn notes() -> String {
    NOTES.replace("${topic}", "notes")
}

fn migrations_are_applied_once_and_in_order(log: Log) {
    let mut server = Server::start(log);
    let project = Project::new(&server.url, "", &[NOTES, &insert(2), &insert(3), &insert(4)]);
    let plan = project.run(&["apply", "--dry-run", "-u", "2", "-d", "topic=migrate_in_order"]).success();
    assert_contains(
        &plan,
        "-- Would apply version 1: Step 1\nCREATE STREAM notes (n INT) WITH (KAFKA_TOPIC='migrate_in_",
    );
    assert!(plan.contains("VALUES (2)") && !plan.contains("VALUES (3)"), "{plan}");
    assert_eq!(project.states(), ["PENDING"; 4]);
    assert_eq!(server.ksql("SHOW STREAMS;")[0]["streams"], json!([]));

    project.run(&["apply", "--next", "--define", "topic=migrate_in_order"]).success();
    project.run(&["apply", "--until", "3"]).success();
    assert_eq!(project.states(), ["MIGRATED", "MIGRATED", "MIGRATED", "PENDING"]);

    server.shut_down();
    server.start_again();
    assert_contains(&project.run(&["apply", "--all", "--url", &server.url]).success(), "The current version is 4");
    assert_contains(&project.run(&["apply", "--url", &server.url]).success(), "Nothing to apply");
    assert_eq!(server.pull("SELECT n FROM notes;"), json!([[2], [3], [4]]));
    let applied = server.pull("SELECT version FROM migration_events WHERE state = 'MIGRATED';");
    assert_eq!(applied, json!([[1], [2], [3], [4]]));
}

fn of_many_runs_at_once_only_one_applies_each_migration(log: Log) {
    let server = Server::start(log);
    let project = Project::new(&server.url, "", &[NOTES, &insert(2), &insert(3), &insert(4)]);
    let arguments = ["apply", "-d", "topic=migrate_at_once"];
    let mut runs: Vec<_> = (0..6).map(|_| Process::start(&mut project.command(&arguments))).collect();
    let mut applied = 0;
    for finished in runs.iter_mut().map(Process::finish) {
        applied += String::from_utf8_lossy(&finished.stdout).matches("Applying").count();
        if finished.code != Some(0) {
            assert_contains(&finished.failure(), "another run");
        }
    }
    assert_eq!(applied, 4);
    assert_eq!(server.pull("SELECT n FROM notes;"), json!([[2], [3], [4]]));
}

#[test]
fn a_new_project_takes_new_files() {
    let (server, dir) = (Server::start(Log::Embedded), tempfile::tempdir().unwrap());
    let migrate = |arguments: &[&str]| run(freshet(&["migrate"]).args(arguments).current_dir(&dir), "");
    assert_contains(&migrate(&["info"]).failure(), "--config-file");
    migrate(&["new-project", "p", &server.url]).success();
    assert_contains(&migrate(&["new", "p"]).failure(), "cannot create p/ksql-migrations.properties");

    let create = |more: &[&str]| migrate(&[&["-c", "p/ksql-migrations.properties", "create"], more].concat());
    assert_eq!(create(&["Add users"]).success(), "Created p/migrations/V000001__Add_users.sql\n");
    create(&["-v", "7", "x"]).success();
    assert_contains(&create(&["y"]).success(), "V000008__y.sql");
    assert_contains(&create(&["-v", "7", "z"]).failure(), "has version 7 already");
    assert_contains(&create(&["../z"]).failure(), "cannot be part of a file's name");
    assert_contains(&migrate(&["info", "-c", "p/ksql-migrations.properties"]).success(), "| Add users | PENDING");
}

#[test]
fn a_dry_run_is_checked_against_the_service_and_shows_no_secret() {
    let script = "DEFINE api_token = 's3cret-1'; INSERT INTO notes VALUES ('${api_token}', '${db_password}', '${n}');
                  CREATE SINK CONNECTOR c WITH ('connector.class'='Jdbc', 'connection.password'='s3cret-2');";
    let server = Server::start(Log::Embedded);
    let project = Project::new(&server.url, "", &[script]);
    let refusal = project.run(&["apply", "--dry-run", "-d", "db_password=s3cret-3", "-d", "n=plain"]).failure();
    assert!(
        refusal.contains("Step_1.sql: there is no stream or table named NOTES") && !refusal.contains("s3cret"),
        "{refusal}"
    );
    server.ksql(
        "CREATE STREAM notes (a STRING, b STRING, c STRING) WITH (KAFKA_TOPIC='n', VALUE_FORMAT='JSON', PARTITIONS=1);",
    );
    let plan = project.run(&["apply", "--dry-run", "-d", "db_password=s3cret-3", "-d", "n=plain"]).success();
    assert!(plan.contains("VALUES ('hidden', 'hidden', 'plain')") && !plan.contains("s3cret"), "{plan}");
}

#[test]
fn a_failure_is_recorded_and_the_mended_file_is_run_again() {
    let server = Server::start(Log::Embedded);
    let project = Project::new(&server.url, "", &[&notes(), "SHOW TYPES;\nINSERT INTO ntoes VALUES (2);", &insert(3)]);
    let message = project.run(&["apply"]).failure();
    assert_contains(&message, "V000002__Step_2.sql: there is no stream or table named NTOES (line 2, column 13)");
    assert_eq!(project.states(), ["MIGRATED", "ERROR", "PENDING"]);
    assert_contains(&project.run(&["info"]).success(), "named NTOES");

    project.write(2, &insert(2));
    project.run(&["apply"]).success();
    assert_eq!(server.pull("SELECT n FROM notes;"), json!([[2], [3]]));
}

#[test]
fn a_file_that_cannot_run_stops_all_before_any_is_applied() {
    let server = Server::start(Log::Embedded);
    let project = Project::new(&server.url, "", &[&format!("DEFINE mine = '1'; {}", notes())]);
    for (script, words) in [
        ("\nINSERT notes VALUES (1);", "(line 2, column 8)"),
        ("SELECT * FROM notes EMIT CHANGES;", "cannot have a SELECT"),
        ("RUN SCRIPT 'other.sql';", "its checksum"),
        ("INSERT INTO notes VALUES (${mine});", "the variable mine is not defined"),
    ] {
        project.write(2, script);
        assert_contains(&project.run(&["apply"]).failure(), words);
    }
    assert_eq!(project.states(), ["PENDING"; 2]);
    std::fs::write(project.0.path().join("migrations/V3__short.sql"), "").unwrap();
    std::fs::write(project.0.path().join("migrations/V000002__twin.sql"), "").unwrap();
    let message = project.run(&["apply"]).failure();
    assert!(message.contains("V3__short.sql is left out") && message.contains("have the same version"), "{message}");
}

#[test]
fn an_applied_file_may_not_change_or_go() {
    let server = Server::start(Log::Embedded);
    let project = Project::new(&server.url, "", &["", &insert(2), &notes()]);
    project.run(&["apply", "--next"]).success();
    project.run(&["apply", "--version", "3"]).success();
    assert_eq!(project.states(), ["MIGRATED", "SKIPPED", "MIGRATED"]);
    assert_contains(&project.run(&["validate"]).stderr, "V000002__Step_2.sql is older than the current version");
    assert_contains(&project.run(&["apply", "--version", "2"]).failure(), "version 2 is not pending");

    project.write(3, &format!("-- a comment\n{}", notes()));
    project.write(4, &insert(4));
    for command in ["validate", "apply"] {
        assert_contains(&project.run(&[command]).failure(), "V000003__Step_3.sql has changed since it was applied");
    }
    project.run(&["mark", "3", "migrated"]).success();
    project.run(&["validate"]).success();
    std::fs::remove_file(project.file(1)).unwrap();
    assert_contains(&project.run(&["validate"]).failure(), "version 1 (Step 1) was applied, and its file is gone");

    project.run(&["destroy-metadata"]).success();
    assert_eq!(project.states(), ["PENDING"; 3]);
    assert_eq!(server.pull("SELECT n FROM notes;"), json!([]));
}

#[test]
fn a_stopped_run_is_recorded_and_a_killed_one_blocks_others_until_it_is_marked() {
    let server = Server::start(Log::Embedded);
    let project = Project::new(&server.url, "", &[WAITS]);
    let stop_with = |signal: &str| {
        let mut first = Process::start(&mut project.command(&["apply"]));
        assert_eq!(first.next_line(), "Applying version 1: Step 1");
        assert_contains(&project.run(&["apply"]).failure(), "another run has been applying version 1");
        first.signal(signal);
        first.finish().code
    };
    assert_eq!((stop_with("TERM"), project.states()), (Some(130), vec!["ERROR".to_owned()]));
    assert_eq!((stop_with("KILL"), project.states()), (None, vec!["RUNNING".to_owned()]));
    assert_contains(&project.run(&["apply"]).failure(), "freshet migrate mark 1 failed");
    project.run(&["mark", "1", "failed"]).success();

    // One that was marked while it lived must not report success.
    let mut slow = Process::start(&mut project.command(&["apply"]));
    slow.next_line();
    project.run(&["mark", "1", "failed"]).success();
    server.create_uncompacted_topic("go", 1);
    assert_contains(&slow.finish().failure(), "version 1 was applied, but that is not recorded");
}

#[test]
fn the_history_has_its_stated_format_and_a_newer_one_is_left_alone() {
    let server = Server::start(Log::Embedded);
    let project = Project::new(&server.url, "", &["", "-- two"]);
    project.run(&["initialize-metadata"]).success();
    let stored = r#"{"format":1,"sequence":0,"id":"a","version":1,"name":"Step 1","state":"MIGRATED",
        "checksum":"d41d8cd98f00b204e9800998ecf8427e","started_on":0,"completed_on":1000,"error_reason":null}"#;
    server.produce(HISTORY, &format!("null|{}\nnull|no event\n", stored.replace('\n', "")));
    assert_contains(&project.run(&["info"]).success(), "MIGRATED | 1970-01-01T00:00:00Z | 1970-01-01T00:00:01Z");
    project.run(&["apply"]).success();
    let names =
        |json: &str| Vec::from_iter(serde_json::from_str::<Value>(json).unwrap().as_object().unwrap().keys().cloned());
    assert_eq!(names(server.consume(HISTORY).lines().last().unwrap().strip_prefix("null|").unwrap()), names(stored));

    server.produce(HISTORY, "null|{\"format\":2}\n");
    project.write(3, "");
    let before = server.consume(HISTORY);
    assert_contains(&project.run(&["apply"]).failure(), "record 5 has format 2, and this Freshet reads up to 1");
    assert_eq!(server.consume(HISTORY), before);
}

#[test]
fn kafka_keeps_the_history_for_ever_and_apart_from_that_of_ksqldb() {
    let server = Server::start(Log::Kafka);
    server.create_uncompacted_topic("migrate_theirs", 1);
    let settings = "ksql.migrations.stream.name=my_events\nksql.migrations.stream.topic.name=migrate_theirs\n\
                    ksql.migrations.table.name=MINE\nksql.migrations.topic.replicas=1";
    let finished = Project::new(&server.url, settings, &[""]).run(&["apply"]);
    assert_eq!((finished.code, finished.stderr.as_str()), (Some(0), ""));
    assert_eq!(server.consume("migrate_theirs"), "");
    assert_eq!(server.consume("migrate_theirs_freshet").lines().count(), 2);
    let description = kafka_tools::administer("migrate_theirs_freshet", &["--describe"]);
    assert!(description.contains("PartitionCount: 1") && description.contains("retention.ms=-1"), "{description}");
}

#[test]
fn the_projects_stores_and_password_log_in_and_flags_win_over_them() {
    let authority = Authority::new();
    let guard = authority.guard_server("pw");
    let guard = guard.each_ref().map(String::as_str);
    let server = Server::with_settings(Log::Embedded, &[&["listeners=https://127.0.0.1:1"], &guard[..]].concat());

    let settings = format!(
        "ssl.truststore.location={}\nssl.truststore.password={STORE_PASSWORD}\nssl.keystore.location={}\n\
         ssl.keystore.password={STORE_PASSWORD}\nssl.key.alias=\nssl.alpn=true\nksql.migrations.topic.replicas=3\n\
         ksql.auth.basic.username=ann\nksql.auth.basic.password=pw\n",
        authority.path("ca.p12"),
        authority.path("client.p12")
    );
    let project = Project::new(&server.url, &settings, &[&notes()]);
    project.run(&["apply"]).success();
    assert_contains(&project.run(&["apply", "--user", "ann", "--password", "wrong"]).failure(), "password");

    let other_name = server.url.replace("127.0.0.1", "localhost");
    assert_contains(&project.run(&["info", "--url", &other_name]).failure(), "TLS with");
    project.configure(&format!("{settings}ssl.verify.host=false"));
    assert_contains(&project.run(&["info", "--url", &other_name]).success(), "MIGRATED");
}

#[test]
fn a_server_that_is_not_freshet_gets_the_headers_and_no_statement() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new(&format!("http://{}", listener.local_addr().unwrap()), "", &[&notes()]);
    std::fs::write(project.0.path().join("headers"), "X-One: a b\nX-Two=c\n").unwrap();
    let mut process = Process::start(&mut project.command(&["apply", "--headers", "headers"]));
    for (status, body) in [("200 OK", r#"{"KsqlServerInfo":{"ksqlServiceId":"default_"}}"#), ("404 Not Found", "")] {
        let mut connection = listener.accept().unwrap().0;
        let head: Vec<_> =
            BufReader::new(&connection).lines().map(Result::unwrap).take_while(|l| !l.is_empty()).collect();
        assert!(head[0].starts_with("GET ") && ["x-one: a b", "x-two: c"].iter().all(|h| head.iter().any(|l| l == h)));
        write!(connection, "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    }
    assert_contains(&process.finish().failure(), "is not a Freshet server");
}
