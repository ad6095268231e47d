//! One seed's run: plan a chain, feed it through faults, and check what has come out.

use std::sync::Arc;
use std::time::Duration;

use freshet_engine::Draft;
use freshet_formats::Formats;
use freshet_log::{Log, NewTopic, Record};
use freshet_runtime::{OnBadRecord, QuerySpec, Tuning};
use freshet_settings::Settings;
use freshet_types::Timestamp;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::chain::{Chain, DEAD_LETTERS, Form, Input, SMALL_LIMIT, WIDE};
use crate::faults::Tally;
use crate::results::Expected;
use crate::server::PREFIX;
use crate::statements::Progress;
use crate::world::World;

const SECOND: Duration = Duration::from_secs(1);
const MOST_FAULTS: usize = 600;
/// For results to be complete after the last fault.
const PATIENCE: Duration = Duration::from_secs(200);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Feed {
    Live,
    Replay,
    /// Each query is created when the one before has finished.
    OneAfterAnother,
    /// Backlogs build up while all are paused, and they are resumed in any order.
    AfterDowntime,
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub faults: Tally,
    /// Shows whether two runs went alike.
    offsets_used: i64,
}

struct Run<'c> {
    world: Arc<World>,
    chain: &'c Chain,
    storm: f64,
}

/// An error says what is wrong.
pub fn run(seed: u64) -> Result<Outcome, String> {
    let mut random = StdRng::seed_from_u64(seed);
    let chain = Chain::draw(&mut random);
    let feed = *[Feed::Live, Feed::Live, Feed::Replay, Feed::OneAfterAnother, Feed::AfterDowntime]
        .choose(&mut random)
        .unwrap();
    let storm = *[0.1, 0.3, 0.6].choose(&mut random).unwrap();
    let servers = random.random_range(1..=4);
    let change = random.random_bool(0.5).then(|| chain.draw_change(&mut random));
    let world = World::new(random, servers, |log, random| plan(&chain.script(), log, random));
    if let Some((position, statement)) = &change {
        let old = earlier_version(&world.queries[*position], &(chain.script_until(*position) + statement));
        world.state(|statements| statements.change = Some((*position, old, Progress::NotBegun)));
        let delay = SECOND * world.random().random_range(0..150);
        world.after(delay, |world| world.see_change_through());
    }
    let (run, about) = (
        Run { world, chain: &chain, storm },
        format!("SEED={seed}, {feed:?}, first {change:?}, growth {:?}\n{}", chain.growth(), chain.script()),
    );
    run.go(feed).map_err(|problem| format!("{about}{problem}\n{}", run.failures()))?;
    let faults = run.world.weather.lock().tally.clone();
    Ok(Outcome { faults, offsets_used: run.world.kafka.size() })
}

pub fn settings() -> Settings {
    Settings::load([("ksql.streams.auto.offset.reset".into(), "earliest".into())]).unwrap().0
}

/// The last query of `script`, which `query` is to replace.
fn earlier_version(query: &QuerySpec, script: &str) -> QuerySpec {
    let settings = settings();
    let mut draft = Draft::offline(&settings, Formats::without_registry());
    freshet_sql::split(script).into_iter().for_each(|span| drop(draft.take_at(script, span).unwrap()));
    let plan = draft.catalog.find_query(&query.id).unwrap().plan.clone();
    QuerySpec { name: format!("{}-old", query.name), plan, ..query.clone() }
}

/// Also creates the users' topics.
pub fn plan(script: &str, log: &dyn Log, random: &mut StdRng) -> Vec<QuerySpec> {
    let settings = settings();
    let (mut draft, mut queries) = (Draft::offline(&settings, Formats::without_registry()), Vec::<QuerySpec>::new());
    let tuning = Tuning {
        commit_interval: Duration::from_millis(*[0, 10, 100].choose(random).unwrap()),
        transaction_bytes: *[2000, settings.tuning.transaction_bytes].choose(random).unwrap(),
        standbys: random.random_range(0..=1),
        on_unencodable: OnBadRecord::Skip,
        ..settings.tuning
    };
    for span in freshet_sql::split(script) {
        let topic = draft.take_at(script, span).unwrap().unwrap().1.create_topic.unwrap();
        log.create_topic(&NewTopic { settings: topic.settings, ..NewTopic::new(topic.name, topic.partitions) })
            .unwrap();
        if let Some(query) = draft.catalog.queries().find(|query| queries.iter().all(|known| known.id != query.id)) {
            let (id, plan, (start_offsets, skipped, seeks, is_silent)) =
                (query.id.clone(), query.plan.clone(), Default::default());
            queries.push(QuerySpec {
                name: format!("{PREFIX}{id}"),
                id,
                plan,
                start_offsets,
                tuning,
                skipped,
                seeks,
                is_silent,
            });
        }
    }
    log.create_topic(&NewTopic::new(DEAD_LETTERS, 1)).unwrap();
    log.change_topic_settings(WIDE, &[("max.message.bytes".into(), SMALL_LIMIT.to_string())].into()).unwrap();
    queries
}

