//! A row on its way through a stage, and its stored form.

use freshet_types::codec::{Corrupt, read_byte, read_row, read_signed, write_row, write_signed};
use freshet_types::{Arena, ArenaVec, Timestamp, Value, Window};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row<'a> {
    /// `None` is a null key, which differs from a key of nulls.
    pub key: Option<&'a [Value<'a>]>,
    pub window: Option<Window>,
    pub time: Timestamp,
    /// `None` is a tombstone.
    pub values: Option<&'a [Value<'a>]>,
    /// In a table, the values that these replace. Filled only where a later operator needs them.
    pub previous: Option<&'a [Value<'a>]>,
}

const HAS_KEY: u8 = 1;
const HAS_WINDOW: u8 = 2;
const HAS_VALUES: u8 = 4;
const HAS_PREVIOUS: u8 = 8;

impl<'a> Row<'a> {
    /// For work that no row has brought about.
    pub(crate) const NONE: Row<'a> = Row { key: None, window: None, time: Timestamp(0), values: None, previous: None };

    pub fn new(key: Option<&'a [Value<'a>]>, time: Timestamp, values: Option<&'a [Value<'a>]>) -> Row<'a> {
        Row { key, window: None, time, values, previous: None }
    }

    /// The key, unless it is missing or is one null. Such a key matches nothing.
    #[inline]
    pub(crate) fn present_key(&self) -> Option<&'a [Value<'a>]> {
        self.key.filter(|key| !matches!(key, [Value::Null]))
    }

    /// Appends the lossless form that repartition topics and timers store.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        let parts = [(HAS_KEY, self.key), (HAS_VALUES, self.values), (HAS_PREVIOUS, self.previous)];
        let flags: u8 = parts.iter().map(|(flag, part)| if part.is_some() { *flag } else { 0 }).sum();
        out.push(flags | if self.window.is_some() { HAS_WINDOW } else { 0 });
        write_signed(self.time.0, out);
        if let Some(window) = self.window {
            write_signed(window.start.0, out);
            write_signed(window.end.0, out);
        }
        parts.iter().filter_map(|(_, part)| *part).for_each(|part| write_row(part, out));
    }

    #[inline]
    pub fn read(mut bytes: &'a [u8], arena: &'a Arena) -> Result<Row<'a>, Corrupt> {
        Row::read_from(&mut bytes, arena)
    }

    /// Leaves `input` at what follows the row.
    #[inline]
    pub fn read_from(input: &mut &'a [u8], arena: &'a Arena) -> Result<Row<'a>, Corrupt> {
        let flags = read_byte(input)?;
        let mut time = || read_signed(input).map(Timestamp);
        let (time, window) =
            (time()?, if flags & HAS_WINDOW == 0 { None } else { Some(Window { start: time()?, end: time()? }) });
        let mut part = |flag: u8| (flags & flag != 0).then(|| read_row(input, arena).map(|part| &*part)).transpose();
        Ok(Row { key: part(HAS_KEY)?, values: part(HAS_VALUES)?, previous: part(HAS_PREVIOUS)?, window, time })
    }

    /// The time of a written row, without reading the rest.
    pub fn read_time(mut bytes: &[u8]) -> Result<Timestamp, Corrupt> {
        read_byte(&mut bytes)?;
        read_signed(&mut bytes).map(Timestamp)
    }

    /// Fills rows that were stored before `ALTER` added columns up to `width` with nulls.
    #[inline]
    pub fn widened(self, width: usize, arena: &'a Arena) -> Row<'a> {
        let widen = |values| widened(values, width, arena);
        Row { values: self.values.map(widen), previous: self.previous.map(widen), ..self }
    }
}

#[inline]
pub(crate) fn widened<'a>(values: &'a [Value<'a>], width: usize, arena: &'a Arena) -> &'a [Value<'a>] {
    if values.len() >= width {
        return values;
    }
    arena.alloc_slice_fill_with(width, |position| values.get(position).copied().unwrap_or_default())
}

/// `first` and then `second`.
#[inline]
pub(crate) fn joined<'a, T: Copy>(first: &[T], second: &[T], arena: &'a Arena) -> &'a [T] {
    let mut all = ArenaVec::with_capacity_in(first.len() + second.len(), arena);
    all.extend_from_slices_copy(&[first, second]);
    all.into_bump_slice()
}

/// Values and their time, as keyed stores hold them.
pub(crate) struct Timed<'a> {
    pub time: Timestamp,
    pub values: &'a mut [Value<'a>],
}

impl<'a> Timed<'a> {
    #[inline]
    pub fn write<'o>(time: Timestamp, values: &[Value], out: &'o mut Vec<u8>) -> &'o [u8] {
        out.clear();
        write_signed(time.0, out);
        write_row(values, out);
        out
    }

    /// The bytes of the values alone, which are equal when those are.
    #[inline]
    pub fn values_of(mut stored: &[u8]) -> Result<&[u8], Corrupt> {
        read_signed(&mut stored).map(|_| stored)
    }

    /// Copies `stored` into the arena, so that the store may change while the values are in use.
    #[inline]
    pub fn read(stored: &[u8], arena: &'a Arena) -> Result<Timed<'a>, Corrupt> {
        let input = &mut &*arena.alloc_slice_copy(stored);
        Ok(Timed { time: Timestamp(read_signed(input)?), values: read_row(input, arena)? })
    }
}
