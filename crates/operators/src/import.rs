//! State that another engine has built, as an operator takes it over.

use freshet_types::{Timestamp, Value, Window};

use crate::{Result, Row, Stop};

#[derive(Clone, Copy)]
pub enum Imported<'a> {
    /// An aggregate's group. Its values are the state of each function, or none for a group that is gone. The
    /// aggregate emits the change, unless it emits only final results.
    Group(Row<'a>),
    /// A window whose final result has been written. The aggregate emits that now, and not when the window closes.
    Emitted(Row<'a>),
    /// The windows that this has closed stay closed.
    StreamTime(Timestamp),
    /// A row that a stream-stream join has finished with, and keeps for its partners.
    Buffered { row: Row<'a>, is_left: bool },
    /// The buffered rows with this key and time have found no partner, and have not been emitted.
    Unmatched { row: Row<'a>, is_left: bool },
}

impl<'a> Imported<'a> {
    pub(crate) fn does_not_fit(self) -> Stop {
        Stop::Failed("the imported state is of another kind than the step that it was given to".into())
    }

    pub(crate) fn of_window(self) -> Result<(Row<'a>, &'a [Value<'a>], Window)> {
        let (Imported::Group(row) | Imported::Emitted(row)) = self else { return Err(self.does_not_fit()) };
        row.key.zip(row.window).map(|(key, window)| (row, key, window)).ok_or_else(|| self.does_not_fit())
    }
}
