//! The topics that connect a query's stages.

use std::collections::BTreeMap;

use freshet_log::NewTopic;
use freshet_operators::{Stage, Topology};
use freshet_plan::{Cut, Operation, QueryPlan, StepId};
use freshet_state::{Layout, RegisterId};

use crate::{Result, Services};

pub(super) struct Wiring {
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
}

pub(crate) struct StageInput {
    pub topic: String,
    /// The stage's entry, for a repartition topic.
    pub repartition_entry: Option<usize>,
    pub senders: Vec<RegisterId>,
}

pub(super) struct Repartition {
    pub topic: String,
    pub partitions: u32,
    /// Some stage after it follows time, and so needs to know how far its senders have read.
    pub carries_watermarks: bool,
    /// A record may hold many rows. Not when its reader must interleave them in time with another input's.
    pub packs_rows: bool,
}

impl Wiring {
    pub fn new(name: &str, plan: &QueryPlan, services: &Services) -> Result<Wiring> {
        let stages = Topology::compile(plan, Cut::AtRepartitions)?.stages;
        let is_repartition = |&id: &StepId| matches!(plan.steps[id].operation, Operation::Repartition { .. });
        let repartition = |(number, id): (usize, StepId)| {
            let (topic, partitions) =
                (format!("{name}-{number}-{}", purpose(plan, id)), services.partitions.of(plan.shape(id).partitions));
            let packs_rows = receivers(id, &stages).all(|stage| !stage.follows_time || stage.entries.len() == 1);
            (
                id,
                Repartition {
                    topic,
                    partitions,
                    carries_watermarks: plan.steps[id].state.sender_watermarks.is_some(),
                    packs_rows,
                },
            )
        };
        let repartitions: BTreeMap<_, _> =
            (0..plan.steps.len()).filter(is_repartition).enumerate().map(repartition).collect();

        let wire = |(number, operators): (usize, Stage)| {
            let (mut layout, mut inputs) = (operators.layout.clone(), Vec::<StageInput>::new());
            for (position, entry) in operators.entries.iter().enumerate() {
                let step = &plan.steps[entry.step];
                if let Some(Repartition { topic, .. }) = repartitions.get(&entry.step) {
                    let sending = services.partitions.of(plan.shape(step.inputs[0]).partitions) as usize;
                    let registers = step.state.sender_watermarks.clone().unwrap_or_default().take(sending);
                    let senders = registers.map(|number| layout.add_register(number)).collect();
                    inputs.push(StageInput { topic: topic.clone(), repartition_entry: Some(position), senders });
                } else if let Operation::Read { source, .. } = &step.operation
                    && inputs.iter().all(|input| input.topic != source.topic)
                {
                    inputs.push(StageInput {
                        topic: source.topic.clone(),
                        repartition_entry: None,
                        senders: Vec::new(),
                    });
                }
            }
            let changelog = (!layout.is_empty()).then(|| format!("{name}-{number}-changelog"));
            WiredStage {
                partitions: services.partitions.of(operators.partitions),
                operators,
                layout,
                inputs,
                changelog,
            }
        };
        Ok(Wiring { stages: stages.into_iter().enumerate().map(wire).collect(), repartitions })
    }

    pub fn table_stage(&self) -> Option<usize> {
        self.stages.iter().position(|stage| stage.operators.holds_table())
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
        let changelogs = self.stages.iter().filter_map(|stage| {
            Some(NewTopic::new(stage.changelog.as_ref()?, stage.partitions).with_settings(&compacted))
        });
        repartitions.chain(changelogs).collect()
    }
}

/// The end of a repartition topic's name.
fn purpose(plan: &QueryPlan, repartition: StepId) -> &'static str {
    match plan.steps[plan.steps[repartition].inputs[0]].operation {
        Operation::ForeignKeySubscribe { .. } => "subscriptions",
        Operation::ForeignKeyJoin { .. } => "responses",
        _ => "repartition",
    }
}

fn receivers(repartition: StepId, stages: &[Stage]) -> impl Iterator<Item = &Stage> {
    stages.iter().filter(move |stage| stage.entries.iter().any(|entry| entry.step == repartition))
}
