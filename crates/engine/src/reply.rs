//! What statements answer. The server gives these ksqlDB's JSON shapes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_cluster::{QueryHost, QueryStatus};
use freshet_connect::{Connector, Plugin};
use freshet_log::{Bounds, MemberInfo, TopicInfo};
use freshet_plan::{Kind, Source};
use freshet_runtime::{Cause, Failure};
use freshet_settings::Property;
use freshet_types::{Field, Offset, QueryId, SqlType, Timestamp};

use crate::Function;

pub enum Reply {
    /// `INSERT ... VALUES`, `SET` and their like answer nothing.
    Nothing,
    Command(CommandStatus),
    /// A stream, table or connector exists already, or a connector is gone already.
    Warning(String),
    /// `SHOW STREAMS` and `SHOW TABLES`
    Sources {
        kind: Kind,
        sources: Vec<Arc<Source>>,
    },
    /// The same with `EXTENDED`, and `DESCRIBE STREAMS` or `TABLES`
    Descriptions(Vec<SourceDescription>),
    Description(SourceDescription),
    Topics {
        topics: Vec<TopicInfo>,
        /// Of every consumer group. Looked up only for `EXTENDED`.
        members: Option<Vec<MemberInfo>>,
    },
    Queries {
        queries: Vec<QueryDescription>,
        extended: bool,
    },
    Explanation(QueryDescription),
    Graph {
        format: freshet_sql::GraphFormat,
        text: String,
    },
    Functions(Vec<Function>),
    Function(Function),
    ConnectorCreated(Connector),
    ConnectorDropped(String),
    Connector {
        connector: Connector,
        topics: Vec<String>,
        /// Those that are declared on `topics`.
        sources: Vec<SourceDescription>,
    },
    Connectors {
        connectors: Vec<Connector>,
        /// Why Kafka Connect's are missing.
        warning: Option<String>,
    },
    ConnectorPlugins {
        plugins: Vec<Plugin>,
        warning: Option<String>,
    },
    Properties(Vec<Property>),
    Types(BTreeMap<String, SqlType>),
    Variables(BTreeMap<String, String>),
    TopicAsserted {
        topic: String,
        exists: bool,
    },
    SchemaAsserted {
        subject: Option<String>,
        id: Option<u64>,
        exists: bool,
    },
}

pub struct CommandStatus {
    pub id: String,
    /// Its offset in the command topic.
    pub sequence: i64,
    pub message: String,
    pub query_id: Option<QueryId>,
    /// False when there was nothing to do, as with `IF NOT EXISTS`.
    pub changed: bool,
    pub warning: Option<String>,
}

pub struct SourceDescription {
    pub source: Arc<Source>,
    pub extended: bool,
    /// Looked up only for `EXTENDED`. `None` also when the topic is gone.
    pub topic: Option<TopicInfo>,
    pub readers: Vec<QueryDescription>,
    pub writers: Vec<QueryDescription>,
    /// One for each of `writers`. Looked up only for `EXTENDED`.
    pub offsets: Vec<GroupOffsets>,
    /// Why each of `writers` may be producing nothing, a finding to a line. Only for `EXTENDED`.
    pub diagnosis: Vec<(QueryId, String)>,
}

/// How far a query has read.
pub struct GroupOffsets {
    pub group: String,
    /// By topic, what each partition holds and where the query will resume.
    pub topics: BTreeMap<String, Vec<(Bounds, Option<Offset>)>>,
}

pub struct QueryDescription {
    /// Empty for a statement that is only explained.
    pub id: QueryId,
    pub statement: String,
    pub is_persistent: bool,
    /// `None` for a statement that is only explained.
    pub status: Option<QueryStatus>,
    pub sources: Vec<String>,
    /// Several have the same columns.
    pub targets: Vec<Arc<Source>>,
    /// Of its result, for a query with no target.
    pub columns: Vec<Field>,
    /// The steps, as an indented tree.
    pub plan: String,
    pub consumer_group: Option<String>,
    pub properties: BTreeMap<String, String>,
    pub activity: Activity,
    /// What each server that is alive does for a persistent query, this one first.
    pub hosts: Vec<QueryHost>,
    pub backfill: Option<Box<Backfill>>,
}

/// A new version of a query that is catching up.
pub struct Backfill {
    pub statement: String,
    /// `None` before it has been measured.
    pub progress: Option<freshet_runtime::BackfillProgress>,
    /// It has caught up, and can no longer be cancelled.
    pub is_swapping: bool,
    /// Why a version that has yet to get to the swap does not run.
    pub failure: Option<String>,
    /// As [`QueryHost::stopped_at`], for that version.
    pub stopped_at: Option<String>,
}

/// What a query has done on this server since it started.
#[derive(Default)]
pub struct Activity {
    pub records_read: u64,
    pub records_written: u64,
    /// An entry for each of [`Cause::ALL`].
    pub skipped: Vec<(Cause, u64)>,
    /// The last for each cause that has one, with its topic, partition and offset.
    pub examples: Vec<(Cause, String)>,
    pub latest_time: Option<Timestamp>,
    pub commits: u64,
    pub commit_time: Duration,
    pub restarts: u64,
    /// Measured only by [`Inspector::persistent_queries`](crate::Inspector::persistent_queries).
    pub state_bytes: u64,
    pub failures: Vec<Failure>,
}
