//! A Freshet service as one server sees it: statements, the command topic, and the life of queries.
//!
//! Every call blocks. A statement that changes the catalog takes four steps:
//!
//! 1. `statement` plans it against the catalog. A [`Draft`], which checks a script or a file, stops here.
//! 2. `commands::replica` appends it to the command topic.
//! 3. `commands::service` folds it into the catalog when it is read back, on this server as on every other.
//! 4. `reconciler` starts, stops and deletes until what runs here agrees with that catalog.
//!
//! ```
//! use freshet_engine::{Engine, Partitions, Reply};
//! use freshet_session::Session;
//! use freshet_settings::Settings;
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

mod adoption;
mod backfill;
mod backup;
mod commands;
mod connectors;
mod engine;
mod error;
mod functions;
mod headless;
mod inserts;
mod inspect;
mod pipeline;
mod processing_log;
mod query;
mod reconciler;
mod records;
mod reply;
mod schemas;
mod shutdown;
mod signal;
mod statement;
mod terminate;
mod threads;
mod topics;

pub use adoption::{Adopted, Adoption, connect};
pub use backup::{back_up, restore};
pub use commands::put_query;
pub use engine::Engine;
pub use error::{Error, ErrorKind, Refusal, Result};
pub use freshet_connect::{Connector, Plugin};
pub use freshet_log::Waker;
pub use freshet_plan::{SuppliedTable, SuppliedTables};
pub use freshet_runtime::{
    BackfillProgress, Cause, ClientRow, Demand, End, Extent, Failure, Node, Partitions, ReadPosition, Role as TaskRole,
    RowSink, STACK_SIZE, Services, Skipped, Skips, TaskStatus,
};
pub use functions::Function;
pub use headless::check_fits_file;
pub use inserts::Inserter;
pub use inspect::{CommandState, Inspector, QueryView};
pub use pipeline::{Applied, ApplyOptions};
pub use query::{OpenQuery, PreparedQuery, QueryKind};
pub use records::{PlainRecord, Records, TopicReader};
pub use reply::*;
pub use schemas::DraftRegistry;
pub use statement::{Action, Draft, Executed, Parsed, ScriptFailure};
pub use terminate::terminate_service;
