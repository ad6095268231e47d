//! `freshet check`.

use crate::harness::{Log, Server, assert_contains, closed_address, freshet, run};
use crate::registry::Registry;

const ORDERS: &str = "CREATE STREAM orders (id INT KEY, who STRING, price DECIMAL(6, 2), n INT, at BIGINT) \
                      WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='JSON', PARTITIONS=1);\n";
const USERS: &str = "CREATE TABLE users (who STRING PRIMARY KEY, city STRING) \
                     WITH (KAFKA_TOPIC='users', VALUE_FORMAT='JSON', PARTITIONS=1);\n";
/// Settles what would differ for every query.
const AS_KSQLDB: [&str; 2] = ["--set=processing.guarantee=at_least_once", "--set=cache.max.bytes.buffering=10000000"];

/// The exit status and the report, for `script` as `a.sql`.
fn check(script: &str, flags: &[&str]) -> (i32, String) {
    check_files(&[("a.sql", script)], &[&["a.sql"], flags].concat())
}

fn check_files(files: &[(&str, &str)], arguments: &[&str]) -> (i32, String) {
    let dir = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(dir.path().join(name), text).unwrap());
    let finished = run(freshet(&["check"]).args(arguments).current_dir(&dir).env("TMPDIR", dir.path()), "");
    assert_eq!(std::fs::read_dir(&dir).unwrap().count(), files.len(), "it wrote a file");
    (finished.code.unwrap(), String::from_utf8(finished.stdout).unwrap() + &finished.stderr)
}

/// The first line of each finding.
fn headlines(report: &str) -> Vec<&str> {
    report.lines().filter(|line| line.starts_with("a.sql:")).collect()
}

#[test]
fn a_script_that_runs_as_in_ksqldb_has_no_findings_and_nothing_is_contacted() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let servers = [
        format!("--set=bootstrap.servers={address}"),
        format!("--set=ksql.schema.registry.url=http://{address}"),
        format!("--set=ksql.connect.url=http://{address}"),
    ];
    let script = format!(
        "{ORDERS}{USERS}SET 'auto.offset.reset' = 'earliest';
         CREATE TABLE totals WITH (VALUE_FORMAT='AVRO') AS SELECT id, MAX(price) / 100 AS p, MAX(n) / 3 AS n
           FROM orders WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY id;
         CREATE STREAM placed AS SELECT o.who, city, TIMESTAMPTOSTRING(at, 'HH', 'UTC') AS hour,
           GREATEST(price, price) AS p FROM orders o JOIN users u ON o.who = u.who
           WHERE n > -1 OR NOT (city IS NULL);
         INSERT INTO orders (id, n) VALUES (1, 2);
         spool off
         SELECT * FROM totals WHERE id = 1; DESCRIBE placed; DROP STREAM placed DELETE TOPIC;"
    );
    let flags = [&AS_KSQLDB[..], &servers.each_ref().map(String::as_str)].concat();
    assert_eq!(check(&script, &flags), (0, "9 statements: 0 failing, 0 different, 0 not checked, 9 fine\n".to_owned()));
    assert!(listener.accept().is_err());
}

#[test]
fn each_fault_is_told_once_and_what_depends_on_it_is_not_blamed() {
    let script = format!(
        "{ORDERS}CREATE STREAM big AS
           SELECT id, pirce FROM orders;
         CREATE STREAM bigger AS SELECT * FROM big;
         CREATE STREAM biggest AS SELECT * FROM bigger;
         CREATE TYPE address AS STRUCT<city STRING;
         CREATE STREAM homes (a ADDRESS) WITH (KAFKA_TOPIC='h', VALUE_FORMAT='JSON', PARTITIONS=1);
         SELECT * FROM odrers EMIT CHANGES;
         CREATE STREAM big AS SELECT id, price FROM orders;
         SELECT nothing FROM big EMIT CHANGES;"
    );
    let (status, report) = check(&script, &AS_KSQLDB);
    assert_eq!(status, 1);
    let expected = ["3: fails", "4: not checked", "6: fails", "7: not checked", "8: fails", "10: fails"];
    let found = headlines(&report);
    assert_eq!(found.len(), expected.len(), "{report}");
    found.iter().zip(expected).for_each(|(line, start)| assert!(line[6..].starts_with(start), "{report}"));
    assert_contains(&report, "^^^^^ did you mean PRICE?");
    assert_contains(&report, "it depends on BIG, which could not be planned\n  also: a.sql:5\n");
    assert_contains(&report, "9 statements: 4 failing, 0 different, 3 not checked, 2 fine");
}

#[test]
fn every_java_function_is_named_even_where_the_columns_are_unknown() {
    let script = format!(
        "{ORDERS}CREATE STREAM a AS SELECT id, geohash(n) AS g FROM orders WHERE is_fraud(who);
         CREATE STREAM raw WITH (KAFKA_TOPIC='raw', VALUE_FORMAT='AVRO', PARTITIONS=1);
         CREATE STREAM b AS SELECT geohash(x) AS g FROM raw;"
    );
    let (status, report) = check(&script, &[]);
    assert_eq!(status, 1);
    assert_eq!(report.matches("fails: there is no function GEOHASH").count(), 1, "{report}");
    assert_contains(&report, "define it with CREATE FUNCTION\n  also: a.sql:4\n");
    assert_contains(&report, "a.sql:2: fails: there is no function IS_FRAUD");
}

