//! Where a push query with no state has got to, as a token from which a client can have it go on.

use std::fmt;

use freshet_log::{Log, TopicPartition};
use freshet_types::{Offset, PartitionId};

use crate::RowSink;
use crate::input::Input;

const VERSION: &str = "1";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Continuation {
    topic: String,
    /// For each partition, the next record to read.
    offsets: Vec<Offset>,
}

impl Continuation {
    /// For a query that has not started. Its first token says where it did.
    pub fn unstarted(topic: &str) -> Continuation {
        Continuation { topic: topic.to_owned(), offsets: Vec::new() }
    }

    pub fn parse(token: &str) -> Option<Continuation> {
        let [VERSION, topic, offsets] = token.split(':').collect::<Vec<_>>()[..] else { return None };
        let offsets = offsets.split(',').map(|offset| offset.parse().ok().filter(|&at| at >= 0).map(Offset));
        Some(Continuation { topic: topic.to_owned(), offsets: offsets.collect::<Option<_>>()? })
    }

    /// Why a query on `topic` cannot go on from here with no gap, if it cannot.
    pub fn objection(&self, topic: &str, log: &dyn Log) -> freshet_log::Result<Option<String>> {
        let made_anew = || Ok(Some(format!("it lies beyond the end of the topic {topic}, which has been made anew")));
        if self.topic != topic {
            return Ok(Some(format!("it is from a query on another topic than {topic}")));
        } else if self.offsets.len() > log.partition_count(topic)? as usize {
            return made_anew();
        }
        for (number, &offset) in (0..).zip(&self.offsets) {
            let bounds = log.bounds(&TopicPartition::new(topic, PartitionId(number)))?;
            if offset < bounds.start {
                return Ok(Some(format!(
                    "partition {number} of {topic} no longer has the records from offset {offset}"
                )));
            } else if offset > bounds.end {
                return made_anew();
            }
        }
        Ok(None)
    }

    /// Where a resumed query starts in a partition that begins at `first`, which is new if the token lacks it.
    pub(crate) fn start_of(&self, partition: PartitionId, first: Offset) -> Option<Offset> {
        (!self.offsets.is_empty()).then(|| self.offsets.get(partition.0 as usize).copied().unwrap_or(first))
    }

    /// Sends a token if `inputs` have moved. Every row before their positions must have been pushed.
    pub(crate) fn follow(&mut self, inputs: &[Input], sink: &mut dyn RowSink) {
        if inputs.iter().map(Input::position).ne(self.offsets.iter().copied()) {
            self.send(inputs, sink);
        }
    }

    pub(crate) fn send(&mut self, inputs: &[Input], sink: &mut dyn RowSink) {
        self.offsets = inputs.iter().map(Input::position).collect();
        sink.mark(&self.to_string());
    }
}

impl fmt::Display for Continuation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offsets: Vec<_> = self.offsets.iter().map(Offset::to_string).collect();
        write!(f, "{VERSION}:{}:{}", self.topic, offsets.join(","))
    }
}
