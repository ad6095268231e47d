//! `freshet apply`, `freshet dump` and `SHOW CREATE`.

use serde_json::json;

use crate::authentication::{guarded_server, post};
use crate::harness::{Finished, Log, Server, assert_contains, assert_refused, freshet, run, wait_for_rows};

const NOTHING: &str = "Nothing to change.\n";

const PIPELINE: &str = "
    CREATE TYPE place AS STRUCT<city STRING>;
    CREATE FUNCTION twice(x INT) RETURNS INT RETURN x * 2;
    CREATE STREAM sales (id INT KEY, n INT) WITH (KAFKA_TOPIC='apply-sales', VALUE_FORMAT='JSON', PARTITIONS=3);
    CREATE STREAM refunds (id INT KEY, n INT) WITH (KAFKA_TOPIC='apply-refunds', VALUE_FORMAT='JSON', PARTITIONS=3);
    CREATE STREAM moves WITH (KAFKA_TOPIC='apply-moves') AS SELECT id, twice(n) AS n FROM sales WHERE n > 0;
    INSERT INTO moves SELECT id, -n AS n FROM refunds;
    CREATE TABLE balances WITH (KAFKA_TOPIC='apply-balances') AS SELECT id, SUM(n) AS n FROM moves GROUP BY id;";

on_both_logs!(apply_creates_replaces_and_prunes);

fn apply(server: &Server, script: &str, flags: &[&str]) -> Finished {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    run(freshet(&["apply", "--url", &server.url]).arg(file.path()).args(flags), "")
}

fn dump(server: &Server) -> String {
    run(&mut freshet(&["dump", "--url", &server.url]), "").success()
}

fn apply_creates_replaces_and_prunes(log: Log) {
    let server = Server::start(log);
    let steps = "create type PLACE\ncreate function TWICE\ncreate stream SALES\ncreate stream REFUNDS\ncreate stream MOVES\n\
                 create query INSERTQUERY_1, which inserts into MOVES\ncreate table BALANCES\n";
    assert_eq!(
        apply(&server, PIPELINE, &["--dry-run"]).success(),
        format!("{steps}This was a dry run: nothing was changed.\n")
    );
    assert_eq!(dump(&server), "");
    assert_eq!(apply(&server, PIPELINE, &[]).success(), format!("{steps}Made 7 changes.\n"));
    assert_eq!(apply(&server, &PIPELINE.replace("SELECT", "select\n"), &["--prune"]).success(), NOTHING);
    server.ksql("INSERT INTO sales VALUES (1, 5); INSERT INTO refunds VALUES (1, 1);");
    wait_for_rows(&server, "SELECT n FROM balances;", json!([[9]]));

    let filtered = PIPELINE.replace("n > 0", "n > 3");
    assert_eq!(apply(&server, &filtered, &[]).success(), "replace stream MOVES\nMade 1 change.\n");
    server.ksql("INSERT INTO sales VALUES (1, 2); INSERT INTO sales VALUES (1, 4);");
    wait_for_rows(&server, "SELECT n FROM balances;", json!([[17]]));

    let declared =
        &PIPELINE[PIPELINE.find("CREATE STREAM sales").unwrap()..PIPELINE.find("CREATE STREAM moves").unwrap()];
    assert_eq!(apply(&server, declared, &[]).success(), NOTHING);
    assert_eq!(
        apply(&server, declared, &["--prune"]).success(),
        "drop query INSERTQUERY_1, which inserts into MOVES\ndrop table BALANCES\ndrop stream MOVES\ndrop type PLACE\n\
         drop function TWICE\nMade 5 changes.\n"
    );
    assert_eq!(server.open_queries(), 0);
    server.ksql("ASSERT TOPIC 'apply-balances';");
}

#[test]
fn a_file_with_one_fault_changes_nothing() {
    let server = Server::start(Log::Embedded);
    apply(&server, PIPELINE, &[]).success();
    let before = dump(&server);
    for (old, new, reason) in [
        ("SUM(n)", "MAX(n)", "cannot be replaced: the step"),
        ("-n AS n", "n", "an INSERT cannot be replaced"),
        ("x * 2", "x * 3", "TWICE cannot be replaced while it is used"),
        ("TABLE balances", "TABLE moves", "defines MOVES twice"),
        ("INSERT INTO moves", "DROP STREAM a; INSERT INTO moves", "apply takes only CREATE"),
        ("GROUP BY", "GROUP", "line 9"),
        ("STREAM refunds", "STREAM others", "cannot drop stream REFUNDS"),
    ] {
        let script = format!("CREATE TYPE first AS INT;\n{}", PIPELINE.replace(old, new));
        assert_contains(&apply(&server, &script, &["--prune"]).failure(), reason);
        assert_eq!(dump(&server), before);
    }
}

