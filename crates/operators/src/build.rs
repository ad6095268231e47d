//! The operator for each step of a plan.

use std::sync::Arc;

use freshet_expr::{compile, compile_table_function};
use freshet_plan::{JoinKind, Kind, Operation, QueryPlan, Source, StepId, WindowShape, Windowing};
use freshet_sql::{Expr, Result};

use crate::aggregate::{self, Calls, Running, Usage};
use crate::branch::Branch;
use crate::compose::{AllChanges, Changes, Subquery, Union};
use crate::deduplicate::Deduplicate;
use crate::explode::Explode;
use crate::filter::Filter;
use crate::group_by::GroupBy;
use crate::join::as_of::AsOfJoin;
use crate::join::global::GlobalJoin;
use crate::join::stream_stream::StreamStreamJoin;
use crate::join::stream_table::StreamTableJoin;
use crate::join::table_table::TableTableJoin;
use crate::join::windows::WindowJoin;
use crate::join::{JoinShape, foreign_key};
use crate::materialize::Materialize;
use crate::materialize_windows::MaterializeWindows;
use crate::operator::{Operator, Previous, compile_all};
use crate::order::Order;
use crate::pattern::Match;
use crate::project::Project;
use crate::rekey::Rekey;
use crate::step_state::StepState;
use crate::throttle::Throttle;
use crate::tiling::Tiling;
use crate::top_n::TopN;

