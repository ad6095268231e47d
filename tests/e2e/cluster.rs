//! Several servers as one service.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::certificates::Authority;
use crate::harness::service::{Service, connect};
use crate::harness::{Server, assert_contains, freshet, kafka_tools, run, wait_until};

const KEYS: u32 = 40;
/// Longer than any test waits, so nothing that a test sees comes from a session that timed out.
const NO_TIMEOUT: &str = "session.timeout.ms=290000";

/// `totals` has one stage, on 6 partitions. Key `k` has the total `k`.
fn create_totals(server: &Server, topic: &str) {
    server.ksql(&format!(
        "SET 'auto.offset.reset'='earliest';
         CREATE STREAM sales (shop STRING KEY, amount INT) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=6);
         CREATE TABLE totals WITH (KAFKA_TOPIC='{topic}-totals') AS SELECT shop, SUM(amount) AS total FROM sales GROUP BY shop;"
    ));
    sell(server, topic);
}

fn sell(server: &Server, topic: &str) {
    server.produce(topic, &(0..KEYS).map(|key| format!("{key}|{{\"amount\":{key}}}\n")).collect::<String>());
}

fn wait_for_totals(server: &Server, rounds: u32) {
    let expected: Value = (0..KEYS).map(|key| json!([key * rounds])).collect();
    wait_until("the totals are right", || server.pull("SELECT total FROM totals ORDER BY total;") == expected);
}

fn pull_each_key(server: &Server, rounds: u32) {
    for key in 0..KEYS {
        assert_eq!(server.pull(&format!("SELECT total FROM totals WHERE shop = '{key}';")), json!([[key * rounds]]));
    }
}

#[test]
fn kafka_partitions_spread_and_move_and_any_server_answers_for_all() {
    let service = Service::new("spread", &[NO_TIMEOUT, "num.stream.threads=6", "state.cleanup.delay.ms=0"]);
    let first = service.start_server();
    create_totals(&first, "spread");
    first.wait_for_spread("TOTALS", 6, 1);
    let (second, mut third) = (service.start_server(), service.start_server());
    let owners = second.wait_for_spread("TOTALS", 6, 3);
    assert_eq!(owners.values().filter(|hosts| hosts[0] == third.host()).count(), 2);

    for server in [&first, &second, &third] {
        wait_for_totals(server, 1);
        pull_each_key(server, 1);
        assert_eq!(server.pull("SELECT total FROM totals WHERE shop = 'none';"), json!([]));
        let some = server.pull("SELECT total FROM totals WHERE shop IN ('3', '7', 'none', '21') ORDER BY total DESC;");
        assert_eq!(some, json!([[21], [7], [3]]));
        assert_eq!(server.pull("SELECT COUNT(*), MAX(total) FROM totals WHERE total < 30;"), json!([[30, 29]]));
        let doubles = "SELECT COUNT(*) FROM totals a JOIN totals b ON b.shop = CAST(2 * a.total AS STRING);";
        assert_eq!(server.pull(doubles), json!([[20]]));
        assert_eq!(server.pull("SELECT * FROM totals LIMIT 25;").as_array().unwrap().len(), 25);
    }
    assert_eq!(second.ksql("SHOW QUERIES;")[0]["queries"][0]["statusCount"], json!({"RUNNING": 3}));
    assert_contains(&second.cli(&["-e", "SHOW QUERIES EXTENDED;"]).success(), third.host());
    let status: Value = second.request(Method::GET, "/clusterStatus").send().unwrap().json().unwrap();
    for server in [&first, &second, &third] {
        let host = &status["clusterStatus"][server.host()];
        assert_eq!(host["hostAlive"], true);
        assert_eq!(host["activeStandbyPerQuery"]["CTAS_TOTALS_0"]["activePartitions"].as_array().unwrap().len(), 2);
        assert_eq!(host["hostStoreLags"]["stateStoreLags"].as_object().unwrap().values().next().unwrap()["size"], 2);
    }

    third.shut_down();
    sell(&second, "spread");
    first.wait_for_spread("TOTALS", 6, 2);
    wait_for_totals(&first, 2);
    pull_each_key(&second, 2);

    second.ksql("DROP TABLE totals;");
    wait_until("the other server has dropped it", || first.open_queries() == 0);
}

