//! Watermarks for the topics that other queries write.
//!
//! Users' topics hold only users' records, so a reader works the watermark out for itself, from the writers' checkpoints:
//!
//! ```text
//! Pipeline  who writes which topic
//! Prober    how far in time each of those writers is complete, and where the topic ended then
//! Probes    what one query has learned from its prober
//! Points    for one input: "past this offset, no row is earlier than this time"
//! Scout     more points for a long backlog, from the times of its records
//! ```

mod pipeline;
mod points;
mod prober;
mod probes;
mod scout;

use std::sync::Arc;
use std::time::Instant;

use freshet_log::{Reader, Waker};
use freshet_operators::Stage;
use freshet_types::{Offset, QueryId, Timestamp};
use parking_lot::Mutex;

pub(crate) use self::pipeline::{CurrentPipeline, Pipeline, Query, Versions};
pub(crate) use self::points::Points;
pub(crate) use self::probes::Probes;
use crate::errand::Errand;
use crate::input::Input;
use crate::merge::Sequence;
use crate::pool::Kind;
use crate::task::StageTask;
use crate::{Result, Services};

/// Keeps the points of one share's tasks up to date.
pub(crate) struct Follower {
    services: Arc<Services>,
    /// Those of its query on this server.
    probes: Arc<Mutex<Probes>>,
    /// Only while an input has a scout.
    scout_reader: Option<Box<dyn Reader>>,
    order: Order,
    waker: Waker,
}

/// Whether the writers have mixed the rows of a key. Once that is known, the probes keep it up to date.
enum Order {
    Unknown,
    AskingForEndOfCheckpoints(Errand<Offset>),
    InCheckpointsUpTo(Offset),
    Known,
}

#[derive(Default)]
pub(crate) struct Followed {
    /// A task may get further now.
    pub worked: bool,
    pub call_again: Option<Instant>,
}

impl Follower {
    pub fn new(services: Arc<Services>, probes: Arc<Mutex<Probes>>, waker: Waker) -> Follower {
        Follower { services, probes, scout_reader: None, order: Order::Unknown, waker }
    }

    /// Tells a task which of its inputs queries write. Call it before the task's turn.
    pub fn introduce(&self, task: &mut StageTask, stage: &Stage) {
        let mut probes = self.probes.lock();
        let version = probes.refresh();
        if std::mem::replace(&mut task.probes_version, version) == version {
            return;
        }
        for input in task.inputs.iter_mut().filter(|input| input.is_source()) {
            let written = probes.written(&input.partition.topic).map(|topic| topic.keeps_order);
            input.points =
                written.map(|keeps_order| input.points.take().unwrap_or_default().keeping_order(keeps_order));
        }
        task.arrange(stage, probes.ancestry());
    }

    /// Gives the tasks the points that they lack. `latest` is the latest time that any of them has met.
    pub fn follow<T: AsMut<StageTask>>(&mut self, tasks: &mut [T], latest: Timestamp) -> Result<Followed> {
        let mut inputs = tasks.iter_mut().flat_map(|task| &task.as_mut().inputs);
        let is_behind = inputs.any(|input| input.points.as_ref().is_some_and(|points| points.reach() <= latest));
        let mut followed = Followed::default();
        if is_behind && latest > Timestamp::MIN {
            let mut probes = self.probes.lock();
            followed.call_again = probes.advance(latest, &self.waker)?;
            for input in tasks.iter_mut().flat_map(|task| &mut task.as_mut().inputs) {
                if let (Some(points), Some(point)) = (&mut input.points, probes.latest_point(&input.partition)) {
                    followed.worked |= points.add(point);
                }
            }
        }
        let mut is_scouting = false;
        for task in tasks.iter_mut().map(AsMut::as_mut) {
            let trusted_until = task.trusted_until();
            for input in task.inputs.iter_mut().filter(|input| scout::is_needed(input)) {
                let reader = match &mut self.scout_reader {
                    Some(reader) => reader,
                    none => none.insert(self.services.log.reader(self.waker.clone())?),
                };
                followed.worked |= scout::step(input, &mut **reader, (&mut task.latest_seen, trusted_until))?;
                is_scouting = true;
            }
        }
        self.scout_reader.take_if(|_| !is_scouting);
        Ok(followed)
    }

    /// False while the tasks must wait to learn whether the rows at hand are in order for each key. Call
    /// [`Follower::introduce`] afterwards.
    pub fn knows_order<T: AsMut<StageTask>>(&mut self, tasks: &mut [T]) -> Result<bool> {
        // After a restart, a repartition may have records though no source of this share has.
        let counts_on_order = |input: &Input| {
            input.has_record()
                && (input.part.sequence == Sequence::OfSender || input.points.iter().any(|points| points.keeps_order))
        };
        if !tasks.iter_mut().flat_map(|task| &task.as_mut().inputs).any(counts_on_order) {
            return Ok(true);
        }
        let mut probes = self.probes.lock();
        match &self.order {
            Order::Unknown => {
                let checkpoints = probes.checkpoints.clone();
                let errand = probes.jobs.errand(Kind::Errand, &self.waker, move || checkpoints.topic.end());
                self.order = Order::AskingForEndOfCheckpoints(errand);
            }
            Order::AskingForEndOfCheckpoints(errand) if let Some(end) = errand.poll() => {
                self.order = Order::InCheckpointsUpTo(end?);
            }
            _ => {}
        }
        if matches!(self.order, Order::InCheckpointsUpTo(end) if probes.checkpoints.topic.has_reached(end, &self.waker))
        {
            self.order = Order::Known;
        }
        probes.learn_order()?;
        Ok(matches!(self.order, Order::Known))
    }

    pub fn expect_backlog(&mut self) {
        self.order = Order::Unknown;
    }

    pub fn is_waiting(&self) -> bool {
        !self.probes.lock().is_satisfied()
    }

    /// The query that has kept a watermark from moving for some time.
    pub fn held_back_by(&self) -> Option<QueryId> {
        self.probes.lock().held_back_by()
    }
}
