//! The ids under which a stage's changelog and local state keep the stores and registers of each step.

use std::collections::BTreeMap;

use freshet_expr::distinct_argument;
use freshet_sql::{Expr, ExprKind};
use serde::{Deserialize, Serialize};

use crate::stages::time_matters_from;
use crate::{
    Cut, Emit, JoinKind, Kind, Lifetime, Operation, Origin, PullStep, QueryPlan, Step, StepId, WindowShape,
    stage_of_each_step,
};

/// An operator asks for its state by these names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StateIds {
    /// Keyed stores have the odd numbers and ordered ones the even. Store 0 holds the registers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub stores: BTreeMap<String, u16>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub registers: BTreeMap<String, u32>,
    /// A read step whose records are sent to their key's partition if they are elsewhere. A plan of 0.1.0 has none,
    /// since its state lies where the producer put the key.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub checks_placement: bool,
    /// After a repartition that carries watermarks, or a read step that checks placement, a register for each sending
    /// partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender_watermarks: Option<std::ops::Range<u32>>,
}

impl StateIds {
    pub fn is_empty(&self) -> bool {
        *self == StateIds::default()
    }
}

impl QueryPlan {
    /// Gives the next free id of its stage to each store and register that has none. A plan of 0.1.0 states no ids,
    /// and this order gives it those that it had: do not change the order, and add new state in a last pass.
    pub fn assign_state_ids(&mut self, cut: Cut) {
        let stages = stage_of_each_step(self, cut);
        let mut free = vec![FreeIds::default(); self.steps.len()];
        self.steps.iter().zip(&stages).for_each(|(step, &stage)| free[stage].skip(&step.state));
        for pass in [of_operator, of_senders, of_bookkeeping, of_time, of_misplaced] {
            for (id, &stage) in stages.iter().enumerate() {
                let mut ids = std::mem::take(&mut self.steps[id].state);
                pass(self, id, &stages, &mut Assigner { ids: &mut ids, free: &mut free[stage] });
                self.steps[id].state = ids;
            }
        }
    }

    /// Marks each read step of a table, and each whose rows go to a keyed step with no repartition.
    pub(crate) fn check_placement(&mut self) {
        for id in 0..self.steps.len() {
            let Operation::Read { source, .. } = &self.steps[id].operation else { continue };
            let consumers = std::iter::successors(self.consumer(id), |&(step, _)| self.consumer(step))
                .map(|(step, _)| &self.steps[step].operation)
                .take_while(|step| !matches!(step, Operation::Rekey { .. } | Operation::Repartition { .. }));
            // Freshet places its own results well, but rows with no key lie anywhere, and `OVER` takes them for one.
            let needs_check = |step: &&Operation| match source.origin {
                Origin::Derived => matches!(step, Operation::Running { .. } | Operation::Order { .. }),
                _ => step.is_keyed(),
            };
            // Of two rows of a table with one key, the later must win, wherever they are sent afterwards.
            let is_declared_table = source.kind == Kind::Table && source.origin != Origin::Derived;
            let is_checked = is_declared_table || consumers.filter(needs_check).count() > 0;
            self.steps[id].state.checks_placement = is_checked && self.shape(id).partitions > 1;
        }
    }
}

