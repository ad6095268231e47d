//! The columns of the rows that leave a step of ksqlDB's. Its plans do not state them.

use freshet_plan::Role;
use freshet_sql::{Expr, ExprKind, parse_expr};

use super::source::columns_of;
use super::{Expressions, Step};

const GENERATED: &str = "KSQL_COL_";

/// An item of a step's `SELECT` list.
pub(crate) struct Selected {
    pub name: String,
    /// `None` if Freshet cannot parse it.
    pub expr: Option<Expr>,
}

impl Step {
    pub fn selected(&self) -> Vec<Selected> {
        let item = |text: &String| {
            // A quoted name may have the word in it.
            let quote = text.strip_suffix('`').and_then(|text| text.rfind(" AS `"));
            let (expr, name) = text.split_at(quote.or_else(|| text.rfind(" AS ")).unwrap_or(0));
            let name = name.trim_start_matches(" AS ");
            let unquoted = name.strip_prefix('`').and_then(|name| name.strip_suffix('`'));
            Selected { name: unquoted.unwrap_or(name).replace("``", "`"), expr: parse_expr(expr).ok() }
        };
        self.select_expressions.iter().map(item).collect()
    }

    pub fn key_names(&self) -> Vec<String> {
        match (&self.key_column_names, self.new_key(), self.source.as_ref().or(self.left_source.as_ref())) {
            (Some(names), ..) if !names.is_empty() => names.clone(),
            (_, [_, ..], Some(input)) => key_names_of(self.new_key(), &input.value_names()),
            (.., Some(input)) => self.key_col_name.clone().map_or_else(|| input.key_names(), |name| vec![name]),
            (.., None) => self.declared(|role| *role == Role::Key),
        }
    }

    pub fn value_names(&self) -> Vec<String> {
        match (&self.source, self.left_source.as_ref().zip(self.right_source.as_ref())) {
            _ if !self.select_expressions.is_empty() => self.selected().into_iter().map(|item| item.name).collect(),
            (_, Some((left, right))) => {
                left.value_names().into_iter().chain(right.value_names()).chain(self.synthetic_key()).collect()
            }
            (Some(input), _) => {
                let mut names = input.value_names();
                let is_new = |name: &String| self.key_expression.is_some() && !names.contains(name);
                let added = Vec::from_iter(self.key_names().into_iter().filter(is_new));
                names.extend(added);
                names
            }
            (None, None) => {
                [self.stored_values(), vec!["ROWTIME".to_owned()], self.places(), self.key_names()].concat()
            }
        }
    }

    /// What a table's changelog has of a source's row.
    pub fn materialized_names(&self) -> Vec<String> {
        [self.stored_values(), self.places()].concat()
    }

    fn stored_values(&self) -> Vec<String> {
        let is_header = |role: &Role| matches!(role, Role::AllHeaders | Role::Header(_));
        [self.declared(|role| *role == Role::Value), self.declared(is_header)].concat()
    }

    fn places(&self) -> Vec<String> {
        let names = ["ROWPARTITION", "ROWOFFSET"].into_iter().filter(|_| self.pseudo_column_version >= Some(1));
        names.map(str::to_owned).collect()
    }

    fn declared(&self, has_role: impl Fn(&Role) -> bool) -> Vec<String> {
        let columns = columns_of(&self.source_schema).unwrap_or_default();
        columns.into_iter().filter(|column| has_role(&column.role)).map(|column| column.field.name).collect()
    }

    fn new_key(&self) -> &[String] {
        match &self.key_expression {
            Some(Expressions::One(expr)) => std::slice::from_ref(expr),
            Some(Expressions::Several(all)) => all,
            None => &self.group_by_expressions,
        }
    }

    /// The key of a join that is none of its sides' columns.
    fn synthetic_key(&self) -> Option<String> {
        let is_of_a_side = |name: &String| {
            [&self.left_source, &self.right_source].into_iter().flatten().any(|side| side.value_names().contains(name))
        };
        self.key_col_name.clone().filter(|name| name.starts_with("ROWKEY") && !is_of_a_side(name))
    }
}

/// A column keeps its name, a struct's field gives its own, and anything else gets the next generated one.
fn key_names_of(key: &[String], taken: &[String]) -> Vec<String> {
    let numbers = taken.iter().filter_map(|name| name.strip_prefix(GENERATED)?.parse::<u32>().ok());
    let (mut next, mut names) = (numbers.max().map_or(0, |last| u64::from(last) + 1), Vec::new());
    for text in key {
        names.push(match parse_expr(text).map(|expr| expr.kind) {
            Ok(ExprKind::Column { name, .. }) => name.name,
            Ok(ExprKind::Field { name, .. }) => {
                let mut variants = [name.name.clone()].into_iter().chain((1..).map(|n| format!("{}_{n}", name.name)));
                variants.find(|it| !taken.contains(it) && !names.contains(it)).unwrap_or_default()
            }
            _ => {
                next += 1;
                format!("{GENERATED}{}", next - 1)
            }
        });
    }
    names
}
