//! Takes over a real Kafka Streams application under load, and holds the outputs against those of a second one that is
//! never interrupted.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant};

use freshet_log::{Log, TopicPartition};
use freshet_types::PartitionId;
use freshet_types::codec::write_signed;
use serde_json::{Value, json};

use super::ksqldb::{Ksqldb, PARTITIONS, Stored};
use super::plans::Source;
use crate::harness::{PATIENCE, Process, ROOT, assert_contains, freshet, kafka_tools, recent_time, run, wait_until};

const HOUR: i64 = 3_600_000;
const USERS: i64 = 300;
/// A payment comes this many orders after its own, so that many joins reach across the takeover.
const PAYMENT_DELAY: i64 = 400;
const FIRST_HALF: i64 = 3000;

struct Shop {
    ksqldb: Ksqldb,
    registry: String,
    orders: Source,
    payments: Source,
    users: Source,
    tiers: Source,
    /// Each with the id of its query.
    outputs: Vec<(String, Source)>,
}

impl Shop {
    /// `StandIn.java` has the same queries.
    fn new(id: &str, format: &'static str, registry: &str) -> Shop {
        let settings =
            format!("ksql.schema.registry.url={registry}\nksql.streams.processing.guarantee=exactly_once_v2");
        let ksqldb = Ksqldb::new(id, format, &settings);
        let orders = ksqldb.stream("ORDERS", "ID", "BUYER STRING, AMOUNT BIGINT");
        let payments = ksqldb.stream("PAYMENTS", "CARD", "ORDER_ID STRING, PAID BIGINT");
        let (users, tiers) =
            (ksqldb.table("USERS", "ID", "NAME STRING, REGION STRING"), ksqldb.table("TIERS", "ID", "TIER BIGINT"));
        let windowed = |table, window| Source { window, ..table };
        let minute = || json!({"type": "TUMBLING", "size": 60.0});
        let paying = || {
            orders.join("streamStream", orders.side("Left", "O", None), payments.side("Right", "P", Some("ORDER_ID")))
        };
        let of_payments = "O.ID ID, O.AMOUNT AMOUNT, P.PAID PAID FROM ORDERS O";
        let within = "JOIN PAYMENTS P WITHIN 10 MINUTES GRACE PERIOD 30 MINUTES ON O.ID = P.ORDER_ID";
        let queries = [
            (ksqldb.stream("BIG", "ID", "AMOUNT BIGINT"), "ID, AMOUNT FROM ORDERS WHERE AMOUNT > 50".to_owned(), orders.read("KsqlTopic")),
            (
                ksqldb.stream("NAMED", "BUYER", "ID STRING, NAME STRING"),
                "O.BUYER BUYER, O.ID ID, U.NAME NAME FROM ORDERS O JOIN USERS U ON O.BUYER = U.ID".to_owned(),
                orders.join("streamTable", orders.side("Left", "O", Some("BUYER")), users.side("Right", "U", None)),
            ),
            (ksqldb.stream("PAID", "ID", "AMOUNT BIGINT, PAID BIGINT"), format!("{of_payments} {within}"), paying()),
            (ksqldb.stream("BILLED", "ID", "AMOUNT BIGINT, PAID BIGINT"), format!("{of_payments} LEFT {within}"), paying()),
            (
                ksqldb.table("RATED", "ID", "REGION STRING, TIER BIGINT"),
                "U.ID ID, U.REGION REGION, T.TIER TIER FROM USERS U JOIN TIERS T ON U.ID = T.ID".to_owned(),
                users.join("tableTable", users.side("Left", "U", None), tiers.side("Right", "T", None)),
            ),
            (
                ksqldb.table("COUNTS", "BUYER", "N BIGINT"),
                "BUYER, COUNT(*) N FROM ORDERS GROUP BY BUYER".to_owned(),
                orders.aggregate(&["BUYER", "ROWTIME"], &["COUNT(ROWTIME)"]),
            ),
            (
                ksqldb.table("MEANS", "CARD", "MEAN DOUBLE, LATEST STRING"),
                "CARD, AVG(PAID) MEAN, LATEST_BY_OFFSET(ORDER_ID) LATEST FROM PAYMENTS GROUP BY CARD".to_owned(),
                payments.aggregate(&["CARD", "PAID", "ORDER_ID"], &["AVG(PAID)", "LATEST_BY_OFFSET(ORDER_ID)"]),
            ),
            (
                windowed(ksqldb.table("MINUTELY", "BUYER", "N BIGINT"), minute()),
                "BUYER, COUNT(*) N FROM ORDERS WINDOW TUMBLING (SIZE 1 MINUTE) GROUP BY BUYER".to_owned(),
                orders.aggregate(&["BUYER", "ROWTIME"], &["COUNT(ROWTIME)"]),
            ),
            (
                windowed(ksqldb.table("VISITS", "BUYER", "N BIGINT"), json!({"type": "SESSION"})),
                "BUYER, COUNT(*) N FROM ORDERS WINDOW SESSION (30 SECONDS) GROUP BY BUYER".to_owned(),
                orders.aggregate(&["BUYER", "ROWTIME"], &["COUNT(ROWTIME)"]),
            ),
            (
                ksqldb.table("REGIONS", "REGION", "N BIGINT"),
                "REGION, COUNT(*) N FROM USERS GROUP BY REGION".to_owned(),
                users.aggregate(&["REGION", "ROWTIME"], &["COUNT(ROWTIME)"]),
            ),
            (
                windowed(ksqldb.table("CLOSED", "CARD", "N BIGINT"), minute()),
                "CARD, COUNT(*) N FROM PAYMENTS WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 1 MINUTE) GROUP BY CARD EMIT FINAL".to_owned(),
                payments.aggregate(&["CARD", "ROWTIME"], &["COUNT(ROWTIME)"]),
            ),
        ];
        [&orders, &payments, &users, &tiers].into_iter().for_each(|source| ksqldb.store(&source.declaration()));
        let mut outputs = Vec::new();
        for (number, (target, select, steps)) in queries.into_iter().enumerate() {
            let plan = target.created_as(number, &format!("SELECT {select}"), steps);
            ksqldb.store(&plan);
            ksqldb.create_topic(&format!("whole_{}", target.topic));
            outputs.push((plan["queryPlan"]["queryId"].as_str().unwrap().to_owned(), target));
        }
        Shop { ksqldb, registry: registry.to_owned(), orders, payments, users, tiers, outputs }
    }

