//! Writes records, in transactions or outside them.

use std::sync::Arc;
use std::time::Duration;

use freshet_types::{Offset, PartitionId, Timestamp};

use super::admin::Admin;
use super::failure::{explain, find_topic, is_unknown_topic};
use super::native::{Code, Failure, Outcome, Producer};
use super::old_records::{Marker, OldRecords};
use super::output_limit::{OutputLimit, compresses};
use super::settings::Role;
use super::{KafkaSettings, PATIENCE, REQUEST_TIMEOUT};
use crate::{Error, OutputId, Receipts, Record, Result, TopicInfo, TopicPartition, Writer};

/// A producer with its outputs.
pub(super) struct Sender {
    producer: Producer,
    transactional_id: String,
    outputs: Vec<Output>,
    /// For each output.
    limits: Vec<OutputLimit>,
    old_records: Vec<OldRecords>,
    /// Only a writer's senders have one, since its transactional id is named after the writer's.
    marker: Option<Marker>,
    /// Nothing has been sent since the last flush, which may be long ago.
    is_resting: bool,
    compresses: bool,
    admin: Arc<Admin>,
}

type Output = (TopicInfo, Receipts);

/// Each of a writer's has that writer's id.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Transactions(&'a str),
    ImmediateOutputs(&'a str),
    Appends,
}

impl Sender {
    pub fn new(settings: &KafkaSettings, admin: &Arc<Admin>, purpose: Purpose) -> Result<Sender> {
        let (transactional_id, marker) = match purpose {
            Purpose::Transactions(id) => (Some(id), Some(Marker::beside(id, settings))),
            Purpose::ImmediateOutputs(id) => (None, Some(Marker::beside(id, settings))),
            Purpose::Appends => (None, None),
        };
        let mut config = settings.config(if transactional_id.is_some() { Role::Producer } else { Role::Appender })?;
        match transactional_id {
            Some(id) => config.native.set("transactional.id", id),
            None => config.native.set("message.timeout.ms", PATIENCE.as_millis().to_string()),
        };
        let transactional_id = transactional_id.unwrap_or_default().into();
        let compresses = compresses(&config);
        let (producer, admin) = (Producer::new(&config)?, admin.clone());
        Ok(Sender {
            producer,
            transactional_id,
            outputs: Vec::new(),
            limits: Vec::new(),
            old_records: Vec::new(),
            marker,
            is_resting: true,
            compresses,
            admin,
        })
    }

    pub fn open_output(&mut self, topic: &str, receipts: Receipts) -> Result<OutputId> {
        let (topic, info) = find_topic(self.producer.client(), topic)?;
        if let Some(known) = self.outputs.iter().position(|output| output.0 == info && output.1 == receipts) {
            return Ok(OutputId(known));
        }
        let id = self.producer.add_output(topic, info.partitions, receipts);
        let settings = self.admin.settings_for_writer(&info.name);
        self.limits.push(OutputLimit::new(&settings, self.producer.batch_bytes(), info.partitions));
        self.old_records.push(OldRecords::new(&settings));
        self.outputs.push((info, receipts));
        Ok(id)
    }

    #[inline]
    pub fn send(&mut self, output: OutputId, partition: PartitionId, record: &Record) -> Result<()> {
        let (topic, _) = &self.outputs[output.0];
        if partition.0 >= topic.partitions {
            return Err(Error::UnknownPartition(TopicPartition::new(&topic.name, partition)));
        }
        if std::mem::take(&mut self.is_resting) {
            let now = Timestamp::now();
            self.old_records.iter_mut().for_each(|old| old.follow_clock(now));
        }
        if self.old_records[output.0].needs_marker(record)
            && let Some(marker) = &self.marker
        {
            self.old_records[output.0].mark(topic, marker, &self.admin);
        }
        let (limit, size) = (&mut self.limits[output.0], record.size());
        if !(limit.takes(size) && limit.add(partition, size)) {
            self.start_batch(output, partition, size)?;
        }
        let sent = self.producer.send(output, partition, record);
        sent.map_err(|failure| self.error(&self.outputs[output.0].0.name, size, failure))
    }

    /// For a record that may fit only a batch of its own, if any.
    #[cold]
    fn start_batch(&mut self, output: OutputId, partition: PartitionId, size: usize) -> Result<()> {
        self.flush()?;
        if !self.limits[output.0].takes(size) && !self.compresses {
            // The limit may have been raised since.
            let (topic, _) = &self.outputs[output.0];
            self.limits[output.0].follow(&self.admin.settings_for_writer(&topic.name));
            if !self.limits[output.0].takes(size) {
                return Err(Error::RecordTooLarge { topic: topic.name.clone(), size });
            }
        }
        self.limits[output.0].add(partition, size);
        Ok(())
    }

    /// Waits until everything sent is acknowledged.
    pub fn flush(&mut self) -> Result<()> {
        let flushed = self.producer.flush(PATIENCE);
        self.limits.iter_mut().for_each(OutputLimit::note_flush);
        self.is_resting = true;
        match self.producer.client().undelivered() {
            Some(lost) => Err(self.error(&lost.topic, lost.size, lost.failure)),
            None => self.check("write records", flushed),
        }
    }

