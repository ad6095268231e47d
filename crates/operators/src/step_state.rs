//! Gives an operator the stores and registers that its step states, and adds them to the stage's layout.

use freshet_plan::{QueryPlan, StepId};
use freshet_sql::{Error, Result};
use freshet_state::{KeyedId, Layout, OrderedId, RegisterId};

pub(crate) struct StepState<'a> {
    pub plan: &'a QueryPlan,
    pub step: StepId,
    layout: &'a mut Layout,
    /// A name that was asked for, and has no id of its own.
    missing: Option<String>,
}

impl StepState<'_> {
    /// Fails if `build` asks for a name that the plan does not state.
    pub fn with<T>(
        plan: &QueryPlan,
        step: StepId,
        layout: &mut Layout,
        build: impl FnOnce(&mut StepState) -> Result<T>,
    ) -> Result<T> {
        let mut state = StepState { plan, step, layout, missing: None };
        let built = build(&mut state)?;
        match state.missing {
            None => Ok(built),
            Some(name) => Err(Error::new(format!(
                "the plan gives no id of its own to the state \"{name}\" of its step {}",
                plan.steps[step].operation
            ))),
        }
    }

    pub fn keyed(&mut self, name: &str) -> KeyedId {
        self.keyed_of(self.step, name)
    }

    pub fn keyed_of(&mut self, step: StepId, name: &str) -> KeyedId {
        let number = self.store(step, name);
        self.layout.add_keyed(number)
    }

    pub fn ordered(&mut self, name: &str) -> OrderedId {
        let number = self.store(self.step, name);
        self.layout.add_ordered(number)
    }

    pub fn register(&mut self, name: &str) -> RegisterId {
        let number = self.id(self.plan.steps[self.step].state.registers.get(name), name);
        self.layout.add_register(number)
    }

    fn store(&mut self, step: StepId, name: &str) -> u16 {
        self.id(self.plan.steps[step].state.stores.get(name).filter(|&&number| !self.layout.has_store(number)), name)
    }

    fn id<N: Copy + Default>(&mut self, stated: Option<&N>, name: &str) -> N {
        stated.copied().unwrap_or_else(|| {
            self.missing = Some(name.to_owned());
            N::default()
        })
    }
}
