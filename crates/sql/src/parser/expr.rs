//! Expressions, by precedence climbing.

use freshet_types::limits::SQL_HEIGHT;

use super::Parser;
use super::type_name;
use super::{over, query, time};
use crate::token::TokenKind;
use crate::{
    ArithmeticOp, CompareOp, Error, Expr, ExprKind, Ident, Literal, Result, Span, SubqueryResult, TimeUnit, UnaryOp,
};

/// An unoptimized build needs more than a thread's 2 MB for the deepest expression that the limits allow.
const STACK_RESERVE: usize = 256 << 10;
const STACK_STEP: usize = 2 << 20;

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Precedence {
    Or,
    And,
    Not,
    Predicate,
    Concat,
    Sum,
    Product,
    Sign,
    Postfix,
}

/// Units are keywords only as the first argument of these functions, so `DAY` can name a column.
pub(crate) fn takes_time_unit(function: &str) -> bool {
    matches!(function, "TIMESTAMPADD" | "TIMESTAMPSUB" | "DATEADD" | "DATESUB" | "TIMEADD" | "TIMESUB")
}

pub(super) fn expr(parser: &mut Parser) -> Result<Expr> {
    expr_from(parser, Precedence::Or)
}

/// An expression whose comparisons and logic, if any, are in parentheses.
pub(super) fn value_expr(parser: &mut Parser) -> Result<Expr> {
    let expr = expr_from(parser, Precedence::Concat)?;
    match next_operator(parser) {
        Some(_) => Err(parser.unexpected().hint("separate keys with commas, and put a condition in parentheses")),
        None => Ok(expr),
    }
}

/// An expression with no operator looser than `loosest` outside parentheses.
fn expr_from(parser: &mut Parser, loosest: Precedence) -> Result<Expr> {
    let siblings = std::mem::take(&mut parser.height);
    let expr = parser.nested(|parser| stacker::maybe_grow(STACK_RESERVE, STACK_STEP, || climb(parser, loosest)));
    parser.height = parser.height.max(siblings);
    expr
}

fn boxed_expr(parser: &mut Parser, loosest: Precedence) -> Result<Box<Expr>> {
    expr_from(parser, loosest).map(Box::new)
}

pub(super) fn node(parser: &mut Parser, start: Span, kind: ExprKind) -> Result<Expr> {
    parser.height += 1;
    if parser.height > parser.max_height {
        let message = format!("this expression is more than {} operations deep {SQL_HEIGHT}", parser.max_height);
        return Err(Error::at(parser.span(), message).hint("group parts of it in parentheses, or use CONCAT"));
    }
    Ok(Expr { kind, span: parser.since(start) })
}

fn climb(parser: &mut Parser, loosest: Precedence) -> Result<Expr> {
    let start = parser.span();
    let mut left = prefixed(parser, loosest)?;
    let mut after_predicate = false;
    while let Some(precedence) = next_operator(parser).filter(|&precedence| precedence >= loosest) {
        let kind = match precedence {
            Precedence::Or => ExprKind::Or(chain(parser, left, "OR", Precedence::And)?),
            Precedence::And => ExprKind::And(chain(parser, left, "AND", Precedence::Not)?),
            Precedence::Predicate if after_predicate => return Err(chained_comparison(parser)),
            Precedence::Predicate => predicate(parser, Box::new(left))?,
            Precedence::Postfix => postfix(parser, Box::new(left))?,
            _ => binary(parser, Box::new(left))?,
        };
        after_predicate = precedence == Precedence::Predicate;
        left = node(parser, start, kind)?;
    }
    Ok(left)
}

fn chained_comparison(parser: &Parser) -> Error {
    Error::at(parser.span(), "comparisons cannot be chained").hint("join them with AND, or add parentheses")
}

fn next_operator(parser: &Parser) -> Option<Precedence> {
    Some(match parser.spelling(0) {
        "OR" => Precedence::Or,
        "AND" => Precedence::And,
        "=" | "<>" | "!=" | "<" | "<=" | ">" | ">=" | "IS" | "NOT" | "BETWEEN" | "IN" | "LIKE" => Precedence::Predicate,
        "||" => Precedence::Concat,
        "+" | "-" => Precedence::Sum,
        "*" | "/" | "%" => Precedence::Product,
        "[" | "::" => Precedence::Postfix,
        // These two are not reserved, and may be aliases.
        "ILIKE" if starts_operand(parser, 1) => Precedence::Predicate,
        "AT" if (parser.spelling(1), parser.spelling(2)) == ("TIME", "ZONE") => Precedence::Postfix,
        "->" if parser.spelling(1) != "*" => Precedence::Postfix,
        _ => return None,
    })
}

