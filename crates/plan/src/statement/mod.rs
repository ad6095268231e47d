//! One file for each kind of statement.

mod create_as;
mod create_source;
mod inference;
mod lifecycle;
mod properties;
mod pull;
mod replace;
mod row_literal;

pub use pull::PullPlan;
pub use row_literal::RowLiteral;
