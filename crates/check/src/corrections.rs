//! Where ksqlDB gives a wrong value, and Freshet the right one. Each is in `docs/migrating-from-ksqldb.md`.

use freshet_formats::Format;
use freshet_plan::{Operation, QueryPlan, Source, Step};
use freshet_sql::{ArithmeticOp, Expr, ExprKind, UnaryOp};
use freshet_types::{Field, SqlType};

/// The cause, and the advice.
pub(crate) type Correction = (&'static str, &'static str);

const NULL_LOGIC: Correction = (
    "a NULL operand gives NULL and the rest goes on, where ksqlDB gives up on the whole condition, CASE or lambda",
    "expect more rows, and fewer NULLs",
);
const OVERFLOW: Correction = (
    "a number that does not fit its type is a counted NULL, where ksqlDB wraps it or gives an infinity",
    "if it may grow that large, CAST its operands to a wider type",
);

const FUNCTIONS: &[(&[&str], Correction)] = &[
    (&["AVG"], ("AVG of no values is NULL, where ksqlDB gives 0", "for 0, write IFNULL(AVG(x), 0e0)")),
    (
        &["STDDEV_SAMP"],
        ("STDDEV_SAMP is the standard deviation, where ksqlDB gives the variance", "for the variance, use VAR_SAMP"),
    ),
    (
        &["PARSE_DATE", "PARSE_TIMESTAMP", "STRINGTODATE", "STRINGTOTIMESTAMP"],
        (
            "a date such as 30 February is a counted NULL, and PST in the repeated hour of autumn is the later one",
            "ksqlDB takes the month's last day, and the earlier hour",
        ),
    ),
    (
        &["FROM_UNIXTIME", "FROM_DAYS", "DATEADD", "DATESUB", "TIMESTAMPADD", "TIMESTAMPSUB"],
        (
            "a time outside the years 1 to 9999 is a counted NULL",
            "see that its number is in the unit that the function takes",
        ),
    ),
    (
        &[
            "LEN",
            "SUBSTRING",
            "INSTR",
            "LPAD",
            "RPAD",
            "MASK",
            "MASK_LEFT",
            "MASK_RIGHT",
            "MASK_KEEP_LEFT",
            "MASK_KEEP_RIGHT",
        ],
        (
            "an emoji is one character, where ksqlDB counts two and may cut between them",
            "expect other lengths and positions in such text",
        ),
    ),
    (
        &["SPLIT_TO_MAP"],
        ("SPLIT_TO_MAP keeps a value whole, where ksqlDB cuts it at a second key delimiter", "expect longer values"),
    ),
];

/// `columns` are those that `expr` can name. Its parts are not looked at.
pub(crate) fn of_expression(expr: &Expr, columns: &[Field]) -> Option<Correction> {
    let type_of = |expr| freshet_expr::compile(expr, columns).ok()?.ty().cloned();
    match &expr.kind {
        ExprKind::Concat { .. } => Some((
            "|| gives NULL when a part is NULL, where ksqlDB leaves that part out",
            "to leave it out, use CONCAT",
        )),
        ExprKind::Arithmetic { op, .. } => match (type_of(expr)?, op) {
            (SqlType::String, _) => {
                Some(("text + NULL is NULL, where ksqlDB writes the word null", "to leave a NULL out, use CONCAT"))
            }
            (SqlType::Double, ArithmeticOp::Divide | ArithmeticOp::Modulo) => Some((
                "a DOUBLE that is divided by zero is a counted NULL, where ksqlDB gives an infinity or NaN",
                "look at whatever counts on that value",
            )),
            (SqlType::Int | SqlType::BigInt, ArithmeticOp::Add | ArithmeticOp::Subtract | ArithmeticOp::Multiply) => {
                Some(OVERFLOW)
            }
            _ => None,
        },
        ExprKind::Or(operands) => operands.iter().any(is_fragile_condition).then_some(NULL_LOGIC),
        ExprKind::Unary { op: UnaryOp::Not, operand } => is_fragile_condition(operand).then_some(NULL_LOGIC),
        ExprKind::Case { operand: None, branches, .. } => {
            branches.iter().any(|(when, _)| is_fragile_condition(when)).then_some(NULL_LOGIC)
        }
        ExprKind::IsNull { operand: part, .. } | ExprKind::Lambda { body: part, .. } => {
            has_operator(part).then_some(NULL_LOGIC)
        }
        ExprKind::Cast { operand, .. } => match (type_of(operand)?, type_of(expr)?) {
            (SqlType::String, SqlType::Boolean) => Some((
                "t, yes, 1 and on are cast to TRUE and other words fail, where ksqlDB takes all but true for FALSE",
                "to keep that, write LCASE(text) = 'true'",
            )),
            (SqlType::Time, SqlType::String) => {
                Some(("a TIME keeps its milliseconds as text, which ksqlDB drops", "to drop them, use FORMAT_TIME"))
            }
            (SqlType::BigInt, SqlType::Int)
            | (SqlType::Double | SqlType::Decimal { .. }, SqlType::Int | SqlType::BigInt) => Some(OVERFLOW),
            _ => None,
        },
        ExprKind::Call { name, .. } => match name.name.as_str() {
            "SUM" | "SUM_LIST" => Some((
                "a SUM is NULL while it does not fit its type, where ksqlDB wraps it or stops the query",
                "if it may grow that large, CAST its argument to a wider type",
            )),
            name if name.starts_with("URL_EXTRACT_") => Some((
                "a URL with _ in its host, or | or { anywhere, is read, where ksqlDB gives NULL",
                "expect fewer NULLs",
            )),
            name => FUNCTIONS.iter().find(|(names, _)| names.contains(&name)).map(|(_, correction)| *correction),
        },
        _ => None,
    }
}

