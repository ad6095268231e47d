//! Reads committed ranks for a pull query.

use std::ops::ControlFlow;

use freshet_plan::{Keys, Lookup};
use freshet_state::{Scan, after_prefix};
use freshet_types::Arena;
use freshet_types::key_codec::{read_key, write_key};

use super::{Ranker, TopN};
use crate::operator::Next;
use crate::{Result, Task};

impl TopN {
    /// Reads the first rows of one board after another, and seeks past the rest.
    pub(super) fn emit_stored_ranks(&self, lookup: &Lookup, next: Next, task: &mut Task) -> Result<()> {
        let (entries, mut arena) = (task.state.keyspace().ordered(self.boards), Arena::new());
        let ((mut from, until), ends) =
            (self.boards_of(&lookup.keys, next.arena)?, lookup.ends_from(self.oldest_kept(task)));
        loop {
            arena.reset();
            let (mut board, mut ranker) = (None, Ranker::new(self, &arena));
            entries.scan(&from, &until, &mut |key, value| {
                let board = board.get_or_insert_with(|| self.read_board(arena.alloc_slice_copy(key), &arena));
                if board.as_ref().is_ok_and(|board| key.starts_with(board.prefix)) {
                    ranker.take(key, value)
                } else {
                    ControlFlow::Break(())
                }
            })?;
            let Some(board) = board.transpose()? else { return Ok(()) };
            for &ranked in
                ranker.finish().iter().filter(|_| board.window.is_none_or(|window| ends.contains(&window.end)))
            {
                let row = self.rank_row(board, None, Some(ranked), &arena)?;
                if lookup.keys.contains(task.key_bytes(row.key.unwrap_or_default(), &arena)) {
                    next.using(&arena).emit(row, task)?;
                }
            }
            from = after_prefix(board.prefix);
        }
    }

    /// The stored keys of the boards that may hold `keys`, which can end in a rank.
    fn boards_of(&self, keys: &Keys, arena: &Arena) -> Result<(Vec<u8>, Vec<u8>)> {
        let (Keys::One(from) | Keys::Range { from, .. }) = keys;
        let until = if let Keys::Range { until, .. } = keys { until.clone() } else { after_prefix(from) };
        // A lower bound is some whole values. When the last is a rank, the key names one board.
        let is_closed = matches!(keys, Keys::One(_));
        let closed = [&from[..], if is_closed { &[] } else { &[0] }].concat();
        let values = read_key(&mut &closed[..], arena)?;
        if values.len() <= self.key_width {
            // A board's key ends where the rank would begin, and that end sorts first.
            return Ok((from.clone(), until));
        }
        let mut board = Vec::new();
        write_key(&values[..self.key_width], &mut board);
        Ok((board.clone(), after_prefix(&board)))
    }
}
