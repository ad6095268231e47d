//! An engine that can be restarted on the same log, and the random schedule that the model tests share.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use freshet_engine::*;
use freshet_formats::json::write_value;
use freshet_log::{EmbeddedLog, Record, partition_for};
use freshet_session::Session;
use freshet_settings::Settings;
use freshet_state::Database;
use freshet_types::{Field, PartitionId, Timestamp};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::Value as Json;

pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Server {
    pub log: Arc<EmbeddedLog>,
    state: Database,
    engine: Option<Engine>,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub topic: &'static str,
    pub key: Json,
    pub value: Json,
    pub time: i64,
}

/// A record of a topic whose keys and values are JSON.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub key: Json,
    /// The times that follow a windowed key.
    pub window: Vec<i64>,
    pub value: Json,
}

impl Server {
    pub fn new() -> Server {
        let log = Arc::new(EmbeddedLog::in_memory().unwrap());
        let mut server = Server { log, state: Database::in_memory().unwrap(), engine: None };
        server.restart();
        server
    }

    pub fn engine(&self) -> &Engine {
        self.engine.as_ref().unwrap()
    }

    /// Another server of the same service.
    pub fn start_engine(&self, node_id: &str, state: Database) -> Engine {
        let settings = [("auto.offset.reset", "earliest"), ("commit.interval.ms", "0"), ("num.stream.threads", "2")];
        let (settings, _) = Settings::load(settings.map(|(name, value)| (name.to_owned(), value.to_owned()))).unwrap();
        let (log, formats, node) = (self.log.clone(), Default::default(), freshet_engine::Node::new(node_id));
        Engine::with_services(settings, Services { log, state, formats, node, partitions: Partitions::All }).unwrap()
    }

    pub fn restart(&mut self) {
        self.engine.take().iter().for_each(Engine::shut_down);
        self.engine = Some(self.start_engine("first", self.state.clone()));
    }

    pub fn restart_without_local_state(&mut self) {
        self.state = Database::in_memory().unwrap();
        self.restart();
    }

    /// The reply to the last statement.
    #[track_caller]
    pub fn run(&self, script: &str) -> Reply {
        match self.engine().execute(script, &mut Session::default()) {
            Ok(mut executed) => executed.pop().unwrap().reply,
            Err(failure) => panic!("{}", failure.error),
        }
    }

    #[track_caller]
    pub fn refusal(&self, script: &str) -> Error {
        self.engine().execute(script, &mut Session::default()).err().expect("the script is refused").error
    }

    /// Places each record by its key, or else on `partition`.
    pub fn write_to(&self, partition: u32, inputs: &[Input]) {
        self.write_placed(inputs, |key, count| key.map_or(PartitionId(partition), |key| partition_for(key, count)));
    }

    /// `place` gets each key and the topic's number of partitions.
    pub fn write_placed(&self, inputs: &[Input], mut place: impl FnMut(Option<&[u8]>, u32) -> PartitionId) {
        let bytes = |json: &Json| (!json.is_null()).then(|| json.to_string().into_bytes());
        for input in inputs {
            let (log, key, value) = (self.engine().log(), bytes(&input.key), bytes(&input.value));
            let count = log.describe_topic(input.topic).unwrap().unwrap().partitions;
            let partition = place(key.as_deref(), count);
            let record = Record {
                key: key.as_deref(),
                value: value.as_deref(),
                timestamp: Some(Timestamp(input.time)),
                ..Record::default()
            };
            log.append(input.topic, &[(partition, record)]).unwrap();
        }
    }

    /// Writes the records while no query reads, so that they all arrive at once.
    pub fn write_batch(&self, inputs: &[Input]) {
        self.run("PAUSE ALL;");
        self.engine().wait_until_idle();
        self.write_to(0, inputs);
        self.run("RESUME ALL;");
    }

