//! A pull query's `GROUP BY` and `DISTINCT`, which emit each group once, when their input ends.

use freshet_expr::Compiled;
use freshet_state::{KeyedId, OrderedId};
use freshet_types::codec::Corrupt;
use freshet_types::key_codec::read_key;
use freshet_types::{Arena, Timestamp};

use super::{Calls, Group};
use crate::operator::{Next, Operator, Side, until_enough};
use crate::paging::Entries;
use crate::pull::Round;
use crate::row::joined;
use crate::step_state::StepState;
use crate::{Result, Row, Stop, Task};

/// Only collecting functions come near it, and each row that they add copies all that they hold.
const MAX_STATE_BYTES: usize = 256 << 10;

pub(crate) struct Groups {
    key: Vec<Compiled>,
    calls: Calls,
    /// By the round and the key.
    states: KeyedId,
    /// A group for each round, since a keyed store cannot be walked through.
    keys: OrderedId,
    round: Round,
}

impl Groups {
    pub fn new(key: Vec<Compiled>, calls: Calls, state: &mut StepState) -> Groups {
        Groups { key, calls, states: state.keyed("groups"), keys: state.ordered("keys"), round: Round::new(state) }
    }
}

impl Operator for Groups {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let (Some(values), arena, round) = (row.values, next.arena, self.round.current(task)) else { return Ok(()) };
        let key = task.eval_all(&self.key, values, arena);
        let key = task.key_bytes(key, arena);
        let group = joined(&round, key, arena);
        let (slot, stored) = task.load(self.states, group, arena)?;
        if stored.is_none() {
            task.state.ordered(self.keys).group(&round).insert(key, b"");
        }
        let states = stored.map_or_else(|| self.calls.initial(arena), |stored| stored.values);
        self.calls.add(group, states, &self.calls.input(values, arena, task), arena, task)?;
        task.save(self.states, slot, row.time, Some(states));
        if task.buffers.value.len() > MAX_STATE_BYTES {
            let message = format!("one group has collected more than {} KiB: select fewer rows", MAX_STATE_BYTES >> 10);
            return Err(Stop::Failed(message.into()));
        }
        task.pause()
    }

    fn finish(&self, _: Side, next: Next, task: &mut Task) -> Result<()> {
        let (round, mut is_empty) = (self.round.end(task), true);
        until_enough(Entries::all(self.keys, &round).visit_all(task, |mut key, _, arena, task| {
            is_empty = false;
            let stored = task.load(self.states, joined(&round, key, arena), arena)?.1.ok_or(Corrupt)?;
            let group = Group { key: read_key(&mut key, arena)?, window: None };
            next.using(arena).emit(self.calls.row(group, stored.time, stored.values, arena, task), task)
        }))?;
        if is_empty && self.key.is_empty() {
            let (arena, group) = (&Arena::new(), Group { key: &[], window: None });
            until_enough(
                next.using(arena)
                    .emit(self.calls.row(group, Timestamp(0), self.calls.initial(arena), arena, task), task),
            )?;
        }
        next.finish(task)
    }
}
