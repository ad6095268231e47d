//! Gives a board's rows their ranks, which under `RANK` and `DENSE_RANK` rows that tie share.

use std::ops::ControlFlow;

use freshet_plan::Ties;
use freshet_types::codec::Corrupt;
use freshet_types::{Arena, ArenaVec, Timestamp};

use super::{Board, Entry, TopN};
use crate::operator::Next;
use crate::paging::Entries;
use crate::row::Timed;
use crate::{Result, Stop, Task};

/// One row can move every row after its own.
const MAX_RANKED_ROWS: usize = 10_000;

#[derive(Clone, Copy)]
pub(super) struct Ranked<'a> {
    /// From 0.
    pub position: usize,
    pub rank: usize,
    pub row: &'a [u8],
}

impl<'a> Ranked<'a> {
    /// All but its time.
    pub fn content(self) -> Result<(usize, &'a [u8]), Corrupt> {
        Ok((self.rank, Timed::values_of(self.row)?))
    }
}

/// Takes a board's entries in their order, up to the first that has no rank.
pub(super) struct Ranker<'a> {
    ties: Option<Ties>,
    limit: usize,
    /// What the last entry is sorted by.
    sorted_by: &'a [u8],
    rows: ArenaVec<'a, Ranked<'a>>,
    arena: &'a Arena,
}

impl<'a> Ranker<'a> {
    pub fn new(top: &TopN, arena: &'a Arena) -> Ranker<'a> {
        Ranker { ties: top.ties, limit: top.limit, sorted_by: &[], rows: ArenaVec::new_in(arena), arena }
    }

    pub fn take(&mut self, key: &[u8], row: &[u8]) -> ControlFlow<()> {
        let (position, sorted_by) = (self.rows.len(), &key[..key.len().saturating_sub(size_of::<i64>())]);
        let rank = match (self.ties, self.rows.last()) {
            (Some(_), Some(last)) if sorted_by == self.sorted_by => last.rank,
            (Some(Ties::DenseRank), Some(last)) => last.rank + 1,
            _ => position + 1,
        };
        if rank > self.limit {
            return ControlFlow::Break(());
        }
        self.sorted_by = self.arena.alloc_slice_copy(sorted_by);
        self.rows.push(Ranked { position, rank, row: self.arena.alloc_slice_copy(row) });
        if position < MAX_RANKED_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    pub fn finish(self) -> &'a [Ranked<'a>] {
        self.rows.into_bump_slice()
    }
}

impl TopN {
    /// As [`TopN::replace`]. Any number of rows may gain or lose a rank, so all are compared.
    pub(super) fn replace_among_ties<'a>(
        &self,
        board: Board<'a>,
        old: Option<&[u8]>,
        new: Option<Entry>,
        time: Timestamp,
        next: Next<'a>,
        task: &mut Task,
    ) -> Result<()> {
        let before = self.ranked(board, next.arena, task)?;
        let mut group = task.state.ordered(self.boards).group(board.prefix);
        old.into_iter().for_each(|key| group.delete(key));
        new.into_iter().for_each(|(key, row)| group.put(key, row));
        let after = self.ranked(board, next.arena, task)?;
        if after.len() > MAX_RANKED_ROWS {
            let message = format!(
                "with their ties, more than {MAX_RANKED_ROWS} rows of one group have a rank: add to the ORDER BY, or use ROW_NUMBER()"
            );
            return Err(Stop::Failed(message.into()));
        }
        if self.table.is_none() {
            for (pushed_out, _) in
                &Entries::all(self.boards, board.prefix).first(usize::MAX, next.arena, task)?[after.len()..]
            {
                task.state.ordered(self.boards).group(board.prefix).delete(pushed_out);
            }
        }
        let shown = if self.lifetime.waits_for_close() { 0 } else { before.len().max(after.len()) };
        (0..shown).try_for_each(|at| {
            self.emit_if_changed(board, before.get(at).copied(), after.get(at).copied(), time, next, task)
        })
    }
}
