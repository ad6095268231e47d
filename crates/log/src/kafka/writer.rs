//! Writes records, in transactions or outside them.

use std::sync::Arc;
use std::time::Duration;

use freshet_types::{Offset, PartitionId, Timestamp};

use super::admin::Admin;
use super::failure::{explain, find_topic, is_unknown_topic};
use super::native::{Code, Failure, Generation, Outcome, Producer, Topic};
use super::old_records::{Marker, OldRecords};
use super::output_limit::{OutputLimit, RECORD_OVERHEAD};
use super::settings::Role;
use super::topic_rules::TopicRules;
use super::{KafkaSettings, PATIENCE, REQUEST_TIMEOUT};
use crate::inputs::check_no_offsets;
use crate::{Error, InputId, OutputId, Receipts, Record, Result, TopicInfo, TopicPartition, Writer};

/// A topic's settings are read again before a record is refused by older ones.
const SETTINGS_KEPT: Duration = Duration::from_secs(5);

/// A producer with its outputs.
pub(super) struct Sender {
    producer: Producer,
    transactional_id: String,
    outputs: Vec<Output>,
    /// For each output.
    limits: Vec<OutputLimit>,
    rules: Vec<TopicRules>,
    old_records: Vec<OldRecords>,
    /// The producer's own limit.
    max_record_bytes: usize,
    /// Only a writer's senders have one, since its transactional id is named after the writer's.
    marker: Option<Marker>,
    /// Nothing has been sent since the last flush, which may be long ago.
    is_resting: bool,
    /// A broker measures a batch after compression, so only it can tell that a record is too large.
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
        let compresses = config.native.get("compression.type").is_some_and(|kind| kind != "none");
        let (producer, admin) = (Producer::new(&config)?, admin.clone());
        Ok(Sender {
            producer,
            transactional_id,
            outputs: Vec::new(),
            limits: Vec::new(),
            rules: Vec::new(),
            old_records: Vec::new(),
            max_record_bytes: config
                .native
                .get("message.max.bytes")
                .and_then(|it| it.parse().ok())
                .unwrap_or(usize::MAX),
            marker,
            is_resting: true,
            compresses,
            admin,
        })
    }

    pub fn open_output(&mut self, topic: &str, receipts: Receipts) -> Result<OutputId> {
        let (topic, info) = find_topic(self.producer.client(), topic)?;
        let known = self.outputs.iter().position(|output| output.0 == info && output.1 == receipts);
        Ok(known.map_or_else(|| self.add_output(topic, (info, receipts)), OutputId))
    }

    /// Gives a new sender another's outputs, under the same ids.
    fn open_again(&mut self, outputs: Vec<Output>) -> Result<()> {
        for output in outputs {
            self.add_output(find_topic(self.producer.client(), &output.0.name)?.0, output);
        }
        Ok(())
    }

    fn add_output(&mut self, topic: Topic, output: Output) -> OutputId {
        let id = self.producer.add_output(topic, output.0.partitions, output.1);
        let settings = self.admin.settings_for_writer(&output.0.name);
        self.limits.push(OutputLimit::new(&settings, self.producer.batch_bytes(), output.0.partitions));
        self.rules.push(TopicRules::new(&settings));
        self.old_records.push(OldRecords::new(&settings));
        self.outputs.push(output);
        id
    }

    #[inline]
    pub fn refusal(&mut self, output: OutputId, record: &Record) -> Option<Error> {
        let refusal = self.known_refusal(output, record)?;
        if self.rules[output.0].read_at.elapsed() < SETTINGS_KEPT {
            return Some(refusal);
        }
        let (topic, _) = &self.outputs[output.0];
        let settings = self.admin.settings_for_writer(&topic.name);
        self.limits[output.0].follow(&settings);
        self.rules[output.0] = TopicRules::new(&settings);
        self.known_refusal(output, record)
    }

    #[inline]
    fn known_refusal(&mut self, output: OutputId, record: &Record) -> Option<Error> {
        let (topic, size) = (&self.outputs[output.0].0.name, record.size());
        match (self.compresses || self.limits[output.0].takes(size)) && size + RECORD_OVERHEAD <= self.max_record_bytes
        {
            true => self.rules[output.0].refusal(topic, record),
            false => Some(Error::RecordTooLarge { topic: topic.clone(), size }),
        }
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
    matches!(
        code,
        Code::Fenced
            | Code::ProducerFenced
            | Code::InvalidProducerEpoch
            | Code::FencedInstanceId
            | Code::IllegalGeneration
            | Code::UnknownMemberId
    )
}

