//! The topics that connect a query's stages.

use std::collections::BTreeMap;

use freshet_log::{NewTopic, TopicPartition};
use freshet_operators::{Stage, Topology};
use freshet_plan::{Cut, Operation, QueryPlan, Step, StepId, stage_of_each_step};
use freshet_state::{Keyspace, Layout, RegisterId};
use freshet_types::PartitionId;

use super::board::TaskId;
use super::report_pace::ReportPace;
use crate::{Result, Services};

pub(crate) struct Wiring {
    pub stages: Vec<WiredStage>,
    pub repartitions: BTreeMap<StepId, Repartition>,
}

pub(crate) struct WiredStage {
    pub operators: Stage,
    pub partitions: u32,
    /// The operators' state, and after it the senders' watermarks.
    pub layout: Layout,
    pub inputs: Vec<StageInput>,
    /// `None` for a stage with no state.
    pub changelog: Option<String>,
    /// A stage after it follows time.
    pub sends_watermarks: bool,
    /// The stages and inputs that get its watermarks.
    pub reports_to: Vec<(usize, usize)>,
    pub report_pace: ReportPace,
}

pub(crate) struct StageInput {
    pub topic: String,
    pub kind: InputKind,
    pub senders: Vec<RegisterId>,
}

#[derive(Clone, Copy)]
pub(crate) enum InputKind {
    /// With its read step, if its placement is checked.
    Source(Option<StepId>),
    /// With the stage's entry.
    Repartition { entry: usize },
    /// Takes the records of the input `source` to their keys' partitions, if they are not there.
    Misplaced { source: usize },
}

/// What one stage reads and writes.
pub(crate) struct StageTopics {
    grows: bool,
    pub partitions: u32,
    pub inputs: Vec<(String, InputKind)>,
    pub outputs: Vec<String>,
}

pub(crate) struct Repartition {
    pub topic: String,
    pub partitions: u32,
    /// Some stage after it follows time, and so needs to know how far its senders have read.
    pub carries_watermarks: bool,
}

impl WiredStage {
    pub fn needs_watermarks(&self) -> bool {
        self.operators.follows_time || self.sends_watermarks
    }
}

