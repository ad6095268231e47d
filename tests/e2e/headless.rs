//! A service that a file defines.

use serde_json::json;
use tempfile::NamedTempFile;

use crate::harness::service::Service;
use crate::harness::{Log, Server, assert_contains, freshet, run, wait_for_value, wait_until};

on_both_logs!(queries_keep_their_own_state_and_offsets_as_the_file_changes, a_connector_goes_on_as_the_file_changes);

const COUNTS: &str =
    "CREATE TABLE counts WITH (KAFKA_TOPIC='${t}-counts') AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;";
const SUMS: &str = "CREATE TABLE sums WITH (KAFKA_TOPIC='${t}-sums') AS SELECT k, SUM(v) AS n FROM s GROUP BY k;";
const COPIES: &str =
    "CREATE STREAM copies (k STRING KEY, v INT) WITH (KAFKA_TOPIC='${t}-copies', VALUE_FORMAT='JSON', PARTITIONS=1);";
const NEGATED: &str = "INSERT INTO copies SELECT k, -v AS v FROM s;";
const DOUBLED: &str = "INSERT INTO copies SELECT k, 2 * v AS v FROM s;";

fn write(file: &NamedTempFile, topic: &str, statements: &[&str]) {
    let source = "CREATE STREAM s (k STRING KEY, v INT) WITH (KAFKA_TOPIC='${t}', VALUE_FORMAT='JSON', PARTITIONS=2);";
    std::fs::write(file, format!("DEFINE t = '{topic}';\n{source}\n{}", statements.join("\n"))).unwrap();
}

fn start(log: Log, file: &NamedTempFile) -> Server {
    Server::start_with(log, |command| _ = command.arg("--queries-file").arg(file.path()))
}

fn expect(server: &Server, table: &str, n: i32) {
    wait_until(&format!("{table} has {n}"), || server.pull(&format!("SELECT n FROM {table};")) == json!([[n]]));
}

fn queries_keep_their_own_state_and_offsets_as_the_file_changes(log: Log) {
    let file = NamedTempFile::new().unwrap();
    write(&file, "headless", &[COUNTS, SUMS, COPIES, NEGATED]);
    let mut server = start(log, &file);
    let restart_with = |server: &mut Server, statements: &[&str], value: i32| {
        server.shut_down();
        write(&file, "headless", statements);
        server.start_again();
        server.produce("headless", &format!("a|{{\"v\":{value}}}\n"));
    };
    let expect_copies = |server: &Server, expected: serde_json::Value| {
        wait_until("the copies are made", || server.pull("SELECT v FROM copies ORDER BY v;") == expected)
    };
    server.produce("headless", "a|{\"v\":10}\n");
    expect(&server, "sums", 10);
    expect(&server, "counts", 1);
    expect_copies(&server, json!([[-10]]));

    // Each query now has the id that another had. The new one starts at the latest record.
    restart_with(&mut server, &[COPIES, DOUBLED, NEGATED, SUMS, COUNTS], 100);
    expect(&server, "sums", 110);
    expect(&server, "counts", 2);
    expect_copies(&server, json!([[-100], [-10], [200]]));

    let filtered = SUMS.replace("GROUP BY", "WHERE v > 0 GROUP BY");
    restart_with(&mut server, &[&filtered], 1000);
    expect(&server, "sums", 1110);
    assert_eq!(server.open_queries(), 1);

    // A new aggregate needs its state built anew, and the old version answers meanwhile.
    let backfilled = SUMS.replace("') AS", "', BACKFILL='ALL') AS").replace("SUM(v)", "MAX(v)");
    restart_with(&mut server, &[&backfilled], 7);
    expect(&server, "sums", 1000);
    wait_until("the swap has written its row", || server.consume("headless-sums").ends_with("a|{\"N\":1000}\n"));
    wait_until("the old version has ended", || !server.ksql("SHOW QUERIES;").to_string().contains("\"backfill\""));
    let filtered = filtered.replace("') AS", "', BACKFILL='ALL') AS");

    // It has missed two records, and catches up.
    restart_with(&mut server, &[COUNTS, &filtered], -5);
    expect(&server, "counts", 5);
    expect(&server, "sums", 1117);
}

