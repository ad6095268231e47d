//! A client's statement, read once and run any number of times.

mod command;
mod context;
mod control;
mod names;
mod parameters;
mod query;
mod template;
mod text;

use freshet_plan::Catalog;

pub(crate) use self::command::Command;
pub(crate) use self::context::Context;
pub(crate) use self::control::Control;
pub(crate) use self::names::{Names, SCHEMA, is_relation};
pub(crate) use self::parameters::Parameter;
pub(crate) use self::query::Query;
pub(crate) use self::template::Argument;
use self::template::Template;
pub(crate) use self::text::Text;
use crate::catalog::CatalogQuery;
use crate::copy::{self, Copy};
use crate::error::{Error, Result};

pub(crate) struct Statement {
    pub kind: Kind,
    pub parameters: Vec<Parameter>,
    /// About what it holds in memory.
    pub size: usize,
}

pub(crate) enum Kind {
    Empty,
    Control(Control),
    Command(Command),
    Query(Query),
    Declare { cursor: String, outlives_transaction: bool, query: Query },
    CopyOut(Query, copy::Options),
    CopyIn(copy::Target, copy::Options),
}

impl Statement {
    /// `before` counts the characters that the client sent before it. `declared` are its parameters' types, as numbers.
    pub fn read(written: &str, before: usize, declared: &[u32], context: &Context) -> Result<Statement> {
        context.session.screen_query(written, context.gate.engine().settings())?;
        let (mut text, mut parameters) = (Text::new(written, Some(before)), Vec::new());
        let kind = if text.words.is_empty() {
            Kind::Empty
        } else if let Some(control) = Control::read(&mut text)? {
            Kind::Control(control)
        } else {
            Reader { context, declared, parameters: &mut parameters }.read(text)?
        };
        Ok(Statement { size: written.len() + parameters.len() * size_of::<Parameter>(), kind, parameters })
    }

    pub fn query(&self) -> Option<&Query> {
        self.kind.query()
    }

    /// Whether [`Statement::settle`] has anything to do.
    pub fn has_guesses(&self) -> bool {
        self.query().is_some() && self.parameters.iter().any(|parameter| parameter.is_guess)
    }

    /// See [`Query::settle`].
    pub fn settle(mut self, context: &Context) -> Statement {
        self.kind.query().inspect(|query| query.settle(&mut self.parameters, context));
        self
    }
}

impl Kind {
    fn query(&self) -> Option<&Query> {
        match self {
            Kind::Query(query) | Kind::Declare { query, .. } | Kind::CopyOut(query, _) => Some(query),
            _ => None,
        }
    }
}

struct Reader<'r> {
    context: &'r Context,
    declared: &'r [u32],
    parameters: &'r mut Vec<Parameter>,
}

impl Reader<'_> {
    fn read(&mut self, mut text: Text) -> Result<Kind> {
        if is_query(&text) {
            return self.query(&text).map(Kind::Query);
        }
        if text.eat("DECLARE") {
            return self.declare(text);
        }
        let catalog = self.context.gate.engine().catalog();
        let names = Names::new(&text, &catalog);
        if text.is(0, "COPY") {
            return match Copy::read(text.clone(), &names)? {
                (Copy::Query(query), options) => Ok(Kind::CopyOut(self.query(&query)?, options)),
                (Copy::Source(select), options) => Ok(Kind::CopyOut(self.query(&Text::new(&select, None))?, options)),
                (Copy::Into(target), options) => Ok(Kind::CopyIn(target, options)),
            };
        }
        let template = self.template(&text, &names)?;
        Command::new(&text, &names, template, self.parameters, self.context).map(Kind::Command)
    }

    fn declare(&mut self, mut text: Text) -> Result<Kind> {
        let cursor = text.name()?;
        while text.eat_any(&["ASENSITIVE", "INSENSITIVE", "NO SCROLL"]) {}
        if text.is_any(text.at, &["SCROLL", "BINARY"]) {
            return Err(text.error_at(text.at, Error::unsupported("a cursor cannot be SCROLL or BINARY")));
        }
        text.expect("CURSOR")?;
        let outlives_transaction = !text.eat("WITHOUT HOLD") && text.eat("WITH HOLD");
        text.expect("FOR")?;
        Ok(Kind::Declare { cursor, outlives_transaction, query: self.query(&text.part(text.words.len()))? })
    }

    fn query(&mut self, text: &Text) -> Result<Query> {
        if !is_query(text) {
            return Err(text.expected("a query"));
        }
        let catalog = self.context.gate.engine().catalog();
        let names = Names::new(text, &catalog);
        let Some(query) = CatalogQuery::of(text, &names, &catalog)? else {
            return self.template(text, &names).map(Query::own);
        };
        (*self.parameters, _) = parameters::find(text, &Names::new(text, &Catalog::default()), self.declared)?;
        Ok(Query::OnCatalog(query))
    }

    fn template(&mut self, text: &Text, names: &Names) -> Result<Template> {
        let mut edits;
        (*self.parameters, edits) = parameters::find(text, names, self.declared)?;
        edits.extend(names.edits(is_query(text)));
        Ok(Template::new(text, edits))
    }
}

fn is_query(text: &Text) -> bool {
    text.is_any(0, &["SELECT", "WITH", "PRINT", "VALUES", "("])
}
