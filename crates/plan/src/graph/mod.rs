//! A service or a query as nodes and edges: what `EXPLAIN` prints and exports, and the console draws.

mod count;
mod export;
mod query;
mod service;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use freshet_types::{Field, QueryId};
use serde::Serialize;

use self::count::Count;
pub use self::query::Stages;
use crate::{Catalog, Operation, QueryPlan, Shape, Source, StepId, WindowType};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// The servers whose counts it holds. Counts can be compared only while these stay the same.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub counted_on: BTreeSet<String>,
    /// For one query, the streams and tables whose earlier records it leaves out.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub from_latest: BTreeSet<String>,
}

/// A position in [`Graph::nodes`].
pub type NodeId = usize;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub kind: NodeKind,
    pub name: String,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<usize>,
    /// For the step that sends a table to a client, the columns that tell its rows apart, if it sends them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_columns: Option<Vec<usize>>,
    /// The step that it stands for.
    #[serde(skip)]
    pub step: Option<StepId>,
    #[serde(flatten)]
    pub health: Health,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    Topic,
    Stream,
    Table,
    Query,
    Step,
    Store,
}

/// What the servers report of a node. Empty for a query that is only planned.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<&'static str>,
    /// A query that has failed may be paused as well, which its state does not show.
    #[serde(skip_serializing_if = "Not::not")]
    pub paused: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Records that wait to be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lag: Option<u64>,
    /// The counters of skipped and dropped records that are above zero.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub drops: BTreeMap<&'static str, u64>,
    /// These are no drops: the row goes on with a NULL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_expressions: Option<u64>,
    /// The rows of streams for which a join has found no partner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unmatched: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct Edge {
    pub from: NodeId,
    pub to: NodeId,
    pub kind: EdgeKind,
    /// `None` for an edge of a store, and for dead letters.
    #[serde(flatten)]
    pub types: Option<RowTypes>,
    /// How many rows have passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// It has no count, since the query that would count is failing.
    #[serde(skip_serializing_if = "Not::not")]
    pub failing: bool,
    #[serde(skip)]
    count: Count,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum EdgeKind {
    Rows,
    Reads,
    Writes,
    DeadLetters,
}

/// Each column as its name and its type.
#[derive(Clone, Debug, Serialize)]
pub struct RowTypes {
    pub key: Vec<String>,
    pub value: Vec<String>,
}

impl Graph {
    pub fn of_service(catalog: &Catalog) -> Graph {
        service::of_service(catalog)
    }

    /// Gives each edge its count. An edge that depends on a failing query gets none, so that it does not seem to flow.
    pub fn count(
        &mut self,
        rows: impl Fn(&QueryId, StepId) -> Option<u64>,
        skipped: impl Fn(&QueryId) -> u64,
        is_failing: impl Fn(&QueryId) -> bool,
    ) {
        for edge in &mut self.edges {
            let (count, failing) = edge.count.of(&rows, &skipped, &is_failing);
            (edge.rows, edge.failing) = (count.filter(|_| !failing), failing);
        }
    }

    fn add(&mut self, kind: NodeKind, name: &str, detail: String) -> NodeId {
        let (name, health) = (name.to_owned(), Health::default());
        self.nodes.push(Node { kind, name, detail, stage: None, key_columns: None, step: None, health });
        self.nodes.len() - 1
    }

    /// The node with that kind and name, which is added if there is none.
    fn named(&mut self, kind: NodeKind, name: &str, detail: impl FnOnce() -> String) -> NodeId {
        let known = self.nodes.iter().position(|node| node.kind == kind && node.name == name);
        known.unwrap_or_else(|| self.add(kind, name, detail()))
    }

    fn source(&mut self, source: &Source) -> NodeId {
        let kind = if source.kind == crate::Kind::Stream { NodeKind::Stream } else { NodeKind::Table };
        self.named(kind, &source.name, || source.value_encoding.format.name().to_owned())
    }

    fn topic(&mut self, name: &str) -> NodeId {
        self.named(NodeKind::Topic, name, String::new)
    }

    fn carry(&mut self, from: NodeId, to: NodeId, types: RowTypes, count: Count) {
        self.edges.push(Edge { from, to, kind: EdgeKind::Rows, types: Some(types), rows: None, failing: false, count });
    }

    fn access(&mut self, from: NodeId, to: NodeId, kind: EdgeKind, types: Option<RowTypes>) {
        self.edges.push(Edge { from, to, kind, types, rows: None, failing: false, count: Count::Nothing });
    }

    /// Leads to each dead-letter topic of a query, from the node of the step that reads the records.
    fn add_dead_letters(&mut self, id: &QueryId, plan: &QueryPlan, node_of: impl Fn(StepId) -> NodeId) {
        let routes = plan.steps.iter().enumerate().filter_map(|(number, step)| match &step.operation {
            Operation::Read { source, .. } => Some((node_of(number), plan.dead_letter_topic(&source.topic))),
            _ => None,
        });
        let routes: BTreeSet<_> = routes.collect();
        for &(from, topic) in &routes {
            let Some(to) = topic.map(|topic| self.topic(topic)) else { continue };
            // Skipped records are counted for a whole query.
            let count = if routes.len() == 1 { Count::Skipped(id.clone()) } else { Count::Nothing };
            let kind = EdgeKind::DeadLetters;
            self.edges.push(Edge { from, to, kind, types: None, rows: None, failing: false, count });
        }
    }
}

impl RowTypes {
    fn new<'a>(key: &[Field], window: Option<WindowType>, value: impl Iterator<Item = &'a Field>) -> RowTypes {
        let column = |field: &Field| format!("{} {}", field.name, field.ty);
        let window = window.map(|window| format!("{} WINDOW", window.name()));
        RowTypes { key: key.iter().map(column).chain(window).collect(), value: value.map(column).collect() }
    }

    fn of_source(source: &Source) -> RowTypes {
        RowTypes::new(&source.key_fields(), source.window, source.value_fields().iter())
    }

    /// Without the system columns and the copy of the key that rows carry for expressions to name.
    fn of_shape(shape: &Shape) -> RowTypes {
        let is_system = |field: &Field| {
            // After a join each has its source's alias before it.
            let name = field.name.rsplit('_').next().unwrap_or_default();
            [crate::ROWTIME, crate::ROWPARTITION, crate::ROWOFFSET].contains(&name)
        };
        let value = shape.columns.iter().filter(|field| !is_system(field) && !shape.key.contains(field));
        RowTypes::new(&shape.key, shape.window, value)
    }

    fn lines(&self) -> [String; 2] {
        let list = |columns: &[String]| if columns.is_empty() { "none".to_owned() } else { columns.join(", ") };
        [format!("key: {}", list(&self.key)), format!("value: {}", list(&self.value))]
    }
}

/// Spells out the control characters, so that a name stays on its line.
fn one_line(text: &str) -> String {
    let spelled = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spelled).collect()
}
