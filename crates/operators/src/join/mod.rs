//! Joins: one operator for each pair of input kinds.

pub(crate) mod foreign_key;
pub(crate) mod stream_stream;
pub(crate) mod stream_table;
pub(crate) mod table_table;

use freshet_plan::{JoinKind, WindowType};
use freshet_types::{Arena, Value, key_codec};

use crate::operator::Side;
use crate::{Row, Task};

/// How a join's two inputs make its output.
#[derive(Clone, Copy)]
pub(crate) struct JoinShape {
    pub kind: JoinKind,
    /// The number of columns on the left and on the right.
    pub widths: [usize; 2],
    /// The key follows them as a column.
    pub appends_key: bool,
    pub window: Option<WindowType>,
}

type Values<'a> = Option<&'a [Value<'a>]>;

impl JoinShape {
    /// Whether a row of `side` gives a result with no partner.
    fn keeps(&self, side: Side) -> bool {
        if side == Side::Left { self.kind.keeps_left() } else { self.kind.keeps_right() }
    }

    /// The result for `own`, a row of `side`, and `other`. `None` when this kind of join has none for them.
    #[inline]
    fn combine<'a>(
        &self,
        key: Values<'a>,
        side: Side,
        own: Values<'a>,
        other: Values<'a>,
        arena: &'a Arena,
    ) -> Values<'a> {
        let has_result = match (own, other) {
            (Some(_), Some(_)) => true,
            (Some(_), None) => self.keeps(side),
            (None, Some(_)) => self.keeps(side.other()),
            (None, None) => false,
        };
        if !has_result {
            return None;
        }
        let (left, right) = if side == Side::Left { (own, other) } else { (other, own) };
        let [left_width, right_width] = self.widths;
        let values = arena.alloc_slice_fill_copy(left_width + right_width + usize::from(self.appends_key), Value::Null);
        for (start, part) in
            [(0, left), (left_width, right), (left_width + right_width, key.filter(|_| self.appends_key))]
        {
            let part = part.unwrap_or_default();
            values[start..][..part.len()].copy_from_slice(part);
        }
        Some(values)
    }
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
