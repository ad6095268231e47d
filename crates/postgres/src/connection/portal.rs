//! A statement with its values, and how each kind of statement runs.

use std::sync::Arc;

use freshet_types::Value;
use pgwire::messages::copy::{CopyDone, CopyOutResponse};
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};

use super::Connection;
use super::delivery::Form;
use crate::columns::Columns;
use crate::error::{Error, Result, code, warning};
use crate::rows::{Packer, Rows};
use crate::statement::{Argument, Command, Control, Kind, Statement};
use crate::{copy, replies};

pub(super) struct Portal {
    statement: Arc<Statement>,
    arguments: Arc<[Argument]>,
    pub formats: Vec<i16>,
    /// The columns by which the client will read its rows, if it was told them before it bound the statement.
    pub described: Option<Arc<Columns>>,
    pub outlives_transaction: bool,
    pub size: usize,
    /// Those that are still to be sent.
    pub rows: Option<Rows>,
    has_run: bool,
}

impl Portal {
    pub fn new(statement: Arc<Statement>, arguments: Vec<Argument>, formats: Vec<i16>) -> Portal {
        let (size, arguments) = (statement.size + 2 * formats.len(), arguments.into());
        Portal {
            statement,
            arguments,
            formats,
            described: None,
            outlives_transaction: false,
            size,
            rows: None,
            has_run: false,
        }
    }
}

impl Connection {
    pub(super) fn take_portal(&mut self, name: &str) -> Result<Portal> {
        self.portals.remove(name).ok_or_else(|| unknown_cursor(name))
    }

    pub(super) fn put_back(&mut self, name: String, portal: Portal) {
        let size = portal.size;
        self.portals.put_back(name, portal, size);
    }

    pub(super) fn check_is_new_portal(&mut self, name: &str) -> Result<()> {
        match !name.is_empty() && self.portals.get(name).is_some() {
            true => Err(Error::new(code::DUPLICATE_CURSOR, format!("the cursor \"{name}\" exists already"))),
            false => Ok(()),
        }
    }

    /// `None` if it gives no rows. A query is started, since only its plan knows.
    pub(super) async fn columns_of(&mut self, portal: &mut Portal) -> Result<Option<Arc<Columns>>> {
        if portal.rows.is_none() && matches!(portal.statement.kind, Kind::Query(_)) {
            portal.rows = Some(self.open(portal).await?);
        }
        match &portal.rows {
            Some(rows) => Ok(Some(rows.columns.clone())),
            None => self.fixed_columns(&portal.statement),
        }
    }

    /// Of a statement that is not a query.
    pub(super) fn fixed_columns(&mut self, statement: &Statement) -> Result<Option<Arc<Columns>>> {
        Ok(match &statement.kind {
            Kind::Command(command) => command.table.map(|table| Arc::new(table.columns())),
            Kind::Control(Control::Show(name)) => Some(Arc::new(Columns::of_text([name.as_str()]))),
            Kind::Control(Control::Fetch { cursor, .. }) => {
                let rows = self.portals.get(cursor).and_then(|portal| portal.rows.as_ref());
                Some(rows.ok_or_else(|| unknown_cursor(cursor))?.columns.clone())
            }
            _ => None,
        })
    }

    /// Sends `limit` rows at most, and then says whether the portal has ended.
    pub(super) async fn run(&mut self, portal: &mut Portal, limit: Option<u64>) -> Result<()> {
        let statement = portal.statement.clone();
        if portal.rows.is_none() {
            if std::mem::replace(&mut portal.has_run, true) {
                return Err(Error::new(code::NOT_READY, "this portal has run already"));
            }
            let tag = match &statement.kind {
                Kind::Empty => {
                    self.wire.send(EmptyQueryResponse::new());
                    return Ok(());
                }
                Kind::Query(_) => {
                    portal.rows = Some(self.open(portal).await?);
                    String::new()
                }
                Kind::Control(control) => self.control(control, portal).await?,
                Kind::Command(command) => self.command(command, portal).await?,
                Kind::Declare { cursor, outlives_transaction, .. } => {
                    self.declare(cursor, *outlives_transaction, portal).await?
                }
                Kind::CopyOut(_, options) => self.copy_out(portal, options).await?,
                Kind::CopyIn(target, options) => self.copy_in(target, options).await?,
            };
            if portal.rows.is_none() {
                self.wire.send(CommandComplete::new(tag));
            }
        }
        let Some(rows) = &mut portal.rows else { return Ok(()) };
        match (self.deliver(rows, limit, Form::DataRows(&portal.formats)).await?, &statement.kind) {
            (count, _) if Some(count) == limit => self.wire.send(PortalSuspended::new()),
            (_, Kind::Command(_) | Kind::Control(_)) => self.wire.send(CommandComplete::new("SHOW".to_owned())),
            (count, _) => self.wire.send(CommandComplete::new(format!("SELECT {count}"))),
        }
        Ok(())
    }

