//! Services whose topics the test writes itself, so that it can damage them.

use std::time::Instant;

use freshet_log::{Log, Membership, unparker};
use serde_json::{Value, json};

use super::ksqldb::Ksqldb;
use super::plans::Source;
use crate::harness::{
    Finished, Process, Server, assert_contains, freshet, recent_time, run, wait_for_rows, wait_until,
};

const COUNTS: &str = "CTAS_COUNTS_0";
const SELECT: &str = "SELECT PAGE, COUNT(*) N FROM CLICKS GROUP BY PAGE";

/// Counts clicks by page.
struct Counting {
    ksqldb: Ksqldb,
    clicks: Source,
    counts: Source,
    changelog: String,
    repartition: String,
}

impl Counting {
    /// With no command yet.
    fn new(id: &str, settings: &str) -> Counting {
        let ksqldb = Ksqldb::new(id, "JSON", settings);
        let (clicks, counts) =
            (ksqldb.stream("CLICKS", "ID", "PAGE STRING"), ksqldb.table("COUNTS", "PAGE", "N BIGINT"));
        let names = ["Aggregate-Aggregate-Materialize-changelog", "Aggregate-GroupBy-repartition"];
        let [changelog, repartition] = names.map(|name| format!("{}-{name}", ksqldb.group(COUNTS)));
        [&changelog, &repartition].into_iter().for_each(|topic| ksqldb.create_topic(topic));
        Counting { ksqldb, clicks, counts, changelog, repartition }
    }

    fn interactive(id: &str) -> Counting {
        let service = Counting::new(id, "");
        service.ksqldb.store(&service.clicks.declaration());
        service.ksqldb.store(&service.plan(SELECT, "COUNT(ROWTIME)"));
        service
    }

    fn plan(&self, select: &str, function: &str) -> Value {
        self.counts.created_as(0, select, self.clicks.aggregate(&["PAGE", "ROWTIME", "ID"], &[function]))
    }

    fn write(&self, topic: &str, rows: impl IntoIterator<Item = (impl ToString, String)>) {
        let time = recent_time() as i64;
        self.ksqldb
            .write(topic, &Vec::from_iter(rows.into_iter().map(|(key, value)| (key.to_string(), time, Some(value)))));
    }

