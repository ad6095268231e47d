//! Joins: one operator for each pair of input kinds.

pub(crate) mod as_of;
pub(crate) mod foreign_key;
pub(crate) mod global;
pub(crate) mod stream_stream;
pub(crate) mod stream_table;
pub(crate) mod table_table;
pub(crate) mod windows;

use freshet_expr::Compiled;
use freshet_plan::{JoinKind, WindowType};
use freshet_types::{Arena, Value, key_codec};

use crate::operator::{Next, Side};
use crate::{Row, Task};

/// How a join's two inputs make its output.
pub(crate) struct JoinShape {
    pub kind: JoinKind,
    /// The number of columns on the left and on the right.
    pub widths: [usize; 2],
    /// The number of key columns that follow them.
    pub appended_key: usize,
    pub window: Option<WindowType>,
    /// What `ON` asks of partners beside their key.
    pub condition: Option<Compiled>,
}

type Values<'a> = Option<&'a [Value<'a>]>;

impl JoinShape {
    /// Whether a row of `side` gives a result with no partner.
    pub fn keeps(&self, side: Side) -> bool {
        if side == Side::Left { self.kind.keeps_left() } else { self.kind.keeps_right() }
    }

    /// The result for a key's two rows, the left and the right. `None` when this kind of join has none for them.
    #[inline]
    fn combine<'a>(
        &'a self,
        key: Values<'a>,
        [left, right]: [Values<'a>; 2],
        Next { arena, step, .. }: Next<'a>,
        task: &mut Task,
    ) -> Values<'a> {
        let matched = left.zip(right).and_then(|(left, right)| self.matched(key, [left, right], arena, task));
        matched
            .inspect(|_| task.count_matched(step, Side::Left))
            .or_else(|| self.alone(key, Side::Left, left, arena))
            .or_else(|| self.alone(key, Side::Right, right, arena))
    }

    /// The result for two rows, if they meet the condition.
    #[inline]
    pub fn matched<'a>(
        &'a self,
        key: Values<'a>,
        rows: [&'a [Value<'a>]; 2],
        arena: &'a Arena,
        task: &mut Task,
    ) -> Values<'a> {
        let values = self.side_by_side(key, rows, arena);
        self.condition.as_ref().is_none_or(|condition| task.holds(condition, values, arena)).then_some(values)
    }

    /// The result for a row of `side` that has no partner.
    #[inline]
    pub fn alone<'a>(&self, key: Values<'a>, side: Side, row: Values<'a>, arena: &'a Arena) -> Values<'a> {
        Some(self.side_by_side(key, side.arrange(row.filter(|_| self.keeps(side))?, &[]), arena))
    }

    #[inline]
    fn side_by_side<'a>(
        &self,
        key: Values<'a>,
        [left, right]: [&'a [Value<'a>]; 2],
        arena: &'a Arena,
    ) -> &'a [Value<'a>] {
        let [left_width, right_width] = self.widths;
        let values = arena.alloc_slice_fill_copy(left_width + right_width + self.appended_key, Value::Null);
        let key = key.filter(|_| self.appended_key > 0).unwrap_or_default();
        for (start, part) in [(0, left), (left_width, right), (left_width + right_width, key)] {
            values[start..][..part.len()].copy_from_slice(part);
        }
        values
    }
}

/// A null equals nothing, so a key with one finds no partner.
#[inline]
pub(crate) fn can_match(key: Values) -> bool {
    key.is_some_and(|key| !key.iter().any(Value::is_null))
}

/// The bytes that two rows share when they have the same key, window included. `None` for a null key.
#[inline]
pub(crate) fn identity<'a>(
    row: &Row,
    window: Option<WindowType>,
    arena: &'a Arena,
    task: &mut Task,
) -> Option<&'a [u8]> {
    let bytes = &mut task.buffers.key;
    bytes.clear();
    key_codec::write_key(row.present_key()?, bytes);
    if let Some(bounds) = row.window {
        key_codec::write_i64(bounds.start.0, bytes);
        // Only a session's end is part of its key in Kafka, so windows of different sizes can meet.
        if window == Some(WindowType::Session) {
            key_codec::write_i64(bounds.end.0, bytes);
        }
    }
    Some(arena.alloc_slice_copy(bytes))
}
