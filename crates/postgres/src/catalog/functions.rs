//! Postgres's functions about itself, as Freshet's expressions. Any other call goes to the engine by its name.

use std::collections::BTreeSet;

use freshet_sql::WordKind;
use freshet_types::SqlType;
use sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    WindowType,
};

use super::expression::is_among;
use super::rewriter::{Rewriter, schema_and_name, unsupported};
use super::tables::{NAMESPACES, OWNER, all_types, pg_catalog_oid};
use super::term::{Constant, Registry, Term, list, look_up};
use crate::error::Result;
use crate::settings::VERSION;
use crate::statement::{SCHEMA, Text};
use crate::types::{Base, PgType};

/// A query that calls one of these, and reads no stream or table, is a query on the catalog.
pub(super) const ABOUT_THE_SERVER: [&str; 13] = [
    "current_catalog",
    "current_database",
    "current_role",
    "current_schema",
    "current_schemas",
    "current_setting",
    "current_user",
    "format_type",
    "quote_ident",
    "session_user",
    "to_regclass",
    "to_regtype",
    "version",
];
const AGGREGATES: [&str; 10] =
    ["array_agg", "avg", "bool_and", "bool_or", "count", "json_agg", "max", "min", "string_agg", "sum"];

impl Rewriter<'_> {
    pub fn call(&mut self, call: &Function) -> Result<Term> {
        let (_, name) = schema_and_name(&call.name);
        let given = match &call.args {
            FunctionArguments::None => return self.function(&name, Vec::new()),
            FunctionArguments::Subquery(query) if name == "array" => {
                let query = self.query(query)?;
                let ty = query.columns[0].1.ty.clone().map(SqlType::array);
                let empty = || Term::of(Constant::List(Vec::new()));
                return Ok(if query.is_empty { empty() } else { Term::new(format!("ARRAY({})", query.sql), ty) });
            }
            FunctionArguments::Subquery(_) => return Err(unsupported(call)),
            FunctionArguments::List(given) => given,
        };
        let is_aggregate = AGGREGATES.contains(&name.as_str()) && call.over.is_none();
        self.scope().has_aggregate |= is_aggregate;
        if is_aggregate && self.scope().is_empty {
            return Ok(if name == "count" {
                Term::new("CAST(0 AS BIGINT)".into(), SqlType::BigInt)
            } else {
                Term::null(None)
            });
        }
        let arguments = match &given.args[..] {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] => vec![Term::new("*".to_owned(), None)],
            all => self.all(all.iter().map(plain_argument).collect::<Result<Vec<_>>>()?)?,
        };
        if !is_aggregate && call.over.is_none() {
            return self.function(&name, arguments);
        }
        let distinct = if given.duplicate_treatment == Some(DuplicateTreatment::Distinct) { "DISTINCT " } else { "" };
        let order = match &given.clauses[..] {
            [] => String::new(),
            [FunctionArgumentClause::OrderBy(keys)] => self.order_by(keys, &[])?,
            _ => return Err(unsupported(call)),
        };
        let mut sql = format!("{}({distinct}{}{order})", engine_name(&name)?, list(&arguments));
        if let Some(condition) = &call.filter {
            sql += &format!(" FILTER (WHERE {})", self.filter(condition)?.sql);
        }
        match &call.over {
            Some(WindowType::WindowSpec(window)) if window.window_frame.is_none() => {
                let keys = list(&self.all(&window.partition_by)?);
                let partition = if keys.is_empty() { keys } else { format!("PARTITION BY {keys}") };
                sql += &format!(" OVER ({partition}{})", self.order_by(&window.order_by, &[])?);
            }
            Some(_) => return Err(unsupported(call)),
            None => {}
        }
        Ok(Term::new(sql, ["count", "row_number"].contains(&name.as_str()).then_some(SqlType::BigInt)))
    }

    pub fn function(&mut self, name: &str, arguments: Vec<Term>) -> Result<Term> {
        let settings = &self.snapshot.context.settings;
        let texts = |items: Vec<String>| Term::of(Constant::List(items.into_iter().map(Constant::Text).collect()));
        let constant = |term: &Term| {
            term.as_text().map(str::to_owned).ok_or_else(|| unsupported(format_args!("{name} of a column")))
        };
        Ok(match (name, &arguments[..]) {
            ("version", []) => Term::text(format!("PostgreSQL {VERSION} (Freshet {})", env!("CARGO_PKG_VERSION"))),
            ("current_database" | "current_catalog", []) => Term::text(&settings.database),
            ("current_user" | "current_role" | "session_user" | "user", []) => Term::text(&settings.user),
            ("current_schema", []) => Term::text(SCHEMA),
            ("current_schemas", [with_implicit]) => {
                let implicit = (!with_implicit.never_holds()).then(|| "pg_catalog".to_owned());
                texts(implicit.into_iter().chain([SCHEMA.to_owned()]).collect())
            }
            ("coalesce", _) => {
                let given = Term::alike(arguments.iter().filter(|term| !term.is_null()).cloned().collect());
                let ty = Term::type_of(&arguments);
                if given.is_empty() { Term::null(ty) } else { Term::new(format!("COALESCE({})", list(&given)), ty) }
            }
            ("format_type", [oid, modifier]) => format_type(&oid.clone().taken_as(Some(&SqlType::Int)), modifier),
            ("nullif", [value, other]) if other.is_null() => value.clone(),
            ("concat" | "concat_ws", _) => Term::new(format!("{name}({})", list(&arguments)), SqlType::String),
            _ if arguments.iter().any(Term::is_null) => Term::null(None),

            ("current_setting", [name]) => Term::text(settings.get(&constant(name)?)?),
            ("current_setting", [name, _]) => {
                settings.get(&constant(name)?).map_or(Term::null(SqlType::String), Term::text)
            }
            ("pg_table_is_visible" | "pg_type_is_visible", [_]) => Term::flag(true),
            ("pg_get_viewdef", [oid, ..]) => {
                look_up(oid, self.snapshot.views().map(|(view, query)| (view.oid.into(), Term::text(query))))
            }
            ("pg_get_userbyid", [_]) => Term::text(OWNER),
            ("pg_encoding_to_char", [_]) => Term::text("UTF8"),
            // There are no comments or defaults, and a topic's size is not known here.
            ("obj_description" | "shobj_description" | "col_description" | "pg_get_expr", _) => {
                Term::null(SqlType::String)
            }
            ("pg_table_size" | "pg_relation_size" | "pg_total_relation_size", [_]) => Term::null(SqlType::BigInt),
            ("to_regclass", [name]) => {
                Term { registry: Some(Registry::Class), ..self.number_of(Registry::Class, name)? }
            }
            ("to_regtype", [name]) => Term { registry: Some(Registry::Type), ..self.number_of(Registry::Type, name)? },
            ("quote_ident", [name]) => self.quoted(name),
            ("parse_ident", [name]) => texts(name_parts(&constant(name)?)),
            ("string_to_array", [text, delimiter]) => match text.as_text().zip(delimiter.as_text()) {
                Some((text, delimiter)) if !delimiter.is_empty() => {
                    texts(text.split(delimiter).map(str::to_owned).collect())
                }
                _ => Term::new(format!("SPLIT({})", list(&arguments)), SqlType::array(SqlType::String)),
            },
            ("array_length" | "array_upper" | "array_lower", [array, _]) => match array.as_list().map(<[_]>::len) {
                Some(0) => Term::null(SqlType::Int),
                _ if name == "array_lower" => Term::number(1),
                Some(length) => Term::number(length as i64),
                None => Term::new(format!("NULLIF(ARRAY_LENGTH({}), 0)", array.sql), SqlType::Int),
            },
            ("array_to_string", [_, _]) => Term::new(format!("ARRAY_JOIN({})", list(&arguments)), SqlType::String),
            ("nullif", [_, _]) => {
                Term::new(format!("NULLIF({})", list(&Term::alike(arguments.clone()))), Term::type_of(&arguments))
            }
            _ => Term::new(format!("{}({})", engine_name(name)?, list(&arguments)), None),
        })
    }

    /// The number of what the text `name` names, or NULL.
    pub fn number_of(&self, registry: Registry, name: &Term) -> Result<Term> {
        let written = name.as_text().ok_or_else(|| unsupported("a column that is looked up as a name"))?;
        let (parts, relations) = (name_parts(written), &self.snapshot.relations);
        let (name, schema) = (parts.last().map_or("", String::as_str), parts.iter().nth_back(1).map(String::as_str));
        let number = match registry {
            Registry::Class => {
                let own = relations.iter().find(|one| one.name == name && schema.is_none_or(|schema| schema == SCHEMA));
                own.map(|one| one.oid).or_else(|| pg_catalog_oid(name))
            }
            Registry::Type => {
                PgType::named(written.to_lowercase().trim_start_matches("pg_catalog.")).map(|ty| ty.oid() as i32)
            }
            Registry::Namespace => NAMESPACES.iter().find(|(_, known)| *known == name).map(|&(oid, _)| oid),
        };
        Ok(number.map_or(Term::null(SqlType::Int), Term::number))
    }

    /// A `regclass` or its like as the name that it stands for. Anything else stays as it is.
    pub fn shown(&self, term: Term) -> Term {
        let namespaces = NAMESPACES.iter().map(|&(oid, name)| (oid.into(), Term::text(name)));
        match term.registry {
            Some(Registry::Type) => format_type(&term, &Term::null(None)),
            Some(Registry::Namespace) => look_up(&term, namespaces),
            Some(Registry::Class) => look_up(
                &term,
                self.snapshot.relations.iter().map(|one| (one.oid.into(), Term::text(quoted(&one.name)))),
            ),
            None => term,
        }
    }

    fn quoted(&self, name: &Term) -> Term {
        if let Some(name) = name.as_text() {
            return Term::text(quoted(name));
        }
        let keywords: BTreeSet<_> =
            self.snapshot.names().filter(|name| is_plain(name) && quoted(name) != *name).collect();
        let is_keyword = is_among(name.clone(), keywords.into_iter().map(Term::text).collect()).sql;
        let name = &name.sql;
        let in_quotes = format!(r#"'"' || REPLACE({name}, '"', '""') || '"'"#);
        let is_bare = format!("REGEXP_LIKE({name}, '^[a-z_][a-z0-9_]*$') AND NOT {is_keyword}");
        Term::new(format!("(CASE WHEN {is_bare} THEN {name} ELSE {in_quotes} END)"), SqlType::String)
    }
}

