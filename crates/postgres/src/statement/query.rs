//! A `SELECT` or a `PRINT`, from its text to its rows.

use std::sync::Arc;

use freshet_engine::{Parsed, PreparedQuery};
use freshet_types::{Field, SqlType};
use parking_lot::Mutex;

use super::Context;
use super::parameters::Parameter;
use super::template::{Argument, Template};
use crate::columns::Columns;
use crate::error::{Error, Result, code};
use crate::rows::{Packer, Rows};

/// Each costs a plan.
const MAX_TRIES: usize = 64;

pub(crate) struct Query {
    template: Template,
    /// The columns of the last plan, and how they are shown. Pulls by key share one plan.
    shown: Mutex<Option<(Arc<[Field]>, Arc<Columns>)>>,
}

impl Query {
    pub fn new(template: Template) -> Query {
        Query { template, shown: Mutex::default() }
    }

    /// Never blocks. `None` unless it is a pull by one key that the engine has a plan for.
    pub fn look_up(&self, arguments: &[Argument], context: &Context) -> Result<Option<Rows>> {
        let (sql, engine) = (context.render(&self.template, arguments)?, context.gate.engine());
        let Some(query) = engine.prepare_key_pull(&sql, &context.session) else { return Ok(None) };
        context.session.caller.must_read(query.topics(), engine.settings())?;
        let (columns, mut packer) = (self.columns_of(&query)?, Packer::new(false));
        query.look_up(&mut packer);
        Ok(Some(packer.into_rows(columns)))
    }

    /// Blocks until the query runs.
    pub fn open(&self, arguments: &[Argument], context: &Context) -> Result<Rows> {
        let query = self.plan(arguments, context)?;
        let (columns, packer) = (self.columns_of(&query)?, Packer::new(query.follows_table()));
        packer.follow(columns, |packer| Ok(context.gate.start(query, packer, context.visitor.clone())?))
    }

    /// Blocks.
    pub fn columns(&self, parameters: &[Parameter], context: &Context) -> Result<Arc<Columns>> {
        self.columns_of(&self.plan(&Vec::from_iter(parameters.iter().map(Parameter::sample)), context)?)
    }

    /// Blocks. Looks for types of the guessed parameters with which the query can be planned: it changes the one nearest
    /// to the planner's error until that error moves.
    pub fn settle(&self, parameters: &mut [Parameter], context: &Context) {
        let fault = |tried: &[Parameter]| self.columns(tried, context).err().map(|error| error.position);
        let (mut best, mut tries_left) = (parameters.to_vec(), MAX_TRIES);
        let mut error = fault(&best);
        while let Some(position) = error {
            let open = self.template.parameters_from(position).into_iter().filter(|&index| best[index].is_guess);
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

    fn plan(&self, arguments: &[Argument], context: &Context) -> Result<PreparedQuery> {
        let sql = context.render(&self.template, arguments)?;
        context.gate.engine().prepare_query(&sql, &context.session).map_err(|error| {
            let parses = Parsed::only(&sql, &context.session).is_ok();
            self.template.place(if parses { error.into() } else { Error::new(code::SYNTAX, error) }, &sql, arguments)
        })
    }

    fn columns_of(&self, query: &PreparedQuery) -> Result<Arc<Columns>> {
        let mut shown = self.shown.lock();
        if let Some((_, columns)) = shown.as_ref().filter(|(planned, _)| Arc::ptr_eq(planned, &query.columns)) {
            return Ok(columns.clone());
        }
        let columns = Arc::new(Columns::of(&query.columns, query.follows_table())?);
        *shown = Some((query.columns.clone(), columns.clone()));
        Ok(columns)
    }
}
