//! Pull queries by one key. Planning one costs many times more than answering it, so the plan of what is selected is
//! kept, and a request that differs only in the key runs that plan on its own key's row.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use freshet_plan::{Lookup, PullRules};
use freshet_runtime::{Pull, QueryState};
use freshet_sql::{Query, Statement};
use freshet_types::{Field, Offset};
use parking_lot::RwLock;

use crate::error::Refusal;
use crate::script::Parsed;
use crate::service::Service;
use crate::{Engine, PreparedQuery, Session, Settings};

const MAX_PLANS: usize = 128;
/// A longer text would take too long to parse for a caller that must not block.
const MAX_TEXT_BYTES: usize = 4096;

/// The newest first.
#[derive(Default)]
pub(crate) struct KeyPulls(RwLock<VecDeque<KeyPull>>);

struct KeyPull {
    /// The last command when it was planned.
    sequence: Option<Offset>,
    /// Without its `WHERE`.
    query: Query,
    properties: BTreeMap<String, String>,
    key: Vec<Field>,
    pull: Arc<Pull>,
}

impl KeyPull {
    fn fits(&self, query: &Query, service: &Service, session: &Session) -> bool {
        self.sequence == service.sequence
            && self.query.from == query.from
            && self.query == *query
            && self.properties == session.properties
    }
}

impl Engine {
    /// Never blocks. `None` unless `script` asks for one row of a table that is ready, as an earlier query did:
    /// [`Engine::prepare_query`] then plans it, or says what is wrong.
    pub fn prepare_key_pull(&self, script: &str, session: &Session) -> Option<PreparedQuery> {
        if script.len() > MAX_TEXT_BYTES || self.check_is_running().is_err() {
            return None;
        }
        let Statement::Query(mut query) = Parsed::only(script, session).ok()?.statement else { return None };
        let (condition, service, known) = (query.filter.take()?, self.service(), self.0.key_pulls.0.read());
        let KeyPull { key, pull, .. } = known.iter().find(|known| known.fits(&query, &service, session))?;
        let lookup = Lookup::of_exact_key(&condition, key)?;
        let holder = service.queries.get(&pull.plan.holder.as_ref()?.id)?.running()?;
        (holder.state() == QueryState::Running && holder.check_table_is_ready().is_ok())
            .then(|| self.table_pull(pull.clone(), holder.clone(), vec![lookup]))
    }

    /// Keeps the plan of a valid pull query on a table, if it is by one key.
    pub(crate) fn remember_key_pull(
        &self,
        query: &Query,
        service: &Service,
        settings: &Settings,
        session: &Session,
    ) -> Result<(), Refusal> {
        // A key may have any number of windows.
        let table = service.catalog.find_source(&query.from.name.name).filter(|table| table.window.is_none());
        let Some((condition, key)) = query.filter.as_ref().zip(table.map(|table| table.key_fields())) else {
            return Ok(());
        };
        if Lookup::of_exact_key(condition, &key).is_none() || query.span.range().len() > MAX_TEXT_BYTES {
            return Ok(());
        }
        let query = Query { filter: None, ..query.clone() };
        let plan = self.with_planner(&service.catalog, settings, &BTreeMap::new(), |planner| {
            planner.pull(&query, PullRules::ALL)
        })?;
        let (pull, mut known) = (Arc::new(Pull::compile(plan)?), self.0.key_pulls.0.write());
        known.retain(|known| known.sequence >= service.sequence && !known.fits(&query, service, session));
        known.truncate(MAX_PLANS - 1);
        let (sequence, properties) = (service.sequence, session.properties.clone());
        known.push_front(KeyPull { sequence, query, properties, key, pull });
        Ok(())
    }
}
