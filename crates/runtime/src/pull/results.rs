//! Delivers a pull query's rows no faster than the client reads.

use freshet_log::unparker;
use freshet_operators::{Notice, Output, Row, Stop};
use freshet_state::TaskState;

use super::pace::Pace;
use crate::client::Page;
use crate::transient::IDLE_CHECK;
use crate::{Cause, ClientRow, Demand, End, Result, RowSink, Skips};

const ROWS_BETWEEN_FLUSHES: u64 = 16;
const PAUSES_BETWEEN_FLUSHES: u64 = 1024;

pub(crate) struct Results<'a> {
    sink: &'a mut dyn RowSink,
    page: Page,
    /// Columns beyond these were only for sorting.
    width: usize,
    pace: Pace<'a>,
    rows: u64,
    pauses: u64,
    has_waker: bool,
    /// The client has gone, or has all the rows that it asked for.
    is_done: bool,
    skips: Skips,
}

impl<'a> Results<'a> {
    pub fn new(page: Page, width: usize, pace: Pace<'a>, sink: &'a mut dyn RowSink) -> Results<'a> {
        Results {
            sink,
            page,
            width,
            pace,
            rows: 0,
            pauses: 0,
            has_waker: false,
            is_done: false,
            skips: Skips::default(),
        }
    }

    pub fn finish(self, outcome: Result<()>, mut skips: Skips) -> End {
        skips.merge(self.skips);
        skips.tell(self.sink);
        self.page.end(outcome.and_then(|()| if self.is_done { Err(Stop::Enough.into()) } else { Ok(()) }))
    }

    pub fn check_is_wanted(&self) -> Result<(), Stop> {
        if self.is_done { Err(Stop::Enough) } else { Ok(()) }
    }

    /// Waits for a client that is behind, and notes one that has gone.
    fn keep_pace(&mut self) {
        if !std::mem::replace(&mut self.has_waker, true) {
            self.sink.on_demand(unparker());
        }
        while !self.is_done {
            match self.sink.flush() {
                Demand::More => break,
                Demand::Later => std::thread::park_timeout(IDLE_CHECK),
                Demand::Never => self.is_done = true,
            }
        }
    }
}

impl Output for Results<'_> {
    fn write(&mut self, _: usize, row: &Row) -> Result<(), Stop> {
        // A stream's record with no value is no row.
        let Some(values) = row.values.filter(|_| !self.is_done) else { return self.check_is_wanted() };
        self.is_done =
            self.page.admit(|| self.sink.push(ClientRow { values: &values[..self.width], deleted: false })).is_err();
        self.pace.step();
        self.rows += 1;
        if self.rows.is_multiple_of(ROWS_BETWEEN_FLUSHES) {
            self.keep_pace();
        }
        self.check_is_wanted()
    }

    fn notice(&mut self, notice: Notice) {
        if let Notice::ExpressionFailed(error) = notice {
            self.skips.add(Cause::ExpressionFailed, 1, error);
        }
    }

    #[inline]
    fn pause(&mut self, _: &mut TaskState) -> Result<(), Stop> {
        self.pace.step();
        self.pauses += 1;
        if self.pauses.is_multiple_of(PAUSES_BETWEEN_FLUSHES) {
            self.keep_pace();
        }
        self.check_is_wanted()
    }
}
