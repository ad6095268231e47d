//! `QUALIFY ROW_NUMBER() OVER (...) <= n`: the first rows of each key, as a table of ranks.

mod lifetime;
mod pull;
mod ties;

use std::ops::ControlFlow;

use freshet_expr::{Compiled, compile};
use freshet_plan::{Lookup, Ranking, Shape, Ties};
use freshet_state::{KeyedId, OrderedId, RegisterId};
use freshet_types::codec::Corrupt;
use freshet_types::key_codec::{read_i64, read_key, write_i64, write_key, write_sorted};
use freshet_types::{Arena, ArenaVec, Timestamp, Value, Window};

use self::lifetime::{Admission, Lifetime};
use self::ties::{Ranked, Ranker};
use crate::backlog::Job;
use crate::operator::{Next, Operator, Side, compile_all};
use crate::paging::Entries;
use crate::row::{Timed, joined};
use crate::step_state::StepState;
use crate::{Notice, Result, Row, Task, Waiting};

/// A row's key in its board, and the row with its time.
type Entry<'a> = (&'a [u8], &'a [u8]);

pub(crate) struct TopN {
    order: Vec<(Compiled, bool)>,
    limit: usize,
    ties: Option<Ties>,
    /// The number of columns in a board's key.
    key_width: usize,
    is_keyed_by_rank: bool,
    /// A group for each board, sorted by `order` and then by arrival. Of a stream it holds only the first `limit` rows;
    /// of a table all, since any may move up.
    boards: OrderedId,
    arrivals: RegisterId,
    table: Option<TableRows>,
    lifetime: Lifetime,
}

/// Finds the entry of a table's row again.
struct TableRows {
    identity: Vec<Compiled>,
    /// Keyed by the board and the row's identity.
    entries: KeyedId,
}

/// The rows that are ranked together: those of one key, in one window if there are windows.
#[derive(Clone, Copy)]
struct Board<'a> {
    key: &'a [Value<'a>],
    window: Option<Window>,
    prefix: &'a [u8],
}

impl TopN {
    pub fn new(ranking: &Ranking, input: &Shape, output: &Shape, state: &mut StepState) -> freshet_sql::Result<TopN> {
        let order = ranking.order.iter().map(|(expr, descends)| Ok((compile(expr, &input.columns)?, *descends)));
        let identity = ranking.identity.as_ref().map(|identity| compile_all(identity, &input.columns)).transpose()?;
        Ok(TopN {
            order: order.collect::<freshet_sql::Result<_>>()?,
            limit: ranking.limit,
            ties: ranking.ties,
            key_width: input.key.len(),
            is_keyed_by_rank: output.key.len() > input.key.len(),
            boards: state.ordered("boards"),
            arrivals: state.register("arrivals"),
            table: identity.map(|identity| TableRows { identity, entries: state.keyed("entries") }),
            lifetime: Lifetime::new(ranking.lifetime, state),
        })
    }

