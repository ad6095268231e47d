//! A task that runs, and how much of its work is committed.

use std::time::Instant;

use freshet_log::{Record, TopicId};
use freshet_state::Keyspace;
use freshet_types::{Millis, Offset, PartitionId, Timestamp};

use super::Shared;
use super::alignment::Trail;
use super::board::{ReadPosition, Role, TaskId, TaskStatus};
use super::checkpoints::{self, Checkpoint, Position};
use super::exits::{Exit, StageOutputs};
use super::starting_point::StartingPoint;
use crate::Result;
use crate::input::Input;
use crate::shared_reads::Cursor;
use crate::swap::{Directive, Limit};
use crate::task::StageTask;
use crate::topic_watch::TopicWatch;
use crate::worker::Outbox;

pub(super) struct ActiveTask {
    pub stage: usize,
    pub partition: PartitionId,
    pub task: StageTask,
    /// For each input.
    cursors: Vec<(Option<Cursor>, TopicId)>,
    pub trails: Vec<Trail>,
    /// The offsets in its last checkpoint, which may be on its way.
    pub sealed: Vec<Offset>,
    /// Those that the log has, and those that the last status showed.
    committed: Vec<Offset>,
    shown: Vec<Offset>,
    pub checkpoint_key: String,
    record: Recorded,
    /// The watermark that the tasks after it know of.
    reported: Timestamp,
    /// A watermark below this time need not be reported before this instant.
    unhurried: Option<(Timestamp, Instant)>,
    /// As its checkpoint has them.
    unfinished_from: Timestamp,
    mixes_keys: bool,
    directive: Offset,
    seeks: usize,
    changelog_end: Option<Offset>,
}

/// Whether its last checkpoint is true, but for the records that it has read since.
#[derive(Clone, Copy, PartialEq)]
enum Recorded {
    No,
    OnItsWay,
    Yes,
}

impl AsMut<StageTask> for ActiveTask {
    fn as_mut(&mut self) -> &mut StageTask {
        &mut self.task
    }
}

impl ActiveTask {
    pub fn new(
        (id, mut task): (TaskId, StageTask),
        cursors: Vec<(Option<Cursor>, TopicId)>,
        StartingPoint { checkpoint, grown, .. }: &StartingPoint,
        changelog_end: Option<Offset>,
        query: &Shared,
    ) -> ActiveTask {
        task.sends_watermarks = query.wiring.stages[id.0].sends_watermarks;
        let offsets: Vec<Offset> = task.inputs.iter().map(Input::position).collect();
        let mut active = ActiveTask {
            stage: id.0,
            partition: id.1,
            task,
            cursors,
            trails: offsets.iter().map(|_| Trail::default()).collect(),
            sealed: offsets.clone(),
            committed: offsets,
            shown: Vec::new(),
            checkpoint_key: checkpoints::key(&query.spec.name, id),
            record: Recorded::No,
            reported: Timestamp::MIN,
            unhurried: None,
            unfinished_from: checkpoint.unfinished_from,
            mixes_keys: checkpoint.mixes_keys || !grown.is_empty(),
            directive: checkpoint.directive,
            seeks: checkpoint.seeks.max(query.spec.seeks.len()),
            changelog_end,
        };
        if active.seeks == checkpoint.seeks
            && active.positions().eq(checkpoint.inputs.iter().map(|&(position, _)| position))
        {
            active.record = Recorded::Yes;
        }
        active
    }

    /// Stops at the directive's cut, if it has one, and says in its next checkpoint that it has seen it.
    pub fn obey(&mut self, Directive { limit, follows_mixed_keys, .. }: &Directive, directive: Offset) {
        self.mixes_keys |= follows_mixed_keys;
        for input in self.task.inputs.iter_mut().filter(|input| input.is_source()) {
            let Limit::UpTo(cut) = limit else {
                input.stop_at = None;
                continue;
            };
            let end = cut.get(&input.partition.topic).and_then(|ends| ends.get(input.partition.partition.0 as usize));
            input.stop_at = Some(end.copied().unwrap_or_default());
        }
        if std::mem::replace(&mut self.directive, directive) != directive {
            self.record = Recorded::No;
        }
    }

    /// At a cut the queries before it have stopped too, so it has every row up to `latest`. True if that is news.
    pub fn close_at_cut(&mut self, latest: Timestamp) -> bool {
        let ended = self.task.inputs.iter_mut().filter(|input| input.points.is_some() && input.has_ended());
        let behind = ended.filter(|input| latest > Timestamp::MIN && input.watermark <= latest);
        behind.map(|input| input.watermark = latest + Millis(1)).count() > 0
    }