    /// Its service id, and the names of its outputs, have `prefix` in front.
    fn start_stand_in(&self, prefix: &str) -> Process {
        let mut command = Command::new(format!("{ROOT}/scripts/stand-in.sh"));
        command.args([&kafka_tools::broker(), &self.registry, self.orders.format, &self.ksqldb.id, prefix]);
        Process::start(command.arg(self.ksqldb.dir.path().join(format!("{prefix}streams"))))
    }

    /// `rows` have a key, a time, and a list of values or null.
    fn write(&self, source: &Source, rows: impl Iterator<Item = (String, i64, Value)>) {
        let columns = Vec::from_iter(source.values.split(", ").map(|column| column.split_once(' ').unwrap()));
        let schema_id = (source.format == "AVRO").then(|| self.register(&source.topic, &columns));
        let encode = |values: &Vec<Value>| {
            let Some(id) = schema_id else {
                let fields = columns.iter().map(|(name, _)| name.to_string()).zip(values.clone());
                return Value::Object(fields.collect()).to_string().into_bytes();
            };
            let mut bytes = [&[0], &id.to_be_bytes()[..]].concat();
            for value in values {
                let text = value.as_str().unwrap_or_default();
                write_signed(value.as_i64().unwrap_or(text.len() as i64), &mut bytes);
                bytes.extend(text.as_bytes());
            }
            bytes
        };
        self.ksqldb.write(
            &source.topic,
            &Vec::from_iter(rows.map(|(key, time, row)| (key, time, row.as_array().map(encode)))),
        );
    }

    fn register(&self, topic: &str, columns: &[(&str, &str)]) -> u32 {
        let field =
            |&(name, ty): &(&str, &str)| json!({"name": name, "type": if ty == "STRING" { "string" } else { "long" }});
        let schema = json!({"type": "record", "name": "Row", "fields": Vec::from_iter(columns.iter().map(field))});
        static HTTP: std::sync::LazyLock<reqwest::blocking::Client> =
            std::sync::LazyLock::new(|| reqwest::blocking::Client::builder().no_proxy().build().unwrap());
        let request = HTTP.post(format!("{}/subjects/{topic}-value/versions", self.registry));
        let reply: Value = request.json(&json!({"schema": schema.to_string()})).send().unwrap().json().unwrap();
        reply["id"].as_u64().unwrap() as u32
    }