pub(super) struct KafkaWriter {
    sender: Sender,
    in_transaction: bool,
    /// Writes the immediate outputs, whose ids begin at [`FIRST_IMMEDIATE`].
    immediate: Option<Sender>,
    /// The next commit must say whether those records were written.
    has_sent_immediate: bool,
    settings: KafkaSettings,
}

const FIRST_IMMEDIATE: usize = 1 << 30;

impl KafkaWriter {
    pub fn new(settings: &KafkaSettings, admin: &Arc<Admin>, transactional_id: &str) -> Result<KafkaWriter> {
        let sender = Sender::new(settings, admin, Purpose::Transactions(transactional_id))?;
        // With no broker connected yet, librdkafka would look for the coordinator only half a second later.
        sender.check("list its brokers", sender.producer.client().ping(REQUEST_TIMEOUT))?;
        sender.check("start a transactional writer", sender.producer.init_transactions(PATIENCE))?;
        Ok(KafkaWriter {
            sender,
            in_transaction: false,
            immediate: None,
            has_sent_immediate: false,
            settings: settings.clone(),
        })
    }

    /// What makes a writer that carries on in this one's place. `None` until all that was sent is committed.
    pub fn successor(&self) -> Option<impl FnOnce() -> Result<KafkaWriter> + use<>> {
        if self.in_transaction || self.has_sent_immediate {
            return None;
        }
        let (settings, id) = (self.settings.clone(), self.sender.transactional_id.clone());
        let (admin, outputs) = (self.sender.admin.clone(), self.sender.outputs.clone());
        let immediate = self.immediate.as_ref().map(|sender| sender.outputs.clone());
        Some(move || {
            let mut writer = KafkaWriter::new(&settings, &admin, &id)?;
            writer.sender.open_again(outputs)?;
            if let Some(outputs) = immediate {
                writer
                    .immediate
                    .insert(Sender::new(&settings, &admin, Purpose::ImmediateOutputs(&id))?)
                    .open_again(outputs)?;
            }
            Ok(writer)
        })
    }

    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    #[inline]
    fn begin(&mut self) -> Result<()> {
        if !self.in_transaction {
            self.sender.check("begin a transaction", self.sender.producer.begin())?;
            self.in_transaction = true;
        }
        Ok(())
    }

    /// The broker refuses the offsets, and so the transaction, unless `generation` is still the group's.
    pub fn send_offsets(&mut self, offsets: &[(TopicPartition, Offset)], generation: Arc<Generation>) -> Result<()> {
        self.begin()?;
        self.sender.check("commit offsets", self.sender.producer.send_offsets(offsets, generation, REQUEST_TIMEOUT))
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
    fn refusal(&mut self, output: OutputId, record: &Record) -> Result<Option<Error>> {
        Ok(match self.immediate.as_mut().zip(output.0.checked_sub(FIRST_IMMEDIATE)) {
            Some((sender, index)) => sender.refusal(OutputId(index), record),
            None => self.sender.refusal(output, record),
        })
    }

    #[inline]
    fn send(&mut self, output: OutputId, partition: PartitionId, record: &Record) -> Result<()> {
        if let Some((sender, index)) = self.immediate.as_mut().zip(output.0.checked_sub(FIRST_IMMEDIATE)) {
            self.has_sent_immediate = true;
            return sender.send(OutputId(index), partition, record);
        }
        self.begin()?;
        self.sender.send(output, partition, record)
    }

    fn commit(&mut self, offsets: &[(InputId, Offset)]) -> Result<Vec<(OutputId, PartitionId, Offset)>> {
        check_no_offsets(offsets)?;
        self.immediate.iter_mut().try_for_each(Sender::flush)?;
        self.has_sent_immediate = false;
        if !self.in_transaction {
            return Ok(Vec::new());
        }
        self.sender.flush()?;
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
