//! A pull query's aggregation. When the groups outgrow memory their states go to a sorter, and are merged at the end.

use std::cell::Cell;
use std::collections::HashMap;

use freshet_expr::{Aggregate, Compiled, EvalError, compile, compile_aggregate_with};
use freshet_operators::Stop;
use freshet_plan::Summary;
use freshet_sql::Expr;
use freshet_types::{Arena, ArenaVec, Field, Value, codec, key_codec};

use super::sorter::{MEMORY_BYTES, Sorter};
use crate::{Cause, Result, Services, Skips};

const GROUP_OVERHEAD: usize = 96;
/// Only collecting functions come near it, and each row that they add copies all that they hold.
const MAX_STATE_BYTES: usize = 256 << 10;

pub(super) struct Groups<'a> {
    formulas: Formulas,
    /// By key, the state of each function.
    open: HashMap<Box<[u8]>, Vec<u8>>,
    open_bytes: usize,
    closed: Sorter<'a>,
    arrivals: i64,
    key: Vec<u8>,
    arena: Arena,
}

struct Formulas {
    key: Vec<Compiled>,
    functions: Vec<Aggregate>,
    having: Option<Compiled>,
    results: Vec<Compiled>,
}

impl<'a> Groups<'a> {
    /// `columns` are those of the rows that will be added.
    pub fn new(summary: &Summary, columns: &[Field], services: &'a Services) -> Result<Groups<'a>> {
        let all = |list: &[Expr], columns| list.iter().map(|expr| compile(expr, columns)).collect::<Result<_, _>>();
        let functions = summary.calls.iter().map(|call| compile_aggregate_with(call, columns, summary.options));
        let formulas = Formulas {
            key: all(&summary.key, columns)?,
            functions: functions.collect::<Result<_, _>>()?,
            having: summary.having.as_ref().map(|having| compile(having, &summary.group_columns)).transpose()?,
            results: all(&summary.results, &summary.group_columns)?,
        };
        let (mut open, mut key) = (HashMap::new(), Vec::new());
        // With no GROUP BY there is one group, even of no rows.
        if summary.key.is_empty() {
            key_codec::write_key(&[], &mut key);
            open.insert(key[..].into(), formulas.initial_states());
        }
        let closed = Sorter::new(services, None);
        Ok(Groups { formulas, open, open_bytes: 0, closed, arrivals: 0, key, arena: Arena::new() })
    }

    pub fn add(&mut self, values: &[Value], skips: &mut Skips) -> Result<(), Stop> {
        self.arena.reset();
        let Groups { formulas, open, open_bytes, key, arena, arrivals, .. } = self;
        key.clear();
        key_codec::write_key(evaluate(&formulas.key, values, arena, skips), key);
        let stored = match open.get_mut(&key[..]) {
            Some(stored) => stored,
            None => {
                *open_bytes += key.len() + GROUP_OVERHEAD;
                open.entry(key[..].into()).or_insert(formulas.initial_states())
            }
        };
        *arrivals += 1;
        let states = codec::read_row(&mut &*arena.alloc_slice_copy(stored), arena)?;
        for (function, state) in formulas.functions.iter().zip(&mut *states) {
            *state = function.add(*state, evaluate(function.arguments(), values, arena, skips), *arrivals, arena)?;
        }
        let capacity = stored.capacity();
        store(states, stored)?;
        *open_bytes += stored.capacity() - capacity;
        if *open_bytes > MEMORY_BYTES { self.close_all() } else { Ok(()) }
    }

    /// Visits the result of each group that `HAVING` accepts, in order of key.
    pub fn drain(mut self, skips: &mut Skips, mut visit: impl FnMut(&[Value]) -> Result<(), Stop>) -> Result<(), Stop> {
        self.close_all()?;
        let Groups { formulas, closed, mut arena, .. } = self;
        let (mut key, mut states) = (Vec::new(), Vec::new());
        closed.drain(|next_key, next_states| {
            arena.reset();
            if next_key == key {
                return formulas.merge(&mut states, next_states, &arena);
            }
            formulas.emit(&key, &states, &arena, skips, &mut visit)?;
            next_key.clone_into(&mut key);
            next_states.clone_into(&mut states);
            Ok(())
        })?;
        formulas.emit(&key, &states, &arena, skips, &mut visit)
    }

    fn close_all(&mut self) -> Result<(), Stop> {
        self.open_bytes = 0;
        self.open.drain().try_for_each(|(key, states)| self.closed.add(&key, |out| out.extend(states)))
    }
}

impl Formulas {
    fn initial_states(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let states: Vec<Value> = self.functions.iter().map(Aggregate::initial).collect();
        codec::write_row(&states, &mut bytes);
        bytes
    }

    fn merge<'a>(&'a self, earlier: &mut Vec<u8>, mut later: &'a [u8], arena: &'a Arena) -> Result<(), Stop> {
        let states = codec::read_row(&mut &*arena.alloc_slice_copy(earlier), arena)?;
        let others = codec::read_row(&mut later, arena)?;
        for ((function, state), other) in self.functions.iter().zip(&mut *states).zip(others) {
            *state = function.merge(*state, *other, arena)?;
        }
        store(states, earlier)
    }

    /// An empty `key` stands for no group.
    fn emit<'a>(
        &'a self,
        mut key: &'a [u8],
        mut states: &'a [u8],
        arena: &'a Arena,
        skips: &mut Skips,
        visit: &mut impl FnMut(&[Value]) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        if key.is_empty() {
            return Ok(());
        }
        let mut group = ArenaVec::from_iter_in(key_codec::read_key(&mut key, arena)?.iter().copied(), arena);
        let states = self.functions.iter().zip(codec::read_row(&mut states, arena)?);
        group.extend(states.map(|(function, state)| or_null(function.result(*state, arena), skips)));
        match self.having.as_ref().map(|having| compute(having, &group, arena, skips)) {
            None | Some(Value::Boolean(true)) => visit(evaluate(&self.results, &group, arena, skips)),
            _ => Ok(()),
        }
    }
}

fn evaluate<'a>(all: &'a [Compiled], values: &[Value<'a>], arena: &'a Arena, skips: &mut Skips) -> &'a [Value<'a>] {
    arena.alloc_slice_fill_iter(all.iter().map(|expr| compute(expr, values, arena, skips)))
}

fn compute<'a>(expr: &'a Compiled, values: &[Value<'a>], arena: &'a Arena, skips: &mut Skips) -> Value<'a> {
    let failed_part = Cell::new(None);
    let value = or_null(expr.eval_noting(values, arena, &failed_part), skips);
    failed_part.into_inner().map(Err).into_iter().for_each(|failed| _ = or_null(failed, skips));
    value
}

/// As in any query, an expression that fails gives NULL, and is counted.
#[inline]
fn or_null<'a>(computed: Result<Value<'a>, EvalError>, skips: &mut Skips) -> Value<'a> {
    computed.inspect_err(|error| skips.add(Cause::ExpressionFailed, 1, error)).unwrap_or_default()
}

fn store(states: &[Value], out: &mut Vec<u8>) -> Result<(), Stop> {
    out.clear();
    codec::write_row(states, out);
    if out.len() > MAX_STATE_BYTES {
        let message = format!("one group has collected more than {} KiB: select fewer rows", MAX_STATE_BYTES >> 10);
        return Err(Stop::Failed(message.into()));
    }
    Ok(())
}
