//! One file for each kind of statement.

mod create_as;
mod create_source;
mod inference;
mod lifecycle;
mod properties;
mod pull;
mod pull_access;
mod replace;
mod row_literal;

pub use pull::PullPlan;
pub use pull_access::{Keys, Lookup};
pub use row_literal::RowLiteral;
