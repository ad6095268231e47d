//! The partitions that a reader has open.

use std::collections::BTreeMap;

use crate::{Error, InputId, Result, TopicPartition};

/// Ids are never reused, so one that has been closed cannot reach another partition.
pub(crate) struct Inputs<T> {
    open: BTreeMap<usize, (TopicPartition, T)>,
    next_id: usize,
}

impl<T> Inputs<T> {
    pub fn new() -> Inputs<T> {
        Inputs { open: BTreeMap::new(), next_id: 0 }
    }

    pub fn open(&mut self, partition: &TopicPartition, start: impl FnOnce() -> Result<T>) -> Result<InputId> {
        if self.open.values().any(|(open, _)| open == partition) {
            return Err(Error::Misuse(format!("{partition} is already open")));
        }
        self.next_id += 1;
        self.open.insert(self.next_id, (partition.clone(), start()?));
        Ok(InputId(self.next_id))
    }

    pub fn get(&mut self, input: InputId) -> Result<(&TopicPartition, &mut T)> {
        let (partition, state) =
            self.open.get_mut(&input.0).ok_or_else(|| Error::Misuse("the input is closed".into()))?;
        Ok((partition, state))
    }

    pub fn count(&self) -> usize {
        self.open.len()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&TopicPartition, &mut T)> {
        self.open.values_mut().map(|(partition, state)| (&*partition, state))
    }

    pub fn close(&mut self, input: InputId) {
        self.open.remove(&input.0);
    }
}
