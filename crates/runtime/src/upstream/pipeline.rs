//! Which queries of the service write and read which topics.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use freshet_plan::{Kind, Operation, QueryPlan};
use freshet_types::QueryId;
use parking_lot::Mutex;

use crate::dataflow::Dataflow;
use crate::persistent::{StageTopics, Wiring, topics_of_stages};
use crate::swap::Limit;
use crate::{Partitions, Replacement, Services};

#[derive(Default)]
pub(crate) struct CurrentPipeline(Mutex<Arc<Pipeline>>);

#[derive(Default)]
pub(crate) struct Pipeline {
    /// Grows with each change.
    pub version: u64,
    by_name: BTreeMap<String, Arc<Query>>,
    /// For each of the users' topics.
    writers: HashMap<String, Vec<Arc<Query>>>,
    replacements: Vec<Replacement>,
    pub unswapped: Vec<Versions>,
    /// False where only the first partition of each is used.
    pub topics_may_grow: bool,
    /// The versions that are still silent, or have ended.
    unheard: BTreeSet<String>,
}

pub(crate) struct Query {
    pub id: QueryId,
    pub name: String,
    pub stages: Vec<StageTopics>,
    pub has_state: bool,
    /// See [`Wiring::grows`].
    pub grows: bool,
    pub sources: Vec<String>,
    pub targets: Vec<String>,
    /// It needs the watermarks of its sources.
    pub follows_time: bool,
    pub writes_table: bool,
    /// Each row that it writes has the key of the row that it read, and none overtakes another.
    pub keeps_keys: bool,
}

/// A [`Replacement`] whose swap is still to come.
#[derive(Clone)]
pub(crate) struct Versions {
    pub old: Arc<Query>,
    pub new: Arc<Query>,
    pub is_final: bool,
}

impl CurrentPipeline {
    pub fn set<'q>(
        &self,
        queries: impl Iterator<Item = (&'q QueryId, &'q str, &'q QueryPlan)>,
        replacements: Vec<Replacement>,
        flow: &Dataflow,
    ) {
        let before = self.get();
        // A query that is replaced in place keeps its name and its topics. One whose plan cannot run writes nothing.
        let listed = |(id, name, plan): (&QueryId, &str, &QueryPlan)| {
            let known = before.by_name.get(name).cloned();
            Some((name.to_owned(), known.or_else(|| Query::new(id, name, plan, &flow.services).map(Arc::new))?))
        };
        let by_name = BTreeMap::from_iter(queries.filter_map(listed));
        if !by_name.keys().eq(before.by_name.keys()) || replacements != before.replacements {
            let current = &mut *self.0.lock();
            *current = Arc::new(Pipeline::new(current.version + 1, by_name, replacements, flow));
        }
    }

    /// A swap changes who writes its topic.
    pub fn follow_directives(&self, flow: &Dataflow) {
        let current = &mut *self.0.lock();
        let next = Pipeline::new(current.version + 1, current.by_name.clone(), current.replacements.clone(), flow);
        if next.unheard != current.unheard {
            *current = Arc::new(next);
        }
    }

    pub fn get(&self) -> Arc<Pipeline> {
        self.0.lock().clone()
    }
}

impl Query {
    /// How many tasks one of its stages has now.
    pub fn tasks_of(&self, stage: &StageTopics, flow: &Dataflow) -> u32 {
        let assigned = self.grows.then(|| flow.view.lock().queries.get(&self.name).map(|owners| owners.len() as u32));
        stage.partitions.max(assigned.flatten().unwrap_or(0))
    }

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
            follows_time: !wiring.timed_sources().is_empty(),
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
    fn new(
        version: u64,
        by_name: BTreeMap<String, Arc<Query>>,
        replacements: Vec<Replacement>,
        flow: &Dataflow,
    ) -> Pipeline {
        let (mut writers, mut unswapped, mut unheard) = (HashMap::<_, Vec<_>>::new(), Vec::new(), BTreeSet::new());
        for name in by_name.keys() {
            let is_unheard = match flow.checkpoints.directive(name) {
                Some((directive, _)) => directive.is_silent || directive.limit == Limit::Ended,
                None => replacements.iter().any(|replacement| replacement.new == *name),
            };
            unheard.extend(is_unheard.then(|| name.clone()));
        }
        for query in by_name.values().filter(|query| !unheard.contains(&query.name)) {
            query.targets.iter().for_each(|topic| writers.entry(topic.clone()).or_default().push(query.clone()));
        }
        for Replacement { old, new, is_final } in &replacements {
            if let (Some(old), Some(new)) = (by_name.get(old), by_name.get(new))
                && unheard.contains(&new.name)
                && !unheard.contains(&old.name)
            {
                unswapped.push(Versions { old: old.clone(), new: new.clone(), is_final: *is_final });
            }
        }
        Pipeline {
            version,
            by_name,
            writers,
            replacements,
            unswapped,
            unheard,
            topics_may_grow: flow.services.partitions == Partitions::All,
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        self.by_name.values().map(|query| &**query)
    }

    pub fn writes_any(&self, topics: &[String]) -> bool {
        topics.iter().any(|topic| self.writers.contains_key(topic))
    }

    /// The queries that `reader` waits for when it reads `topic`. Queries that feed one another in a circle do not wait
    /// for one another, which would be for ever.
    pub fn writers_for<'p>(&'p self, reader: &'p str, topic: &str) -> impl Iterator<Item = &'p Arc<Query>> + use<'p> {
        // A silent version lies on the same circles as the one that it replaces.
        let reader = self.unswapped.iter().find(|it| it.new.name == reader).map_or(reader, |it| &it.old.name);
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
