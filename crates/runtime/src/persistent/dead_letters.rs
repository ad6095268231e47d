//! `DEAD_LETTER_TOPIC`: each record that is skipped, written in the transaction that moves past it.

use freshet_log::{Error, HeaderBuf, OutputId, Record};
use freshet_types::{PartitionId, QueryId};

use super::outputs::Opening;
use crate::origin::Origin;
use crate::stats::shortened;
use crate::worker::Outbox;
use crate::{Cause, Result};

pub(super) struct DeadLetters {
    query: QueryId,
    /// For each input topic that has one: the output, and its number of partitions.
    outputs: Vec<(String, OutputId, u32)>,
    headers: HeaderBuf,
}

impl DeadLetters {
    pub fn open(opening: &mut Opening) -> DeadLetters {
        let (query, mut outputs) = (opening.query, Vec::new());
        for input in query.wiring.stages.iter().flat_map(|stage| &stage.inputs) {
            if let Some(topic) = query.spec.plan.dead_letter_topic(&input.topic) {
                let (output, partitions) = opening.users_topic(topic);
                outputs.push((input.topic.clone(), output, partitions));
            }
        }
        DeadLetters { query: query.spec.id.clone(), outputs, headers: HeaderBuf::default() }
    }

    pub fn takes_from(&self, origin: &Origin) -> bool {
        self.output_for(origin).is_some()
    }

    fn output_for(&self, origin: &Origin) -> Option<(OutputId, u32)> {
        let found = self.outputs.iter().find(|(topic, ..)| *topic == origin.place.0.topic);
        found.map(|&(_, output, partitions)| (output, partitions))
    }

    /// The letter has the present time, so that retention counts from now. Returns its bytes.
    #[cold]
    pub fn send(&mut self, origin: &Origin, cause: Cause, problem: &str, outbox: &mut Outbox) -> Result<usize> {
        let Some((output, partitions)) = self.output_for(origin) else { return Ok(0) };
        // A null value would be a tombstone, which no query of the dead letters could see.
        let original = origin.record.copied().unwrap_or(Record { value: Some(b""), ..Record::default() });
        let (from, offset) = origin.source();
        let notes = [
            ("__freshet.error.query", Some(self.query.0.clone())),
            ("__freshet.error.cause", Some(cause.name().to_owned())),
            ("__freshet.error.message", Some(shortened(problem).to_owned())),
            ("__freshet.error.topic", Some(from.topic.clone())),
            ("__freshet.error.partition", Some(from.partition.to_string())),
            ("__freshet.error.offset", Some(offset.to_string())),
            ("__freshet.error.timestamp", original.timestamp.map(|time| time.0.to_string())),
        ];
        let notes = || notes.iter().map(|(name, value)| (*name, value.as_deref().map(str::as_bytes)));
        self.headers.clear();
        origin.headers.iter().chain(notes()).for_each(|(name, value)| self.headers.push(name, value));
        let (place, mut few_headers) = (format!("{}/{}/{offset}", from.topic, from.partition), HeaderBuf::default());
        let mut letter = Record { timestamp: None, headers: self.headers.as_headers(), ..original };
        if let Some(Error::KeyNeeded(_)) = outbox.refusal(output, &letter)? {
            letter.key = Some(place.as_bytes());
        }
        // The notes still say where the record is.
        if let Some(refusal) = outbox.refusal(output, &letter)? {
            notes().for_each(|(name, value)| few_headers.push(name, value));
            few_headers.push("__freshet.error.omitted", Some(refusal.to_string().as_bytes()));
            letter = Record {
                key: Some(place.as_bytes()),
                value: Some(b""),
                timestamp: None,
                headers: few_headers.as_headers(),
            };
        }
        outbox.send(output, PartitionId(from.partition.0 % partitions), &letter)?;
        Ok(letter.size())
    }
}
