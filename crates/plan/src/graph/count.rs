//! Which of the queries' counters an edge shows.

use freshet_types::QueryId;

use crate::StepId;

#[derive(Debug, Default)]
pub(super) enum Count {
    #[default]
    Nothing,
    /// The rows that have left these steps, together.
    Sum(Vec<(QueryId, StepId)>),
    /// These steps read the same records, so the one that has read the most stands for all.
    Most(Vec<(QueryId, StepId)>),
    /// The records that the query has skipped.
    Skipped(QueryId),
}

impl Count {
    /// Its value, and whether it depends on a failing query.
    pub fn of(
        &self,
        rows: impl Fn(&QueryId, StepId) -> Option<u64>,
        skipped: impl Fn(&QueryId) -> u64,
        is_failing: impl Fn(&QueryId) -> bool,
    ) -> (Option<u64>, bool) {
        match self {
            Count::Nothing => (None, false),
            Count::Sum(steps) => (
                steps.iter().filter_map(|(id, step)| rows(id, *step)).reduce(u64::saturating_add),
                steps.iter().any(|(id, _)| is_failing(id)),
            ),
            Count::Most(steps) => {
                let sound = steps.iter().filter(|(id, _)| !is_failing(id));
                let most = sound.filter_map(|(id, step)| rows(id, *step)).max();
                (most, most.is_none() && steps.iter().any(|(id, _)| is_failing(id)))
            }
            Count::Skipped(id) => (Some(skipped(id)), is_failing(id)),
        }
    }
}
