//! The graphs of the service and of its queries, with what all the servers have counted.

use std::collections::{BTreeMap, BTreeSet};

use freshet_cluster::{QueryHost, QueryStatus};
use freshet_plan::{Graph, Health, NodeKind, Operation, PersistentQuery, QueryPlan, Source, Stages, Start, StepId};
use freshet_runtime::{Cause, Role};
use freshet_session::Session;
use freshet_sql::{GraphFormat, GraphSubject, Statement};
use freshet_types::QueryId;

use super::joins::unmatched;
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
        graph.counted_on = hosts.values().flatten().map(|host| host.host.clone()).collect();
        for node in graph.nodes.iter_mut().filter(|node| node.kind == NodeKind::Query) {
            let Some(query) = self.service.catalog.find_query(&QueryId(node.name.clone())) else { continue };
            let (plan, hosts) = (&query.plan, &hosts[&query.id]);
            let unmatched = (0..plan.steps.len()).map(|step| unmatched(hosts, plan, step)).sum();
            node.health = Health {
                state: Some(hosts.iter().map(|host| host.status).max().unwrap_or(QueryStatus::Error).name()),
                paused: query.paused,
                error: hosts.iter().find_map(|host| host.failure.clone()),
                lag: lag(hosts, |_| true),
                ..losses(hosts, |_| true, unmatched)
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
        graph.counted_on = hosts.iter().map(|host| host.host.clone()).collect();
        // The plan of a query that has been replaced no longer says where it began.
        if let Some(deployment) = self.service.queries.get(&query.id).filter(|_| plan.start_time.is_none()) {
            let began_at = |source: &Source| deployment.launch.start_offsets.get(&source.topic).into_iter().flatten();
            graph.from_latest = names_read(plan, |source, _| began_at(source).any(|offset| offset.0 > 0));
        }
        for node in &mut graph.nodes {
            let Some(step) = node.step else { continue };
            let topic = match &plan.steps[step].operation {
                Operation::Read { source, .. } => Some(&source.topic),
                _ => (node.kind == NodeKind::Topic).then_some(&node.name),
            };
            node.health = Health {
                lag: topic.and_then(|topic| lag(&hosts, |read| read == topic)),
                ..losses(&hosts, |cause| only_step_with(cause, plan) == Some(step), unmatched(&hosts, plan, step))
            };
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
                let from_latest = names_read(&plan, |_, start| start == Start::Latest && plan.start_time.is_none());
                Graph { from_latest, ..Graph::of_stages(&id, &plan, &stages) }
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
    const SKIPS: [Cause; 3] = [Cause::Undecodable, Cause::BadTimestamp, Cause::Unencodable];
    graph.count(
        |id, step| rows(hosts_of(id), step),
        |id| SKIPS.into_iter().map(|cause| total(hosts_of(id), cause)).sum(),
        |id| is_failing(hosts_of(id)),
    );
}

fn is_failing(hosts: &[QueryHost]) -> bool {
    hosts.iter().any(|host| host.status == QueryStatus::Error)
}

/// That have left `step`.
fn rows(hosts: &[QueryHost], step: StepId) -> Option<u64> {
    hosts.iter().filter_map(|host| host.counts.rows.get(step)).copied().reduce(u64::saturating_add)
}

fn total(hosts: &[QueryHost], cause: Cause) -> u64 {
    hosts.iter().filter_map(|host| host.counts.skipped.get(cause as usize)).sum()
}

/// The streams and tables that `plan` reads, of those that `wanted` picks.
fn names_read(plan: &QueryPlan, wanted: impl Fn(&Source, Start) -> bool) -> BTreeSet<String> {
    let names = plan.steps.iter().filter_map(|step| match &step.operation {
        Operation::Read { source, start } if wanted(source, *start) => Some(source.name.clone()),
        _ => None,
    });
    names.collect()
}

/// `None` while the query is failing, since the tasks that have failed report nothing.
fn lag(hosts: &[QueryHost], counts_topic: impl Fn(&String) -> bool) -> Option<u64> {
    let tasks = hosts.iter().flat_map(|host| &host.tasks).filter(|(task, _)| task.role != Role::Standby);
    let inputs = tasks.flat_map(|(task, topics)| topics.iter().zip(&task.inputs));
    (!is_failing(hosts)).then(|| inputs.filter(|(topic, _)| counts_topic(topic)).map(|(_, input)| input.lag()).sum())
}

/// The rows that were lost or damaged for the causes that `counts_cause` picks, or that a join did not match.
fn losses(hosts: &[QueryHost], counts_cause: impl Fn(Cause) -> bool, unmatched: u64) -> Health {
    let causes = Cause::ALL.into_iter().filter(|&cause| counts_cause(cause));
    let totals = causes.map(|cause| (cause.name(), total(hosts, cause)));
    let mut drops: BTreeMap<_, _> = totals.filter(|&(_, count)| count > 0).collect();
    let failed_expressions = drops.remove(Cause::ExpressionFailed.name());
    Health { drops, failed_expressions, unmatched: Some(unmatched).filter(|&count| count > 0), ..Health::default() }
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
