//! What one query has written for its worker's next transaction. Nothing reaches the log before the query's part is whole,
//! so a query that fails takes back only its own records.

use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_log::{Batch, Error, Log, OutputId, OutputRules, Record, Result, TopicIdentity};
use freshet_types::PartitionId;

use super::Patience;
use super::records::Records;

/// A topic's settings are read again before a record is refused by older ones.
const RULES_KEPT: Duration = Duration::from_secs(5);
/// Our own topics take far more, and are asked only about a record that is larger.
const SURELY_TAKEN: usize = 64 << 10;

/// A topic that the query writes or reads. The commit checks that it is still the same one.
#[derive(Clone)]
pub(crate) struct Route {
    pub topic: String,
    pub identity: TopicIdentity,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Source,
    Transactional,
    /// The commit says where its records went.
    Changelog,
    /// Outside the transaction.
    Immediate,
}

pub(crate) struct Outbox {
    log: Arc<dyn Log>,
    patience: Arc<Patience>,
    routes: Arc<Vec<Route>>,
    /// For each route, with the time when they were read.
    rules: Vec<(OutputRules, Option<Instant>)>,
    records: Records,
    immediate: Records,
}

/// One query's part of a transaction.
pub(crate) struct Parcel {
    pub routes: Arc<Vec<Route>>,
    pub records: Records,
    pub immediate: Records,
    pub checkpoints: Batch,
}

impl Outbox {
    pub fn new(log: Arc<dyn Log>, patience: Arc<Patience>) -> Outbox {
        let (routes, rules, records, immediate) = Default::default();
        Outbox { log, patience, routes, rules, records, immediate }
    }

    /// `rules` are `None` for one of our own topics.
    pub fn open(&mut self, route: Route, rules: Option<OutputRules>) -> OutputId {
        Arc::make_mut(&mut self.routes).push(route);
        self.rules.push(rules.map_or((OutputRules::up_to(SURELY_TAKEN), None), |rules| (rules, Some(Instant::now()))));
        OutputId(self.rules.len() - 1)
    }

    /// Returns the route that `output` had. The rules stay those of its first topic.
    pub fn redirect(&mut self, output: OutputId, route: Route) -> Route {
        std::mem::replace(&mut Arc::make_mut(&mut self.routes)[output.0], route)
    }

    pub fn routes(&self) -> &[Route] {
        &self.routes
    }

    /// Why the topic of `output` would refuse `record`, as far as its settings tell.
    #[inline]
    pub fn refusal(&mut self, output: OutputId, record: &Record) -> Result<Option<Error>> {
        match self.rules[output.0].0.refusal(&self.routes[output.0].topic, record) {
            None => Ok(None),
            Some(_) => self.refusal_by_fresh_rules(output, record),
        }
    }

    #[cold]
    fn refusal_by_fresh_rules(&mut self, output: OutputId, record: &Record) -> Result<Option<Error>> {
        let (topic, (rules, read_at)) = (&self.routes[output.0].topic, &mut self.rules[output.0]);
        if read_at.is_none_or(|time| time.elapsed() > RULES_KEPT) {
            let (log, name) = (self.log.clone(), topic.clone());
            let answer = self.patience.ask(move || log.output_rules(&name));
            let late = || Error::Kafka {
                action: format!("read the settings of topic '{topic}'"),
                cause: "no answer yet".into(),
            };
            (*rules, *read_at) = (answer.ok_or_else(late)??, Some(Instant::now()));
        }
        Ok(rules.refusal(topic, record))
    }

    /// Fails if the topic would refuse the record.
    #[inline]
    pub fn send(&mut self, output: OutputId, partition: PartitionId, record: &Record) -> Result<()> {
        self.refusal(output, record)?.map_or(Ok(()), Err).map(|()| self.put(output, partition, record))
    }

    /// For a record that has no [`Outbox::refusal`].
    #[inline]
    pub fn put(&mut self, output: OutputId, partition: PartitionId, record: &Record) {
        let is_immediate = self.routes[output.0].purpose == Purpose::Immediate;
        let records = if is_immediate { &mut self.immediate } else { &mut self.records };
        records.push(output, partition, record);
    }

    pub fn seal(&mut self, checkpoints: Batch) -> Parcel {
        let (records, immediate) = (std::mem::take(&mut self.records), std::mem::take(&mut self.immediate));
        Parcel { routes: self.routes.clone(), records, immediate, checkpoints }
    }

    pub fn has_immediate(&self) -> bool {
        !self.immediate.is_empty()
    }

    /// The records that need not wait for the transaction.
    pub fn take_immediate(&mut self) -> Parcel {
        let (immediate, (records, checkpoints)) = (std::mem::take(&mut self.immediate), Default::default());
        Parcel { routes: self.routes.clone(), records, immediate, checkpoints }
    }
}
