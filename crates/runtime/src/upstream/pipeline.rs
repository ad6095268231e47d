//! Which queries of the service write and read which topics.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use freshet_plan::{Kind, Operation, QueryPlan};
use freshet_types::QueryId;
use parking_lot::Mutex;

use crate::Services;
use crate::persistent::{StageTopics, Wiring, topics_of_stages};

#[derive(Default)]
pub(crate) struct CurrentPipeline(Mutex<Arc<Pipeline>>);

#[derive(Default)]
pub(crate) struct Pipeline {
    /// Grows with each change.
    pub version: u64,
    by_name: BTreeMap<String, Arc<Query>>,
    /// For each of the users' topics.
    writers: HashMap<String, Vec<Arc<Query>>>,
}

pub(crate) struct Query {
    pub id: QueryId,
    pub name: String,
    pub stages: Vec<StageTopics>,
    pub has_state: bool,
    /// See [`Wiring::grows`].
    pub grows: bool,
    pub sources: Vec<String>,
    targets: Vec<String>,
    pub writes_table: bool,
    /// Each row that it writes has the key of the row that it read, and none overtakes another.
    pub keeps_keys: bool,
}

impl CurrentPipeline {
    pub fn set<'q>(&self, queries: impl Iterator<Item = (&'q QueryId, &'q str, &'q QueryPlan)>, services: &Services) {
        let (before, mut after) = (self.get(), Pipeline::default());
        for (id, name, plan) in queries {
            // A query that is replaced keeps its name and its topics. One whose plan cannot run writes nothing.
            let known = before.by_name.get(name).cloned();
            let Some(query) = known.or_else(|| Query::new(id, name, plan, services).map(Arc::new)) else { continue };
            query.targets.iter().for_each(|topic| after.writers.entry(topic.clone()).or_default().push(query.clone()));
            after.by_name.insert(name.to_owned(), query);
        }
        let is_same = after.by_name.len() == before.by_name.len()
            && after.by_name.keys().all(|name| before.by_name.contains_key(name));
        if !is_same {
            *self.0.lock() = Arc::new(Pipeline { version: before.version + 1, ..after });
        }
    }

    pub fn get(&self) -> Arc<Pipeline> {
        self.0.lock().clone()
    }
}

impl Query {
    fn new(id: &QueryId, name: &str, plan: &QueryPlan, services: &Services) -> Option<Query> {
        use Operation::{Rekey, Repartition, StreamStreamJoin, Union};
        let mut operations = plan.steps.iter().map(|step| &step.operation);
        let read = |operation: &Operation| match operation {
            Operation::Read { source, .. } => Some(source.topic.clone()),
            _ => None,
        };
        let wiring = Wiring::new(name, plan, services).ok()?;
        Some(Query {
            id: id.clone(),
            name: name.to_owned(),
            has_state: wiring.has_state(),
            grows: wiring.grows(),
            stages: topics_of_stages(wiring, plan),
            sources: operations.clone().filter_map(read).collect(),
            targets: BTreeSet::from_iter(plan.targets().map(|target| target.topic.clone())).into_iter().collect(),
            writes_table: plan.targets().any(|target| target.kind == Kind::Table),
            keeps_keys: !operations
                .any(|step| matches!(step, Rekey { .. } | Repartition { .. } | StreamStreamJoin { .. } | Union)),
        })
    }
}

impl Pipeline {
    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        self.by_name.values().map(|query| &**query)
    }

    pub fn writes_any(&self, topics: &[String]) -> bool {
        topics.iter().any(|topic| self.writers.contains_key(topic))
    }

    /// The queries that `reader` waits for when it reads `topic`. Queries that feed one another in a circle do not wait
    /// for one another, which would be for ever.
    pub fn writers_for<'p>(&'p self, reader: &'p str, topic: &str) -> impl Iterator<Item = &'p Arc<Query>> + use<'p> {
        self.writers_of(topic).iter().filter(move |writer| !self.is_fed_by(writer, reader))
    }

    /// Whether the rows of each key of `topic` are in the order in which a producer, or one table, had them.
    pub fn keeps_order(&self, reader: &str, topic: &str) -> bool {
        match Vec::from_iter(self.writers_for(reader, topic))[..] {
            [] => true,
            [only] if only.writes_table => true,
            [only] => only.keeps_keys && only.sources.iter().all(|source| self.keeps_order(&only.name, source)),
            _ => false,
        }
    }

    pub fn is_table(&self, topic: &str) -> bool {
        self.writers_of(topic).iter().any(|writer| writer.writes_table)
    }

    fn writers_of(&self, topic: &str) -> &[Arc<Query>] {
        self.writers.get(topic).map_or(&[], Vec::as_slice)
    }

    fn is_fed_by(&self, query: &Query, name: &str) -> bool {
        let (mut seen, mut left) = (BTreeSet::from([&query.name[..]]), vec![query]);
        while let Some(next) = left.pop() {
            let writers = next.sources.iter().flat_map(|topic| self.writers_of(topic));
            left.extend(writers.filter(|writer| seen.insert(&writer.name)).map(|writer| &**writer));
        }
        seen.contains(name)
    }
}
