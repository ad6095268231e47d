//! `MATCH_RECOGNIZE` as a step, for queries of every kind.
//!
//! Whatever `MEASURES` and `DEFINE` ask of the rows so far is an aggregate over the rows of one variable, or of all:
//! `A.x` is the latest `x` of the rows of `A`. So a partial match keeps those aggregates' states, and no rows.

use freshet_expr::{AggregateOptions, FunctionKind, compile_aggregate_with};
use freshet_sql::{AfterMatch, Error, Expr, ExprKind, Ident, Literal, MatchRecognize, Pattern, Result};
use freshet_types::{Field, Millis};
use serde::{Deserialize, Serialize};

use crate::query_plan::column_name;
use crate::select::{check_condition, check_key_type, is_call_of, running, scope, type_of};
use crate::{CollectLimits, Planner};

/// With each bounded repeat written out.
const MAX_PATTERN_ROWS: u64 = 1000;

/// The command topic stores this type: add, never rename.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Matching {
    pub partition_by: Vec<Expr>,
    pub pattern: Pattern,
    /// Each names the input's columns, for the row being tried, and the terms' columns. Any other variable takes any row.
    pub definitions: Vec<(String, Expr)>,
    pub terms: Vec<Term>,
    /// These name only the terms' columns.
    pub measures: Vec<Expr>,
    pub skip: AfterMatch,
    pub within: Option<Millis>,
    pub shows_timeouts: bool,
    pub limits: CollectLimits,
}

/// An aggregate or a `LAG` over the rows of a match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    pub call: Expr,
    /// With one, only its rows count.
    pub variable: Option<String>,
    pub column: Field,
}

impl Matching {
    pub(crate) fn iter(&self) -> Vec<&Expr> {
        let computed =
            self.definitions.iter().map(|(_, condition)| condition).chain(self.terms.iter().map(|term| &term.call));
        self.partition_by.iter().chain(computed).chain(&self.measures).collect()
    }

    pub(crate) fn iter_mut(&mut self) -> Vec<&mut Expr> {
        let computed = self
            .definitions
            .iter_mut()
            .map(|(_, condition)| condition)
            .chain(self.terms.iter_mut().map(|term| &mut term.call));
        self.partition_by.iter_mut().chain(computed).chain(&mut self.measures).collect()
    }
}

pub(crate) struct PlannedMatching {
    /// For `PREV`: the calls of a running step before the matching one, and their columns.
    pub lags: Vec<(Expr, Field)>,
    pub matching: Matching,
    /// What the step gives.
    pub key: Vec<Field>,
    pub measures: Vec<Field>,
}

struct Rewriter<'r> {
    variables: Vec<&'r str>,
    /// Gives the input's column for a name.
    resolve: &'r dyn Fn(&Expr) -> Result<Expr>,
    options: AggregateOptions,
    /// Those of the input, and then those of `lags`.
    columns: Vec<Field>,
    lags: Vec<(Expr, Field)>,
    terms: Vec<Term>,
}

