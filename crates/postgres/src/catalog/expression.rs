//! Rewrites expressions. An operator on a NULL that is known beforehand gives NULL, and its other operand is not read.

use freshet_types::SqlType;
use sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, DataType, Expr, InTarget, Query, Subscript, UnaryOperator, Value,
};

use super::rewriter::{Rewriter, name_of, unsupported};
use super::term::{Constant, Registry, Term, list};
use crate::error::{Error, Result, code};
use crate::types::PgType;

impl Rewriter<'_> {
    pub fn expression(&mut self, expr: &Expr) -> Result<Term> {
        self.bounded(|term: &Term| term.sql.len(), |this| this.term(expr))
    }

    /// A `WHERE` or an `ON`, to which NULL is false.
    pub fn filter(&mut self, condition: &Expr) -> Result<Term> {
        let mut terms = Vec::new();
        for operand in operands(condition, &BinaryOperator::And) {
            match self.expression(operand)?.taken_as(Some(&SqlType::Boolean)) {
                term if term.never_holds() => return Ok(Term::flag(false)),
                term => terms.push(term),
            }
        }
        Ok(logical(terms, &BinaryOperator::And))
    }

    fn term(&mut self, expr: &Expr) -> Result<Term> {
        let not = |negated: &bool| if *negated { "NOT " } else { "" };
        Ok(match expr {
            Expr::Value(value) => self.value(&value.value)?,
            Expr::Identifier(name) => self.column(std::slice::from_ref(name)).or_else(|error| {
                self.function(&name_of(name), Vec::new()).ok().filter(|it| it.constant.is_some()).ok_or(error)
            })?,
            Expr::CompoundIdentifier(parts) => self.column(parts)?,
            Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => self.expression(inner)?,
            Expr::Cast { expr, data_type, .. } => {
                let operand = self.expression(expr)?;
                self.cast(operand, data_type)?
            }
            Expr::Function(function) => self.call(function)?,
            Expr::Trim { expr, trim_where: None, trim_what: None, trim_characters: None } => {
                let operand = self.expression(expr)?;
                self.function("trim", vec![operand])?
            }
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                logical(self.all(operands(expr, op))?, op)
            }
            Expr::BinaryOp { left, op, right } => match self.expression(left)? {
                left if left.is_null() => Term::null(is_comparison(&plain_operator(op)).then_some(SqlType::Boolean)),
                left => binary(left, &plain_operator(op), self.expression(right)?)?,
            },
            Expr::UnaryOp { op, expr } => match (op, self.expression(expr)?) {
                (_, operand) if operand.is_null() => operand,
                (UnaryOperator::Not, operand) => negated(operand),
                (UnaryOperator::Minus, operand) => binary(Term::number(0), "-", operand)?,
                _ => return Err(unsupported(op)),
            },
            Expr::IsNull(operand) => is_null(self.expression(operand)?),
            Expr::IsNotNull(operand) => negated(is_null(self.expression(operand)?)),
            Expr::IsTrue(operand) => is_true(self.expression(operand)?),
            Expr::IsNotTrue(operand) => negated(is_true(self.expression(operand)?)),
            Expr::IsFalse(operand) => is_true(negated(self.expression(operand)?)),
            Expr::IsNotFalse(operand) => negated(is_true(negated(self.expression(operand)?))),
            Expr::Between { expr, negated, low, high } => {
                let terms = Term::alike(self.all([&**expr, low, high])?);
                Term::condition(format!(
                    "{} {}BETWEEN {} AND {}",
                    terms[0].sql,
                    not(negated),
                    terms[1].sql,
                    terms[2].sql
                ))
            }
            Expr::Like { negated, expr: text, pattern, escape_char, any: false }
            | Expr::ILike { negated, expr: text, pattern, escape_char, any: false } => {
                let escape = escape_char.as_ref().map_or(Ok(Term::text("\\")), |escape| self.expression(escape))?;
                let keyword = if matches!(expr, Expr::Like { .. }) { "LIKE" } else { "ILIKE" };
                let [text, pattern] =
                    [self.expression(text)?, self.expression(pattern)?].map(|it| it.taken_as(Some(&SqlType::String)));
                Term::condition(format!("{} {}{keyword} {} ESCAPE {}", text.sql, not(negated), pattern.sql, escape.sql))
            }
            Expr::In { expr, target, negated: is_negated, .. } => {
                let operand = self.expression(expr)?;
                let found = match target {
                    InTarget::List(items) => is_among(operand, self.all(items)?),
                    InTarget::Subquery(query) => self.is_in_query(operand, query)?,
                    _ => return Err(unsupported("this IN")),
                };
                if *is_negated { negated(found) } else { found }
            }
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => self.is_in_array(left, right)?,
            Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } => negated(self.is_in_array(left, right)?),
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            Expr::Array(array) => {
                let items = Term::alike(self.all(&array.elem)?);
                match items.iter().map(|item| item.constant.clone()).collect() {
                    Some(constants) => Term::of(Constant::List(constants)),
                    None => Term::new(format!("ARRAY[{}]", list(&items)), Term::type_of(&items).map(SqlType::array)),
                }
            }
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain)?,
            Expr::Subquery(query) => match self.query(query)? {
                query if query.is_empty => Term::null(query.columns[0].1.ty.clone()),
                query => Term { sql: format!("({})", query.sql), constant: None, ..query.columns[0].1.clone() },
            },
            Expr::Exists { subquery, negated } => match self.query(subquery)? {
                query if query.is_empty => Term::flag(*negated),
                query => Term::condition(format!("{}EXISTS ({})", not(negated), query.sql)),
            },
            _ => return Err(unsupported(expr)),
        })
    }

    pub fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Term>> {
        exprs.into_iter().map(|expr| self.expression(expr)).collect()
    }

    fn value(&self, value: &Value) -> Result<Term> {
        Ok(match value {
            Value::Null => Term::null(None),
            Value::Boolean(flag) => Term::flag(*flag),
            Value::Number(digits, _) => {
                digits.parse::<i64>().map_or_else(|_| Term::new(digits.clone(), None), Term::number)
            }
            Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) => Term::text(text),
            Value::DollarQuotedString(quoted) => Term::text(&quoted.value),
            Value::Placeholder(name) => {
                let index = name.strip_prefix('$').and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
                let unknown = || Error::new(code::UNKNOWN_PARAMETER, format!("there is no parameter {name}"));
                Term::argument(index.and_then(|index| self.arguments.get(index)).ok_or_else(unknown)?)
            }
            _ => return Err(unsupported(value)),
        })
    }

    fn cast(&mut self, operand: Term, to: &DataType) -> Result<Term> {
        let written = to.to_string().to_lowercase();
        let name = written.strip_prefix("pg_catalog.").unwrap_or(&written);
        let registry = match name {
            "regclass" => Registry::Class,
            "regtype" => Registry::Type,
            "regnamespace" => Registry::Namespace,
            "regproc" => {
                return Ok(operand
                    .as_text()
                    .map_or(operand.clone(), |name| Term::text(name.trim_start_matches("pg_catalog."))));
            }
            _ => {
                let known = PgType::named(name)
                    .or_else(|| PgType::named(name.split(['(', '"']).find(|part| !part.is_empty())?));
                let ty =
                    known.ok_or_else(|| Error::new(code::UNKNOWN_OBJECT, format!("unknown type {name}")))?.sql_type();
                let operand = if ty == SqlType::String { self.shown(operand) } else { operand.taken_as(Some(&ty)) };
                return Ok(match &operand.constant {
                    Some(Constant::Null) => Term::null(ty),
                    _ if operand.ty.as_ref() == Some(&ty) => Term { registry: None, ..operand },
                    constant => {
                        let constant = constant.clone().filter(|_| operand.as_number().is_some() && ty.is_number());
                        Term { constant, ..Term::new(format!("CAST({} AS {ty})", operand.sql), ty) }
                    }
                });
            }
        };
        let number = match operand.taken_as(Some(&SqlType::Int)) {
            named if named.ty == Some(SqlType::String) => match self.number_of(registry, &named)? {
                missing if missing.is_null() => {
                    return Err(Error::new(code::UNKNOWN_TABLE, format!("{} does not exist", named.sql)));
                }
                number => number,
            },
            number => number,
        };
        Ok(Term { registry: Some(registry), ..number })
    }

    fn is_in_query(&mut self, operand: Term, query: &Query) -> Result<Term> {
        Ok(match self.query(query)? {
            query if query.is_empty => Term::flag(false),
            query => {
                Term::condition(format!("{} IN ({})", operand.taken_as(query.columns[0].1.ty.as_ref()).sql, query.sql))
            }
        })
    }

    fn is_in_array(&mut self, operand: &Expr, array: &Expr) -> Result<Term> {
        let operand = self.expression(operand)?;
        if let Expr::Subquery(query) = array {
            return self.is_in_query(operand, query);
        }
        let array = self.expression(array)?;
        Ok(match array.as_list() {
            Some(items) => is_among(operand, items.iter().cloned().map(Term::of).collect()),
            None if operand.is_null() || array.is_null() => Term::null(SqlType::Boolean),
            None => Term::condition(format!("ARRAY_CONTAINS({}, {})", array.sql, operand.sql)),
        })
    }

    fn case(&mut self, operand: Option<&Expr>, branches: &[CaseWhen], otherwise: Option<&Expr>) -> Result<Term> {
        let results = self.all(branches.iter().map(|branch| &branch.result).chain(otherwise))?;
        let ty = Term::type_of(&results);
        if results.iter().all(Term::is_null) {
            return Ok(Term::null(ty));
        }
        let operand = operand.map(|operand| self.expression(operand)).transpose()?;
        let (mut results, mut sql) = (Term::alike(results).into_iter(), "(CASE".to_owned());
        for (branch, result) in branches.iter().zip(&mut results) {
            let condition = match (&operand, self.expression(&branch.condition)?) {
                (Some(operand), value) => binary(operand.clone(), "=", value)?,
                (None, condition) => condition.taken_as(Some(&SqlType::Boolean)),
            };
            sql += &format!(" WHEN {} THEN {}", condition.sql, result.sql);
            self.bounded(|size| *size, |_| Ok(sql.len()))?;
        }
        sql.extend(results.next().map(|result| format!(" ELSE {}", result.sql)));
        Ok(Term::new(sql + " END)", ty))
    }

    /// `array[index]`, where the array may be a column after its relation's name.
    fn access(&mut self, root: &Expr, chain: &[AccessExpr]) -> Result<Term> {
        let Some((AccessExpr::Subscript(Subscript::Index { index }), fields)) = chain.split_last() else {
            return Err(unsupported("a field of a row"));
        };
        let name = |expr: &Expr| if let Expr::Identifier(name) = expr { Some(name.clone()) } else { None };
        let fields = fields.iter().map(|field| if let AccessExpr::Dot(expr) = field { name(expr) } else { None });
        let array = match [name(root)].into_iter().chain(fields).collect::<Option<Vec<_>>>() {
            Some(parts) => self.column(&parts)?,
            None if chain.len() == 1 => self.expression(root)?,
            None => return Err(unsupported("a field of a row")),
        };
        let (index, ty) = (
            self.expression(index)?,
            if let Some(SqlType::Array(ty)) = &array.ty { Some((**ty).clone()) } else { None },
        );
        if array.is_null() || index.is_null() {
            return Ok(Term::null(ty));
        }
        // Freshet counts a negative index from the end.
        Ok(Term::new(format!("({})[GREATEST(CAST({} AS INT), 0)]", array.sql, index.sql), ty))
    }
}