fn of_operator(plan: &QueryPlan, id: StepId, _: &[usize], state: &mut Assigner) {
    let step = &plan.steps[id];
    match &step.operation {
        Operation::Materialize { ttl } => state.expiring("rows", ttl.is_some()),
        Operation::MaterializeWindows { .. } => state.timelines("rows").stream_time("time"),
        Operation::Aggregate { calls, window, ttl, .. } => {
            let of_table = plan.shape(step.inputs[0]).kind == Kind::Table;
            match window.map(|window| window.shape) {
                None => state.calls(has_tallies(calls, of_table)).expiring("groups", ttl.is_some()),
                Some(WindowShape::Session { .. }) => state.calls(false).timelines("sessions").stream_time("time"),
                Some(WindowShape::Sliding { .. }) => {
                    state.calls(false).timelines("rows").timelines("windows").stream_time("time")
                }
                Some(_) => state.calls(has_tallies(calls, of_table)).keyed("windows").stream_time("time"),
            }
            .timers_if(window.is_some_and(|window| window.emit == Emit::Final), "closing")
        }
        Operation::Deduplicate { .. } => state.expiring("seen", true),
        Operation::Order { .. } => state.expiring("latest", true).timers("held").register("arrivals"),
        Operation::Match(_) => state.calls(false).keyed("attempts").stream_time("time").timers("deadlines"),
        Operation::Running { calls, frame, ttl, .. } => {
            state.calls(has_tallies(calls, frame.is_some())).expiring("partitions", ttl.is_some());
            if frame.is_some() { state.ordered("frames") } else { state }
        }
        Operation::Pull(PullStep::Group { calls, .. }) => {
            state.calls(has_tallies(calls, false)).keyed("groups").ordered("keys").register("round")
        }
        Operation::Pull(PullStep::Join { .. }) => {
            state.ordered("right").ordered("unmatched").keyed("looked.up").register("count").register("whole")
        }
        Operation::Pull(PullStep::Sort { .. }) => {
            state.ordered("rows").keyed("cutoff").register("count").register("round")
        }
        Operation::Pull(PullStep::Latest { .. }) => state.ordered("rows"),
        Operation::Pull(PullStep::Page { .. } | PullStep::Union) => state.register("count"),
        Operation::TopN(ranking) => {
            state.ordered("boards").register("arrivals");
            if ranking.identity.is_some() {
                state.keyed("entries");
            }
            match ranking.lifetime {
                Lifetime::Endless => state,
                Lifetime::Ttl(_) => state.expiring("updated", true),
                Lifetime::Window { emit, .. } => {
                    state.stream_time("time").timers("forgetting").timers_if(emit == Emit::Final, "closing")
                }
            }
        }
        Operation::StreamStreamJoin { kind, grace, .. } => {
            state.ordered("left").stream_time("left").ordered("right").stream_time("right");
            state.timers_if(*kind != JoinKind::Inner && grace.is_some(), "unmatched").register("arrivals")
        }
        Operation::StreamTableJoin { as_of: Some(_), .. } => {
            state.ordered("versions").timers("replaced").stream_time("time")
        }
        Operation::TableTableJoin { kept_for: Some(_), .. } => {
            state.timelines("left").timelines("right").stream_time("time")
        }
        Operation::StreamTableJoin { .. } => state.keyed("right"),
        Operation::TableTableJoin { .. } => state.keyed("left").keyed("right"),
        Operation::ForeignKeySubscribe { .. } => state.keyed("references").register("version"),
        Operation::ForeignKeyJoin { .. } => state.keyed("right").ordered("subscriptions"),
        Operation::ForeignKeyResolve => state.keyed("versions"),
        Operation::Throttle { .. } => state.ordered("held").register("due"),
        _ => state,
    };
}

fn of_senders(plan: &QueryPlan, id: StepId, stages: &[usize], state: &mut Assigner) {
    if let (Operation::Repartition { .. }, &[input]) = (&plan.steps[id].operation, &plan.steps[id].inputs[..])
        && stages[input] != stages[id]
        && time_matters_from(stages[id], plan, stages)
    {
        state.senders(plan.shape(input).partitions);
    }
}

/// These stores are opened only where they are needed, which can change when a query is replaced.
fn of_bookkeeping(plan: &QueryPlan, id: StepId, stages: &[usize], state: &mut Assigner) {
    let operation = &plan.steps[id].operation;
    if !stages[..id].contains(&stages[id]) {
        state.keyed("backlog");
    }
    if matches!(operation, Operation::GroupBy { .. } | Operation::Aggregate { .. }) && plan.holder_before(id).is_some()
    {
        state.keyed("ledger");
    }
    // Filters come and go, so the table before a filter has the id.
    if operation.holds_table() {
        state.keyed("filter.ledger");
    }
}

