//! `freshet check`: says which statements of a ksqlDB script fail in Freshet, and which give other results.
//!
//! It plans them on the engine's [`Draft`](freshet_engine::Draft) of an empty service, and so needs no Kafka.
//!
//! ```
//! use freshet_check::{Checked, Checker, FindingKind, Schemas};
//!
//! let (settings, script) = (freshet_settings::Settings::default(), "SELECT * FROM missing;");
//! let mut checker = Checker::new(&settings, Schemas::Unknown)?;
//! let Checked::Statement(findings) = checker.check(script, freshet_sql::split(script)[0]) else { panic!() };
//! assert_eq!(findings[0].kind, FindingKind::Fails);
//! # Ok::<(), freshet_engine::Error>(())
//! ```

mod assumptions;
mod checker;
mod corrections;
mod differences;
mod finding;
mod functions;
mod unplanned;

pub use assumptions::Schemas;
pub use checker::{Checked, Checker};
pub use differences::different_results;
pub use finding::{Finding, FindingKind};
