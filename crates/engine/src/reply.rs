//! What statements answer. The server gives these ksqlDB's JSON shapes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_connect::{Connector, Plugin};
use freshet_expr::{FunctionInfo, UserFunction};
use freshet_log::{Bounds, MemberInfo, TopicInfo};
use freshet_plan::{Kind, Source};
use freshet_runtime::{Cause, Failure};
use freshet_types::{Field, Offset, QueryId, SqlType, Timestamp};

pub enum Reply {
    /// `INSERT ... VALUES`, `SET` and their like answer nothing.
    Nothing,
    Command(CommandStatus),
    /// There was nothing to do.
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

pub enum Function {
    BuiltIn(&'static FunctionInfo),
    User(Arc<UserFunction>),
}

impl Function {
    pub fn name(&self) -> &str {
        match self {
            Function::BuiltIn(function) => function.name,
            Function::User(function) => &function.name,
        }
    }
}

pub struct CommandStatus {
    pub id: String,
    /// Its offset in the command topic.
    pub sequence: i64,
    pub message: String,
    pub query_id: Option<QueryId>,
    /// False when there was nothing to do, as with `IF NOT EXISTS`.
    pub changed: bool,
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
    pub hosts: Vec<crate::QueryHost>,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QueryStatus {
    /// Or starting, which ksqlDB's clients do not tell apart.
    Running,
    Paused,
    Error,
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
    /// Measured only by [`Engine::persistent_queries`](crate::Engine::persistent_queries).
    pub state_bytes: u64,
    pub failures: Vec<Failure>,
}

pub struct Property {
    pub name: String,
    /// Masked when it is a secret.
    pub value: Option<String>,
    pub origin: PropertyOrigin,
    /// A request may set it.
    pub per_query: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PropertyOrigin {
    Default,
    Server,
    Request,
}

impl QueryStatus {
    pub fn name(self) -> &'static str {
        match self {
            QueryStatus::Running => "RUNNING",
            QueryStatus::Paused => "PAUSED",
            QueryStatus::Error => "ERROR",
        }
    }
}
