//! What runs in both ksqlDB and Freshet, with other results. Each is in `docs/migrating-from-ksqldb.md`.

use freshet_plan::{Emit, JoinKind, Kind, Operation, QueryPlan, Step, Windowing};
use freshet_settings::Settings;
use freshet_sql::{ArithmeticOp, Expr, ExprKind, Query, SourceKind, Span, Statement};
use freshet_types::{Field, SqlType};

use crate::assumptions::property;
use crate::corrections;

pub(crate) struct Difference {
    /// In the statement, or nowhere.
    pub span: Span,
    pub cause: String,
    pub advice: &'static str,
}

#[derive(Default)]
pub(crate) struct Differences {
    /// It holds for every query, and is said once.
    has_told_guarantee: bool,
}

fn difference(span: Span, cause: impl Into<String>, advice: &'static str) -> Difference {
    Difference { span, cause: cause.into(), advice }
}

impl Differences {
    /// `settings` are the statement's own, with what its session has `SET`.
    pub fn of(&mut self, statement: &Statement, plan: Option<&QueryPlan>, settings: &Settings) -> Vec<Difference> {
        let mut found = Vec::from_iter(of_declaration(statement));
        let (Some(plan), Some(query)) = (plan, statement.query()) else { return found };
        let target = plan.targets().next();
        if target.is_some()
            && !settings.is_given("ksql.streams.processing.guarantee")
            && !std::mem::replace(&mut self.has_told_guarantee, true)
        {
            found.push(difference(
                Span::default(),
                "this query, and those after it, write exactly once, in transactions; ksqlDB's default is at least once",
                "give consumers isolation.level=read_committed, or set processing.guarantee",
            ));
        }
        if target.is_some_and(|target| target.kind == Kind::Table)
            && matches!(query.emit, None | Some(freshet_sql::Emit::Changes))
            && !settings.is_given("ksql.streams.cache.max.bytes.buffering")
        {
            found.push(difference(
                Span::default(),
                "every change to this table is written, where ksqlDB's cache leaves some out",
                "for fewer records, set cache.max.bytes.buffering above 0",
            ));
        }
        found.extend(of_results(statement, query, plan));
        found
    }
}

/// How a query's results may differ from ksqlDB's, each in a sentence.
pub fn different_results(statement: &Statement, plan: &QueryPlan) -> Vec<String> {
    let found = statement.query().into_iter().flat_map(|query| of_results(statement, query, plan));
    found.map(|difference| difference.cause).collect()
}

fn of_results(statement: &Statement, query: &Query, plan: &QueryPlan) -> Vec<Difference> {
    let mut found = Vec::new();
    for step in &plan.steps {
        found.extend(of_final_window(step, query));
        found.extend(of_outer_join(step, query));
        found.extend(of_lateness(step, plan));
        let columns: Vec<_> = step.inputs.iter().flat_map(|&input| plan.shape(input).columns.clone()).collect();
        let expressions = step.operation.expressions().into_iter().flat_map(Expr::descendants);
        for expr in expressions {
            let corrected = corrections::of_expression(expr, &columns);
            found.extend(of_expression(expr, &columns));
            found.extend(corrected.map(|(cause, advice)| difference(expr.span, cause, advice)));
        }
        let is_replacement = matches!(statement, Statement::CreateAs(create) if create.or_replace);
        let corrected = corrections::of_step(step, plan, is_replacement);
        found.extend(corrected.into_iter().map(|(cause, advice)| difference(Span::default(), cause, advice)));
    }
    let mut causes = std::collections::BTreeSet::new();
    found.retain(|difference| causes.insert(difference.cause.clone()));
    found
}

fn of_declaration(statement: &Statement) -> Option<Difference> {
    match statement {
        Statement::Set { name, .. } if !Settings::applies_to_queries(name) => {
            let (cause, advice) = match Settings::applies_to_servers(name) {
                true => ("has no effect on one query", "give it in the server's configuration"),
                false => ("has no effect in Freshet", "leave it out"),
            };
            Some(difference(Span::default(), format!("the setting {name} {cause}"), advice))
        }
        Statement::CreateSource(create) if create.kind == SourceKind::Table => {
            property(&create.properties, "TIMESTAMP").map(|_| {
                difference(
                    create.name.span,
                    "a tombstone in a table with a TIMESTAMP column takes its record's time",
                    "if rows are deleted, have the producer stamp tombstones with their event time",
                )
            })
        }
        _ => None,
    }
}

