//! A graph in the languages of Mermaid and Graphviz. Nodes are numbered, so a user's text is only ever in a label.

use std::collections::BTreeMap;

use super::{Edge, EdgeKind, Graph, Node, NodeId, NodeKind, one_line};

impl Graph {
    pub fn to_mermaid(&self) -> String {
        let label = |lines: Vec<String>| lines.iter().map(|line| mermaid_text(line)).collect::<Vec<_>>().join("<br>");
        let mut lines = vec!["flowchart TD".to_owned()];
        for (stage, nodes) in self.by_stage() {
            lines.extend(stage.map(|stage| format!("  subgraph stage{stage} [\"stage {stage}\"]")));
            for (id, node) in nodes {
                let (open, close) = match node.kind {
                    NodeKind::Topic => ("[[", "]]"),
                    NodeKind::Stream => ("([", "])"),
                    NodeKind::Table | NodeKind::Step => ("[", "]"),
                    NodeKind::Query => ("{{", "}}"),
                    NodeKind::Store => ("[(", ")]"),
                };
                lines.push(format!("  n{id}{open}\"{}\"{close}", label(node.lines())));
            }
            lines.extend(stage.map(|_| "  end".to_owned()));
        }
        for edge in &self.edges {
            let arrow = if edge.kind == EdgeKind::Rows { "-->" } else { "-.->" };
            lines.push(format!("  n{} {arrow}|\"{}\"| n{}", edge.from, label(edge.lines()), edge.to));
        }
        lines.join("\n")
    }

    pub fn to_dot(&self) -> String {
        let label = |lines: Vec<String>| lines.iter().map(|line| dot_text(line)).collect::<Vec<_>>().join("\\n");
        let mut lines = vec!["digraph {".to_owned()];
        for (stage, nodes) in self.by_stage() {
            lines.extend(stage.map(|stage| format!("  subgraph cluster_{stage} {{ label=\"stage {stage}\";")));
            for (id, node) in nodes {
                let shape = match node.kind {
                    NodeKind::Topic => "box3d",
                    NodeKind::Stream => "ellipse",
                    NodeKind::Table | NodeKind::Step => "box",
                    NodeKind::Query => "hexagon",
                    NodeKind::Store => "cylinder",
                };
                lines.push(format!("  n{id} [shape={shape}, label=\"{}\"];", label(node.lines())));
            }
            lines.extend(stage.map(|_| "  }".to_owned()));
        }
        for edge in &self.edges {
            let style = if edge.kind == EdgeKind::Rows { "solid" } else { "dashed" };
            lines.push(format!("  n{} -> n{} [style={style}, label=\"{}\"];", edge.from, edge.to, label(edge.lines())));
        }
        lines.join("\n") + "\n}"
    }

    fn by_stage(&self) -> BTreeMap<Option<usize>, Vec<(NodeId, &Node)>> {
        let mut stages = BTreeMap::<_, Vec<_>>::new();
        self.nodes.iter().enumerate().for_each(|(id, node)| stages.entry(node.stage).or_default().push((id, node)));
        stages
    }
}

impl Node {
    fn lines(&self) -> Vec<String> {
        [&self.name, &self.detail].into_iter().filter(|line| !line.is_empty()).cloned().collect()
    }
}

impl Edge {
    fn lines(&self) -> Vec<String> {
        let access = match self.kind {
            EdgeKind::Rows => None,
            EdgeKind::Reads => Some("reads".to_owned()),
            EdgeKind::Writes => Some("writes".to_owned()),
            EdgeKind::DeadLetters => Some("dead letters".to_owned()),
        };
        access.into_iter().chain(self.types.iter().flat_map(|types| types.lines())).collect()
    }
}

/// A label may hold HTML, Markdown, icons and formulas, so all but plain characters become entity codes.
fn mermaid_text(text: &str) -> String {
    let characters: Vec<char> = one_line(text).chars().collect();
    let is_word = |at: usize| characters.get(at).is_some_and(|c| c.is_alphanumeric());
    let escaped = |(at, &c): (usize, &char)| match c {
        _ if c.is_alphanumeric() => c.to_string(),
        ' ' | ',' | '(' | ')' => c.to_string(),
        '_' | '.' | '-' if at > 0 && is_word(at - 1) && is_word(at + 1) => c.to_string(),
        _ => format!("#{};", u32::from(c)),
    };
    characters.iter().enumerate().map(escaped).collect()
}

/// Graphviz reads backslash escapes and HTML entities in a label.
fn dot_text(text: &str) -> String {
    one_line(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
