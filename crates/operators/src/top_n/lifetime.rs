//! When a ranking's boards close, and when they are forgotten.

use freshet_plan::Emit;
use freshet_state::KeyedId;
use freshet_types::{Millis, Timestamp};

use super::{Board, TopN};
use crate::expiry::Expiry;
use crate::operator::Next;
use crate::step_state::StepState;
use crate::stream_time::StreamTime;
use crate::timers::Timers;
use crate::{Result, Row, Task, Waiting};

pub(super) enum Lifetime {
    Endless,
    /// The store has the time of each board's last row.
    Ttl(KeyedId, Expiry),
    Window(Windows),
}

/// Each timer's id is a board's prefix.
pub(super) struct Windows {
    open_for: Millis,
    kept_for: Millis,
    stream_time: StreamTime,
    forgetting: Timers,
    /// For `EMIT FINAL`.
    closing: Option<Timers>,
}

pub(super) enum Admission {
    Open,
    Closed,
    /// Boards that have expired must go first, and the task has no room for them all.
    Later,
}

impl Lifetime {
    pub fn new(planned: freshet_plan::Lifetime, state: &mut StepState) -> Lifetime {
        match planned {
            freshet_plan::Lifetime::Endless => Lifetime::Endless,
            freshet_plan::Lifetime::Ttl(ttl) => {
                let updated = state.keyed("updated");
                Lifetime::Ttl(updated, Expiry::new(updated, ttl, state))
            }
            freshet_plan::Lifetime::Window { open_for, kept_for, emit } => Lifetime::Window(Windows {
                open_for,
                kept_for,
                stream_time: StreamTime::new("time", state),
                forgetting: Timers::new("forgetting", state),
                closing: (emit == Emit::Final).then(|| Timers::new("closing", state)),
            }),
        }
    }

    pub fn is_windowed(&self) -> bool {
        matches!(self, Lifetime::Window(_))
    }

    pub fn closed_until(&self, task: &mut Task) -> Option<Timestamp> {
        let Lifetime::Window(windows) = self else { return None };
        Some(windows.stream_time.now(task) - windows.open_for)
    }

    pub fn waits_for_close(&self) -> bool {
        matches!(self, Lifetime::Window(Windows { closing: Some(_), .. }))
    }
}

impl TopN {
    /// Notes a row at `time` for `board`.
    #[inline]
    pub(super) fn admit(&self, board: Board, time: Timestamp, next: Next, task: &mut Task) -> Result<Admission> {
        match (&self.lifetime, board.window) {
            (Lifetime::Ttl(updated, expiry), _) => {
                expiry.stream_time.observe(time, task);
                self.end_due_boards(next, task)?;
                if task.is_suspended() {
                    return Ok(Admission::Later);
                }
                let (slot, last) = task.load(*updated, board.prefix, next.arena)?;
                if last.is_none() {
                    expiry.watch(board.prefix, time, task);
                }
                task.save(*updated, slot, last.map_or(time, |last| last.time.max(time)), Some(&[]));
            }
            (Lifetime::Window(windows), Some(window)) => {
                if window.end + windows.open_for <= windows.stream_time.observe(time, task) {
                    return self.end_due_boards(next, task).map(|()| Admission::Closed);
                }
                if task.state.ordered(self.boards).group(board.prefix).is_empty()? {
                    windows.forgetting.ensure(window.end + windows.kept_for, board.prefix, task);
                    windows
                        .closing
                        .iter()
                        .for_each(|closing| closing.ensure(window.end + windows.open_for, board.prefix, task));
                }
            }
            _ => {}
        }
        Ok(Admission::Open)
    }

    /// Emits the ranks of windows that have closed, or tombstones for those whose time to live is over.
    #[inline]
    pub(super) fn end_due_boards(&self, next: Next, task: &mut Task) -> Result<()> {
        match &self.lifetime {
            Lifetime::Endless => Ok(()),
            Lifetime::Window(windows) => self.close(windows, windows.stream_time.now(task), next, task).map(drop),
            Lifetime::Ttl(_, expiry) => expiry.remove(next, task, |prefix, expired, arena, task| {
                let board = self.read_board(prefix, arena)?;
                for &ranked in self.ranked(board, arena, task)? {
                    let tombstone = self.rank_row(board, Some(ranked), None, arena)?;
                    next.using(arena).emit(Row { time: expired.time, ..tombstone }, task)?;
                }
                self.forget(board, usize::MAX, arena, task).map(drop)
            }),
        }
    }

    pub(super) fn close_quiet_windows(&self, until: Timestamp, next: Next, task: &mut Task) -> Result<()> {
        let Lifetime::Window(windows) = &self.lifetime else { return Ok(()) };
        self.close(windows, until, next, task).map(|last| windows.stream_time.skip_to(last, task))
    }

    pub(super) fn waiting_windows(&self, task: &mut Task) -> Result<Option<Waiting>> {
        let Lifetime::Window(windows) = &self.lifetime else { return Ok(None) };
        Timers::waiting(windows.closing.as_ref(), windows.stream_time.now(task), task)
    }

    pub(super) fn forget_old_windows(&self, limit: usize, task: &mut Task) -> Result<()> {
        let Lifetime::Window(windows) = &self.lifetime else { return Ok(()) };
        windows.forgetting.fire_some(windows.stream_time.now(task), limit, task, |timer, limit, arena, task| {
            let deleted = self.forget(self.read_board(timer.id, arena)?, limit, arena, task)?;
            if deleted == limit {
                windows.forgetting.ensure(timer.due, timer.id, task);
            }
            Ok(deleted)
        })
    }

    /// Windows that end before this are no longer kept.
    pub(super) fn oldest_kept(&self, task: &mut Task) -> Timestamp {
        let Lifetime::Window(windows) = &self.lifetime else { return Timestamp::MIN };
        windows.stream_time.now(task) - windows.kept_for + Millis(1)
    }

    #[inline]
    fn close(&self, windows: &Windows, until: Timestamp, next: Next, task: &mut Task) -> Result<Option<Timestamp>> {
        let Some(closing) = &windows.closing else { return Ok(None) };
        closing.fire_due(until, next, task, |timer, arena, task| {
            let board = self.read_board(timer.id, arena)?;
            self.ranked(board, arena, task)?
                .iter()
                .try_for_each(|&ranked| next.using(arena).emit(self.rank_row(board, None, Some(ranked), arena)?, task))
        })
    }
}
