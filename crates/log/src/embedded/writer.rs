//! Gathers a transaction in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use freshet_types::{Offset, PartitionId};

use super::chunk::Chunk;
use super::store::Store;
use super::topic::Topic;
use crate::{Error, OutputId, Receipts, Record, Result, Writer};

pub(super) struct Output {
    pub topic: Arc<Topic>,
    pub receipts: Receipts,
    /// For each partition.
    chunks: Vec<Vec<Chunk>>,
}

impl Output {
    pub fn new(topic: Arc<Topic>, receipts: Receipts) -> Output {
        Output { chunks: (0..topic.description.partitions).map(|_| Vec::new()).collect(), topic, receipts }
    }

    pub fn push(&mut self, partition: PartitionId, record: &Record) -> Result<()> {
        if record.size() > self.topic.max_record_size() {
            return Err(Error::RecordTooLarge { topic: self.topic.description.name.clone(), size: record.size() });
        }
        let chunks =
            self.chunks.get_mut(partition.0 as usize).ok_or_else(|| self.topic.unknown_partition(partition))?;
        if chunks.last().is_none_or(Chunk::is_full) {
            let capacity = chunks.last().map_or(0, |full| full.bytes.len().min(128 << 10));
            chunks.last_mut().into_iter().for_each(Chunk::pack);
            chunks.push(Chunk { bytes: Vec::with_capacity(capacity), ..Chunk::default() });
        }
        chunks.last_mut().expect("there is an open chunk").push(record);
        Ok(())
    }

    /// The earlier chunks were packed when they were full.
    pub fn pack(&mut self) {
        self.chunks.iter_mut().filter_map(|chunks| chunks.last_mut()).for_each(Chunk::pack);
    }

    pub fn pending(&self) -> impl Iterator<Item = (PartitionId, &[Chunk])> {
        (0..).map(PartitionId).zip(self.chunks.iter().map(Vec::as_slice)).filter(|(_, chunks)| !chunks.is_empty())
    }

    pub fn clear(&mut self) {
        self.chunks.iter_mut().for_each(Vec::clear);
    }
}

pub(super) struct EmbeddedWriter {
    store: Arc<Store>,
    id: String,
    fenced: Arc<AtomicBool>,
    outputs: Vec<Output>,
}

impl EmbeddedWriter {
    pub fn new(store: Arc<Store>, id: &str) -> EmbeddedWriter {
        EmbeddedWriter { fenced: store.fence(id), store, id: id.into(), outputs: Vec::new() }
    }
}

impl Writer for EmbeddedWriter {
    fn open_output(&mut self, topic: &str, receipts: Receipts) -> Result<OutputId> {
        let topic = self.store.topic(topic)?;
        let same = |output: &Output| Arc::ptr_eq(&output.topic, &topic) && output.receipts == receipts;
        Ok(OutputId(self.outputs.iter().position(same).unwrap_or_else(|| {
            self.outputs.push(Output::new(topic, receipts));
            self.outputs.len() - 1
        })))
    }

    fn send(&mut self, output: OutputId, partition: PartitionId, record: &Record) -> Result<()> {
        self.outputs[output.0].push(partition, record)
    }

    fn commit(&mut self) -> Result<Vec<(OutputId, PartitionId, Offset)>> {
        self.store.commit(&mut self.outputs, || match self.fenced.load(Ordering::Acquire) {
            true => Err(Error::Fenced(self.id.clone())),
            false => Ok(()),
        })
    }

    fn abort(&mut self) -> Result<()> {
        self.outputs.iter_mut().for_each(Output::clear);
        Ok(())
    }
}
