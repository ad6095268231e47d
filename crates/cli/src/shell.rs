//! Runs statements one by one, with the settings and variables that earlier ones made.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use freshet_sql::Statement;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::client::runtime;
use crate::position::Position;
use crate::rows::{self, QueryKind, RowPrinter};
use crate::{Client, Error, Result, escape, reply};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Tabular,
    /// Each of the server's messages on one line.
    Json,
}

pub struct Shell {
    pub(crate) runtime: Runtime,
    pub(crate) session: Session,
}

/// The server remembers nothing between requests, so each one carries the properties and variables.
pub(crate) struct Session {
    pub client: Client,
    format: Format,
    properties: BTreeMap<String, String>,
    variables: BTreeMap<String, String>,
}

impl Shell {
    pub fn new(client: Client, format: Format) -> Result<Shell> {
        let session = Session { client, format, properties: BTreeMap::new(), variables: BTreeMap::new() };
        Ok(Shell { runtime: runtime()?, session })
    }

    /// Prints each reply on standard output. Stops at the first failed statement, or at Ctrl+C.
    pub fn run_script(&mut self, script: &str) -> Result<()> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = tokio::signal::ctrl_c() => {
                    // The terminal has echoed ^C, with no newline.
                    eprintln!("\nQuery terminated");
                    Err(Error::Interrupted)
                }
                outcome = self.session.run_script(script) => outcome,
            }
        })
    }
}

impl Session {
    async fn run_script(&mut self, script: &str) -> Result<()> {
        let (mut position, mut passed) = (Position::default(), 0);
        for span in freshet_sql::split(script) {
            position.advance(&script[passed..span.start]);
            passed = span.start;
            self.run(&position.indent(&script[span.range()])).await.map_err(|error| match error {
                Error::Refused(message) => Error::Refused(match position.renumber(&message) {
                    Some(renumbered) => renumbered,
                    None if position.line > 0 => format!("{message} (in the statement at line {})", position.line + 1),
                    None => message,
                }),
                other => other,
            })?;
        }
        Ok(())
    }

    async fn run(&mut self, text: &str) -> Result<()> {
        let request = json!({"ksql": text, "streamsProperties": self.properties, "sessionVariables": self.variables});
        // What does not parse is sent all the same: the server has the last word on what is valid.
        let substituted = freshet_sql::substitute(text, &self.variables).ok();
        let statement = substituted.and_then(|text| freshet_sql::parse_statement(&text).ok());
        if let Some(Statement::Query(query)) = &statement {
            return self.query(&request, if query.emit.is_some() { QueryKind::Push } else { QueryKind::Pull }).await;
        }
        let replies = self.client.statement(&request).await?;
        let mut out = io::stdout().lock();
        for reply in replies.as_array().ok_or_else(|| self.client.not_understood())? {
            match self.format {
                Format::Tabular => reply::print(&mut out, reply)?,
                Format::Json => print_json(&mut out, reply)?,
            }
            for warning in reply::items(&reply["warnings"]).iter().filter_map(|warning| warning["message"].as_str()) {
                eprintln!("warning: {}", escape::lines(warning));
            }
        }
        if let Some(change) = statement.and_then(|statement| self.remember(statement))
            && self.format == Format::Tabular
        {
            writeln!(out, "{}", escape::line(&change))?;
        }
        Ok(())
    }

    /// Keeps what a statement that the server accepted did to the session, and says what that was.
    fn remember(&mut self, statement: Statement) -> Option<String> {
        match statement {
            Statement::Set { name, value } => {
                self.unset(&name);
                self.properties.insert(name.clone(), value.clone());
                Some(format!("Set '{name}' to '{value}'"))
            }
            Statement::Unset { name } => {
                self.unset(&name);
                Some(format!("Unset '{name}'"))
            }
            Statement::Define { name, value } => {
                self.undefine(&name);
                self.variables.insert(name, value);
                None
            }
            Statement::Undefine { name } => {
                self.undefine(&name);
                None
            }
            _ => None,
        }
    }

    /// Many settings have two names, with and without `ksql.streams.`.
    fn unset(&mut self, name: &str) {
        let short = |name: &str| name.trim_start_matches("ksql.streams.").to_owned();
        self.properties.retain(|known, _| short(known) != short(name));
    }

    fn undefine(&mut self, name: &str) {
        self.variables.retain(|known, _| !known.eq_ignore_ascii_case(name));
    }

    async fn query(&self, request: &Value, kind: QueryKind) -> Result<()> {
        let mut reply = self.client.query(request).await?;
        let (mut printer, mut out) = (RowPrinter::new(kind), BufWriter::new(io::stdout()));
        while let Some(lines) = reply.next().await? {
            for line in lines.split(|&byte| byte == b'\n') {
                let Some(message) = rows::parse_line(line).map_err(|_| self.client.not_understood())? else { continue };
                if let Err(error) = rows::check(&message) {
                    printer.release(&mut out)?;
                    return Err(error);
                }
                match self.format {
                    Format::Tabular => printer.print(&mut out, &message)?,
                    Format::Json => print_json(&mut out, &message)?,
                }
            }
            out.flush()?;
        }
        printer.release(&mut out)?;
        Ok(out.flush()?)
    }
}

fn print_json(out: &mut impl Write, message: &Value) -> io::Result<()> {
    writeln!(out, "{}", escape::line(&message.to_string()))
}
