//! The rest of a step that has used up its budget. It is state, so a transaction can end in the middle of a fan-out.
//!
//! An operator whose loop finds no room puts off the rest of the loop, and returns. From then on the task is *suspended*:
//! each row that an operator still passes on is put off too, as is the rest of each loop further up. So the jobs are
//! the call stack, in the order in which it would have run, and results are the same wherever a step is cut.

use freshet_state::{KeyedId, TaskState};
use freshet_types::Arena;
use freshet_types::codec::{Corrupt, read_byte, read_bytes, read_unsigned, write_bytes, write_unsigned};

use crate::operator::Side;
use crate::step_state::StepState;
use crate::{Result, Row};

/// A job's key is its position in the stack, in four bytes.
const DEPTH: &[u8] = b"d";
const NOTE: &[u8] = b"n";

/// What is left for one step of the plan to do.
#[derive(Clone, Copy)]
pub(crate) enum Job<'a> {
    /// Pass this row on.
    Emit(Row<'a>),
    /// Process this row from its beginning.
    Process(Row<'a>, Side),
    /// Go on with this row from a cursor, which only the operator understands.
    Resume(Row<'a>, Side, &'a [u8]),
    /// Emit what is due.
    Advance,
}

impl<'a> Job<'a> {
    pub fn to_bytes(self) -> Vec<u8> {
        let (kind, row, side, cursor) = match self {
            Job::Advance => return vec![0],
            Job::Emit(row) => (1, row, Side::Left, &[][..]),
            Job::Process(row, side) => (2, row, side, &[][..]),
            Job::Resume(row, side, cursor) => (3, row, side, cursor),
        };
        let mut bytes = vec![kind, side as u8];
        write_bytes(cursor, &mut bytes);
        row.write(&mut bytes);
        bytes
    }

    fn read(mut bytes: &'a [u8], arena: &'a Arena) -> Result<Job<'a>, Corrupt> {
        let kind @ 1.. = read_byte(&mut bytes)? else { return Ok(Job::Advance) };
        let side = if read_byte(&mut bytes)? == Side::Left as u8 { Side::Left } else { Side::Right };
        let (cursor, row) = (read_bytes(&mut bytes)?, Row::read(bytes, arena)?);
        match kind {
            1 => Ok(Job::Emit(row)),
            2 => Ok(Job::Process(row, side)),
            3 => Ok(Job::Resume(row, side, cursor)),
            _ => Err(Corrupt),
        }
    }
}

/// A stack of jobs, and a note of the record that they come from.
pub struct Backlog {
    store: KeyedId,
    /// A stored job names its step by its place among these, which `CREATE OR REPLACE` keeps. Filters and projections
    /// pass a row on before anything after them can suspend, so they never leave a job.
    lasting_steps: Vec<u32>,
}

impl Backlog {
    pub(crate) fn new(state: &mut StepState) -> Backlog {
        Backlog {
            store: state.keyed("backlog"),
            lasting_steps: state.plan.lasting_steps().map(|(id, _)| id as u32).collect(),
        }
    }

    /// The `jobs`, each with its step, will be done in their order, and before those that were there.
    pub(crate) fn push(
        &self,
        jobs: impl DoubleEndedIterator<Item = (u32, Vec<u8>)>,
        state: &mut TaskState,
    ) -> Result<()> {
        let (mut depth, mut stored) = (self.depth(state)?, Vec::new());
        for (step, job) in jobs.rev() {
            stored.clear();
            write_unsigned(
                self.lasting_steps.binary_search(&step).expect("only lasting steps leave jobs") as u64,
                &mut stored,
            );
            stored.extend(job);
            state.keyed(self.store).put(&depth.to_be_bytes(), Some(&stored));
            depth += 1;
        }
        self.set_depth(depth, state);
        Ok(())
    }

    pub(crate) fn pop<'a>(&self, arena: &'a Arena, state: &mut TaskState) -> Result<Option<(u32, Job<'a>)>> {
        let Some(depth) = self.depth(state)?.checked_sub(1) else { return Ok(None) };
        self.set_depth(depth, state);
        let store = state.keyed(self.store);
        let slot = store.load(&depth.to_be_bytes())?;
        let mut stored = &*arena.alloc_slice_copy(store.value(slot).ok_or(Corrupt)?);
        store.set(slot, None);
        let &step = self.lasting_steps.get(read_unsigned(&mut stored)? as usize).ok_or(Corrupt)?;
        Ok(Some((step, Job::read(stored, arena)?)))
    }

    /// What the task has kept of the record that it was in the middle of.
    pub fn note(&self, state: &mut TaskState) -> Result<Option<Vec<u8>>> {
        let store = state.keyed(self.store);
        Ok(store.load(NOTE).map(|slot| store.value(slot).map(<[u8]>::to_vec))?)
    }

    pub fn set_note(&self, note: Option<&[u8]>, state: &mut TaskState) {
        state.keyed(self.store).put(NOTE, note);
    }

    fn depth(&self, state: &mut TaskState) -> Result<u32> {
        let store = state.keyed(self.store);
        let slot = store.load(DEPTH)?;
        Ok(store
            .value(slot)
            .map_or(Ok([0; 4]), |depth| depth.try_into().map_err(|_| Corrupt))
            .map(u32::from_be_bytes)?)
    }

    fn set_depth(&self, depth: u32, state: &mut TaskState) {
        state.keyed(self.store).put(DEPTH, (depth > 0).then_some(&depth.to_be_bytes()));
    }
}