fn starts_operand(parser: &Parser, ahead: usize) -> bool {
    matches!(parser.peek(ahead), TokenKind::String(_))
        || parser.is_name(ahead)
        || matches!(parser.spelling(ahead), "(" | "CASE" | "CAST")
}

fn chain(parser: &mut Parser, first: Expr, keyword: &str, tighter: Precedence) -> Result<Vec<Expr>> {
    let mut operands = vec![first];
    while parser.skip(keyword) {
        operands.push(expr_from(parser, tighter)?);
    }
    Ok(operands)
}

fn binary(parser: &mut Parser, left: Box<Expr>) -> Result<ExprKind> {
    if parser.skip("||") {
        return Ok(ExprKind::Concat { left, right: boxed_expr(parser, Precedence::Sum)? });
    }
    let (op, tighter) = parser.one_of(&[
        ("+", (ArithmeticOp::Add, Precedence::Product)),
        ("-", (ArithmeticOp::Subtract, Precedence::Product)),
        ("*", (ArithmeticOp::Multiply, Precedence::Sign)),
        ("/", (ArithmeticOp::Divide, Precedence::Sign)),
        ("%", (ArithmeticOp::Modulo, Precedence::Sign)),
    ])?;
    Ok(ExprKind::Arithmetic { op, left, right: boxed_expr(parser, tighter)? })
}

fn postfix(parser: &mut Parser, base: Box<Expr>) -> Result<ExprKind> {
    if parser.skip("->") {
        return Ok(ExprKind::Field { base, name: parser.any_word()? });
    }
    if parser.skip("::") {
        return Ok(ExprKind::Cast { operand: base, ty: type_name::type_name(parser)? });
    }
    if parser.skip("AT") {
        parser.eat_phrase("TIME ZONE")?;
        let (start, zone) = (parser.span(), parser.nested(primary)?);
        let args = vec![*base, Expr::literal(Literal::String("UTC".to_owned())), node(parser, start, zone)?];
        return Ok(Expr::call("CONVERT_TZ", args).kind);
    }
    parser.advance();
    let index = boxed_expr(parser, Precedence::Or)?;
    parser.expect("]")?;
    Ok(ExprKind::Subscript { base, index })
}

fn predicate(parser: &mut Parser, operand: Box<Expr>) -> Result<ExprKind> {
    let comparison = parser.eat_one_of(&[
        ("=", CompareOp::Eq),
        ("<>", CompareOp::NotEq),
        ("!=", CompareOp::NotEq),
        ("<", CompareOp::Lt),
        ("<=", CompareOp::LtEq),
        (">", CompareOp::Gt),
        (">=", CompareOp::GtEq),
    ]);
    if let Some(op) = comparison {
        return Ok(ExprKind::Compare { op, left: operand, right: boxed_expr(parser, Precedence::Concat)? });
    }
    if parser.skip("IS") {
        return is_predicate(parser, operand);
    }
    let negated = parser.skip("NOT");
    if parser.eat("BETWEEN") {
        let low = boxed_expr(parser, Precedence::Concat)?;
        parser.expect("AND")?;
        return Ok(ExprKind::Between { operand, low, high: boxed_expr(parser, Precedence::Concat)?, negated });
    }
    if parser.eat("IN") {
        if at_subquery(parser) {
            return Ok(ExprKind::InSubquery { operand, query: query::in_parentheses(parser)?, negated });
        }
        return Ok(ExprKind::In { operand, list: parser.parenthesized(|parser| parser.list(expr))?, negated });
    }
    if parser.skip("ILIKE") {
        let lower = |text: Expr| Box::new(Expr::call("LCASE", vec![text]));
        let pattern = lower(expr_from(parser, Precedence::Concat)?);
        let escape = escape(parser)?.map(|escape| escape.to_ascii_lowercase());
        parser.height += 1;
        return Ok(ExprKind::Like { operand: lower(*operand), pattern, escape, negated });
    }
    parser.expect("LIKE")?;
    let pattern = boxed_expr(parser, Precedence::Concat)?;
    Ok(ExprKind::Like { operand, pattern, escape: escape(parser)?, negated })
}