pub(crate) fn plan(
    planner: &Planner,
    clause: &MatchRecognize,
    columns: &[Field],
    options: AggregateOptions,
    resolve: &dyn Fn(&Expr) -> Result<Expr>,
) -> Result<PlannedMatching> {
    let parts = clause.pattern.descendants();
    let variables = parts
        .iter()
        .filter_map(|part| if let Pattern::Variable(name) = part { Some(name.as_str()) } else { None })
        .collect();
    let mut rewriter =
        Rewriter { variables, resolve, options, columns: columns.to_vec(), lags: Vec::new(), terms: Vec::new() };
    check_pattern(clause, &rewriter)?;
    let (mut partition_by, mut key) = (Vec::new(), Vec::new());
    for written in &clause.partition_by {
        let name = column_name(written).ok_or_else(|| {
            Error::at(written.span, "MATCH_RECOGNIZE is partitioned by columns").hint("compute this in a subquery")
        })?;
        partition_by.push(resolve(written)?);
        key.push(Field::new(name, type_of(&partition_by[key.len()], columns)?));
        check_key_type(&key[key.len() - 1].ty, written.span)?;
    }
    let mut rewritten = |expr: &Expr, defined: Option<&str>| {
        let mut expr = expr.clone();
        scope::resolve_names(planner, &mut expr)?;
        rewriter.rewrite(&mut expr, defined)?;
        Ok::<_, Error>((expr, rewriter.all_columns()))
    };
    let mut definitions: Vec<(String, Expr)> = Vec::new();
    for (Ident { name, span }, condition) in &clause.definitions {
        if definitions.iter().any(|(earlier, _)| earlier == name) {
            return Err(Error::at(*span, format!("{name} is defined twice")));
        }
        let (condition, columns) = rewritten(condition, Some(name))?;
        check_condition(&condition, &columns, "DEFINE")?;
        definitions.push((name.clone(), condition));
    }
    let (mut measures, mut fields) = (Vec::new(), Vec::<Field>::new());
    for (measure, Ident { name, span }) in &clause.measures {
        if key.iter().chain(&fields).any(|field| field.name == *name) {
            return Err(Error::at(*span, format!("the result has two columns named {name}")));
        }
        if crate::SYSTEM_COLUMNS.contains(&name.as_str()) {
            return Err(Error::at(*span, format!("{name} is a reserved column name")));
        }
        let (measure, columns) = rewritten(measure, None)?;
        fields.push(Field::new(name, type_of(&measure, &columns)?));
        measures.push(measure);
    }
    let (Rewriter { lags, terms, .. }, MatchRecognize { pattern, skip, within, shows_timeouts, .. }) =
        (rewriter, clause.clone());
    let matching = Matching {
        partition_by,
        pattern,
        definitions,
        terms,
        measures,
        skip,
        within,
        shows_timeouts,
        limits: planner.defaults.collect_limits,
    };
    Ok(PlannedMatching { lags, matching, key, measures: fields })
}

fn check_pattern(clause: &MatchRecognize, rewriter: &Rewriter) -> Result<()> {
    clause.definitions.iter().try_for_each(|(variable, _)| rewriter.check_variable(variable))?;
    if let AfterMatch::ToFirst(name) | AfterMatch::ToLast(name) = &clause.skip {
        rewriter.check_variable(&Ident { name: name.clone(), span: clause.span })?;
    }
    let repeats_nothing = |part: &&Pattern| matches!(part, Pattern::Repeat { pattern, .. } if may_be_empty(pattern));
    let problem = if may_be_empty(&clause.pattern) {
        "a pattern must match at least one row".to_owned()
    } else if clause.pattern.descendants().iter().any(repeats_nothing) {
        "what a quantifier repeats must match at least one row".to_owned()
    } else if size(&clause.pattern) > MAX_PATTERN_ROWS {
        format!("with its repeats written out, a pattern can have at most {MAX_PATTERN_ROWS} variables")
    } else if clause.within == Some(Millis(0)) {
        "WITHIN must be above zero".to_owned()
    } else if clause.shows_timeouts && clause.within.is_none() {
        "SHOW TIMEOUT MATCHES needs a WITHIN after the pattern".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::at(clause.span, problem))
}

fn may_be_empty(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::Variable(_) => false,
        Pattern::Sequence(parts) => parts.iter().all(may_be_empty),
        Pattern::Choice(parts) => parts.iter().any(may_be_empty),
        Pattern::Repeat { pattern, min, .. } => *min == 0 || may_be_empty(pattern),
    }
}

fn size(pattern: &Pattern) -> u64 {
    match pattern {
        Pattern::Variable(_) => 1,
        Pattern::Sequence(parts) | Pattern::Choice(parts) => parts.iter().map(size).fold(0, u64::saturating_add),
        Pattern::Repeat { pattern, min, max, .. } => size(pattern).saturating_mul(max.unwrap_or(*min).max(1)),
    }
}