pub(super) fn plain_argument(argument: &FunctionArg) -> Result<&Expr> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        other => Err(unsupported(other)),
    }
}

/// A quoted name could hold any text.
fn engine_name(name: &str) -> Result<&str> {
    if is_plain(name) { Ok(name) } else { Err(unsupported(format_args!("the function {name}"))) }
}

fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

/// In quotes if a statement needs them.
fn quoted(name: &str) -> String {
    let is_keyword = freshet_sql::Ident::new(name.to_uppercase()).to_string().starts_with('`');
    if is_plain(name) && !is_keyword { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// Those of `schema."Name"`.
fn name_parts(written: &str) -> Vec<String> {
    let text = Text::new(written, None);
    (0..text.words.len())
        .filter(|&at| text.kind(at) != Some(WordKind::Symbol))
        .filter_map(|at| text.name_at(at))
        .collect()
}

fn format_type(oid: &Term, modifier: &Term) -> Term {
    let (packed, is_given) = (format!("({} - 4)", modifier.sql), !modifier.is_null());
    let digits = format!("'(' || CAST({packed} / 65536 AS STRING) || ',' || CAST({packed} % 65536 AS STRING) || ')'");
    let name = |ty: PgType| {
        let (name, brackets) = (ty.base.definition().standard_name, if ty.is_array { "[]" } else { "" });
        let with_digits = || format!("('{name}' || CASE WHEN {packed} >= 0 THEN {digits} ELSE '' END || '{brackets}')");
        match ty.base == Base::Numeric && is_given {
            true => Term::new(with_digits(), SqlType::String),
            false => Term::text(format!("{name}{brackets}")),
        }
    };
    look_up(oid, all_types().map(|ty| (ty.oid().into(), name(ty))))
}
