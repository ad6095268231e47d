//! From leases to tasks that are ready to process: read the checkpoints, restore the state, and open the inputs.

use std::sync::Arc;

use freshet_log::Waker;
use freshet_plan::Operation;
use freshet_state::TaskState;
use freshet_types::{Offset, PartitionId, Timestamp};

use super::Shared;
use super::active::ActiveTask;
use super::board::Role;
use super::checkpoints::Position;
use super::outputs::Outputs;
use super::restore::Restore;
use super::starting_point::{InputStart, Question, StartingPoint, Topics};
use super::wiring::InputKind;
use crate::errand::Errand;
use crate::input::{Feed, Input, PlacementCheck};
use crate::key_placement::KeyPlacement;
use crate::pool::Kind;
use crate::shared_reads::Reading;
use crate::task::StageTask;
use crate::worker::Tools;
use crate::{Error, OnBadRecord, Result};

/// The partitions of a share whose tasks do not run yet.
pub(super) struct Startup {
    pub checks_outputs: bool,
    unasked: Vec<PartitionId>,
    asking: Option<(Vec<PartitionId>, Asking)>,
    restoring: Vec<(StartingPoint, Restore)>,
}

enum Asking {
    /// The last owner can commit nothing more, but the outcome of its last transaction may not be known yet.
    ForEndOfCheckpoints(Errand<Offset>),
    ReadingCheckpoints(Offset),
    ForStartingPoints(Errand<(Topics, Vec<StartingPoint>)>),
}

impl Startup {
    pub fn new(partitions: impl Iterator<Item = PartitionId>) -> Startup {
        Startup { checks_outputs: false, unasked: partitions.collect(), asking: None, restoring: Vec::new() }
    }

    pub fn add(&mut self, partition: PartitionId) {
        self.unasked.push(partition);
    }

    pub fn remove(&mut self, partitions: &[PartitionId]) {
        self.unasked.retain(|partition| !partitions.contains(partition));
        self.asking.iter_mut().for_each(|(asked, _)| asked.retain(|partition| !partitions.contains(partition)));
        self.restoring.retain(|(point, _)| !partitions.contains(&point.id.1));
    }

    pub fn is_done(&self) -> bool {
        self.unasked.is_empty() && self.asking.is_none() && self.restoring.is_empty()
    }

    /// Takes each task a little further, and adds those that are ready to `tasks`. True if any got further.
    pub fn step(
        &mut self,
        query: &Arc<Shared>,
        tools: &mut Tools,
        waker: &Waker,
        outputs: &mut Option<Outputs>,
        tasks: &mut Vec<ActiveTask>,
    ) -> Result<bool> {
        let answer = self.ask(query, tools, waker)?;
        let mut worked = answer.is_some();
        if let Some((topics, points)) = answer {
            if outputs.is_none() {
                *outputs = Some(Outputs::open(query, topics, tools)?);
            }
            for point in points {
                let restore =
                    Restore::begin(point.id, Role::Restoring, point.changelog.clone(), query, &mut tools.reads, waker)?;
                self.restoring.push((point, restore));
            }
        }
        for (point, mut restore) in std::mem::take(&mut self.restoring) {
            worked |= !restore.is_done() && restore.step(query)?;
            if restore.is_done() {
                let mut active = open(&point, restore, query, tools, waker)?;
                query.board.publish([active.status(query, &tools.flow.topics, true)?]);
                query.unmirrored.note(active.recorded_offsets().filter(|_| !point.is_mirrored).into_iter());
                tasks.push(active);
            } else {
                self.restoring.push((point, restore));
            }
        }
        Ok(worked)
    }

