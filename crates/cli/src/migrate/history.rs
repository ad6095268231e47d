//! What has been applied, as a list of events. This is a stored format: add fields with defaults; never rename one.
//!
//! A topic has no lock, but it has an order. An event says how many counted before it, and counts only if that is so.
//! Of two runs that start from the same history, one therefore wins, and the other sees that before it runs anything.

use std::collections::BTreeMap;
use std::fmt;

use freshet_types::Timestamp;
use serde::{Deserialize, Serialize};

use super::files::Migration;

const FORMAT: u64 = 1;

/// The columns of the stream over these events.
pub(super) const COLUMNS: &str = "`FORMAT` INT, `SEQUENCE` BIGINT, `ID` STRING, `VERSION` INT, `NAME` STRING, \
    `STATE` STRING, `CHECKSUM` STRING, `STARTED_ON` TIMESTAMP, `COMPLETED_ON` TIMESTAMP, `ERROR_REASON` STRING";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Event {
    format: u64,
    sequence: usize,
    /// Lets its writer recognize it.
    id: String,
    pub version: u32,
    pub name: String,
    pub state: State,
    pub checksum: String,
    pub started_on: i64,
    pub completed_on: Option<i64>,
    pub error_reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum State {
    Running,
    Migrated,
    Error,
}

/// The events that count.
#[derive(Debug, Default)]
pub(super) struct History(Vec<Event>);

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

impl Event {
    pub fn start(migration: &Migration) -> Event {
        Event {
            format: FORMAT,
            sequence: 0,
            id: String::new(),
            version: migration.version,
            name: migration.name.clone(),
            state: State::Running,
            checksum: migration.checksum(),
            started_on: Timestamp::now().0,
            completed_on: None,
            error_reason: None,
        }
    }

    pub fn ended(&self, state: State, error_reason: Option<String>) -> Event {
        Event { state, error_reason, completed_on: Some(Timestamp::now().0), ..self.clone() }
    }

    /// As the next of `history`.
    pub fn after(self, history: &History) -> Event {
        Event { sequence: history.0.len(), id: uuid::Uuid::new_v4().to_string(), ..self }
    }
}

impl History {
    /// From the topic's records, one to a line. One that is no event is passed over.
    pub fn replay(records: &[u8]) -> Result<History, String> {
        let mut events = Vec::new();
        for (record, number) in records.split(|&byte| byte == b'\n').zip(1..) {
            match serde_json::from_slice(record).ok().and_then(|json: serde_json::Value| json["format"].as_u64()) {
                None => continue,
                Some(FORMAT) => {}
                Some(other) => {
                    return Err(format!("record {number} has format {other}, and this Freshet reads up to {FORMAT}"));
                }
            }
            let event: Event = serde_json::from_slice(record).map_err(|error| format!("record {number}: {error}"))?;
            if event.sequence > events.len() {
                return Err(format!("events before record {number} are missing; its topic must keep them for ever"));
            }
            if event.sequence == events.len() {
                events.push(event);
            }
        }
        Ok(History(events))
    }

    /// `None` unless `event` counts. What others wrote after it is left out, so that the writer's next event loses to theirs.
    pub fn ending_with(mut self, event: &Event) -> Option<History> {
        self.0.truncate(event.sequence + 1);
        self.0.last().is_some_and(|last| last.id == event.id).then_some(self)
    }

    /// The last event of each version.
    pub fn versions(&self) -> BTreeMap<u32, &Event> {
        self.0.iter().map(|event| (event.version, event)).collect()
    }

    /// The highest version that has been applied.
    pub fn current(&self) -> Option<u32> {
        self.versions().into_values().rfind(|event| event.state == State::Migrated).map(|event| event.version)
    }

    pub fn running(&self) -> Option<&Event> {
        self.0.last().filter(|event| event.state == State::Running)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(version: u32) -> Event {
        Event::start(&Migration { version, name: "n".into(), path: "n".into(), script: String::new() })
    }

    fn replay(events: &[&Event]) -> Result<History, String> {
        let lines: Vec<_> = events.iter().map(|event| serde_json::to_string(event).unwrap()).collect();
        History::replay(lines.join("\n").as_bytes())
    }

    fn counts(event: &Event, events: &[&Event]) -> bool {
        replay(events).unwrap().ending_with(event).is_some()
    }

    #[test]
    fn of_two_starts_from_one_history_the_later_never_counts() {
        let [first, second] = [1, 1].map(|version| start(version).after(&History::default()));
        assert!(!counts(&second, &[&first, &second]));
        let history = replay(&[&first, &second]).unwrap().ending_with(&first).unwrap();

        // Not even as a retry, once the first has failed.
        let failed = first.ended(State::Error, None).after(&history);
        assert!(!counts(&second, &[&first, &failed, &second]));
        let history = replay(&[&first, &failed, &second]).unwrap().ending_with(&failed).unwrap();
        assert!(history.running().is_none() && history.current().is_none());
    }

    #[test]
    fn a_run_that_is_overtaken_between_two_migrations_does_not_start_the_next() {
        let first = start(1).after(&History::default());
        let done = first.ended(State::Migrated, None).after(&replay(&[&first]).unwrap());
        let theirs = start(2).after(&replay(&[&first, &done]).unwrap());
        let ours = start(2).after(&replay(&[&first, &done, &theirs]).unwrap().ending_with(&done).unwrap());
        assert!(!counts(&ours, &[&first, &done, &theirs, &ours]));
    }

    #[test]
    fn a_history_that_has_lost_its_beginning_is_refused() {
        let first = start(1).after(&History::default());
        let done = first.ended(State::Migrated, None).after(&replay(&[&first]).unwrap());
        assert_eq!(replay(&[&first, &done, &done]).unwrap().current(), Some(1));
        assert!(replay(&[&done]).unwrap_err().starts_with("events before record 1 are missing"));
    }
}
