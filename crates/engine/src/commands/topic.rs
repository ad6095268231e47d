//! The topic that puts a service's statements in one order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Batch, InputId, Log, OutputId, Reader, Receipts, Record, TopicPartition, Writer};
use freshet_types::{Offset, PartitionId};

use crate::signal::Signal;
use crate::{Error, ErrorKind, Result};

/// Longer than a dead writer's transaction can stay open.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);
const CATCH_UP_POLL: Duration = Duration::from_millis(2);

pub(crate) struct CommandTopic {
    log: Arc<dyn Log>,
    partition: TopicPartition,
    reader: Box<dyn Reader>,
    input: InputId,
    position: Offset,
    /// Every server writes under one transactional id, so only the latest to take it can commit.
    writer: Option<(Box<dyn Writer>, OutputId)>,
}

/// A record, for `Command::from_bytes`.
pub(crate) type Entry = (Offset, Vec<u8>);

impl CommandTopic {
    /// The topic must exist. `arrivals` is raised when there may be something to read.
    pub fn open(log: Arc<dyn Log>, name: String, arrivals: &Arc<Signal>) -> Result<CommandTopic> {
        let (partition, position) = (TopicPartition::new(name, PartitionId(0)), Offset(0));
        if log.bounds(&partition)?.start > position {
            let topic = &partition.topic;
            let message = format!(
                "the first commands of {topic} have expired or were deleted: delete that topic, and then restore a \
                 backup or run the statements again"
            );
            return Err(Error::new(ErrorKind::Internal, message));
        }
        let (reader, input) = log.follow(&partition, position, arrivals.waker())?;
        Ok(CommandTopic { log, partition, reader, input, position, writer: None })
    }

    /// The commands that have arrived, without waiting for more.
    pub fn read_available(&mut self, entries: &mut Vec<Entry>) -> Result<()> {
        let mut batch = Batch::default();
        loop {
            self.position = self.reader.fetch(self.input, &mut batch)?.position;
            if batch.is_empty() {
                return Ok(());
            }
            entries.extend(batch.iter().map(|(offset, record)| (offset, record.value.unwrap_or_default().to_vec())));
        }
    }

    /// Every command written before now. What was read before an error is in `entries` too.
    pub fn read_to_end(&mut self, entries: &mut Vec<Entry>) -> Result<()> {
        let (end, deadline) = (self.log.bounds(&self.partition)?.end, Instant::now() + CATCH_UP_TIMEOUT);
        loop {
            self.read_available(entries)?;
            if self.position >= end {
                return Ok(());
            }
            if Instant::now() > deadline {
                return Err(Error::new(ErrorKind::Unavailable, format!("timed out reading {}", self.partition)));
            }
            std::thread::sleep(CATCH_UP_POLL);
        }
    }

    /// After this, [`CommandTopic::append`] succeeds only if no other server has written since.
    pub fn take_fence(&mut self) -> freshet_log::Result<()> {
        if self.writer.is_none() {
            let mut writer = self.log.writer(&self.partition.topic)?;
            let output = writer.open_output(&self.partition.topic, Receipts::None)?;
            self.writer = Some((writer, output));
        }
        Ok(())
    }

    /// After an error the commands may or may not be there: take the fence again, and read to the end.
    pub fn append(&mut self, commands: &[Vec<u8>]) -> freshet_log::Result<()> {
        let (mut writer, output) =
            self.writer.take().ok_or_else(|| freshet_log::Error::Fenced(self.partition.topic.clone()))?;
        for command in commands {
            writer.send(output, PartitionId(0), &Record { value: Some(command), ..Record::default() })?;
        }
        writer.commit()?;
        self.writer = Some((writer, output));
        Ok(())
    }
}
