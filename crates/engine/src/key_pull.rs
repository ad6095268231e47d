//! Pull queries by one key. Parsing and planning one cost many times more than answering it, so its text and plan are
//! kept, and a request whose text differs only in the key's literals runs that plan on its own key's row.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use freshet_plan::{KeyTemplate, Lookup, PullRules};
use freshet_runtime::{Pull, RunningQuery};
use freshet_sql::Query;
use freshet_types::Offset;
use parking_lot::RwLock;

use crate::error::Refusal;
use crate::query::Reach;
use crate::service::Service;
use crate::{Engine, PreparedQuery, Session, Settings};

const MAX_PLANS: usize = 128;
/// Bounds the work of a caller that must not block.
const MAX_TEXT_BYTES: usize = 4096;

/// The newest first.
#[derive(Default)]
pub(crate) struct KeyPulls(RwLock<VecDeque<KeyPull>>);

struct KeyPull {
    /// The last command when it was planned.
    sequence: Option<Offset>,
    properties: BTreeMap<String, String>,
    template: KeyTemplate,
    /// Planned without its `WHERE`.
    pull: Arc<Pull>,
}

impl Engine {
    /// Never blocks. `None` unless `script` asks for one row of a table that is all here, as an earlier query did:
    /// [`Engine::prepare_query`] then plans it, or says what is wrong.
    pub fn prepare_key_pull(&self, script: &str, session: &Session) -> Option<PreparedQuery> {
        let (pull, holder, lookup) = self.known_key_pull(script, session)?;
        let table = holder.whole_table()?;
        Some(self.table_pull(pull, holder, vec![lookup], Reach::Here(table)))
    }

    pub(crate) fn known_key_pull(
        &self,
        script: &str,
        session: &Session,
    ) -> Option<(Arc<Pull>, Arc<RunningQuery>, Lookup)> {
        if script.len() > MAX_TEXT_BYTES || self.check_is_running().is_err() {
            return None;
        }
        let text = freshet_sql::substitute(script.trim_ascii(), &session.variables).ok()?;
        let (service, known) = (self.service(), self.0.key_pulls.0.read());
        let mut current =
            known.iter().filter(|known| known.sequence == service.sequence && known.properties == session.properties);
        let (pull, lookup) = current.find_map(|known| Some((&known.pull, known.template.lookup(&text)?)))?;
        let holder = service.queries.get(&pull.plan.holder.as_ref()?.id)?.running()?;
        Some((pull.clone(), holder.clone(), lookup))
    }

    /// Keeps the plan of a valid pull query on a table, if it is by one key.
    pub(crate) fn remember_key_pull(
        &self,
        query: &Query,
        text: &str,
        service: &Service,
        settings: &Settings,
        session: &Session,
    ) -> Result<(), Refusal> {
        // A key may have any number of windows.
        let table = service.catalog.find_source(&query.from.name.name).filter(|table| table.window.is_none());
        let condition = query.filter.as_ref().filter(|_| text.len() <= MAX_TEXT_BYTES);
        let template =
            table.zip(condition).and_then(|(table, condition)| KeyTemplate::new(text, condition, &table.key_fields()));
        let Some(template) = template else { return Ok(()) };
        let query = Query { filter: None, ..query.clone() };
        let plan = self.with_planner(&service.catalog, settings, |planner| planner.pull(&query, PullRules::ALL))?;
        let (sequence, properties, pull) =
            (service.sequence, session.properties.clone(), Arc::new(Pull::compile(plan)?));
        let mut known = self.0.key_pulls.0.write();
        known.retain(|known| {
            known.sequence >= sequence && (known.template != template || known.properties != properties)
        });
        known.truncate(MAX_PLANS - 1);
        known.push_front(KeyPull { sequence, properties, template, pull });
        Ok(())
    }
}
