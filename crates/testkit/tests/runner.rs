//! The runner must fail on every kind of difference, or the tests that it passes mean nothing.

use std::process::ExitCode;

use freshet_testkit::{Inputs, Options, RunResult, run, run_paths};
use serde_json::{Value as Json, json};

fn counting_case() -> Json {
    let window = json!({"start": 0, "end": 1000, "type": "time"});
    json!({
        "name": "counts",
        "statements": [
            "CREATE STREAM clicks (page STRING, cost DECIMAL(4, 2)) WITH (KAFKA_TOPIC='clicks', VALUE_FORMAT='JSON');",
            "CREATE TABLE views AS SELECT page, COUNT(*) AS n, MAX(cost) AS cost FROM clicks WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY page;"
        ],
        "inputs": [
            {"topic": "clicks", "value": {"page": "a", "cost": 1.25}, "timestamp": 10},
            {"topic": "clicks", "value": {"page": "b", "cost": 2.25}, "timestamp": 20}
        ],
        "outputs": [
            {"topic": "VIEWS", "key": "a", "value": {"n": 1, "COST": 1.25}, "timestamp": 10, "window": window, "headers": []},
            {"topic": "VIEWS", "key": "b", "value": {"n": 1, "COST": 2.25}, "timestamp": 20, "window": window}
        ],
        "post": {"sources": [{"name": "VIEWS", "type": "table", "schema": "PAGE STRING KEY, N BIGINT, COST DECIMAL(4, 2)"}]}
    })
}

fn results(file_name: &str, text: &str) -> Vec<RunResult> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(file_name), text).unwrap();
    let (results, unreadable) = run_paths(&[folder.path().to_owned()], Inputs::OnOnePartition);
    assert_eq!(unreadable, Vec::<String>::new());
    results
}

fn result_of(case: Json) -> RunResult {
    results("case.json", &json!({"tests": [case]}).to_string()).remove(0)
}

#[test]
fn a_right_case_passes() {
    let result = result_of(counting_case());
    assert!(result.passed, "{}", result.message);
}

#[test]
fn every_kind_of_wrong_expectation_fails() {
    let outputs = counting_case()["outputs"].clone();
    let at_first = "differs at record 1";
    let wrong = [
        ("/outputs/0/value/n", json!(2), at_first),
        ("/outputs/0/value", json!({"N": 1}), at_first),
        ("/outputs/0/value", json!(null), at_first),
        ("/outputs/0/value/COST", serde_json::from_str("1.250").unwrap(), at_first),
        ("/outputs/0/key", json!("z"), at_first),
        ("/outputs/0/key", json!(null), at_first),
        ("/outputs/0/timestamp", json!(11), at_first),
        ("/outputs/0/window/start", json!(1), at_first),
        ("/outputs/0/window/end", json!(999), at_first),
        ("/outputs/0/window/type", json!("session"), at_first),
        ("/outputs/0/window", json!(null), at_first),
        ("/outputs/0/headers", json!([{"KEY": "h", "VALUE": null}]), at_first),
        ("/outputs", json!([outputs[1], outputs[0]]), at_first),
        ("/outputs", json!([outputs[0]]), "expected 1 records, found 2"),
        ("/outputs", json!([outputs[0], outputs[1], outputs[1]]), "expected 3 records, found 2"),
        ("/outputs", json!([]), "expected 0 records, found 2"),
        ("/post/sources/0/type", json!("stream"), "the type differs"),
        ("/post/sources/0/schema", json!("PAGE STRING KEY, N INT, COST DECIMAL(4, 2)"), "the schema differs"),
        ("/post", json!({"topics": {"blacklist": ".*-repartition"}}), "matches the blacklist"),
    ];
    for (pointer, value, message) in wrong {
        let mut case = counting_case();
        *case.pointer_mut(pointer).unwrap() = value.clone();
        let result = result_of(case);
        assert!(!result.passed && result.message.contains(message), "{pointer} = {value}: {:?}", result.message);
    }
}

#[test]
fn only_an_invalid_statement_is_a_refusal() {
    let expecting = |kind: &str, statement: &str| {
        result_of(json!({"name": "n", "statements": [statement], "expectedException": {"type": kind}})).passed
    };
    assert!(expecting("KsqlException", "DROP STREAM missing;"));
    assert!(!expecting("KsqlException", "SHOW STREAMS;"));
    assert!(!expecting("KsqlException", "SHOW CONNECTORS;"));
    assert!(!expecting("StreamsException", "DROP STREAM missing;"));
}

#[test]
fn a_case_runs_once_for_each_variant() {
    let statement = "CREATE STREAM s (a ARRAY<INT>) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='{FORMAT}');";
    let file = json!({"tests": [{"name": "n", "format": ["JSON", "DELIMITED"], "statements": [statement]}]});
    let outcomes: Vec<_> =
        results("case.json", &file.to_string()).into_iter().map(|run| (run.variant, run.passed)).collect();
    assert_eq!(outcomes, [("JSON".to_owned(), true), ("DELIMITED".to_owned(), false)]);
}

#[test]
fn a_script_fails_on_a_wrong_assert() {
    let section = |assert: &str| {
        format!(
            "--@test: t\nCREATE STREAM s (k INT KEY, v INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON');
             CREATE STREAM doubled AS SELECT k, v * 2 AS v FROM s;
             INSERT INTO s (ROWTIME, k, v) VALUES (5, 1, 2);\n{assert}\n"
        )
    };
    let asserts = [
        "ASSERT VALUES doubled (ROWTIME, k, v) VALUES (5, 1, 4);",
        "ASSERT VALUES doubled (ROWTIME, k, v) VALUES (5, 1, 5);",
        "ASSERT VALUES doubled (ROWTIME, k, v) VALUES (5, 2, 4);",
        "ASSERT VALUES doubled (ROWTIME, k, v) VALUES (6, 1, 4);",
        "ASSERT VALUES doubled (k) VALUES (1); ASSERT VALUES doubled (k) VALUES (1);",
        "ASSERT NULL VALUES doubled (k) KEY (1);",
    ];
    let passed: Vec<bool> =
        results("script.sql", &asserts.map(section).concat()).iter().map(|run| run.passed).collect();
    assert_eq!(passed, [true, false, false, false, false, false]);
}