fn a_connector_goes_on_as_the_file_changes(log: Log) {
    let (file, dir) = (NamedTempFile::new().unwrap(), tempfile::tempdir().unwrap());
    let sink =
        "CREATE SINK CONNECTOR out WITH ('connector.class'='freshet.FileSink', 'topics'='${t}', 'file'='out.jsonl');";
    let files = format!("--set=freshet.connect.files.dir={}", dir.path().display());
    write(&file, "connected", &[sink]);
    let mut server = Server::start_with(log, |command| _ = command.arg(&files).arg("--queries-file").arg(file.path()));
    let journals = |server: &Server| {
        let topics = server.ksql("SHOW ALL TOPICS;")[0]["topics"].take();
        let names = topics.as_array().unwrap().iter().filter_map(|topic| topic["name"].as_str());
        names.filter(|name| name.contains("-connector-OUT-")).map(str::to_owned).collect::<Vec<_>>()
    };
    let add = |server: &Server, v: usize| {
        server.produce("connected", &format!("a|{{\"v\":{v}}}\n"));
        let written = || std::fs::read_to_string(dir.path().join("out.jsonl")).unwrap();
        wait_for_value("the sink's file", written, &(1..=v).map(|v| format!("{{\"v\":{v}}}\n")).collect());
    };
    add(&server, 1);
    let first = journals(&server);
    assert_contains(server.post("/ksql", "DROP CONNECTOR out;").1["message"].as_str().unwrap(), "headless");

    server.shut_down();
    write(&file, "connected", &[SUMS, sink]);
    server.start_again();
    add(&server, 2);
    assert_eq!((first.len(), journals(&server)), (1, first));

    server.shut_down();
    write(&file, "connected", &[SUMS]);
    server.start_again();
    wait_until("the connector is forgotten", || journals(&server).is_empty());
}

#[test]
fn nothing_starts_unless_the_whole_file_is_right() {
    let file = NamedTempFile::new().unwrap();
    let generator =
        "CREATE SOURCE CONNECTOR g WITH ('connector.class'='freshet.Generator', 'quickstart'='clicks', 'topic'='g');";
    write(&file, "t", &[COUNTS, generator]);
    let mut server = start(Log::Embedded, &file);
    for sql in ["DROP TABLE counts;", "PAUSE ALL;", "CREATE STREAM x AS SELECT * FROM s;"] {
        assert_contains(server.post("/ksql", sql).1["message"].as_str().unwrap(), "headless");
    }
    let status = |method, path| server.request(method, path).body("{}").send().unwrap().status();
    assert_eq!(status(reqwest::Method::POST, "/ksql/terminate"), 400);
    assert_eq!(status(reqwest::Method::GET, "/healthcheck"), 200);
    server.shut_down();

    let changed = COUNTS.replace("COUNT(*)", "SUM(v)");
    let cases = [
        ("CREATE STREAM d AS SELECT y FROM s;", "4 | CREATE STREAM d"),
        ("INSERT INTO s VALUES ('a', 1);", "4 | INSERT INTO s"),
        ("DROP TABLE sums;", "takes only CREATE"),
        (&changed, "the query that writes COUNTS cannot go on with its state"),
        (&generator.replace("'g'", "'h'"), "the connector G cannot go on with other settings"),
    ];
    for (bad, message) in cases {
        write(&file, "t", &[SUMS, bad]);
        let mut command = freshet(&["server", "--listen", "127.0.0.1:0", "--queries-file"]);
        assert_contains(&run(command.arg(file.path()).arg("--data-dir").arg(server.data_dir()), "").failure(), message);
    }
    write(&file, "t", &[COUNTS]);
    server.start_again();
    assert!(!server.ksql("SHOW TOPICS;").to_string().contains("t-sums"));
}

#[test]
fn kafka_every_server_runs_the_file_of_the_last_to_start() {
    let (service, old, new) =
        (Service::new("rolling", &[]), NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
    write(&old, "rolling", &[COUNTS]);
    write(&new, "rolling", &[SUMS, COUNTS]);
    let start = |file: &NamedTempFile| service.start_server_with(&["--queries-file", file.path().to_str().unwrap()]);
    let [first, _second] =
        std::thread::scope(|scope| [(); 2].map(|()| scope.spawn(|| start(&old))).map(|thread| thread.join().unwrap()));
    first.produce("rolling", "a|{\"v\":10}\n");
    expect(&first, "counts", 1);

    let third = start(&new);
    third.produce("rolling", "a|{\"v\":5}\n");
    wait_until("the new file has arrived", || first.open_queries() == 2);
    expect(&first, "sums", 5);
    expect(&first, "counts", 2);
}
