//! One record of the command topic: a statement, and everything that carrying it out again needs.
//!
//! This is a stored format: JSON whose first field is its version. Add fields with defaults; never rename one.

use std::collections::BTreeMap;

use freshet_log::Log;
use freshet_plan::{Change, PersistentQuery, QueryKind};
use freshet_types::{Offset, PartitionId, QueryId};
use serde::{Deserialize, Serialize};

/// Version 2 has the fields of version 1. It tells release 0.1.0 to keep out, since that does not honour the assignments.
const VERSION: u32 = 2;
/// Release 0.1.0 takes a command with this digest for an empty queries file, and so stops every query.
const SHUTS_OUT: &str = "the service has been upgraded";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Command {
    version: u32,
    /// Lets its writer recognize it after a commit whose outcome was unknown.
    pub id: String,
    pub statement: String,
    /// The settings that the request gave.
    pub properties: BTreeMap<String, String>,
    pub changes: Vec<Change>,
    /// For a statement that starts a new query.
    pub launch: Option<Launch>,
    /// What the statement answered.
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub effect: Effect,
    /// For `DROP ... DELETE TOPIC`: tells the topic from a later one with its name, if it must be deleted after a crash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted_topic_id: Option<String>,
    /// For `ALTER QUERY ... SKIP`: the query, and the ids of the records that it had stopped at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip: Option<(QueryId, Vec<String>)>,
    /// For `ALTER QUERY ... SEEK`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seek: Option<(QueryId, Vec<Place>)>,
    /// The launch of an old version that has written its last result, and can be deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<String>,
}

/// A topic, a partition and an offset.
type Place = (String, PartitionId, Offset);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Effect {
    #[default]
    AtOnce,
    /// A statement of a queries file. It waits for the end of the file, which is in the same transaction.
    WithFile,
    /// The file's statements take the place of all earlier ones.
    EndsFile {
        digest: String,
    },
    EndsService,
}

/// What is fixed when a query is created, and outlasts `CREATE OR REPLACE`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Launch {
    /// Its consumer group, and the prefix of its internal topics.
    pub name: String,
    /// For the topics that it reads from the latest record or from a time: where that was when the statement came.
    pub start_offsets: BTreeMap<String, Vec<Offset>>,
    /// For the other topics, where they began then. One that began at 0 is left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub beginnings: BTreeMap<String, Vec<Offset>>,
    /// For a backfill, the launch of the version that it replaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
}

impl Command {
    pub fn new(
        statement: &str,
        properties: &BTreeMap<String, String>,
        changes: Vec<Change>,
        launch: Option<Launch>,
        message: String,
    ) -> Command {
        let (id, statement, properties) = (uuid::Uuid::new_v4().to_string(), statement.to_owned(), properties.clone());
        let (effect, deleted_topic_id, skip) = (Effect::AtOnce, None, None);
        Command {
            version: VERSION,
            id,
            statement,
            properties,
            changes,
            launch,
            message,
            effect,
            deleted_topic_id,
            skip,
            seek: None,
            replaced: None,
        }
    }

    /// Notes which topic the statement deletes, if any.
    pub fn deleting(self, topic: Option<&String>, log: &dyn Log) -> freshet_log::Result<Command> {
        Ok(Command { deleted_topic_id: topic.map(|topic| stored_topic_id(log, topic)).transpose()?.flatten(), ..self })
    }

    /// One with no statement.
    pub fn marker(effect: Effect) -> Command {
        Command::new("", &BTreeMap::new(), Vec::new(), None, String::new()).with(effect)
    }

    /// What makes a server of release 0.1.0 stop its queries, and then take no more statements.
    pub fn shutting_out_older_release() -> [Command; 2] {
        let empty_file = Command { version: 1, ..Command::marker(Effect::EndsFile { digest: SHUTS_OUT.to_owned() }) };
        [empty_file, Command::marker(Effect::AtOnce)]
    }

    pub fn is_only_for_older_release(&self) -> bool {
        matches!(&self.effect, Effect::EndsFile { digest } if digest == SHUTS_OUT)
    }

    pub fn is_readable_by_older_release(&self) -> bool {
        self.version < VERSION
    }

    pub fn with(self, effect: Effect) -> Command {
        Command { effect, ..self }
    }

    /// Fails rather than write what a later start could not read.
    pub fn to_bytes(&self) -> Result<Vec<u8>, String> {
        let bytes = serde_json::to_vec(self).map_err(|error| error.to_string())?;
        match Command::from_bytes(&bytes) {
            Ok(read) if read == *self => Ok(bytes),
            Ok(_) => Err("it does not read back as it was written".to_owned()),
            // What we write is well formed, so this is the parser's bound on depth. A STRUCT takes three of its 128.
            Err(_) if serde_json::from_slice::<serde_json::Value>(&bytes).is_err() => {
                Err("a type in it is nested too deeply; a column can have about 40 levels of STRUCT".to_owned())
            }
            Err(cause) => Err(cause),
        }
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Command, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_slice(bytes).map_err(|error| error.to_string())? {
            Versioned { version: 1..=VERSION } => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
            Versioned { version } => {
                Err(format!("it has format version {version}, and this Freshet reads up to {VERSION}"))
            }
        }
    }
}

/// `None` if the topic is missing, or its cluster is too old to have ids.
pub(crate) fn stored_topic_id(log: &dyn Log, topic: &str) -> freshet_log::Result<Option<String>> {
    match log.topic_id(topic) {
        Ok(id) => Ok((id.0 != 0).then(|| format!("{}/{:x}", log.cluster_id(), id.0))),
        Err(freshet_log::Error::UnknownTopic(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The query that a statement starts or replaces. Any other that it puts only follows a replaced source's properties.
pub fn put_query(changes: &[Change]) -> Option<&PersistentQuery> {
    if let Some(Change::PutNextVersion(next)) = changes.first() {
        return Some(next);
    }
    let query =
        changes.iter().find_map(|change| if let Change::PutQuery(query) = change { Some(query) } else { None })?;
    let is_followed = |change: &Change| match change {
        Change::PutSource(source) => query.target != source.name || query.kind == QueryKind::InsertInto,
        _ => false,
    };
    (!changes.iter().any(is_followed)).then_some(&**query)
}
