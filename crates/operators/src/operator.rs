//! The trait that every operator implements, and its way to the next one.

use std::ops::ControlFlow;

use freshet_expr::Compiled;
use freshet_plan::Lookup;
use freshet_sql::Expr;
use freshet_state::Visitor;
use freshet_types::codec::{Corrupt, read_array};
use freshet_types::{Arena, Field, Timestamp};

use crate::backlog::Job;
use crate::{Imported, Result, Row, Screen, Task, Waiting};

pub(crate) trait Operator: Send + Sync {
    fn process<'a>(&'a self, row: Row<'a>, side: Side, next: Next<'a>, task: &mut Task) -> Result<()>;

    /// Goes on from the `cursor` that it gave to [`Next::put_off`].
    fn resume<'a>(
        &'a self,
        _row: Row<'a>,
        _side: Side,
        _cursor: &[u8],
        _next: Next<'a>,
        _task: &mut Task,
    ) -> Result<()> {
        Err(Corrupt.into())
    }

    fn screen(&self) -> Option<Screen<'_>> {
        None
    }

    /// Emits what is due now that the task's horizon has moved.
    fn advance(&self, _next: Next, _task: &mut Task) -> Result<()> {
        Ok(())
    }

    /// Input has gone quiet: emits what is waiting for a stream time of `until` or less.
    fn close_until(&self, _until: Timestamp, _next: Next, _task: &mut Task) -> Result<()> {
        Ok(())
    }

    /// The input of a pull query has ended on this `side`. Once all have, it emits what it holds, and says so in turn.
    fn finish(&self, _side: Side, next: Next, task: &mut Task) -> Result<()> {
        until_enough(self.close_until(Timestamp::MAX, next, task))?;
        next.finish(task)
    }

    /// Its stream time, and the one at which it next emits something that it holds back.
    fn waiting(&self, _task: &mut Task) -> Result<Option<Waiting>> {
        Ok(None)
    }

    /// Emits what is due on the wall clock, and says when more will be.
    fn tick(&self, _wall_clock: Timestamp, _next: Next, _task: &mut Task) -> Result<Option<Timestamp>> {
        Ok(None)
    }

    /// Deletes up to `limit` expired entries from each of its stores.
    fn purge(&self, _limit: usize, _task: &mut Task) -> Result<()> {
        Ok(())
    }

    /// Takes state that another engine has built. Only what ksqlDB has too can.
    fn import<'a>(&'a self, imported: Imported<'a>, _next: Next<'a>, _task: &mut Task) -> Result<()> {
        Err(imported.does_not_fit())
    }

    /// If it holds a table whose windows it closes: those that end at this time or before can no longer change.
    fn closed_until(&self, _task: &mut Task) -> Option<Timestamp> {
        None
    }

    /// If it holds a table, emits its committed rows: those that `lookup` asks for, and perhaps more.
    fn emit_stored(&self, _lookup: &Lookup, _next: Next, _task: &mut Task) -> Result<()> {
        Ok(())
    }
}

/// Whether a later operator reads [`Row::previous`], which costs a second result for each row.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Previous {
    Needed,
    Unused,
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

    /// The left and the right, from this side's and the other's.
    #[inline]
    pub fn arrange<T>(self, own: T, other: T) -> [T; 2] {
        if self == Side::Left { [own, other] } else { [other, own] }
    }
}

pub(crate) struct Node {
    pub operator: Box<dyn Operator>,
    pub target: Target,
    pub step: u32,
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
    /// The step that the rows are counted for.
    pub step: u32,
    pub arena: &'a Arena,
    /// The rows are stored ones that a pull query asks for, and no changes.
    pub is_pull: bool,
}

impl<'a> Next<'a> {
    #[inline]
    pub fn emit(self, row: Row<'a>, task: &mut Task) -> Result<()> {
        if let Some(count) = task.buffers.rows.get_mut(self.step as usize) {
            *count += 1;
        }
        self.pass_on(row, task)
    }

    /// As [`Next::emit`], for a row that has been counted.
    #[inline]
    pub fn pass_on(self, row: Row<'a>, task: &mut Task) -> Result<()> {
        match self.target {
            Target::Node(..) if task.is_suspended() => self.put_off(Job::Emit(row), task),
            Target::Node(position, side) => {
                let node = &self.nodes[position];
                node.operator.process(row, side, Next { target: node.target, step: node.step, ..self }, task)
            }
            Target::Exit(exit) => task.output.write(exit, &row),
            Target::Nowhere => Ok(()),
        }
    }

    /// Tells the next operator that no more rows will come.
    pub fn finish(self, task: &mut Task) -> Result<()> {
        let Target::Node(position, side) = self.target else { return Ok(()) };
        let node = &self.nodes[position];
        node.operator.finish(side, Next { target: node.target, step: node.step, ..self }, task)
    }

    /// Where the rows of `step` go, which this one's lead to.
    pub fn after(mut self, step: u32) -> Next<'a> {
        while let Target::Node(position, _) = self.target
            && self.step != step
        {
            (self.target, self.step) = (self.nodes[position].target, self.nodes[position].step);
        }
        self
    }

    /// Leaves `job` to the operator whose rows go here, and suspends the task.
    #[cold]
    pub fn put_off(self, job: Job, task: &mut Task) -> Result<()> {
        task.buffers.put_off.push((self.step, job.to_bytes()));
        Ok(())
    }

    /// Runs `each` on `items` while the task has room, and at least once. Then it puts off the rest of `row`, with
    /// the number that `cursor` gives for the next item: see [`numeric_cursor`].
    #[inline]
    pub fn fan_out<T>(
        self,
        row: Row<'a>,
        items: impl Iterator<Item = T>,
        cursor: impl Fn(&T) -> i64,
        task: &mut Task,
        mut each: impl FnMut(T, &mut Task) -> Result<()>,
    ) -> Result<()> {
        for (done, item) in items.enumerate() {
            if done > 0 && !task.has_room() {
                return self.put_off(Job::Resume(row, Side::Left, &cursor(&item).to_be_bytes()), task);
            }
            each(item, task)?;
        }
        Ok(())
    }

    /// For a branch, whose exits follow one another, as its write steps follow it.
    #[inline]
    pub fn branch(self, number: usize) -> Next<'a> {
        let target = if let Target::Exit(first) = self.target { Target::Exit(first + number) } else { self.target };
        Next { target, step: self.step + 1 + number as u32, ..self }
    }

    /// For emitting any number of rows: `arena` can be reset between them.
    pub fn using<'b>(self, arena: &'b Arena) -> Next<'b>
    where
        'a: 'b,
    {
        Next { nodes: self.nodes, target: self.target, step: self.step, arena, is_pull: self.is_pull }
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

/// A step that wants no more rows only ends the loop that feeds it.
pub(crate) fn until_enough(outcome: Result<()>) -> Result<()> {
    if matches!(outcome, Err(crate::Stop::Enough)) { Ok(()) } else { outcome }
}

/// What [`Next::fan_out`] has put off at.
pub(crate) fn numeric_cursor(mut cursor: &[u8]) -> Result<i64, Corrupt> {
    read_array(&mut cursor).map(i64::from_be_bytes)
}

pub(crate) fn compile_all(expressions: &[Expr], columns: &[Field]) -> freshet_sql::Result<Vec<Compiled>> {
    expressions.iter().map(|expr| freshet_expr::compile(expr, columns)).collect()
}
