//! Real Kafka Connect, Debezium and PostgreSQL, which `scripts/setup.sh connect` installs.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{wait_for_failure, wait_for_file};
use crate::harness::postgres::{PASSWORD, Postgres};
use crate::harness::{
    Log, ROOT, Server, assert_contains, assert_refused, closed_address, example, free_port, freshet, kafka_tools, run,
    wait_for_rows, wait_until,
};

pub(super) fn script(name: &str) -> PathBuf {
    Path::new(ROOT).join("scripts").join(name)
}

/// A server that runs the example's worker, whose REST API wants a password.
fn server_with_worker(dir: &Path, port: u16, flags: &[&str]) -> Server {
    let write = |name: &str, text: String| {
        fs::write(dir.join(name), text).map(|()| dir.join(name).display().to_string()).unwrap()
    };
    let users = write("users", "freshet: rest-secret\n".to_owned());
    let module = "org.apache.kafka.connect.rest.basic.auth.extension.PropertyFileLoginModule";
    let jaas = write("jaas", format!("KafkaConnect {{ {module} required file=\"{users}\"; }};"));
    let worker = example("debezium/worker.properties")
        .replace("127.0.0.1:9092", &kafka_tools::broker())
        .replace("8083", &port.to_string())
        .replace("shop-connect", &format!("shop-{port}"));
    let extension =
        "rest.extension.classes=org.apache.kafka.connect.rest.basic.auth.extension.BasicAuthSecurityRestExtension";
    let settings = [
        format!("ksql.connect.worker.config={}", write("worker", worker + extension)),
        format!("freshet.connect.worker.command={}", script("connect.sh").display()),
        format!(
            "ksql.connect.basic.auth.credentials.file={}",
            write("credentials", "username=freshet\npassword=rest-secret".to_owned())
        ),
    ];
    Server::start_with(Log::Kafka, |command| {
        command.env("KAFKA_OPTS", format!("-Djava.security.auth.login.config={jaas}"));
        command.args(settings.map(|setting| format!("--set={setting}"))).args(flags);
    })
}

fn worker_processes(server: &Server) -> Vec<String> {
    let log = server.process.stderr();
    log.lines().filter_map(|line| Some(line.split_once("Kafka Connect worker, process ")?.1.to_owned())).collect()
}

/// One test, because the worker takes long to start.
#[test]
fn changes_in_postgres_reach_a_joined_aggregate_and_a_sink() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    let (mut server, postgres) = (server_with_worker(dir.path(), port, &[]), Postgres::start());
    postgres.run(&example("debezium/shop.sql"));
    let out = dir.path().join("revenue.jsonl");
    let defines = |password| {
        format!(
            "DEFINE pg_port = '{}'; DEFINE pg_password = '{password}'; DEFINE out_file = '{}';",
            postgres.port,
            out.display()
        )
    };
    let pipeline = example("debezium/pipeline.sql");
    let source = &pipeline[pipeline.find("CREATE SOURCE").unwrap()..pipeline.find("CREATE SINK").unwrap()];

    let (status, refusal) = server.post("/ksql", &(defines("wrong-hunter2") + source));
    assert_eq!(status, 400, "{refusal}");
    assert_contains(refusal["message"].as_str().unwrap(), "refuses these settings:\n  database.hostname: ");
    let created = server.ksql(&(defines(PASSWORD) + &pipeline));
    assert_eq!(
        (&created[4]["@type"], &created[4]["info"]["config"]["database.password"]),
        (&json!("connector_info"), &json!("[hidden]"))
    );

    let revenue = |expected: Value| {
        wait_for_rows(&server, "SELECT country, orders, total FROM revenue ORDER BY country;", expected)
    };
    revenue(json!([["Japan", 1, 20], ["Norway", 1, 10]]));
    postgres.run("INSERT INTO orders VALUES (3, 1, 5);");
    revenue(json!([["Japan", 1, 20], ["Norway", 2, 15]]));
    postgres.run("UPDATE orders SET customer_id = 2, amount = 11 WHERE id = 1;");
    revenue(json!([["Japan", 2, 31], ["Norway", 1, 5]]));
    postgres.run("DELETE FROM orders WHERE id = 2;");
    revenue(json!([["Japan", 1, 11], ["Norway", 1, 5]]));
    wait_for_file(&out, |text| text.ends_with("{\"NAME\":\"Japan\",\"ORDERS\":1,\"TOTAL\":11}\n"));

    let printed = the_cli_prints_what_connect_says(&server);
    connects_refusals_reach_the_user(&server, &(defines(PASSWORD) + source), dir.path());
    let everything = format!("{refusal} {created} {printed} {}", server.process.stderr());
    assert!(!everything.contains("hunter2") && !everything.contains("rest-secret"), "{everything}");

    assert_contains(&server.cli(&["-e", "DROP CONNECTOR shop;"]).success(), "Dropped connector SHOP");
    assert_eq!(server.ksql("SHOW SOURCE CONNECTORS;")[0]["connectors"], json!([]));
    server.shut_down();
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err(), "the worker outlived its server");
}