impl Wiring {
    pub fn new(name: &str, plan: &QueryPlan, services: &Services) -> Result<Wiring> {
        let stages = Topology::compile(plan, Cut::AtRepartitions)?.stages;
        let is_repartition = |&id: &StepId| matches!(plan.steps[id].operation, Operation::Repartition { .. });
        let repartition = |(number, id): (usize, StepId)| {
            let (topic, partitions) =
                (format!("{name}-{number}-{}", purpose(plan, id)), services.partitions.of(plan.shape(id).partitions));
            let carries_watermarks = plan.steps[id].state.sender_watermarks.is_some();
            (id, Repartition { topic, partitions, carries_watermarks })
        };
        let repartitions: BTreeMap<_, _> =
            (0..plan.steps.len()).filter(is_repartition).enumerate().map(repartition).collect();

        let wire = |(number, operators): (usize, Stage)| {
            let (mut layout, partitions) = (operators.layout.clone(), services.partitions.of(operators.partitions));
            let mut senders_of = |step: &Step, count: u32| {
                let registers = step.state.sender_watermarks.clone().unwrap_or_default().take(count as usize);
                registers.map(|number| layout.add_register(number)).collect()
            };
            let (mut inputs, mut misplaced) = (Vec::<StageInput>::new(), Vec::new());
            let steps = || operators.entries.iter().map(|entry| entry.step);
            for (entry, id) in steps().enumerate() {
                let step = &plan.steps[id];
                if let Some(Repartition { topic, .. }) = repartitions.get(&id) {
                    let senders = senders_of(step, services.partitions.of(plan.shape(step.inputs[0]).partitions));
                    inputs.push(StageInput { topic: topic.clone(), kind: InputKind::Repartition { entry }, senders });
                } else if let Operation::Read { source, .. } = &step.operation
                    && inputs.iter().all(|input| input.topic != source.topic)
                {
                    let is_checked = |&id: &StepId| {
                        let Step { operation, state, .. } = &plan.steps[id];
                        let is_same_topic =
                            matches!(operation, Operation::Read { source: other, .. } if other.topic == source.topic);
                        is_same_topic && state.checks_placement
                    };
                    let checked = steps().find(is_checked).filter(|_| partitions > 1);
                    misplaced.extend(checked.map(|id| StageInput {
                        topic: format!("{name}-{number}-misplaced_{}", inputs.len()),
                        kind: InputKind::Misplaced { source: inputs.len() },
                        senders: senders_of(&plan.steps[id], partitions),
                    }));
                    let kind = InputKind::Source(checked);
                    inputs.push(StageInput { topic: source.topic.clone(), kind, senders: Vec::new() });
                }
            }
            inputs.append(&mut misplaced);
            let sends_watermarks =
                operators.exits.iter().any(|exit| repartitions.get(exit).is_some_and(|it| it.carries_watermarks));
            WiredStage {
                partitions,
                sends_watermarks,
                reports_to: Vec::new(),
                report_pace: ReportPace::default(),
                changelog: (!layout.is_empty()).then(|| format!("{name}-{number}-changelog")),
                operators,
                layout,
                inputs,
            }
        };
        let mut stages: Vec<WiredStage> = stages.into_iter().enumerate().map(wire).collect();
        let homes = stage_of_each_step(plan, Cut::AtRepartitions);
        for receiver in 0..stages.len() {
            for input in 0..stages[receiver].inputs.len() {
                let WiredStage { inputs, operators, .. } = &stages[receiver];
                let sender = match inputs[input].kind {
                    _ if inputs[input].senders.is_empty() => continue,
                    InputKind::Repartition { entry } => homes[plan.steps[operators.entries[entry].step].inputs[0]],
                    _ => receiver,
                };
                stages[sender].reports_to.push((receiver, input));
            }
        }
        for sender in 0..stages.len() {
            // Rows wait for the watermarks of a receiver's other inputs, and a later stage may want its own.
            if let [(receiver, _)] = stages[sender].reports_to[..]
                && let WiredStage { operators, inputs, sends_watermarks: false, partitions, .. } = &stages[receiver]
                && let (Some(closings), 1) = (operators.closings, inputs.len())
            {
                stages[sender].report_pace = ReportPace::between(closings, *partitions);
            }
        }
        Ok(Wiring { stages, repartitions })
    }

    /// Where a task of the query `name` keeps its state.
    pub fn keyspace(&self, name: &str, (stage, partition): TaskId, services: &Services) -> Result<Keyspace> {
        services.keyspace(&self.stages[stage].layout, name, &format!("{stage}/{partition}"))
    }

    pub fn table_stage(&self) -> Option<usize> {
        self.stages.iter().position(|stage| stage.operators.holds_table())
    }

    pub fn has_state(&self) -> bool {
        self.stages.iter().any(|stage| stage.changelog.is_some())
    }

    /// Whether each partition that its source gains is simply one more task.
    pub fn grows(&self) -> bool {
        matches!(&self.stages[..], [only] if only.changelog.is_none() && only.inputs.len() == 1)
    }

    pub fn tasks_of(&self, partition: PartitionId) -> impl Iterator<Item = TaskId> {
        let stages =
            self.stages.iter().enumerate().filter(move |(_, stage)| partition.0 < stage.partitions || self.grows());
        stages.map(move |(number, _)| (number, partition))
    }

    /// A task's input at `position`. After its stage's own inputs come further rounds of them, which take the partitions
    /// that its sources have gained. So an input keeps its position, whichever topic grows next.
    pub fn input_at(&self, (stage, task): TaskId, position: usize) -> (&StageInput, TopicPartition) {
        let WiredStage { inputs, partitions, .. } = &self.stages[stage];
        let (round, input) = (position / inputs.len(), &inputs[position % inputs.len()]);
        (input, TopicPartition::new(&input.topic, PartitionId(round as u32 * partitions + task.0)))
    }

    /// For each position, its partition if that exists. `count` gives a source's number of partitions.
    pub fn inputs_of(&self, task: TaskId, count: impl Fn(&str) -> u32) -> Vec<Option<TopicPartition>> {
        let stage = &self.stages[task.0];
        let count = |input: &StageInput| match input.kind {
            InputKind::Source(_) if !self.grows() => count(&input.topic),
            _ => 0,
        };
        let rounds = stage.inputs.iter().map(count).max().unwrap_or(0).div_ceil(stage.partitions).max(1);
        let existing = |position| {
            let (input, at) = self.input_at(task, position);
            (position < stage.inputs.len() || at.partition.0 < count(input)).then_some(at)
        };
        (0..rounds as usize * stage.inputs.len()).map(existing).collect()
    }