#[test]
fn each_difference_is_reported_at_its_line_and_fails_nothing() {
    let cases = [
        ("SET 'ksql.streams.topology.optimization' = 'all';", "topology.optimization has no effect in Freshet"),
        ("SET 'max.request.size' = '2000000';", "has no effect on one query"),
        ("SELECT price / n FROM orders EMIT CHANGES;", "rounded half up"),
        ("SELECT MAX(price) / COUNT(*) FROM orders GROUP BY id EMIT CHANGES;", "rounded half up"),
        ("SELECT SUM(n) FROM orders GROUP BY id EMIT CHANGES;", "a SUM is NULL while it does not fit"),
        ("SELECT AVG(n) FROM orders GROUP BY id EMIT CHANGES;", "AVG of no values is NULL"),
        ("SELECT STDDEV_SAMP(n) FROM orders GROUP BY id EMIT CHANGES;", "ksqlDB gives the variance"),
        ("SELECT n * n FROM orders EMIT CHANGES;", "ksqlDB wraps it"),
        ("SELECT CAST(at AS INT) FROM orders EMIT CHANGES;", "ksqlDB wraps it"),
        ("SELECT 1e0 / n FROM orders EMIT CHANGES;", "divided by zero"),
        ("SELECT who + '!' FROM orders EMIT CHANGES;", "writes the word null"),
        ("SELECT who || '!' FROM orders EMIT CHANGES;", "leaves that part out"),
        ("SELECT id FROM orders WHERE who LIKE 'a%' OR n > 1 EMIT CHANGES;", "a NULL operand"),
        ("SELECT id FROM orders WHERE (price - 1) IS NULL EMIT CHANGES;", "a NULL operand"),
        ("SELECT CASE WHEN price * 2 > 1 THEN 1 ELSE 2 END FROM orders EMIT CHANGES;", "a NULL operand"),
        ("SELECT CAST(who AS BOOLEAN) FROM orders EMIT CHANGES;", "cast to TRUE"),
        ("SELECT SUBSTRING(who, 1, 2) FROM orders EMIT CHANGES;", "an emoji is one character"),
        ("SELECT PARSE_DATE(who, 'yyyy-MM-dd') FROM orders EMIT CHANGES;", "30 February"),
        ("SELECT URL_EXTRACT_HOST(who) FROM orders EMIT CHANGES;", "in its host"),
        ("CREATE OR REPLACE TABLE t AS SELECT * FROM users WHERE city = 'Oslo';", "stops matching"),
        (
            "CREATE STREAM s (paid BOOLEAN) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='DELIMITED', PARTITIONS=1); \
             SELECT * FROM s EMIT CHANGES;",
            "DELIMITED reads t, yes",
        ),
        ("SELECT LEAST(price, 1.5) FROM orders;", "LEAST writes a DECIMAL with the result's scale"),
        ("SELECT TIMESTAMPTOSTRING(at, 'HH') FROM orders EMIT CHANGES;", "uses UTC"),
        ("SELECT city FROM orders o LEFT JOIN users u ON o.who = u.who EMIT CHANGES;", "join key is null"),
        ("SELECT COUNT(*) FROM orders WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY id EMIT FINAL;", "emits every window"),
        (
            "CREATE TABLE t (k INT PRIMARY KEY, at BIGINT) \
             WITH (KAFKA_TOPIC='t', FORMAT='JSON', PARTITIONS=1, TIMESTAMP='at');",
            "a tombstone",
        ),
        (
            "CREATE STREAM s (x INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=4); \
             SELECT COUNT(*) FROM s WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY x EMIT CHANGES;",
            "slowest partition",
        ),
    ];
    for (statement, words) in cases {
        let (status, report) = check(&format!("{ORDERS}{USERS}{statement}"), &AS_KSQLDB);
        let [headline] = headlines(&report)[..] else { panic!("{statement}\n{report}") };
        assert!(status == 0 && headline.starts_with("a.sql:3: differs: "), "{report}");
        assert_contains(headline, words);
        assert_contains(&report, "\n  help: ");
    }

    let tables =
        ["a", "b"].map(|name| format!("CREATE TABLE {name} AS SELECT id, COUNT(*) FROM orders GROUP BY id;\n"));
    let (_, report) = check(&format!("{ORDERS}{}", tables.concat()), &[]);
    let [guarantee, cache] = headlines(&report)[..] else { panic!("{report}") };
    assert!(guarantee.contains("exactly once") && cache.contains("every change"), "{report}");
    assert_contains(&report, "cache.max.bytes.buffering above 0\n  also: a.sql:3\n");
}

