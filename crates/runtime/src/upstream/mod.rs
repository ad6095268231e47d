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

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use freshet_log::{Reader, TopicPartition, Waker};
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

/// Finds out whether a copy has mixed a key's rows among some records. It says so in the transaction that writes them.
enum Order {
    Checked,
    /// For offsets that committed records reach, and then for the end of the checkpoints.
    Asking(Errand<(Reached, Offset)>),
    ReadingCheckpoints(Reached, Offset),
}

type Reached = BTreeMap<TopicPartition, Offset>;

#[derive(Default)]
pub(crate) struct Followed {
    /// A task may get further now.
    pub worked: bool,
    pub call_again: Option<Instant>,
}

impl Follower {
    pub fn new(services: Arc<Services>, probes: Arc<Mutex<Probes>>, waker: Waker) -> Follower {
        Follower { services, probes, scout_reader: None, order: Order::Checked, waker }
    }

    /// Tells a task which of its inputs queries write. Call it before the task's turn.
    pub fn introduce(&self, task: &mut StageTask, stage: &Stage) {
        let mut probes = self.probes.lock();
        // A task that has just started may have rows waiting, though it has no record to ask about.
        if task.probes_version == 0 {
            probes.refresh();
            probes.learn_order();
        }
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
        let is_unchecked = |input: &Input| {
            let counts_on_order =
                input.part.sequence == Sequence::OfSender || input.points.iter().any(|points| points.keeps_order);
            counts_on_order && !input.is_table() && input.has_record() && input.fetched_until() > input.checked_until
        };
        let mut inputs =
            Vec::from_iter(tasks.iter_mut().flat_map(|task| &mut task.as_mut().inputs).filter(|it| is_unchecked(it)));
        if inputs.is_empty() {
            return Ok(true);
        }
        let mut probes = self.probes.lock();
        if let Order::Asking(errand) = &self.order
            && let Some((reached, end)) = errand.poll().transpose()?
        {
            self.order = Order::ReadingCheckpoints(reached, end);
        }
        if let Order::ReadingCheckpoints(reached, end) = &self.order
            && probes.checkpoints.topic.has_reached(*end, &self.waker)
        {
            inputs
                .iter_mut()
                .for_each(|input| input.checked_until = reached.get(&input.partition).copied().unwrap_or_default());
            inputs.retain(|input| is_unchecked(input));
            self.order = Order::Checked;
        }
        probes.learn_order();
        if inputs.is_empty() || !probes.may_learn_of_mixing() {
            return Ok(true);
        } else if matches!(self.order, Order::Checked) {
            let at_hand =
                inputs.iter().map(|input| (input.partition.clone(), input.fetched_until(), input.has_backlog()));
            let (at_hand, checkpoints) = (Vec::from_iter(at_hand), probes.checkpoints.clone());
            self.order = Order::Asking(probes.jobs.errand(Kind::Errand, &self.waker, move || {
                // One question does for a whole backlog.
                let reach = |(at, fetched, has_backlog): (TopicPartition, Offset, bool)| {
                    let end = if has_backlog { checkpoints.topic.log.bounds(&at)?.stable_end } else { fetched };
                    Ok((at, end))
                };
                Ok((at_hand.into_iter().map(reach).collect::<Result<_>>()?, checkpoints.topic.end()?))
            }));
        }
        Ok(false)
    }

    pub fn is_waiting(&self) -> bool {
        !self.probes.lock().is_satisfied()
    }

    /// The query that has kept a watermark from moving for some time.
    pub fn held_back_by(&self) -> Option<QueryId> {
        self.probes.lock().held_back_by()
    }
}
