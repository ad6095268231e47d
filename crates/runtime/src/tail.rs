//! One reader of a topic's newest records, shared by the push queries that follow it.
//!
//! Whichever query gets furthest fetches, and the batch is kept until the others have passed it. Each query copies a
//! little at a time, at its own pace. One that falls behind what can be kept reads the log by itself until it is back.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use freshet_log::{Batch, Fetched, InputId, Log, Reader, Record, Result, TopicPartition, Waker};
use freshet_types::{Offset, PartitionId};
use parking_lot::Mutex;

/// For all the partitions of a topic.
const KEPT_BYTES: usize = 32 << 20;
/// What one query takes in one turn, from all partitions.
const PORTION_BYTES: usize = 16 << 10;
const RECORD_OVERHEAD: usize = 40;
/// The shared reader jumps to a query that is further ahead than this, instead of reading its way there.
const FAR_AHEAD: i64 = 100_000;
/// A reader of Kafka has threads and buffers of its own, so only this many queries on a topic catch up at once.
const MAX_OWN_READERS: usize = 16;

type FollowerId = u64;

/// The tails that are being followed, by topic.
#[derive(Default)]
pub(crate) struct Tails {
    open: Mutex<HashMap<String, Weak<Tail>>>,
    last_follower: AtomicU64,
}

struct Tail {
    log: Arc<dyn Log>,
    /// Apart from `shared`, since the log calls them under its own locks.
    wakers: Arc<Mutex<HashMap<FollowerId, Waker>>>,
    shared: Mutex<Shared>,
    /// Each follower that has a reader of its own holds a clone.
    own_readers: Arc<()>,
}

struct Shared {
    reader: Box<dyn Reader>,
    windows: HashMap<PartitionId, Window>,
}

/// Every record of a partition from `start` to `end`.
struct Window {
    input: InputId,
    start: Offset,
    end: Offset,
    caught_up: bool,
    batches: VecDeque<Kept>,
    bytes: usize,
    positions: HashMap<FollowerId, Offset>,
}

struct Kept {
    batch: Batch,
    end: Offset,
    bytes: usize,
}

/// One query's reader.
struct Follower {
    tail: Arc<Tail>,
    id: FollowerId,
    waker: Waker,
    cursors: Vec<Cursor>,
    /// Only while it is behind in some partition.
    own_reader: Option<(Box<dyn Reader>, Arc<()>)>,
}

struct Cursor {
    partition: TopicPartition,
    position: Offset,
    own_input: Option<InputId>,
}

impl Tails {
    /// A reader for the partitions of `topic` alone.
    pub fn follow(&self, log: &Arc<dyn Log>, topic: &str, waker: Waker) -> Result<Box<dyn Reader>> {
        let mut open = self.open.lock();
        open.retain(|_, tail| tail.strong_count() > 0);
        let tail = open.get(topic).and_then(Weak::upgrade).map_or_else(|| Tail::new(log).map(Arc::new), Ok)?;
        open.insert(topic.to_owned(), Arc::downgrade(&tail));
        let id = self.last_follower.fetch_add(1, Ordering::Relaxed);
        tail.wakers.lock().insert(id, waker.clone());
        Ok(Box::new(Follower { tail, id, waker, cursors: Vec::new(), own_reader: None }))
    }
}

impl Tail {
    fn new(log: &Arc<dyn Log>) -> Result<Tail> {
        let wakers = Arc::<Mutex<HashMap<FollowerId, Waker>>>::default();
        let all = wakers.clone();
        let reader = log.reader(Arc::new(move || all.lock().values().for_each(|wake| wake())))?;
        let shared = Mutex::new(Shared { reader, windows: HashMap::new() });
        Ok(Tail { log: log.clone(), wakers, shared, own_readers: Arc::default() })
    }

    fn join(&self, follower: FollowerId, cursor: &Cursor) -> Result<()> {
        let (shared, at) = (&mut *self.shared.lock(), &cursor.partition);
        // A window that ends beyond its partition is of an earlier topic with this name.
        if let Some(window) = shared.windows.get(&at.partition).filter(|window| window.end > cursor.position)
            && window.end > self.log.bounds(at)?.stable_end
        {
            shared.close(at.partition)?;
        }
        shared.window(cursor)?.0.positions.insert(follower, cursor.position);
        Ok(())
    }

    /// `None` when the cursor is behind what is kept. The topic has `partitions`.
    fn read(
        &self,
        follower: FollowerId,
        cursor: &Cursor,
        partitions: usize,
        out: &mut Batch,
    ) -> Result<Option<Fetched>> {
        let shared = &mut *self.shared.lock();
        let (window, reader) = shared.window(cursor)?;
        if cursor.position < window.start {
            return Ok(None);
        }
        while cursor.position >= window.end {
            match window.extend(reader, KEPT_BYTES / partitions) {
                Ok(true) => {}
                Ok(false) => break,
                // The failure may be that of a topic since made anew. The query's own reader will tell.
                Err(_) => return shared.close(cursor.partition.partition).map(|()| None),
            }
        }
        let position = window.copy(cursor.position, PORTION_BYTES / partitions, out);
        window.positions.insert(follower, position);
        Ok(Some(Fetched { position, caught_up: window.caught_up && position == window.end }))
    }
}

