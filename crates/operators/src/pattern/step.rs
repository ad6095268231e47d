//! Takes a partition's attempts one row further.

use freshet_expr::{Compiled, compile};
use freshet_plan::Matching;
use freshet_sql::{AfterMatch, Expr, ExprKind};
use freshet_types::codec::Corrupt;
use freshet_types::{Arena, ArenaVec, Field, Timestamp, Value};

use super::Attempts;
use super::attempt::{Attempt, Thread};
use super::automaton::{Automaton, Onward};
use crate::aggregate::{Calls, Input, Usage};
use crate::operator::Previous;
use crate::step_state::StepState;
use crate::{Result, Stop, Task};

/// For one partition. Each of its rows reads and writes them all.
const MAX_PARTIAL_MATCHES: usize = 10_000;

pub(super) struct Stepper {
    /// Of the terms.
    pub calls: Calls,
    automaton: Automaton,
    variables: Vec<Variable>,
    /// For each place, a position in `variables`.
    variable_at: Vec<usize>,
    /// The terms that a condition reads. Threads that agree on these and on their place have the same future.
    deciding_terms: Vec<usize>,
    /// A match from the first attempt would skip every later attempt that is still open, and none outlives it.
    first_covers_others: bool,
}

struct Variable {
    condition: Option<Compiled>,
    /// The condition reads terms, and so may differ between threads.
    looks_back: bool,
    /// For each term, whether this variable's rows count.
    feeds: Vec<bool>,
    resume: Resume,
}

/// What a row of a variable does to [`Thread::resume_at`].
#[derive(Clone, Copy)]
enum Resume {
    Unchanged,
    AfterIt,
    AtIt,
    AtItIfFirst,
}

/// What all threads need to know of a row.
struct Arrival<'a> {
    values: &'a [Value<'a>],
    input: Input<'a>,
    /// For each variable whose condition does not look back, whether it holds, once that is known.
    verdicts: &'a mut [Option<bool>],
}

impl Stepper {
    /// `columns` are the input's, and then the terms'.
    pub fn new(matching: &Matching, columns: &[Field], state: &mut StepState) -> freshet_sql::Result<Stepper> {
        let (automaton, terms) = (Automaton::new(&matching.pattern), &matching.terms);
        let reads = |condition: &Expr, term: usize| {
            condition
                .descendants()
                .any(|part| matches!(&part.kind, ExprKind::Column { name, .. } if name.name == terms[term].column.name))
        };
        let mut names = Vec::from_iter(automaton.places.iter().map(|place| &place.variable));
        names.sort();
        names.dedup();
        let variable = |&name: &&String| {
            let condition =
                matching.definitions.iter().find(|(defined, _)| defined == name).map(|(_, condition)| condition);
            Ok(Variable {
                condition: condition.map(|condition| compile(condition, columns)).transpose()?,
                looks_back: condition.is_some_and(|condition| (0..terms.len()).any(|term| reads(condition, term))),
                feeds: terms.iter().map(|term| term.variable.as_ref().is_none_or(|only| only == name)).collect(),
                resume: match &matching.skip {
                    AfterMatch::PastLastRow => Resume::AfterIt,
                    AfterMatch::ToFirst(target) if target == name => Resume::AtItIfFirst,
                    AfterMatch::ToLast(target) if target == name => Resume::AtIt,
                    _ => Resume::Unchanged,
                },
            })
        };
        let calls = Vec::from_iter(terms.iter().map(|term| term.call.clone()));
        Ok(Stepper {
            calls: Calls::new(&calls, matching.limits, Usage::AddsAndMerges, Previous::Unused, state)?,
            variables: names.iter().map(variable).collect::<freshet_sql::Result<_>>()?,
            variable_at: automaton
                .places
                .iter()
                .map(|place| names.partition_point(|name| **name < place.variable))
                .collect(),
            deciding_terms: (0..terms.len())
                .filter(|&term| matching.definitions.iter().any(|(_, condition)| reads(condition, term)))
                .collect(),
            first_covers_others: matching.skip == AfterMatch::PastLastRow && matching.within.is_none(),
            automaton,
        })
    }

