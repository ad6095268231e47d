//! Carries out the statements that concern only the connection.

use std::sync::Arc;

use freshet_session::Session;
use freshet_types::Value;

use super::delivery::Form;
use super::portal::unknown_cursor;
use super::{Connection, Portal};
use crate::columns::Columns;
use crate::error::{Error, Result, code, notice};
use crate::rows::Packer;
use crate::settings::{Scope, set_property};
use crate::statement::Control;
use crate::transaction::Transaction;

impl Connection {
    /// Returns the statement's tag. `SHOW` leaves its row in `portal`.
    pub(super) async fn control(&mut self, control: &Control, portal: &mut Portal) -> Result<String> {
        let tag = match control {
            Control::Begin { is_read_only } => {
                self.transaction.get_or_insert_default().is_read_only = *is_read_only;
                "BEGIN"
            }
            Control::SetTransaction { is_read_only } => {
                self.transaction.iter_mut().for_each(|open| open.is_read_only = is_read_only.or(open.is_read_only));
                "SET"
            }
            Control::Commit => {
                self.end_transaction();
                "COMMIT"
            }
            Control::Rollback => self.end_transaction().unwrap_or_default().roll_back().map(|()| "ROLLBACK")?,
            Control::Savepoint(name) => self.open_transaction()?.save(name).map(|()| "SAVEPOINT")?,
            Control::Release(name) => self.open_transaction()?.release(name).map(|()| "RELEASE")?,
            Control::RollbackTo(name) => self.open_transaction()?.roll_back_to(name).map(|()| "ROLLBACK")?,
            Control::Set { name, value, scope } => self.set(name, value.as_deref(), *scope).map(|()| "SET")?,
            Control::ResetAll => {
                self.reset();
                "RESET"
            }
            Control::DiscardAll => {
                self.reset();
                self.portals.retain(|_| false);
                self.statements.retain(|_| false);
                "DISCARD ALL"
            }
            Control::Show(name) => {
                let mut packer = Packer::new(false);
                packer.add(&[Value::String(self.context.settings.get(name)?)]);
                portal.rows = Some(packer.into_rows(Arc::new(Columns::of_text([name.as_str()]))));
                "SHOW"
            }
            Control::Fetch { cursor, count } => return self.fetch(cursor, *count, &portal.formats).await,
            Control::Close(Some(name)) => {
                self.portals.remove(name);
                "CLOSE CURSOR"
            }
            Control::Close(None) => {
                self.portals.retain(|_| false);
                "CLOSE CURSOR ALL"
            }
            Control::Deallocate(Some(name)) => {
                self.prepared(name)?;
                self.statements.remove(name);
                "DEALLOCATE"
            }
            Control::Deallocate(None) => {
                self.statements.retain(|_| false);
                "DEALLOCATE ALL"
            }
        };
        Ok(tag.to_owned())
    }

    pub(super) fn check_may_write(&self) -> Result<()> {
        let is_read_only = self.transaction.as_ref().and_then(|open| open.is_read_only);
        match is_read_only.unwrap_or_else(|| self.context.settings.is_read_only()) {
            true => Err(Error::new(code::READ_ONLY_TRANSACTION, "a read-only transaction cannot write")),
            false => Ok(()),
        }
    }

    pub(super) fn notify(&mut self, message: &str) {
        if self.context.settings.wants_notices() {
            self.wire.send(notice(message));
        }
    }

    fn open_transaction(&mut self) -> Result<&mut Transaction> {
        self.transaction.as_mut().ok_or_else(|| Error::new(code::NO_TRANSACTION, "a savepoint needs a transaction"))
    }

    fn set(&mut self, name: &str, value: Option<&str>, scope: Scope) -> Result<()> {
        if !name.contains('.') {
            if !self.context.settings.set(name, value, scope)? {
                self.notify(&format!("SET {name} has no effect in Freshet"));
            }
            return Ok(());
        }
        if scope == Scope::Transaction {
            return Err(Error::unsupported("a setting of Freshet's lasts for the connection: leave out LOCAL"));
        }
        let mut session = self.context.session.clone();
        set_property(name, value, &mut session, self.context.gate.engine().settings())?;
        self.context.keep(session)
    }

    /// To what the client asked for when it connected.
    fn reset(&mut self) {
        let (settings, properties) = self.at_startup.clone();
        self.context.settings = settings;
        self.context.session = Session { properties, ..Session::of(self.context.session.caller.clone()) };
    }

    /// A cursor whose `FETCH` fails is gone, since a driver drops the rows that came before the error.
    async fn fetch(&mut self, name: &str, count: Option<u64>, formats: &[i16]) -> Result<String> {
        let mut cursor = self.take_portal(name)?;
        let sent = match &mut cursor.rows {
            Some(rows) => self.deliver(rows, count, Form::DataRows(formats)).await?,
            None => return Err(unknown_cursor(name)),
        };
        self.put_back(name.to_owned(), cursor);
        Ok(format!("FETCH {sent}"))
    }
}