#[test]
fn kafka_a_fourth_server_takes_its_share_and_nothing_else_moves() {
    let service = Service::new("fourth", &[NO_TIMEOUT]);
    let three = [(); 3].map(|()| service.start_server());
    create_totals(&three[0], "fourth");
    let before = three[0].wait_for_spread("TOTALS", 6, 3);
    wait_for_totals(&three[0], 1);

    let fourth = service.start_server();
    let after = three[0].wait_for_spread("TOTALS", 6, 4);
    let moved = after.values().zip(before.values()).filter(|(now, then)| now != then);
    assert_eq!(Vec::from_iter(moved.map(|(now, _)| &now[0])), [fourth.host()]);
    sell(&fourth, "fourth");
    wait_for_totals(&fourth, 2);
}

#[test]
fn kafka_a_standby_answers_while_the_owner_is_dead_or_paused() {
    let service =
        Service::new("standby", &[NO_TIMEOUT, "num.standby.replicas=1", "ksql.query.pull.enable.standby.reads=true"]);
    let [asked, mut killed, paused] = [(); 3].map(|()| service.start_server());
    create_totals(&asked, "standby");
    asked.wait_for_spread("TOTALS", 6, 3);
    wait_for_totals(&asked, 1);
    wait_for_standbys(&asked);

    paused.process.signal("STOP");
    pull_each_key(&asked, 1);
    paused.process.signal("CONT");
    killed.kill();
    pull_each_key(&asked, 1);
    wait_for_totals(&paused, 1);

    let strict =
        json!({"ksql": "SELECT * FROM totals;", "properties": {"ksql.query.pull.enable.standby.reads": false}});
    let refusal = asked.request(Method::POST, "/query").json(&strict).send().unwrap().text().unwrap();
    assert_contains(&refusal, "no server answers for partition");

    // It is the same group member again, though its session has not timed out.
    killed.start_again();
    sell(&asked, "standby");
    wait_for_totals(&asked, 2);
}

/// Returns each task's one standby, once that has all of the owner's changelog.
fn wait_for_standbys(server: &Server) -> Vec<String> {
    let mut standbys = Vec::new();
    wait_until("the standbys have caught up", || {
        let (query, mut positions) = (server.query("TOTALS"), [(0, 0); 6]);
        for task in query["hosts"].as_array().unwrap().iter().flat_map(|host| host["tasks"].as_array().unwrap()) {
            let (owner, standby) = &mut positions[task["partition"].as_u64().unwrap() as usize];
            *if task["role"] == "ACTIVE" { owner } else { standby } = task["changelog"]["position"].as_u64().unwrap();
        }
        standbys = server.holders("TOTALS", "STANDBY").into_values().flatten().collect();
        standbys.len() == 6 && positions.iter().all(|&(owner, standby)| owner > 0 && standby >= owner)
    });
    standbys
}

#[test]
fn kafka_a_dead_servers_partitions_go_to_their_standbys() {
    let service = Service::new("heirs", &["num.standby.replicas=1"]);
    let [asked, mut killed, _third] = [(); 3].map(|()| service.start_server());
    create_totals(&asked, "heirs");
    let owners = asked.wait_for_spread("TOTALS", 6, 3);
    wait_for_totals(&asked, 1);
    let standbys = wait_for_standbys(&asked);

    killed.kill();
    let heirs = asked.wait_for_spread("TOTALS", 6, 2);
    for ((owner, standby), heir) in owners.values().zip(&standbys).zip(heirs.values()) {
        assert!(heir[0] == *standby || heir == owner, "{owners:?} with {standbys:?} became {heirs:?}");
    }
    pull_each_key(&asked, 1);
    wait_until("the dead server is shown as such", || {
        let status: Value = asked.request(Method::GET, "/clusterStatus").send().unwrap().json().unwrap();
        status["clusterStatus"][killed.host()]["hostAlive"] == false
    });
}

