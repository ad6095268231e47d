//! What each role may do, by every route and statement, and for how long.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use freshet_server::{ROUTES, Route};
use freshet_sql::{GraphSubject, Show, Statement};
use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tungstenite::client::IntoClientRequest;

use crate::authentication::{PASSWORD, USERS, guarded_server, post};
use crate::harness::{Log, PATIENCE, Server, assert_contains, assert_refused, password_line, run, wait_until};

/// Places in `USERS`.
const READER: usize = 0;
const WRITER: usize = 1;
const ADMIN: usize = 2;

/// Written out apart from the router's own column. `None` for anyone.
fn least_user(route: &Route) -> Option<usize> {
    match (route.method.as_str(), route.path) {
        ("GET", "/healthcheck" | "/healthcheck/ready") => None,
        ("GET", "/ui" | "/ui/" | "/ui/console.js" | "/ui/console.css" | "/ui/licenses.txt") => None,
        ("POST", "/ksql" | "/query" | "/query-stream" | "/close-query" | "/freshet/v1/table-rows") => Some(READER),
        ("GET", "/" | "/info" | "/v1/metadata" | "/v1/metadata/id" | "/openapi.json") => Some(READER),
        ("GET", "/status" | "/status/{*commandId}" | "/clusterStatus" | "/metrics") => Some(READER),
        ("GET", "/ws/query" | "/is_valid_property/{name}" | "/freshet/v1/topics/{topic}/records") => Some(READER),
        ("GET", "/freshet/v1/graph" | "/freshet/v1/caller") => Some(READER),
        ("POST", "/inserts-stream" | "/freshet/v1/topics/{topic}/records") => Some(WRITER),
        ("POST", "/ksql/terminate" | "/freshet/v1/apply" | "/freshet/v1/check") => Some(ADMIN),
        (method, path) => panic!("say here who may {method} {path}"),
    }
}

/// The patterns make a `match`, so this does not compile until a new kind of statement has its entry.
macro_rules! statements {
    ($($kind:pat $(if $guard:expr)? => $least:ident $sql:literal,)+) => {
        const STATEMENTS: &[(usize, &str)] = &[$(($least, $sql)),+];

        fn example_of(statement: &Statement) -> &'static str {
            use Statement::*;
            match statement {
                $($kind $(if $guard)? => $sql,)+
            }
        }
    };
}