fn of_final_window(step: &Step, query: &Query) -> Option<Difference> {
    matches!(step.operation, Operation::Aggregate { window: Some(Windowing { emit: Emit::Final, .. }), .. }).then(
        || {
            difference(
                query.window.as_ref().map(|window| window.span).unwrap_or_default(),
                "EMIT FINAL emits every window, where ksqlDB loses one that expires as it closes",
                "expect more windows after a gap in the input",
            )
        },
    )
}

fn of_outer_join(step: &Step, query: &Query) -> Option<Difference> {
    // Two tables that are joined on their primary keys have no null key.
    let (Operation::StreamStreamJoin { kind, .. }
    | Operation::StreamTableJoin { kind, .. }
    | Operation::ForeignKeyJoin { kind, .. }) = step.operation
    else {
        return None;
    };
    let outer = query.joins.iter().find(|join| join.kind != freshet_sql::JoinKind::Inner);
    (kind != JoinKind::Inner).then(|| {
        difference(
            outer.map(|join| join.span).unwrap_or_default(),
            "an outer join keeps a row whose join key is null, which ksqlDB drops",
            "to drop such rows, ask in WHERE that the key IS NOT NULL",
        )
    })
}

fn of_lateness(step: &Step, plan: &QueryPlan) -> Option<Difference> {
    let drops_late_rows =
        matches!(step.operation, Operation::Aggregate { window: Some(_), .. } | Operation::StreamStreamJoin { .. });
    (drops_late_rows && mixes_partitions(step, plan)).then(|| {
        difference(
            Span::default(),
            "after a repartition, windows wait for the slowest partition, so rows that ksqlDB drops as late are kept",
            "expect more rows, or higher totals, from a backlog",
        )
    })
}

fn mixes_partitions(step: &Step, plan: &QueryPlan) -> bool {
    let repartitions = matches!(step.operation, Operation::Repartition { .. });
    let mut inputs = step.inputs.iter().map(|&input| &plan.steps[input]);
    inputs.any(|input| (repartitions && input.output.partitions > 1) || mixes_partitions(input, plan))
}

fn of_expression(expr: &Expr, columns: &[Field]) -> Option<Difference> {
    let scale = |expr| match freshet_expr::compile(expr, columns).ok()?.ty()? {
        SqlType::Decimal { scale, .. } => Some(*scale),
        _ => None,
    };
    let (cause, advice) = match &expr.kind {
        ExprKind::Arithmetic { op: ArithmeticOp::Divide, right, .. }
            if !is_power_of_ten(right) && scale(expr).is_some() =>
        {
            (
                "a DECIMAL quotient that needs rounding is rounded half up, where ksqlDB gives NULL".to_owned(),
                "look at whatever counts on that NULL",
            )
        }
        ExprKind::Call { name, args } => match (name.name.as_str(), args.len()) {
            ("TIMESTAMPTOSTRING" | "STRINGTOTIMESTAMP", 2) | ("UNIX_DATE", 0) => (
                format!("{} uses UTC, where ksqlDB uses its machine's time zone", name.name),
                "if ksqlDB did not run in UTC, name the zone, with CONVERT_TZ for a date",
            ),
            ("GREATEST" | "LEAST", _) if scale(expr).is_some() && args.iter().any(|arg| scale(arg) != scale(expr)) => (
                format!("{} writes a DECIMAL with the result's scale, and ksqlDB with the argument's", name.name),
                "the number is the same, but may have more zeros at its end",
            ),
            _ => return None,
        },
        _ => return None,
    };
    Some(difference(expr.span, cause, advice))
}

/// Dividing by one never rounds.
fn is_power_of_ten(divisor: &Expr) -> bool {
    matches!(&divisor.kind, ExprKind::Literal(number) if number.to_string().trim_matches(['0', '.', '-']) == "1")
}
