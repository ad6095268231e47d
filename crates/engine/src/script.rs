//! A request's statements: all are checked before the first is carried out.

use std::borrow::Cow;
use std::collections::BTreeMap;

use freshet_plan::Catalog;
use freshet_sql::{FunctionBody, QueryTarget, Span, Statement};

use crate::command_state::command_id;
use crate::error::Refusal;
use crate::rehearsal::Rehearsal;
use crate::schemas::DraftRegistry;
use crate::{CommandStatus, Engine, Error, ErrorKind, Reply, Result, Settings, functions};

/// What a client has `SET` and `DEFINE`d.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Session {
    pub properties: BTreeMap<String, String>,
    pub variables: BTreeMap<String, String>,
}

impl Session {
    /// True if the statement concerns only the session.
    pub(crate) fn change(&mut self, statement: &Statement, settings: &Settings) -> Result<bool> {
        match statement {
            Statement::Set { name, value } => {
                settings.for_request(&BTreeMap::from([(name.clone(), value.clone())]))?;
                self.unset(name);
                self.properties.insert(name.clone(), value.clone());
            }
            Statement::Unset { name } => self.unset(name),
            _ => return Ok(freshet_sql::follow_definition(statement, &mut self.variables)),
        }
        Ok(true)
    }

    fn unset(&mut self, name: &str) {
        self.properties.retain(|known, _| !Settings::are_one(known, name));
    }
}

pub struct Executed {
    /// With its variables replaced, and its secrets masked.
    pub statement: String,
    pub reply: Reply,
}

pub struct ScriptFailure {
    pub error: Error,
    /// The one that failed.
    pub statement: String,
    /// Those that were carried out before it. Usually none, since most faults are found beforehand.
    pub completed: Vec<Executed>,
}

/// One statement of a script.
pub(crate) struct Parsed<'s> {
    script: &'s str,
    span: Span,
    pub text: Cow<'s, str>,
    pub statement: Statement,
}

impl<'s> Parsed<'s> {
    pub fn new(script: &'s str, span: Span, session: &Session) -> Result<Parsed<'s>> {
        let written = &script[span.range()];
        let text = freshet_sql::substitute(written, &session.variables)
            .map_err(|error| locate(error, script, span, written))?;
        let statement = freshet_sql::parse_statement(&text).map_err(|error| locate(error, script, span, &text))?;
        Ok(Parsed { script, span, text, statement })
    }

    /// The statement, with the file that it names.
    pub fn with_module(mut self, catalog: &Catalog, settings: &Settings) -> Result<Parsed<'s>> {
        functions::read_module(&mut self.statement, catalog, settings).map_err(|error| self.error(error.into()))?;
        Ok(self)
    }

    /// The one statement of a request for a query.
    pub fn only(script: &'s str, session: &Session) -> Result<Parsed<'s>> {
        let [span] = freshet_sql::split(script)[..] else { return Err(Error::invalid("send exactly one query")) };
        Parsed::new(script, span, session)
    }

    /// The text that replies and the command topic get.
    pub fn shown(&self) -> String {
        match &self.statement {
            Statement::CreateFunction(create) if matches!(create.body, FunctionBody::Wasm { .. }) => {
                format!("{};", create.without_module_bytes())
            }
            _ => freshet_sql::mask_secrets(&self.text),
        }
    }

    pub fn error(&self, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Sql(error) => locate(error, self.script, self.span, &self.text),
            Refusal::Other(error) => error,
        }
    }
}

/// Renders an error in `text`, which stands for the part of `script` at `span`, with the script's line numbers.
fn locate(error: freshet_sql::Error, script: &str, span: Span, text: &str) -> Error {
    let script = [&script[..span.start], text, &script[span.end..]].concat();
    Error::invalid(error.shifted(span.start).render_masked(&script))
}

