//! Reads partitions. A fetch that finds nothing touches memory only.

use std::sync::Arc;

use freshet_types::{Offset, PartitionId};

use super::store::Store;
use super::topic::Topic;
use crate::inputs::Inputs;
use crate::{Batch, Error, Fetched, InputId, Reader, Result, TopicPartition, Waker};

pub(super) struct EmbeddedReader {
    store: Arc<Store>,
    waker: Waker,
    inputs: Inputs<Input>,
}

struct Input {
    topic: Arc<Topic>,
    partition: PartitionId,
    position: Offset,
    waker: Waker,
}

impl Drop for Input {
    fn drop(&mut self) {
        self.topic.unwatch(self.partition, &self.waker);
    }
}

impl EmbeddedReader {
    pub fn new(store: Arc<Store>, waker: Waker) -> EmbeddedReader {
        EmbeddedReader { store, waker, inputs: Inputs::new() }
    }
}

impl Reader for EmbeddedReader {
    fn open_input_waking(&mut self, at: &TopicPartition, from: Offset, waker: Option<Waker>) -> Result<InputId> {
        let waker = waker.unwrap_or_else(|| self.waker.clone());
        self.inputs.open(at, || {
            let topic = self.store.topic(&at.topic)?;
            topic.partition(at.partition)?.watch(waker.clone());
            Ok(Input { topic, partition: at.partition, position: from, waker })
        })
    }

    fn close_input(&mut self, input: InputId) -> Result<()> {
        self.inputs.close(input);
        Ok(())
    }

    fn known_end(&mut self, input: InputId) -> Option<Offset> {
        let (at, input) = self.inputs.get(input).ok()?;
        Some(input.topic.partition(at.partition).ok()?.kept().end)
    }

    fn fetch(&mut self, input: InputId, batch: &mut Batch) -> Result<Fetched> {
        batch.clear();
        let (at, input) = self.inputs.get(input)?;
        let partition = input.topic.partition(at.partition)?;
        let (kept, from) = (partition.kept(), input.position);
        let position =
            if kept.contains(&from) { self.store.read(partition.place, from..kept.end, batch)? } else { from };
        if position == from && from != kept.end {
            return Err(Error::OffsetOutOfRange { partition: at.clone(), offset: from });
        }
        input.position = position;
        Ok(Fetched { position: input.position, caught_up: input.position == kept.end })
    }
}
