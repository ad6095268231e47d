//! A reader and a writer that are a member of a consumer group.
//!
//! The group's client only holds the membership and never fetches. So an input starts exactly where its owner says, after its
//! state is restored, with no pausing, seeking or fetched records to throw away.

use std::collections::HashMap;
use std::sync::Arc;

use freshet_types::{Offset, PartitionId};

use super::KafkaSettings;
use super::admin::Admin;
use super::dormant::Dormant;
use super::pace::{Pace, Pacing};
use super::reader::KafkaReader;
use super::team::{Assignment, SharedConsumer};
use super::writer::KafkaWriter;
use crate::inputs::check_assigned;
use crate::{
    Batch, Error, Fetched, InputId, Member, Membership, OutputId, Reader, Receipts, Record, Result, Team,
    TopicPartition, Waker, Writer,
};

pub(super) struct KafkaMember {
    reader: KafkaReader,
    pace: Pace,
    writer: Dormant<KafkaWriter>,
    consumer: Arc<SharedConsumer>,
    team: Team,
    /// Its own part of the team's.
    assignment: Assignment,
    /// Where each input was opened or last committed.
    resume_at: HashMap<InputId, Offset>,
}

impl KafkaMember {
    pub fn join(
        settings: &KafkaSettings,
        admin: &Arc<Admin>,
        membership: &Membership,
        (team, consumer): (Team, Arc<SharedConsumer>),
        pacing: Arc<Pacing>,
        waker: Waker,
    ) -> Result<KafkaMember> {
        Ok(KafkaMember {
            reader: KafkaReader::new(settings, waker.clone())?,
            pace: Pace::new(pacing, waker),
            // This ends the transaction of an earlier holder of the id, before its offsets can be read.
            writer: Dormant::Awake(KafkaWriter::new(settings, admin, &membership.member_id)?),
            consumer,
            team,
            assignment: Assignment::default(),
            resume_at: HashMap::new(),
        })
    }
}

impl Reader for KafkaMember {
    fn open_input(&mut self, partition: &TopicPartition, from: Offset) -> Result<InputId> {
        check_assigned(&self.assignment.partitions, partition)?;
        let input = self.reader.add_input(partition, from)?;
        self.pace.note_other_inputs(&mut self.reader)?;
        self.resume_at.insert(input, from);
        Ok(input)
    }

    fn close_input(&mut self, input: InputId) -> Result<()> {
        self.resume_at.remove(&input);
        self.reader.close_input(input)?;
        self.pace.note_other_inputs(&mut self.reader)
    }

    fn fetch(&mut self, input: InputId, batch: &mut Batch) -> Result<Fetched> {
        self.pace.adjust(&mut self.reader, &mut self.writer)?;
        let fetched = self.reader.fetch(input, batch);
        if !batch.is_empty() {
            self.pace.note_news();
        }
        fetched
    }

    fn known_end(&mut self, input: InputId) -> Option<Offset> {
        // A paused query fetches nothing, and its lag must still grow.
        self.pace.adjust(&mut self.reader, &mut self.writer).ok()?;
        self.reader.known_end(input)
    }
}

impl Writer for KafkaMember {
    fn open_output(&mut self, topic: &str, receipts: Receipts) -> Result<OutputId> {
        self.writer.get()?.open_output(topic, receipts)
    }

    fn open_immediate_output(&mut self, topic: &str) -> Result<OutputId> {
        self.writer.get()?.open_immediate_output(topic)
    }

    fn refusal(&mut self, output: OutputId, record: &Record) -> Result<Option<Error>> {
        self.writer.get()?.refusal(output, record)
    }

    fn send(&mut self, output: OutputId, partition: PartitionId, record: &Record) -> Result<()> {
        self.writer.get()?.send(output, partition, record)
    }

    fn commit(&mut self, offsets: &[(InputId, Offset)]) -> Result<Vec<(OutputId, PartitionId, Offset)>> {
        let mut offsets = offsets.to_vec();
        // Kafka checks the generation only along with an offset, so a transaction that moves none repeats one.
        if offsets.is_empty() && self.writer.awake().is_some_and(|writer| writer.in_transaction()) {
            offsets.extend(self.resume_at.iter().map(|(&input, &offset)| (input, offset)).next());
        }
        let named = offsets.iter().map(|&(input, offset)| Ok((self.reader.inputs.get(input)?.0.clone(), offset)));
        let named = named.collect::<Result<Vec<_>>>()?;
        if let Some(generation) = self.assignment.generation.clone().filter(|_| !named.is_empty()) {
            let sent = self.writer.get()?.send_offsets(&named, generation);
            if let Err(Error::Fenced(_)) = sent {
                self.consumer.doubt(self.assignment.number);
            }
            sent?;
        }
        let receipts = self.writer.get()?.commit(&[])?;
        self.resume_at.extend(offsets);
        Ok(receipts)
    }

    fn abort(&mut self) -> Result<()> {
        self.writer.awake().map_or(Ok(()), KafkaWriter::abort)
    }
}

impl Member for KafkaMember {
    fn poll_assignment(&mut self) -> Result<Option<Vec<TopicPartition>>> {
        let Some(mut assignment) = self.consumer.poll(self.assignment.number)? else { return Ok(None) };
        assignment.partitions.retain(|at| at.partition.0 as usize % self.team.size == self.team.position);
        self.assignment = assignment;
        self.reader.inputs.close_all();
        self.pace.note_other_inputs(&mut self.reader)?;
        self.resume_at.clear();
        self.abort()?;
        Ok(Some(self.assignment.partitions.clone()))
    }

    fn committed(&mut self, partitions: &[TopicPartition]) -> Result<Vec<Option<Offset>>> {
        self.consumer.committed(partitions)
    }

    /// The last of a team leaves the group.
    fn leave(mut self: Box<Self>) -> Result<()> {
        self.abort()?;
        Arc::into_inner(self.consumer).map_or(Ok(()), SharedConsumer::leave)
    }
}