    /// A row keeps its place among equals for as long as what it is sorted by stays the same.
    fn entry_of<'a>(
        &'a self,
        time: Timestamp,
        values: &[Value<'a>],
        old: Option<&'a [u8]>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Entry<'a> {
        let sorted_by =
            &*arena.alloc_slice_fill_iter(self.order.iter().map(|(expr, _)| task.eval(expr, values, arena)));
        task.buffers.key.clear();
        for (value, (_, descends)) in sorted_by.iter().zip(&self.order) {
            write_sorted(value, *descends, &mut task.buffers.key);
        }
        let key = old.filter(|old| old.starts_with(&task.buffers.key)).unwrap_or_else(|| {
            let arrival = task.next_number(self.arrivals);
            write_i64(arrival, &mut task.buffers.key);
            arena.alloc_slice_copy(&task.buffers.key)
        });
        (key, arena.alloc_slice_copy(Timed::write(time, values, &mut task.buffers.value)))
    }

    /// How many entries come before `first_changed`, and the next ones up to the first that has no rank.
    fn affected<'a>(
        &self,
        board: Board,
        first_changed: &[u8],
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<(usize, &'a [Entry<'a>])> {
        let (mut unaffected, mut affected) = (0, ArenaVec::new_in(arena));
        task.state.ordered(self.boards).group(board.prefix).scan(b"", b"", &mut |key, value| {
            match affected.is_empty() && key < first_changed {
                true => unaffected += 1,
                false => affected.push((&*arena.alloc_slice_copy(key), &*arena.alloc_slice_copy(value))),
            }
            let is_enough = unaffected == self.limit || unaffected + affected.len() > self.limit;
            if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok((unaffected, affected.into_bump_slice()))
    }

    /// Takes `old` from the board and adds `new`, and emits the ranks whose row is then another.
    fn replace<'a>(
        &self,
        board: Board<'a>,
        old: Option<&'a [u8]>,
        new: Option<Entry<'a>>,
        time: Timestamp,
        next: Next<'a>,
        task: &mut Task,
    ) -> Result<()> {
        let (arena, new_key) = (next.arena, new.map(|(key, _)| key));
        let Some(first_changed) = old.into_iter().chain(new_key).min() else { return Ok(()) };
        if self.ties.is_some() {
            return self.replace_among_ties(board, old, new, time, next, task);
        }
        let (unaffected, before) = self.affected(board, first_changed, arena, task)?;
        let ranks_left = self.limit - unaffected;
        if ranks_left == 0 && self.table.is_none() {
            return Ok(());
        }
        let mut after = ArenaVec::with_capacity_in(before.len() + 1, arena);
        after.extend(before.iter().filter(|(key, _)| Some(*key) != old));
        let mut group = task.state.ordered(self.boards).group(board.prefix);
        old.filter(|_| old != new_key).into_iter().for_each(|key| group.delete(key));
        if let Some((key, value)) = new {
            after.insert(after.partition_point(|&(other, _): &Entry| other < key), (key, value));
            if old == new_key { group.put(key, value) } else { group.insert(key, value) }
        }
        if let Some((pushed_out, _)) = after.get(ranks_left).filter(|_| self.table.is_none()) {
            group.delete(pushed_out);
        }

        let shown = if self.lifetime.waits_for_close() { 0 } else { ranks_left.min(before.len().max(after.len())) };
        for position in 0..shown {
            let [before, after] = [before, &after].map(|entries| entries.get(position).map(|&(_, value)| value));
            let ranked = |row| Ranked { position: unaffected + position, rank: unaffected + position + 1, row };
            self.emit_if_changed(board, before.map(ranked), after.map(ranked), time, next, task)?;
        }
        Ok(())
    }

    /// `before` and `after` are at one position.
    fn emit_if_changed<'a>(
        &self,
        board: Board<'a>,
        before: Option<Ranked>,
        after: Option<Ranked>,
        time: Timestamp,
        next: Next<'a>,
        task: &mut Task,
    ) -> Result<()> {
        if before.map(Ranked::content).transpose()? == after.map(Ranked::content).transpose()? {
            return Ok(());
        }
        next.emit(Row { time, ..self.rank_row(board, before, after, next.arena)? }, task)
    }

