//! What a topic refuses in a record. A refusal by the broker costs the whole transaction, and names no record.

use std::collections::BTreeMap;

use freshet_types::{Millis, Timestamp};

use crate::{Error, Record};

const AHEAD: &str = "message.timestamp.after.max.ms";
const BEHIND: &str = "message.timestamp.before.max.ms";
/// Kafka 3 has this one for both.
const EITHER_WAY: &str = "message.timestamp.difference.max.ms";

#[derive(Clone, Debug)]
pub struct OutputRules {
    max_record_size: usize,
    needs_key: bool,
    /// Each with the setting that it comes from.
    max_ahead: Option<(Millis, &'static str)>,
    max_behind: Option<(Millis, &'static str)>,
    /// As of the last look at the clock, which only a later record makes necessary.
    latest_allowed: Timestamp,
}

impl OutputRules {
    /// For a topic that takes any record up to this [size](Record::size).
    pub fn up_to(max_record_size: usize) -> OutputRules {
        OutputRules::of_kafka(max_record_size, &BTreeMap::new())
    }

    pub(crate) fn of_kafka(max_record_size: usize, settings: &BTreeMap<String, String>) -> OutputRules {
        let keeps_ours = settings.get("message.timestamp.type").is_none_or(|kind| kind == "CreateTime");
        let limit = |name: &'static str| {
            let millis = settings.get(name)?.parse().ok().filter(|&millis| keeps_ours && millis < i64::MAX)?;
            Some((Millis(millis), name))
        };
        OutputRules {
            max_record_size,
            needs_key: settings.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            max_ahead: limit(AHEAD).or_else(|| limit(EITHER_WAY)),
            max_behind: limit(BEHIND).or_else(|| limit(EITHER_WAY)),
            latest_allowed: Timestamp::MIN,
        }
    }

    #[inline]
    pub fn refusal(&mut self, topic: &str, record: &Record) -> Option<Error> {
        if record.size() > self.max_record_size {
            return Some(Error::RecordTooLarge { topic: topic.to_owned(), size: record.size() });
        }
        if self.needs_key && record.key.is_none() {
            return Some(Error::KeyNeeded(topic.to_owned()));
        }
        let time = record.timestamp.filter(|&time| time > self.latest_allowed || self.max_behind.is_some())?;
        let now = Timestamp::now();
        self.latest_allowed = self.max_ahead.map_or(Timestamp::MAX, |(ahead, _)| now + ahead);
        let too_late = self.max_ahead.filter(|_| time > self.latest_allowed);
        let (_, setting) = too_late.or(self.max_behind.filter(|&(behind, _)| time.0 >= 0 && time < now - behind))?;
        Some(Error::TimestampRefused { topic: topic.to_owned(), timestamp: time.0, setting })
    }
}
