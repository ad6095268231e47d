//! Queries on `pg_catalog` and `information_schema`. Tools write them in Postgres's SQL, so `sqlparser` reads them, and
//! they are rewritten into Freshet's. The engine then runs them on tables that are made from its own catalog.

mod expression;
mod from;
mod functions;
mod rewriter;
mod select;
mod snapshot;
mod tables;
mod term;

use std::sync::Arc;

use freshet_engine::{PreparedQuery, SuppliedTable};
use freshet_plan::Catalog;
use sqlparser::ast::{Query, Statement};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;

use self::functions::ABOUT_THE_SERVER;
use self::rewriter::Rewriter;
use self::snapshot::Snapshot;
use self::tables::pg_catalog_oid;
use crate::error::{Error, Result, code};
use crate::statement::{Argument, Context, Names, Text};

/// Dropping a tree recurses, and a chain of operators is as deep as it is long.
const MAX_WORDS: usize = 10_000;
/// The parser may try what is in parentheses in two ways, at each level.
const MAX_PARENTHESES: i32 = 16;

pub(crate) struct CatalogQuery(String);

impl CatalogQuery {
    /// `None` if `text` reads a stream or a table, or asks nothing about the server.
    pub fn of(text: &Text, names: &Names, catalog: &Catalog) -> Result<Option<CatalogQuery>> {
        let is_about_server = |at: usize| {
            let Some(name) = text.name_at(at) else { return false };
            match name.as_str() {
                "pg_catalog" | "information_schema" => text.is(at + 1, "."),
                _ if catalog.find_function(&name.to_uppercase()).is_some() => false,
                "version" | "format_type" | "quote_ident" => text.is(at + 1, "("),
                name if name.starts_with("pg_") && text.is(at + 1, "(") => true,
                "regclass" | "regtype" | "regnamespace" => text.is_any(at.wrapping_sub(1), &[":", "AS"]),
                name => ABOUT_THE_SERVER.contains(&name) || pg_catalog_oid(name).is_some(),
            }
        };
        let reads_source = |at: usize| {
            let name = at + if text.is(at + 1, "CHANGES") && text.is(at + 2, "(") { 3 } else { 1 };
            text.is_any(at, &["FROM", "JOIN"]) && names.relation_at(name).is_some()
        };
        let mut positions = 0..text.words.len();
        if text.is(0, "PRINT") || positions.clone().any(reads_source) || !positions.any(is_about_server) {
            return Ok(None);
        }
        let depths = text.words.iter().scan(0, |depth, word| {
            *depth += i32::from(word.is("(")) - i32::from(word.is(")"));
            Some(*depth)
        });
        if text.words.len() > MAX_WORDS || depths.max() > Some(MAX_PARENTHESES) {
            return Err(rewriter::too_complex());
        }
        Ok(Some(CatalogQuery(text.written.to_owned())))
    }

    /// Blocks. Also gives the columns' names, which the engine is not told.
    pub fn plan(&self, arguments: &[Argument], context: &Context) -> Result<(PreparedQuery, Vec<String>)> {
        let (engine, catalog) = (context.gate.engine(), context.gate.engine().catalog());
        let snapshot = Snapshot::new(&catalog, context);
        let mut rewriter = Rewriter::new(&snapshot, arguments, engine.settings().limits.statement_bytes);
        let rewritten = rewriter.query(&*self.parse()?)?;
        let supplied = |name: &str| rewriter.tables.get(name).map(|table| Arc::<SuppliedTable>::new(table.into()));
        let planned = engine.prepare_query_over(&rewritten.sql, &context.session, &supplied).map_err(|error| {
            tracing::debug!("a query on the catalog was refused as {}", rewritten.sql);
            Error::from(error).placed(&rewritten.sql, |_| None)
        });
        Ok((planned?, rewritten.columns.into_iter().map(|(name, _)| name).collect()))
    }

    fn parse(&self) -> Result<Box<Query>> {
        let parsed =
            Parser::parse_sql(&PostgreSqlDialect {}, &self.0).map_err(|error| Error::new(code::SYNTAX, error))?;
        match <[Statement; 1]>::try_from(parsed) {
            Ok([Statement::Query(query)]) => Ok(query),
            _ => Err(Error::new(code::SYNTAX, "expected one query")),
        }
    }
}
