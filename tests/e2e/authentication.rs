//! Passwords, and the secrets in settings.

use std::net::TcpStream;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tungstenite::client::IntoClientRequest;

use crate::harness::{CLICKS, Log, Server, assert_contains, freshet, password_line, run, wait_until};

pub const PASSWORD: &str = "pa:ss wörd";

/// Each user is named for their role, from the least to the most.
pub const USERS: [&str; 3] = ["reader", "writer", "admin"];

pub fn guarded_server(more: &[&str]) -> (Server, NamedTempFile) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("# users\n\n{}", USERS.map(|user| password_line(user, user, PASSWORD)).concat()))
        .unwrap();
    let setting = format!("freshet.auth.password.file={}", file.path().display());
    let server = Server::with_settings(Log::Embedded, &[&[&setting[..], "authentication.method=BASIC"], more].concat());
    assert_eq!(post(&server, "admin", "/ksql", &json!({"ksql": CLICKS})).0, 200);
    (server, file)
}

pub fn post(server: &Server, user: &str, path: &str, body: &Value) -> (u16, Value) {
    let response = server.request(Method::POST, path).basic_auth(user, Some(PASSWORD)).json(body).send().unwrap();
    (response.status().as_u16(), response.json().unwrap_or_default())
}

fn info_status(server: &Server, user: &str, password: &str) -> u16 {
    server.request(Method::GET, "/info").basic_auth(user, Some(password)).send().unwrap().status().as_u16()
}

#[test]
fn only_its_owner_or_an_admin_closes_a_query() {
    let (server, _file) = guarded_server(&[]);
    for closer in ["reader", "admin"] {
        let request = server.request(Method::POST, "/query-stream").basic_auth("reader", Some(PASSWORD));
        let reply = request.json(&json!({"sql": "SELECT * FROM clicks EMIT CHANGES;"})).send().unwrap();
        let mut messages = serde_json::Deserializer::from_reader(reply).into_iter::<Value>();
        let close = json!({"queryId": messages.next().unwrap().unwrap()["queryId"]});
        assert_eq!(post(&server, "writer", "/close-query", &close).0, 403);
        assert_eq!(post(&server, closer, "/close-query", &close).0, 200);
    }
}

#[test]
fn a_websocket_needs_a_login() {
    let (server, _file) = guarded_server(&[]);
    let address = server.url.trim_start_matches("http://");
    let mut url = reqwest::Url::parse(&format!("ws://{address}/ws/query")).unwrap();
    url.query_pairs_mut().append_pair("request", r#"{"ksql": "SELECT * FROM clicks;"}"#);
    let mut request = url.as_str().into_client_request().unwrap();
    let refusal = tungstenite::client(request.clone(), TcpStream::connect(address).unwrap()).unwrap_err();
    assert_contains(&refusal.to_string(), "401");
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("reader:{PASSWORD}")));
    request.headers_mut().insert("authorization", login.parse().unwrap());
    let (mut socket, _) = tungstenite::client(request, TcpStream::connect(address).unwrap()).unwrap();
    assert_contains(socket.read().unwrap().to_text().unwrap(), "PAGE");
}

#[test]
fn changes_to_the_password_file_take_effect_and_a_broken_one_changes_nothing() {
    let (server, file) = guarded_server(&[]);
    assert_eq!([info_status(&server, "reader", PASSWORD), info_status(&server, "reader", "wrong")], [200, 401]);
    std::fs::write(&file, password_line("reader", "reader", "new")).unwrap();
    wait_until("the new password works", || info_status(&server, "reader", "new") == 200);
    assert_eq!([info_status(&server, "reader", PASSWORD), info_status(&server, "admin", PASSWORD)], [401, 401]);

    let draft = NamedTempFile::new_in(file.path().parent().unwrap()).unwrap();
    std::fs::write(&draft, "harry: in-the-clear,admin").unwrap();
    draft.persist(file.path()).unwrap();
    wait_until("the file is refused", || server.process.stderr().contains("line 1: the hash is not bcrypt's"));
    assert_eq!(info_status(&server, "reader", "new"), 200);
    assert!(!server.process.stderr().contains("in-the-clear"));
}