    /// Everything in the topic of `source`, once all input is processed.
    pub fn outputs(&self, source: &str) -> Vec<Output> {
        self.engine().wait_until_idle();
        let source = self.engine().catalog().find_source(source).unwrap().clone();
        let window_bytes = source.window.map_or(0, |window| if window.name() == "SESSION" { 16 } else { 8 });
        let json = |bytes: Option<&[u8]>| bytes.map_or(Json::Null, |bytes| serde_json::from_slice(bytes).unwrap());
        let (mut reader, mut outputs) =
            (self.engine().records().read_topic(&source.topic, Extent::UpToNow).unwrap(), Vec::new());
        let mut keep = |record: Record| {
            let (key, window) = record.key.map(|key| key.split_at(key.len() - window_bytes)).unzip();
            let window = window.unwrap_or_default().chunks(8).map(|time| i64::from_be_bytes(time.try_into().unwrap()));
            outputs.push(Output { key: json(key), window: window.collect(), value: json(record.value) });
        };
        while reader.read(PATIENCE, &mut keep).unwrap() {}
        outputs
    }

    /// The [`sorted`] rows of a stream.
    pub fn stream(&self, source: &str) -> Vec<String> {
        sorted(self.outputs(source).into_iter().map(|row| (row.key, row.value)))
    }

    /// What is left of a table's changes: the last value of each key and window.
    pub fn table(&self, source: &str) -> Table {
        let mut table: Table =
            self.outputs(source).into_iter().map(|row| ((row.key.to_string(), row.window), row.value)).collect();
        table.retain(|_, value| !value.is_null());
        table
    }

    #[track_caller]
    pub fn open(&self, query: &str) -> Rows {
        Rows::of(self.engine().prepare_query(query, &Session::default()).unwrap())
    }

    /// The rows of a query that ends by itself, sorted.
    #[track_caller]
    pub fn pull(&self, query: &str) -> Vec<String> {
        self.engine().wait_until_idle();
        let rows = self.open(query);
        let mut rows: Vec<String> =
            std::iter::from_fn(|| rows.next().map_err(|end| assert!(!matches!(end, End::Failed(_)), "{end:?}")).ok())
                .collect();
        rows.sort();
        rows
    }

    pub fn queries(&self) -> Vec<QueryDescription> {
        self.engine().wait_until_idle();
        let Reply::Queries { queries, .. } = self.run("SHOW QUERIES;") else { panic!("not a list of queries") };
        queries
    }
}

/// Keys and values, in an order that does not depend on partitions.
pub fn sorted(rows: impl IntoIterator<Item = (Json, Json)>) -> Vec<String> {
    let mut rows: Vec<String> = rows.into_iter().map(|(key, value)| format!("{key} {value}")).collect();
    rows.sort();
    rows
}

/// For what happens by the wall clock.
#[track_caller]
pub fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub type Table = BTreeMap<(String, Vec<i64>), Json>;

pub struct Rows {
    _open: OpenQuery,
    receiver: mpsc::Receiver<Result<String, End>>,
}

impl Rows {
    pub fn of(prepared: PreparedQuery) -> Rows {
        let (sender, receiver) = mpsc::channel();
        let sink = Box::new(JsonSink { columns: prepared.columns.to_vec(), sender });
        Rows { _open: prepared.start(sink).unwrap(), receiver }
    }

    /// The values as JSON, with commas between. A deleted row begins with a minus.
    pub fn next(&self) -> Result<String, End> {
        self.receiver.recv_timeout(PATIENCE).unwrap()
    }
}

struct JsonSink {
    columns: Vec<Field>,
    sender: mpsc::Sender<Result<String, End>>,
}

impl RowSink for JsonSink {
    fn push(&mut self, row: ClientRow) {
        let mut text = if row.deleted { b"-".to_vec() } else { Vec::new() };
        for (value, column) in row.values.iter().zip(&self.columns) {
            write_value(value, &column.ty, &mut text);
            text.push(b',');
        }
        text.pop();
        drop(self.sender.send(Ok(String::from_utf8(text).unwrap())));
    }

