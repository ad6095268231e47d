//! The graphs of the service and of its queries, with what all the servers have counted.

use std::collections::BTreeMap;

use freshet_cluster::{QueryHost, QueryStatus};
use freshet_plan::{Graph, Health, NodeKind, Operation, PersistentQuery, QueryPlan, Stages, StepId};
use freshet_runtime::{Cause, Role};
use freshet_session::Session;
use freshet_sql::{GraphFormat, GraphSubject, Statement};
use freshet_types::QueryId;

use crate::{Inspector, Refusal, Reply, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum QueryView {
    #[default]
    Steps,
    Stages,
}

impl Inspector<'_> {
    pub fn service_graph(&self) -> Graph {
        let mut graph = Graph::of_service(&self.service.catalog);
        let hosts: BTreeMap<_, _> =
            self.service.catalog.queries().map(|query| (query.id.clone(), self.hosts(query))).collect();
        count_rows(&mut graph, |id| hosts.get(id).map_or(&[], Vec::as_slice));
        for node in graph.nodes.iter_mut().filter(|node| node.kind == NodeKind::Query) {
            let hosts = &hosts[&QueryId(node.name.clone())];
            node.health = Health {
                state: Some(hosts.iter().map(|host| host.status).max().unwrap_or(QueryStatus::Error).name()),
                error: hosts.iter().find_map(|host| host.failure.clone()),
                lag: Some(lag(hosts, |_| true)),
                drops: drops(hosts, |_| true),
            };
        }
        graph
    }

    /// `None` if no persistent query has that id.
    pub fn query_graph(&self, id: &QueryId, view: QueryView) -> Result<Option<Graph>> {
        self.service.catalog.find_query(id).map(|query| self.graph_of(query, view)).transpose()
    }

    fn graph_of(&self, query: &PersistentQuery, view: QueryView) -> Result<Graph> {
        let (plan, hosts) = (&query.plan, self.hosts(query));
        let mut graph = match view {
            QueryView::Steps => Graph::of_steps(&query.id, plan),
            QueryView::Stages => {
                let name = self.service.local(query).map_or(query.id.0.as_str(), |local| local.group);
                Graph::of_stages(&query.id, plan, &self.runtime.stages(name, plan)?)
            }
        };
        count_rows(&mut graph, |_| &hosts);
        for node in &mut graph.nodes {
            let Some(step) = node.step else { continue };
            let topic = match &plan.steps[step].operation {
                Operation::Read { source, .. } => Some(&source.topic),
                _ => (node.kind == NodeKind::Topic).then_some(&node.name),
            };
            node.health.lag = topic.map(|topic| lag(&hosts, |read| read == topic));
            node.health.drops = drops(&hosts, |cause| only_step_with(cause, plan) == Some(step));
        }
        Ok(graph)
    }

    pub(crate) fn explain_graph(
        &self,
        format: GraphFormat,
        subject: &GraphSubject,
        session: &Session,
    ) -> Result<Reply, Refusal> {
        let graph = match subject {
            GraphSubject::Service => self.service_graph(),
            GraphSubject::Query(id) => self.graph_of(self.service.catalog.query(id)?, QueryView::Stages)?,
            GraphSubject::Statement(statement) => {
                let (id, (plan, _)) = (QueryId(String::new()), self.plan_to_explain(statement, session)?);
                // A query for a client is one task, with no topics of its own.
                let is_persistent = !matches!(**statement, Statement::Query(_));
                let stages = match is_persistent {
                    true => self.runtime.stages("query", &plan).map_err(crate::Error::from)?,
                    false => Stages::default(),
                };
                Graph::of_stages(&id, &plan, &stages)
            }
        };
        let text = match format {
            GraphFormat::Mermaid => graph.to_mermaid(),
            GraphFormat::Dot => graph.to_dot(),
            GraphFormat::Json => serde_json::to_string_pretty(&graph).expect("a graph is plain data"),
        };
        Ok(Reply::Graph { format, text })
    }
}

fn count_rows<'a>(graph: &mut Graph, hosts_of: impl Fn(&QueryId) -> &'a [QueryHost]) {
    for edge in &mut graph.edges {
        let counts = edge
            .counted_at
            .iter()
            .flat_map(|(id, step)| hosts_of(id).iter().filter_map(|host| host.counts.rows.get(*step)));
        edge.rows = counts.copied().reduce(u64::saturating_add);
    }
}

fn lag(hosts: &[QueryHost], counts_topic: impl Fn(&String) -> bool) -> u64 {
    let tasks = hosts.iter().flat_map(|host| &host.tasks).filter(|(task, _)| task.role != Role::Standby);
    let inputs = tasks.flat_map(|(task, topics)| topics.iter().zip(&task.inputs));
    inputs.filter(|(topic, _)| counts_topic(topic)).map(|(_, input)| input.lag()).sum()
}

fn drops(hosts: &[QueryHost], counts_cause: impl Fn(Cause) -> bool) -> BTreeMap<&'static str, u64> {
    let total = |cause: Cause| hosts.iter().filter_map(|host| host.counts.skipped.get(cause as usize)).sum();
    let totals = Cause::ALL.into_iter().filter(|&cause| counts_cause(cause)).map(|cause| (cause.name(), total(cause)));
    totals.filter(|&(_, count)| count > 0).collect()
}

/// Drops are counted for a whole query, so a step shows them only when no other could have caused them.
fn only_step_with(cause: Cause, plan: &QueryPlan) -> Option<StepId> {
    use Operation::*;
    let can_cause = |operation: &Operation| match cause {
        Cause::Undecodable => matches!(operation, Read { .. }),
        Cause::BadTimestamp => {
            matches!(operation, Read { .. }) || matches!(operation, Write { target } if target.timestamp.is_some())
        }
        Cause::Unencodable => {
            matches!(operation, Write { .. } | Repartition { placement: freshet_plan::Placement::Encoded(_) })
        }
        Cause::ExpressionFailed => {
            operation.expressions().iter().any(|expr| !matches!(expr.kind, freshet_sql::ExprKind::Column { .. }))
        }
        Cause::Late => operation.follows_time(),
        Cause::AheadOfClock => matches!(operation, Read { .. }),
        Cause::NullKey => !matches!(
            operation,
            Read { .. } | Filter { .. } | Project { .. } | Repartition { .. } | Aggregate { .. } | Write { .. }
        ),
    };
    let mut steps = (0..plan.steps.len()).filter(|&id| can_cause(&plan.steps[id].operation));
    steps.next().filter(|_| steps.next().is_none())
}