/// Those of a chain of one operator, which may be too long to recurse over.
fn operands<'e>(expr: &'e Expr, operator: &BinaryOperator) -> Vec<&'e Expr> {
    let (mut pending, mut found) = (vec![expr], Vec::new());
    while let Some(next) = pending.pop() {
        match next {
            Expr::BinaryOp { left, op, right } if op == operator => pending.extend([&**right, left]),
            Expr::Nested(inner) => pending.push(inner),
            _ => found.push(next),
        }
    }
    found
}

fn logical(terms: Vec<Term>, operator: &BinaryOperator) -> Term {
    let deciding = *operator == BinaryOperator::Or;
    let is = |term: &Term, flag| term.constant == Some(Constant::Flag(flag));
    let terms = terms.into_iter().map(|term| term.taken_as(Some(&SqlType::Boolean)));
    let open: Vec<_> = terms.filter(|term| !is(term, !deciding)).collect();
    match open.iter().any(|term| is(term, deciding)) {
        true => Term::flag(deciding),
        false if open.is_empty() => Term::flag(!deciding),
        false => Term::condition(Vec::from_iter(open.into_iter().map(|term| term.sql)).join(&format!(" {operator} "))),
    }
}

/// `OPERATOR(pg_catalog.~)` is `~`.
fn plain_operator(operator: &BinaryOperator) -> String {
    match operator {
        BinaryOperator::PGCustomBinaryOperator(parts) => parts.last().cloned().unwrap_or_default(),
        other => other.to_string(),
    }
}

