//! What all persistent queries of a server run on, and the standing jobs that serve them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use freshet_log::{Batch, InputId, Reader, Waker};
use freshet_types::Offset;
use parking_lot::Mutex;

use crate::assignment::{Announcer, Assignor, KeepAnnounced, Membership, View};
use crate::followed_topic::FollowedTopic;
use crate::persistent::{Checkpoints, Dispatcher, Mirror, Standbys};
use crate::pool::{Job, JobHandle, Jobs, Kind, NextTurn};
use crate::swap::{Backfills, Swapper};
use crate::topic_watch::{TopicWatch, Watching};
use crate::upstream::CurrentPipeline;
use crate::wakers::Bell;
use crate::worker::{RecentAnswers, Worker};
use crate::{Error, Result, Services};

/// The names of the service's two topics, after its prefix. The second also names its consumer group.
pub const CHECKPOINTS: &str = "checkpoints";
pub const ASSIGNMENTS: &str = "assignments";

const RETRY: Duration = Duration::from_secs(1);
const BATCHES_IN_A_TURN: usize = 16;
/// A standing job that keeps failing in one way says so this often.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Dataflow {
    pub services: Arc<Services>,
    pub jobs: Jobs,
    pub pipeline: Arc<CurrentPipeline>,
    pub checkpoints: Arc<Checkpoints>,
    pub topics: Arc<TopicWatch>,
    /// Its name is also that of the service's group.
    pub assignments: FollowedTopic,
    pub view: Mutex<View>,
    pub announcer: Announcer,
    pub is_assignor: AtomicBool,
    pub assignor: Bell,
    pub dispatcher: Arc<Dispatcher>,
    pub backfills: Backfills,
    pub registry_answers: Arc<RecentAnswers>,
    reported: Mutex<Vec<(String, Instant)>>,
}

/// Those that have something to do when the server shuts down.
pub(crate) struct StandingJobs {
    membership: JobHandle<Membership>,
    mirror: JobHandle<Mirror>,
}

impl Dataflow {
    /// The names of the service's two topics begin with `prefix`.
    pub fn new(services: Arc<Services>, jobs: Jobs, workers: usize, prefix: &str) -> Dataflow {
        let topic = |name| FollowedTopic::new(services.log.clone(), format!("{prefix}{name}"));
        Dataflow {
            checkpoints: Arc::new(Checkpoints::new(topic(CHECKPOINTS))),
            assignments: topic(ASSIGNMENTS),
            dispatcher: Dispatcher::new(&services.node, workers),
            services,
            jobs,
            pipeline: Arc::default(),
            topics: Arc::default(),
            view: Mutex::default(),
            announcer: Announcer::default(),
            is_assignor: false.into(),
            assignor: Bell::default(),
            backfills: Backfills::default(),
            registry_answers: Arc::default(),
            reported: Mutex::default(),
        }
    }

    pub fn start(self: &Arc<Self>) -> StandingJobs {
        let jobs = &self.jobs;
        for (number, is_spare) in self.dispatcher.workers() {
            let kind = if is_spare { Kind::Waiting } else { Kind::Worker };
            jobs.spawn(kind, |waker| Worker::new(self.clone(), number, is_spare, waker));
        }
        jobs.spawn(Kind::Waiting, |waker| Standbys::new(self, waker));
        jobs.spawn(Kind::Waiting, |waker| Following::new(self.clone(), waker));
        jobs.spawn(Kind::Waiting, |_| Watching::new(self.clone()));
        jobs.spawn(Kind::Waiting, |waker| Swapper::new(self.clone(), waker));
        jobs.spawn(Kind::Waiting, |waker| {
            self.assignor.attach(waker.clone());
            Assignor::new(self.clone(), waker)
        });
        jobs.spawn(Kind::Waiting, |waker| {
            self.dispatcher.progress_bell.attach(waker);
            KeepAnnounced(self.clone())
        });
        StandingJobs {
            membership: jobs.spawn(Kind::Waiting, |waker| Membership::new(self.clone(), waker)),
            mirror: jobs.spawn(Kind::Waiting, |_| Mirror::new(self.clone())),
        }
    }

    /// Lets every query commit and stop, and hands the partitions to the other servers.
    pub fn shut_down(&self, standing: &StandingJobs) {
        let queries = self.dispatcher.close();
        let Some(membership) = standing.membership.take() else { return };
        let closed = self.announcer.announce(self, |it| (it.is_closed, it.writers) = (true, BTreeSet::new()));
        // Kafka is out of reach if that has failed, and each further request would only wait in vain.
        let mirror = standing.mirror.take().filter(|_| closed.is_ok());
        mirror.into_iter().for_each(|mut mirror| mirror.write_offsets(&queries));
        if let Err(error) = closed.and_then(|()| membership.leave()) {
            tracing::warn!("the other servers will miss this one only after the session timeout: {error}");
        }
    }