fn is_predicate(parser: &mut Parser, operand: Box<Expr>) -> Result<ExprKind> {
    let negated = parser.eat("NOT");
    if parser.eat_phrase("DISTINCT FROM")? {
        let op = if negated { CompareOp::IsNotDistinctFrom } else { CompareOp::IsDistinctFrom };
        return Ok(ExprKind::Compare { op, left: operand, right: boxed_expr(parser, Precedence::Concat)? });
    }
    if matches!(parser.spelling(0), "TRUE" | "FALSE") {
        let op = if negated { CompareOp::IsDistinctFrom } else { CompareOp::IsNotDistinctFrom };
        return Ok(Expr::compare(op, *operand, Expr::literal(literal(parser, "TRUE")?)).kind);
    }
    parser.expect("NULL")?;
    Ok(ExprKind::IsNull { operand, negated })
}

fn escape(parser: &mut Parser) -> Result<Option<char>> {
    if !matches!(parser.peek(1), TokenKind::String(_)) || !parser.skip("ESCAPE") {
        return Ok(None);
    }
    let span = parser.span();
    parser.string()?.parse().map(Some).map_err(|_| Error::at(span, "ESCAPE takes exactly one character"))
}

fn prefixed(parser: &mut Parser, loosest: Precedence) -> Result<Expr> {
    let start = parser.span();
    let (op, precedence) = match parser.spelling(0) {
        "NOT" if loosest <= Precedence::Not => (UnaryOp::Not, Precedence::Not),
        "-" if *parser.peek(1) != TokenKind::Number => (UnaryOp::Minus, Precedence::Sign),
        "+" => (UnaryOp::Plus, Precedence::Sign),
        "(" if !at_subquery(parser) => return group(parser),
        _ => {
            let kind = primary(parser)?;
            return node(parser, start, kind);
        }
    };
    parser.advance();
    let operand = boxed_expr(parser, precedence)?;
    node(parser, start, ExprKind::Unary { op, operand })
}

/// Parentheses have a limit of their own, which the printer cannot pass: it adds at most a pair for each level of
/// height, and one for a clause. So whatever parses, parses again from its print.
fn group(parser: &mut Parser) -> Result<Expr> {
    if parser.groups > parser.max_height {
        let message = format!("this is within more than {} pairs of parentheses {SQL_HEIGHT}", parser.max_height);
        return Err(Error::at(parser.span(), message));
    }
    (parser.groups, parser.nesting) = (parser.groups + 1, parser.nesting - 1);
    let expr = parser.parenthesized(expr);
    (parser.groups, parser.nesting) = (parser.groups - 1, parser.nesting + 1);
    expr
}

fn at_subquery(parser: &Parser) -> bool {
    parser.spelling(0) == "(" && matches!(parser.spelling(1), "SELECT" | "WITH")
}

fn subquery(parser: &mut Parser, taking: SubqueryResult) -> Result<ExprKind> {
    if taking != SubqueryResult::Value {
        parser.advance();
    }
    Ok(ExprKind::Subquery { taking, query: query::in_parentheses(parser)? })
}

fn primary(parser: &mut Parser) -> Result<ExprKind> {
    if let Some(cast) = time::typed_literal(parser)? {
        return Ok(cast);
    }
    match (parser.spelling(0), parser.spelling(1)) {
        ("CASE", _) => case(parser),
        ("CAST", _) => cast(parser, |operand, ty| ExprKind::Cast { operand, ty }),
        ("TRY_CAST", "(") => cast(parser, |operand, ty| ExprKind::TryCast { operand, ty }),
        ("INTERVAL", _) if time::at_interval(parser) => time::interval(parser).map(ExprKind::Interval),
        ("EXTRACT", "(") if parser.spelling(3) == "FROM" => extract(parser),
        ("(", "SELECT" | "WITH") => subquery(parser, SubqueryResult::Value),
        ("EXISTS", "(") => subquery(parser, SubqueryResult::Exists),
        ("ARRAY", "(") if matches!(parser.spelling(2), "SELECT" | "WITH") => subquery(parser, SubqueryResult::Array),
        ("ARRAY", "[") => constructor(parser, "]", expr).map(ExprKind::Array),
        ("MAP", "(") => constructor(parser, ")", |parser| entry(parser, expr)).map(ExprKind::Map),
        ("STRUCT", "(") => {
            constructor(parser, ")", |parser| entry(parser, |parser| parser.name())).map(ExprKind::Struct)
        }
        (word, "(") if parser.is_name(0) || matches!(word, "LEFT" | "RIGHT") => call(parser),
        _ if parser.is_name(0) => column(parser),
        _ => literal(parser, "an expression").map(ExprKind::Literal),
    }
}

