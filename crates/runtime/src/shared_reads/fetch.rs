//! One reader's input in one partition, with the batches that some cursor has yet to take.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use freshet_log::{Batch, Fetched, InputId, Result, TopicPartition};
use freshet_types::Offset;
use parking_lot::Mutex;

use super::DecodedRows;
use super::readers::Readers;
use crate::wakers::Waiters;

/// A cursor that falls further behind needs a fetch of its own.
const KEPT_BYTES: usize = 2 << 20;

pub(super) struct Fetch {
    readers: Arc<Mutex<Readers>>,
    reader: usize,
    input: InputId,
    /// It has every record from here to `fetched.position`.
    pub start: Offset,
    pub fetched: Fetched,
    pub cursors: usize,
    pub signal: Arc<Signal>,
    kept: VecDeque<Kept>,
    kept_bytes: usize,
    /// The room of a batch that all have taken.
    spare: Batch,
}

#[derive(Default)]
pub(super) struct Signal {
    /// The reader had nothing more, and has not called since.
    is_quiet: AtomicBool,
    pub waiters: Waiters,
}

pub(super) struct Kept {
    pub batch: Arc<Batch>,
    /// Where reading goes on after it.
    pub end: Offset,
    /// By the ids of their decodings.
    pub rows: Vec<(u64, Arc<DecodedRows>)>,
}

impl Fetch {
    pub fn open(readers: &Arc<Mutex<Readers>>, reader: usize, at: &TopicPartition, from: Offset) -> Result<Fetch> {
        let signal = Arc::<Signal>::default();
        let raised = signal.clone();
        let waker = Arc::new(move || {
            raised.is_quiet.store(false, Ordering::SeqCst);
            raised.waiters.wake_all();
        });
        Ok(Fetch {
            input: readers.lock().open_input(reader, at, from, waker)?,
            readers: readers.clone(),
            reader,
            start: from,
            fetched: Fetched { position: from, caught_up: false },
            cursors: 0,
            signal,
            kept: VecDeque::new(),
            kept_bytes: 0,
            spare: Batch::default(),
        })
    }

    pub fn holds(&self, position: Offset) -> bool {
        (self.start..=self.fetched.position).contains(&position)
    }

    pub fn may_have_more(&self) -> bool {
        !self.signal.is_quiet.load(Ordering::SeqCst)
    }

    /// Asks the reader for one more batch.
    pub fn extend(&mut self) -> Result<()> {
        self.signal.is_quiet.store(true, Ordering::SeqCst);
        self.fetched = self.readers.lock().get(self.reader).fetch(self.input, &mut self.spare)?;
        if self.spare.is_empty() {
            if self.fetched.caught_up {
                self.spare.clear_for_idling();
            }
            return Ok(());
        }
        self.signal.is_quiet.store(false, Ordering::SeqCst);
        self.kept_bytes += self.spare.capacity();
        let batch = Arc::new(std::mem::take(&mut self.spare));
        self.kept.push_back(Kept { batch, end: self.fetched.position, rows: Vec::new() });
        while self.kept_bytes > KEPT_BYTES && self.kept.len() > 2 {
            self.drop_oldest();
        }
        Ok(())
    }

    /// The batch with the first record at `position` or later.
    pub fn batch_from(&mut self, position: Offset) -> Option<&mut Kept> {
        let passed = self.kept.partition_point(|kept| kept.batch.get(kept.batch.len() - 1).0 < position);
        self.kept.get_mut(passed)
    }

    pub fn has_batches(&self) -> bool {
        !self.kept.is_empty()
    }

    pub fn drop_before(&mut self, position: Offset) {
        while self.kept.front().is_some_and(|oldest| oldest.end <= position) {
            self.drop_oldest();
        }
    }

    pub fn known_end(&self) -> Option<Offset> {
        self.readers.lock().get(self.reader).known_end(self.input)
    }

    fn drop_oldest(&mut self) {
        let Some(Kept { batch, end, rows }) = self.kept.pop_front() else { return };
        (self.start, self.kept_bytes) = (end, self.kept_bytes - batch.capacity());
        drop(rows);
        if let Some(batch) = Arc::into_inner(batch).filter(|_| self.may_have_more()) {
            self.spare = batch;
        }
    }
}

impl Drop for Fetch {
    /// Those who waited for it must find another.
    fn drop(&mut self) {
        self.readers.lock().close_input(self.reader, self.input);
        self.signal.waiters.wake_all();
    }
}
