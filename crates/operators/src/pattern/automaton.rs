//! A pattern as *places*, one for each variable in it with repeats written out, and the places that may follow each.
//!
//! Partial matches are stored with the numbers of their places, so the numbering is a stored format.

use freshet_sql::Pattern;

pub(super) struct Automaton {
    pub places: Vec<Place>,
    pub start: Onward,
}

pub(super) struct Place {
    pub variable: String,
    pub onward: Onward,
}

/// The ways to go on, the preferred one first.
pub(super) struct Onward {
    pub places: Vec<usize>,
    /// The match may end here. That is preferred to any way that `places` leaves out.
    pub may_end: bool,
}

#[derive(Clone, Copy)]
enum Node {
    End,
    /// A row for this place.
    Row(usize),
    /// Either of these nodes, the first if it can be.
    Fork([usize; 2]),
}

struct Builder<'p> {
    nodes: Vec<Node>,
    /// The variable of each place, and the node after it.
    places: Vec<(&'p str, usize)>,
}

impl Automaton {
    pub fn new(pattern: &Pattern) -> Automaton {
        let mut builder = Builder { nodes: vec![Node::End], places: Vec::new() };
        let start = builder.before(pattern, 0);
        let places = builder
            .places
            .iter()
            .map(|&(variable, after)| Place { variable: variable.to_owned(), onward: builder.onward(after) });
        Automaton { places: places.collect(), start: builder.onward(start) }
    }
}

impl<'p> Builder<'p> {
    /// The node at which `pattern` begins, if the node `after` follows it.
    fn before(&mut self, pattern: &'p Pattern, after: usize) -> usize {
        match pattern {
            Pattern::Variable(name) => {
                self.places.push((name, after));
                self.add(Node::Row(self.places.len() - 1))
            }
            Pattern::Sequence(parts) => parts.iter().rev().fold(after, |after, part| self.before(part, after)),
            Pattern::Choice(choices) => {
                let starts = Vec::from_iter(choices.iter().map(|choice| self.before(choice, after)));
                starts.into_iter().reduce(|preferred, other| self.add(Node::Fork([preferred, other]))).unwrap_or(after)
            }
            Pattern::Repeat { pattern, min, max, is_greedy } => {
                let fork = |again| Node::Fork(if *is_greedy { [again, after] } else { [after, again] });
                let (rest, required) = match max {
                    Some(max) => (
                        (*min..*max).fold(after, |rest, _| {
                            let again = self.before(pattern, rest);
                            self.add(fork(again))
                        }),
                        *min,
                    ),
                    None => {
                        let decision = self.add(Node::End);
                        let again = self.before(pattern, decision);
                        self.nodes[decision] = fork(again);
                        if *min == 0 { (decision, 0) } else { (again, min - 1) }
                    }
                };
                (0..required).fold(rest, |rest, _| self.before(pattern, rest))
            }
        }
    }

    fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn onward(&self, from: usize) -> Onward {
        let (mut pending, mut seen, mut places) = (vec![from], vec![false; self.nodes.len()], Vec::new());
        while let Some(node) = pending.pop() {
            match self.nodes[node] {
                _ if std::mem::replace(&mut seen[node], true) => {}
                Node::End => return Onward { places, may_end: true },
                Node::Row(place) => places.push(place),
                Node::Fork([preferred, other]) => pending.extend([other, preferred]),
            }
        }
        Onward { places, may_end: false }
    }
}
