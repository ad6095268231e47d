//! Push queries, pull queries and `PRINT`.

mod key_pull;
mod prepare;
mod prepared;
mod push_queries;
mod reach;

pub(crate) use self::key_pull::KeyPulls;
pub use self::prepared::{OpenQuery, PreparedQuery, QueryKind};
pub(crate) use self::push_queries::PushQueries;