/// `None` for the steps at a stage's edges, which the runtime carries out.
pub(crate) fn build(state: &mut StepState, global_tables: &mut Vec<Arc<Source>>) -> Result<Option<Box<dyn Operator>>> {
    let (plan, id) = (state.plan, state.step);
    let (step, output) = (&plan.steps[id], plan.shape(id));
    let Some(input) = step.inputs.first().map(|&input| plan.shape(input)) else { return Ok(None) };
    let columns = &input.columns[..];
    let right_columns = || &plan.shape(step.inputs[1]).columns;
    let join_shape = |kind: &JoinKind, right_width: usize, condition: &Option<Expr>| -> Result<JoinShape> {
        let condition = condition.as_ref().map(|condition| compile(condition, &output.columns)).transpose()?;
        let (widths, appended_key) = ([columns.len(), right_width], output.columns.len() - columns.len() - right_width);
        Ok(JoinShape { kind: *kind, widths, appended_key, window: input.window, condition })
    };
    Ok(Some(match &step.operation {
        Operation::Read { .. }
        | Operation::Repartition { .. }
        | Operation::Write { .. }
        | Operation::Deliver { .. } => return Ok(None),
        Operation::Pull(step) => crate::pull::build(step, columns, state)?,
        Operation::Changes => Box::new(Changes),
        Operation::AllChanges => Box::new(AllChanges { width: columns.len() }),
        Operation::Subquery => Box::new(Subquery { key_width: output.key.len(), is_windowed: output.window.is_some() }),
        Operation::Union => Box::new(Union),
        Operation::Order { partition_by, grace, kept_for } => {
            Box::new(Order::new(compile_all(partition_by, columns)?, *grace, *kept_for, state))
        }
        Operation::Match(matching) => Box::new(Match::new(matching, columns, state)?),
        Operation::Materialize { ttl } => Box::new(Materialize::new(columns.len(), *ttl, state)),
        Operation::MaterializeWindows { kept_for } => Box::new(MaterializeWindows::new(*kept_for, state)),
        Operation::Filter { condition, history } => Box::new(Filter::new(condition, history, state)?),
        Operation::Project { expressions } => {
            Box::new(Project { expressions: compile_all(expressions, columns)?, previous: previous_after(plan, id) })
        }
        Operation::Explode { calls } => Box::new(Explode {
            width: columns.len(),
            functions: calls.iter().map(|call| compile_table_function(call, columns)).collect::<Result<_>>()?,
        }),
        Operation::Rekey { key, from_key } => {
            let from_key = from_key.iter().map(|expr| expr.as_ref().map(|expr| compile(expr, &input.key)).transpose());
            Box::new(Rekey {
                key: compile_all(key, columns)?,
                from_key: from_key.collect::<Result<_>>()?,
                old_width: input.key.len(),
            })
        }
        Operation::GroupBy { key } => Box::new(GroupBy::new(key, state)?),
        Operation::Aggregate { calls, window, limits, ttl } => {
            let usage = match window {
                Some(Windowing { shape: WindowShape::Session { .. } | WindowShape::Sliding { .. }, .. }) => {
                    Usage::AddsAndMerges
                }
                _ if input.kind == Kind::Table => Usage::AddsAndRetracts,
                _ => Usage::Adds,
            };
            let calls = Calls::new(calls, *limits, usage, previous_after(plan, id), state)?;
            aggregate::build(calls, *window, *ttl, state)?
        }
        Operation::Deduplicate { by, within, grace } => {
            Box::new(Deduplicate::new(compile_all(by, columns)?, *within, *grace, state))
        }
        Operation::Running { partition_by, calls, limits, frame, ttl } => {
            Box::new(Running::new(partition_by, calls, *limits, frame.as_ref(), *ttl, state)?)
        }
        Operation::AssignWindows { shape } => Box::new(Tiling::of(*shape)?),
        Operation::TopN(ranking) => Box::new(TopN::new(ranking, input, output, state)?),
        Operation::StreamStreamJoin { kind, before, after, grace, equal, condition } => {
            let of_side =
                |side: usize, columns| equal.iter().map(|pair| compile(&pair[side], columns)).collect::<Result<_>>();
            let equal = [of_side(0, columns)?, of_side(1, right_columns())?];
            let shape = join_shape(kind, right_columns().len(), condition)?;
            Box::new(StreamStreamJoin::new(shape, equal, *before, *after, *grace, state))
        }
        Operation::StreamTableJoin { kind, condition, as_of: Some(as_of) } => {
            let shape = join_shape(kind, right_columns().len(), condition)?;
            Box::new(AsOfJoin::new(shape, compile(&as_of.time, columns)?, as_of.kept_for, state))
        }
        Operation::TableTableJoin { kind, condition, kept_for: Some(kept_for) } => {
            Box::new(WindowJoin::new(join_shape(kind, right_columns().len(), condition)?, *kept_for, state))
        }
        Operation::StreamTableJoin { kind, condition, as_of: None } => Box::new(StreamTableJoin {
            shape: join_shape(kind, right_columns().len(), condition)?,
            table: state.keyed("right"),
        }),
        Operation::TableTableJoin { kind, condition, kept_for: None } => Box::new(TableTableJoin {
            shape: join_shape(kind, right_columns().len(), condition)?,
            tables: [state.keyed("left"), state.keyed("right")],
        }),
        Operation::GlobalJoin { kind, table, key, condition } => {
            global_tables.push(table.clone());
            let shape = join_shape(kind, table.row_fields().len(), condition)?;
            Box::new(GlobalJoin { shape, key: compile_all(key, columns)?, table: global_tables.len() - 1 })
        }
        Operation::ForeignKeySubscribe { foreign_key } => Box::new(foreign_key::Subscribe {
            foreign_key: compile_all(foreign_key, columns)?,
            references: state.keyed("references"),
            versions: state.register("version"),
        }),
        Operation::ForeignKeyJoin { kind, condition } => Box::new(foreign_key::Join {
            shape: join_shape(kind, right_columns().len(), condition)?,
            right_rows: state.keyed("right"),
            subscriptions: state.ordered("subscriptions"),
        }),
        Operation::ForeignKeyResolve => Box::new(foreign_key::Resolve { versions: state.keyed("versions") }),
        Operation::Throttle { every } => Box::new(Throttle::new(*every, input.window, state)),
        Operation::Branch { taking } => {
            let (width, conditions) = (output.columns.len(), columns.len() - output.columns.len());
            Box::new(Branch {
                taking: *taking,
                width,
                otherwise: (plan.targets().count() > conditions).then_some(conditions),
            })
        }
    }))
}

fn previous_after(plan: &QueryPlan, id: StepId) -> Previous {
    let Some((consumer, _)) = plan.consumer(id) else { return Previous::Unused };
    match plan.steps[consumer].operation {
        Operation::Filter { .. } | Operation::GroupBy { .. } | Operation::TopN(_) => Previous::Needed,
        Operation::Repartition { .. } => previous_after(plan, consumer),
        _ => Previous::Unused,
    }
}
