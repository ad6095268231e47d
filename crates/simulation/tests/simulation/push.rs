//! A push query on a partition whose fetches are slow.

use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use freshet_engine::Draft;
use freshet_formats::Formats;
use freshet_log::{NewTopic, Record, TopicPartition, partition_for};
use freshet_plan::{Planner, TopicSize};
use freshet_runtime::{ClientRow, Demand, End, Extent, Page, RowSink, TransientPlan};
use freshet_sql::Statement;
use freshet_types::{QueryId, Timestamp, Value};
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::run::settings;
use crate::world::World;

const PARTITIONS: u32 = 3;
const SOURCES: &str = "
    CREATE TABLE prices (product STRING PRIMARY KEY, price INT) WITH (KAFKA_TOPIC='prices', VALUE_FORMAT='JSON', PARTITIONS=3);
    CREATE STREAM orders (product STRING KEY, amount INT) WITH (KAFKA_TOPIC='orders', VALUE_FORMAT='JSON', PARTITIONS=3);";
const JOIN: &str = "SELECT p.price FROM orders o LEFT JOIN prices p ON o.product = p.product EMIT CHANGES;";

struct Prices(Sender<bool>);

impl RowSink for Prices {
    fn push(&mut self, row: ClientRow) {
        self.0.send(matches!(row.values, [Value::Int(5)])).unwrap();
    }

    fn flush(&mut self) -> Demand {
        Demand::More
    }

    fn finish(&mut self, _: End) {}
}

#[test]
fn a_join_waits_for_the_row_that_a_slow_fetch_has_yet_to_bring() {
    let (settings, world) = (settings(), World::new(StdRng::seed_from_u64(1), 1, |_, _| Vec::new()));
    let mut draft = Draft::offline(&settings, Formats::without_registry());
    for span in freshet_sql::split(SOURCES) {
        let topic = draft.take_at(SOURCES, span).unwrap().unwrap().1.create_topic.unwrap();
        world.log.create_topic(&NewTopic::new(topic.name, topic.partitions)).unwrap();
    }
    let Statement::Query(query) = freshet_sql::parse_statement(JOIN).unwrap() else { panic!("not a query") };
    let topics = |_: &str| Ok(Some(TopicSize { partitions: PARTITIONS, replicas: 1 }));
    let plan = Planner { catalog: &draft.catalog, topics: &topics, defaults: &settings.defaults }.push(&query).unwrap();
    world.start(1);
    let (plan, (sender, found)) = (TransientPlan::compile(plan, Extent::Endless).unwrap(), channel());
    let (id, page, sink) = (QueryId("push".into()), Page::new(0, None), Box::new(Prices(sender)));
    let _running = world.servers()[0].runtime.start_transient(id, plan, page, settings.tuning, sink).unwrap();
    world.run_for(Duration::from_secs(1));

    let partition = partition_for(b"tea", PARTITIONS);
    world.kafka.stall_fetches(TopicPartition::new("prices", partition), Duration::from_secs(3));
    for (topic, value, time) in [("prices", r#"{"price":5}"#, 1000), ("orders", r#"{"amount":1}"#, 2000)] {
        let (key, value, timestamp) = (Some(&b"tea"[..]), Some(value.as_bytes()), Some(Timestamp(time)));
        world.log.append(topic, &[(partition, Record { key, value, timestamp, ..Record::default() })]).unwrap();
    }
    world.run_for(Duration::from_secs(5));
    assert_eq!(Vec::from_iter(found.try_iter()), [true]);
}