    /// Orders and payments, and changes to a third of the users. A name never changes, since it would depend on timing
    /// which one an order meets.
    fn trade(&self, numbers: std::ops::Range<i64>, start: i64) {
        let (time, user) = (|n: i64| start + n * 100, |n: i64| format!("u{}", n * n / 7 % USERS));
        self.write(&self.orders, numbers.clone().map(|n| (format!("o{n}"), time(n), json!([user(n), n * 37 % 100]))));
        let paying = numbers.clone().filter(|n| n % 5 != 0);
        self.write(
            &self.payments,
            paying.map(|n| (format!("c{}", n % 53), time(n), json!([format!("o{}", n - PAYMENT_DELAY), n % 91]))),
        );
        let changes = || numbers.clone().filter(|n| n % 4 == 0).map(|n| (n, format!("u{}", n / 4 % (USERS / 3))));
        self.write(
            &self.users,
            changes().map(|(n, id)| (id.clone(), time(n), json!([format!("name of {id}"), format!("r{}", n % 7)]))),
        );
        self.write(
            &self.tiers,
            changes().map(|(n, id)| (id, time(n), if n % 11 == 0 { Value::Null } else { json!([n % 3]) })),
        );
    }

    /// Until the stand-in with `prefix` has committed all that its sources have, and then all that it has repartitioned.
    fn wait_until_caught_up(&self, prefix: &str) {
        let (log, sources) = (&self.ksqldb.log, [&self.orders, &self.payments, &self.users, &self.tiers]);
        for (query, _) in &self.outputs {
            let group = format!("_confluent-ksql-{prefix}{}query_{query}", self.ksqldb.id);
            // With transactions, the last offset of a repartition topic is a marker.
            let has_read = |topic: &str, slack: i64| {
                let (partitions, ends): (Vec<_>, Vec<_>) = self.ksqldb.ends(topic).into_iter().unzip();
                let Ok(committed) = log.committed(&group, &partitions) else { return false };
                committed.iter().zip(ends).all(|(at, end)| at.as_ref().map_or(0, |at| at.offset.0) + slack >= end.0)
            };
            let is_read = |source: &&&Source| {
                let partitions =
                    Vec::from_iter((0..PARTITIONS).map(|it| TopicPartition::new(&source.topic, PartitionId(it))));
                log.committed(&group, &partitions).is_ok_and(|offsets| offsets.iter().any(Option::is_some))
            };
            let count =
                if ["NAMED", "PAID", "BILLED", "RATED"].iter().any(|name| query.contains(name)) { 2 } else { 1 };
            wait_until(&format!("{group} has read its sources"), || {
                sources.iter().filter(is_read).filter(|source| has_read(&source.topic, 0)).count() == count
            });
            for topic in log.list_topics().unwrap().iter().map(|topic| &topic.name) {
                if topic.starts_with(&group) && topic.ends_with("-repartition") {
                    wait_until(&format!("{topic} is read"), || has_read(topic, prefix.is_empty().into()));
                }
            }
        }
    }

    /// Every record of a stream or of final results, and otherwise each key's last. Schema ids are left out.
    fn results(&self, prefix: &str, output: &Source) -> Vec<Stored> {
        let topic = format!("{prefix}{}", output.topic);
        let mut records = match output.is_table && output.name != "CLOSED" {
            true => self.ksqldb.last_values(&topic).into_iter().map(|(key, value)| (key, Some(value))).collect(),
            false => self.ksqldb.read(&topic),
        };
        let header = if output.format == "AVRO" { 5 } else { 0 };
        records.iter_mut().filter_map(|(_, value)| value.as_mut()).for_each(|value| _ = value.drain(..header));
        records.sort();
        records
    }
}

