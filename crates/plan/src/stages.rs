//! Where a plan is cut into stages. One task runs one stage, on one partition of each of its inputs.

use crate::{Operation, QueryPlan, StepId};

#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    AtRepartitions,
    /// For one task that reads every partition, and so has nowhere to send a row.
    Never,
}

impl Cut {
    pub fn is_at(self, plan: &QueryPlan, id: StepId) -> bool {
        self == Cut::AtRepartitions && matches!(plan.steps[id].operation, Operation::Repartition { .. })
    }
}

/// The stage that each step's output is in. Steps that read one topic share a stage, since a group reads it once.
pub fn stage_of_each_step(plan: &QueryPlan, cut: Cut) -> Vec<usize> {
    let topic_of = |id: StepId| match &plan.steps[id].operation {
        Operation::Read { source, .. } => Some(&source.topic),
        _ => None,
    };
    let mut first_step: Vec<StepId> = (0..plan.steps.len()).collect();
    for id in (0..plan.steps.len()).filter(|&id| !cut.is_at(plan, id)) {
        let same_topic = (0..id).filter(|&other| topic_of(id).is_some() && topic_of(other) == topic_of(id));
        for other in plan.steps[id].inputs.iter().copied().chain(same_topic) {
            let (a, b) = (first_step[id], first_step[other]);
            first_step.iter_mut().filter(|first| **first == a.max(b)).for_each(|first| *first = a.min(b));
        }
    }
    let firsts: Vec<StepId> = (0..plan.steps.len()).filter(|&id| first_step[id] == id).collect();
    first_step.iter().map(|first| firsts.partition_point(|other| other < first)).collect()
}

/// Whether `stage` needs watermarks, or sends its rows to a stage that does. `stages` has the stage of each step.
pub(crate) fn time_matters_from(stage: usize, plan: &QueryPlan, stages: &[usize]) -> bool {
    plan.steps.iter().zip(stages).any(|(step, &own)| match own == stage {
        true => step.operation.needs_watermarks(),
        false => step.inputs.iter().any(|&input| stages[input] == stage) && time_matters_from(own, plan, stages),
    })
}
