//! Settings as the users of Kafka's Java client write them.

use serde_json::{Value, json};

use crate::harness::{Log, Server, assert_contains, freshet, run, wait_for_rows};

#[test]
fn kafka_runs_with_values_that_java_allows_and_librdkafka_does_not() {
    let settings = [
        "max.poll.interval.ms=2147483647",
        "request.timeout.ms=1000000",
        "connections.max.idle.ms=-1",
        "batch.size=0",
        "fetch.max.bytes=524288",
    ];
    let server = Server::with_settings(Log::Kafka, &settings);
    server.ksql(
        "CREATE STREAM s (k STRING KEY, text STRING) WITH (KAFKA_TOPIC='java_values', VALUE_FORMAT='JSON', PARTITIONS=2);
         CREATE TABLE t WITH (KAFKA_TOPIC='java_values_sums') AS SELECT k, SUM(LEN(text)) AS n FROM s GROUP BY k;",
    );
    // The first is larger than a fetch.
    server.produce("java_values", &format!("a|{{\"text\":\"{}\"}}\nb|{{\"text\":\"x\"}}\n", "x".repeat(700_000)));
    wait_for_rows(&server, "SELECT n FROM t ORDER BY n;", json!([[1], [700_000]]));
}

#[test]
fn providers_fill_settings_in_from_files_and_the_environment_and_what_they_gave_is_not_shown() {
    let dir = tempfile::tempdir().unwrap();
    let folder = dir.path().to_str().unwrap();
    std::fs::write(dir.path().join("secrets.properties"), "first=from-file").unwrap();
    std::fs::write(dir.path().join("second"), "from-dir").unwrap();
    let flags = [
        "config.providers=file, env, mounted".to_owned(),
        "config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider".to_owned(),
        format!("config.providers.file.param.allowed.paths={folder}/secrets.properties"),
        "config.providers.env.param.allowlist.pattern=SHOP_.*".to_owned(),
        "config.providers.mounted.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider".to_owned(),
    ]
    .map(|setting| format!("--set={setting}"));
    let written = format!("${{file:{folder}/secrets.properties:first}}.${{mounted:{folder}:second}}.${{env:SHOP_ID}}");
    let server = Server::start_with(Log::Embedded, |command| {
        command.args(&flags).arg(format!("--set=ksql.service.id={written}")).env("SHOP_ID", "from-env");
    });
    let info: Value = server.request(reqwest::Method::GET, "/info").send().unwrap().json().unwrap();
    assert_eq!(info["KsqlServerInfo"]["ksqlServiceId"], "from-file.from-dir.from-env");
    let shown = server.ksql("SHOW PROPERTIES;").to_string();
    assert!(shown.contains(&written) && !shown.contains("from-file"), "{shown}");
    assert!(!server.process.stderr().contains("WARN"), "{}", server.process.stderr());
    // A request's settings are plain text.
    let request =
        json!({"ksql": "SHOW PROPERTIES;", "properties": {"ksql.output.topic.name.prefix": "${env:SHOP_ID}"}});
    let shown = server.request(reqwest::Method::POST, "/ksql").json(&request).send().unwrap().text().unwrap();
    assert!(shown.contains("\"${env:SHOP_ID}\"") && !shown.contains("from-env"), "{shown}");

    for (setting, expected) in [
        ("client.id=${env:SHOP_UNSET}", "cannot resolve client.id: ${env:SHOP_UNSET}: the variable is not set"),
        ("client.id=${env:OTHER}", "allowlist.pattern leaves it out"),
        ("client.id=${file:second:a}", "allowed.paths leaves it out"),
        ("client.id=${file:secrets.properties:third}", "the file has no such key"),
        ("listeners=${file:secrets.properties:first}", "invalid value '${file:secrets.properties:first}'"),
        ("config.providers.env.class=com.example.Vault", "must be Kafka's FileConfigProvider"),
    ] {
        let mut command = freshet(&["server", "--listen=127.0.0.1:0"]);
        assert_contains(&run(command.args(&flags).args(["--set", setting]).current_dir(&dir), "").failure(), expected);
    }
}
