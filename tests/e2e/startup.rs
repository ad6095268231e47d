//! Settings, and servers that cannot start.

use serde_json::Value;

use crate::harness::{Log, Server, assert_contains, closed_address, freshet, run};

#[test]
fn later_sources_of_settings_win() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let settings = "ksql.service.id = file\nksql.streams.commit.interval.ms: 11\nksql.functions.collect_set.limit=1\n\
                    ksql.streams.auto.ofset.reset=latest\nlisteners=http://127.0.0.1:1";
    std::fs::write(&file, settings).unwrap();
    let server = Server::start_with(Log::Embedded, |command| {
        command.arg("--config").arg(file.path());
        command.env("KSQL_KSQL_SERVICE_ID", "variable").env("KSQL_KSQL_STREAMS_COMMIT_INTERVAL_MS", "22");
        command.args(["--set", "ksql.service.id=set", "--set", "listeners=http://127.0.0.1:2"]);
    });
    let reply = server.ksql("SHOW PROPERTIES;");
    let value = |name: &str| -> &Value {
        &reply[0]["properties"].as_array().unwrap().iter().find(|property| property["name"] == name).unwrap()["value"]
    };
    assert_eq!(value("ksql.functions.collect_set.limit"), "1");
    assert_eq!(value("ksql.streams.commit.interval.ms"), "22");
    assert_eq!(value("ksql.service.id"), "set");
    assert_eq!(value("listeners"), "127.0.0.1:0");
    assert_contains(&server.process.stderr(), "did you mean auto.offset.reset?");
}

#[test]
fn a_server_that_cannot_start_says_why_in_one_line() {
    let (running, dir) = (Server::start(Log::Embedded), tempfile::tempdir().unwrap());
    let (broker, _closed) = closed_address();
    let (taken, missing) = (running.url.trim_start_matches("http://"), dir.path().join("missing"));
    let cases = [
        (["--set", &format!("bootstrap.servers={broker}")], &format!("cannot reach Kafka at {broker}")[..]),
        (["--set", "ksql.streams.commit.interval.ms=soon"], "invalid value 'soon' for ksql.streams.commit.interval.ms"),
        (["--set", "freshet.memory.limt=1GB"], "did you mean freshet.memory.limit?"),
        (["--set", "listeners"], "write KEY=VALUE"),
        (["--config", missing.to_str().unwrap()], "cannot read"),
        (["--queries-file", missing.to_str().unwrap()], "cannot read"),
        (["--listen", taken], &format!("cannot listen on {taken}")),
        (["--data-dir", running.data_dir().to_str().unwrap()], "in use by another Freshet server"),
    ];
    for (arguments, expected) in cases {
        let mut command = freshet(&["server", "--set", "listeners=127.0.0.1:0"]);
        let message = run(command.args(arguments).current_dir(&dir), "").failure();
        assert_contains(&message, expected);
        assert!(message.starts_with("error: ") && message.lines().count() == 1, "{message}");
    }
}

#[test]
fn a_login_that_cannot_be_made_stops_the_server_and_says_why() {
    let ((broker, _closed), dir) = (closed_address(), tempfile::tempdir().unwrap());
    let logins = [
        ("GSSAPI", "com.sun.security.auth.module.Krb5LoginModule", "needs sasl.kerberos.service.name"),
        ("OAUTHBEARER", "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule", "token.endpoint.url"),
        ("PLAIN", "com.example.OwnLoginModule", "its module must be one of"),
    ];
    for (mechanism, module, cause) in logins {
        let mut command = freshet(&["server", "--listen=127.0.0.1:0", "--set=security.protocol=SASL_PLAINTEXT"]);
        command.arg(format!("--set=bootstrap.servers={broker}")).arg(format!("--set=sasl.mechanism={mechanism}"));
        command.arg(format!("--set=sasl.jaas.config={module} required;"));
        assert_contains(&run(command.current_dir(&dir), "").failure(), cause);
    }
}

#[test]
fn the_log_can_be_json_lines() {
    let mut server =
        Server::start_with(Log::Embedded, |command| _ = command.args(["--log-format=json", "--set=opts=1"]));
    server.shut_down();
    let failure = run(&mut freshet(&["server", "--log-format=json", "--set=listeners=\"\n"]), "").failure();
    let log = server.process.stderr() + &failure;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|line| line["timestamp"].is_string()), "{log}");
    assert_eq!(lines[0]["message"], "the setting opts has no effect in Freshet");
    assert_eq!((&lines[0]["level"], &lines.last().unwrap()["level"]), (&"WARN".into(), &"ERROR".into()));
}
