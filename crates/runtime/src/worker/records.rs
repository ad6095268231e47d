//! The records of a transaction, each with the route and the partition that it goes to.

use freshet_log::{Batch, OutputId, Record};
use freshet_types::{Offset, PartitionId};

const CHUNK_RECORDS: usize = 512;
const CHUNK_BYTES: usize = 64 << 10;

/// In chunks of one size, which the allocator hands from one transaction to the next. One growing buffer would leave
/// freed memory of every size behind it.
#[derive(Default)]
pub(crate) struct Records {
    full: Vec<Batch>,
    /// The first starts with no room, since most transactions are small.
    open: Batch,
}

impl Records {
    #[inline]
    pub fn push(&mut self, route: OutputId, partition: PartitionId, record: &Record) {
        if self.open.len() == CHUNK_RECORDS || self.open.size() + record.size() > CHUNK_BYTES {
            let next = Batch::with_room(CHUNK_RECORDS, CHUNK_BYTES.max(record.size()));
            self.full.push(std::mem::replace(&mut self.open, next));
        }
        self.open.push(Offset((route.0 as i64) << 32 | i64::from(partition.0)), record);
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn size(&self) -> usize {
        self.chunks().map(Batch::size).sum()
    }

    /// That of each record.
    pub fn routes(&self) -> impl Iterator<Item = OutputId> {
        self.chunks().flat_map(Batch::offsets).map(route_of)
    }

    pub fn iter(&self) -> impl Iterator<Item = (OutputId, PartitionId, Record<'_>)> {
        let records = self.chunks().flat_map(Batch::iter);
        records.map(|(address, record)| (route_of(address), PartitionId(address.0 as u32), record))
    }

    fn chunks(&self) -> impl Iterator<Item = &Batch> {
        self.full.iter().chain([&self.open])
    }
}

#[inline]
fn route_of(address: Offset) -> OutputId {
    OutputId((address.0 >> 32) as usize)
}
