//! What a function takes and gives.

use std::fmt;

use freshet_sql::Expr;
use freshet_types::{Field, SqlType};

use super::Implementation;
use crate::decimal::Shape;
use crate::widen::{common_type, is_assignable, is_container};

/// Declared as text: `text STRING, start INT = 1 -> STRING`. A type may be followed by `...` for one or more
/// arguments, and a name may follow `const` when the argument must be a constant.
pub struct Signature {
    pub parameters: Vec<Parameter>,
    pub result: TypePattern,
    pub(crate) result_rule: Option<fn(&[SqlType]) -> SqlType>,
    pub(crate) is_volatile: bool,
    pub(crate) implementation: Implementation,
}

pub struct Parameter {
    pub name: String,
    pub ty: TypePattern,
    pub is_variadic: bool,
    pub is_constant: bool,
    pub default: Option<Expr>,
}

pub enum TypePattern {
    Exact(SqlType),
    /// Any precision and scale. All of them in one signature are the same, and wide enough for each argument.
    Decimal,
    /// One letter, which is the same type throughout a signature. `P` is never an array, a map or a struct.
    Variable(char),
    /// Any type, whatever the other arguments are.
    Any,
    Array(Box<TypePattern>),
    Map(Box<TypePattern>, Box<TypePattern>),
    Struct(Vec<(String, TypePattern)>),
    /// Declared as `(T, U) => V`.
    Lambda(Vec<TypePattern>, Box<TypePattern>),
    TimeUnit,
}

/// Cuts at the commas that are outside all brackets and quotes.
fn split_list(text: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut quoted, mut previous) = (0, false, ' ');
    let is_separator = move |c| {
        match c {
            '\'' => quoted = !quoted,
            '<' | '(' => depth += 1,
            '>' | ')' if previous != '=' => depth -= 1,
            _ => {}
        }
        previous = c;
        c == ',' && depth == 0 && !quoted
    };
    text.split(is_separator).map(str::trim).filter(|item| !item.is_empty())
}

const WELL_FORMED: &str = "signatures are well formed";

impl Signature {
    pub(super) fn parse(text: &str, implementation: Implementation) -> Signature {
        let (parameters, result) = text.split_once("-> ").expect(WELL_FORMED);
        let parameters = split_list(parameters).map(Parameter::parse).collect();
        Signature {
            parameters,
            result: TypePattern::parse(result),
            result_rule: None,
            is_volatile: false,
            implementation,
        }
    }

    /// The parameter for each of `count` arguments, and then those that are left to their defaults.
    pub(crate) fn parameters_for(&self, count: usize) -> Option<Vec<&Parameter>> {
        let required = self.parameters.iter().filter(|parameter| parameter.default.is_none()).count();
        let extra = count.saturating_sub(self.parameters.len());
        let repeats = |parameter: &Parameter| if parameter.is_variadic { 1 + extra } else { 1 };
        let all: Vec<_> =
            self.parameters.iter().flat_map(|parameter| std::iter::repeat_n(parameter, repeats(parameter))).collect();
        (required..=all.len()).contains(&count).then_some(all)
    }

    /// Such as `INSTR(text STRING, part STRING, start INT = 1)`.
    pub fn call_text(&self, name: &str) -> String {
        format!("{name}({})", joined(&self.parameters))
    }
}

impl Parameter {
    fn parse(text: &str) -> Parameter {
        let (text, default) = text.split_once(" = ").map_or((text, None), |(text, default)| (text, Some(default)));
        let (name, ty) = text.trim_start_matches("const ").split_once(' ').expect(WELL_FORMED);
        Parameter {
            name: name.to_owned(),
            ty: TypePattern::parse(ty.trim_end_matches("...")),
            is_variadic: ty.ends_with("..."),
            is_constant: text.starts_with("const "),
            default: default.map(|default| freshet_sql::parse_expr(default).expect(WELL_FORMED)),
        }
    }
}

