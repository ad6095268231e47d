//! The stream times at which a stage's windows close, where those are known ahead.

use freshet_plan::{Operation, RowOrder};
use freshet_types::{Millis, Timestamp};

use crate::tiling::Tiling;

#[derive(Clone, Copy)]
pub struct Closings {
    tiling: Tiling,
    grace: Millis,
}

impl Closings {
    /// `None` if stream time can change the results of `operations` at other times too.
    pub(crate) fn of<'p>(operations: impl Iterator<Item = &'p Operation>) -> Option<Closings> {
        match Vec::from_iter(operations.filter(|operation| operation.needs_watermarks()))[..] {
            [only @ Operation::Aggregate { window: Some(window), .. }] if only.row_order() == RowOrder::Any => {
                Some(Closings { tiling: Tiling::of(window.shape).ok()?, grace: window.grace })
            }
            _ => None,
        }
    }

    /// No window closes after `time` and before this.
    pub fn next_after(self, time: Timestamp) -> Timestamp {
        self.tiling.windows_of(time - self.grace).next().map_or(time, |window| window.end + self.grace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_closing_is_the_first_end_and_grace_that_has_not_been_reached() {
        let closings = Closings { tiling: Tiling::Hopping { size: Millis(25), advance: Millis(10) }, grace: Millis(3) };
        let next = [2, 3, 27, 28, 37, 38].map(|time| closings.next_after(Timestamp(time)).0);
        assert_eq!(next, [2, 28, 28, 38, 38, 48]);
    }
}
