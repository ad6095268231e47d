//! A Freshet service as one server sees it: statements, the command topic, and the life of queries.
//!
//! Every call blocks. A statement that changes the catalog is planned, appended to the command topic, and takes effect
//! when it is read back from there, on this server as on every other.
//!
//! ```
//! use freshet_engine::{Engine, Partitions, Reply, Session, Settings};
//!
//! let engine = Engine::in_memory(Settings::default(), Partitions::All)?;
//! let script = "CREATE STREAM clicks (page STRING) WITH (KAFKA_TOPIC='clicks', VALUE_FORMAT='JSON', PARTITIONS=1);
//!               CREATE TABLE views AS SELECT page, COUNT(*) AS n FROM clicks GROUP BY page;
//!               SHOW QUERIES;";
//! let executed = engine.execute(script, &mut Session::default()).map_err(|failure| failure.error)?;
//! let Reply::Queries { queries, .. } = &executed[2].reply else { panic!() };
//! assert_eq!(queries[0].id.0, "CTAS_VIEWS_0");
//! # Ok::<(), freshet_engine::Error>(())
//! ```

mod assert;
mod backup;
mod change;
mod check;
mod cluster;
mod command;
mod command_state;
mod command_topic;
mod connectors;
mod describe;
mod diagnosis;
mod engine;
mod error;
mod explain;
mod functions;
mod graph;
mod headless;
mod inserts;
mod key_pull;
mod planning;
mod processing_log;
mod proposal;
mod query;
mod records;
mod rehearsal;
mod reply;
mod schemas;
mod script;
mod service;
mod settings;
mod signal;
mod terminate;

pub use backup::{back_up, restore};
pub use check::{Checked, Checker, Finding, FindingKind, Schemas};
pub use cluster::{PeerLink, PeerRead, QueryHost, ServerStatus};
pub use command_state::CommandState;
pub use engine::Engine;
pub use error::{Error, ErrorKind, Result};
pub use freshet_connect::{Connector, Plugin};
pub use freshet_log::Waker;
pub use freshet_runtime::{
    Cause, ClientRow, Demand, End, Extent, Failure, Node, Partitions, Progress, Role as TaskRole, RowSink, STACK_SIZE,
    Services, TaskStatus,
};
pub use graph::QueryView;
pub use inserts::Inserter;
pub use query::{OpenQuery, PreparedQuery, QueryKind};
pub use records::{PlainRecord, TopicReader};
pub use reply::*;
pub use script::{Executed, ScriptFailure, Session};
pub use settings::{Cors, Settings};
