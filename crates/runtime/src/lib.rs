//! Runs plans: reads records, takes them through their stage's operators, and commits what comes out.
//!
//! The service's [`assignment`] gives this server some partitions of each persistent query, and its dispatcher gives each
//! of those to a [`worker`]. A worker's partitions of one query are a *share*, whose turn is one round:
//!
//! ```text
//! take a batch for each task ─▶ decode ─▶ operators ─▶ encode ─▶ outbox
//! and when a commit is due:  add the changed state and the checkpoints ─▶ the worker's transaction ─▶ save state to disk
//! ```
//!
//! After any failure a share drops all that it holds in memory and resumes from its checkpoints.
//! Push queries, and pull queries on streams, are one task that reads every partition and commits nothing.

mod assignment;
mod client;
mod clock;
mod continuation;
mod dataflow;
mod errand;
mod error;
mod event_time;
mod followed_topic;
mod global;
mod held_updates;
mod idleness;
mod input;
mod interrupted;
mod key_placement;
mod merge;
mod node;
mod origin;
mod persistent;
mod pool;
mod print;
mod processing_log;
mod processor_time;
mod pull;
mod record_decoder;
mod record_encoder;
mod repartition;
mod shared_reads;
mod skips;
mod stats;
mod stopping_record;
mod stored_record;
mod swap;
mod tail;
mod task;
mod topic_watch;
mod transient;
mod upstream;
mod waiting_rows;
mod wakers;
mod worker;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub use client::{ClientRow, Demand, End, Page, RowSink};
pub use clock::Clock;
pub use continuation::Continuation;
pub use dataflow::{ASSIGNMENTS, CHECKPOINTS};
pub use error::{Error, Result};
use freshet_formats::Formats;
use freshet_log::Log;
pub use freshet_operators::Waiting;
use freshet_plan::{QueryPlan, WindowType};
use freshet_sql::Print;
use freshet_state::{Database, Keyspace, Layout};
use freshet_types::{Millis, QueryId, Timestamp};
pub use node::Node;
pub use origin::date_time;
pub use persistent::{Import, Results};
pub use persistent::{QuerySpec, QueryState, ReadPosition, Role, RunningQuery, Seek, TaskStatus, WholeTable};
pub use pool::STACK_SIZE;
pub use processing_log::{Event, ProcessingLog};
pub use pull::{Compound, PartitionRead, Pull, PullFrom, Scans};
pub use record_decoder::{RecordDecoder, Rejected};
pub use record_encoder::{EncodedRecord, RecordEncoder};
pub use skips::{Skipped, Skips};
pub use stats::{Cause, Failure, QueryStats, StoppingRecord};
use swap::staging_topic;
pub use swap::{BackfillProgress, Replacement};
pub use transient::{Extent, TransientPlan, TransientQuery};

pub struct Runtime {
    services: Arc<Services>,
    pub processing_log: Option<Arc<ProcessingLog>>,
    flow: Arc<dataflow::Dataflow>,
    /// From the first [`Runtime::set_pipeline`] on.
    standing: OnceLock<dataflow::StandingJobs>,
    queries_started: AtomicU64,
    tails: tail::Tails,
    globals: global::GlobalTables,
    pull_allowance: Arc<pull::Allowance>,
    pool: pool::Pool,
}

/// What every query shares.
pub struct Services {
    pub log: Arc<dyn Log>,
    pub state: Database,
    pub formats: Formats,
    pub node: Node,
    pub partitions: Partitions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitions {
    All,
    /// Every topic is used as if it had one partition, which gives SQL tests one order of records.
    FirstOnly,
}

/// The settings that one query runs with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    pub commit_interval: Duration,
    /// The most that one transaction takes, of results and changed state.
    pub transaction_bytes: usize,
    /// Above 0, updates to one key of a table are merged until the commit, or until they take this many bytes.
    pub coalesce_bytes: usize,
    /// After this long with no row, what waits for stream time goes by the wall clock.
    pub idle_timeout: Option<Duration>,
    /// A row further ahead of the wall clock than this moves no watermark.
    pub max_ahead: Option<Millis>,
    pub on_undecodable: OnBadRecord,
    pub on_bad_timestamp: OnBadRecord,
    pub on_unencodable: OnBadRecord,
    /// For records that were deleted before the query read them.
    pub on_lost_records: OnBadRecord,
    /// Late rows, and those with a null key, become dead letters too.
    pub keeps_dropped_rows: bool,
    pub guarantee: Guarantee,
    /// How many other servers keep a copy of each task's state.
    pub standbys: usize,
    /// How long the state of a task that has moved away is kept.
    pub cleanup_delay: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    ExactlyOnce,
    /// Results are written outside the transaction: they are visible at once, and a failure may repeat them.
    AtLeastOnce,
}

impl Tuning {
    fn trusted_until(&self, clock: &Clock) -> Timestamp {
        self.max_ahead.map_or(Timestamp::MAX, |ahead| clock.wall_time() + ahead)
    }

    /// The least time between two questions that a share's rows wait for.
    fn question_interval(&self) -> Duration {
        (self.commit_interval / 5).min(Duration::from_millis(20))
    }
}

