//! Joins each row of a table with the row of another that it refers to.
//!
//! ```text
//! left ─▶ Subscribe ═(by foreign key)═▶ Join ═(by left key)═▶ Resolve
//!                                right ─▶
//! ```
//!
//! When a left row's foreign key changes, results for its old and new value come from different partitions, in any
//! order. So each change of a left row has a version, and `Resolve` drops a result that is older than one it has seen.
//!
//! A left key's *life* lasts from its insert to its delete. Each move to another foreign key sends a last message by the
//! old one, and the delete says how many moves there were. So `Resolve` knows when nothing of a life is on its way any
//! more, and forgets the key.

use freshet_expr::Compiled;
use freshet_state::{KeyedId, OrderedId, RegisterId};
use freshet_types::codec::{Corrupt, read_row, write_row};
use freshet_types::{Arena, ArenaVec, Value};

use super::{JoinShape, Values, can_match};
use crate::backlog::Job;
use crate::operator::{Next, Operator, Side};
use crate::paging::Entries;
use crate::row::{Timed, joined};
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
    /// The version that began the row's life. `None` if 0.1.0 stored the row, whose key is then never forgotten.
    life: Option<i64>,
    /// For a delete, how often the row's foreign key has changed in that life.
    moves: Option<i64>,
}

impl<'a> Subscription<'a> {
    fn to_values(self, arena: &'a Arena) -> &'a [Value<'a>] {
        let [version, life, moves] = [self.version, self.life, self.moves].map(optional);
        arena.alloc([
            Value::Struct(self.left_key),
            version,
            nested(self.left),
            Value::Boolean(self.replaces),
            life,
            moves,
        ])
    }

    fn from_values(values: Values<'a>) -> Result<Subscription<'a>, Corrupt> {
        let Some(&[Value::Struct(left_key), version, left, Value::Boolean(replaces), ref rest @ ..]) = values else {
            return Err(Corrupt);
        };
        Ok(Subscription {
            left_key,
            version: number(&[version], 0),
            left: unnested(left),
            replaces,
            life: number(rest, 0),
            moves: number(rest, 1),
        })
    }
}

fn optional(number: Option<i64>) -> Value<'static> {
    number.map_or(Value::Null, Value::BigInt)
}

fn number(values: &[Value], position: usize) -> Option<i64> {
    if let Some(&Value::BigInt(number)) = values.get(position) { Some(number) } else { None }
}

fn nested(values: Values) -> Value {
    values.map_or(Value::Null, Value::Struct)
}

fn unnested(value: Value) -> Values {
    if let Value::Struct(values) = value { Some(values) } else { None }
}

pub(crate) struct Subscribe {
    pub foreign_key: Vec<Compiled>,
    /// The present foreign key of each left row, and then its life and its number of moves.
    pub references: KeyedId,
    pub versions: RegisterId,
}

impl Operator for Subscribe {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(left_key), arena) = (row.present_key(), next.arena) else { return task.drop_row(Notice::NullKey) };
        let new = row.values.map(|values| task.eval_all(&self.foreign_key, values, arena));
        let key_bytes = task.key_bytes(left_key, arena);
        let (slot, old) = task.load(self.references, key_bytes, arena)?;
        let (old, history) = old
            .map(|stored| stored.values.split_at_checked(self.foreign_key.len()).ok_or(Corrupt))
            .transpose()?
            .unzip();
        let version = Some(task.next_number(self.versions));
        let (life, moves) =
            history.map_or((version, 0), |history| (number(history, 0), number(history, 1).unwrap_or(0)));
        if old != new {
            let history = [optional(life), Value::BigInt(moves + i64::from(old.is_some()))];
            task.save(self.references, slot, row.time, new.map(|new| joined(new, &history, arena)));
        }
        let subscription = Subscription {
            left_key,
            version,
            left: row.values,
            replaces: old.is_some(),
            life,
            moves: new.is_none().then_some(moves),
        };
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
        let Subscription { version, life, moves, .. } = subscription;
        if version.or(life).is_none() {
            return Ok(());
        }
        let result = self.shape.combine(None, [subscription.left, right.values], next, task);
        let values = next.arena.alloc([optional(version), nested(result), optional(life), optional(moves)]);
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
    /// For each left key, the newest version seen, and then each [`Life`] of which something may still come.
    pub versions: KeyedId,
}

#[derive(Clone, Copy)]
struct Life {
    began: Option<i64>,
    /// The moves whose last message has come.
    arrived: i64,
    /// All its moves, once its delete has come.
    moves: Option<i64>,
}

impl Operator for Resolve {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(key), Some(message @ &[_, result, ..]), arena) = (row.key, row.values, next.arena) else {
            return Err(Corrupt.into());
        };
        let (key, version, began) = (task.key_bytes(key, arena), number(message, 0), number(message, 2));
        let (slot, stored) = task.load(self.versions, key, arena)?;
        let stored = stored.map_or(&[][..], |stored| stored.values);
        let read = |life: &[Value]| Life {
            began: number(life, 0),
            arrived: number(life, 1).unwrap_or(0),
            moves: number(life, 2),
        };
        // A version alone is from 0.1.0, and stands for a life that is not known to end.
        let mut lives = ArenaVec::from_iter_in(
            stored.get(1..).unwrap_or_default().chunks(3).chain((stored.len() == 1).then_some(&[][..])).map(read),
            arena,
        );
        let position = lives.iter().position(|life| life.began == began).unwrap_or(lives.len());
        lives.extend((position == lives.len()).then_some(Life { began, arrived: 0, moves: None }));
        let life = &mut lives[position];
        life.arrived += i64::from(version.is_none());
        life.moves = life.moves.or(number(message, 3));
        lives.retain(|life| life.began.is_none() || life.moves != Some(life.arrived));

        let newest = number(stored, 0).max(version);
        let written = lives.iter().flat_map(|life| [life.began, Some(life.arrived), life.moves]);
        let entry = ArenaVec::from_iter_in([newest].into_iter().chain(written).map(optional), arena);
        if entry[..] != *stored {
            task.save(self.versions, slot, row.time, Some(&entry[..]).filter(|_| !lives.is_empty()));
        }
        if version.is_some() && version == newest {
            next.emit(Row { values: unnested(result), ..row }, task)
        } else {
            Ok(())
        }
    }
}
