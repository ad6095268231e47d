//! Pull queries by one key. Parsing and planning one cost many times more than answering it, so its text and plan are
//! kept, and a request whose text differs only in the key's literals runs that plan on its own key's row.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use freshet_plan::{KeyTemplate, Lookup, PlannedPull, PullRules};
use freshet_runtime::{Pull, RunningQuery};
use freshet_session::Session;
use freshet_sql::Query;
use freshet_types::Offset;
use parking_lot::RwLock;

use crate::Refusal;
use crate::reconciler::Snapshot;
use crate::statement::Planning;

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

impl KeyPulls {
    /// The kept plan that `script` fits, the query that holds its table, and the key that it asks for. Never blocks.
    pub fn find(
        &self,
        script: &str,
        session: &Session,
        service: &Snapshot,
    ) -> Option<(Arc<Pull>, Arc<RunningQuery>, Lookup)> {
        if script.len() > MAX_TEXT_BYTES {
            return None;
        }
        let text = freshet_sql::substitute(script.trim_ascii(), &session.variables).ok()?;
        let known = self.0.read();
        let mut current =
            known.iter().filter(|known| known.sequence == service.sequence && known.properties == session.properties);
        let (pull, lookup) = current.find_map(|known| Some((&known.pull, known.template.lookup(&text)?)))?;
        let holder = service.running(&pull.plan.holder.as_ref()?.id)?;
        Some((pull.clone(), holder.clone(), lookup))
    }

    /// Keeps the plan of a valid pull query on a table, if it is by one key.
    pub fn remember(
        &self,
        query: &Query,
        text: &str,
        session: &Session,
        sequence: Option<Offset>,
        planning: &Planning,
    ) -> Result<(), Refusal> {
        // A key may have any number of windows.
        let table = planning.catalog.find_source(&query.from.name.name).filter(|table| table.window.is_none());
        let condition = query.filter.as_ref().filter(|_| text.len() <= MAX_TEXT_BYTES);
        let template =
            table.zip(condition).and_then(|(table, condition)| KeyTemplate::new(text, condition, &table.key_fields()));
        let Some(template) = template else { return Ok(()) };
        let query = Query { filter: None, ..query.clone() };
        let PlannedPull::Scan(plan) = planning.run(|planner| planner.pull(&query, PullRules::ALL))? else {
            return Ok(());
        };
        let (properties, pull) = (session.properties.clone(), Arc::new(Pull::compile(plan)?));
        let mut known = self.0.write();
        known.retain(|known| {
            known.sequence >= sequence && (known.template != template || known.properties != properties)
        });
        known.truncate(MAX_PLANS - 1);
        known.push_front(KeyPull { sequence, properties, template, pull });
        Ok(())
    }
}
