//! A plan as text, for `EXPLAIN`.

use std::fmt;

use crate::{Operation, QueryPlan, StepId, WindowShape, Windowing};

impl Operation {
    pub fn name(&self) -> &'static str {
        match self {
            Operation::Read { .. } => "READ",
            Operation::Materialize => "MATERIALIZE",
            Operation::Filter { .. } => "FILTER",
            Operation::Project { .. } => "PROJECT",
            Operation::Explode { .. } => "EXPLODE",
            Operation::Rekey { .. } => "REKEY",
            Operation::GroupBy { .. } => "GROUP BY",
            Operation::Repartition { .. } => "REPARTITION",
            Operation::Aggregate { .. } => "AGGREGATE",
            Operation::StreamStreamJoin { .. } => "STREAM-STREAM JOIN",
            Operation::StreamTableJoin { .. } => "STREAM-TABLE JOIN",
            Operation::TableTableJoin { .. } => "TABLE-TABLE JOIN",
            Operation::ForeignKeySubscribe { .. } => "FOREIGN-KEY SUBSCRIBE",
            Operation::ForeignKeyJoin { .. } => "FOREIGN-KEY JOIN",
            Operation::ForeignKeyResolve => "FOREIGN-KEY RESOLVE",
            Operation::Write { .. } => "WRITE",
            Operation::Deliver { .. } => "DELIVER",
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        for (position, expr) in self.expressions().iter().enumerate() {
            write!(f, "{} {expr}", if position == 0 { "" } else { "," })?;
        }
        match self {
            Operation::Read { source, .. } | Operation::Write { target: source } => {
                write!(f, " {} {} (topic {})", source.kind, source.name, source.topic)
            }
            Operation::Aggregate { window: Some(Windowing { shape, grace, .. }), .. } => {
                match shape {
                    WindowShape::Hopping { size, advance } => write!(f, " in {} ms every {} ms", size.0, advance.0),
                    WindowShape::Session { gap } => write!(f, " in sessions with a gap of {} ms", gap.0),
                }?;
                write!(f, ", grace {} ms", grace.0)
            }
            Operation::StreamStreamJoin { kind, before, after, .. } => {
                write!(f, " ({kind:?}) from {} ms before to {} ms after", before.0, after.0)
            }
            Operation::StreamTableJoin { kind }
            | Operation::TableTableJoin { kind }
            | Operation::ForeignKeyJoin { kind } => write!(f, " ({kind:?})"),
            _ => Ok(()),
        }
    }
}

/// The result first, with each step's inputs indented below it.
impl fmt::Display for QueryPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut pending: Vec<(StepId, usize)> = vec![(self.steps.len() - 1, 0)];
        while let Some((id, depth)) = pending.pop() {
            let step = &self.steps[id];
            let key: Vec<String> = step.output.key.iter().map(|field| field.ty.to_string()).collect();
            writeln!(
                f,
                "{:depth$}{}  [key: {}]",
                "",
                step.operation,
                if key.is_empty() { "none".into() } else { key.join(", ") }
            )?;
            pending.extend(step.inputs.iter().rev().map(|&input| (input, depth + 2)));
        }
        Ok(())
    }
}