impl Default for Tuning {
    fn default() -> Tuning {
        Tuning {
            commit_interval: Duration::ZERO,
            transaction_bytes: 8 << 20,
            coalesce_bytes: 0,
            idle_timeout: None,
            max_ahead: Some(Millis::DAY),
            on_undecodable: OnBadRecord::Skip,
            on_bad_timestamp: OnBadRecord::Skip,
            on_unencodable: OnBadRecord::Fail,
            on_lost_records: OnBadRecord::Fail,
            keeps_dropped_rows: false,
            guarantee: Guarantee::ExactlyOnce,
            standbys: 0,
            cleanup_delay: Duration::MAX,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnBadRecord {
    Skip,
    Fail,
}

impl Runtime {
    /// The names of the service's own topics and of its group begin with `prefix`.
    pub fn new(
        services: Services,
        workers: usize,
        prefix: &str,
        clock: Clock,
        processing_log: Option<ProcessingLog>,
    ) -> Runtime {
        let (services, pool) = (Arc::new(services), pool::Pool::new(workers, clock));
        Runtime {
            flow: Arc::new(dataflow::Dataflow::new(services.clone(), pool.jobs.clone(), workers, prefix)),
            services,
            processing_log: processing_log.map(Arc::new),
            standing: OnceLock::new(),
            queries_started: 0.into(),
            tails: Default::default(),
            globals: Default::default(),
            pull_allowance: pull::Allowance::new(pool.jobs.clone(), workers),
            pool,
        }
    }

    /// Says which persistent queries the service has, each with its [`QuerySpec::name`], whether they run or not. Call
    /// it before any of them starts, so that a reader knows whose watermarks to wait for.
    pub fn set_pipeline<'q>(
        &self,
        queries: impl Iterator<Item = (&'q QueryId, &'q str, &'q QueryPlan)>,
        replacements: Vec<Replacement>,
    ) {
        self.flow.pipeline.set(queries, replacements, &self.flow);
        self.standing.get_or_init(|| self.flow.start());
        self.flow.dispatcher.stir_workers();
        self.flow.assignor.ring();
        self.flow.backfills.bell.ring();
    }

    /// Lets every persistent query commit and stop, and hands their partitions to the other servers.
    pub fn shut_down(&self) {
        self.standing.get().inspect(|standing| self.flow.shut_down(standing));
    }

    /// Every record written after this returns is seen.
    pub fn start_transient(
        &self,
        id: QueryId,
        plan: TransientPlan,
        page: Page,
        tuning: Tuning,
        sink: Box<dyn RowSink>,
    ) -> Result<TransientQuery> {
        transient::start(self, id, plan, page, tuning, sink)
    }

    /// Each row has one column: a record's line. `window` is the one that the topic's keys are known to end in.
    pub fn start_print(
        &self,
        print: &Print,
        partitions: u32,
        window: Option<WindowType>,
        sink: Box<dyn RowSink>,
    ) -> Result<TransientQuery> {
        print::start(self, print, partitions, window, sink)
    }

    /// Whether the local state with this name is that of a global table in use.
    pub fn holds_global_table(&self, name: &str) -> bool {
        global::is_in_use(self, name)
    }

    pub fn services(&self) -> &Services {
        &self.services
    }

    /// Returns once no query has anything to do at once. On the embedded log, with a commit interval of zero, every
    /// record has then been processed to the end.
    pub fn wait_until_idle(&self) {
        self.pool.wait_until_idle();
    }

    /// On a simulated clock, gives one job a turn on the calling thread. `choose` picks one of so many that are ready.
    /// False if none is.
    pub fn step(&self, choose: impl FnOnce(usize) -> usize) -> bool {
        self.pool.step(choose)
    }

    /// When a job will next be ready, if nothing happens before.
    pub fn next_alarm(&self) -> Option<Instant> {
        self.pool.next_alarm()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.flow.dispatcher.clear();
    }
}

impl Services {
    /// The state of one task of the query `name`, stamped with the cluster, so that no other's is mistaken for it.
    fn keyspace(&self, layout: &Layout, name: &str, task: &str) -> Result<Keyspace> {
        // Tasks that store nothing share one keyspace, which spares the directory an entry for each.
        let (owner, task) =
            if layout.is_empty() { (String::new(), "") } else { (format!("{}/{name}", self.log.cluster_id()), task) };
        Ok(self.state.keyspace(&owner, task)?)
    }

    /// Deletes the local state of each query whose name `remove` accepts, and any that came from another cluster.
    pub fn remove_state(&self, remove: impl Fn(&str) -> bool) -> Result<()> {
        let stamp = format!("{}/", self.log.cluster_id());
        Ok(self.state.remove_owners(|owner| !owner.is_empty() && owner.strip_prefix(&stamp).is_none_or(&remove))?)
    }
}

impl Partitions {
    /// How many of a topic's `count` partitions are used.
    pub fn of(self, count: u32) -> u32 {
        if self == Partitions::All { count } else { 1 }
    }
}