fn outputs_equal_those_of_an_uninterrupted_run(id: &str, format: &'static str) {
    let registry_dir = tempfile::tempdir().unwrap();
    let registry =
        Process::start(freshet(&["registry", "--listen", "127.0.0.1:0", "--data-dir"]).arg(registry_dir.path()));
    let shop = Shop::new(id, format, registry.next_line().rsplit(' ').next().unwrap());
    let (ksqldb, start) = (&shop.ksqldb, recent_time() as i64 - 6 * HOUR);
    let everybody = || (0..USERS).map(|n| format!("u{n}"));
    shop.write(&shop.users, everybody().map(|id| (id.clone(), start - 1, json!([format!("name of {id}"), "r0"]))));
    shop.write(&shop.tiers, everybody().map(|id| (id, start - 1, json!([0]))));
    shop.trade(0..FIRST_HALF, start);
    let (stand_in, uninterrupted) = (shop.start_stand_in(""), shop.start_stand_in("whole_"));
    shop.outputs.iter().for_each(|_| assert_eq!([stand_in.next_line(), uninterrupted.next_line()], ["running"; 2]));
    ["", "whole_"].into_iter().for_each(|prefix| shop.wait_until_caught_up(prefix));
    [&shop.orders, &shop.payments, &shop.users, &shop.tiers].into_iter().for_each(|source| ksqldb.empty(&source.topic));

    let report = run(&mut ksqldb.freshet(&["takeover", "--dry-run"]), "").success();
    assert_contains(&report, "CSAS_BIG_0: no state");
    assert_contains(&report, "CTAS_VISITS_8: state from Aggregate-Aggregate-Materialize-changelog");
    assert!(!report.contains("rebuilt"), "{report}");
    assert_eq!(ksqldb.freshets_topics(), [""; 0]);

    let (next, is_over) = (AtomicI64::new(FIRST_HALF), AtomicBool::new(false));
    let wait_for_trade = |count| {
        let goal = next.load(Ordering::Relaxed) + count;
        wait_until("more has been traded", || next.load(Ordering::Relaxed) >= goal);
    };
    let _server = std::thread::scope(|scope| {
        let _ends_the_load = SetOnDrop(&is_over);
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                let first = next.fetch_add(20, Ordering::Relaxed);
                shop.trade(first..first + 20, start + 2 * HOUR);
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        let until_copied = || {
            let takeover = Process::start(&mut ksqldb.freshet(&["takeover"]));
            wait_until("the state is copied", || {
                ["Stop every", "error"].iter().any(|it| takeover.stderr().contains(it))
            });
            takeover
        };
        // The first takeover crashes.
        drop(until_copied());
        let mut takeover = until_copied();
        wait_for_trade(PAYMENT_DELAY);
        stand_in.signal("KILL");
        let finished = takeover.finish();
        println!("{}", finished.stderr);
        assert_contains(&finished.stderr, "rows in flight");
        assert_contains(&finished.success(), "Took over 11 queries");
        let server = ksqldb.start_freshet();
        server.wait_until_ready();
        wait_for_trade(PAYMENT_DELAY / 2);
        server
    });

    // These close every window and join, once nothing that they would make late is on its way.
    shop.wait_until_caught_up("whole_");
    let last = next.into_inner() + PAYMENT_DELAY;
    shop.trade(last..last + 100, start + 5 * HOUR);
    shop.wait_until_caught_up("whole_");
    for (query, output) in &shop.outputs {
        let (expected, started) = (shop.results("whole_", output), Instant::now());
        assert!(expected.len() >= 7, "{query} has {} results", expected.len());
        loop {
            let found = shop.results("", output);
            if found == expected {
                println!("{query}: {} results are equal", found.len());
                break;
            }
            let only_in = |one: &[Stored], other: &[Stored]| {
                let shown = |(key, value): &Stored| {
                    format!("{} {}", key.escape_ascii(), value.as_deref().unwrap_or(b"null").escape_ascii())
                };
                Vec::from_iter(one.iter().filter(|it| other.binary_search(it).is_err()).take(5).map(shown))
            };
            let (counts, missing, extra) =
                ((found.len(), expected.len()), only_in(&expected, &found), only_in(&found, &expected));
            assert!(
                started.elapsed() < PATIENCE / 2,
                "{query} has {counts:?} results, lacks {missing:#?} and has {extra:#?}"
            );
        }
    }
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
#[ignore = "runs 22 Kafka Streams applications: run `make test-crash`"]
fn json_outputs_equal_those_of_an_uninterrupted_run_on_kafka() {
    outputs_equal_those_of_an_uninterrupted_run("json_shop_", "JSON");
}

#[test]
#[ignore = "runs 22 Kafka Streams applications: run `make test-crash`"]
fn avro_outputs_equal_those_of_an_uninterrupted_run_on_kafka() {
    outputs_equal_those_of_an_uninterrupted_run("avro_shop_", "AVRO");
}
