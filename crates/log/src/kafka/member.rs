//! A reader and a writer with a seat in a consumer group.
//!
//! The group's client only holds the seat and never fetches. So an input starts exactly where its owner says, after its
//! state is restored, with no pausing, seeking or fetched records to throw away.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_types::{Offset, PartitionId};

use super::admin::Admin;
use super::failure::{explain, is_unknown_topic};
use super::native::{Code, Failure, Generation, GroupEvent, Seat};
use super::reader::KafkaReader;
use super::settings::Role;
use super::writer::{KafkaWriter, is_fenced};
use super::{KafkaSettings, REQUEST_TIMEOUT};
use crate::inputs::check_assigned;
use crate::{
    Batch, Error, Fetched, InputId, Member, Membership, OutputId, Reader, Receipts, Record, Result, TopicPartition,
    Waker, Writer,
};

pub(super) struct KafkaMember {
    reader: KafkaReader,
    writer: KafkaWriter,
    seat: Seat,
    admin: Arc<Admin>,
    membership: Membership,
    share: Vec<TopicPartition>,
    /// The generation that gave `share`. A later one would let a member commit partitions that it has lost.
    generation: Option<Generation>,
    /// Where each input was opened or last committed.
    resume_at: HashMap<InputId, Offset>,
}

impl KafkaMember {
    pub fn join(
        settings: &KafkaSettings,
        admin: Arc<Admin>,
        membership: &Membership,
        waker: Waker,
    ) -> Result<KafkaMember> {
        for topic in &membership.topics {
            admin.describe_topic(topic)?.ok_or_else(|| Error::UnknownTopic(topic.clone()))?;
        }
        // First, so that the transaction of an earlier holder is over before its offsets are read.
        let writer = KafkaWriter::new(settings, &membership.member_id)?;
        let mut config = settings.config(Role::Group)?;
        config.set("group.id", &membership.group).set("group.instance.id", &membership.member_id);
        Ok(KafkaMember {
            seat: Seat::take(&config, &membership.topics, waker.clone())?,
            reader: KafkaReader::new(settings, waker)?,
            writer,
            admin,
            membership: membership.clone(),
            share: Vec::new(),
            generation: None,
            resume_at: HashMap::new(),
        })
    }

    /// Fails unless the client will get over `failure` by itself.
    fn tolerate(&self, failure: Failure) -> Result<()> {
        let (group, client) = (&self.membership.group, self.seat.client());
        let failure = match client.fatal_failure() {
            Some(fatal) if is_fenced(fatal.code) => return Err(Error::Fenced(self.membership.member_id.clone())),
            Some(fatal) => fatal,
            None if is_unknown_topic(failure.code) => {
                for topic in &self.membership.topics {
                    self.admin.describe_topic(topic)?.ok_or_else(|| Error::UnknownTopic(topic.clone()))?;
                }
                return Ok(());
            }
            None if needs_an_operator(failure.code) => failure,
            None => {
                tracing::debug!(group, "{}", failure.text);
                return Ok(());
            }
        };
        Err(explain(client, format_args!("take part in group '{group}'"), failure))
    }
}

fn needs_an_operator(code: Code) -> bool {
    matches!(
        code,
        Code::GroupAuthorizationFailed
            | Code::TopicAuthorizationFailed
            | Code::Authentication
            | Code::InvalidSessionTimeout
            | Code::InvalidGroupId
            | Code::InconsistentGroupProtocol
            | Code::GroupMaxSizeReached
    )
}

impl Reader for KafkaMember {
    fn open_input(&mut self, partition: &TopicPartition, from: Offset) -> Result<InputId> {
        check_assigned(&self.share, partition)?;
        let input = self.reader.open_input(partition, from)?;
        self.resume_at.insert(input, from);
        Ok(input)
    }

    fn close_input(&mut self, input: InputId) -> Result<()> {
        self.resume_at.remove(&input);
        self.reader.close_input(input)
    }

    fn fetch(&mut self, input: InputId, batch: &mut Batch) -> Result<Fetched> {
        self.reader.fetch(input, batch)
    }
}

impl Writer for KafkaMember {
    fn open_output(&mut self, topic: &str, receipts: Receipts) -> Result<OutputId> {
        self.writer.open_output(topic, receipts)
    }

    fn send(&mut self, output: OutputId, partition: PartitionId, record: &Record) -> Result<()> {
        self.writer.send(output, partition, record)
    }

    fn commit(&mut self, offsets: &[(InputId, Offset)]) -> Result<Vec<(OutputId, PartitionId, Offset)>> {
        let mut offsets = offsets.to_vec();
        // Kafka checks the generation only along with an offset, so a transaction that moves none repeats one.
        if offsets.is_empty() && self.writer.in_transaction() {
            offsets.extend(self.resume_at.iter().map(|(&input, &offset)| (input, offset)).next());
        }
        let named = offsets.iter().map(|&(input, offset)| Ok((self.reader.inputs.get(input)?.0.clone(), offset)));
        let named = named.collect::<Result<Vec<_>>>()?;
        if let Some(generation) = self.generation.as_ref().filter(|_| !named.is_empty()) {
            self.writer.send_offsets(&named, generation)?;
        }
        let receipts = self.writer.commit(&[])?;
        self.resume_at.extend(offsets);
        Ok(receipts)
    }

    fn abort(&mut self) -> Result<()> {
        self.writer.abort()
    }
}

impl Member for KafkaMember {
    fn poll_assignment(&mut self) -> Result<Option<Vec<TopicPartition>>> {
        let mut rebalanced = false;
        while let Some(event) = self.seat.next_event(Duration::ZERO) {
            match event {
                GroupEvent::Assigned(share, generation) => (self.share, self.generation) = (share, Some(generation)),
                GroupEvent::Revoked => (self.share, self.generation) = (Vec::new(), None),
                GroupEvent::Failed(failure) => {
                    self.tolerate(failure)?;
                    continue;
                }
            }
            rebalanced = true;
            self.reader.inputs.close_all();
            self.resume_at.clear();
            self.writer.abort()?;
        }
        Ok(rebalanced.then(|| self.share.clone()))
    }

    fn committed(&mut self, partitions: &[TopicPartition]) -> Result<Vec<Option<Offset>>> {
        self.admin.committed(&self.membership.group, partitions)
    }

    /// Closing a static member keeps its seat, but unsubscribing gives it up. A member cannot leave in the middle of a
    /// rebalance: if one outlasts the wait, the seat is freed by the session timeout instead.
    fn leave(mut self: Box<Self>) -> Result<()> {
        self.writer.abort()?;
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        let mut joining = self.generation.is_none() && !self.seat.is_known_to_group();
        let mut unsubscribed = false;
        while (joining || self.seat.is_known_to_group()) && Instant::now() < deadline {
            if !joining && !std::mem::replace(&mut unsubscribed, true) {
                self.seat.unsubscribe();
            }
            match self.seat.next_event(Duration::from_millis(5)) {
                Some(GroupEvent::Failed(failure)) => self.tolerate(failure)?,
                Some(_) => joining = false,
                None => {}
            }
        }
        self.seat.close(deadline);
        Ok(())
    }
}
