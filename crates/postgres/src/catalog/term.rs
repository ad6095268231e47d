//! An expression in Freshet's SQL, with what is known of it. Freshet refuses a NULL of no type, and text in place of a
//! number, where Postgres takes both, so the rewriting keeps track of types and constants.

use freshet_types::{SqlType, Value};

use crate::statement::Argument;
use crate::types::literal;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Constant {
    Null,
    Flag(bool),
    Number(i64),
    Text(String),
    List(Vec<Constant>),
}

/// What the number in a `regclass` or its like stands for, and is shown as.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Registry {
    Class,
    Type,
    Namespace,
}

#[derive(Clone)]
pub(super) struct Term {
    /// It can be the operand of any operator.
    pub sql: String,
    /// `None` if only the engine can tell.
    pub ty: Option<SqlType>,
    pub constant: Option<Constant>,
    pub registry: Option<Registry>,
}

impl Term {
    pub fn new(sql: String, ty: impl Into<Option<SqlType>>) -> Term {
        Term { sql, ty: ty.into(), constant: None, registry: None }
    }

    pub fn condition(sql: String) -> Term {
        Term::new(format!("({sql})"), SqlType::Boolean)
    }

    /// With no type it is text, as a bare `NULL` is in Postgres.
    pub fn null(ty: impl Into<Option<SqlType>>) -> Term {
        let ty = ty.into();
        let sql = literal::typed(&Value::Null, ty.as_ref().unwrap_or(&SqlType::String));
        Term { constant: Some(Constant::Null), ..Term::new(sql, ty) }
    }

    pub fn flag(flag: bool) -> Term {
        Term::of(Constant::Flag(flag))
    }

    pub fn number(number: impl Into<i64>) -> Term {
        Term::of(Constant::Number(number.into()))
    }

    pub fn text(text: impl Into<String>) -> Term {
        Term::of(Constant::Text(text.into()))
    }

    pub fn of(constant: Constant) -> Term {
        let (sql, ty) = match &constant {
            Constant::Null => return Term::null(None),
            Constant::Flag(flag) => (flag.to_string(), Some(SqlType::Boolean)),
            Constant::Number(number) if i32::try_from(*number).is_ok() => (format!("({number})"), Some(SqlType::Int)),
            Constant::Number(number) => (format!("({number})"), Some(SqlType::BigInt)),
            Constant::Text(text) => (literal::string(text), Some(SqlType::String)),
            Constant::List(items) => {
                let items = Term::alike(items.iter().cloned().map(Term::of).collect());
                let ty = SqlType::array(Term::type_of(&items).unwrap_or(SqlType::String));
                (format!("CAST(ARRAY[{}] AS {ty})", list(&items)), Some(ty))
            }
        };
        Term { constant: Some(constant), ..Term::new(sql, ty) }
    }

    pub fn argument(Argument { value, ty }: &Argument) -> Term {
        let sql = format!("({})", literal::typed(&value.get(), ty));
        Term { constant: Constant::of(value.get()), ..Term::new(sql, ty.clone()) }
    }

    pub fn is_null(&self) -> bool {
        self.constant == Some(Constant::Null)
    }

    /// As a condition, it holds for no row.
    pub fn never_holds(&self) -> bool {
        matches!(self.constant, Some(Constant::Null | Constant::Flag(false)))
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Some(Constant::Text(text)) = &self.constant { Some(text) } else { None }
    }

    pub fn as_number(&self) -> Option<i64> {
        if let Some(Constant::Number(number)) = self.constant { Some(number) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Constant]> {
        if let Some(Constant::List(items)) = &self.constant { Some(items) } else { None }
    }

    /// The type that `terms` share. Quoted text and NULL take that of the others.
    pub fn type_of(terms: &[Term]) -> Option<SqlType> {
        let is_open = |term: &&Term| term.is_null() || term.as_text().is_some();
        let deciding = terms.iter().find(|term| !is_open(term)).or_else(|| terms.iter().find(|term| !term.is_null()));
        deciding.map_or_else(|| terms.iter().find_map(|term| term.ty.clone()), |term| term.ty.clone())
    }

    pub fn alike(terms: Vec<Term>) -> Vec<Term> {
        let ty = Term::type_of(&terms);
        terms.into_iter().map(|term| term.taken_as(ty.as_ref())).collect()
    }

    /// Quoted text and NULL as a value of `ty`. Anything else stays as it is.
    pub fn taken_as(self, ty: Option<&SqlType>) -> Term {
        match (&self.constant, ty) {
            (Some(Constant::Null), None) => Term { sql: "NULL".to_owned(), ..self },
            (Some(Constant::Null), Some(ty)) => Term::null(ty.clone()),
            (Some(Constant::Text(text)), Some(SqlType::Int | SqlType::BigInt)) => {
                text.trim().parse::<i64>().map_or(self, Term::number)
            }
            (Some(Constant::Text(text)), Some(SqlType::Boolean)) => {
                freshet_types::text::boolean(text).map_or(self, Term::flag)
            }
            _ => self,
        }
    }
}

impl Constant {
    fn of(value: Value) -> Option<Constant> {
        Some(match value {
            Value::Null => Constant::Null,
            Value::Boolean(flag) => Constant::Flag(flag),
            Value::Int(number) => Constant::Number(number.into()),
            Value::BigInt(number) => Constant::Number(number),
            Value::String(text) => Constant::Text(text.to_owned()),
            Value::Array(items) => Constant::List(items.iter().copied().map(Constant::of).collect::<Option<_>>()?),
            _ => return None,
        })
    }
}

pub(super) fn list(terms: &[Term]) -> String {
    Vec::from_iter(terms.iter().map(|term| term.sql.as_str())).join(", ")
}

/// `operand`'s entry in `entries`, or NULL.
pub(super) fn look_up(operand: &Term, entries: impl Iterator<Item = (i64, Term)>) -> Term {
    if operand.constant.is_some() {
        let mut found = entries.filter(|&(key, _)| operand.as_number() == Some(key));
        return found.next().map_or(Term::null(SqlType::String), |(_, value)| value);
    }
    let branches: String = entries.map(|(key, value)| format!(" WHEN {key} THEN {}", value.sql)).collect();
    if branches.is_empty() {
        return Term::null(SqlType::String);
    }
    Term::new(format!("(CASE {}{branches} END)", operand.sql), SqlType::String)
}
