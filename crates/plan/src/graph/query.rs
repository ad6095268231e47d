//! The graphs of one query: its SQL steps, or its stages with their topics and stores.

use std::collections::BTreeMap;

use freshet_types::QueryId;

use super::{Count, EdgeKind, Graph, NodeId, NodeKind, RowTypes};
use crate::{KeyPart, Kind, Operation, QueryPlan, StepId};

/// How the runtime cuts a plan up.
#[derive(Debug, Default)]
pub struct Stages {
    /// The stage that each step's output is in.
    pub of_step: Vec<usize>,
    pub repartition_topics: BTreeMap<StepId, String>,
    /// For each stage.
    pub changelogs: Vec<Option<String>>,
}

impl Graph {
    /// What the statement says, without the steps that only move or keep rows.
    pub fn of_steps(id: &QueryId, plan: &QueryPlan) -> Graph {
        let is_shown = |step: StepId| {
            use Operation::*;
            let only_carries = matches!(
                plan.steps[step].operation,
                Repartition { .. }
                    | Materialize { .. }
                    | MaterializeWindows { .. }
                    | ForeignKeySubscribe { .. }
                    | ForeignKeyResolve
            );
            !only_carries || plan.consumer(step).is_none()
        };
        let (mut graph, nodes) = Graph::of_plan(id, plan, is_shown);
        graph.add_dead_letters(id, plan, |step| nodes[step]);
        for (step, node) in plan.steps.iter().zip(nodes) {
            if let Operation::GlobalJoin { table, .. } = &step.operation {
                let from = graph.source(table);
                graph.access(from, node, EdgeKind::Reads, Some(RowTypes::of_source(table)));
            }
        }
        graph
    }

    /// Every step, with the topics and stores that it uses.
    pub fn of_stages(id: &QueryId, plan: &QueryPlan, stages: &Stages) -> Graph {
        let (mut graph, nodes) = Graph::of_plan(id, plan, |_| true);
        for (number, (step, &node)) in plan.steps.iter().zip(&nodes).enumerate() {
            graph.nodes[node].stage = stages.of_step.get(number).copied();
            let count = Count::Sum(vec![(id.clone(), plan.counted_at(number))]);
            match &step.operation {
                Operation::Read { source, .. } => {
                    let topic = graph.topic(&source.topic);
                    graph.carry(topic, node, RowTypes::of_source(source), count);
                }
                Operation::Write { target } => {
                    let topic = graph.topic(&target.topic);
                    graph.carry(node, topic, RowTypes::of_source(target), count);
                }
                Operation::Repartition { .. } => {
                    let Some(topic) = stages.repartition_topics.get(&number) else { continue };
                    let node = &mut graph.nodes[node];
                    (node.kind, node.name, node.stage) = (NodeKind::Topic, topic.clone(), None);
                    node.detail = format!("repartition, {} partitions", step.output.partitions);
                }
                Operation::GlobalJoin { table, .. } => {
                    let store = graph.named(NodeKind::Store, &table.name, || "global table".to_owned());
                    let topic = graph.topic(&table.topic);
                    graph.access(topic, store, EdgeKind::Writes, Some(RowTypes::of_source(table)));
                    graph.access(store, node, EdgeKind::Reads, None);
                }
                operation => graph.add_stores(node, operation, stages),
            }
        }
        graph.add_dead_letters(id, plan, |step| nodes[step]);
        graph
    }

    /// Also gives each step's node. A step that is not shown has its input's.
    pub(super) fn of_plan(id: &QueryId, plan: &QueryPlan, is_shown: impl Fn(StepId) -> bool) -> (Graph, Vec<NodeId>) {
        let (mut graph, mut nodes) = (Graph::default(), Vec::<NodeId>::new());
        for (number, step) in plan.steps.iter().enumerate() {
            if !is_shown(number) {
                nodes.push(nodes[step.inputs[0]]);
                continue;
            }
            let (name, text) = (step.operation.name(), step.operation.to_string());
            let node = graph.add(NodeKind::Step, name, text[name.len()..].trim_start().to_owned());
            (graph.nodes[node].step, graph.nodes[node].key_columns) = (Some(number), key_columns(plan, number));
            for &input in &step.inputs {
                let (types, counted_at) = match (&step.operation, &plan.steps[input].operation) {
                    (Operation::Write { target }, _) => (RowTypes::of_source(target), plan.counted_at(number)),
                    (_, Operation::Read { source, .. }) => (RowTypes::of_source(source), input),
                    _ => (RowTypes::of_shape(plan.shape(input)), input),
                };
                graph.carry(nodes[input], node, types, Count::Sum(vec![(id.clone(), counted_at)]));
            }
            nodes.push(node);
        }
        (graph, nodes)
    }

    fn add_stores(&mut self, step: NodeId, operation: &Operation, stages: &Stages) {
        let stage = self.nodes[step].stage;
        for name in stores(operation) {
            let store = self.add(NodeKind::Store, name, String::new());
            self.nodes[store].stage = stage;
            self.access(step, store, EdgeKind::Writes, None);
            self.access(store, step, EdgeKind::Reads, None);
            if let Some(changelog) = stage.and_then(|stage| stages.changelogs.get(stage)?.as_ref()) {
                let topic = self.named(NodeKind::Topic, changelog, || "changelog".to_owned());
                self.access(store, topic, EdgeKind::Writes, None);
            }
        }
    }
}

/// What a step keeps, in a user's words. One of these may be several of its operator's stores.
fn stores(operation: &Operation) -> &'static [&'static str] {
    match operation {
        Operation::Materialize { .. } | Operation::StreamTableJoin { .. } => &["table rows"],
        Operation::MaterializeWindows { .. } | Operation::Aggregate { window: Some(_), .. } => &["windows"],
        Operation::Aggregate { .. } | Operation::Running { .. } => &["aggregates"],
        Operation::Deduplicate { .. } => &["values seen"],
        Operation::TopN(_) => &["rankings"],
        Operation::Order { .. } => &["waiting rows"],
        Operation::Match(_) => &["partial matches"],
        Operation::StreamStreamJoin { .. } | Operation::TableTableJoin { .. } => &["left rows", "right rows"],
        Operation::ForeignKeySubscribe { .. } => &["references"],
        Operation::ForeignKeyJoin { .. } => &["right rows", "subscriptions"],
        Operation::ForeignKeyResolve => &["versions"],
        Operation::Throttle { .. } => &["held rows"],
        _ => &[],
    }
}

fn key_columns(plan: &QueryPlan, id: StepId) -> Option<Vec<usize>> {
    let (Operation::Deliver { from_key }, shape) = (&plan.steps[id].operation, plan.shape(id)) else { return None };
    let has = |part| from_key.contains(&Some(part));
    let has_window = shape.window.is_none() || has(KeyPart::WindowStart) || has(KeyPart::WindowEnd);
    let is_whole = has_window && (0..shape.key.len()).all(|column| has(KeyPart::Column(column)));
    let columns = (0..from_key.len()).filter(|&column| from_key[column].is_some());
    (shape.kind == Kind::Table && is_whole).then(|| columns.collect())
}
