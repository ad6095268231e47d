//! One file for each kind of statement.

mod connector;
mod create_as;
mod create_source;
mod custom_type;
mod function;
mod inference;
mod insert_select;
mod lifecycle;
mod properties;
mod pull;
mod pull_access;
mod pull_rules;
mod pull_summary;
mod pull_template;
mod replace;
mod row_literal;
mod time_properties;
mod topic;

pub use connector::{BuiltInConnector, connector_config};
pub use pull::{PullPlan, SortKey};
pub use pull_access::{Keys, Lookup};
pub use pull_rules::PullRules;
pub use pull_summary::Summary;
pub use pull_template::KeyTemplate;
pub use replace::check_succession;
pub use row_literal::RowLiteral;
