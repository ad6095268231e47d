//! The push queries and `PRINT`s that are open on this server. Each is stopped after the lock is released.

use std::collections::BTreeMap;

use freshet_cluster::QueryStatus;
use freshet_plan::QueryPlan;
use freshet_runtime::TransientQuery;
use freshet_types::QueryId;
use parking_lot::Mutex;

use crate::QueryDescription;
use crate::inspect::describe_plan;

#[derive(Default)]
pub(crate) struct PushQueries(Mutex<BTreeMap<QueryId, PushQuery>>);

struct PushQuery {
    /// `None` for `PRINT`, which is not listed.
    statement: Option<(String, QueryPlan)>,
    _running: TransientQuery,
}

impl PushQueries {
    pub fn add(&self, id: QueryId, statement: Option<(String, QueryPlan)>, running: TransientQuery) {
        self.0.lock().insert(id, PushQuery { statement, _running: running });
    }

    pub fn remove(&self, id: &QueryId) {
        let _stopped = { self.0.lock().remove(id) };
    }

    /// `id` may be in any case. False if there is no such query.
    pub fn close(&self, id: &str) -> bool {
        let closed = { self.0.lock().extract_if(.., |known, _| known.0.eq_ignore_ascii_case(id)).next() };
        closed.is_some()
    }

    pub fn close_all(&self) {
        let _stopped = { std::mem::take(&mut *self.0.lock()) };
    }

    pub fn describe(&self, is_wanted: impl Fn(&QueryId) -> bool) -> Vec<QueryDescription> {
        let describe = |(id, query): (&QueryId, &PushQuery)| {
            let (text, plan) = query.statement.as_ref()?;
            Some(QueryDescription { status: Some(QueryStatus::Running), ..describe_plan(id.clone(), text, plan) })
        };
        self.0.lock().iter().filter(|(id, _)| is_wanted(id)).filter_map(describe).collect()
    }
}