    /// For the failure of a standing job, which the queries that wait for an assignment fail with too.
    pub fn report(&self, consequence: &str, error: &Error) {
        self.dispatcher.fail_unassigned(&format!("{consequence}: {error}"));
        self.warn_once(consequence, error);
    }

    pub fn warn_once(&self, consequence: &str, error: &Error) {
        let (message, now) = (format!("{consequence}: {error}"), self.jobs.clock.now());
        let mut reported = self.reported.lock();
        reported.retain(|(_, at)| now < *at + REPEAT_AFTER);
        if reported.iter().all(|(earlier, _)| *earlier != message) {
            tracing::warn!("{message}");
            reported.push((message, now));
        }
    }
}

/// Reads the checkpoints and the assignments.
struct Following {
    flow: Arc<Dataflow>,
    waker: Waker,
    /// With an input for each of the two.
    reader: Option<(Box<dyn Reader>, [InputId; 2])>,
    batch: Batch,
    /// The assignments before this offset may be long out of date, and none is acted on until all have been read.
    history_until: Offset,
    /// The queries whose new assignments the dispatcher has yet to hear of.
    changed: BTreeSet<String>,
    retry_at: Instant,
}

impl Following {
    fn new(flow: Arc<Dataflow>, waker: Waker) -> Following {
        let (retry_at, (batch, history_until, changed)) = (flow.jobs.clock.now(), Default::default());
        Following { flow, waker, reader: None, batch, history_until, changed, retry_at }
    }

    fn open(&mut self) -> Result<(Box<dyn Reader>, [InputId; 2])> {
        let (log, topics) = (&self.flow.services.log, [&self.flow.checkpoints.topic, &self.flow.assignments]);
        let (mut reader, kept) =
            (log.reader(self.waker.clone())?, log.kept_offsets(&topics.map(|it| it.partition.clone()))?);
        self.history_until = kept[1].end;
        let mut open = |at: usize| reader.open_input(&topics[at].partition, topics[at].position().max(kept[at].start));
        let inputs = [open(0)?, open(1)?];
        Ok((reader, inputs))
    }

    /// True if there may be more.
    fn read(&mut self) -> Result<bool> {
        // After an error it is not put back.
        let (mut reader, [checkpoints, assignments]) = self.reader.take().map_or_else(|| self.open(), Ok)?;
        let Following { flow, batch, changed, .. } = self;
        let mut has_more = true;
        for _ in 0..BATCHES_IN_A_TURN {
            let position = reader.fetch(checkpoints, batch)?.position;
            let directed = flow.checkpoints.apply(batch)?;
            if !directed.is_empty() {
                flow.pipeline.follow_directives(flow);
                directed.iter().filter_map(|name| flow.dispatcher.query(name)).for_each(|it| flow.dispatcher.stir(&it));
                flow.dispatcher.stir_workers();
                flow.backfills.bell.ring();
            }
            flow.checkpoints.topic.advance(position);
            has_more = !batch.is_empty();

            let position = reader.fetch(assignments, batch)?.position;
            has_more |= !batch.is_empty();
            let mut view = flow.view.lock();
            batch.iter().try_for_each(|(_, record)| view.apply(&record).map(|query| changed.extend(query)))?;
            if position >= self.history_until && position > flow.assignments.position() {
                let with_assignment = |name: String| (view.queries.get(&name).cloned(), name);
                let assigned = Vec::from_iter(std::mem::take(changed).into_iter().map(with_assignment));
                drop(view);
                flow.dispatcher.assign(assigned);
                flow.assignments.advance(position);
                flow.assignor.ring();
                flow.dispatcher.progress_bell.ring();
            }
            if !has_more {
                break;
            }
        }
        self.reader = Some((reader, [checkpoints, assignments]));
        Ok(has_more)
    }
}

impl Job for Following {
    fn turn(&mut self) -> NextTurn {
        if self.flow.jobs.clock.now() < self.retry_at {
            return NextTurn::At(self.retry_at);
        }
        match self.read() {
            Ok(true) => NextTurn::Now,
            Ok(false) => NextTurn::WhenWoken,
            Err(error) => {
                self.flow.report("cannot read the checkpoints and assignments", &error);
                self.retry_at = self.flow.jobs.clock.now() + RETRY;
                NextTurn::At(self.retry_at)
            }
        }
    }
}
