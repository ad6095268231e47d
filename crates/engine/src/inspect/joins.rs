//! What a join has not matched, and the keys that its sides have.

use freshet_cluster::QueryHost;
use freshet_expr::{Compiled, compile};
use freshet_formats::json::write_rest_value;
use freshet_plan::{Operation, QueryPlan, Source, Step, StepId};
use freshet_sql::Expr;
use freshet_types::{Arena, Field, Value};

use super::sample::{Samples, shown};

/// One input of a join, over all servers.
#[derive(Clone, Copy, Default)]
struct Tally {
    entered: u64,
    matched: u64,
}

/// How one side's key follows from the records of a source.
struct KeyOrigin<'p> {
    source: &'p Source,
    parts: Vec<Compiled>,
}

/// The rows of its streams for which step `id` has found no partner. Too few if a join of two streams has counted a
/// row for each of several partners.
pub(super) fn unmatched(hosts: &[QueryHost], plan: &QueryPlan, id: StepId) -> u64 {
    let streams = match plan.steps[id].operation {
        Operation::StreamStreamJoin { .. } => 2,
        Operation::StreamTableJoin { .. } | Operation::GlobalJoin { .. } => 1,
        _ => return 0,
    };
    tallies(hosts, plan, id)[..streams].iter().map(|side| side.entered.saturating_sub(side.matched)).sum()
}

/// For a join that has had left rows, and has matched none.
pub(super) fn warning(hosts: &[QueryHost], plan: &QueryPlan, id: StepId, samples: &mut Samples) -> Option<String> {
    let [left, right] = tallies(hosts, plan, id);
    if left.entered == 0 || left.matched + right.matched > 0 {
        return None;
    }
    let origins = key_origins(plan, &plan.steps[id])?;
    let [left_name, right_name] = [(0, "its left side"), (1, "its right side")]
        .map(|(side, unnamed)| origins[side].as_ref().map_or(unnamed, |origin| &origin.source.name));
    let [left_keys, right_keys] = origins.each_ref().map(|origin| origin.as_ref().map(|origin| origin.keys(samples)));
    let mut of_left = left_keys.iter().flatten().flatten();
    let shared = of_left.find(|&key| right_keys.iter().flatten().flatten().any(|other| other == key));
    let example = |name: &str, keys: &Option<Vec<Option<String>>>| match keys.as_deref() {
        None => format!("the key of {name} is in no topic"),
        Some([]) => format!("no row of {name} was found"),
        Some(keys) => {
            format!("a key of {name} is {}", keys.iter().flatten().next().map_or("NULL".into(), |it| shown(it)))
        }
    };
    let keys = match shared {
        Some(key) => format!("both have the key {}, so look at the rows' times and the rest of ON", shown(key)),
        None => format!("{}, and {}", example(left_name, &left_keys), example(right_name, &right_keys)),
    };
    Some(format!("warning: its join of {left_name} with {right_name} has matched 0 of {} rows: {keys}", left.entered))
}

/// The left and the right. A server of an earlier release counts no matches, and is left out.
fn tallies(hosts: &[QueryHost], plan: &QueryPlan, id: StepId) -> [Tally; 2] {
    let mut tallies = [Tally::default(); 2];
    for counts in hosts.iter().map(|host| &host.counts) {
        let Some(matched) = counts.matched.get(id) else { continue };
        for ((tally, &input), matched) in tallies.iter_mut().zip(&plan.steps[id].inputs).zip(matched) {
            tally.entered += counts.rows.get(input).unwrap_or(&0);
            tally.matched += matched;
        }
    }
    tallies
}

/// `None` if `step` is no join. A side has none if a subquery computes its key, or several sources do.
fn key_origins<'p>(plan: &'p QueryPlan, step: &'p Step) -> Option<[Option<KeyOrigin<'p>>; 2]> {
    let equal = match &step.operation {
        Operation::GlobalJoin { table, key, .. } if !key.is_empty() => {
            let of_table = KeyOrigin::new(table, &table.row_fields(), &columns(&table.key_fields()));
            return Some([KeyOrigin::find(plan, step.inputs[0], key), of_table]);
        }
        Operation::StreamStreamJoin { equal, .. } => &equal[..],
        Operation::StreamTableJoin { .. } | Operation::TableTableJoin { .. } | Operation::ForeignKeyJoin { .. } => &[],
        _ => return None,
    };
    Some([0, 1].map(|side| {
        let mut key = key_of(plan, step.inputs[side]);
        key.extend(equal.iter().map(|pair| pair[side].clone()));
        KeyOrigin::find(plan, step.inputs[side], &key)
    }))
}

fn key_of(plan: &QueryPlan, id: StepId) -> Vec<Expr> {
    let step = &plan.steps[id];
    match &step.operation {
        Operation::Repartition { .. } => key_of(plan, step.inputs[0]),
        Operation::Rekey { key, .. } | Operation::ForeignKeySubscribe { foreign_key: key } => key.clone(),
        _ => columns(&step.output.key),
    }
}

fn columns(fields: &[Field]) -> Vec<Expr> {
    fields.iter().map(|field| Expr::column(&field.name)).collect()
}

impl<'p> KeyOrigin<'p> {
    fn new(source: &'p Source, columns: &[Field], key: &[Expr]) -> Option<KeyOrigin<'p>> {
        let parts = key.iter().map(|part| compile(part, columns).ok()).collect::<Option<_>>()?;
        Some(KeyOrigin { source, parts })
    }

    /// The source before step `id` that has all the columns which `key` names.
    fn find(plan: &'p QueryPlan, id: StepId, key: &[Expr]) -> Option<KeyOrigin<'p>> {
        let step = &plan.steps[id];
        match &step.operation {
            Operation::Read { source, .. } => KeyOrigin::new(source, &step.output.columns, key),
            Operation::Subquery => None,
            _ => step.inputs.iter().find_map(|&input| KeyOrigin::find(plan, input, key)),
        }
    }

    /// Those of the sampled rows, as JSON. `None` for one with a NULL in it, which equals no other.
    fn keys(&self, samples: &mut Samples) -> Vec<Option<String>> {
        let mut keys = Vec::new();
        samples.for_each_row(self.source, |_, row| {
            let parts: Option<Vec<_>> = self.parts.iter().map(|part| text_of(part, row)).collect();
            keys.push(
                parts.map(|parts| if parts.len() == 1 { parts.concat() } else { format!("({})", parts.join(", ")) }),
            );
        });
        keys
    }
}

fn text_of(part: &Compiled, row: &[Value]) -> Option<String> {
    let (arena, mut text) = (Arena::new(), Vec::new());
    write_rest_value(&part.eval(row, &arena).ok().filter(|value| !value.is_null())?, part.ty()?, &mut text);
    String::from_utf8(text).ok()
}