fn of_time(plan: &QueryPlan, id: StepId, stages: &[usize], state: &mut Assigner) {
    let stream_times = state.ids.registers.keys().filter_map(|name| name.strip_suffix(".latest"));
    for name in Vec::from_iter(stream_times.map(|name| format!("{name}.ahead"))) {
        state.register(&name);
    }
    let may_wait = |(step, &stage): (&Step, &usize)| {
        stage == stages[id] && (step.operation.needs_watermarks() || step.state.checks_placement)
    };
    // The ids of this step are on loan to `state`.
    if !stages[..id].contains(&stages[id])
        && (state.ids.checks_placement || plan.steps.iter().zip(stages).any(may_wait))
    {
        state.ordered("waiting").keyed("waiting.last").register("waiting.count").register("horizon");
    }
}

/// Last, since these registers mostly stay unset, and such a tail is not stored.
fn of_misplaced(plan: &QueryPlan, id: StepId, _: &[usize], state: &mut Assigner) {
    if state.ids.checks_placement {
        state.senders(plan.shape(id).partitions);
    }
}

/// An aggregate that needs every value of its group, and so a store.
#[derive(Clone, Copy, PartialEq)]
pub enum TallyOf {
    Distinct,
    Min,
    Max,
}

impl TallyOf {
    pub fn needed_by(call: &Expr, of_table: bool) -> Option<TallyOf> {
        let ExprKind::Call { name, .. } = &call.kind else { return None };
        match name.name.to_uppercase().as_str() {
            "MIN" if of_table => Some(TallyOf::Min),
            "MAX" if of_table => Some(TallyOf::Max),
            _ => distinct_argument(call).map(|_| TallyOf::Distinct),
        }
    }
}

fn has_tallies(calls: &[Expr], of_table: bool) -> bool {
    calls.iter().any(|call| TallyOf::needed_by(call, of_table).is_some())
}

#[derive(Clone)]
struct FreeIds {
    keyed: u16,
    ordered: u16,
    register: u32,
}

impl Default for FreeIds {
    fn default() -> FreeIds {
        FreeIds { keyed: 1, ordered: 2, register: 0 }
    }
}

impl FreeIds {
    fn skip(&mut self, taken: &StateIds) {
        for &store in taken.stores.values() {
            let free = if store % 2 == 1 { &mut self.keyed } else { &mut self.ordered };
            *free = (*free).max(store + 2);
        }
        let ends = taken.registers.values().map(|register| register + 1);
        self.register = ends.chain(taken.sender_watermarks.iter().map(|range| range.end)).fold(self.register, u32::max);
    }
}

/// Names the parts of one step's state as the operators' own building blocks ask for them.
struct Assigner<'a> {
    ids: &'a mut StateIds,
    free: &'a mut FreeIds,
}

impl Assigner<'_> {
    fn keyed(&mut self, name: &str) -> &mut Self {
        assign(&mut self.ids.stores, name, &mut self.free.keyed, 2);
        self
    }

    fn ordered(&mut self, name: &str) -> &mut Self {
        assign(&mut self.ids.stores, name, &mut self.free.ordered, 2);
        self
    }

    fn register(&mut self, name: &str) -> &mut Self {
        assign(&mut self.ids.registers, name, &mut self.free.register, 1);
        self
    }

    fn senders(&mut self, count: u32) {
        if self.ids.sender_watermarks.is_none() {
            self.ids.sender_watermarks = Some(self.free.register..self.free.register + count);
            self.free.register += count;
        }
    }

    fn stream_time(&mut self, name: &str) -> &mut Self {
        self.register(&format!("{name}.latest")).register(&format!("{name}.floor"))
    }

    fn timers(&mut self, name: &str) -> &mut Self {
        self.ordered(name).register(&format!("{name}.earliest"))
    }

    fn timers_if(&mut self, is_needed: bool, name: &str) -> &mut Self {
        if is_needed { self.timers(name) } else { self }
    }

    fn timelines(&mut self, name: &str) -> &mut Self {
        self.ordered(name).timers(&format!("{name}.expiry"))
    }

    fn expiring(&mut self, name: &str, has_ttl: bool) -> &mut Self {
        self.keyed(name);
        if has_ttl { self.stream_time("time").timers("expiry") } else { self }
    }

    fn calls(&mut self, has_tallies: bool) -> &mut Self {
        if has_tallies { self.ordered("tallies") } else { self }.register("arrivals")
    }
}