fn the_cli_prints_what_connect_says(server: &Server) -> String {
    let printed = server.cli(&["-e", "SHOW CONNECTORS; SHOW CONNECTOR PLUGINS; DESCRIBE CONNECTOR shop;"]).success();
    let words = printed.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(
        &words,
        "SHOP | source | io.debezium.connector.postgresql.PostgresConnector | RUNNING (1/1 tasks RUNNING)",
    );
    assert_contains(&words, "org.apache.kafka.connect.file.FileStreamSinkConnector | sink | 4.");
    assert_contains(&words, "freshet.Generator | source");
    assert_contains(&words, "ORDERS | shop.public.orders | TABLE");
    printed
}

fn connects_refusals_reach_the_user(server: &Server, source: &str, dir: &Path) {
    assert_refused(server, source, "the connector SHOP exists already");
    assert_eq!(server.ksql(&source.replace("CONNECTOR", "CONNECTOR IF NOT EXISTS"))[0]["@type"], "warning_entity");
    assert_refused(
        server,
        &source.replace("SOURCE CONNECTOR shop", "SINK CONNECTOR other"),
        "use CREATE SOURCE CONNECTOR",
    );
    assert_refused(server, "DROP CONNECTOR `shop`;", "did you mean SHOP?");
    assert_eq!(server.ksql("DROP CONNECTOR IF EXISTS missing;")[0]["@type"], "warning_entity");
    // The worker lacks this plugin, so the example gets only as far as Connect.
    let jdbc =
        format!("DEFINE pg_port = '1'; DEFINE pg_password = 'jdbc-hunter2'; {}", example("jdbc-source/pipeline.sql"));
    assert_refused(server, &jdbc, "has no plugin io.confluent.connect.jdbc.JdbcSourceConnector; it has ");

    let failing = "CREATE SINK CONNECTOR `a#b c?` WITH ('connector.class'='FileStreamSink', 'topics'='shop_revenue',
        'file'='/missing/trace-hunter2', 'a.password'='trace-hunter2');";
    assert_refused(server, &failing.replace('#', "/"), "cannot be a connector's name");
    server.ksql(failing);
    wait_for_failure(server, "`a#b c?`", "/missing/[hidden]");
    server.ksql("DROP CONNECTOR `a#b c?`;");

    let credentials = fs::read(dir.join("credentials")).unwrap();
    fs::write(dir.join("credentials"), "username=freshet\npassword=wrong").unwrap();
    assert_refused(server, "SHOW CONNECTORS;", "401 Unauthorized");
    fs::write(dir.join("credentials"), credentials).unwrap();
}

