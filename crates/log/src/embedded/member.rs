//! A reader and a writer that are a member of a group.

use std::sync::Arc;

use freshet_types::{Offset, PartitionId};
use parking_lot::Mutex;

use super::group::{Group, Subscription, Ticket};
use super::reader::EmbeddedReader;
use super::store::Store;
use super::writer::EmbeddedWriter;
use crate::inputs::check_assigned;
use crate::{
    Batch, Error, Fetched, InputId, Member, Membership, OutputId, Reader, Receipts, Record, Result, TopicPartition,
    Waker, Writer,
};

pub(super) struct EmbeddedMember {
    reader: EmbeddedReader,
    writer: EmbeddedWriter,
    group_name: String,
    group: Arc<Mutex<Group>>,
    ticket: Ticket,
    assignment: Vec<TopicPartition>,
}

impl EmbeddedMember {
    pub fn join(
        store: Arc<Store>,
        group: Arc<Mutex<Group>>,
        membership: &Membership,
        topics: Subscription,
        waker: Waker,
    ) -> EmbeddedMember {
        let writer = EmbeddedWriter::new(store.clone(), &membership.member_id);
        let ticket = group.lock().join(&membership.member_id, topics, waker.clone());
        let reader = EmbeddedReader::new(store, waker);
        EmbeddedMember { reader, writer, group_name: membership.group.clone(), group, ticket, assignment: Vec::new() }
    }
}

impl Drop for EmbeddedMember {
    fn drop(&mut self) {
        self.group.lock().vacate(&self.ticket);
    }
}

impl Reader for EmbeddedMember {
    fn open_input(&mut self, partition: &TopicPartition, from: Offset) -> Result<InputId> {
        check_assigned(&self.assignment, partition)?;
        self.reader.open_input(partition, from)
    }

    fn close_input(&mut self, input: InputId) -> Result<()> {
        self.reader.close_input(input)
    }

    fn known_end(&mut self, input: InputId) -> Option<Offset> {
        self.reader.known_end(input)
    }

    fn fetch(&mut self, input: InputId, batch: &mut Batch) -> Result<Fetched> {
        self.reader.fetch(input, batch)
    }
}

impl Writer for EmbeddedMember {
    fn open_output(&mut self, topic: &str, receipts: Receipts) -> Result<OutputId> {
        self.writer.open_output(topic, receipts)
    }

    fn refusal(&mut self, output: OutputId, record: &Record) -> Result<Option<Error>> {
        self.writer.refusal(output, record)
    }

    fn send(&mut self, output: OutputId, partition: PartitionId, record: &Record) -> Result<()> {
        self.writer.send(output, partition, record)
    }

    fn commit(&mut self, offsets: &[(InputId, Offset)]) -> Result<Vec<(OutputId, PartitionId, Offset)>> {
        let offsets = offsets.iter().map(|&(input, offset)| {
            self.reader.inputs.get(input).map(|(at, input)| (input.topic.clone(), at.partition, offset))
        });
        let offsets = offsets.collect::<Result<Vec<_>>>()?;
        self.writer.commit_if(Some((&self.group_name, &offsets)), || self.group.lock().keeps_assignment(&self.ticket))
    }

    fn abort(&mut self) -> Result<()> {
        self.writer.abort()
    }
}

impl Member for EmbeddedMember {
    fn poll_assignment(&mut self) -> Result<Option<Vec<TopicPartition>>> {
        if self.writer.is_fenced() {
            return Err(Error::Fenced(self.writer.id.clone()));
        }
        let Some(assignment) = self.group.lock().take_new_assignment(&self.ticket) else { return Ok(None) };
        self.reader.inputs.close_all();
        self.writer.abort()?;
        self.assignment.clone_from(&assignment);
        Ok(Some(assignment))
    }

    fn committed(&mut self, partitions: &[TopicPartition]) -> Result<Vec<Option<Offset>>> {
        self.writer.store.committed(&self.group_name, partitions)
    }

    fn leave(self: Box<Self>) -> Result<()> {
        self.group.lock().leave(&self.ticket);
        Ok(())
    }
}