#[test]
fn kafka_a_server_started_on_a_copy_of_anothers_state_gets_an_id_of_its_own() {
    let service = Service::new("twins", &[]);
    let (mut original, mut copy) = (service.start_server(), service.start_server());
    create_totals(&original, "twins");
    wait_for_totals(&original, 1);
    copy.shut_down();
    original.shut_down();
    std::fs::remove_dir_all(copy.data_dir().join("state")).unwrap();
    run(std::process::Command::new("cp").arg("-r").arg(original.data_dir().join("state")).arg(copy.data_dir()), "")
        .success();

    original.start_again();
    original.wait_for_spread("TOTALS", 6, 1);
    sell(&original, "twins");
    copy.start_again();
    copy.wait_for_spread("TOTALS", 6, 2);
    wait_for_totals(&copy, 2);
    assert_contains(&(original.process.stderr() + &copy.process.stderr()), "another server has this one's id");
}

#[test]
fn kafka_terminating_the_service_stops_every_server() {
    let service = Service::new("ending", &[]);
    let [mut asked, mut other] = [(); 2].map(|()| service.start_server());
    create_totals(&asked, "ending");
    asked.wait_for_spread("TOTALS", 6, 2);
    assert_eq!(asked.request(Method::POST, "/ksql/terminate").json(&json!({})).send().unwrap().status(), 200);
    asked.process.finish().success();
    other.process.finish().success();
    let topics = freshet_log::Log::list_topics(&connect(&kafka_tools::broker())).unwrap();
    assert_eq!(topics.iter().find(|topic| topic.name.starts_with("_freshet-ending")), None);
}

#[test]
fn kafka_a_pull_reaches_other_servers_over_mutual_tls_as_its_user() {
    let authority = Authority::new();
    let settings = authority.guard_server("secret");
    let service = Service::new("guarded", &settings.each_ref().map(String::as_str));
    let start = || {
        let dir = tempfile::tempdir().unwrap();
        let mut command = freshet(&["server", "--listen", "https://127.0.0.1:0", "--data-dir"]);
        let process = crate::harness::Process::start(command.arg(dir.path()).args(service.flags()));
        (process.next_line().rsplit(' ').next().unwrap().to_owned(), process, dir)
    };
    let servers = [start(), start()];
    let sql = |sql: &str| {
        let mut cli = freshet(&["cli", &servers[0].0, "--user", "ann", "--password", "secret", "--output", "JSON"]);
        run(cli.args(["--ca-cert", &authority.path("ca.pem"), "--cert", &authority.path("client.pem"), "-e", sql]), "")
            .success()
    };
    sql("CREATE STREAM n (k INT KEY, v INT) WITH (KAFKA_TOPIC='guarded', VALUE_FORMAT='JSON', PARTITIONS=2);
         CREATE TABLE t WITH (KAFKA_TOPIC='guarded-t') AS SELECT k, COUNT(*) AS c FROM n GROUP BY k;");
    sql(&(0..20).map(|key| format!("INSERT INTO n VALUES ({key}, 1);")).collect::<String>());
    wait_until("both servers work", || {
        sql("SHOW QUERIES EXTENDED;").matches("\"ACTIVE\"").count() == 2 && {
            let reply = sql("SHOW QUERIES EXTENDED;");
            reply.matches("\"tasks\"").count() == 2 && !reply.replace(char::is_whitespace, "").contains("\"tasks\":[]")
        }
    });
    wait_until("every row is counted", || sql("SELECT COUNT(*) * 1001 AS n FROM t;").contains("20020"));
}
