//! Windows whose bounds do not depend on the rows: hopping, tumbling, which hop by their whole size, and a calendar's.

use freshet_plan::{Calendar, WindowShape};
use freshet_types::{Millis, Timestamp, Value, Window};

use crate::operator::{Next, Operator, Side, numeric_cursor};
use crate::row::joined;
use crate::{Result, Row, Task};

#[derive(Clone, Copy)]
pub(crate) enum Tiling {
    Hopping { size: Millis, advance: Millis },
    Calendar(Calendar),
}

impl Tiling {
    pub fn of(shape: WindowShape) -> freshet_sql::Result<Tiling> {
        match shape {
            WindowShape::Hopping { size, advance } => Ok(Tiling::Hopping { size, advance }),
            WindowShape::Calendar(calendar) => Ok(Tiling::Calendar(calendar)),
            _ => Err(freshet_sql::Error::new(format!("the bounds of {shape} depend on their rows"))),
        }
    }

    /// The windows that hold `time`, earliest first. No hopping window starts before 1970.
    #[inline]
    pub fn windows_of(self, time: Timestamp) -> impl Iterator<Item = Window> {
        let (first, advance) = match self {
            Tiling::Hopping { size, advance } => {
                let start = Timestamp((time - size + advance).0.max(0) / advance.0 * advance.0);
                (Some(Window { start, end: start + size }), Some(advance))
            }
            Tiling::Calendar(calendar) => (calendar.window_of(time), None),
        };
        let following = move |window: &Window| {
            Some(Window { start: Timestamp(window.start.0.checked_add(advance?.0)?), end: window.end + advance? })
        };
        std::iter::successors(first, following).take_while(move |window| window.start <= time)
    }

    #[inline]
    pub fn window_from(self, start: Timestamp) -> Window {
        match self {
            Tiling::Hopping { size, .. } => Window { start, end: start + size },
            Tiling::Calendar(calendar) => Window { start, end: calendar.end_of(start) },
        }
    }

    fn emit_from<'a>(self, row: Row<'a>, first_start: Timestamp, next: Next<'a>, task: &mut Task) -> Result<()> {
        let Some(values) = row.values else { return Ok(()) };
        let windows = self.windows_of(row.time).filter(|window| window.start >= first_start);
        next.fan_out(
            row,
            windows,
            |window| window.start.0,
            task,
            |window, task| {
                let bounds = [window.start.0, window.end.0].map(Value::BigInt);
                next.emit(Row { window: Some(window), values: Some(joined(values, &bounds, next.arena)), ..row }, task)
            },
        )
    }
}

/// Gives a row once for each of its windows.
impl Operator for Tiling {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        self.emit_from(row, Timestamp::MIN, next, task)
    }

    fn resume<'a>(&'a self, row: Row<'a>, _: Side, cursor: &[u8], next: Next<'a>, task: &mut Task) -> Result<()> {
        self.emit_from(row, Timestamp(numeric_cursor(cursor)?), next, task)
    }
}
