//! What happens to a row, one file for each operator. Nothing here does I/O, reads a clock or starts a thread.
//!
//! [`Topology::compile`] cuts a plan into [`Stage`]s at its repartition steps. A stage is immutable and shared by all
//! its tasks. A [`Task`] brings what differs: its state, and the [`Output`] that takes the rows leaving the stage.
//!
//! ```text
//! SELECT page, COUNT(*) FROM clicks WHERE ok GROUP BY page
//!
//! stage 0:  entry (clicks) ─▶ Filter ─▶ GroupBy ─▶ exit (repartition)
//! stage 1:  entry (repartition) ─▶ Unwindowed ⇄ state ─▶ Project ─▶ exit (write)
//! ```
//!
//! Each row goes through the whole stage before the next one enters, so no result depends on where a batch ends.
//! A step with more to do than its [`Output`] has room for leaves the rest in the stage's [`Backlog`].

mod aggregate;
mod backlog;
mod branch;
mod build;
mod closings;
mod compose;
mod deduplicate;
mod expiry;
mod explode;
mod filter;
mod group_by;
mod import;
mod join;
mod ledger;
mod materialize;
mod materialize_windows;
mod operator;
mod order;
mod paging;
mod pattern;
mod project;
mod pull;
mod rekey;
mod row;
mod segments;
mod step_state;
mod stream_time;
mod task;
mod throttle;
mod tiling;
mod time_state;
mod timelines;
mod timers;
mod top_n;
mod topology;

pub use backlog::Backlog;
pub use closings::Closings;
pub use filter::Screen;
pub use import::Imported;
pub use row::Row;
pub use task::{Buffers, Found, Notice, Output, RowVisitor, Task, TimeLimits};
pub use time_state::TimeState;
pub use timers::Waiting;
pub use topology::{Entry, Stage, Topology};

pub type Result<T, E = Stop> = std::result::Result<T, E>;

/// Why a task cannot go on. A fault of one row is a [`Notice`] instead.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error(transparent)]
    Failed(Box<dyn std::error::Error + Send + Sync>),
    #[error("the reader wants no more rows")]
    Enough,
}

impl From<freshet_state::Error> for Stop {
    fn from(error: freshet_state::Error) -> Stop {
        Stop::Failed(Box::new(error))
    }
}

/// An aggregate that cannot take a row, as when a list outgrows its bound, would be wrong from then on.
impl From<freshet_expr::EvalError> for Stop {
    fn from(error: freshet_expr::EvalError) -> Stop {
        Stop::Failed(format!("an aggregate failed: {error}").into())
    }
}

impl From<freshet_types::codec::Corrupt> for Stop {
    fn from(error: freshet_types::codec::Corrupt) -> Stop {
        Stop::Failed(Box::new(error))
    }
}