    pub fn refill(&mut self) -> Result<()> {
        self.refill_if(|_| true)
    }

    pub fn refill_internal_inputs(&mut self) -> Result<()> {
        self.refill_if(|input| !input.is_source())
    }

    fn refill_if(&mut self, is_wanted: impl Fn(&Input) -> bool) -> Result<()> {
        let mut inputs = self.task.inputs.iter_mut().zip(&self.cursors).filter(|(input, _)| is_wanted(input));
        inputs.try_for_each(|(input, (cursor, _))| cursor.iter().try_for_each(|it| input.refill_from(it)))
    }

    /// The end of the input at `position`, as its reader last heard.
    fn known_end(&self, position: usize) -> Option<Offset> {
        self.cursors[position].0.as_ref()?.known_end()
    }

    pub fn rest(&self) {
        self.cursors.iter().flat_map(|(cursor, _)| cursor).for_each(Cursor::rest);
    }

    /// Leaves out a report that may wait. `latest` is the latest time that its share has met.
    pub fn has_pressing_work(&self, query: &Shared, latest: Timestamp) -> bool {
        self.has_moved()
            || self.task.state.has_changes()
            || self.has_urgent_report(latest)
            || self.unreported_sources(latest).next().is_some()
            || self.unfinished_from != self.task.unfinished_from(&query.wiring.stages[self.stage].operators)
    }

    pub fn has_urgent_report(&self, latest: Timestamp) -> bool {
        self.new_watermark(latest).is_some_and(|watermark| self.unhurried.is_none_or(|(until, _)| watermark >= until))
    }

    /// When it must report its watermark, if that is new and may wait.
    pub fn report_deadline(&self, latest: Timestamp) -> Option<Instant> {
        self.new_watermark(latest).and(self.unhurried).map(|(_, deadline)| deadline)
    }

    /// Tells the stages after it how far it has read.
    pub fn report(&mut self, query: &Shared, outputs: &mut StageOutputs, latest: Timestamp, now: Instant) {
        let Some(watermark) = self.new_watermark(latest) else { return };
        outputs.exits.iter_mut().for_each(|exit| exit.report(self.partition, watermark));
        let pace = query.wiring.stages[self.stage].report_pace;
        self.reported = watermark;
        // The idle timeout closes windows only once every sender has reported all that it has read.
        self.unhurried =
            query.spec.tuning.idle_timeout.is_none().then(|| (pace.urgent_from(watermark), now + pace.delay));
    }

    /// Makes its state whole, and tells its own stage how far it has forwarded each source.
    pub fn prepare_commit(&mut self, query: &Shared, outputs: &mut StageOutputs, latest: Timestamp) {
        let stage = &query.wiring.stages[self.stage].operators;
        self.task.store_waiting_rows(stage);
        // Forwarded rows may come after later ones that it had written before it knew.
        self.mixes_keys |=
            outputs.exits.iter().any(Exit::mixes_keys) || self.task.inputs.iter().any(Input::is_forwarded);
        let unfinished_before = std::mem::replace(&mut self.unfinished_from, self.task.unfinished_from(stage));
        for (source, watermark) in Vec::from_iter(self.unreported_sources(latest)) {
            outputs.misplaced[source].iter_mut().for_each(|packer| packer.report(self.partition, watermark));
            self.task.inputs[source].check.iter_mut().for_each(|check| check.reported = watermark);
        }
        if unfinished_before != self.unfinished_from {
            self.record = Recorded::No;
        }
    }

    /// Returns how many entries have changed.
    pub fn log_changes(&self, outputs: &StageOutputs, time: Timestamp, outbox: &mut Outbox) -> Result<usize> {
        let (Some(changelog), mut count) = (outputs.changelog, 0) else { return Ok(0) };
        self.task.state.changes(|key, value| {
            count += 1;
            outbox.send(
                changelog,
                self.partition,
                &Record { key: Some(key), value, timestamp: Some(time), ..Record::default() },
            )
        })?;
        Ok(count)
    }

