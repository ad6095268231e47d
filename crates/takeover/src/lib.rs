//! `freshet takeover`: makes a ksqlDB service a Freshet service, which goes on from ksqlDB's state and offsets.
//!
//! ```text
//! ksqlDB's command topic ─ fold ─▶ sources and queries, planned by Freshet ─ survey ─▶ where each one's state is
//! ksqlDB's changelogs ─ transfer ─▶ Freshet's changelogs ─ comparison ─▶ ksqlDB's outputs
//! ksqlDB's offsets ─ cut ─▶ Freshet's command topic
//! ```
//!
//! A [`Survey`] only reads. [`take_over`] writes Freshet's own topics and local state, and nothing else.
//!
//! ```
//! use std::sync::Arc;
//!
//! use freshet_takeover::{Options, Survey};
//!
//! let (settings, log) = (freshet_settings::Settings::default(), Arc::new(freshet_log::EmbeddedLog::in_memory()?));
//! let refusal = Survey::new(settings, log, Default::default(), Options::default()).err().unwrap();
//! assert!(refusal.message.contains("_confluent-ksql-default__command_topic"));
//! # Ok::<(), freshet_log::Error>(())
//! ```

mod comparison;
mod cut;
mod fold;
mod history;
mod ksqldb;
mod lanes;
mod placement;
mod queries_file;
mod reading;
mod run;
mod state;
mod survey;
mod transfer;

pub use fold::Query;
pub use freshet_engine::{Error, Result};
pub use run::take_over;
pub use state::{Feed, FeedReader, Holds, Inventory};
pub use survey::{Options, Survey, Surveyed};

/// Why a query cannot be taken over, or its state not be imported.
type Obstacle = String;

/// Takes a line of progress.
pub type Progress<'p> = &'p (dyn Fn(&str) + Sync);