    fn flush(&mut self) -> Demand {
        Demand::More
    }

    fn finish(&mut self, end: End) {
        drop(self.sender.send(Err(end)));
    }
}

pub struct Trial {
    pub server: Server,
    pub random: StdRng,
    pub partitions: u32,
}

/// Runs `check` for several seeds, on 1 and on 4 partitions. `{P}` in `script` stands for that number.
pub fn for_each_trial(script: &str, check: impl Fn(&mut Trial)) {
    for_each_trial_from(0, script, check);
}

/// The same with new seeds at each run. `FRESHET_TEST_SEED` repeats them.
pub fn for_each_new_trial(script: &str, check: impl Fn(&mut Trial)) {
    for_each_trial_from(new_seed(), script, check);
}

pub fn new_seed() -> u64 {
    let seed =
        std::env::var("FRESHET_TEST_SEED").map_or_else(|_| rand::random::<u32>().into(), |seed| seed.parse().unwrap());
    println!("FRESHET_TEST_SEED={seed}");
    seed
}

fn for_each_trial_from(first_seed: u64, script: &str, check: impl Fn(&mut Trial)) {
    for (seed, partitions) in (first_seed..first_seed + 6).zip([1, 4].into_iter().cycle()) {
        println!("seed {seed}, {partitions} partitions");
        let mut trial = Trial { server: Server::new(), random: StdRng::seed_from_u64(seed), partitions };
        trial.server.run(&script.replace("{P}", &partitions.to_string()));
        check(&mut trial);
        let failures: Vec<_> = trial.server.queries().into_iter().flat_map(|query| query.activity.failures).collect();
        assert!(failures.is_empty(), "{failures:?}");
    }
}

impl Trial {
    /// Writes `inputs` in batches of random size, with restarts that may come before a batch is done.
    pub fn feed(&mut self, mut inputs: &[Input]) {
        while !inputs.is_empty() {
            let size = self.random.random_range(1..=60).min(inputs.len());
            self.server.write_batch(inputs.split_off(..size).unwrap());
            match self.random.random_range(0..6) {
                0 => self.server.restart(),
                1 => self.server.restart_without_local_state(),
                2 => {}
                _ => self.server.engine().wait_until_idle(),
            }
        }
    }

    /// A number below `bound`, or sometimes null.
    pub fn number(&mut self, bound: i64) -> Json {
        if self.random.random_ratio(1, 10) { Json::Null } else { self.random.random_range(0..bound).into() }
    }

    /// Records with a key, values `G` and `V`, and times up to `disorder` out of order. Some are tombstones.
    pub fn inputs(&mut self, topics: &[&'static str], count: i64, disorder: i64) -> Vec<Input> {
        let input = |position: i64| {
            let value = serde_json::json!({"G": self.number(6), "V": self.number(100)});
            Input {
                topic: topics[self.random.random_range(0..topics.len())],
                key: self.number(12),
                value: if self.random.random_ratio(1, 6) { Json::Null } else { value },
                time: position * 1000 + self.random.random_range(0..=disorder),
            }
        };
        (0..count).map(input).collect()
    }
}

/// A stream or table with the columns that [`Trial::inputs`] fills.
pub fn declare(kind: &str, name: &str) -> String {
    let key = if kind == "TABLE" { "PRIMARY KEY" } else { "KEY" };
    format!(
        "CREATE {kind} {name} (k INT {key}, g INT, v INT) WITH (KAFKA_TOPIC='{name}', FORMAT='JSON', PARTITIONS={{P}});"
    )
}

/// The rows that a table has after `inputs`.
pub fn final_rows(inputs: &[Input], topic: &str) -> BTreeMap<i64, Json> {
    let of_topic = inputs.iter().filter(|input| input.topic == topic);
    let mut rows: BTreeMap<i64, Json> =
        of_topic.filter_map(|input| Some((input.key.as_i64()?, input.value.clone()))).collect();
    rows.retain(|_, value| !value.is_null());
    rows
}