    fn ask(
        &mut self,
        query: &Arc<Shared>,
        tools: &Tools,
        waker: &Waker,
    ) -> Result<Option<(Topics, Vec<StartingPoint>)>> {
        let (jobs, checkpoints) = (&tools.flow.jobs, &tools.flow.checkpoints);
        if self.asking.is_none() && !self.unasked.is_empty() {
            let checkpoints = checkpoints.clone();
            let errand = jobs.errand(Kind::Start, waker, move || checkpoints.topic.end());
            self.asking = Some((std::mem::take(&mut self.unasked), Asking::ForEndOfCheckpoints(errand)));
        }
        let Some((partitions, asking)) = &mut self.asking else { return Ok(None) };
        if let Asking::ForEndOfCheckpoints(errand) = asking
            && let Some(end) = errand.poll()
        {
            *asking = Asking::ReadingCheckpoints(end?);
        }
        if let Asking::ReadingCheckpoints(checkpoints_end) = *asking
            && checkpoints.topic.has_reached(checkpoints_end, waker)
        {
            let (query, flow, partitions) = (query.clone(), tools.flow.clone(), partitions.clone());
            let (checks_outputs, for_gate) = (self.checks_outputs, waker.clone());
            *asking = Asking::ForStartingPoints(jobs.errand(Kind::Start, waker, move || {
                Question { query: &query, flow: &flow, partitions: &partitions, checkpoints_end, checks_outputs }
                    .ask(for_gate)
            }));
        }
        let Asking::ForStartingPoints(errand) = asking else { return Ok(None) };
        let Some((topics, mut points)) = errand.poll().transpose()? else { return Ok(None) };
        points.retain(|point| partitions.contains(&point.id.1));
        self.asking = None;
        Ok(Some((topics, points)))
    }
}

fn open(
    point: &StartingPoint,
    restore: Restore,
    query: &Shared,
    tools: &mut Tools,
    waker: &Waker,
) -> Result<ActiveTask> {
    let (id, tuning, clock) = (point.id, &query.spec.tuning, &tools.flow.jobs.clock);
    let (stage, plan) = (&query.wiring.stages[id.0], &query.spec.plan);
    let (keyspace, changelog_end) = restore.end();
    // Only the idle timeout changes state with no record read.
    let may_lack_offsets = changelog_end.is_none() || tuning.idle_timeout.is_some();
    let has_lost_offsets = point.is_new && !may_lack_offsets && !keyspace.is_empty()?;
    let (mut inputs, mut cursors) = (Vec::<Input>::new(), Vec::<(_, _)>::new());
    for (number, start) in point.inputs.iter().enumerate() {
        let (wired, place) = query.wiring.input_at(id, number);
        let Some(start @ InputStart { partition, topic_id, .. }) = start else {
            inputs.push(Input::new(place, Offset(0), Feed::Absent));
            cursors.push((None, cursors[number % stage.inputs.len()].1));
            continue;
        };
        let from = match has_lost_offsets {
            true if tuning.on_lost_records == OnBadRecord::Fail => return Err(Error::OffsetsLost(partition.clone())),
            true => start.beginning,
            false => start.from,
        };
        let senders = wired.senders.clone();
        let feed = match wired.kind {
            InputKind::Source(_) => Feed::of_topic(&wired.topic, plan, &stage.operators, &tools.formats)?,
            InputKind::Repartition { entry } => Feed::of_repartition(entry, plan, &stage.operators, senders),
            InputKind::Misplaced { source } => Feed::Misplaced { source, is_table: inputs[source].is_table(), senders },
        };
        let reading = feed.first_entry().map(|entry| stage.operators.entries[entry].step).and_then(|step| {
            let Operation::Read { source, .. } = &plan.steps[step].operation else { return None };
            let looks_ahead =
                source.timestamp.is_some() && stage.operators.follows_time && stage.operators.entries.len() > 1;
            Some(Reading { source: source.clone(), wanted: plan.used_columns(step), looks_ahead })
        });
        cursors.push((Some(tools.reads.open((partition, *topic_id), from, reading, waker.clone())), *topic_id));
        let is_still_true = |(known, _): &&(Position, Timestamp)| known.topic == *topic_id && known.offset <= from;
        let reached = point.checkpoint.inputs.get(number).filter(is_still_true);
        let mut input = Input::new(partition.clone(), from, feed);
        // If it went back, the next rows could overtake those that still wait after a repartition.
        input.watermark = reached.map_or(Timestamp::MIN, |&(_, watermark)| watermark.min(tuning.trusted_until(clock)));
        if let InputKind::Source(Some(read)) = wired.kind {
            let (placement, origin) = (KeyPlacement::new(plan, read, &tools.formats)?, partition.clone());
            let (has_failed, first) = (point.grown.contains(&wired.topic), number % stage.inputs.len());
            input.check = Some(PlacementCheck { placement, has_failed, reported: Timestamp::MIN, origin, first });
        }
        inputs.push(input);
    }
    let shared = query.global_tables[id.0].iter().map(|table| table.store.clone()).collect();
    let state = TaskState::resume(&stage.layout, keyspace, shared)?;
    let task = StageTask::open(inputs, state, &query.context(id.0, &query.stats, clock))?;
    Ok(ActiveTask::new((id, task), cursors, point, changelog_end, query))
}
