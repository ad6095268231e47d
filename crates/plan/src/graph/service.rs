//! The graph of a whole service.

use super::{Count, EdgeKind, Graph, NodeKind, RowTypes};
use crate::{Catalog, Operation, Origin, PersistentQuery, QueryKind, Source};

/// Topics lead to streams and tables, those to queries, and queries through their results back to topics.
pub(super) fn of_service(catalog: &Catalog) -> Graph {
    let mut graph = Graph::default();
    for source in catalog.sources() {
        let (node, topic, types) = (graph.source(source), graph.topic(&source.topic), RowTypes::of_source(source));
        let writes: Vec<_> = catalog.queries().flat_map(|query| counters(query, source, Use::Write)).collect();
        if source.origin == Origin::Derived || !writes.is_empty() {
            graph.carry(node, topic, types.clone(), Count::Sum(writes));
        }
        if source.origin != Origin::Derived {
            let reads = catalog.queries().flat_map(|query| counters(query, source, Use::Read));
            graph.carry(topic, node, types, Count::Most(reads.collect()));
        }
    }
    catalog.queries().for_each(|query| add_query(&mut graph, query));
    graph
}

fn add_query(graph: &mut Graph, query: &PersistentQuery) {
    let detail = match query.kind {
        QueryKind::CreateAs => "CREATE AS",
        QueryKind::InsertInto => "INSERT INTO",
        QueryKind::SourceTable => "keeps a table",
    };
    let node = graph.add(NodeKind::Query, &query.id.0, detail.to_owned());
    for (id, step) in query.plan.steps.iter().enumerate() {
        let count = Count::Sum(vec![(query.id.clone(), query.plan.counted_at(id))]);
        match &step.operation {
            Operation::Read { source, .. } => {
                let from = graph.source(source);
                graph.carry(from, node, RowTypes::of_source(source), count);
            }
            Operation::GlobalJoin { table, .. } => {
                let from = graph.source(table);
                graph.access(from, node, EdgeKind::Reads, Some(RowTypes::of_source(table)));
            }
            Operation::Write { target } => {
                let to = graph.source(target);
                graph.carry(node, to, RowTypes::of_source(target), count);
            }
            _ => {}
        }
    }
    graph.add_dead_letters(&query.id, &query.plan, |_| node);
}

#[derive(Clone, Copy)]
enum Use {
    Read,
    Write,
}

fn counters<'a>(
    query: &'a PersistentQuery,
    wanted: &'a Source,
    usage: Use,
) -> impl Iterator<Item = (freshet_types::QueryId, crate::StepId)> + 'a {
    query.plan.steps.iter().enumerate().filter_map(move |(id, step)| match (&step.operation, usage) {
        (Operation::Read { source, .. }, Use::Read) | (Operation::Write { target: source }, Use::Write) => {
            (source.name == wanted.name).then(|| (query.id.clone(), query.plan.counted_at(id)))
        }
        _ => None,
    })
}
