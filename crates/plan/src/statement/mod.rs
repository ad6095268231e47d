//! One file for each kind of statement.

pub(crate) mod backfill;
mod columns;
pub(crate) mod connector;
pub(crate) mod create_as;
pub(crate) mod create_source;
pub(crate) mod custom_type;
mod debezium;
mod followers;
pub(crate) mod function;
mod header_columns;
mod inference;
pub(crate) mod insert_select;
pub(crate) mod lifecycle;
mod properties;

mod replace;
pub(crate) mod row_literal;
mod time_properties;
pub(crate) mod topic;
mod unchanged;
pub(crate) mod view;

pub use backfill::{asks_for_backfill, check_backfill, swap_versions, with_backfill};
pub use connector::{BuiltInConnector, connector_config};
pub use replace::successor;
pub use row_literal::RowLiteral;
pub use unchanged::changes_nothing;
pub use view::View;