impl Rewriter<'_> {
    fn all_columns(&self) -> Vec<Field> {
        self.columns.iter().chain(self.terms.iter().map(|term| &term.column)).cloned().collect()
    }

    fn check_variable(&self, Ident { name, span }: &Ident) -> Result<()> {
        if self.variables.contains(&name.as_str()) {
            return Ok(());
        }
        Err(Error::at(*span, format!("the pattern has no variable {name}"))
            .suggest_identifier(name, self.variables.iter().copied()))
    }

    /// Makes `expr` read terms. Within the condition of the variable `defined`, it reads that variable's last row as it is.
    fn rewrite(&mut self, expr: &mut Expr, defined: Option<&str>) -> Result<()> {
        let (span, mut variable, number) = (expr.span, None, |number| Expr::literal(Literal::Int(number)));
        let is_aggregate = is_call_of(expr, FunctionKind::Aggregate);
        let (mut value, back) = match &mut expr.kind {
            ExprKind::Call { args, .. } if is_aggregate => {
                args.iter_mut().try_for_each(|arg| self.localize(arg, &mut variable))?;
                return self.term(expr.clone(), variable).map(|column| expr.kind = column.kind);
            }
            ExprKind::Call { name, args } if name.name == "FIRST" => {
                let (mut value, skipped) = with_offset(args, 0, span)?;
                self.localize(&mut value, &mut variable)?;
                let earliest = self.term(
                    Expr::call(
                        "EARLIEST_BY_OFFSET",
                        vec![value, number(skipped + 1), Expr::literal(Literal::Boolean(false))],
                    ),
                    variable,
                )?;
                expr.kind = ExprKind::Subscript { base: Box::new(earliest), index: Box::new(number(skipped + 1)) };
                return Ok(());
            }
            ExprKind::Call { name, args } if name.name == "LAST" => with_offset(args, 0, span)?,
            ExprKind::Call { name, .. } if name.name == "PREV" => (expr.clone(), 0),
            ExprKind::Column { .. } => (expr.clone(), 0),
            _ => return expr.children_mut().try_for_each(|child| self.rewrite(child, defined)),
        };
        self.localize(&mut value, &mut variable)?;
        let is_current_row = back == 0 && defined.is_some() && (variable.is_none() || variable.as_deref() == defined);
        expr.kind =
            if is_current_row { value } else { self.term(Expr::call("LAG", vec![value, number(back)]), variable)? }
                .kind;
        Ok(())
    }

    /// Makes `expr` one of a single row, and notes whose row that is in `variable`.
    fn localize(&mut self, expr: &mut Expr, variable: &mut Option<String>) -> Result<()> {
        match &mut expr.kind {
            ExprKind::Column { source, .. } => {
                if let Some(named) = source.take() {
                    self.check_variable(&named)?;
                    if *variable.get_or_insert_with(|| named.name.clone()) != named.name {
                        return Err(Error::at(named.span, "one call can read the rows of only one variable"));
                    }
                }
                *expr = (self.resolve)(expr)?;
            }
            ExprKind::Call { name, args } if name.name == "PREV" => {
                let (mut value, back) = with_offset(args, 1, expr.span)?;
                self.localize(&mut value, variable)?;
                if value
                    .descendants()
                    .filter_map(column_name)
                    .any(|name| self.lags.iter().any(|(_, lag)| lag.name == name))
                {
                    return Err(Error::at(expr.span, "PREV cannot be nested").hint("give it a number of rows"));
                }
                let ty = type_of(&value, &self.columns)?;
                let call = Expr::call("LAG", vec![value, Expr::literal(Literal::Int(back))]);
                let field = Field::new(call.to_string(), ty);
                expr.kind = Expr::column(&field.name).kind;
                if !self.columns.contains(&field) {
                    self.columns.push(field.clone());
                    self.lags.push((call, field));
                }
            }
            ExprKind::Call { name, .. } if matches!(&*name.name, "FIRST" | "LAST") => {
                return Err(Error::at(name.span, format!("{} cannot stand within another call over rows", name.name)));
            }
            _ => expr.children_mut().try_for_each(|child| self.localize(child, variable))?,
        }
        Ok(())
    }

    fn term(&mut self, call: Expr, variable: Option<String>) -> Result<Expr> {
        let ty = match running::lagged(&call) {
            Some(value) => type_of(value, &self.columns)?,
            None => compile_aggregate_with(&call, &self.columns, self.options)?.ty().clone(),
        };
        let column = Field::new(format!("{call} OF {}", variable.as_deref().unwrap_or("*")), ty);
        let (reference, term) = (Expr::column(&column.name), Term { call, variable, column });
        if !self.terms.contains(&term) {
            self.terms.push(term);
        }
        Ok(reference)
    }
}

/// The arguments of `FIRST`, `LAST` or `PREV`.
fn with_offset(args: &[Expr], default: i32, span: freshet_sql::Span) -> Result<(Expr, i32)> {
    match args {
        [value] => Ok((value.clone(), default)),
        &[ref value, Expr { kind: ExprKind::Literal(Literal::Int(offset @ 0..=running::MAX_LAG)), .. }] => {
            Ok((value.clone(), offset))
        }
        _ => Err(Error::at(
            span,
            format!("FIRST, LAST and PREV take a value, and a number of rows up to {}", running::MAX_LAG),
        )),
    }
}