    fn click(&self, clicks: &[(&str, &str)]) {
        self.write(&self.clicks.topic, clicks.iter().map(|(id, page)| (id, format!(r#"{{"PAGE":"{page}"}}"#))));
    }

    fn keep(&self, counts: &[(impl ToString, u64)]) {
        self.write(
            &self.changelog,
            counts.iter().map(|(page, n)| (page.to_string(), format!(r#"{{"KSQL_AGG_VARIABLE_0":{n}}}"#))),
        );
    }

    fn emit(&self, counts: &[(impl ToString, u64)]) {
        self.write(&self.counts.topic, counts.iter().map(|(page, n)| (page.to_string(), format!(r#"{{"N":{n}}}"#))));
    }

    fn commit(&self) {
        self.ksqldb.commit(COUNTS, &self.clicks.topic);
    }

    /// ksqlDB has read three clicks, and counted two. The third is in flight, and a fourth is unread.
    fn stop_in_the_middle(&self) {
        self.click(&[("1", "home"), ("2", "cart"), ("3", "home")]);
        self.commit();
        self.emit(&[("home", 1), ("cart", 1)]);
        self.write(&self.repartition, [("home", r#"{"PAGE":"home","ROWTIME":1,"ID":"3"}"#.to_owned())]);
        self.click(&[("4", "cart")]);
    }

    fn take_over(&self, flags: &[&str]) -> Finished {
        run(self.ksqldb.freshet(&["takeover"]).args(flags), "")
    }

    fn expect_all_counted(&self) -> Server {
        let server = self.ksqldb.start_freshet();
        wait_for_rows(&server, "SELECT * FROM COUNTS ORDER BY PAGE;", json!([["cart", 2], ["home", 2]]));
        wait_until("each click has one result", || self.ksqldb.read(&self.counts.topic).len() == 4);
        assert!(self.ksqldb.last_values(&self.counts.topic).values().all(|value| value == br#"{"N":2}"#));
        server
    }
}

#[test]
fn a_changelog_that_disagrees_or_is_cut_short_is_refused_with_a_key_on_kafka() {
    let service = Counting::interactive("damaged_");
    service.stop_in_the_middle();
    service.keep(&[("cart", 1)]);
    let refusal = service.take_over(&[]).failure();
    assert_contains(
        &refusal,
        r#"CTAS_COUNTS_0 cannot be taken over: the key "home" is in damaged_COUNTS, but not in its state"#,
    );

    service.keep(&[("home", 7)]);
    let refusal = service.take_over(&[]).failure();
    assert_contains(&refusal, r#"the key "home" has N = 7 in its state, and 1 in damaged_COUNTS"#);
    assert_contains(&refusal, "exact only after a clean stop");
    assert_eq!(service.ksqldb.freshets_topics(), ["_freshet-damaged__command_topic"]);

    service.ksqldb.empty(&service.changelog);
    service.keep(&[("home", 1)]);
    let dry_run = service.take_over(&["--dry-run"]);
    assert_contains(&String::from_utf8_lossy(&dry_run.stdout), "is cut short");
    assert_contains(&dry_run.failure(), "CTAS_COUNTS_0 cannot be taken over");
    let refusal = service.take_over(&[]).failure();
    assert_contains(&refusal, "is cut short");
    assert_contains(&refusal, r#"the key "cart" is in damaged_COUNTS, but not in its state"#);

    service.keep(&[("cart", 1)]);
    service.take_over(&["--trust", COUNTS]).success();
    service.expect_all_counted();
}

#[test]
fn a_table_changelog_that_lacks_a_row_of_its_source_is_refused_on_kafka() {
    let service = Counting::new("joined_", "");
    let Counting { ksqldb, clicks, .. } = &service;
    let (users, named) = (ksqldb.table("USERS", "ID", "NAME STRING"), ksqldb.stream("NAMED", "ID", "NAME STRING"));
    let join = clicks.join("streamTable", clicks.side("Left", "C", None), users.side("Right", "U", None));
    let select = "SELECT C.ID ID, U.NAME NAME FROM CLICKS C JOIN USERS U ON C.ID = U.ID";
    [clicks.declaration(), users.declaration(), named.created_as(0, select, join)]
        .iter()
        .for_each(|plan| ksqldb.store(plan));
    let (group, user) = (ksqldb.group("CSAS_NAMED_0"), |id| (id, format!(r#"{{"NAME":"user {id}"}}"#)));
    service.write(&users.topic, ["1", "2"].map(user));
    ksqldb.commit("CSAS_NAMED_0", &users.topic);
    let changelog = format!("{group}-KafkaTopic_Right-Reduce-changelog");
    ksqldb.create_topic(&changelog);
    service.write(&changelog, ["1"].map(user));
    assert_contains(
        &service.take_over(&[]).failure(),
        r#"CSAS_NAMED_0 cannot be taken over: the key "2" is in joined_USERS"#,
    );

    ksqldb.log.delete_topic(&changelog).unwrap();
    assert_contains(&service.take_over(&[]).success(), "CSAS_NAMED_0: state rebuilt from joined_USERS");
    let _server = ksqldb.start_freshet();
    service.click(&[("2", "home")]);
    wait_until("the click is joined", || {
        ksqldb.read(&named.topic) == [(b"2".to_vec(), Some(br#"{"NAME":"user 2"}"#.to_vec()))]
    });
}

#[test]
fn a_foreign_key_join_goes_on_once_its_own_topics_are_drained_on_kafka() {
    let service = Counting::new("foreign_", "");
    let ksqldb = &service.ksqldb;
    let (carts, users) = (ksqldb.table("CARTS", "ID", "OWNER STRING"), ksqldb.table("USERS", "ID", "NAME STRING"));
    let owned = ksqldb.table("OWNED", "ID", "NAME STRING");
    let join = carts.join("fkTableTable", carts.side("Left", "C", None), users.side("Right", "U", None));
    let select = "SELECT C.ID ID, U.NAME NAME FROM CARTS C JOIN USERS U ON C.OWNER = U.ID";
    [carts.declaration(), users.declaration(), owned.created_as(0, select, join)]
        .iter()
        .for_each(|plan| ksqldb.store(plan));
    let names =
        ["KafkaTopic_Left-Reduce-changelog", "KafkaTopic_Right-Reduce-changelog", "Join-subscription-response-topic"];
    let [left, right, responses] = names.map(|name| format!("{}-{name}", ksqldb.group("CTAS_OWNED_0")));
    [&left, &right, &responses].into_iter().for_each(|topic| ksqldb.create_topic(topic));
    let all_carts = |value: &'static str| (0..9).map(move |id| (id, value.to_owned()));
    service.write(&left, all_carts(r#"{"OWNER":"ada"}"#));
    service.write(&right, [("ada", r#"{"NAME":"Ada"}"#.to_owned())]);
    service.write(&owned.topic, all_carts(r#"{"NAME":"Ada"}"#));
    service.write(&responses, [("0", String::new())]);
    [&carts, &users].into_iter().for_each(|table| ksqldb.commit("CTAS_OWNED_0", &table.topic));
    assert_contains(&service.take_over(&[]).failure(), "Join-subscription-response-topic' that Freshet cannot finish");

    ksqldb.commit("CTAS_OWNED_0", &responses);
    service.take_over(&[]).success();
    let _server = ksqldb.start_freshet();
    service.write(&users.topic, [("ada", r#"{"NAME":"Lovelace"}"#.to_owned())]);
    wait_until("each cart has the new name", || {
        ksqldb.last_values(&owned.topic).into_values().eq([br#"{"NAME":"Lovelace"}"#; 9])
    });
}

/// ksqlDB repartitions a table whatever it is grouped by, and places its keys by another schema than the producer's.
#[test]
fn a_table_with_avro_keys_is_aggregated_where_its_producer_puts_them_on_kafka() {
    let dir = tempfile::tempdir().unwrap();
    let registry = Process::start(freshet(&["registry", "--listen", "127.0.0.1:0", "--data-dir"]).arg(dir.path()));
    let url = registry.next_line().rsplit(' ').next().unwrap().to_owned();
    let service = Counting::new("keyed_", &format!("ksql.schema.registry.url={url}"));
    let Counting { ksqldb, changelog, repartition, .. } = &service;
    let stock = ksqldb.table("STOCK", "PAGE", "UNITS BIGINT");
    let select = "SELECT PAGE, SUM(UNITS) N FROM STOCK GROUP BY PAGE";
    for plan in [
        stock.declaration(),
        service.counts.created_as(0, select, stock.aggregate(&["PAGE", "UNITS"], &["SUM(UNITS)"])),
    ] {
        let avro = r#""keyFeatures":["UNWRAP_SINGLES"],"keyFormat":{"format":"AVRO""#;
        ksqldb.store(&plan.to_string().replace(r#""keyFormat":{"format":"KAFKA""#, avro).parse().unwrap());
    }
    let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    for (topic, schema) in [(&stock.topic, r#""string""#), (changelog, r#"["null","string"]"#)] {
        let request = http.post(format!("{url}/subjects/{topic}-key/versions")).json(&json!({"schema": schema}));
        request.send().unwrap().error_for_status().unwrap();
    }
    let (producers, ksqldbs) = (|n: u64| format!("\0\0\0\0\x01\x02{n}"), |n: u64| format!("\0\0\0\0\x02\x02\x02{n}"));
    let units = |units: u64| format!(r#"{{"UNITS":{units}}}"#);
    let rows = format!("{}-KsqlTopic-Reduce-changelog", ksqldb.group(COUNTS));
    ksqldb.create_topic(&rows);
    for topic in [&stock.topic, &rows] {
        service.write(topic, (0..9).map(|n| (producers(n), units(2))));
    }
    ksqldb.commit(COUNTS, &stock.topic);
    service.keep(&Vec::from_iter((0..9).map(|n| (ksqldbs(n), 1))));
    service.emit(&Vec::from_iter((0..9).map(|n| (producers(n), 1))));
    // The new value, after its length, and then the old one.
    service.write(repartition, (0..9).map(|n| (ksqldbs(n), format!("\x16{}{}\x01\x05", units(2), units(1)))));
    assert_contains(&service.take_over(&[]).stderr, "CTAS_COUNTS_0: ready, with 9 rows in flight");

    let server = ksqldb.start_freshet();
    wait_for_rows(&server, "SELECT N, COUNT(*) FROM COUNTS GROUP BY N;", json!([[2, 9]]));
    service.write(&stock.topic, (0..9).map(|n| (producers(n), units(5))));
    wait_for_rows(&server, "SELECT N, COUNT(*) FROM COUNTS GROUP BY N;", json!([[5, 9]]));
}

#[test]
fn windows_and_the_rows_that_wait_in_a_right_join_go_on_on_kafka() {
    let service = Counting::new("timed_", "");
    let (Counting { ksqldb, clicks, .. }, time) = (&service, recent_time() as i64 / 60_000 * 60_000);
    let (views, seen) = (ksqldb.stream("VIEWS", "ID", "AD STRING"), ksqldb.stream("SEEN", "ID", "PAGE STRING"));
    [clicks, &views].into_iter().for_each(|stream| ksqldb.store(&stream.declaration()));
    let changelog = |query: &str, store: &str, rows: &[(Vec<u8>, i64, Option<&str>)]| {
        let topic = format!("{}-{store}-changelog", ksqldb.group(query));
        ksqldb.create_topic(&topic);
        ksqldb.write(&topic, rows);
        ksqldb.commit(query, &clicks.topic);
    };
    let (at, sequence) = (&time.to_be_bytes()[..], &[0_u8; 4][..]);
    for (name, clause, window, [in_output, in_changelog]) in [
        ("MINUTELY", "TUMBLING (SIZE 1 MINUTE)", json!({"type": "TUMBLING", "size": 60.0}), [&[][..], sequence]),
        ("VISITS", "SESSION (1 MINUTE)", json!({"type": "SESSION"}), [at, at]),
    ] {
        let table = Source { window, ..ksqldb.table(name, "PAGE", "N BIGINT") };
        let select = SELECT.replace("GROUP BY", &format!("WINDOW {clause} GROUP BY"));
        ksqldb.store(&table.created_as(1, &select, clicks.aggregate(&["PAGE", "ROWTIME"], &["COUNT(ROWTIME)"])));
        let key = |end: &[u8]| [&b"home"[..], at, end].concat();
        let state = [(key(in_changelog), time, Some(r#"{"KSQL_AGG_VARIABLE_0":4}"#))];
        changelog(&format!("CTAS_{name}_1"), "Aggregate-Aggregate-Materialize", &state);
        ksqldb.write(&table.topic, &[(key(in_output), time, Some(r#"{"N":4}"#))]);
    }
    let join = clicks.join("streamStream", clicks.side("Left", "C", None), views.side("Right", "V", None));
    let from = "CLICKS C RIGHT JOIN VIEWS V WITHIN 1 MINUTE GRACE PERIOD 1 MINUTE ON C.ID = V.ID";
    ksqldb.store(&seen.created_as(2, &format!("SELECT V.ID ID, C.PAGE PAGE FROM {from}"), join));
    // The first store has the right side. The row c has been written, and a and b wait.
    let buffered = ["a", "b", "c"].map(|id| ([id.as_bytes(), at, sequence].concat(), time, Some(r#"{"V_ID":"?"}"#)));
    let waiting = ["a", "b"].map(|id| ([at, &[1_u8][..], id.as_bytes()].concat(), time, Some("")));
    changelog("CSAS_SEEN_2", "KSTREAM-JOINTHIS-0000000008-store", &buffered);
    changelog("CSAS_SEEN_2", "KSTREAM-OUTEROTHER-0000000009-store", &[]);
    changelog("CSAS_SEEN_2", "KSTREAM-OUTERSHARED-0000000008-store", &waiting);
    assert!(!service.take_over(&[]).success().contains("rebuilt"));

    let server = ksqldb.start_freshet();
    ksqldb.write(&clicks.topic, &[("a", time + 1, Some(r#"{"PAGE":"home"}"#))]);
    for table in ["MINUTELY", "VISITS"] {
        wait_for_rows(&server, &format!("SELECT WINDOWSTART, N FROM {table};"), json!([[time, 5]]));
    }
    ksqldb.write(&clicks.topic, &["a", "b", "c"].map(|id| (id, time + 600_000, Some(r#"{"PAGE":"later"}"#))));
    let expected = [("a", r#"{"PAGE":"home"}"#), ("b", r#"{"PAGE":null}"#)];
    wait_until("both rows are written, once", || {
        let mut found = ksqldb.read(&seen.topic);
        found.sort();
        found == expected.map(|(id, row)| (id.as_bytes().to_vec(), Some(row.as_bytes().to_vec())))
    });
}

#[test]
fn a_sketch_is_rebuilt_only_from_a_source_that_reaches_back_on_kafka() {
    let service = Counting::new("sketch_", "");
    service.ksqldb.store(&service.clicks.declaration());
    service.ksqldb.store(&service.plan(&SELECT.replace("COUNT(*)", "COUNT_DISTINCT(ID)"), "COUNT_DISTINCT(ID)"));
    service.stop_in_the_middle();
    assert_contains(
        &service.take_over(&[]).success(),
        "state rebuilt from sketch_CLICKS, because ksqlDB keeps only a sketch",
    );
    // Until a server has started, a takeover may be done again.
    service.take_over(&[]).success();
    service.expect_all_counted().shut_down();
    assert_contains(&service.take_over(&[]).failure(), "Freshet has a service sketch_ already");

    service.commit();
    service.ksqldb.empty(&service.clicks.topic);
    service.ksqldb.log.delete_topic("_freshet-sketch__command_topic").unwrap();
    let refused = service.take_over(&["--dry-run"]);
    assert_contains(
        &String::from_utf8_lossy(&refused.stdout),
        "its source sketch_CLICKS does not reach back far enough",
    );
    refused.failure();
}

#[test]
fn a_headless_service_goes_on_with_its_file_on_kafka() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let service = Counting::new("headless_", &format!("ksql.queries.file={}", file.path().display()));
    let plans = [service.clicks.declaration(), service.plan(SELECT, "")];
    let [declare, create] = plans.map(|plan| plan["statementText"].as_str().unwrap().to_owned());
    std::fs::write(&file, format!("SET 'auto.offset.reset'='earliest';\n{declare}\n{create};")).unwrap();
    service.stop_in_the_middle();
    service.keep(&[("home", 1), ("cart", 1)]);
    assert_contains(
        &service.take_over(&[]).success(),
        "CTAS_COUNTS_0: state from Aggregate-Aggregate-Materialize-changelog",
    );
    service.expect_all_counted();
}

#[test]
fn only_what_exists_now_is_taken_over_as_it_stands_on_kafka() {
    let service = Counting::interactive("history_");
    let Counting { ksqldb, clicks, .. } = &service;
    let unplanned = |statement: &str| ksqldb.store_command(&json!({"statement": statement, "plan": null}));
    let ddl = |text: &str, ddl: Value| ksqldb.store(&json!({"statementText": text, "ddlCommand": ddl}));
    let copy = |name, number, select: &str| {
        ksqldb.stream(name, "ID", "PAGE STRING").created_as(number, select, clicks.read("KsqlTopic"))
    };
    ksqldb.store(&copy("ENDED", 1, "SELECT ID, GONE(PAGE) PAGE FROM CLICKS"));
    ksqldb.store(&copy("DROPPED", 3, "SELECT * FROM CLICKS"));
    ksqldb.store(&copy("JAVA", 5, "SELECT ID, MY_UDF(PAGE) PAGE FROM CLICKS"));
    let mut replaced = copy("SOME", 7, "SELECT * FROM CLICKS");
    ksqldb.store(&replaced);
    replaced["ddlCommand"]["orReplace"] = true.into();
    replaced["statementText"] = "CREATE OR REPLACE STREAM SOME AS SELECT * FROM CLICKS WHERE PAGE = 'home'".into();
    ksqldb.store(&replaced);
    ["TERMINATE CSAS_ENDED_1;", "PAUSE ALL;", "RESUME CSAS_SOME_7;"].into_iter().for_each(unplanned);
    ddl("DROP STREAM DROPPED;", json!({"@type": "dropSourceV1", "sourceName": "DROPPED"}));
    ddl(
        "CREATE TYPE NAMES AS ARRAY<STRING>;",
        json!({"@type": "registerTypeV1", "typeName": "NAMES", "type": "ARRAY<STRING>"}),
    );
    ddl("ALTER STREAM CLICKS ADD COLUMN AGENT STRING;", json!({"@type": "alterSourceV1", "sourceName": "CLICKS"}));
    service.stop_in_the_middle();
    service.keep(&[("home", 1), ("cart", 1)]);

    let refused = service.take_over(&[]);
    let report = String::from_utf8_lossy(&refused.stdout).into_owned();
    let lines =
        Vec::from_iter(report.lines().filter_map(|line| line.split_once(':')).filter(|(id, _)| !id.starts_with(' ')));
    assert_eq!(Vec::from_iter(lines.iter().map(|(id, _)| *id)), [COUNTS, "CSAS_JAVA_5", "CSAS_SOME_7"]);
    assert_contains(lines[0].1, "paused");
    assert_contains(lines[1].1, "MY_UDF");
    assert_contains(&refused.failure(), "CSAS_JAVA_5 cannot be taken over");
    assert_eq!(ksqldb.freshets_topics(), [""; 0]);
    assert_contains(&service.take_over(&["--skip", "CSAS_JAVA_6"]).failure(), "ksqlDB has no query CSAS_JAVA_6");
    service.take_over(&["--skip", "CSAS_JAVA_5"]).success();

    let mut server = ksqldb.start_freshet();
    assert_eq!((&server.query("COUNTS")["state"], server.open_queries()), (&json!("PAUSED"), 2));
    assert_contains(&server.ksql("SHOW TYPES;").to_string(), "NAMES");
    assert_contains(&server.ksql("DESCRIBE CLICKS;").to_string(), "AGENT");
    assert_contains(&server.ksql("DESCRIBE ENDED;").to_string(), "history_ENDED");
    assert_eq!(server.post("/ksql", "DESCRIBE DROPPED;").0, 400);
    wait_until("the replaced query has run", || ksqldb.read("history_SOME").len() == 2);
    server.ksql("RESUME CTAS_COUNTS_0;");
    server.shut_down();
    // The changelogs have all that the local state has.
    std::fs::remove_dir_all(ksqldb.dir.path().join("data")).unwrap();
    service.expect_all_counted();

    ksqldb.store_command(&json!({"statement": "PAUSE ALL;", "version": 19}));
    assert_contains(&service.take_over(&["--dry-run"]).failure(), "it has version 19");
}

#[test]
#[ignore = "needs an optimized build: run `make bench-takeover`"]
fn a_count_of_10_million_keys_goes_on_after_a_pause_on_kafka() {
    const KEYS: u64 = 10_000_000;
    let (service, started) = (Counting::interactive("large_"), Instant::now());
    let Counting { ksqldb, clicks, counts, .. } = &service;
    let count = |keys: std::ops::Range<u64>, n| {
        let counts = Vec::from_iter(keys.map(|key| (format!("page{}", key * 7_919_993 % KEYS), n)));
        std::thread::scope(|scope| {
            scope.spawn(|| service.keep(&counts));
            service.emit(&counts);
        });
    };
    (0..KEYS).step_by(100_000).for_each(|first| count(first..first + 100_000, 1));
    service.commit();
    let membership =
        Membership { group: ksqldb.group(COUNTS), member_id: "ksqldb".to_owned(), topics: vec![clicks.topic.clone()] };
    let mut member = ksqldb.log.join(&membership, unparker()).unwrap();
    wait_until("ksqlDB is in its group", || member.poll_assignment().is_ok() && member.is_in_group());
    println!("written after {:?}", started.elapsed());

    let mut takeover = Process::start(&mut ksqldb.freshet(&["takeover"]));
    while !takeover.stderr().contains("Stop every") {
        assert!(!takeover.stderr().contains("error") && started.elapsed().as_secs() < 1800);
        member.poll_assignment().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    println!("copied after {:?}, in {} MB", started.elapsed(), takeover.peak_memory() >> 20);
    count(0..100_000, 2);
    service.click(&[("1", "page0")]);
    let (stopped, ends) = (Instant::now(), ksqldb.ends(&counts.topic));
    member.leave().unwrap();
    takeover.finish().success();
    println!("taken over {:?} after the stop", stopped.elapsed());
    let server = ksqldb.start_freshet();
    wait_until("there is a result", || ksqldb.ends(&counts.topic).iter().zip(&ends).any(|(now, then)| now.1 > then.1));
    println!("the outputs have paused for {:?}", stopped.elapsed());
    wait_for_rows(&server, "SELECT N FROM COUNTS WHERE PAGE = 'page0';", json!([[3]]));
}