/// Whether ksqlDB fails on it when some column is NULL.
fn has_operator(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Arithmetic { .. } | ExprKind::Like { .. } | ExprKind::Unary { op: UnaryOp::Minus, .. } => {
            expr.descendants().any(|part| matches!(part.kind, ExprKind::Column { .. } | ExprKind::LambdaParameter(_)))
        }
        // There a failure becomes NULL, and stays inside.
        ExprKind::Call { .. } => false,
        _ => expr.children().any(has_operator),
    }
}

fn is_fragile_condition(condition: &Expr) -> bool {
    match &condition.kind {
        ExprKind::And(parts) | ExprKind::Or(parts) => parts.iter().any(is_fragile_condition),
        ExprKind::Unary { operand, .. } => is_fragile_condition(operand),
        ExprKind::Compare { .. }
        | ExprKind::Between { .. }
        | ExprKind::In { .. }
        | ExprKind::IsNull { .. }
        | ExprKind::Literal(_) => has_operator(condition),
        _ => true,
    }
}

/// `is_replacement` says that the statement is a `CREATE OR REPLACE`.
pub(crate) fn of_step(step: &Step, plan: &QueryPlan, is_replacement: bool) -> Vec<Correction> {
    match &step.operation {
        Operation::Read { source, .. } | Operation::GlobalJoin { table: source, .. } => of_source(source),
        Operation::Filter { .. } if is_replacement && plan.steps[step.inputs[0]].operation.holds_table() => vec![(
            "after a table's filter is changed, a row that stops matching is deleted, which ksqlDB may leave for ever",
            "expect more tombstones",
        )],
        _ => Vec::new(),
    }
}

fn of_source(source: &Source) -> Vec<Correction> {
    let has =
        |is_wanted: fn(&SqlType) -> bool| source.columns.iter().any(|column| column.field.ty.contains(&is_wanted));
    let has_time = has(|ty| matches!(ty, SqlType::Date | SqlType::Time | SqlType::Timestamp));
    let format = source.value_encoding.format;
    let cases = [
        (
            format == Format::Delimited && has(|ty| *ty == SqlType::Boolean),
            "DELIMITED reads t, yes, 1 and on as TRUE and skips other words, where ksqlDB takes all but true for FALSE",
            "see how the producer writes booleans",
        ),
        (
            matches!(format, Format::Json | Format::Delimited) && has_time,
            "a record whose time is outside the years 1 to 9999 is skipped, which ksqlDB reads",
            "declare a column of microseconds as BIGINT",
        ),
        (
            matches!(format, Format::Avro | Format::JsonSr) && (has_time || source.timestamp.is_some()),
            "a time that its schema gives in micro- or nanoseconds is converted, which ksqlDB takes for milliseconds",
            "remove any division that makes up for that",
        ),
        (
            format == Format::Protobuf && has(|ty| *ty == SqlType::BigInt),
            "a record with a uint64 from 2^63 in a BIGINT column is skipped, where ksqlDB reads a negative number",
            "declare such a column as DECIMAL(20, 0)",
        ),
    ];
    cases.into_iter().filter(|(applies, ..)| *applies).map(|(_, cause, advice)| (cause, advice)).collect()
}
