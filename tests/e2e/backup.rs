//! `freshet backup` and `freshet restore`.

use freshet_log::Log as _;
use serde_json::json;

use crate::harness::service::{Service, connect};
use crate::harness::{Log, Server, assert_contains, freshet, kafka_tools, run, wait_until};

const SCRIPT: &str = "
    CREATE STREAM marks (k STRING) WITH (KAFKA_TOPIC='marks', VALUE_FORMAT='JSON', PARTITIONS=2);
    INSERT INTO marks VALUES ('before the query');
    CREATE TABLE mark_counts AS SELECT k, COUNT(*) AS n FROM marks GROUP BY k;";

fn mark(server: &Server, total: u32) {
    server.ksql("INSERT INTO marks VALUES ('a');");
    wait_until("the mark is counted", || server.pull("SELECT n FROM mark_counts;") == json!([[total]]));
}

#[test]
fn kafka_a_deleted_command_topic_comes_back_with_its_queries_state() {
    let (service, dir) = (Service::new("saved", &[]), tempfile::tempdir().unwrap());
    let mut server = service.start_server();
    server.ksql(SCRIPT);
    mark(&server, 1);
    let tool = |verb: &str| run(freshet(&[verb, "commands.jsonl"]).args(service.flags()).current_dir(&dir), "");
    assert_contains(&tool("backup").stderr, "Saved 2 commands");
    assert_contains(&tool("restore").failure(), "is not empty");

    server.shut_down();
    connect(&kafka_tools::broker()).delete_topic("_freshet-saved_command_topic").unwrap();
    // A failed backup leaves the last one alone.
    assert_contains(&tool("backup").failure(), "does not exist");
    assert_contains(&tool("restore").stderr, "Restored 2 commands");
    mark(&service.start_server(), 2);
}

#[test]
fn a_backup_is_checked_whole_and_opens_on_another_log() {
    let (mut old, mut new, dir) =
        (Server::start(Log::Embedded), Server::start(Log::Embedded), tempfile::tempdir().unwrap());
    old.ksql(SCRIPT);
    new.create_uncompacted_topic("marks", 2);
    new.create_uncompacted_topic("MARK_COUNTS", 2);
    old.shut_down();
    new.shut_down();
    let file = dir.path().join("backup");
    let tool = |verb: &str, server: &Server, more: &[&str]| {
        run(freshet(&[verb, "--data-dir"]).arg(server.data_dir()).arg(&file).args(more), "")
    };
    tool("backup", &old, &[]).success();
    freshet_log::EmbeddedLog::open(&new.data_dir().join("log"))
        .unwrap()
        .delete_topic("_freshet-default__command_topic")
        .unwrap();

    let good = std::fs::read_to_string(&file).unwrap();
    assert_contains(
        &tool("restore", &new, &["--set", "ksql.service.id=other"]).failure(),
        "give the same ksql.service.id",
    );
    let cases = [
        (String::new(), "line 1: this is not a backup"),
        (good.replacen("\"version\":1", "\"version\":2", 1), "line 1: it has format version 2"),
        (good[..good.len() - 20].to_owned(), "line 3: the command cannot be read"),
    ];
    for (text, message) in cases {
        std::fs::write(&file, text).unwrap();
        assert_contains(&tool("restore", &new, &[]).failure(), message);
    }
    std::fs::write(&file, good).unwrap();
    tool("restore", &new, &[]).success();
    new.start_again();
    mark(&new, 1);
}

#[test]
fn a_mistyped_setting_gets_its_warning() {
    let dir = tempfile::tempdir().unwrap();
    for verb in ["backup", "restore"] {
        let finished = run(freshet(&[verb, "commands.jsonl", "--set=ksql.servce.id=shop_"]).current_dir(&dir), "");
        assert_contains(&finished.stderr, "did you mean ksql.service.id?");
    }
}
