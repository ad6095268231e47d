//! `cache.max.bytes.buffering`.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use freshet_log::{Batch, OutputId, Record};
use freshet_types::{Offset, PartitionId};
use hashbrown::HashTable;

use crate::worker::Outbox;

/// Holds a table's updates back, so that only the last for each key is sent.
#[derive(Default)]
pub(super) struct Coalescer {
    limit: usize,
    /// One record for each key. Its offset counts the updates, which leave in that order.
    held: Batch,
    slots: Vec<Slot>,
    positions: HashTable<u32>,
    hasher: RandomState,
    updates: Offset,
    order: Vec<(Offset, u32)>,
}

struct Slot {
    partition: PartitionId,
    /// The topic has no row for the key, so a delete need not be sent.
    is_unsent: bool,
}

impl Coalescer {
    pub fn new(limit: usize) -> Coalescer {
        Coalescer { limit, ..Coalescer::default() }
    }

    /// `is_insert` says that the key has no row before this one. Returns how many records were sent to make room.
    pub fn hold(
        &mut self,
        partition: PartitionId,
        record: &Record,
        is_insert: bool,
        output: OutputId,
        outbox: &mut Outbox,
    ) -> u64 {
        let Coalescer { held, slots, positions, hasher, updates, .. } = self;
        let key_at = |&position: &u32| held.get(position as usize).1.key.unwrap_or_default();
        let key = record.key.unwrap_or_default();
        let hash = hasher.hash_one(key);
        *updates = updates.next();
        match positions.find(hash, |position| key_at(position) == key) {
            Some(&position) => {
                slots[position as usize].partition = partition;
                held.replace(position as usize, *updates, record);
            }
            None => {
                positions.insert_unique(hash, held.len() as u32, |position| hasher.hash_one(key_at(position)));
                slots.push(Slot { partition, is_unsent: is_insert });
                held.push(*updates, record);
            }
        }
        if held.size() > self.limit { self.flush(output, outbox) } else { 0 }
    }

    pub fn flush(&mut self, output: OutputId, outbox: &mut Outbox) -> u64 {
        self.order.clear();
        for (position, ((update, record), slot)) in (0..).zip(self.held.iter().zip(&self.slots)) {
            if record.value.is_some() || !slot.is_unsent {
                self.order.push((update, position));
            }
        }
        self.order.sort_unstable();
        for &(_, position) in &self.order {
            outbox.put(output, self.slots[position as usize].partition, &self.held.get(position as usize).1);
        }
        self.clear();
        self.order.len() as u64
    }

    /// The bytes of the records that it holds.
    pub fn size(&self) -> usize {
        self.held.size()
    }

    /// If it holds nothing.
    pub fn free_room(&mut self) {
        if self.held.is_empty() {
            *self = Coalescer::new(self.limit);
        }
    }

    fn clear(&mut self) {
        self.held.clear();
        self.slots.clear();
        self.positions.clear();
    }
}
