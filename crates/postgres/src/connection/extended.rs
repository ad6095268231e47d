//! The extended protocol: a statement is parsed, bound to values as a portal, described and executed.

use std::sync::Arc;

use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete, TARGET_TYPE_BYTE_PORTAL,
    TARGET_TYPE_BYTE_STATEMENT,
};

use super::{Connection, Portal};
use crate::columns::Columns;
use crate::error::{Error, Result, code};
use crate::statement::{Kind, Statement};
use crate::types::Format;

pub(super) struct Prepared {
    statement: Arc<Statement>,
    /// The columns of its query, as the client was told them. It will read rows by these.
    described: Option<Arc<Columns>>,
}

impl Connection {
    pub(super) async fn parse(&mut self, Parse { name, query, type_oids, .. }: Parse) -> Result<()> {
        let name = name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove(&name);
        } else if self.statements.get(&name).is_some() {
            return Err(Error::new(code::DUPLICATE_STATEMENT, format!("the prepared statement {name} exists already")));
        }
        let span = match freshet_sql::split(&query)[..] {
            [] => freshet_sql::Span::default(),
            [only] => only,
            _ => return Err(Error::new(code::SYNTAX, "a prepared statement cannot be several statements")),
        };
        let statement = self.read(&query[span.range()], query[..span.start].chars().count(), type_oids).await?;
        let size = statement.size;
        self.statements.add(name, Prepared { statement, described: None }, size)?;
        self.wire.send(ParseComplete::new());
        Ok(())
    }

    pub(super) fn bind(&mut self, bind: Bind) -> Result<()> {
        let Prepared { statement, described } = self.prepared(bind.statement_name.as_deref().unwrap_or_default())?;
        let (wanted, given) = (statement.parameters.len(), bind.parameters.len());
        if wanted != given {
            return Err(Error::violation(format!(
                "the statement has {wanted} parameters, and {given} values were sent"
            )));
        }
        check_formats(&bind.parameter_format_codes, given)?;
        let read = (0..given).map(|index| {
            let format = Format::at(&bind.parameter_format_codes, index);
            statement.parameters[index].read(index + 1, bind.parameters[index].as_deref(), format)
        });
        let mut portal = Portal::new(statement.clone(), read.collect::<Result<_>>()?, bind.result_column_format_codes);
        portal.described = described.clone();
        portal.size += bind.parameters.iter().flatten().map(|bytes| bytes.len()).sum::<usize>();
        let (name, size) = (bind.portal_name.unwrap_or_default(), portal.size);
        self.check_is_new_portal(&name)?;
        self.portals.add(name, portal, size)?;
        self.wire.send(BindComplete::new());
        Ok(())
    }

    pub(super) async fn describe(&mut self, Describe { target_type, name, .. }: Describe) -> Result<()> {
        let name = name.unwrap_or_default();
        let description = match target_type {
            TARGET_TYPE_BYTE_STATEMENT => self.describe_statement(&name).await?.map(|columns| columns.description(&[])),
            TARGET_TYPE_BYTE_PORTAL => {
                let mut portal = self.take_portal(&name)?;
                let description =
                    self.columns_of(&mut portal).await?.map(|columns| columns.description(&portal.formats));
                self.put_back(name, portal);
                description
            }
            _ => return Err(Error::violation("Describe names neither a statement nor a portal")),
        };
        match description {
            Some(description) => self.wire.send(description),
            None => self.wire.send(NoData::new()),
        }
        Ok(())
    }

    async fn describe_statement(&mut self, name: &str) -> Result<Option<Arc<Columns>>> {
        let statement = self.prepared(name)?.statement.clone();
        let types = statement.parameters.iter().map(|parameter| parameter.sent.oid()).collect();
        let columns = if matches!(statement.kind, Kind::Query(_)) {
            let planned = self.context.blocking(move |context| {
                statement.query().map(|query| query.columns(&statement.parameters, &context)).transpose()
            });
            let columns = planned.await?;
            self.prepared(name)?.described = columns.clone();
            columns
        } else {
            self.fixed_columns(&statement)?
        };
        self.wire.send(ParameterDescription::new(types));
        Ok(columns)
    }

    /// A portal that fails is gone.
    pub(super) async fn execute(&mut self, Execute { name, max_rows, .. }: Execute) -> Result<()> {
        let name = name.unwrap_or_default();
        let mut portal = self.take_portal(&name)?;
        self.check_login()?;
        self.run(&mut portal, u64::try_from(max_rows).ok().filter(|&count| count > 0)).await?;
        self.put_back(name, portal);
        Ok(())
    }

    pub(super) fn close(&mut self, Close { target_type, name, .. }: Close) -> Result<()> {
        match target_type {
            TARGET_TYPE_BYTE_STATEMENT => drop(self.statements.remove(&name.unwrap_or_default())),
            TARGET_TYPE_BYTE_PORTAL => drop(self.portals.remove(&name.unwrap_or_default())),
            _ => return Err(Error::violation("Close names neither a statement nor a portal")),
        }
        self.wire.send(CloseComplete::new());
        Ok(())
    }

    pub(super) fn prepared(&mut self, name: &str) -> Result<&mut Prepared> {
        let unknown = || Error::new(code::UNKNOWN_STATEMENT, format!("there is no prepared statement \"{name}\""));
        self.statements.get(name).ok_or_else(unknown)
    }
}

pub(super) fn check_formats(codes: &[i16], count: usize) -> Result<()> {
    match (codes.len() <= 1 || codes.len() == count) && codes.iter().all(|code| matches!(code, 0 | 1)) {
        true => Ok(()),
        false => Err(Error::violation(format!("give one format, 0 or 1, or one for each of the {count} values"))),
    }
}
