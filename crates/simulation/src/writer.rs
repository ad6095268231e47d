//! A transactional writer. Its records stay in its buffer until it flushes or commits.

use std::collections::BTreeMap;

use freshet_log::{Error, OutputId, Receipts, Record, Result, TopicPartition, Writer};
use freshet_types::{Offset, PartitionId};

use crate::client::Client;
use crate::partition::Stored;
use crate::transactions::Credentials;
use crate::{Fate, Request};

pub(crate) struct SimulatedWriter {
    client: Client,
    credentials: Credentials,
    outputs: Vec<(String, Receipts)>,
    buffer: Vec<(OutputId, PartitionId, Stored)>,
    ends: BTreeMap<(usize, PartitionId), Offset>,
    /// False again once it has asked for a commit, whatever came of that.
    can_abort: bool,
    failed_topic: Option<String>,
}

impl SimulatedWriter {
    pub fn new(client: Client, credentials: Credentials) -> SimulatedWriter {
        let (outputs, buffer, ends, can_abort, failed_topic) = Default::default();
        SimulatedWriter { client, credentials, outputs, buffer, ends, can_abort, failed_topic }
    }

    fn end(&mut self, request: Request) -> Result<()> {
        if std::mem::take(&mut self.can_abort) {
            let (fate, by) = (self.client.network.carry(request), self.credentials.clone());
            self.client.deliver(fate, move |brokers| brokers.end_transaction(&by, request == Request::Commit))?;
            self.credentials.renew();
        }
        Ok(())
    }
}

impl Writer for SimulatedWriter {
    fn open_output(&mut self, topic: &str, receipts: Receipts) -> Result<OutputId> {
        self.client.ask(|brokers| brokers.topic(topic).map(drop))?;
        self.outputs.push((topic.to_owned(), receipts));
        Ok(OutputId(self.outputs.len() - 1))
    }

    fn send(&mut self, output: OutputId, partition: PartitionId, record: &Record) -> Result<()> {
        self.buffer.push((output, partition, Stored::new(record)));
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let (mut records, network) = (std::mem::take(&mut self.buffer), &self.client.network);
        if records.is_empty() {
            return Ok(());
        }
        self.can_abort = true;
        let fate = network.carry(Request::Produce);
        if let Fate::PartlyLost(percent) = fate {
            records.truncate(records.len() * percent / 100);
        }
        let addressed = Vec::from_iter(records.into_iter().map(|(output, partition, record)| {
            (output, TopicPartition::new(&self.outputs[output.0].0, partition), record, network.marker_delay())
        }));
        let by = self.credentials.clone();
        let produce = move |brokers: &mut crate::Brokers| {
            let outcomes = addressed.into_iter().map(|(output, at, record, delay)| {
                let end = brokers.produce(&by, &at, record, delay).map_err(|error| (error, at.topic))?;
                Ok(((output.0, at.partition), end))
            });
            Ok(outcomes.collect::<std::result::Result<Vec<_>, (Error, String)>>())
        };
        let ends = self.client.deliver(fate, produce)?.map_err(|(error, topic)| {
            self.failed_topic = Some(topic);
            error
        })?;
        self.ends.extend(ends.into_iter().filter(|((output, _), _)| self.outputs[*output].1 == Receipts::EndOffsets));
        Ok(())
    }

    fn commit(&mut self) -> Result<Vec<(OutputId, PartitionId, Offset)>> {
        self.flush()?;
        self.end(Request::Commit)?;
        Ok(std::mem::take(&mut self.ends).into_iter().map(|((output, to), end)| (OutputId(output), to, end)).collect())
    }

    fn abort(&mut self) -> Result<()> {
        (self.buffer, self.ends) = Default::default();
        self.end(Request::Abort)
    }

    fn failed_topic(&self) -> Option<String> {
        self.failed_topic.clone()
    }
}

impl Drop for SimulatedWriter {
    fn drop(&mut self) {
        // If this fails, the timeout ends the transaction.
        drop(self.abort());
    }
}
