//! The shapes of replies, and requests that are refused.

use freshet_server::{ROUTES, Route};
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::harness::{Log, Server, assert_contains, wait_until};

const CREATE: &str =
    "CREATE STREAM s (k INT KEY, tags ARRAY<STRING>) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON', PARTITIONS=2);";

on_both_logs!(
    a_server_describes_itself_and_its_health,
    consumers_and_their_offsets_are_shown,
    a_terminated_service_leaves_only_the_topics_that_it_should
);

fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.json().unwrap())
}

fn a_server_describes_itself_and_its_health(log: Log) {
    let server = Server::start(log);
    let info = &send(server.request(Method::GET, "/info")).1["KsqlServerInfo"];
    assert_eq!(
        (&info["freshetVersion"], &info["serverStatus"]),
        (&json!(env!("CARGO_PKG_VERSION")), &json!("RUNNING"))
    );
    assert!(!info["kafkaClusterId"].as_str().unwrap().is_empty());
    let (status, health) = send(server.request(Method::GET, "/healthcheck"));
    assert_eq!(
        (status, &health["isHealthy"], &health["details"]["kafka"]["isHealthy"]),
        (200, &json!(true), &json!(true))
    );
}

#[test]
fn statements_answer_in_ksqldbs_shapes() {
    let server = Server::start(Log::Embedded);
    let replies = server.ksql(&format!(
        "{CREATE} INSERT INTO s (k) VALUES (1); CREATE STREAM t AS SELECT * FROM s;
         SHOW STREAMS; SHOW TOPICS; SHOW QUERIES; DESCRIBE s; TERMINATE ALL; DROP STREAM t;"
    ));
    let kinds: Vec<_> = replies.as_array().unwrap().iter().map(|reply| reply["@type"].as_str().unwrap()).collect();
    let status = "currentStatus";
    assert_eq!(kinds, [status, status, "streams", "kafka_topics", "queries", "sourceDescription", status, status]);
    assert_eq!(
        (&replies[0]["statementText"], &replies[0]["commandStatus"]["status"]),
        (&json!(CREATE), &json!("SUCCESS"))
    );
    assert!(replies[0]["commandSequenceNumber"].as_i64() < replies[1]["commandSequenceNumber"].as_i64());
    let stream = json!({"type": "STREAM", "name": "S", "topic": "s", "keyFormat": "KAFKA", "valueFormat": "JSON", "isWindowed": false});
    assert_eq!(replies[2]["streams"][0], stream);
    assert_eq!(replies[3]["topics"][0], json!({"name": "T", "replicaInfo": [1, 1]}));
    assert_eq!(replies[4]["queries"][0]["id"], replies[1]["commandStatus"]["queryId"]);
    let fields = &replies[5]["sourceDescription"]["fields"];
    assert_eq!(
        fields[0],
        json!({"name": "K", "type": "KEY", "schema": {"type": "INTEGER", "fields": null, "memberSchema": null}})
    );
    assert_eq!(fields[1]["schema"]["memberSchema"]["type"], "STRING");
}

