//! Sends statements one by one, with the settings and variables that earlier ones made.

use std::collections::BTreeMap;

use freshet_sql::Statement;
use serde_json::{Value, json};

use crate::output::Output;
use crate::page::Page;
use crate::rows::{self, QueryKind, RowPrinter};
use crate::variables::Variables;
use crate::{Client, Error, Result, csv, reply};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Tabular,
    /// Each of the server's messages on one line.
    Json,
    /// Only the rows of queries. Other replies go to standard error.
    Csv,
}

/// The server remembers nothing between requests, so each one carries the properties and variables.
pub(crate) struct Conversation {
    pub client: Client,
    pub format: Format,
    pub output: Output,
    pub variables: Variables,
    properties: BTreeMap<String, String>,
}

impl Conversation {
    pub fn new(client: Client, format: Format) -> Conversation {
        Conversation {
            client,
            format,
            output: Output::default(),
            variables: Variables::default(),
            properties: BTreeMap::new(),
        }
    }

    /// What does not parse is sent all the same: the server has the last word on what is valid.
    pub fn parse(&self, text: &str) -> Option<Statement> {
        freshet_sql::parse_statement(&self.variables.substitute(text).ok()?).ok()
    }

    pub async fn send(&mut self, text: &str, statement: Option<Statement>) -> Result<()> {
        let request = json!({"ksql": text, "streamsProperties": self.properties, "sessionVariables": self.variables});
        match &statement {
            Some(Statement::Query(query)) if query.emit.is_some() => self.query(&request, QueryKind::Push).await,
            Some(Statement::Query(_)) => self.query(&request, QueryKind::Pull).await,
            Some(Statement::Print(_)) => self.query(&request, QueryKind::Print).await,
            _ => {
                self.execute(&request).await?;
                statement.and_then(|statement| self.remember(statement)).map_or(Ok(()), |change| self.confirm(&change))
            }
        }
    }

    /// Says what the client itself has done, unless the output is for a program.
    pub fn confirm(&mut self, change: &str) -> Result<()> {
        let mut page = Page::default();
        if self.format == Format::Tabular {
            page.line(change);
        }
        self.output.show(&page)
    }

    async fn execute(&mut self, request: &Value) -> Result<()> {
        let replies = self.client.statement(request).await?;
        for reply in replies.as_array().ok_or_else(|| self.client.not_understood())? {
            reply::check(reply)?;
            let mut page = self.output.page();
            match self.format {
                Format::Tabular | Format::Csv => reply::print(&mut page, reply),
                Format::Json => page.line(&reply.to_string()),
            }
            let write = if self.format == Format::Csv { Output::tell } else { Output::show };
            write(&mut self.output, &page)?;
            self.output.warn_of(reply)?;
        }
        Ok(())
    }

    /// Keeps what a statement that the server accepted did to the session, and says what that was.
    fn remember(&mut self, statement: Statement) -> Option<String> {
        match statement {
            Statement::Set { name, value } => {
                self.unset(&name);
                self.properties.insert(name.clone(), value.clone());
                return Some(format!("Set '{name}' to '{}'", freshet_types::secret::shown(&name, &value)));
            }
            Statement::Unset { name } => {
                self.unset(&name);
                return Some(format!("Unset '{name}'"));
            }
            other => self.variables.follow(&other),
        }
        None
    }

    /// Many settings have two names, with and without `ksql.streams.`.
    fn unset(&mut self, name: &str) {
        let short = |name: &str| name.trim_start_matches("ksql.streams.").to_owned();
        self.properties.retain(|known, _| short(known) != short(name));
    }

    async fn query(&mut self, request: &Value, kind: QueryKind) -> Result<()> {
        let mut printer = RowPrinter::new(kind);
        let outcome = self.print_rows(request, kind, &mut printer).await;
        // The rows that came before a failure are shown too.
        let mut page = self.output.page();
        printer.release(&mut page);
        outcome.and(self.output.show(&page))
    }

    async fn print_rows(&mut self, request: &Value, kind: QueryKind, printer: &mut RowPrinter) -> Result<()> {
        let mut reply = self.client.query(request).await?;
        while let Some(lines) = reply.next().await? {
            let mut page = self.output.page();
            let outcome = lines.split(|&byte| byte == b'\n').try_for_each(|line| {
                let message = rows::parse_line(line, kind).map_err(|_| self.client.not_understood())?;
                let Some(message) = message else { return Ok(()) };
                rows::check(&message)?;
                match self.format {
                    // The rows that came before it are shown first.
                    _ if message.get("warnings").is_some() => {
                        printer.release(&mut page);
                        self.output.show(&std::mem::replace(&mut page, self.output.page()))?;
                        self.output.warn_of(&message)?;
                    }
                    Format::Tabular => printer.print(&mut page, &message),
                    Format::Json => page.line(&message.to_string()),
                    Format::Csv => csv::record(&message).into_iter().for_each(|record| page.data(record)),
                }
                Ok::<_, Error>(())
            });
            self.output.show(&page)?;
            outcome?;
        }
        Ok(())
    }
}