    async fn open(&mut self, portal: &Portal) -> Result<Rows> {
        let query = portal.statement.query().expect("it is called for a statement with a query");
        let rows = match query.look_up(&portal.arguments, &self.context)? {
            Some(rows) => rows,
            None => {
                let (statement, arguments) = (portal.statement.clone(), portal.arguments.clone());
                let open = move |context| statement.query().expect("as above").open(&arguments, &context);
                self.context.blocking(open).await?
            }
        };
        match &portal.described {
            // Drivers know these words, and prepare the statement again.
            Some(told) if !Arc::ptr_eq(told, &rows.columns) && !told.are_like(&rows.columns) => {
                Err(Error::unsupported("cached plan must not change result type"))
            }
            _ => Ok(rows),
        }
    }

    async fn command(&mut self, command: &Command, portal: &mut Portal) -> Result<String> {
        if command.writes {
            self.check_may_write()?;
        }
        let (statement, arguments) = (portal.statement.clone(), portal.arguments.clone());
        let running = self.context.blocking(move |mut context| {
            let Kind::Command(command) = &statement.kind else { unreachable!("it is the same statement") };
            Ok((command.run(&arguments, &mut context)?, context.session))
        });
        let executed;
        (executed, self.context.session) = running.await?;
        self.transaction.iter_mut().filter(|_| command.writes).for_each(|transaction| transaction.note_write());
        let mut packer = Packer::new(false);
        for one in executed {
            let (message, warned) = replies::remarks(&one.reply);
            message.filter(|_| command.table.is_none()).inspect(|message| self.notify(message));
            warned.inspect(|text| self.wire.send(warning(text)));
            for row in command.table.map(|table| table.rows(one)).unwrap_or_default() {
                packer.add(&Vec::from_iter(row.iter().map(|cell| cell.as_deref().map_or(Value::Null, Value::String))));
            }
        }
        portal.rows = command.table.map(|table| packer.into_rows(Arc::new(table.columns())));
        Ok(command.tag.clone())
    }

    async fn declare(&mut self, name: &str, outlives_transaction: bool, portal: &Portal) -> Result<String> {
        if self.transaction.is_none() && !outlives_transaction {
            return Err(
                Error::new(code::NO_TRANSACTION, "a cursor needs a transaction").hint("send BEGIN, or say WITH HOLD")
            );
        }
        self.check_is_new_portal(name)?;
        let rows = Some(self.open(portal).await?);
        let cursor =
            Portal { rows, outlives_transaction, ..Portal::new(portal.statement.clone(), Vec::new(), Vec::new()) };
        self.portals.add(name.to_owned(), cursor, portal.size)?;
        Ok("DECLARE CURSOR".to_owned())
    }

    async fn copy_out(&mut self, portal: &Portal, options: &copy::Options) -> Result<String> {
        let mut rows = self.open(portal).await?;
        let width = rows.columns.0.len();
        self.wire.send(CopyOutResponse::new(0, width as i16, vec![0; width]));
        if options.has_header {
            let (names, mut line) = (rows.columns.0.iter().map(|field| Value::String(&field.name)), Vec::new());
            options.write_line(&Vec::from_iter(names), &rows.columns.0, &mut line);
            self.wire.send_body(b'd', &line);
        }
        let count = self.deliver(&mut rows, None, Form::Lines(options)).await?;
        self.wire.send(CopyDone::new());
        Ok(format!("COPY {count}"))
    }
}

pub(super) fn unknown_cursor(name: &str) -> Error {
    Error::new(code::UNKNOWN_CURSOR, format!("there is no cursor or portal \"{name}\""))
}