    #[cold]
    fn error(&self, topic: &str, size: usize, failure: Failure) -> Error {
        // One record that is refused makes the rest of its transaction fail, for a reason that says less.
        let (topic, size, failure) = match self.producer.client().undelivered() {
            Some(lost) => (lost.topic, lost.size, lost.failure),
            None => (topic.into(), size, failure),
        };
        match failure.code {
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => Error::RecordTooLarge { topic, size },
            code if is_unknown_topic(code) => Error::UnknownTopic(topic),
            _ => self.fenced_or(&format!("write to topic '{topic}'"), failure),
        }
    }

    fn check<T>(&self, action: &str, outcome: Outcome<T>) -> Result<T> {
        outcome.map_err(|failure| match self.producer.client().undelivered() {
            Some(lost) => self.error(&lost.topic, lost.size, lost.failure),
            None => self.fenced_or(action, failure),
        })
    }

    fn fenced_or(&self, action: &str, failure: Failure) -> Error {
        let failure = self.producer.client().fatal_failure().unwrap_or(failure);
        if is_fenced(failure.code) && !self.transactional_id.is_empty() {
            return Error::Fenced(self.transactional_id.clone());
        }
        explain(self.producer.client(), action, failure)
    }
}

pub(super) fn is_fenced(code: Code) -> bool {
    matches!(code, Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch | Code::FencedInstanceId)
}

pub(super) struct KafkaWriter {
    sender: Sender,
    in_transaction: bool,
    /// Writes the immediate outputs, whose ids begin at [`FIRST_IMMEDIATE`].
    immediate: Option<Sender>,
    settings: KafkaSettings,
}

const FIRST_IMMEDIATE: usize = 1 << 30;

impl KafkaWriter {
    pub fn new(settings: &KafkaSettings, admin: &Arc<Admin>, transactional_id: &str) -> Result<KafkaWriter> {
        let sender = Sender::new(settings, admin, Purpose::Transactions(transactional_id))?;
        // With no broker connected yet, librdkafka would look for the coordinator only half a second later.
        sender.check("list its brokers", sender.producer.client().ping(REQUEST_TIMEOUT))?;
        sender.check("start a transactional writer", sender.producer.init_transactions(PATIENCE))?;
        Ok(KafkaWriter { sender, in_transaction: false, immediate: None, settings: settings.clone() })
    }

    #[inline]
    fn begin(&mut self) -> Result<()> {
        if !self.in_transaction {
            self.sender.check("begin a transaction", self.sender.producer.begin())?;
            self.in_transaction = true;
        }
        Ok(())
    }
}

impl Writer for KafkaWriter {
    fn open_output(&mut self, topic: &str, receipts: Receipts) -> Result<OutputId> {
        self.sender.open_output(topic, receipts)
    }

    fn open_immediate_output(&mut self, topic: &str) -> Result<OutputId> {
        let sender = match &mut self.immediate {
            Some(sender) => sender,
            none => {
                let purpose = Purpose::ImmediateOutputs(&self.sender.transactional_id);
                none.insert(Sender::new(&self.settings, &self.sender.admin, purpose)?)
            }
        };
        Ok(OutputId(FIRST_IMMEDIATE + sender.open_output(topic, Receipts::None)?.0))
    }

    #[inline]
    fn send(&mut self, output: OutputId, partition: PartitionId, record: &Record) -> Result<()> {
        if let Some((sender, index)) = self.immediate.as_mut().zip(output.0.checked_sub(FIRST_IMMEDIATE)) {
            return sender.send(OutputId(index), partition, record);
        }
        self.begin()?;
        self.sender.send(output, partition, record)
    }

    fn flush(&mut self) -> Result<()> {
        self.immediate.iter_mut().try_for_each(Sender::flush)?;
        if self.in_transaction { self.sender.flush() } else { Ok(()) }
    }

    fn failed_topic(&self) -> Option<String> {
        let mut senders = self.immediate.iter().chain([&self.sender]);
        senders.find_map(|sender| Some(sender.producer.client().undelivered()?.topic))
    }

    fn commit(&mut self) -> Result<Vec<(OutputId, PartitionId, Offset)>> {
        self.flush()?;
        if !self.in_transaction {
            return Ok(Vec::new());
        }
        let receipts =
            self.sender.check("learn where records were written", self.sender.producer.take_end_offsets())?;
        self.sender.check("commit a transaction", self.sender.producer.commit(PATIENCE))?;
        self.in_transaction = false;
        Ok(receipts)
    }

    fn abort(&mut self) -> Result<()> {
        if self.in_transaction {
            self.sender.check("abort a transaction", self.sender.producer.abort(PATIENCE))?;
            self.in_transaction = false;
        }
        Ok(())
    }
}

impl Drop for KafkaWriter {
    fn drop(&mut self) {
        // An open transaction holds up every reader of its partitions. If this fails, the broker's timeout ends it.
        if self.in_transaction
            && let Err(failure) = self.sender.producer.abort(Duration::from_secs(2))
        {
            tracing::debug!(writer = self.sender.transactional_id, "transaction left open: {}", failure.text);
        }
    }
}
