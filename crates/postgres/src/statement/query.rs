//! A `SELECT` or a `PRINT`, from its text to its rows.

use std::sync::Arc;

use freshet_engine::{Parsed, PreparedQuery};
use freshet_types::{Field, SqlType};
use parking_lot::Mutex;

use super::Context;
use super::parameters::Parameter;
use super::template::{Argument, Template};
use crate::catalog::CatalogQuery;
use crate::columns::Columns;
use crate::error::{Error, Result, code};
use crate::rows::{Packer, Rows};

/// Each costs a plan.
const MAX_TRIES: usize = 64;

pub(crate) enum Query {
    Own(Template, LastColumns),
    OnCatalog(CatalogQuery),
}

/// The columns of the last plan, and how they are shown. Pulls by key share one plan.
#[derive(Default)]
pub(crate) struct LastColumns(Mutex<Option<Shown>>);

type Shown = (Arc<[Field]>, Arc<Columns>);

impl Query {
    pub fn own(template: Template) -> Query {
        Query::Own(template, LastColumns::default())
    }

    /// Never blocks. `None` unless it is a pull by one key that the engine has a plan for.
    pub fn look_up(&self, arguments: &[Argument], context: &Context) -> Result<Option<Rows>> {
        let Query::Own(template, last) = self else { return Ok(None) };
        let (sql, engine) = (context.render(template, arguments)?, context.gate.engine());
        let Some(query) = engine.prepare_key_pull(&sql, &context.session) else { return Ok(None) };
        context.session.caller.must_read(query.topics(), engine.settings())?;
        let (columns, mut packer) = (last.of(&query)?, Packer::new(false));
        query.look_up(&mut packer);
        Ok(Some(packer.into_rows(columns)))
    }

    /// Blocks until the query runs.
    pub fn open(&self, arguments: &[Argument], context: &Context) -> Result<Rows> {
        let (query, columns) = self.plan(arguments, context)?;
        let packer = Packer::new(query.follows_table());
        packer.follow(columns, |packer| Ok(context.gate.start(query, packer, context.visitor.clone())?))
    }

    /// Blocks.
    pub fn columns(&self, parameters: &[Parameter], context: &Context) -> Result<Arc<Columns>> {
        Ok(self.plan(&Vec::from_iter(parameters.iter().map(Parameter::sample)), context)?.1)
    }

    /// Blocks. Looks for types of the guessed parameters with which the query can be planned: it changes the one nearest
    /// to the planner's error until that error moves.
    pub fn settle(&self, parameters: &mut [Parameter], context: &Context) {
        let Query::Own(template, _) = self else { return };
        let fault = |tried: &[Parameter]| self.columns(tried, context).err().map(|error| error.position);
        let (mut best, mut tries_left) = (parameters.to_vec(), MAX_TRIES);
        let mut error = fault(&best);
        while let Some(position) = error {
            let open = template.parameters_from(position).into_iter().filter(|&index| best[index].is_guess);
            let candidates = [SqlType::BigInt, SqlType::Int, SqlType::Timestamp, SqlType::Boolean];
            let changes = open.flat_map(|index| candidates.clone().map(|ty| (index, ty)));
            let better = changes.take(tries_left).find_map(|(index, ty)| {
                let mut tried = best.clone();
                (tried[index], tries_left) = (Parameter { is_guess: false, ..Parameter::guess(ty) }, tries_left - 1);
                Some((fault(&tried), tried)).filter(|(new, _)| *new != error)
            });
            let Some(better) = better else { return };
            (error, best) = better;
        }
        parameters.clone_from_slice(&best);
    }

    fn plan(&self, arguments: &[Argument], context: &Context) -> Result<(PreparedQuery, Arc<Columns>)> {
        let (template, last) = match self {
            Query::Own(template, last) => (template, last),
            Query::OnCatalog(query) => {
                let (query, names) = query.plan(arguments, context)?;
                let columns =
                    names.into_iter().zip(&*query.columns).map(|(name, field)| Field::new(name, field.ty.clone()));
                let columns = Arc::new(Columns(columns.collect()));
                return Ok((query, columns));
            }
        };
        let sql = context.render(template, arguments)?;
        let query = context.gate.engine().prepare_query(&sql, &context.session).map_err(|error| {
            let parses = Parsed::only(&sql, &context.session).is_ok();
            template.place(if parses { error.into() } else { Error::new(code::SYNTAX, error) }, &sql, arguments)
        })?;
        last.of(&query).map(|columns| (query, columns))
    }
}

impl LastColumns {
    fn of(&self, query: &PreparedQuery) -> Result<Arc<Columns>> {
        let mut last = self.0.lock();
        if let Some((_, columns)) = last.as_ref().filter(|(planned, _)| Arc::ptr_eq(planned, &query.columns)) {
            return Ok(columns.clone());
        }
        let columns = Arc::new(Columns::of(&query.columns, query.follows_table())?);
        *last = Some((query.columns.clone(), columns.clone()));
        Ok(columns)
    }
}
