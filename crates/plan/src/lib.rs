//! From a statement to what it changes: the catalog, name resolution, and the plan that the command topic stores.
//!
//! Planning does no I/O of its own and changes nothing. It returns an [`Outcome`], which the engine carries out.
//!
//! ```
//! use freshet_plan::{Catalog, Defaults, Planner, TopicSize};
//!
//! let mut catalog = Catalog::default();
//! let topics = |_: &str| Ok(Some(TopicSize { partitions: 4, replicas: 1 }));
//! for text in [
//!     "CREATE STREAM clicks (page STRING) WITH (KAFKA_TOPIC='clicks', VALUE_FORMAT='JSON');",
//!     "CREATE TABLE views AS SELECT page, COUNT(*) AS n FROM clicks GROUP BY page;",
//! ] {
//!     let planner = Planner { catalog: &catalog, topics: &topics, defaults: &Defaults::default() };
//!     let outcome = planner.change(&freshet_sql::parse_statement(text)?, text)?;
//!     outcome.changes.into_iter().for_each(|change| catalog.apply(change));
//! }
//! let plan = &catalog.queries().next().unwrap().plan;
//! let steps: Vec<&str> = plan.steps.iter().map(|step| step.operation.name()).collect();
//! assert_eq!(steps, ["READ", "GROUP BY", "REPARTITION", "AGGREGATE", "PROJECT", "WRITE"]);
//! # Ok::<(), freshet_sql::Error>(())
//! ```

mod calendar;
mod catalog;
mod explain;
mod graph;
mod matching;
mod operation;
mod planner;
mod pull;
mod query_plan;
mod select;
mod source;
mod stages;
mod state_ids;
mod statement;

pub use calendar::Calendar;
pub use catalog::{Catalog, Change, PersistentQuery, QueryKind};
pub use graph::{Graph, Health, NodeKind, Stages};
pub use matching::{Matching, Term};
pub use operation::*;
pub use planner::{Defaults, Outcome, Planner, TopicRequest, TopicSize};
pub use pull::{
    CompoundPull, KeyTemplate, Keys, Lookup, PlannedPull, PullPlan, PullRules, PullStep, Scan, ScanOf, SuppliedTable,
    SuppliedTables,
};
pub use query_plan::*;
pub use source::*;
pub use stages::{Cut, stage_of_each_step};
pub use state_ids::{StateIds, TallyOf};
pub use statement::{
    BuiltInConnector, RowLiteral, View, asks_for_backfill, changes_nothing, check_backfill, connector_config,
    successor, swap_versions, with_backfill,
};
