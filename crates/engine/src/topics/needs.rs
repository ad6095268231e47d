//! The settings that an internal topic needs, and which of them an existing one lacks.

use std::collections::BTreeMap;

use freshet_log::{ANY_TIMESTAMP, NewTopic};

pub(super) const SAFE_REPLICAS: u16 = 3;

/// Bounds a command, and one key's state. A broker takes requests of up to 100 MB.
const LARGEST_RECORD: usize = 64 << 20;

type TopicSettings = BTreeMap<String, String>;

pub(super) struct Needs {
    /// What the topic's user has asked for.
    own: TopicSettings,
    /// What every internal topic should have, if the cluster allows it.
    common: TopicSettings,
    /// What the operator has asked for. It wins.
    given: TopicSettings,
}

/// Whether a wrong value makes a topic delete what is still needed.
pub(super) fn keeps_records(setting: &str) -> bool {
    matches!(setting, "cleanup.policy" | "retention.ms" | "retention.bytes" | "delete.retention.ms")
}

impl Needs {
    /// `client_record_bytes` is the most that a client may insert.
    pub fn of(topic: &NewTopic, replicas: u16, client_record_bytes: usize, given: &TopicSettings) -> Needs {
        let largest = LARGEST_RECORD.max(client_record_bytes).to_string();
        let mut common = vec![
            ("max.message.bytes", largest.as_str()),
            ("message.timestamp.type", "CreateTime"),
            ("unclean.leader.election.enable", "false"),
        ];
        common.extend((replicas >= SAFE_REPLICAS).then_some(("min.insync.replicas", "2")));
        Needs { own: topic.settings.clone(), common: owned(common).collect(), given: given.clone() }
    }

    pub fn all(&self) -> TopicSettings {
        self.own.clone().into_iter().chain(self.common.clone()).chain(self.given.clone()).collect()
    }

    /// Without what a topic can work without.
    pub fn least(&self) -> TopicSettings {
        self.own.clone().into_iter().filter(|(name, _)| keeps_records(name)).chain(self.given.clone()).collect()
    }

    /// What to change in a topic that has the `actual` settings. Its tuning, such as the size of a segment, is left
    /// alone, and so is a setting that its broker does not have.
    pub fn unmet(&self, actual: &TopicSettings) -> TopicSettings {
        let own = self.own.clone().into_iter().filter(|(name, _)| keeps_records(name));
        let ours = own.chain(self.common.clone()).chain(owned(ANY_TIMESTAMP)).filter(|(name, wanted)| {
            !self.given.contains_key(name) && actual.get(name).is_some_and(|actual| !will_do(name, actual, wanted))
        });
        ours.chain(self.given.clone().into_iter().filter(|(name, value)| actual.get(name) != Some(value))).collect()
    }
}

fn owned<'a>(settings: impl IntoIterator<Item = (&'a str, &'a str)>) -> impl Iterator<Item = (String, String)> {
    settings.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned()))
}

fn will_do(setting: &str, actual: &str, wanted: &str) -> bool {
    let may_be_higher = matches!(setting, "max.message.bytes" | "min.insync.replicas" | "delete.retention.ms");
    match (actual.parse::<i64>(), wanted.parse::<i64>()) {
        (Ok(actual), Ok(wanted)) if may_be_higher => actual >= wanted,
        _ => actual == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_falls_short_is_changed_and_the_operator_wins() {
        let topic = NewTopic::new("t", 1).with_settings(&[("retention.ms", "-1"), ("segment.bytes", "5")]);
        let actual = TopicSettings::from_iter(owned([
            ("retention.ms", "1000"),
            ("segment.bytes", "9"),
            ("max.message.bytes", "99000000"),
            ("min.insync.replicas", "1"),
        ]));
        let unmet = |replicas, given: &[_]| {
            let unmet = Needs::of(&topic, replicas, 0, &owned(given.to_vec()).collect()).unmet(&actual);
            Vec::from_iter(unmet.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
        };
        assert_eq!(unmet(2, &[]), "retention.ms=-1");
        assert_eq!(unmet(3, &[]), "min.insync.replicas=2 retention.ms=-1");
        assert_eq!(
            unmet(3, &[("min.insync.replicas", "1"), ("max.message.bytes", "7")]),
            "max.message.bytes=7 retention.ms=-1"
        );
    }
}