fn assign<N: Copy + std::ops::Add<Output = N>>(ids: &mut BTreeMap<String, N>, name: &str, free: &mut N, stride: N) {
    ids.entry(name.to_owned()).or_insert_with(|| std::mem::replace(free, *free + stride));
}

#[cfg(test)]
mod tests {
    use crate::{Catalog, Change, Cut, Defaults, Planner, QueryPlan, TopicSize};

    fn catalog_after(statements: &[&str]) -> (Catalog, QueryPlan) {
        let (mut catalog, topics) = (Catalog::default(), |_: &str| Ok(Some(TopicSize { partitions: 4, replicas: 1 })));
        let (source, mut stored) = ("CREATE STREAM s (k INT KEY, g INT) WITH (KAFKA_TOPIC='s', FORMAT='JSON');", None);
        for text in [source].iter().chain(statements) {
            let planner = Planner { catalog: &catalog, topics: &topics, defaults: &Defaults::default() };
            for change in planner.change(&freshet_sql::parse_statement(text).unwrap(), text).unwrap().changes {
                if let Change::PutQuery(query) = &change {
                    stored = Some(query.plan.clone());
                }
                catalog.apply(change);
            }
        }
        (catalog, stored.unwrap())
    }

    #[test]
    fn a_command_states_the_ids_and_those_of_the_senders_follow_the_operators() {
        let (_, plan) = catalog_after(&[
            "CREATE TABLE t AS SELECT g, COUNT(DISTINCT k) FROM s WINDOW TUMBLING (SIZE 1 DAY) GROUP BY g EMIT FINAL;",
        ]);
        let state_of = |name| &plan.steps.iter().find(|step| step.operation.name() == name).unwrap().state;
        let aggregate = state_of("AGGREGATE");
        assert_eq!(["windows", "tallies", "closing"].map(|name| aggregate.stores[name]), [1, 2, 4]);
        let registers = ["arrivals", "time.latest", "time.floor", "closing.earliest"];
        assert_eq!(registers.map(|name| aggregate.registers[name]), [0, 1, 2, 3]);
        assert_eq!(state_of("REPARTITION").sender_watermarks, Some(4..8));
        assert_eq!(state_of("REPARTITION").stores["backlog"], 3);
    }

    #[test]
    fn a_stated_id_is_kept_by_a_replacement_and_given_to_nothing_else() {
        let (_, new) = catalog_after(&["CREATE TABLE t AS SELECT k, COUNT(*) FROM s GROUP BY k;"]);
        let mut old = new.clone();
        old.steps.iter_mut().for_each(|step| step.state = Default::default());
        let aggregate = old.steps.iter().position(|step| step.operation.holds_table()).unwrap();
        old.steps[aggregate].state.stores.insert("groups".to_owned(), 41);
        old.assign_state_ids(Cut::AtRepartitions);
        assert_eq!((old.steps[aggregate].state.stores["groups"], old.steps[0].state.stores["backlog"]), (41, 43));
        assert_eq!(crate::successor(&old, &new).unwrap(), old);
    }
}