#[test]
fn wrong_requests_get_ksqldbs_error_codes() {
    let server = Server::start(Log::Embedded);
    server.ksql(CREATE);
    let post = |path, body: &[u8]| server.request(Method::POST, path).body(body.to_vec());
    let cases = [
        (post("/ksql", b""), 40000),
        (post("/ksql", b"\xff{"), 40000),
        (post("/query", br#"{"sql": 1}"#), 40000),
        (post("/ksql", br#"{"ksql": "SHOW STREAMS;", "streamsProperties": {"a": []}}"#), 40000),
        (post("/ksql", br#"{"ksql": "SELECT * FROM s EMIT CHANGES;"}"#), 40002),
        (post("/query", br#"{"ksql": "SHOW STREAMS;"}"#), 40001),
        (post("/query", br#"{"ksql": "SELECT * FROM s;", "streamsProperties": {"auto.offset.reset": 7}}"#), 40001),
        (post("/ksql", &vec![b' '; (16 << 20) + 1]), 41300),
        (post("/nowhere", b""), 40400),
        (post("/info", b""), 40500),
        (post("/freshet/v1/topics/missing/records", b"x"), 40400),
        (post("/freshet/v1/topics/s/records?keySeparator=:", b"a:1\nb"), 40000),
        (server.request(Method::GET, "/freshet/v1/topics/s/records?follow=maybe"), 40000),
    ];
    for (request, code) in cases {
        let (status, body) = send(request);
        assert_eq!((u64::from(status), &body["error_code"]), (code / 100, &json!(code)), "{body}");
        assert!(body["message"].is_string(), "{body}");
    }
    assert_eq!(server.consume("s"), "");
}

#[test]
fn a_web_page_cannot_drive_a_local_server() {
    let server = Server::start(Log::Embedded);
    let create = |name, value: &str| {
        send(server.request(Method::POST, "/ksql").header(name, value).json(&json!({"ksql": CREATE})))
    };
    for (name, value) in [("Origin", "http://example.test"), ("Origin", "null"), ("Host", "example.test:8088")] {
        let (status, body) = create(name, value);
        assert_eq!((status, &body["error_code"]), (403, &json!(40300)), "{name}: {value}");
    }
    // It would fail as a duplicate if any of those had run.
    assert_eq!(create("Origin", &server.url).0, 200);
}

fn get(server: &Server, path: &str) -> (u16, Value) {
    send(server.request(Method::GET, path))
}

/// A stream with one record, a table that counts it, and a copy. Their topics begin with `prefix`.
fn with_pipeline(log: Log, prefix: &str) -> Server {
    let server = Server::with_settings(log, &[&format!("ksql.output.topic.name.prefix={prefix}")]);
    server.ksql(&format!(
        "CREATE STREAM s (v INT) WITH (KAFKA_TOPIC='{prefix}s', VALUE_FORMAT='JSON', PARTITIONS=1);
         CREATE TABLE counts AS SELECT v, COUNT(*) AS n FROM s GROUP BY v;
         CREATE STREAM copy AS SELECT * FROM s;
         INSERT INTO s VALUES (7);"
    ));
    server
}

fn consumers_and_their_offsets_are_shown(log: Log) {
    let server = with_pipeline(log, "shown_");
    let expected = json!({"name": "shown_s", "replicaInfo": [1], "consumerCount": 2, "consumerGroupCount": 2});
    wait_until("both queries read", || {
        server.ksql("SHOW TOPICS EXTENDED;")[0]["topics"].as_array().unwrap().contains(&expected)
    });
    let offsets = json!([{"partition": 0, "logStartOffset": 0, "logEndOffset": 1, "consumerOffset": 1}]);
    wait_until("the record is committed", || {
        let summaries = &server.ksql("DESCRIBE copy EXTENDED;")[0]["sourceDescription"]["queryOffsetSummaries"];
        summaries[0]["topicSummaries"] == json!([{"kafkaTopic": "shown_s", "offsets": offsets}])
    });
    let host = &get(&server, "/clusterStatus").1["clusterStatus"][server.url.trim_start_matches("http://")];
    assert_eq!(
        host["activeStandbyPerQuery"]["CSAS_COPY_1"]["activePartitions"],
        json!([{"topic": "shown_s", "partition": 0}])
    );
}

fn a_terminated_service_leaves_only_the_topics_that_it_should(log: Log) {
    let mut server = with_pipeline(log, "ended_");
    let service = get(&server, "/v1/metadata/id").1["scope"]["clusters"]["ksql-cluster"].as_str().unwrap().to_owned();
    let terminate = |body: Value| send(server.request(Method::POST, "/ksql/terminate").json(&body));
    for wrong in [json!({"deleteTopicList": ["("]}), json!({"deleteTopics": []})] {
        assert_eq!(terminate(wrong).0, 400);
    }
    let (status, reply) = terminate(json!({"deleteTopicList": ["ended_s", "ended_COP.*", "COUNTS"]}));
    assert_eq!((status, &reply[0]["commandStatus"]["status"]), (200, &json!("SUCCESS")), "{reply}");
    server.process.finish().success();

    server.start_again();
    let replies = server.ksql("SHOW STREAMS; SHOW ALL TOPICS;");
    assert_eq!(replies[0]["streams"], json!([]));
    let names = replies[1]["topics"].as_array().unwrap().iter().map(|topic| topic["name"].as_str().unwrap());
    // The new server makes that one again, in its own time.
    let names = names.filter(|name| !name.ends_with("_servers"));
    let ours: Vec<_> = names.filter(|name| name.starts_with("ended_") || name.contains(&service)).collect();
    // It has made these again as it started.
    let [assignments, checkpoints, commands] =
        ["assignments", "checkpoints", "command_topic"].map(|name| format!("_freshet-{service}_{name}"));
    assert_eq!(ours, [&assignments, &checkpoints, &commands, "ended_COUNTS", "ended_s"]);
}

#[test]
fn the_status_of_a_command_outlasts_a_restart() {
    let mut server = with_pipeline(Log::Embedded, "");
    let dropped = server.ksql("DROP STREAM copy;")[0].take();
    server.shut_down();
    server.start_again();
    let status = get(&server, &format!("/status/{}", dropped["commandId"].as_str().unwrap())).1;
    assert_eq!(status, json!({"status": "SUCCESS", "message": dropped["commandStatus"]["message"]}));
    assert_eq!(get(&server, "/status/stream/COPY/create").1["status"], "TERMINATED");
    assert_eq!(get(&server, "/status").1["commandStatuses"]["table/`COUNTS`/create"], "SUCCESS");
    assert_eq!(get(&server, "/status/stream/OTHER/create").0, 404);
}

#[test]
fn a_request_waits_for_the_command_that_it_names() {
    let server = Server::start(Log::Embedded);
    let after = |sequence: i64| {
        let body =
            json!({"ksql": "DESCRIBE ${name};", "sessionVariables": {"name": "s"}, "commandSequenceNumber": sequence});
        send(server.request(Method::POST, "/ksql").json(&body))
    };
    assert_eq!(after(0).1["error_code"], 50301);
    let sequence = server.ksql(CREATE)[0]["commandSequenceNumber"].as_i64().unwrap();
    assert_eq!(after(sequence).1[0]["sourceDescription"]["name"], "S");
}

#[test]
fn a_property_is_valid_if_a_request_may_set_it() {
    let server = Server::start(Log::Embedded);
    for name in ["auto.offset.reset", "ksql.streams.max.poll.records", "ksql.query.pull.table.scan.enabled"] {
        assert_eq!(get(&server, &format!("/is_valid_property/{name}")), (200, json!(true)), "{name}");
    }
    for name in ["ksql.service.id", "sasl.jaas.config", "access.control.allow.origin", "auto.ofset.reset"] {
        assert_eq!(get(&server, &format!("/is_valid_property/{name}")).1["error_code"], 40000, "{name}");
    }
}

#[test]
fn topics_and_schemas_are_asserted() {
    let server = Server::with_settings(
        Log::Embedded,
        &["ksql.assert.topic.default.timeout.ms=0", "ksql.assert.schema.default.timeout.ms=0"],
    );
    let claim = json!({"ksql": "ASSERT TOPIC 'a' WITH (PARTITIONS=2, REPLICAS=1) TIMEOUT 100 SECONDS;"});
    let request = server.request(Method::POST, "/ksql").json(&claim);
    let waiting = std::thread::spawn(|| send(request));
    server.ksql("CREATE STREAM a (v INT) WITH (KAFKA_TOPIC='a', VALUE_FORMAT='AVRO', PARTITIONS=2);");
    let entity = &waiting.join().unwrap().1[0];
    assert_eq!(
        [&entity["@type"], &entity["topicName"], &entity["exists"]],
        [&json!("assert_topic"), &json!("a"), &json!(true)]
    );
    server.ksql("ALTER STREAM a ADD COLUMN w INT;");
    let replies = server
        .ksql("ASSERT NOT EXISTS TOPIC 'b'; ASSERT SCHEMA SUBJECT 'a-value' ID 1; ASSERT NOT EXISTS SCHEMA ID 9;");
    assert_eq!(
        [&replies[1]["@type"], &replies[1]["id"], &replies[2]["exists"]],
        [&json!("assert_schema"), &json!(1), &json!(false)]
    );
    for (claim, cause) in [
        ("TOPIC 'b'", "does not exist"),
        ("NOT EXISTS TOPIC 'a'", "exists"),
        ("TOPIC 'a' WITH (PARTITIONS=3)", "PARTITIONS=2, not 3"),
        ("TOPIC 'a' WITH (COLOUR='red')", "COLOUR"),
        ("SCHEMA SUBJECT 'a-value' ID 9", "no schema with subject a-value and id 9"),
        ("NOT EXISTS SCHEMA SUBJECT 'a-value'", "a schema with"),
    ] {
        let (status, body) = server.post("/ksql", &format!("ASSERT {claim};"));
        assert_eq!((status, &body["error_code"]), (417, &json!(41700)), "{claim}");
        assert_contains(body["message"].as_str().unwrap(), cause);
    }
}

#[test]
fn a_preflight_gets_the_allowed_methods_and_headers() {
    let settings = [
        "access.control.allow.origin=https://app.test",
        "access.control.allow.methods=post",
        "access.control.allow.headers=X-Mine",
    ];
    let server = Server::with_settings(Log::Embedded, &settings);
    let ask = |origin| {
        let request = server.request(Method::OPTIONS, "/query").header("Access-Control-Request-Method", "POST");
        request.header("Origin", origin).send().unwrap()
    };
    let allowed = ask("https://app.test");
    let header = |name: &str| allowed.headers()[format!("access-control-allow-{name}")].to_str().unwrap();
    assert_eq!(["origin", "methods", "headers"].map(header), ["https://app.test", "POST", "x-mine"]);
    assert_eq!(ask("https://other.test").status(), 403);
}

#[test]
fn every_route_refuses_a_foreign_page_and_survives_nonsense_on_both_http_versions() {
    let server = Server::start(Log::Embedded);
    for builder in [Client::builder(), Client::builder().http2_prior_knowledge()] {
        let client = builder.no_proxy().build().unwrap();
        for Route { method, path, .. } in ROUTES {
            let request =
                || client.request(method.clone(), format!("{}{}", server.url, path.replace(['{', '*', '}'], "")));
            assert_eq!(request().header("Origin", "https://other.test").send().unwrap().status(), 403, "{path}");
            let reply =
                if method == Method::POST { request().body(b"\xff[".to_vec()) } else { request() }.send().unwrap();
            if reply.status() != 200 {
                let (status, body) = (reply.status(), reply.json::<Value>().unwrap());
                assert!(
                    status.is_client_error() && !body["message"].as_str().unwrap().contains("no route"),
                    "{path}: {body}"
                );
            }
        }
    }
}