    /// The task and the position at which a stage reads a partition of its input `input`.
    pub fn place_of(&self, stage: usize, input: usize, partition: PartitionId) -> (PartitionId, usize) {
        let WiredStage { inputs, partitions, .. } = &self.stages[stage];
        place(self.grows(), (*partitions, inputs.len()), input, partition)
    }

    pub fn changelog_of(&self, (stage, partition): TaskId) -> Option<TopicPartition> {
        self.stages[stage].changelog.as_ref().map(|topic| TopicPartition::new(topic, partition))
    }

    /// The users' topics whose watermarks it needs, with their numbers of partitions.
    pub fn timed_sources(&self) -> Vec<(String, u32)> {
        let stages = self.stages.iter().filter(|stage| stage.needs_watermarks());
        let inputs = stages.flat_map(|stage| stage.inputs.iter().map(|input| (input, stage.partitions)));
        let sources = inputs.filter(|(input, _)| matches!(input.kind, InputKind::Source(_)));
        sources.map(|(input, partitions)| (input.topic.clone(), partitions)).collect()
    }

    pub fn internal_topics(&self) -> Vec<NewTopic> {
        // Nothing expires from a repartition topic: it is trimmed behind its reader, a segment at a time.
        let kept = [
            ("cleanup.policy", "delete"),
            ("retention.ms", "-1"),
            ("retention.bytes", "-1"),
            ("segment.bytes", "52428800"),
        ];
        let tombstones_kept = super::restore::TOMBSTONES_KEPT.0.to_string();
        let compacted = [("cleanup.policy", "compact"), ("delete.retention.ms", &tombstones_kept)];
        let repartitions = self
            .repartitions
            .values()
            .map(|repartition| NewTopic::new(&repartition.topic, repartition.partitions).with_settings(&kept));
        let misplaced = self.stages.iter().flat_map(|stage| {
            let inputs = stage.inputs.iter().filter(|input| matches!(input.kind, InputKind::Misplaced { .. }));
            inputs.map(|input| NewTopic::new(&input.topic, stage.partitions).with_settings(&kept))
        });
        let changelogs = self.stages.iter().filter_map(|stage| {
            Some(NewTopic::new(stage.changelog.as_ref()?, stage.partitions).with_settings(&compacted))
        });
        repartitions.chain(misplaced).chain(changelogs).collect()
    }
}

impl StageTopics {
    /// See [`Wiring::place_of`].
    pub fn place_of(&self, input: usize, partition: PartitionId) -> (PartitionId, usize) {
        place(self.grows, (self.partitions, self.inputs.len()), input, partition)
    }
}

fn place(grows: bool, (tasks, inputs): (u32, usize), input: usize, partition: PartitionId) -> (PartitionId, usize) {
    match grows {
        true => (partition, input),
        false => (PartitionId(partition.0 % tasks), (partition.0 / tasks) as usize * inputs + input),
    }
}

pub(crate) fn topics_of_stages(wiring: Wiring, plan: &QueryPlan) -> Vec<StageTopics> {
    let (grows, Wiring { stages, repartitions }) = (wiring.grows(), wiring);
    let topic_of = |exit: &StepId| match &plan.steps[*exit].operation {
        Operation::Write { target } => Some(target.topic.clone()),
        _ => repartitions.get(exit).map(|repartition| repartition.topic.clone()),
    };
    let topics = |stage: WiredStage| StageTopics {
        grows,
        partitions: stage.partitions,
        inputs: stage.inputs.into_iter().map(|input| (input.topic, input.kind)).collect(),
        outputs: stage.operators.exits.iter().filter_map(topic_of).collect(),
    };
    stages.into_iter().map(topics).collect()
}

/// The end of a repartition topic's name.
fn purpose(plan: &QueryPlan, repartition: StepId) -> &'static str {
    match plan.steps[plan.steps[repartition].inputs[0]].operation {
        Operation::ForeignKeySubscribe { .. } => "subscriptions",
        Operation::ForeignKeyJoin { .. } => "responses",
        _ => "repartition",
    }
}
