//! Puts a new version of a query in the place of the one that runs, with no gap and no duplicate.
//!
//! The new version is a query of its own, which is *silent* while it reads the history: a stream's rows are dropped, and a
//! table's go to a *staging* topic. The assignor then takes both versions through the swap, with [`Directive`]s.
//!
//! ```text
//! a table:   hold the old ─▶ the new passes it ─▶ hold the new ─▶ write the rows that differ ─▶ the new is heard
//! a stream:  hold both ─▶ both read up to one cut, until nothing is in flight ─▶ the new is heard
//! ```
//!
//! Only the last step lasts. An assignor that finds a swap half done lifts every hold, and begins again.

mod differences;
mod directive;
mod lap;
mod progress;
mod steps;
mod swapper;

pub(crate) use self::directive::{Cut, Directive, Limit};
pub use self::progress::BackfillProgress;
pub(crate) use self::swapper::{Backfills, Swapper};
use crate::Runtime;

/// Two versions of one query, each by its [`QuerySpec::name`](crate::QuerySpec::name).
#[derive(Clone, Debug, PartialEq)]
pub struct Replacement {
    pub old: String,
    pub new: String,
    /// It can no longer be cancelled, so the swap may begin.
    pub is_final: bool,
}

/// Where the silent version `name` writes its table.
pub(crate) fn staging_topic(name: &str) -> String {
    format!("{name}-0-staging")
}

impl Runtime {
    /// Of the new version `name`, as of a moment ago.
    pub fn backfill_progress(&self, name: &str) -> Option<BackfillProgress> {
        self.flow.backfills.progress.lock().get(name).copied()
    }

    /// Whether the new version `name` is ready for its swap. Only the assignor knows.
    pub fn has_caught_up(&self, name: &str) -> bool {
        self.flow.backfills.caught_up.lock().contains(name)
    }

    pub fn is_assignor(&self) -> bool {
        self.flow.is_assignor.load(std::sync::atomic::Ordering::Acquire)
    }

    /// Whether the old version `name` has written its last result.
    pub fn has_been_replaced(&self, name: &str) -> bool {
        self.flow.checkpoints.directive(name).is_some_and(|(directive, _)| directive.limit == Limit::Ended)
    }
}