impl TypePattern {
    fn parse(text: &str) -> TypePattern {
        if let Some((parameters, result)) = text.strip_prefix('(').and_then(|text| text.split_once(") => ")) {
            let parameters = split_list(parameters).map(TypePattern::parse).collect();
            return TypePattern::Lambda(parameters, Box::new(TypePattern::parse(result)));
        }
        let (base, inner) = text.strip_suffix('>').and_then(|text| text.split_once('<')).unwrap_or((text, ""));
        let mut parts = split_list(inner);
        let mut part = || Box::new(TypePattern::parse(parts.next().expect(WELL_FORMED)));
        match base {
            "ARRAY" => TypePattern::Array(part()),
            "MAP" => TypePattern::Map(part(), part()),
            "STRUCT" => TypePattern::Struct(parts.map(Parameter::parse).map(|field| (field.name, field.ty)).collect()),
            "DECIMAL" => TypePattern::Decimal,
            "ANY" => TypePattern::Any,
            "UNIT" => TypePattern::TimeUnit,
            _ => base.parse().map(TypePattern::Variable).unwrap_or_else(|_| {
                TypePattern::Exact(
                    freshet_sql::parse_type(base).and_then(|ty| ty.resolve(&|_| None)).expect(WELL_FORMED),
                )
            }),
        }
    }
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}{}", self.name, self.ty, if self.is_variadic { "..." } else { "" })?;
        self.default.iter().try_for_each(|default| write!(f, " = {default}"))
    }
}

impl fmt::Display for TypePattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            TypePattern::Exact(SqlType::Int) => f.write_str("INT"),
            TypePattern::Exact(ty) => ty.fmt(f),
            TypePattern::Decimal => f.write_str("DECIMAL"),
            TypePattern::Variable(letter) => letter.fmt(f),
            TypePattern::Any => f.write_str("ANY"),
            TypePattern::Array(element) => write!(f, "ARRAY<{element}>"),
            TypePattern::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            TypePattern::Struct(fields) => {
                write!(f, "STRUCT<{}>", joined(fields.iter().map(|(name, ty)| format!("{name} {ty}"))))
            }
            TypePattern::Lambda(parameters, result) => write!(f, "({}) => {result}", joined(parameters)),
            TypePattern::TimeUnit => f.write_str("UNIT"),
        }
    }
}

/// How well an argument suits a parameter, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    Exact,
    Converted,
}

/// What the variables of a signature stand for in one call.
#[derive(Default)]
pub(crate) struct Bindings(Vec<(char, SqlType)>);

/// The variable that [`TypePattern::Decimal`] is bound as.
const DECIMAL: char = '.';

impl Bindings {
    /// Takes `ty` as an argument for `pattern`, widening variables as needed. `None` when it does not fit.
    pub fn unify(&mut self, pattern: &TypePattern, ty: &SqlType) -> Option<Fit> {
        match (pattern, ty) {
            (TypePattern::Any, _) => Some(Fit::Exact),
            (TypePattern::Exact(exact), _) if exact == ty => Some(Fit::Exact),
            (TypePattern::Exact(exact), _) => is_assignable(ty, exact).then_some(Fit::Converted),
            (TypePattern::Decimal, SqlType::Decimal { .. }) => self.widen(DECIMAL, ty),
            (TypePattern::Decimal, _) => self.widen(DECIMAL, &Shape::of(ty)?.ty()).and(Some(Fit::Converted)),
            (TypePattern::Variable('P'), _) if is_container(ty) => None,
            (TypePattern::Variable(letter), _) => self.widen(*letter, ty),
            (TypePattern::Array(pattern), SqlType::Array(element)) => self.unify(pattern, element),
            (TypePattern::Map(key_pattern, pattern), SqlType::Map(key, value)) => {
                Some(self.unify(key_pattern, key)?.max(self.unify(pattern, value)?))
            }
            _ => None,
        }
    }

    fn widen(&mut self, letter: char, ty: &SqlType) -> Option<Fit> {
        match self.0.iter_mut().find(|(known, _)| *known == letter) {
            Some((_, bound)) => *bound = common_type(bound, ty)?,
            None => self.0.push((letter, ty.clone())),
        }
        Some(Fit::Exact)
    }

    /// `None` when the pattern has a variable for which only NULL was given.
    pub fn resolve(&self, pattern: &TypePattern) -> Option<SqlType> {
        let bound = |letter| self.0.iter().find(|(known, _)| *known == letter).map(|(_, ty)| ty.clone());
        match pattern {
            TypePattern::Exact(ty) => Some(ty.clone()),
            TypePattern::Decimal => bound(DECIMAL),
            TypePattern::Variable(letter) => bound(*letter),
            TypePattern::Array(element) => self.resolve(element).map(SqlType::array),
            TypePattern::Map(key, value) => Some(SqlType::map(self.resolve(key)?, self.resolve(value)?)),
            TypePattern::Struct(fields) => {
                let fields = fields.iter().map(|(name, pattern)| Some(Field::new(name, self.resolve(pattern)?)));
                fields.collect::<Option<_>>().map(SqlType::Struct)
            }
            TypePattern::Any | TypePattern::Lambda(..) | TypePattern::TimeUnit => None,
        }
    }
}