fn is_comparison(operator: &str) -> bool {
    operator.contains(['=', '<', '>', '~'])
}

pub(super) fn binary(left: Term, operator: &str, right: Term) -> Result<Term> {
    if left.is_null() || right.is_null() {
        return Ok(Term::null(is_comparison(operator).then_some(SqlType::Boolean)));
    }
    if operator == "||" {
        let [left, right] = [left, right].map(|term| match term.ty {
            Some(SqlType::String) => term.sql,
            _ => format!("CAST({} AS STRING)", term.sql),
        });
        return Ok(Term::new(format!("({left} || {right})"), SqlType::String));
    }
    let terms = Term::alike(vec![left, right]);
    let (left, right) = (&terms[0].sql, &terms[1].sql);
    Ok(match operator {
        "=" | "<>" | "!=" | "<" | "<=" | ">" | ">=" => Term::condition(format!("{left} {operator} {right}")),
        "+" | "-" | "*" | "/" | "%" => Term::new(format!("({left} {operator} {right})"), Term::type_of(&terms)),
        "~" | "!~" | "~*" | "!~*" => {
            let not = if operator.starts_with('!') { "NOT " } else { "" };
            let flags = if operator.ends_with('*') { "'(?i)' || " } else { "" };
            Term::condition(format!("{not}REGEXP_LIKE({left}, {flags}{right})"))
        }
        _ => return Err(unsupported(format_args!("the operator {operator}"))),
    })
}

fn negated(condition: Term) -> Term {
    match condition.taken_as(Some(&SqlType::Boolean)) {
        Term { constant: Some(Constant::Flag(flag)), .. } => Term::flag(!flag),
        null if null.is_null() => null,
        condition => Term::condition(format!("NOT {}", condition.sql)),
    }
}

fn is_null(operand: Term) -> Term {
    if operand.constant.is_some() {
        Term::flag(operand.is_null())
    } else {
        Term::condition(format!("{} IS NULL", operand.sql))
    }
}

fn is_true(condition: Term) -> Term {
    Term::condition(format!("COALESCE({}, FALSE)", condition.taken_as(Some(&SqlType::Boolean)).sql))
}

pub(super) fn is_among(operand: Term, items: Vec<Term>) -> Term {
    if items.is_empty() || operand.is_null() {
        return if items.is_empty() { Term::flag(false) } else { Term::null(SqlType::Boolean) };
    }
    let terms = Term::alike([operand].into_iter().chain(items).collect());
    Term::condition(format!("{} IN ({})", terms[0].sql, list(&terms[1..])))
}