#[test]
fn the_exit_status_tells_failures_from_unreadable_files_and_stale_lists() {
    let folder = tempfile::tempdir().unwrap();
    let (file, report) = (folder.path().join("case.json"), folder.path().join("report"));
    let status = |text: String, known_failures: &str| {
        std::fs::write(&file, text).unwrap();
        std::fs::write(folder.path().join("known-failures.txt"), known_failures).unwrap();
        std::fs::write(folder.path().join("accepted-refusals.txt"), "").unwrap();
        run(&Options {
            inputs: Inputs::OnOnePartition,
            paths: vec![file.clone()],
            report: Some(report.clone()),
            expected: Some(folder.path().to_owned()),
        })
    };
    let with = |statement: &str| json!({"tests": [{"name": "n", "statements": [statement]}]}).to_string();
    assert_eq!(status("{".to_owned(), ""), ExitCode::from(2));
    assert_eq!(status(with("DROP STREAM missing;"), ""), ExitCode::from(1));
    assert_eq!(status(with("DROP STREAM missing;"), "# why\ncase.json: n"), ExitCode::SUCCESS);
    assert_eq!(status(with("SHOW STREAMS;"), "case.json: n"), ExitCode::from(1));
    assert_eq!(status(with("SHOW STREAMS;"), ""), ExitCode::SUCCESS);
    let line: Json = serde_json::from_str(&std::fs::read_to_string(&report).unwrap()).unwrap();
    assert_eq!(
        line,
        json!({"file": file, "name": "n", "variant": "", "expects_refusal": false, "passed": true, "message": ""})
    );
}

#[test]
fn the_projects_own_sql_tests_pass() {
    let (results, unreadable) =
        run_paths(&[concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/sql").into()], Inputs::OnOnePartition);
    let failed: Vec<_> = results.iter().filter(|result| !result.passed).collect();
    assert!(failed.is_empty() && unreadable.is_empty(), "{failed:#?} {unreadable:?}");
}

fn replying_case() -> Json {
    let row = |page: &str, n: i32| json!({"row": {"columns": [page, n]}});
    json!({
        "name": "replies",
        "statements": [
            "CREATE STREAM clicks (page STRING) WITH (KAFKA_TOPIC='clicks', VALUE_FORMAT='JSON');",
            "CREATE TABLE views AS SELECT page, COUNT(*) AS n FROM clicks GROUP BY page;",
            "SELECT * FROM views EMIT CHANGES LIMIT 2;",
            "SELECT * FROM views;"
        ],
        "inputs": [{"topic": "clicks", "value": {"page": "a"}}, {"topic": "clicks", "value": {"page": "b"}}],
        "testPullWithProtoFormat": true,
        "responses": [
            {"admin": {"@type": "currentStatus"}},
            {"admin": {"commandStatus": {"status": "SUCCESS"}}},
            {"query": [{"header": {"queryId|starts_with": "transient"}}, row("a", 1), row("b", 1), {"finalMessage": "Limit Reached"}]},
            {"query": [{"header": {"schema": "`PAGE` STRING KEY, `N` BIGINT"}}, row("b", 1), row("a", 1)]},
            {"queryProto": [{"header": {}}, {"row": "PAGE: \"a\" N: 1"}, {"row": "PAGE: \"b\" N: 1"}, {}]}
        ]
    })
}

#[test]
fn every_kind_of_wrong_reply_fails() {
    let result = result_of(replying_case());
    assert!(result.passed, "{}", result.message);
    let pushed = replying_case()["responses"][2]["query"].clone();
    let wrong = [
        ("/responses/0/admin/@type", json!("warning_entity")),
        ("/responses/1/admin/commandStatus/status", json!("ERROR")),
        ("/responses/1", json!({"query": []})),
        ("/responses/2/query/0/header/queryId|starts_with", json!("query")),
        ("/responses/2/query/1/row/columns/1", json!(2)),
        ("/responses/2/query/1/row/columns", json!(["a"])),
        ("/responses/2/query/1/row", json!({"columns": ["a", 1], "tombstone": true})),
        ("/responses/2/query/3/finalMessage", json!("Query Completed")),
        ("/responses/2/query", json!([pushed[0], pushed[2], pushed[1], pushed[3]])),
        ("/responses/2/query", json!([pushed[0], pushed[1], pushed[2]])),
        ("/responses/3/query/0/header/schema", json!("`PAGE` STRING, `N` BIGINT")),
        ("/responses/3/query/1/row/columns/0", json!("a")),
        ("/responses/4/queryProto/1/row", json!("PAGE: \"a\" N: 2")),
        ("/statements/3", json!("SELECT * FROM views ORDER BY page;")),
        ("/testPullWithProtoFormat", json!(false)),
    ];
    for (place, value) in wrong {
        let mut case = replying_case();
        *case.pointer_mut(place).unwrap() = value;
        let result = result_of(case);
        assert!(!result.passed && result.message.starts_with("response "), "{place}: {}", result.message);
    }
    let refusal = |status: u16| json!({"name": "refused", "statements": ["SELECT * FROM nothing;"], "expectedError": {"status": status}});
    assert_eq!([400, 404].map(|status| result_of(refusal(status)).passed), [true, false]);
}
