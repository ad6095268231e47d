//! The trait that every operator implements, and its way to the next one.

use std::ops::ControlFlow;

use freshet_expr::Compiled;
use freshet_plan::Lookup;
use freshet_sql::Expr;
use freshet_state::Visitor;
use freshet_types::{Arena, Field};

use crate::{Result, Row, Task};

pub(crate) trait Operator: Send + Sync {
    fn process<'a>(&'a self, row: Row<'a>, side: Side, next: Next<'a>, task: &mut Task) -> Result<()>;

    /// Emits what is due now that the task's horizon has moved.
    fn advance(&self, _next: Next, _task: &mut Task) -> Result<()> {
        Ok(())
    }

    /// Deletes up to `limit` expired entries from each of its stores.
    fn purge(&self, _limit: usize, _task: &mut Task) -> Result<()> {
        Ok(())
    }

    /// If it holds a table, emits its committed rows: those that `lookup` asks for, and perhaps more.
    fn emit_stored(&self, _lookup: &Lookup, _next: Next, _task: &mut Task) -> Result<()> {
        Ok(())
    }
}

/// Which input of a join a row arrives on. Other operators have only the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Left = 0,
    Right = 1,
}

impl Side {
    pub fn other(self) -> Side {
        if self == Side::Left { Side::Right } else { Side::Left }
    }
}

pub(crate) struct Node {
    pub operator: Box<dyn Operator>,
    pub target: Target,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    Node(usize, Side),
    Exit(usize),
    Nowhere,
}

/// Where an operator's rows go, and the memory to build them in.
#[derive(Clone, Copy)]
pub(crate) struct Next<'a> {
    pub nodes: &'a [Node],
    pub target: Target,
    pub arena: &'a Arena,
}

impl<'a> Next<'a> {
    #[inline]
    pub fn emit(self, row: Row<'a>, task: &mut Task) -> Result<()> {
        match self.target {
            Target::Node(position, side) => {
                let node = &self.nodes[position];
                node.operator.process(row, side, Next { target: node.target, ..self }, task)
            }
            Target::Exit(exit) => task.output.write(exit, &row),
            Target::Nowhere => Ok(()),
        }
    }

    /// For emitting any number of rows: `arena` can be reset between them.
    pub fn using<'b>(self, arena: &'b Arena) -> Next<'b>
    where
        'a: 'b,
    {
        Next { nodes: self.nodes, target: self.target, arena }
    }

    /// Calls `emit` for each entry that `scan` visits, with memory that does not grow from one to the next.
    pub fn for_each_entry(
        self,
        scan: impl FnOnce(Visitor) -> freshet_state::Result<()>,
        mut emit: impl FnMut(&[u8], &[u8], Next) -> Result<()>,
    ) -> Result<()> {
        let (mut arena, mut outcome) = (Arena::new(), Ok(()));
        scan(&mut |key, value| {
            arena.reset();
            outcome = emit(key, value, self.using(&arena));
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome
    }
}

pub(crate) fn compile_all(expressions: &[Expr], columns: &[Field]) -> freshet_sql::Result<Vec<Compiled>> {
    expressions.iter().map(|expr| freshet_expr::compile(expr, columns)).collect()
}