#[test]
fn a_queries_file_creates_a_connector_and_changes_it() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    let queries = dir.path().join("queries.sql");
    let write_to = |file: &str| {
        let script = format!(
            "CREATE STREAM s (v INT) WITH (KAFKA_TOPIC='filed', VALUE_FORMAT='JSON', PARTITIONS=2);
             CREATE SINK CONNECTOR out WITH ('connector.class'='FileStreamSink', 'topics'='filed', 'file'='{}');",
            dir.path().join(file).display()
        );
        fs::write(&queries, script).unwrap();
    };
    let has = |file: &str, row: &str| fs::read_to_string(dir.path().join(file)).is_ok_and(|text| text.contains(row));
    write_to("first");
    let server = server_with_worker(dir.path(), port, &["--queries-file", queries.to_str().unwrap()]);
    server.ksql("INSERT INTO s VALUES (1);");
    wait_until("the sink writes", || has("first", "{V=1}"));

    // Another service uses the same worker, which spares the test a second start of one.
    write_to("second");
    let _other = Server::start_with(Log::Kafka, |command| {
        command.arg("--queries-file").arg(&queries).arg(format!("--set=ksql.connect.url=http://127.0.0.1:{port}"));
        let credentials = dir.path().join("credentials");
        command.arg(format!("--set=ksql.connect.basic.auth.credentials.file={}", credentials.display()));
    });
    wait_until("the sink has its new file", || dir.path().join("second").exists());
    server.ksql("INSERT INTO s VALUES (2);");
    wait_until("the sink writes there", || has("second", "{V=2}"));
}

#[test]
fn a_worker_that_ends_is_started_again_and_dies_with_its_server() {
    let (dir, (address, _held)) = (tempfile::tempdir().unwrap(), closed_address());
    let (program, config) = (dir.path().join("worker.sh"), dir.path().join("worker.properties"));
    fs::write(&config, format!("listeners=http://{address}\nssl.key.password=hunter2\n")).unwrap();
    fs::write(&program, "#!/bin/sh\n[ -e \"$1.stay\" ] && exec sleep 600\necho broken by hunter2\nexit 3\n").unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let settings = [
        format!("ksql.connect.worker.config={}", config.display()),
        format!("freshet.connect.worker.command={}", program.display()),
    ];
    let mut server = Server::with_settings(Log::Embedded, &[&settings[0], &settings[1]]);

    let (status, reply) = server.post("/ksql", "SHOW CONNECTORS;");
    assert_eq!(
        (status, &reply["message"]),
        (503, &json!("the Kafka Connect worker ended with exit status: 3\nbroken by [hidden]"))
    );

    fs::write(dir.path().join("worker.properties.stay"), "").unwrap();
    let is_sleeping =
        |process: &String| fs::read(format!("/proc/{process}/cmdline")).is_ok_and(|line| line.starts_with(b"sleep"));
    wait_until("the worker stays", || worker_processes(&server).iter().any(is_sleeping));
    let processes = worker_processes(&server);
    server.kill();
    wait_until("the worker is gone", || !processes.iter().any(is_sleeping));

    fs::remove_file(&program).unwrap();
    let mut command =
        freshet(&["server", "--listen", "127.0.0.1:0", "--set", &settings[0], "--set", &settings[1], "--data-dir"]);
    assert_contains(&run(command.arg(dir.path().join("data")), "").failure(), "set freshet.connect.worker.command");
}

#[test]
fn with_no_connect_the_error_says_how_to_get_one() {
    let create = "CREATE SOURCE CONNECTOR c WITH ('connector.class'='a.B', 'password'='hunter2');";
    let (address, _held) = closed_address();
    for (url, expected) in [(String::new(), 400), (format!("http://user:hunter2@{address}"), 503)] {
        let server = Server::with_settings(Log::Embedded, &[&format!("ksql.connect.url={url}")]);
        let (status, reply) = server.post("/ksql", create);
        assert_eq!(status, expected);
        assert_contains(reply["message"].as_str().unwrap(), "Set ksql.connect.url to a running Kafka Connect");
        let (_, syntax) = server.post("/ksql", &create.replace("'password'=", "'password' "));
        let plugins = server.ksql("SHOW CONNECTOR PLUGINS;");
        assert_eq!(plugins[0]["warnings"].as_array().unwrap().len(), usize::from(!url.is_empty()));
        let everything = format!("{reply} {syntax} {plugins} {}", server.ksql("SHOW PROPERTIES;"));
        assert!(!everything.contains("hunter2"), "{everything}");
    }
}