#[test]
fn what_needs_a_server_is_neither_passed_nor_failed() {
    let topic = "CREATE STREAM a (x INT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON');
                 CREATE STREAM b (x INT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON', PARTITIONS=6, REPLICAS=3);\n";
    let (status, report) = check(topic, &[]);
    assert_eq!((status, headlines(&report)), (0, vec!["a.sql:1: assumed: the topic t exists"]));
    let contradiction = "CREATE STREAM c (x INT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON', PARTITIONS=5);";
    assert_contains(&check(&format!("{topic}{contradiction}"), &[]).1, "a.sql:3: fails: the topic t exists already");

    let script = "CREATE SOURCE CONNECTOR db WITH ('connector.class'='Jdbc', 'connection.password'='s3cret');
                  ASSERT TOPIC raw TIMEOUT 1 HOUR;
                  CREATE STREAM raw WITH (KAFKA_TOPIC='raw', VALUE_FORMAT='AVRO');
                  CREATE STREAM copy AS SELECT x FROM raw;";
    let (status, report) = check(script, &[]);
    assert_eq!(status, 3, "{report}");
    assert_contains(&report, "a.sql:1: not checked: only Kafka Connect");
    assert_contains(&report, "a.sql:3: not checked: its columns come from the subject raw-value");
    assert_contains(&report, "4 statements: 0 failing, 0 different, 4 not checked, 0 fine");
}

#[test]
fn schemas_are_read_from_a_registry_only_on_request_and_none_is_registered() {
    let registry = Registry::start();
    let url = &registry.url;
    let setting = format!("ksql.schema.registry.url={url}");
    Server::with_settings(Log::Embedded, &[&setting])
        .ksql("CREATE STREAM raw (x INT) WITH (KAFKA_TOPIC='raw', VALUE_FORMAT='AVRO', PARTITIONS=1);");

    let script = "CREATE STREAM raw WITH (KAFKA_TOPIC='raw', VALUE_FORMAT='AVRO');
                  CREATE STREAM copy AS SELECT x FROM raw;
                  SELECT y FROM copy;";
    assert_eq!(check(script, &["--set", &setting]).0, 3);
    let (status, report) = check(script, &["--set", &setting, "--read-schemas"]);
    assert_eq!(status, 1);
    assert_contains(&report, "a.sql:3: fails: ");
    assert_contains(&report, "1 failing, 1 different, 0 not checked, 1 fine");
    let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    assert_eq!(http.get(format!("{url}/subjects")).send().unwrap().text().unwrap(), r#"["raw-value"]"#);

    let (address, _guard) = closed_address();
    let away = format!("--set=ksql.schema.registry.url=http://{address}");
    assert_eq!(check(script, &[&away, "--read-schemas"]).0, 3);
}

#[test]
fn a_query_id_of_ksqldb_is_refused_with_the_one_that_it_has_here() {
    let script = format!("{ORDERS}CREATE STREAM a AS SELECT * FROM orders;\nTERMINATE CSAS_A_3;\nDROP STREAM orders;");
    let (status, report) = check(&script, &AS_KSQLDB);
    assert_eq!((status, headlines(&report)), (1, vec!["a.sql:3: fails: there is no query with the id CSAS_A_3"]));
    assert_contains(&report, "on an empty service it is CSAS_A_0");
}

#[test]
fn files_share_what_they_create_but_not_their_variables() {
    let files = [
        ("1.sql", "DEFINE own = 'orders'; RUN SCRIPT 'inner.txt'; DESCRIBE ${own};"),
        ("inner.txt", ORDERS),
        ("2.sql", "DESCRIBE ${given};\nDESCRIBE ${own};\nRUN SCRIPT '2.sql';"),
    ];
    let (status, report) = check_files(&files, &[".", "--define", "given=orders"]);
    assert_eq!(status, 1);
    assert_contains(&report, "2.sql:2: fails: the variable own is not defined");
    assert_contains(&report, "2.sql:3: fails: 2.sql would run itself without end");
    assert_contains(&report, "6 statements: 2 failing");
    assert_eq!(check_files(&files, &["1.sql", "missing.sql"]).0, 2);
}

#[test]
fn settings_are_checked_too_and_headless_mode_allows_less() {
    let files = [("a.sql", "SHOW STREAMS;"), ("server.properties", "ksql.heartbeat.enable=true")];
    let (status, report) = check_files(&files, &["a.sql", "--config", "server.properties"]);
    assert_eq!(status, 0);
    assert_contains(&report, "settings: differs: the setting ksql.heartbeat.enable has no effect");
    let (status, report) = check("SHOW STREAMS;", &["--set=authentication.method=BASIC"]);
    assert!(status == 1 && report.starts_with("settings: fails: "), "{report}");
    assert_contains(&check("SHOW STREAMS;", &["--headless"]).1, "a.sql:1: fails: a queries file takes only");
}

#[test]
fn the_report_shows_no_secret_and_no_control_character() {
    let script = "CREATE SINK CONNECTOR c WITH ('connection.password'='s3cret' 'x');\nDESCRIBE `\u{1b}[2J`;\nSELECT '";
    let (status, report) = check(script, &[]);
    assert!(status == 1 && !report.contains("s3cret") && !report.contains('\u{1b}'), "{report}");
    assert_contains(&report, "3 statements: 3 failing");
}