statements! {
    Query(_) => READER "SELECT * FROM clicks;",
    Print(_) => READER "PRINT clicks LIMIT 0;",
    Show(self::Show::Streams { .. }) => READER "SHOW STREAMS EXTENDED;",
    Show(self::Show::Tables { .. }) => READER "SHOW TABLES;",
    Show(self::Show::Topics { .. }) => READER "SHOW ALL TOPICS;",
    Show(self::Show::Queries { .. }) => READER "SHOW QUERIES EXTENDED;",
    Show(self::Show::Functions) => READER "SHOW FUNCTIONS;",
    Show(self::Show::Properties) => READER "SHOW PROPERTIES;",
    Show(self::Show::Types) => READER "SHOW TYPES;",
    Show(self::Show::Variables) => READER "SHOW VARIABLES;",
    Show(self::Show::Connectors(_)) => READER "SHOW CONNECTORS;",
    Show(self::Show::ConnectorPlugins) => READER "SHOW CONNECTOR PLUGINS;",
    ShowCreate(_) => READER "SHOW CREATE ALL;",
    Describe { .. } => READER "DESCRIBE clicks;",
    DescribeAll { .. } => READER "DESCRIBE STREAMS;",
    DescribeFunction(_) => READER "DESCRIBE FUNCTION abs;",
    ExplainQuery(_) => READER "EXPLAIN some_query;",
    Explain(inner) if matches!(**inner, Query(_)) => READER "EXPLAIN SELECT * FROM clicks;",
    Explain(_) => ADMIN "EXPLAIN CREATE FUNCTION f(x INT) RETURNS INT LANGUAGE WASM FROM 'f.wasm';",
    ExplainGraph { subject: GraphSubject::Service, .. } => READER "EXPLAIN (FORMAT DOT);",
    ExplainGraph { subject: GraphSubject::Query(_), .. } => READER "EXPLAIN (FORMAT DOT) some_query;",
    ExplainGraph { subject: GraphSubject::Statement(_), .. } => ADMIN "EXPLAIN (FORMAT DOT) DROP STREAM clicks;",
    Set { .. } => READER "SET 'auto.offset.reset'='earliest';",
    Unset { .. } => READER "UNSET 'auto.offset.reset';",
    Define { .. } => READER "DEFINE a='b';",
    Undefine { .. } => READER "UNDEFINE a;",
    InsertValues(_) => WRITER "INSERT INTO clicks VALUES ('home');",
    Delete { .. } => WRITER "DELETE FROM missing WHERE id = 1;",
    CreateSource(_) => ADMIN "CREATE STREAM other (page STRING) WITH (KAFKA_TOPIC='clicks', VALUE_FORMAT='JSON');",
    CreateAs(_) => ADMIN "CREATE STREAM copied AS SELECT * FROM clicks;",
    InsertSelect(_) => ADMIN "INSERT INTO copied SELECT * FROM other;",
    InsertBranches(_) => ADMIN "INSERT FIRST WHEN page = 'a' THEN INTO copied SELECT * FROM other;",
    Alter { .. } => ADMIN "ALTER STREAM other ADD COLUMN n INT;",
    Pause(_) => ADMIN "PAUSE ALL;",
    Resume(_) => ADMIN "RESUME ALL;",
    AlterQuery(..) => ADMIN "ALTER QUERY missing SKIP;",
    Terminate(_) => ADMIN "TERMINATE ALL;",
    Drop(_) => ADMIN "DROP STREAM other;",
    CreateType { .. } => ADMIN "CREATE TYPE place AS STRUCT<city STRING>;",
    DropType { .. } => ADMIN "DROP TYPE place;",
    CreateView { .. } => ADMIN "CREATE VIEW one AS SELECT 1;",
    DropView { .. } => ADMIN "DROP VIEW one;",
    CreateFunction(_) => ADMIN "CREATE FUNCTION f(x INT) RETURNS INT LANGUAGE WASM FROM 'f.wasm';",
    DropFunction { .. } => ADMIN "DROP FUNCTION f;",
    CreateConnector(_) => ADMIN "CREATE SOURCE CONNECTOR c WITH ('connector.class'='a.B');",
    DescribeConnector(_) => ADMIN "DESCRIBE CONNECTOR c;",
    DropConnector { .. } => ADMIN "DROP CONNECTOR c;",
    AlterSystem { .. } => ADMIN "ALTER SYSTEM 'a'='b';",
    RunScript { .. } => ADMIN "RUN SCRIPT 'a.sql';",
    AssertTopic(_) => ADMIN "ASSERT TOPIC clicks;",
    AssertSchema(_) => ADMIN "ASSERT NOT EXISTS SCHEMA SUBJECT 'a';",
    AssertValues(_) => ADMIN "ASSERT VALUES clicks (page) VALUES ('home');",
    AssertTombstone(_) => ADMIN "ASSERT NULL VALUES clicks (page) KEY ('home');",
    AssertSource { .. } => ADMIN "ASSERT STREAM clicks (page STRING);",
}

fn send(server: &Server, user: &str, method: Method, path: &str, body: impl ToString) -> Response {
    server.request(method, path).basic_auth(user, Some(PASSWORD)).body(body.to_string()).send().unwrap()
}

fn login(user: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{PASSWORD}")))
}