impl Run<'_> {
    fn go(&self, feed: Feed) -> Result<(), String> {
        let (world, count) = (&self.world, self.chain.queries.len());
        world.start(world.slots.len());
        if matches!(feed, Feed::Live | Feed::AfterDowntime) {
            world.create_queries(count);
        }
        for inputs in self.chain.inputs.chunks(80).filter(|_| feed == Feed::AfterDowntime) {
            world.state(|statements| statements.paused = (0..count).collect());
            self.pass(SECOND * 5);
            inputs.iter().for_each(|input| self.write(input));
            let mut order = Vec::from_iter(0..count);
            order.shuffle(&mut *world.random());
            for position in order {
                world.state(|statements| _ = statements.paused.remove(&position));
                self.pass(world.some_time(SECOND * 20));
            }
        }
        for input in self.chain.inputs.iter().filter(|_| feed != Feed::AfterDowntime) {
            self.write(input);
            if feed == Feed::Live && world.random().random_ratio(2, 3) {
                self.pass(world.some_time(SECOND * 4));
            }
        }
        for created in if feed == Feed::OneAfterAnother { 1 } else { count }..=count {
            world.create_queries(created);
            self.wait_for_results(created)?;
        }
        // What was held up must not arrive on top of them.
        world.weather.lock().chance = 0.0;
        world.run_for(SECOND * 30);
        match world.statements().change {
            Some((.., progress)) if progress != Progress::Over => Err(format!("the change is still {progress:?}")),
            _ => self.check(count),
        }
    }

    /// Tries until its partition has a leader.
    fn write(&self, Input { topic, partitions, partition, row, form }: &Input) {
        self.world.kafka.add_partitions(topic, *partitions);
        let (key, whole) = (row.k.to_string(), format!(r#"{{"G":{},"V":{}}}"#, row.g, row.v));
        let value = (*form != Form::Tombstone).then_some(&whole.as_bytes()[usize::from(*form == Form::Garbled)..]);
        let record =
            Record { key: Some(key.as_bytes()), value, timestamp: Some(Timestamp(row.time)), ..Record::default() };
        while self.world.log.append(topic, &[(*partition, record)]).is_err() {
            self.pass(SECOND);
        }
    }

    /// Storms alternate with calm, in which the servers get on. False once there are no more storms.
    fn pass(&self, duration: Duration) -> bool {
        let (world, is_calm) = (&self.world, self.world.random().random_ratio(1, 3));
        let has_faults_left = world.weather.lock().tally.values().sum::<usize>() < MOST_FAULTS;
        world.weather.lock().chance = if has_faults_left && !is_calm { self.storm } else { 0.0 };
        world.run_for(duration);
        has_faults_left
    }

    fn wait_for_results(&self, queries: usize) -> Result<(), String> {
        let (mut deadline, mut checked) = (self.world.clock.now() + PATIENCE, (-1, Ok(())));
        loop {
            if self.pass(SECOND * 2) {
                deadline = self.world.clock.now() + PATIENCE;
            }
            if checked.0 != self.world.kafka.size() {
                checked = (self.world.kafka.size(), self.check(queries));
            }
            if (checked.1.is_ok() && !self.world.statements().is_changing()) || self.world.clock.now() > deadline {
                return self.check(queries);
            }
        }
    }

    fn check(&self, queries: usize) -> Result<(), String> {
        let check = |(_, topic, expected): &(_, String, Expected)| {
            expected.check(&*self.world.log, topic).map_err(|problem| format!("in {topic}:\n{problem}"))
        };
        self.chain.queries[..queries].iter().try_for_each(check)
    }

    fn failures(&self) -> String {
        let mut lines = Vec::new();
        for server in self.world.servers() {
            for query in server.queries.lock().iter() {
                let last = query.stats().failures().pop().map(|failure| failure.message);
                lines.push(format!(
                    "server {}, {}: {:?}, last failure {last:?}",
                    server.connection.slot,
                    query.id(),
                    query.state()
                ));
            }
        }
        lines.join("\n")
    }
}
