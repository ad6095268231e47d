//! One task of a query on a real state directory, with no log around it.

use std::path::Path;

use freshet_bench::Result;
use freshet_operators::{Buffers, Notice, Output, Row, Stage, Stop, Task, TimeLimits, Topology};
use freshet_plan::{Catalog, Cut, Defaults, Planner, TopicSize};
use freshet_state::{Database, TaskState};
use freshet_types::{Arena, Offset, Timestamp, Value};

/// About what a busy task takes between two commits.
const ROWS_IN_A_COMMIT: u64 = 50_000;
const PURGE_LIMIT: usize = 3 * ROWS_IN_A_COMMIT as usize;

const SOURCES: &str = "
    CREATE STREAM a (k BIGINT KEY, v BIGINT) WITH (KAFKA_TOPIC='a', FORMAT='JSON');
    CREATE STREAM b (k BIGINT KEY, v BIGINT) WITH (KAFKA_TOPIC='b', FORMAT='JSON');
    CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT) WITH (KAFKA_TOPIC='t', FORMAT='JSON');";

pub struct Query {
    stage: Stage,
    state: TaskState,
    buffers: Buffers,
    arena: Arena,
    pub results: Results,
    rows: u64,
}

#[derive(Default)]
pub struct Results {
    pub written: u64,
    pub dropped: u64,
}

impl Query {
    /// `statement` reads the streams `a` and `b`, or the table `t`.
    pub fn start(statement: &str, dir: &Path, memory_limit: usize) -> Result<Query> {
        let (mut catalog, topics) = (Catalog::default(), |_: &str| Ok(Some(TopicSize { partitions: 1, replicas: 1 })));
        for text in SOURCES.split_inclusive(';').chain([statement]) {
            let planner = Planner { catalog: &catalog, topics: &topics, defaults: &Defaults::default() };
            let outcome = planner.change(&freshet_sql::parse_statement(text)?, text)?;
            outcome.changes.into_iter().for_each(|change| catalog.apply(change));
        }
        let plan = &mut catalog.queries().next().ok_or("the statement starts no query")?.plan.clone();
        plan.steps.iter_mut().for_each(|step| step.state = Default::default());
        plan.assign_state_ids(Cut::Never);
        let stage = Topology::compile(plan, Cut::Never)?.stages.remove(0);
        let keyspace = Database::open(dir, memory_limit)?.keyspace("bench", "0")?;
        let (state, (buffers, arena, results)) =
            (TaskState::resume(&stage.layout, keyspace, Vec::new())?, Default::default());
        Ok(Query { stage, state, buffers, arena, results, rows: 0 })
    }

    /// `source` is 0 for the first in `FROM`, and 1 for the one that it is joined with.
    pub fn feed(&mut self, source: usize, key: i64, value: i64, time: i64) -> Result<()> {
        self.arena.reset();
        let values = [Value::BigInt(time), Value::Int(0), Value::BigInt(0), Value::BigInt(key), Value::BigInt(value)];
        let row = Row::new(Some(&values[3..4]), Timestamp(time), Some(&values));
        let Query { stage, state, buffers, arena, results, rows } = self;
        stage.process(source, row, arena, &mut Task { state, output: results, buffers, limits: TimeLimits::NONE })?;
        *rows += 1;
        if rows.is_multiple_of(ROWS_IN_A_COMMIT) { self.commit() } else { Ok(()) }
    }

    pub fn commit(&mut self) -> Result<()> {
        let Query { stage, state, buffers, results, .. } = self;
        state.save(Offset(0))?;
        Ok(stage.purge(PURGE_LIMIT, &mut Task { state, output: results, buffers, limits: TimeLimits::NONE })?)
    }
}

impl Output for Results {
    fn write(&mut self, _: usize, _: &Row) -> std::result::Result<(), Stop> {
        self.written += 1;
        Ok(())
    }

    fn notice(&mut self, _: Notice) {
        self.dropped += 1;
    }
}
