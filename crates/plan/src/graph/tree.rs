//! A plan as the tree that `EXPLAIN` prints.

use std::fmt;

use freshet_types::QueryId;

use super::{Edge, Graph, NodeId, one_line};
use crate::QueryPlan;

/// The result first. Below each step are its inputs, each with the types of the rows that it gives.
impl fmt::Display for QueryPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (graph, _) = Graph::of_plan(&QueryId(String::new()), self, |_| true);
        let results: Vec<NodeId> =
            (0..graph.nodes.len()).filter(|&id| graph.edges.iter().all(|edge| edge.from != id)).collect();
        for &result in &results {
            writeln!(f, "{}", title(&graph, result))?;
        }
        // The targets of a branch share their input.
        let mut pending = results.last().map(|&last| inputs(&graph, last, "")).unwrap_or_default();
        while let Some((edge, first, rest)) = pending.pop() {
            writeln!(f, "{first}{}", title(&graph, edge.from))?;
            let inputs = inputs(&graph, edge.from, &rest);
            for line in edge.types.iter().flat_map(|types| types.lines()) {
                writeln!(f, "{rest}{}  {}", if inputs.is_empty() { ' ' } else { '│' }, one_line(&line))?;
            }
            pending.extend(inputs);
        }
        Ok(())
    }
}

fn title(graph: &Graph, id: NodeId) -> String {
    one_line(format!("{} {}", graph.nodes[id].name, graph.nodes[id].detail).trim_end())
}

/// The last first, each with what begins its first line and its other lines.
fn inputs<'g>(graph: &'g Graph, id: NodeId, indent: &str) -> Vec<(&'g Edge, String, String)> {
    let edges = graph.edges.iter().rev().filter(|edge| edge.to == id).enumerate();
    let indented = |(from_last, edge)| {
        let (first, rest) = if from_last == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        (edge, format!("{indent}{first}"), format!("{indent}{rest}"))
    };
    edges.map(indented).collect()
}
