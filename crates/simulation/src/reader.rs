//! A reader, whose knowledge of each partition's end may be out of date.

use std::collections::BTreeMap;

use freshet_log::{Batch, Error, Fetched, InputId, Reader, Result, TopicPartition, Waker};
use freshet_types::Offset;

use crate::Delivery;
use crate::client::Client;

pub(crate) struct SimulatedReader {
    client: Client,
    waker: Waker,
    inputs: BTreeMap<usize, Input>,
}

struct Input {
    at: TopicPartition,
    waker: Waker,
    position: Offset,
    /// The stable end, as last heard of.
    end: Offset,
    has_fetched: bool,
}

impl SimulatedReader {
    pub fn new(client: Client, waker: Waker) -> SimulatedReader {
        SimulatedReader { client, waker, inputs: BTreeMap::new() }
    }
}

impl Reader for SimulatedReader {
    fn open_input_waking(&mut self, at: &TopicPartition, from: Offset, waker: Option<Waker>) -> Result<InputId> {
        if self.inputs.values().any(|input| input.at == *at) {
            return Err(Error::Misuse(format!("{at} is already open")));
        }
        let (brokers, waker) = (&mut self.client.kafka.brokers(), waker.unwrap_or_else(|| self.waker.clone()));
        let (number, partition) = (brokers.new_number(), brokers.partition(at)?);
        partition.readers.insert(number, waker.clone());
        let end = partition.bounds().stable_end;
        self.inputs.insert(number, Input { at: at.clone(), waker, position: from, end, has_fetched: false });
        Ok(InputId(number))
    }

    fn close_input(&mut self, input: InputId) -> Result<()> {
        if let Some(closed) = self.inputs.remove(&input.0)
            && let Ok(partition) = self.client.kafka.brokers().partition(&closed.at)
        {
            partition.readers.remove(&input.0);
        }
        Ok(())
    }

    fn fetch(&mut self, id: InputId, batch: &mut Batch) -> Result<Fetched> {
        batch.clear();
        let input = self.inputs.get_mut(&id.0).ok_or_else(|| Error::Misuse("the input is closed".into()))?;
        let (delivery, brokers) = (self.client.network.fetch(), &mut self.client.kafka.brokers());
        let partition = brokers.partition(&input.at)?;
        let bounds = partition.bounds();
        if !(bounds.start..=bounds.end).contains(&input.position) {
            return Err(Error::OffsetOutOfRange { partition: input.at.clone(), offset: input.position });
        }
        let most = match delivery {
            Delivery::UpTo(most) => most,
            Delivery::Stale => 1,
            Delivery::Soon => {
                (input.waker)();
                return Ok(Fetched {
                    position: input.position,
                    caught_up: input.has_fetched && input.position >= input.end,
                });
            }
        };
        if delivery != Delivery::Stale && partition.leaderless_until.is_none() && partition.fetch_stalls == 0 {
            input.end = bounds.stable_end;
        }
        (input.position, input.has_fetched) = (partition.read(input.position, input.end, most, batch), true);
        Ok(Fetched { position: input.position, caught_up: input.position >= input.end })
    }

    fn known_end(&mut self, input: InputId) -> Option<Offset> {
        self.inputs.get(&input.0).filter(|input| input.has_fetched).map(|input| input.end)
    }
}

impl Drop for SimulatedReader {
    fn drop(&mut self) {
        Vec::from_iter(self.inputs.keys().copied()).into_iter().for_each(|id| drop(self.close_input(InputId(id))));
    }
}