#[test]
fn a_new_column_reaches_the_queries_that_select_all() {
    let server = Server::start(Log::Embedded);
    let script = "CREATE STREAM a (id INT KEY, n INT) WITH (KAFKA_TOPIC='a', VALUE_FORMAT='JSON', PARTITIONS=1);
                  CREATE STREAM b AS SELECT * FROM a;
                  CREATE TABLE c AS SELECT id, COUNT(*) AS n FROM b WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY id;";
    apply(&server, script, &[]).success();
    let wider = script.replace("n INT)", "n INT, m INT)");
    assert_eq!(apply(&server, &wider, &[]).success(), "replace stream A\nreplace stream B\nMade 2 changes.\n");
    assert_eq!(apply(&server, &wider, &[]).success(), NOTHING);
}

#[test]
fn a_dump_matches_its_service_and_builds_another() {
    let (server, other) = (Server::start(Log::Embedded), Server::start(Log::Embedded));
    server.ksql(PIPELINE);
    server.ksql(
        "CREATE FUNCTION a_quadruple(x INT) RETURNS INT RETURN twice(twice(x));
         CREATE SOURCE TABLE shops (id INT PRIMARY KEY, shop place) WITH (KAFKA_TOPIC='shops', FORMAT='AVRO', PARTITIONS=3);
         CREATE TABLE hourly AS SELECT id, COUNT(*) AS n FROM sales WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY id;
         TERMINATE CTAS_HOURLY_4;
         INSERT INTO moves SELECT id, -n AS n FROM refunds;
         ALTER STREAM sales ADD COLUMN shop place;
         DROP TYPE place;
         SET 'ksql.persistence.default.format.value'='DELIMITED';
         CREATE STREAM plain (n INT) WITH (KAFKA_TOPIC='plain', PARTITIONS=1);
         SET 'commit.interval.ms'='25';
         CREATE STREAM a_late AS SELECT n, '$$${x}' AS t FROM plain",
    );
    let script = dump(&server);
    assert_eq!(apply(&server, &script, &["--prune"]).success(), NOTHING);
    other.create_uncompacted_topic("HOURLY", 3);
    apply(&other, &script, &[]).success();
    assert_eq!(dump(&other), script);

    assert_contains(&server.cli(&["-e", "SHOW CREATE sales;"]).success(), ", SHOP STRUCT<CITY STRING>)");
    assert_contains(&server.cli(&["-e", "SHOW CREATE STREAM a_late;"]).success(), "'25';\nSET");
    assert_refused(&server, "SHOW CREATE sale;", "did you mean SALES?");
}

#[test]
fn only_an_admins_dump_has_a_connectors_settings() {
    let dir = tempfile::tempdir().unwrap();
    let (server, _file) = guarded_server(&[&format!("freshet.connect.files.dir={}", dir.path().display())]);
    let create = "CREATE SINK CONNECTOR out WITH ('connector.class'='freshet.FileSink', 'topics'='clicks', 'file'='hunter2.json');";
    let (status, reply) = post(&server, "admin", "/ksql", &json!({"ksql": create}));
    assert_eq!(status, 200, "{reply}");
    let dump_for = |user| {
        let (_, reply) = post(&server, user, "/ksql", &json!({"ksql": "SHOW CREATE ALL;"}));
        reply[0]["commandStatus"]["message"].as_str().unwrap().to_owned()
    };
    for (user, sees) in [("reader", false), ("writer", false), ("admin", true)] {
        assert_contains(&dump_for(user), "CREATE SINK CONNECTOR OUT");
        assert_eq!(dump_for(user).contains("hunter2"), sees, "{user}");
    }
    assert_eq!(
        post(&server, "admin", "/freshet/v1/apply?prune=true", &json!({"ksql": dump_for("admin")})),
        (200, json!([]))
    );
}
