//! Joins each row of a table with the row of another that it refers to.
//!
//! ```text
//! left ─▶ Subscribe ═(by foreign key)═▶ Join ═(by left key)═▶ Resolve
//!                                right ─▶
//! ```
//!
//! When a left row's foreign key changes, results for its old and new value come from different partitions, in any
//! order. So each change of a left row has a version, and `Resolve` drops a result that is older than one it has seen.

use freshet_expr::Compiled;
use freshet_state::{KeyedId, OrderedId, RegisterId};
use freshet_types::codec::{Corrupt, read_row, write_row};
use freshet_types::{Arena, Value};

use super::{JoinShape, Values, can_match};
use crate::backlog::Job;
use crate::operator::{Next, Operator, Side};
use crate::paging::Entries;
use crate::row::Timed;
use crate::{Notice, Result, Row, Task};

/// What `Subscribe` tells `Join` about one left row. It travels, and is stored, as a row's values.
#[derive(Clone, Copy)]
struct Subscription<'a> {
    left_key: &'a [Value<'a>],
    /// `None` withdraws the subscription and asks for no result.
    version: Option<i64>,
    /// `None` when the row is deleted.
    left: Values<'a>,
    /// The key had a row before, which may have had a result.
    replaces: bool,
}

impl<'a> Subscription<'a> {
    fn to_values(self, arena: &'a Arena) -> &'a [Value<'a>] {
        let version = self.version.map_or(Value::Null, Value::BigInt);
        arena.alloc([Value::Struct(self.left_key), version, nested(self.left), Value::Boolean(self.replaces)])
    }

    fn from_values(values: Values<'a>) -> Result<Subscription<'a>, Corrupt> {
        let Some(&[Value::Struct(left_key), version, left, Value::Boolean(replaces)]) = values else {
            return Err(Corrupt);
        };
        let version = if let Value::BigInt(version) = version { Some(version) } else { None };
        Ok(Subscription { left_key, version, left: unnested(left), replaces })
    }
}

fn nested(values: Values) -> Value {
    values.map_or(Value::Null, Value::Struct)
}

fn unnested(value: Value) -> Values {
    if let Value::Struct(values) = value { Some(values) } else { None }
}

pub(crate) struct Subscribe {
    pub foreign_key: Vec<Compiled>,
    /// The present foreign key of each left row.
    pub references: KeyedId,
    pub versions: RegisterId,
}

impl Operator for Subscribe {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(left_key), arena) = (row.present_key(), next.arena) else { return task.drop_row(Notice::NullKey) };
        let new = row.values.map(|values| task.eval_all(&self.foreign_key, values, arena));
        let key_bytes = task.key_bytes(left_key, arena);
        let (slot, old) = task.load(self.references, key_bytes, arena)?;
        let old = old.map(|stored| &*stored.values);
        if old != new {
            task.save(self.references, slot, row.time, new);
        }
        let version = Some(task.next_number(self.versions));
        let subscription = Subscription { left_key, version, left: row.values, replaces: old.is_some() };
        let mut send = |key, subscription: Subscription<'a>| {
            next.emit(Row::new(key, row.time, Some(subscription.to_values(arena))), task)
        };
        if old.is_some() && new.is_some() && old != new {
            send(old, Subscription { version: None, left: None, ..subscription })?;
        }
        new.or(old).map_or(Ok(()), |foreign_key| send(Some(foreign_key), subscription))
    }
}

pub(crate) struct Join {
    pub shape: JoinShape,
    pub right_rows: KeyedId,
    /// A group for each foreign key, by the left key.
    pub subscriptions: OrderedId,
}

impl Join {
    fn on_subscription<'a>(&'a self, row: Row<'a>, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (subscription, arena) = (Subscription::from_values(row.values)?, next.arena);
        let mut right = None;
        if let Some(foreign_key) = row.key.filter(|_| can_match(row.key)) {
            let foreign_key = task.key_bytes(foreign_key, arena);
            let left_key = task.key_bytes(subscription.left_key, arena);
            if subscription.left.is_some() {
                task.buffers.value.clear();
                write_row(row.values.unwrap_or_default(), &mut task.buffers.value);
                task.state.ordered(self.subscriptions).group(foreign_key).put(left_key, &task.buffers.value);
                right = task.load(self.right_rows, foreign_key, arena)?.1.map(|stored| &*stored.values);
            } else {
                task.state.ordered(self.subscriptions).group(foreign_key).delete(left_key);
            }
        }
        let has_result = right.is_some() || self.shape.keeps(Side::Left);
        if has_result || subscription.replaces {
            self.answer(subscription, Row { values: right, ..row }, next, task)
        } else {
            Ok(())
        }
    }

    fn on_right_row(&self, row: Row, next: Next, task: &mut Task) -> Result<()> {
        let Some(key) = row.present_key() else { return task.drop_row(Notice::NullKey) };
        let prefix = task.key_bytes(key, next.arena);
        let stored = row.values.map(|values| Timed::write(row.time, values, &mut task.buffers.value));
        task.state.keyed(self.right_rows).put(prefix, stored);
        self.answer_all(row, prefix, b"", next, task)
    }

    /// Gives the `right` row to its subscribers whose keys are `from` or later. `prefix` is its key's bytes.
    fn answer_all(&self, right: Row, prefix: &[u8], from: &[u8], next: Next, task: &mut Task) -> Result<()> {
        let subscribers = Entries { from, ..Entries::all(self.subscriptions, prefix) };
        let rest = subscribers.for_each(next.arena, task, |_, mut stored, arena, task| {
            self.answer(Subscription::from_values(Some(read_row(&mut stored, arena)?))?, right, next.using(arena), task)
        })?;
        rest.map_or(Ok(()), |rest| next.put_off(Job::Resume(right, Side::Right, &rest), task))
    }

    fn answer<'a>(
        &'a self,
        subscription: Subscription<'a>,
        right: Row<'a>,
        next: Next<'a>,
        task: &mut Task,
    ) -> Result<()> {
        let Some(version) = subscription.version else { return Ok(()) };
        let result = self.shape.combine(None, [subscription.left, right.values], next, task);
        let values = next.arena.alloc([Value::BigInt(version), nested(result)]);
        next.emit(Row::new(Some(subscription.left_key), right.time, Some(values)), task)
    }
}

impl Operator for Join {
    fn process<'a>(&'a self, row: Row<'a>, side: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        match side {
            Side::Left => self.on_subscription(row, next, task),
            Side::Right => self.on_right_row(row, next, task),
        }
    }

    fn resume<'a>(&'a self, right: Row<'a>, _: Side, cursor: &[u8], next: Next<'a>, task: &mut Task) -> Result<()> {
        let prefix = task.key_bytes(right.key.ok_or(Corrupt)?, next.arena);
        self.answer_all(right, prefix, cursor, next, task)
    }
}

pub(crate) struct Resolve {
    /// The newest version seen for each left key. A deleted key stays, or a result still on its way could revive it.
    pub versions: KeyedId,
}

impl Operator for Resolve {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(key), Some(&[version, result])) = (row.key, row.values) else { return Err(Corrupt.into()) };
        let key = task.key_bytes(key, next.arena);
        let (slot, newest) = task.load(self.versions, key, next.arena)?;
        match newest.and_then(|stored| stored.values.first().map(|newest| version.compare(newest))) {
            Some(order) if order.is_lt() => return Ok(()),
            Some(order) if order.is_eq() => {}
            _ => task.save(self.versions, slot, row.time, Some(&[version])),
        }
        next.emit(Row { values: unnested(result), ..row }, task)
    }
}