    /// The change of one position from one stored row to another, with the time of the latter.
    fn rank_row<'a>(
        &self,
        board: Board<'a>,
        before: Option<Ranked>,
        after: Option<Ranked>,
        arena: &'a Arena,
    ) -> Result<Row<'a>> {
        let place = Value::BigInt(before.or(after).map_or(0, |ranked| ranked.position as i64 + 1));
        let read = |ranked: Ranked| {
            let (stored, numbers) = (Timed::read(ranked.row, arena)?, [place, Value::BigInt(ranked.rank as i64)]);
            Ok::<_, Corrupt>((
                stored.time,
                joined(stored.values, &numbers[..1 + usize::from(self.ties.is_some())], arena),
            ))
        };
        let (before, after) = (before.map(read).transpose()?, after.map(read).transpose()?);
        Ok(Row {
            key: Some(if self.is_keyed_by_rank { joined(board.key, &[place], arena) } else { board.key }),
            window: board.window,
            time: after.map_or(Timestamp(0), |(time, _)| time),
            values: after.map(|(_, values)| values),
            previous: before.map(|(_, values)| values),
        })
    }

    /// The rows that have a rank.
    fn ranked<'a>(&self, board: Board, arena: &'a Arena, task: &mut Task) -> Result<&'a [Ranked<'a>]> {
        let mut ranker = Ranker::new(self, arena);
        task.state.ordered(self.boards).group(board.prefix).scan(b"", b"", &mut |key, row| ranker.take(key, row))?;
        Ok(ranker.finish())
    }

    /// Deletes up to `limit` of its rows, and returns their number.
    fn forget(&self, board: Board, limit: usize, arena: &Arena, task: &mut Task) -> Result<usize> {
        let rows = Entries::all(self.boards, board.prefix).first(limit, arena, task)?;
        for (key, stored) in &*rows {
            task.state.ordered(self.boards).group(board.prefix).delete(key);
            if let Some(table) = &self.table {
                let key = table.key_of(board.prefix, Timed::read(stored, arena)?.values, arena, task);
                task.state.keyed(table.entries).put(key, None);
            }
        }
        Ok(rows.len())
    }

    /// The board that `stored_key` begins with.
    fn read_board<'a>(&self, stored_key: &'a [u8], arena: &'a Arena) -> Result<Board<'a>, Corrupt> {
        let rest = &mut &*stored_key;
        let key = read_key(rest, arena)?;
        let mut time = || read_i64(rest).map(Timestamp);
        let window = if self.lifetime.is_windowed() { Some(Window { start: time()?, end: time()? }) } else { None };
        Ok(Board { key, window, prefix: &stored_key[..stored_key.len() - rest.len()] })
    }
}

impl TableRows {
    fn key_of<'a>(&'a self, board: &[u8], values: &[Value<'a>], arena: &'a Arena, task: &mut Task) -> &'a [u8] {
        let identity = task.eval_all(&self.identity, values, arena);
        joined(board, task.key_bytes(identity, arena), arena)
    }
}

impl Operator for TopN {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(key), Some(known_by), arena) = (row.key, row.values.or(row.previous), next.arena) else {
            return Ok(());
        };
        task.buffers.key.clear();
        write_key(key, &mut task.buffers.key);
        row.window
            .iter()
            .flat_map(|window| [window.start, window.end])
            .for_each(|time| write_i64(time.0, &mut task.buffers.key));
        let board = Board { key, window: row.window, prefix: arena.alloc_slice_copy(&task.buffers.key) };
        match self.admit(board, row.time, next, task)? {
            Admission::Open => {}
            Admission::Closed => return task.drop_row(Notice::Late),
            Admission::Later => return next.put_off(Job::Process(row, Side::Left), task),
        }
        let (mut old, mut listing) = (None, None);
        if let Some(table) = &self.table {
            let key = table.key_of(board.prefix, known_by, arena, task);
            let slot = task.state.keyed(table.entries).load(key)?;
            old = task.state.keyed(table.entries).value(slot).map(|entry| &*arena.alloc_slice_copy(entry));
            listing = Some((table.entries, slot));
        }
        let new = row.values.map(|values| self.entry_of(row.time, values, old, arena, task));
        if let Some((entries, slot)) = listing.filter(|_| old != new.map(|(key, _)| key)) {
            task.state.keyed(entries).set(slot, new.map(|(key, _)| key));
        }
        self.replace(board, old, new, row.time, next, task)?;
        self.advance(next, task)
    }

    fn advance(&self, next: Next, task: &mut Task) -> Result<()> {
        self.end_due_boards(next, task)
    }

    fn close_until(&self, until: Timestamp, next: Next, task: &mut Task) -> Result<()> {
        self.close_quiet_windows(until, next, task)
    }

    fn waiting(&self, task: &mut Task) -> Result<Option<Waiting>> {
        self.waiting_windows(task)
    }

    fn purge(&self, limit: usize, task: &mut Task) -> Result<()> {
        self.forget_old_windows(limit, task)
    }

    fn closed_until(&self, task: &mut Task) -> Option<Timestamp> {
        self.lifetime.closed_until(task)
    }

    fn emit_stored(&self, lookup: &Lookup, next: Next, task: &mut Task) -> Result<()> {
        self.emit_stored_ranks(lookup, next, task)
    }
}