fn constructor<T>(
    parser: &mut Parser,
    close: &'static str,
    item: impl FnMut(&mut Parser) -> Result<T>,
) -> Result<Vec<T>> {
    parser.advance();
    parser.advance();
    parser.list_until(close, item)
}

fn entry<K>(parser: &mut Parser, key: impl FnOnce(&mut Parser) -> Result<K>) -> Result<(K, Expr)> {
    let key = key(parser)?;
    parser.expect(":=")?;
    Ok((key, expr(parser)?))
}

fn column(parser: &mut Parser) -> Result<ExprKind> {
    let name = parser.name()?;
    if parser.in_pattern && (parser.spelling(0), parser.spelling(1), parser.spelling(2)) == (".", "*", ")") {
        parser.advance();
        parser.advance();
        // No row lacks a time.
        return Ok(ExprKind::Column {
            name: Ident { name: "ROWTIME".to_owned(), span: name.span },
            source: Some(name),
        });
    }
    Ok(if parser.skip(".") {
        ExprKind::Column { source: Some(name), name: parser.any_word()? }
    } else if parser.lambda_parameters.contains(&name.name) {
        ExprKind::LambdaParameter(name)
    } else {
        ExprKind::Column { source: None, name }
    })
}

fn case(parser: &mut Parser) -> Result<ExprKind> {
    parser.advance();
    let operand = if parser.spelling(0) == "WHEN" { None } else { Some(boxed_expr(parser, Precedence::Or)?) };
    let mut branches = Vec::new();
    while parser.eat("WHEN") {
        let when = expr(parser)?;
        parser.expect("THEN")?;
        branches.push((when, expr(parser)?));
    }
    if branches.is_empty() {
        return Err(parser.unexpected());
    }
    let otherwise = parser.after("ELSE", |parser| boxed_expr(parser, Precedence::Or))?;
    parser.expect("END")?;
    Ok(ExprKind::Case { operand, branches, otherwise })
}

/// `EXTRACT(part FROM time)` is `DATE_PART('part', time)`.
fn extract(parser: &mut Parser) -> Result<ExprKind> {
    parser.advance();
    parser.parenthesized(|parser| {
        let Ident { name, span } = parser.any_word()?;
        parser.advance();
        Ok(Expr::call("DATE_PART", vec![Expr { kind: ExprKind::Literal(Literal::String(name)), span }, expr(parser)?])
            .kind)
    })
}

fn cast(parser: &mut Parser, kind: fn(Box<Expr>, crate::TypeName) -> ExprKind) -> Result<ExprKind> {
    parser.advance();
    parser.parenthesized(|parser| {
        let operand = boxed_expr(parser, Precedence::Or)?;
        parser.expect("AS")?;
        Ok(kind(operand, type_name::type_name(parser)?))
    })
}

fn call(parser: &mut Parser) -> Result<ExprKind> {
    let mut name = parser.any_word()?;
    name.name = name.name.to_uppercase();
    parser.advance();
    if parser.spelling(0) == "DISTINCT" {
        let argument = distinct(parser, &name)?;
        parser.expect(")")?;
        return over::after_call(parser, name, vec![argument]);
    }
    if parser.spelling(1) == ")" {
        parser.skip("*");
    }
    let mut args = if parser.spelling(0) == ")" { Vec::new() } else { arguments(parser, &name.name)? };
    let start = parser.span();
    if !args.is_empty() && parser.spelling(0) == "ORDER" {
        let keys = query::order_by(parser)?;
        args.push(node(parser, start, ExprKind::Ordered(keys))?);
    }
    parser.expect(")")?;
    over::after_call(parser, name, args)
}

