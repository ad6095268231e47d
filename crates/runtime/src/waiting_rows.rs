//! The rows that a task has read, and may not process until a watermark has passed them.
//!
//! New ones are in a heap. At each commit they go into the task's state as sorted *runs*, many rows to an entry, and a
//! run comes back into the heap when its first row is next.
//!
//! ```text
//! key:    the rank of its first row, as five sortable numbers
//! value:  for each row: its rank (five varints) | length | its sequence (length, bytes) | stored record
//! ```

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::ControlFlow;

use freshet_log::Record;
use freshet_operators::{Stop, TimeState};
use freshet_state::TaskState;
use freshet_types::codec::{Corrupt, read_bytes, read_signed, write_bytes, write_signed};
use freshet_types::key_codec::{read_i64, write_i64};
use freshet_types::{Offset, PartitionId, Timestamp};

use crate::stored_record;

const RUN_BYTES: usize = 32 << 10;
/// Beyond this the heap goes into the state, where the transaction's budget counts it.
const HEAP_BYTES: usize = 1 << 20;

/// A row's place in the order. At equal times a table's row goes first, so that a stream's row finds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub time: Timestamp,
    pub is_stream: bool,
    /// A position among the task's inputs.
    pub input: u16,
    pub sender: PartitionId,
    /// Counts the rows that have waited.
    pub number: i64,
}

#[derive(Default)]
pub(crate) struct WaitingRows {
    /// With where each begins and ends in `bytes`.
    heap: BinaryHeap<Reverse<(Rank, u32, u32)>>,
    bytes: Vec<u8>,
    first_stored: Option<Rank>,
    scratch: Vec<u8>,
}

impl WaitingRows {
    pub fn open(ids: &TimeState, state: &mut TaskState) -> Result<WaitingRows, Stop> {
        Ok(WaitingRows { first_stored: first_run(b"", ids, state)?, ..WaitingRows::default() })
    }

    #[inline]
    pub fn first(&self) -> Option<Rank> {
        let in_heap = self.heap.peek().map(|Reverse((rank, ..))| *rank);
        in_heap.zip(self.first_stored).map(|(one, other)| one.min(other)).or(in_heap).or(self.first_stored)
    }

    /// Rows with the same `sequence`, unless that is empty, keep their order whatever their times.
    pub fn push(
        &mut self,
        mut rank: Rank,
        sequence: &[u8],
        (offset, record): (Offset, &Record),
        ids: &TimeState,
        state: &mut TaskState,
    ) -> Result<(), Stop> {
        let count = state.register(ids.waiting_count);
        *count = (*count).max(0) + 1;
        rank.number = *count;
        if !sequence.is_empty() {
            let last = state.keyed(ids.last_waiting);
            let slot = last.load(sequence)?;
            if let Some(mut earlier) = last.value(slot) {
                rank.time = rank.time.max(Timestamp(read_signed(&mut earlier)?));
            }
            self.scratch.clear();
            [rank.time.0, rank.number].into_iter().for_each(|number| write_signed(number, &mut self.scratch));
            last.set(slot, Some(&self.scratch));
        }
        self.make_room(ids, state);
        let start = self.bytes.len() as u32;
        write_bytes(sequence, &mut self.bytes);
        stored_record::write(offset, record, &mut self.bytes);
        self.heap.push(Reverse((rank, start, self.bytes.len() as u32)));
        Ok(())
    }

    /// Removes the first row, and leaves its stored record in `out`.
    pub fn pop(&mut self, ids: &TimeState, state: &mut TaskState, out: &mut Vec<u8>) -> Result<Rank, Stop> {
        self.make_room(ids, state);
        if let Some(stored) = self.first_stored.filter(|&stored| Some(stored) == self.first()) {
            self.load(stored, ids, state)?;
        }
        let Reverse((rank, start, end)) = self.heap.pop().ok_or(Corrupt)?;
        let mut row = &self.bytes[start as usize..end as usize];
        let sequence = read_bytes(&mut row)?;
        if !sequence.is_empty() {
            let last = state.keyed(ids.last_waiting);
            let slot = last.load(sequence)?;
            let number = last.value(slot).map(|mut last| read_signed(&mut last).and_then(|_| read_signed(&mut last)));
            if number.transpose()? == Some(rank.number) {
                last.set(slot, None);
            }
        }
        row.clone_into(out);
        Ok(rank)
    }

    /// Moves the heap into the state. Call it before a commit.
    pub fn store(&mut self, ids: &TimeState, state: &mut TaskState) {
        self.first_stored = self.first();
        let mut rows = std::mem::take(&mut self.heap).into_vec();
        rows.sort_unstable_by_key(|&Reverse(row)| row);
        let mut left = rows.iter().peekable();
        while let Some(&&Reverse((first, ..))) = left.peek() {
            self.scratch.clear();
            while let Some(&Reverse((rank, start, end))) = left.next_if(|_| self.scratch.len() < RUN_BYTES) {
                rank.numbers().into_iter().for_each(|number| write_signed(number, &mut self.scratch));
                write_bytes(&self.bytes[start as usize..end as usize], &mut self.scratch);
            }
            state.ordered(ids.waiting).group(b"").put(&first.key(), &self.scratch);
        }
        rows.clear();
        self.heap = rows.into();
        self.bytes.clear();
    }

    #[inline]
    fn make_room(&mut self, ids: &TimeState, state: &mut TaskState) {
        if self.heap.is_empty() {
            self.bytes.clear();
        } else if self.bytes.len() > HEAP_BYTES {
            self.store(ids, state);
        }
    }

    fn load(&mut self, first: Rank, ids: &TimeState, state: &mut TaskState) -> Result<(), Stop> {
        let (key, start, mut runs) = (first.key(), self.bytes.len(), state.ordered(ids.waiting).group(b""));
        runs.get(&key, |run| self.bytes.extend_from_slice(run))?.ok_or(Corrupt)?;
        runs.delete(&key);
        let mut run = &self.bytes[start..];
        while !run.is_empty() {
            let (rank, row) = (Rank::read(&mut run, read_signed)?, read_bytes(&mut run)?);
            let end = self.bytes.len() - run.len();
            self.heap.push(Reverse((rank, (end - row.len()) as u32, end as u32)));
        }
        self.first_stored = first_run(&key, ids, state)?;
        Ok(())
    }
}

fn first_run(from: &[u8], ids: &TimeState, state: &mut TaskState) -> Result<Option<Rank>, Stop> {
    let mut first = None;
    state.ordered(ids.waiting).group(b"").scan(from, b"", &mut |mut key, _| {
        first = Some(Rank::read(&mut key, read_i64));
        ControlFlow::Break(())
    })?;
    Ok(first.transpose()?)
}

impl Rank {
    fn numbers(self) -> [i64; 5] {
        [self.time.0, self.is_stream.into(), self.input.into(), self.sender.0.into(), self.number]
    }

    fn key(self) -> Vec<u8> {
        let mut key = Vec::new();
        self.numbers().into_iter().for_each(|number| write_i64(number, &mut key));
        key
    }

    fn read(bytes: &mut &[u8], next: fn(&mut &[u8]) -> Result<i64, Corrupt>) -> Result<Rank, Corrupt> {
        Ok(Rank {
            time: Timestamp(next(bytes)?),
            is_stream: next(bytes)? != 0,
            input: next(bytes)? as u16,
            sender: PartitionId(next(bytes)? as u32),
            number: next(bytes)?,
        })
    }
}