    /// Takes its offsets for those of the next commit. True if it needs a new checkpoint.
    pub fn seal(&mut self) -> bool {
        let has_moved = self.has_moved();
        self.sealed.iter_mut().zip(&self.task.inputs).for_each(|(sealed, input)| *sealed = input.position());
        self.record = if has_moved { Recorded::OnItsWay } else { self.record };
        has_moved
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let inputs = self.positions().zip(self.task.inputs.iter().map(|input| input.watermark));
        Checkpoint {
            inputs: inputs.collect(),
            unfinished_from: self.unfinished_from,
            mixes_keys: self.mixes_keys,
            latest_seen: self.task.latest_seen,
            directive: self.directive,
            seeks: self.seeks,
            ..Checkpoint::default()
        }
    }

    /// After a commit. `changelog_end` is `None` if that has changed none of its state.
    pub fn settle(&mut self, query: &Shared, changelog_end: Option<Offset>, deletions: usize) -> Result<()> {
        self.committed.clone_from(&self.sealed);
        self.record = if self.record == Recorded::No { Recorded::No } else { Recorded::Yes };
        let Some(end) = changelog_end else {
            self.task.state.trim_caches();
            return Ok(());
        };
        self.changelog_end = Some(end);
        self.task.state.save(end)?;
        if deletions > 0 {
            self.task.purge(&query.wiring.stages[self.stage].operators, deletions)?;
        }
        Ok(())
    }

    pub fn is_settled(&self) -> bool {
        self.record == Recorded::Yes
    }

    /// Those that its checkpoint in the log has.
    pub fn recorded_offsets(&self) -> Option<(TaskId, Vec<Offset>)> {
        self.is_settled().then(|| ((self.stage, self.partition), self.committed.clone()))
    }

    pub fn status(&mut self, query: &Shared, topics: &TopicWatch, is_reading: bool) -> Result<(Keyspace, TaskStatus)> {
        let read_position = |(at, input): (usize, &Input)| {
            let position = self.committed[at];
            // A reader hears of the end only while it fetches.
            let stands_still = !is_reading || (!input.is_drained() && self.shown.get(at) == Some(&position));
            let asked = stands_still.then(|| topics.end_of(&input.partition)).flatten();
            ReadPosition { position, end: self.known_end(at).max(asked).unwrap_or_default().max(position) }
        };
        let (latest, stage) = (self.task.latest_seen, &query.wiring.stages[self.stage]);
        let watermark = self.task.watermark(latest).min(latest);
        // A topic for misplaced records that is not in use would only puzzle. Those come last.
        let (own, gained) = self.task.inputs.split_at(stage.inputs.len());
        let last = own.iter().rposition(|input| input.is_source() || !input.stands_aside).unwrap_or(0);
        let mut inputs = Vec::from_iter(own[..=last].iter().enumerate().map(read_position));
        for (at, input) in (own.len()..).zip(gained).filter(|(_, input)| input.is_source()) {
            inputs[at % own.len()].end.0 += read_position((at, input)).lag() as i64;
        }
        let status = TaskStatus {
            inputs,
            watermark: Some(watermark).filter(|&time| stage.needs_watermarks() && time > Timestamp::MIN),
            waiting: self.task.waiting(&stage.operators)?,
            changelog: self.changelog_end.map(|end| ReadPosition { position: end, end }),
            ..TaskStatus::new((self.stage, self.partition), Role::Active)
        };
        self.shown.clone_from(&self.committed);
        Ok((self.task.state.keyspace().clone(), status))
    }

    fn has_moved(&self) -> bool {
        self.record == Recorded::No
            || self.task.inputs.iter().zip(&self.sealed).any(|(input, &at)| input.position() > at)
    }

    fn positions(&self) -> impl Iterator<Item = Position> {
        let inputs = self.task.inputs.iter().zip(&self.cursors);
        inputs.map(|(input, &(_, topic))| Position { topic, offset: input.position() })
    }

    fn new_watermark(&self, latest: Timestamp) -> Option<Timestamp> {
        self.task.sends_watermarks.then(|| self.task.watermark(latest)).filter(|&watermark| watermark > self.reported)
    }

    /// Each source that it forwards and has a new watermark for, with that.
    fn unreported_sources(&self, latest: Timestamp) -> impl Iterator<Item = (usize, Timestamp)> {
        let forwarded = self.task.inputs.iter().enumerate().filter(|(_, input)| input.is_forwarded());
        forwarded.filter_map(move |(source, input)| {
            let check = input.check.as_ref().filter(|check| check.first == source)?;
            let watermark =
                Input::forwarded_with(&self.task.inputs, source).map(|it| it.watermark_beside(latest)).min()?;
            (watermark > check.reported).then_some((source, watermark))
        })
    }
}