fn arguments(parser: &mut Parser, function: &str) -> Result<Vec<Expr>> {
    let mut is_first = true;
    parser.list(|parser| {
        let unit_fits = std::mem::take(&mut is_first) && matches!(parser.spelling(1), "," | ")");
        let (word, span) = (parser.spelling(0), parser.span());
        let kind = match TimeUnit::from_word(word) {
            Some(unit) if unit_fits && takes_time_unit(function) => ExprKind::TimeUnit(unit),
            _ if unit_fits && function == "TIMESTAMPDIFF" && time::is_calendar_unit(word) => {
                ExprKind::Literal(Literal::String(word.to_owned()))
            }
            _ if at_lambda(parser) => return lambda(parser),
            _ => return expr(parser),
        };
        parser.advance();
        Ok(Expr { kind, span })
    })
}

fn distinct(parser: &mut Parser, function: &Ident) -> Result<Expr> {
    let start = parser.span();
    if function.name != "COUNT" {
        return Err(Error::at(start, "only COUNT takes DISTINCT").hint("see COLLECT_SET and TOPKDISTINCT"));
    }
    parser.advance();
    let operand = boxed_expr(parser, Precedence::Or)?;
    node(parser, start, ExprKind::Distinct(operand))
}

fn at_lambda(parser: &Parser) -> bool {
    if parser.spelling(0) != "(" {
        return parser.spelling(1) == "=>";
    }
    let mut ahead = 1;
    while parser.is_name(ahead) && parser.spelling(ahead + 1) == "," {
        ahead += 2;
    }
    parser.spelling(ahead + 1) == ")" && parser.spelling(ahead + 2) == "=>"
}

fn lambda(parser: &mut Parser) -> Result<Expr> {
    let start = parser.span();
    let parameters: Vec<Ident> = match parser.spelling(0) {
        "(" => parser.parenthesized(|parser| parser.list(Parser::name))?,
        _ => vec![parser.name()?],
    };
    parser.expect("=>")?;
    let outer = parser.lambda_parameters.len();
    parser.lambda_parameters.extend(parameters.iter().map(|parameter| parameter.name.clone()));
    let siblings = std::mem::take(&mut parser.height);
    let body = boxed_expr(parser, Precedence::Or)?;
    parser.lambda_parameters.truncate(outer);
    let lambda = node(parser, start, ExprKind::Lambda { parameters, body });
    parser.height = parser.height.max(siblings);
    lambda
}

/// `wanted` says what the error asks for when no literal is next.
pub(super) fn literal(parser: &mut Parser, wanted: &'static str) -> Result<Literal> {
    let start = parser.span();
    let negative = *parser.peek(1) == TokenKind::Number && parser.skip("-");
    let literal = match (parser.peek(0), parser.spelling(0)) {
        (TokenKind::String(text), _) => Literal::String(text.clone()),
        (TokenKind::Number, _) => {
            number(negative, parser.written()).map_err(|error| error.or_at(start.to(parser.span())))?
        }
        (_, "NULL") => Literal::Null,
        (_, "TRUE") => Literal::Boolean(true),
        (_, "FALSE") => Literal::Boolean(false),
        _ => return Err(parser.missing(wanted)),
    };
    parser.advance();
    Ok(literal)
}

fn number(negative: bool, digits: &str) -> Result<Literal> {
    let sign = if negative { "-" } else { "" };
    let text = format!("{sign}{digits}");
    if digits.ends_with('L') {
        return Err(Error::new("a number takes no suffix").hint("use CAST(number AS BIGINT)"));
    }
    if digits.contains(['e', 'E']) {
        let double = text.parse().ok().filter(|double: &f64| double.is_finite());
        return double.map(Literal::Double).ok_or_else(|| Error::new("this number is too large for a DOUBLE"));
    }
    if let Some((whole, fraction)) = digits.split_once('.') {
        if digits.len() > 1_000 {
            return Err(Error::new("a number cannot have more than 1000 digits"));
        }
        return Ok(Literal::Decimal(format!("{sign}{:0>1}.{fraction}", whole.trim_start_matches('0'))));
    }
    text.parse().map(Literal::Int).or_else(|_| text.parse().map(Literal::BigInt)).map_err(|_| {
        Error::new("this number is too large for a BIGINT").hint("end it with a point to make it a DECIMAL")
    })
}