fn over_websocket(server: &Server, user: &str, sql: &str) -> impl Iterator<Item = Value> + use<> {
    let address = server.url.trim_start_matches("http://");
    let request = [("request", json!({"ksql": sql}).to_string())];
    let url = reqwest::Url::parse_with_params(&format!("ws://{address}/ws/query"), request).unwrap();
    let mut request = url.as_str().into_client_request().unwrap();
    request.headers_mut().insert("authorization", login(user).parse().unwrap());
    let mut socket = tungstenite::client(request, TcpStream::connect(address).unwrap()).unwrap().0;
    let texts = std::iter::from_fn(move || socket.read().ok()).filter(|message| message.is_text());
    texts.map(|text| serde_json::from_slice(&text.into_data()).unwrap())
}

/// The status on each route that runs queries.
fn query_statuses(server: &Server, user: &str, sql: &str) -> [u16; 3] {
    let status = |path| send(server, user, Method::POST, path, json!({"ksql": sql})).status().as_u16();
    let first = over_websocket(server, user, sql).next().unwrap_or_default();
    let code = first["errorMessage"]["error_code"].as_u64().map_or(200, |code| code as u16 / 100);
    [status("/query"), status("/query-stream"), code]
}

#[test]
fn every_statement_allows_and_refuses_each_role_on_each_route() {
    let (server, _file) = guarded_server(&[]);
    for &(least, sql) in STATEMENTS {
        let statement = freshet_sql::parse_statement(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
        assert_eq!(example_of(&statement), sql, "it is listed under another kind");
        let is_query = matches!(statement, Statement::Query(_) | Statement::Print(_));
        for (rank, user) in USERS.into_iter().enumerate() {
            assert_eq!(query_statuses(&server, user, sql), [if is_query { 200 } else { 400 }; 3], "{user}: {sql}");
            let (status, body) = post(&server, user, "/ksql", &json!({"ksql": sql}));
            let expected: &[u16] = if rank >= least { &[200, 400] } else { &[403] };
            assert!(expected.contains(&status), "{user}: {sql}: {body}");
        }
    }
}

#[test]
fn every_route_allows_and_refuses_each_role() {
    let (server, _file) = guarded_server(&[]);
    for route in ROUTES {
        let path = route.path.replace(['{', '}', '*'], "");
        let head = (route.method == Method::GET).then_some(Method::HEAD);
        for method in [route.method.clone()].into_iter().chain(head) {
            // No route accepts this body, so nothing changes.
            let request = || server.request(method.clone(), &path).body("?");
            let strangers = [request(), request().basic_auth("admin", Some("wrong")), request().bearer_auth("token")];
            for response in strangers.map(|request| request.send().unwrap()) {
                assert_eq!(response.status() == 401, least_user(route).is_some(), "{method} {path}");
                assert_eq!(response.status() == 401, response.headers().contains_key("www-authenticate"));
            }
            for (rank, user) in USERS.into_iter().enumerate() {
                let status = request().basic_auth(user, Some(PASSWORD)).send().unwrap().status().as_u16();
                let expected: &[u16] = if Some(rank) >= least_user(route) { &[200, 400, 404] } else { &[403] };
                assert!(expected.contains(&status), "{method} {path} gave {user} {status}");
            }
        }
    }
}

#[test]
fn a_script_runs_only_if_its_caller_may_run_all_of_it() {
    let (server, _file) = guarded_server(&[]);
    let cases = [
        (0, "SHOW STREAMS; DESCRIBE clicks EXTENDED; SET 'auto.offset.reset'='earliest'; DEFINE a='b'; UNDEFINE a;"),
        (0, "EXPLAIN CREATE TABLE views AS SELECT page, COUNT(*) AS n FROM clicks GROUP BY page;"),
        (0, "EXPLAIN (FORMAT DOT); EXPLAIN (FORMAT JSON) SELECT * FROM clicks;"),
        (1, "INSERT INTO clicks VALUES ('home');"),
        (
            2,
            "INSERT INTO clicks VALUES ('once'); CREATE TABLE views AS SELECT page, COUNT(*) AS n FROM clicks GROUP BY page;",
        ),
        (2, "CREATE TYPE place AS STRUCT<city STRING>;"),
        (2, "PAUSE ALL;"),
        (2, "TERMINATE ALL;"),
        (0, "DEFINE VERB='DROP'; DEFINE verb='DESCRIBE'; ${verb} views;"),
        (2, "DEFINE VERB='SHOW'; DEFINE verb='DROP'; ${verb} TABLE views;"),
    ];
    for (least, sql) in cases {
        for (rank, user) in USERS.into_iter().enumerate().take(least + 1) {
            let (status, body) = post(&server, user, "/ksql", &json!({"ksql": sql}));
            assert_eq!(status, if rank == least { 200 } else { 403 }, "{user}: {sql}: {body}");
            if rank < least {
                assert_contains(body["message"].as_str().unwrap(), &format!("{user} has the role {user}"));
            }
        }
    }
    let (status, body) =
        post(&server, "reader", "/ksql", &json!({"ksql": "SHOW STREAMS;\nSHOW STREMS; DROP STREAM clicks;"}));
    assert_eq!(status, 400);
    assert_contains(body["message"].as_str().unwrap(), "(line 2, column 6)");
    let rows = post(&server, "reader", "/query", &json!({"ksql": "SELECT page FROM clicks;"})).1;
    let pages: Vec<_> = rows.as_array().unwrap().iter().filter_map(|row| row["row"]["columns"][0].as_str()).collect();
    assert_eq!(pages, ["home", "once"]);
}

#[test]
fn only_an_admin_reads_an_internal_topic() {
    let (server, _file) = guarded_server(&["freshet.internal.topics=vault-.*"]);
    let as_admin = |sql: &str| assert_eq!(post(&server, "admin", "/ksql", &json!({"ksql": sql})).0, 200, "{sql}");
    let declared = ["connect-configs", "docker-connect-offsets", "my_connect_statuses", "_schemas", "vault-1"];
    for (number, topic) in declared.iter().enumerate() {
        let with = format!("WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=2)");
        as_admin(&format!("CREATE STREAM s{number} (k STRING KEY, page STRING) {with};"));
        as_admin(&format!("CREATE SOURCE TABLE t{number} (k STRING PRIMARY KEY, page STRING) {with};"));
    }
    let topics = ["_freshet-default__command_topic"].into_iter().chain(declared);
    let mut queries: Vec<_> = topics.clone().map(|topic| format!("PRINT '{topic}' FROM BEGINNING LIMIT 0;")).collect();
    queries.extend(
        [
            "SELECT * FROM s0;",
            "SELECT COUNT(*) FROM s1;",
            "SELECT * FROM s2 EMIT CHANGES;",
            "SELECT * FROM clicks JOIN t3 ON clicks.page = t3.k EMIT CHANGES;",
            "SELECT * FROM t4;",
            "SELECT * FROM t0 WHERE k = 'a';",
        ]
        .map(str::to_owned),
    );
    let listed = post(&server, "admin", "/ksql", &json!({"ksql": "SHOW QUERIES EXTENDED;"})).1;
    let mut all = listed[0]["queryDescriptions"].as_array().unwrap().iter();
    let group = all.find(|query| query["sources"][0] == "T0").unwrap()["consumerGroupId"].as_str().unwrap();
    let as_a_peer = json!({
        "version": 1,
        "server": std::fs::read_to_string(server.data_dir().join("state/node-id")).unwrap(),
        "question": {"sql": "SELECT page FROM t0;", "properties": {}, "variables": {}, "sequence": -1},
        "shape": format!("{group} STRING"),
        "reads": [],
    });
    // The admin goes first, so that the plan of the pull by key is kept.
    for (user, expected) in [("admin", 200), ("writer", 403), ("reader", 403)] {
        for sql in &queries {
            assert_eq!(query_statuses(&server, user, sql), [expected; 3], "{user}: {sql}");
        }
        assert_eq!(
            send(&server, user, Method::POST, "/freshet/v1/table-rows", &as_a_peer).status(),
            expected,
            "{user}"
        );
        for topic in topics.clone() {
            let path = format!("/freshet/v1/topics/{topic}/records");
            assert_eq!(send(&server, user, Method::GET, &path, "").status(), expected, "{user}: {path}");
        }
    }
}

#[test]
fn nobody_writes_an_internal_or_read_only_topic() {
    let worker = NamedTempFile::new().unwrap();
    std::fs::write(&worker, "config.storage.topic = kept-by-worker").unwrap();
    let server = Server::with_settings(
        Log::Embedded,
        &[
            "ksql.readonly.topics=audit.*, ledger",
            &format!("ksql.connect.worker.config={}", worker.path().display()),
            "freshet.connect.worker.command=true",
        ],
    );
    let with = |topic: &str| format!("WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=2)");
    server.ksql(&format!("CREATE STREAM free (k STRING KEY, n INT) {};", with("ledger-disconnect-status")));
    server.ksql("INSERT INTO free VALUES ('a', 1);");
    let internal = ["connect-configs", "kept-by-worker", "__offsets"].map(|topic| (topic, "is internal"));
    for (topic, why) in internal.into_iter().chain([("audit-1", "is in ksql.readonly.topics")]) {
        let with = with(topic);
        server.ksql(&format!(
            "CREATE STREAM s (k STRING KEY, n INT) {with}; CREATE TABLE t (k STRING PRIMARY KEY, n INT) {with};"
        ));
        for sql in [
            "INSERT INTO s VALUES ('a', 1);",
            "DELETE FROM t WHERE k = 'a';",
            "INSERT INTO s SELECT * FROM free;",
            "INSERT ALL WHEN n > 0 THEN INTO s SELECT * FROM free;",
            "DROP STREAM s; DROP TABLE t DELETE TOPIC;",
            &format!("CREATE STREAM d {with} AS SELECT * FROM free;"),
            &format!("CREATE STREAM d WITH (DEAD_LETTER_TOPIC='{topic}') AS SELECT * FROM free;"),
            &format!("CREATE SOURCE CONNECTOR c WITH ('connector.class'='a.B', 'kafka.topic'='{topic}');"),
            &format!(
                "CREATE SOURCE CONNECTOR c WITH ('connector.class'='freshet.Generator', 'topic'='{topic}', 'quickstart'='clicks');"
            ),
        ] {
            assert_refused(&server, sql, why);
        }
        let inserted = server.request(Method::POST, "/inserts-stream").body("{\"target\":\"s\"}\n{\"n\":1}").send();
        assert_contains(&inserted.unwrap().text().unwrap(), why);
        assert_contains(&run(&mut server.keyed("produce", topic), "a|{}\n").failure(), why);
        assert_eq!(server.consume(topic), "");
        server.ksql("DROP STREAM s; DROP TABLE t;");
    }
}

#[test]
fn a_server_that_takes_no_rows_refuses_them_by_every_route() {
    let server = Server::with_settings(Log::Embedded, &["ksql.insert.into.values.enabled=false"]);
    server.ksql("CREATE TABLE t (k STRING PRIMARY KEY, n INT) WITH (KAFKA_TOPIC='t', FORMAT='JSON', PARTITIONS=2);");
    let why = "ksql.insert.into.values.enabled is false";
    assert_refused(&server, "INSERT INTO t VALUES ('a', 1);", why);
    assert_refused(&server, "DELETE FROM t WHERE k = 'a';", why);
    assert_refused(&server, "SET 'ksql.insert.into.values.enabled'='true';", "a request cannot change it");
    let inserted = server.request(Method::POST, "/inserts-stream").body("{\"target\":\"t\"}\n{\"k\":\"a\"}").send();
    assert_contains(&inserted.unwrap().text().unwrap(), why);
    assert_contains(&run(&mut server.keyed("produce", "t"), "a|{}\n").failure(), why);
    assert_eq!(server.consume("t"), "");
}

#[test]
fn nothing_that_a_reader_is_shown_has_a_secret_of_a_statement() {
    let (server, _file) = guarded_server(&[]);
    let script = "DEFINE db_password = 'hunter2'; SET 'confluent.api.secret' = 'hunter2'; SHOW VARIABLES;
                  CREATE STREAM copied AS SELECT * FROM clicks;";
    let (status, mut seen) = post(&server, "admin", "/ksql", &json!({"ksql": script}));
    assert_eq!(status, 200, "{seen}");
    let refused = ["SET 'ssl.key.password' = 'hunter2';", "ALTER SYSTEM 'sasl.jaas.config' = 'hunter2';"];
    let statements = STATEMENTS.iter().filter(|(least, _)| *least == READER).map(|&(_, sql)| sql).chain(refused);
    let mut replies: Vec<_> = statements.map(|sql| post(&server, "reader", "/ksql", &json!({"ksql": sql})).1).collect();
    for route in ROUTES.iter().filter(|route| route.method == Method::GET && least_user(route) == Some(READER)) {
        replies.push(send(&server, "reader", Method::GET, route.path, "").text().unwrap().into());
    }
    seen = json!([seen, replies]);
    assert_contains(&seen.to_string(), r#""confluent.api.secret":"[hidden]""#);
    assert!(!seen.to_string().contains("hunter2"), "{seen}");
}

#[test]
fn open_requests_end_when_their_user_is_removed_or_loses_the_role() {
    let (server, file) = guarded_server(&[]);
    let line = password_line("x", "reader", PASSWORD);
    let set_users = |users: &[(&str, &str)]| {
        let hash = &line[line.find(':').unwrap()..line.rfind(',').unwrap()];
        let draft = NamedTempFile::new_in(file.path().parent().unwrap()).unwrap();
        std::fs::write(&draft, users.iter().map(|(user, role)| format!("{user}{hash},{role}\n")).collect::<String>())
            .unwrap();
        draft.persist(file.path()).unwrap();
    };
    set_users(&[("gone", "reader"), ("demoted", "admin")]);
    wait_until("the users are known", || send(&server, "gone", Method::GET, "/info", "").status() == 200);
    let push = "SELECT * FROM clicks EMIT CHANGES;";
    let open = |user, sql: &str| send(&server, user, Method::POST, "/query-stream", json!({"sql": sql}));
    let (removed, kept) = (open("gone", push), open("demoted", push));
    let printing = open("demoted", "PRINT '_freshet-default__command_topic';");
    let mut following = send(&server, "gone", Method::GET, "/freshet/v1/topics/clicks/records?follow=true", "");
    let mut socket = over_websocket(&server, "gone", push);
    socket.next().unwrap();
    let mut inserting = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    inserting.set_read_timeout(Some(PATIENCE)).unwrap();
    let head = format!("POST /inserts-stream HTTP/1.0\r\nAuthorization: {}\r\nContent-Length: 999", login("demoted"));
    write!(inserting, "{head}\r\n\r\n{{\"target\":\"clicks\"}}\n").unwrap();
    let mut acks = BufReader::new(inserting).lines().map(Result::unwrap);
    assert_contains(&acks.next().unwrap(), "200 OK");

    set_users(&[("demoted", "reader")]);
    assert_contains(&removed.text().unwrap(), r#""error_code":40100,"message":"the user has been removed"#);
    assert_eq!(socket.next().unwrap()["errorMessage"]["error_code"], 40100);
    assert!(following.read_to_end(&mut Vec::new()).is_err());
    assert_contains(&server.process.stderr(), "stopped reading a topic for a client: the user has been removed");
    assert_contains(&printing.text().unwrap(), "needs the role admin, and demoted has the role reader");
    assert_contains(&acks.find(|line| line.starts_with('{')).unwrap(), "needs the role writer");

    set_users(&[("demoted", "writer")]);
    let insert = json!({"ksql": "INSERT INTO clicks VALUES ('home');"});
    wait_until("the row is inserted", || post(&server, "demoted", "/ksql", &insert).0 == 200);
    assert_eq!(BufReader::new(kept).lines().nth(1).unwrap().unwrap(), r#"["home"]"#);
}