#[test]
fn the_commands_log_in_with_a_password() {
    let (server, _file) = guarded_server(&[]);
    assert_contains(&server.cli(&["-e", "SHOW STREAMS;"]).failure(), "log in with a user and password");
    assert_contains(&server.cli(&["-u", "reader", "-p", PASSWORD, "-e", "SHOW STREAMS;"]).success(), "CLICKS");
    let as_user = |subcommand, user| {
        run(server.keyed(subcommand, "clicks").args(["--user", user]).env("FRESHET_PASSWORD", PASSWORD), "a|{}\n")
    };
    assert_contains(&as_user("produce", "reader").failure(), "needs the role writer");
    as_user("produce", "writer").success();
    assert_eq!(as_user("consume", "reader").success(), "a|{}\n");
}

#[test]
fn only_an_open_server_warns_beyond_loopback() {
    let file = NamedTempFile::new().unwrap();
    // The queries file is missing, so neither server gets as far as accepting a connection.
    let log_of = |more: &[&str]| {
        let dir = tempfile::tempdir().unwrap();
        let mut command = freshet(&["server", "--listen", "0.0.0.0:0", "--queries-file", "missing.sql"]);
        run(command.args(more).current_dir(&dir), "").failure()
    };
    assert_contains(&log_of(&[]), "there is no authentication");
    let guarded = log_of(&["--set", &format!("freshet.auth.password.file={}", file.path().display())]);
    assert!(!guarded.contains("no authentication") && guarded.contains("unencrypted"), "{guarded}");
}

#[test]
fn a_protection_that_cannot_be_given_stops_the_server() {
    let dir = tempfile::tempdir().unwrap();
    let cases = [
        ("authentication.method=BASIC", "set freshet.auth.password.file"),
        ("authentication.roles=admin,developer", "only ** is supported"),
        ("authentication.skip.paths=/info", "not supported"),
        ("ksql.authentication.plugin.class=a.B", "not supported"),
        ("ksql.internal.ssl.client.authentication=REQUIRED", "not supported"),
        ("ssl.client.auth=true", "needs TLS"),
        ("listeners=https://127.0.0.1:0", "needs ssl.keystore.location"),
        ("freshet.auth.password.file=missing", "cannot use the password file missing"),
        ("freshet.auth.oidc.audience=a", "need each other"),
        ("freshet.auth.certificate.roles=a=admin", "needs ssl.client.authentication"),
        ("listeners=https://ann:s3cret@127.0.0.1:0", "invalid value '[hidden]' for listeners"),
        ("ssl.key.password:s3cret", "--set ssl.key.password has no value"),
    ];
    for (setting, expected) in cases {
        let message =
            run(freshet(&["server", "--listen", "127.0.0.1:0", "--set", setting]).current_dir(&dir), "").failure();
        assert_contains(&message, expected);
        assert!(!message.contains("s3cret"), "{message}");
    }
}

#[test]
fn secrets_reach_neither_replies_nor_the_log() {
    let names =
        ["ssl.keystore.password", "ssl.key.password", "ksql.streams.ssl.key.password", "ssl.truststore.password"];
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, password_line("ann", "reader", "s3cret")).unwrap();
    let server = Server::start_with(Log::Embedded, |command| {
        command.args(names.map(|name| format!("--set={name}=s3cret"))).env("FRESHET_LOG", "trace");
        command.arg(format!("--set=freshet.auth.password.file={}", file.path().display()));
    });
    let ask = |password| {
        let request = server.request(Method::POST, "/ksql").basic_auth("ann", Some(password));
        request.json(&json!({"ksql": "SHOW PROPERTIES;"})).send().unwrap().text().unwrap()
    };
    let seen = [ask("s3cret"), ask("s3cret!"), server.process.stderr()].concat();
    assert_eq!(seen.matches("[hidden]").count(), names.len());
    assert_contains(&seen, "refused a request");
    assert!(!seen.contains("s3cret") && !seen.contains(&BASE64_STANDARD.encode("ann:s3cret")), "{seen}");
}