    /// Gives the row to each attempt, and to a new one with this `deadline`.
    pub fn step<'a>(
        &'a self,
        attempts: &mut Attempts<'a>,
        values: &'a [Value<'a>],
        deadline: Timestamp,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<()> {
        let mut row = Arrival {
            values,
            input: self.calls.input(values, arena, task),
            verdicts: arena.alloc_slice_fill_copy(self.variables.len(), None),
        };
        let mut count = 0;
        for attempt in attempts.iter_mut() {
            for thread in std::mem::replace(&mut attempt.threads, ArenaVec::new_in(arena)) {
                let onward = &self.automaton.places.get(thread.place).ok_or(Corrupt)?.onward;
                let has_found = self.go_on(attempt, thread, onward, &mut row, arena, task)?;
                if count + attempt.threads.len() > MAX_PARTIAL_MATCHES {
                    return Err(too_many());
                }
                if has_found {
                    break;
                }
            }
            count += attempt.threads.len().max(1);
        }
        let mut new = Attempt { first_row: row.input.arrival, deadline, found: None, threads: ArenaVec::new_in(arena) };
        let unbegun = Thread { place: 0, resume_at: i64::MIN, states: self.calls.initial(arena) };
        self.go_on(&mut new, unbegun, &self.automaton.start, &mut row, arena, task)?;
        attempts.push(new);
        if let [first, later @ ..] = &mut attempts[..]
            && self.first_covers_others
        {
            later.iter_mut().for_each(|attempt| {
                attempt.threads.retain(|thread| !first.threads.iter().any(|other| self.are_alike(thread, other)))
            });
        }
        if count > MAX_PARTIAL_MATCHES { Err(too_many()) } else { Ok(()) }
    }

    /// Adds to `attempt` each way in which `thread` can take the row. True if one is a match, which ends the worse ways.
    fn go_on<'a>(
        &'a self,
        attempt: &mut Attempt<'a>,
        thread: Thread<'a>,
        onward: &Onward,
        row: &mut Arrival<'a>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<bool> {
        for &place in &onward.places {
            let Some(next) = self.take(thread, place, row, arena, task)? else { continue };
            let Onward { places, may_end } = &self.automaton.places[place].onward;
            if !places.is_empty() && !attempt.threads.iter().any(|better| self.are_alike(better, &next)) {
                attempt.threads.push(next);
            }
            if *may_end {
                attempt.found = Some(next);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `thread` with the row at `place`, if the row meets the condition there.
    fn take<'a>(
        &'a self,
        thread: Thread<'a>,
        place: usize,
        row: &mut Arrival<'a>,
        arena: &'a Arena,
        task: &mut Task,
    ) -> Result<Option<Thread<'a>>> {
        let number = self.variable_at[place];
        let Variable { condition, looks_back, feeds, resume } = &self.variables[number];
        if let Some(condition) = condition.as_ref().filter(|_| !looks_back)
            && !*row.verdicts[number].get_or_insert_with(|| task.holds(condition, row.values, arena))
        {
            return Ok(None);
        }
        let states = arena.alloc_slice_copy(thread.states);
        self.calls.add_to_some(states, &row.input, |term| feeds[term], arena, task)?;
        if let Some(condition) = condition.as_ref().filter(|_| *looks_back) {
            let values = self.calls.results_after([row.values, &[]], &[], states, arena, task);
            if !task.holds(condition, values, arena) {
                return Ok(None);
            }
        }
        let resume_at = match resume {
            Resume::AfterIt => row.input.arrival + 1,
            Resume::AtIt => row.input.arrival,
            Resume::AtItIfFirst if thread.resume_at == i64::MIN => row.input.arrival,
            Resume::AtItIfFirst | Resume::Unchanged => thread.resume_at,
        };
        Ok(Some(Thread { place, resume_at, states }))
    }

    fn are_alike(&self, a: &Thread, b: &Thread) -> bool {
        a.place == b.place && self.deciding_terms.iter().all(|&term| a.states[term] == b.states[term])
    }
}

fn too_many() -> Stop {
    let advice = "shorten WITHIN, or make the pattern's first variable take fewer rows";
    Stop::Failed(
        format!("one partition of MATCH_RECOGNIZE has more than {MAX_PARTIAL_MATCHES} partial matches: {advice}")
            .into(),
    )
}
