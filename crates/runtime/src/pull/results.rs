//! Takes a pull query's rows through its grouping and sorting, and delivers them no faster than the client reads.

use freshet_log::unparker;
use freshet_operators::{Notice, Output, Row, Stop};
use freshet_plan::{PullPlan, SortKey};
use freshet_types::{Arena, Value, codec, key_codec};

use super::groups::Groups;
use super::sorter::Sorter;
use crate::client::Page;
use crate::transient::IDLE_CHECK;
use crate::{Cause, ClientRow, Demand, End, Result, RowSink, Services, Skips};

const ROWS_BETWEEN_FLUSHES: u64 = 16;

pub(crate) struct Results<'a> {
    groups: Option<Groups<'a>>,
    sorter: Option<Sorter<'a>>,
    order: &'a [SortKey],
    sort_key: Vec<u8>,
    skips: Skips,
    client: PacedClient<'a>,
}

struct PacedClient<'a> {
    sink: &'a mut dyn RowSink,
    page: Page,
    /// Columns beyond these are only for sorting.
    width: usize,
    steps: u64,
}

impl<'a> Results<'a> {
    pub fn new(pull: &'a PullPlan, services: &'a Services, sink: &'a mut dyn RowSink) -> Result<Results<'a>> {
        let columns = &pull.plan.result().output.columns;
        let wanted = pull.limit.map(|limit| limit.saturating_add(pull.offset));
        let (page, width) = (Page::new(pull.offset, pull.limit), pull.columns.len());
        Ok(Results {
            groups: pull.summary.as_ref().map(|summary| Groups::new(summary, columns, services)).transpose()?,
            sorter: (!pull.order.is_empty()).then(|| Sorter::new(services, wanted)),
            order: &pull.order,
            sort_key: Vec::new(),
            skips: Skips::default(),
            client: PacedClient { sink, page, width, steps: 0 },
        })
    }

    pub fn check_limit(&self) -> Result<(), Stop> {
        self.client.page.check_limit()
    }

    /// Delivers what has been held back, if every row was read.
    pub fn finish(mut self, reading: Result<()>, mut skips: Skips) -> End {
        let outcome = reading.and_then(|()| Ok(self.release()?));
        skips.merge(self.skips);
        skips.tell(self.client.sink);
        self.client.page.end(outcome)
    }

    fn release(&mut self) -> Result<(), Stop> {
        if let Some(groups) = self.groups.take() {
            let mut skips = Skips::default();
            let drained = groups.drain(&mut skips, |values| self.sort_or_deliver(values));
            self.skips.merge(skips);
            drained?;
        }
        let Some(sorter) = self.sorter.take() else { return Ok(()) };
        let mut arena = Arena::new();
        sorter.drain(|_, row| {
            arena.reset();
            self.client.deliver(codec::read_row(&mut &*row, &arena)?)
        })
    }

    fn sort_or_deliver(&mut self, values: &[Value]) -> Result<(), Stop> {
        let Some(sorter) = &mut self.sorter else { return self.client.deliver(values) };
        self.sort_key.clear();
        for &SortKey { column, descending } in self.order {
            key_codec::write_sorted(&values[column], descending, &mut self.sort_key);
        }
        sorter.add(&self.sort_key, |out| codec::write_row(&values[..self.client.width], out))?;
        self.client.keep_pace()
    }
}

impl Output for Results<'_> {
    fn write(&mut self, _: usize, row: &Row) -> Result<(), Stop> {
        // A stream's record with no value is no row.
        let Some(values) = row.values else { return Ok(()) };
        match &mut self.groups {
            Some(groups) => groups.add(values, &mut self.skips).and_then(|()| self.client.keep_pace()),
            None => self.sort_or_deliver(values),
        }
    }

    fn notice(&mut self, notice: Notice) {
        if let Notice::ExpressionFailed(error) = notice {
            self.skips.add(Cause::ExpressionFailed, 1, error);
        }
    }
}

impl PacedClient<'_> {
    fn deliver(&mut self, values: &[Value]) -> Result<(), Stop> {
        self.page.admit(|| self.sink.push(ClientRow { values: &values[..self.width], deleted: false }))?;
        self.keep_pace()
    }

    /// Now and then, waits for a client that is behind, and stops for one that has gone.
    fn keep_pace(&mut self) -> Result<(), Stop> {
        self.steps += 1;
        if !self.steps.is_multiple_of(ROWS_BETWEEN_FLUSHES) {
            return Ok(());
        }
        if self.steps == ROWS_BETWEEN_FLUSHES {
            self.sink.on_demand(unparker());
        }
        loop {
            match self.sink.flush() {
                Demand::More => return Ok(()),
                Demand::Later => std::thread::park_timeout(IDLE_CHECK),
                Demand::Never => return Err(Stop::Enough),
            }
        }
    }
}
