//! From the state that ksqlDB keeps for an aggregate function to Freshet's. The shapes of both are stored formats.

use freshet_expr::{FunctionKind, compile, compile_aggregate, function_kind};
use freshet_sql::{Expr, ExprKind, Literal, Query, SelectItem};
use freshet_types::{Arena, ArenaVec, Field, SqlType, Value};

use crate::Obstacle;

/// What a function's state is in ksqlDB.
#[derive(Clone, Copy)]
pub(crate) enum Function {
    /// The result, which may be NULL.
    Extreme,
    /// The result, where NULL stands for this.
    Collected(Value<'static>),
    /// A count or a sum.
    Total,
    Average,
    /// An array of values with their counts.
    Attr,
    /// A value with its sequence number, or an array of those.
    ByOffset {
        ignores_nulls: bool,
    },
}

/// The calls in the order in which ksqlDB numbers their states. It keeps one for each mention.
pub(super) fn mentions(query: &Query) -> Vec<&Expr> {
    let items =
        query.select.iter().filter_map(|item| if let SelectItem::Expr { expr, .. } = item { Some(expr) } else { None });
    items.chain(&query.having).flat_map(calls_in).collect()
}

fn calls_in(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        ExprKind::Call { name, .. } if function_kind(name) == Some(FunctionKind::Aggregate) => vec![expr],
        _ => expr.children().flat_map(calls_in).collect(),
    }
}

pub(crate) fn name_of(call: &Expr) -> String {
    if let ExprKind::Call { name, .. } = &call.kind { name.name.to_uppercase() } else { String::new() }
}

impl Function {
    /// With the type of ksqlDB's state. `columns` are those of the aggregate's input.
    pub fn of(call: &Expr, columns: &[Field]) -> Result<(Function, SqlType), Obstacle> {
        let ExprKind::Call { args, .. } = &call.kind else { return Err(format!("{call} is no call")) };
        let result = compile_aggregate(call, columns).map_err(|error| error.message)?.ty().clone();
        let argument = || {
            let ty = args.first().and_then(|argument| compile(argument, columns).ok()?.ty().cloned());
            ty.ok_or_else(|| format!("the argument of {call} has no type"))
        };
        let pair = |fields: [(&str, SqlType); 2]| SqlType::Struct(fields.map(|(name, ty)| Field::new(name, ty)).into());
        Ok(match name_of(call).as_str() {
            "COUNT" | "SUM" | "SUM_LIST" => (Function::Total, result),
            "MIN" | "MAX" => (Function::Extreme, result),
            "COLLECT_LIST" | "COLLECT_SET" | "TOPK" | "TOPKDISTINCT" => {
                (Function::Collected(Value::Array(&[])), result)
            }
            "HISTOGRAM" => (Function::Collected(Value::Map(&[])), result),
            "AVG" => (Function::Average, pair([("SUM", argument()?), ("COUNT", SqlType::BigInt)])),
            "ATTR" => (Function::Attr, SqlType::array(pair([("VALUE", result), ("COUNT", SqlType::Int)]))),
            "EARLIEST_BY_OFFSET" | "LATEST_BY_OFFSET" => {
                let keeps_nulls =
                    args[1..].last().is_some_and(|it| it.kind == ExprKind::Literal(Literal::Boolean(false)));
                let (is_array, entry) = (result != argument()?, pair([("SEQ", SqlType::BigInt), ("VAL", argument()?)]));
                (
                    Function::ByOffset { ignores_nulls: !keeps_nulls },
                    if is_array { SqlType::array(entry) } else { entry },
                )
            }
            "COUNT_DISTINCT" => return Err("ksqlDB keeps only a sketch for COUNT_DISTINCT".to_owned()),
            name => return Err(format!("Freshet does not read ksqlDB's state of {name}")),
        })
    }

    /// `None` for what cannot be a state of this function.
    pub fn convert<'a>(self, theirs: Value<'a>, arena: &'a Arena) -> Option<Value<'a>> {
        Some(match (self, theirs) {
            (Function::Collected(empty), Value::Null) => empty,
            (Function::Extreme | Function::Collected(_), _) => theirs,
            (Function::Total, Value::Null) => return None,
            (Function::Total, Value::Int(total)) => Value::BigInt(total.into()),
            (Function::Total, _) => theirs,
            (Function::Average, Value::Struct(&[total, count @ Value::BigInt(_)])) => {
                Value::Struct(arena.alloc([Function::Total.convert(total, arena)?, count]))
            }
            (Function::Attr, Value::Array(entries)) => {
                let mut counts = ArenaVec::new_in(arena);
                for entry in entries {
                    let &Value::Struct(&[value, Value::Int(count)]) = entry else { return None };
                    counts.extend((count > 0).then_some((value, Value::BigInt(count.into()))));
                }
                Value::Map(counts.into_bump_slice())
            }
            (Function::ByOffset { ignores_nulls }, _) => {
                let entries = if let Value::Array(entries) = theirs { entries } else { std::slice::from_ref(&theirs) };
                let mut arrivals = ArenaVec::new_in(arena);
                for entry in entries.iter().filter(|entry| !entry.is_null()) {
                    let &Value::Struct(&[Value::BigInt(sequence), value]) = entry else { return None };
                    // Below zero, and so before every row that Freshet counts.
                    let arrival = Value::BigInt(i64::MIN + sequence.max(0));
                    arrivals.extend([arrival, value].into_iter().filter(|_| !(ignores_nulls && value.is_null())));
                }
                Value::Array(arrivals.into_bump_slice())
            }
            _ => return None,
        })
    }
}