impl Engine {
    /// Runs every statement of `script` but queries. Changes to `session` last only if the caller keeps it.
    pub fn execute(&self, script: &str, session: &mut Session) -> Result<Vec<Executed>, Box<ScriptFailure>> {
        let spans = freshet_sql::split(script);
        let failure = |span: Span, error, completed| {
            Box::new(ScriptFailure { error, statement: freshet_sql::mask_secrets(&script[span.range()]), completed })
        };
        if spans.len() > 1 {
            let mut rehearsal =
                Rehearsal::new(self, self.catalog(), DraftRegistry::over(self.formats()), session.clone());
            spans.iter().try_for_each(|&span| {
                rehearsal.check(script, span).map(drop).map_err(|error| failure(span, error, Vec::new()))
            })?;
        }
        let mut completed = Vec::new();
        for span in spans {
            let executed = self.parse(script, span, session).and_then(|parsed| {
                let statement = parsed.shown();
                let reply =
                    self.run(&parsed.statement, &statement, session).map_err(|refusal| parsed.error(refusal))?;
                Ok(Executed { statement, reply })
            });
            match executed {
                Ok(executed) => completed.push(executed),
                Err(error) => return Err(failure(span, error, completed)),
            }
        }
        Ok(completed)
    }

    pub(crate) fn parse<'s>(&self, script: &'s str, span: Span, session: &Session) -> Result<Parsed<'s>> {
        Parsed::new(script, span, session)?.with_module(&self.service().catalog, self.settings())
    }

    fn run(&self, statement: &Statement, text: &str, session: &mut Session) -> Result<Reply, Refusal> {
        if session.change(statement, self.settings())? {
            return Ok(Reply::Nothing);
        }
        check_is_runnable(statement)?;
        if let Some(reply) = self.terminate_push_queries(statement) {
            return Ok(reply);
        }
        match statement {
            Statement::InsertValues(row) => self.insert_values(row).map(|()| Reply::Nothing),
            Statement::Delete { table, condition } => self.delete(table, condition).map(|()| Reply::Nothing),
            Statement::Show(show) => Ok(self.show(*show, session)?),
            Statement::Describe { name, extended } => self.describe(name, *extended),
            Statement::DescribeAll { kind, extended } => Ok(self.describe_all((*kind).into(), *extended)?),
            Statement::DescribeFunction(name) => Ok(Reply::Function(functions::find(&self.catalog(), name)?)),
            Statement::CreateConnector(create) => self.create_connector(create, text, session),
            Statement::DropConnector { name, if_exists } => self.drop_connector(name, *if_exists, text, session),
            Statement::DescribeConnector(name) => self.describe_connector(name),
            Statement::ExplainQuery(id) => self.explain_query(id),
            Statement::Explain(statement) => self.explain(statement, session),
            Statement::ExplainGraph { format, subject } => self.explain_graph(*format, subject, session),
            Statement::AssertTopic(assert) => self.assert_topic(assert, session),
            Statement::AssertSchema(assert) => self.assert_schema(assert, session),
            _ => self.change(statement, text, session),
        }
    }

    /// The reply, if `statement` ends one push query and so needs no command.
    fn terminate_push_queries(&self, statement: &Statement) -> Option<Reply> {
        let Statement::Terminate(target) = statement else { return None };
        let is_target = |id: &str| !matches!(target, QueryTarget::Id(wanted) if !id.eq_ignore_ascii_case(&wanted.name));
        let ended: Vec<_> = self.0.push_queries.lock().extract_if(.., |id, _| is_target(&id.0)).collect();
        let (id, message) = (command_id(statement)?, "Query terminated.".to_owned());
        let status = CommandStatus { id, sequence: -1, message, query_id: None, changed: true };
        (!ended.is_empty() && *target != QueryTarget::All).then_some(Reply::Command(status))
    }
}

pub(crate) fn check_is_runnable(statement: &Statement) -> Result<()> {
    Err(match statement {
        Statement::Query(_) | Statement::Print(_) => {
            Error::new(ErrorKind::IsQuery, "a query returns rows as they come: send it to /query")
        }
        Statement::RunScript { .. } => {
            Error::invalid("RUN SCRIPT names a file that the server cannot see: use `freshet cli -f FILE`")
        }
        Statement::AssertValues(_) | Statement::AssertTombstone(_) | Statement::AssertSource { .. } => {
            Error::invalid("this ASSERT works only in a script that `freshet test` runs")
        }
        Statement::AlterSystem { .. } => {
            Error::invalid("ALTER SYSTEM changes no setting here: change the server's configuration")
        }
        _ => return Ok(()),
    })
}