impl Shared {
    fn window(&mut self, cursor: &Cursor) -> Result<(&mut Window, &mut dyn Reader)> {
        let Cursor { partition: at, position, .. } = cursor;
        if self.windows.get(&at.partition).is_some_and(|window| position.0 - window.end.0 > FAR_AHEAD) {
            self.close(at.partition)?;
        }
        let window = match self.windows.entry(at.partition) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let (input, (batches, bytes, positions)) = (self.reader.open_input(at, *position)?, Default::default());
                let (start, end) = (*position, *position);
                entry.insert(Window { input, start, end, caught_up: false, batches, bytes, positions })
            }
        };
        Ok((window, &mut *self.reader))
    }

    fn close(&mut self, partition: PartitionId) -> Result<()> {
        self.windows.remove(&partition).map_or(Ok(()), |window| self.reader.close_input(window.input))
    }
}

impl Window {
    /// Fetches a batch, and makes room for it. False if there is none.
    fn extend(&mut self, reader: &mut dyn Reader, most_bytes: usize) -> Result<bool> {
        let mut batch = Batch::default();
        Fetched { position: self.end, caught_up: self.caught_up } = reader.fetch(self.input, &mut batch)?;
        if batch.is_empty() {
            return Ok(false);
        }
        let slowest = self.positions.values().copied().min().unwrap_or(self.start);
        while let Some(oldest) = self.batches.front().filter(|oldest| oldest.end <= slowest || self.bytes > most_bytes)
        {
            (self.start, self.bytes) = (oldest.end, self.bytes - oldest.bytes);
            self.batches.pop_front();
        }
        let bytes = batch.iter().map(|(_, record)| size(&record)).sum();
        self.bytes += bytes;
        self.batches.push_back(Kept { batch, end: self.end, bytes });
        Ok(true)
    }

    /// Copies records from `from` until they fill `room`, and returns where the next copy starts.
    fn copy(&self, from: Offset, mut room: usize, out: &mut Batch) -> Offset {
        for Kept { batch, .. } in self.batches.range(self.batches.partition_point(|kept| kept.end <= from)..) {
            for (offset, record) in (batch.first_from(from)..batch.len()).map(|index| batch.get(index)) {
                out.push(offset, &record);
                room = room.saturating_sub(size(&record));
                if room == 0 {
                    return offset.next();
                }
            }
        }
        self.end.max(from)
    }
}

fn size(record: &Record) -> usize {
    let headers = record.headers.iter().map(|(name, value)| name.len() + value.map_or(0, <[u8]>::len));
    RECORD_OVERHEAD + [record.key, record.value].into_iter().flatten().map(<[u8]>::len).chain(headers).sum::<usize>()
}

impl Reader for Follower {
    /// The tail wakes all its followers, for any partition.
    fn open_input_waking(&mut self, partition: &TopicPartition, from: Offset, _: Option<Waker>) -> Result<InputId> {
        let cursor = Cursor { partition: partition.clone(), position: from, own_input: None };
        self.tail.join(self.id, &cursor)?;
        self.cursors.push(cursor);
        Ok(InputId(self.cursors.len() - 1))
    }

    /// Lets go of what the input holds apart from the others.
    fn close_input(&mut self, input: InputId) -> Result<()> {
        if let Some((input, (reader, _))) = self.cursors[input.0].own_input.take().zip(self.own_reader.as_mut()) {
            reader.close_input(input)?;
            self.own_reader.take_if(|_| self.cursors.iter().all(|cursor| cursor.own_input.is_none()));
        }
        Ok(())
    }

    fn fetch(&mut self, input: InputId, batch: &mut Batch) -> Result<Fetched> {
        batch.clear();
        let fetched = match self.tail.read(self.id, &self.cursors[input.0], self.cursors.len(), batch)? {
            Some(fetched) => self.close_input(input).map(|()| fetched)?,
            None => self.fetch_alone(input, batch)?,
        };
        self.cursors[input.0].position = fetched.position;
        Ok(fetched)
    }
}

impl Follower {
    fn fetch_alone(&mut self, input: InputId, batch: &mut Batch) -> Result<Fetched> {
        let cursor = &mut self.cursors[input.0];
        let (reader, _) = match &mut self.own_reader {
            Some(own) => own,
            None => {
                let place = self.tail.own_readers.clone();
                if Arc::strong_count(&place) > MAX_OWN_READERS + 1 {
                    // The query looks again when it has been idle for a moment.
                    return Ok(Fetched { position: cursor.position, caught_up: false });
                }
                self.own_reader.insert((self.tail.log.reader(self.waker.clone())?, place))
            }
        };
        let own_input = cursor.own_input.map_or_else(|| reader.open_input(&cursor.partition, cursor.position), Ok)?;
        reader.fetch(*cursor.own_input.insert(own_input), batch)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.tail.wakers.lock().remove(&self.id);
        for window in self.tail.shared.lock().windows.values_mut() {
            window.positions.remove(&self.id);
        }
    }
}
