//! Which topics are internal, and which may be written.

use std::path::Path;
use std::sync::LazyLock;

use freshet_plan::{Change, Outcome};
use regex::Regex;

use crate::INTERNAL_PREFIX;
use crate::setting::Scope::Server;
use crate::setting::{Setting, sets, setting};
use crate::values::{boolean, items};

/// Kafka Connect's topics, as Kafka's examples, Confluent's, Debezium's and Strimzi name them.
static OF_CONNECT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(^|[-_.])connect[-_.](cluster[-_.])?(configs?|offsets?|status|statuses)$").expect("it is valid")
});

#[derive(Clone, Default)]
pub struct TopicRules {
    also_internal: Vec<Regex>,
    of_worker: Vec<String>,
    read_only: Vec<Regex>,
    takes_rows: bool,
}

pub(crate) const SETTINGS: &[Setting] = &[
    setting(
        "freshet.internal.topics",
        Server,
        None,
        sets!(topics.also_internal, patterns),
        "Regular expressions, separated by commas, for more topics that only admins may read and nobody may write.",
    ),
    setting(
        "ksql.readonly.topics",
        Server,
        None,
        sets!(topics.read_only, patterns),
        "Regular expressions, separated by commas, for topics that no client or new statement may write or delete.",
    ),
    setting(
        "ksql.insert.into.values.enabled",
        Server,
        Some("true"),
        sets!(topics.takes_rows, boolean),
        "`false` refuses `INSERT ... VALUES`, `DELETE`, `/inserts-stream` and `freshet produce`.",
    ),
];

/// Each must match a name whole.
fn patterns(text: &str) -> Result<Vec<Regex>, String> {
    let whole = |pattern| Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
    items(text).map(whole).collect::<Result<_, _>>().map_err(|error| error.to_string())
}

impl TopicRules {
    /// A file that cannot be read is reported when its worker starts.
    pub(crate) fn add_those_of_worker(&mut self, config_file: &Path) {
        let config = freshet_properties::read(config_file).unwrap_or_default().into_iter();
        let topics = config.filter(|(name, _)| name.ends_with(".storage.topic"));
        self.of_worker = topics.map(|(_, topic)| topic.trim().to_owned()).collect();
    }

    /// Whether it belongs to Freshet, Kafka, Schema Registry or Kafka Connect, and so may hold secrets.
    pub fn is_internal(&self, topic: &str) -> bool {
        [INTERNAL_PREFIX, "_confluent", "__"].iter().any(|prefix| topic.starts_with(prefix))
            || topic == "_schemas"
            || self.of_worker.iter().any(|known| known == topic)
            || self.also_internal.iter().chain([&*OF_CONNECT]).any(|pattern| pattern.is_match(topic))
    }

    pub fn check_write(&self, topic: &str) -> freshet_sql::Result<()> {
        let why = if self.is_internal(topic) {
            "is internal"
        } else if self.read_only.iter().any(|pattern| pattern.is_match(topic)) {
            "is in ksql.readonly.topics"
        } else {
            return Ok(());
        };
        Err(freshet_sql::Error::new(format!("the topic {topic} {why}, and cannot be written to or deleted")))
    }

    /// For rows and records that a client sends.
    pub fn check_insert(&self, topic: &str) -> freshet_sql::Result<()> {
        match self.takes_rows {
            true => self.check_write(topic),
            false => {
                Err(freshet_sql::Error::new("this server takes no rows: ksql.insert.into.values.enabled is false"))
            }
        }
    }

    /// For all that a statement would write or delete.
    pub fn check_outcome(&self, outcome: &Outcome) -> freshet_sql::Result<()> {
        let mut topics = Vec::from_iter(&outcome.delete_topic);
        for change in &outcome.changes {
            match change {
                Change::PutSource(source) => topics.extend(&source.dead_letter_topic),
                Change::PutQuery(query) => topics.extend(query.plan.targets().map(|target| &target.topic)),
                Change::PutNextVersion(query) => {
                    topics.extend(query.plan.targets().flat_map(|it| it.dead_letter_topic.iter().chain([&it.topic])))
                }
                Change::PutConnector(connector) => topics.extend(connector.config.get("topic")),
                _ => {}
            }
        }
        topics.into_iter().try_for_each(|topic| self.check_write(topic))
    }
}
