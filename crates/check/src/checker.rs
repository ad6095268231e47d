//! Plans scripts on an empty service with no log, and goes on past the statements that fail.

use std::collections::BTreeMap;

use freshet_engine::{Action, Draft, ErrorKind, Function, Parsed, Refusal, Result, check_fits_file, put_query};
use freshet_plan::{PullRules, QueryPlan};
use freshet_session::Session;
use freshet_settings::Settings;
use freshet_sql::{GraphSubject, Ident, QueryTarget, Span, Statement};

use crate::assumptions::{AssumedTopics, MissingSchemas};
use crate::differences::Differences;
use crate::finding::Findings;
use crate::unplanned::Unplanned;
use crate::{Finding, FindingKind, Schemas, functions};

pub struct Checker<'s> {
    draft: Draft<'s>,
    is_headless: bool,
    topics: AssumedTopics,
    missing_schemas: MissingSchemas,
    unplanned: Unplanned,
    differences: Differences,
}

pub enum Checked {
    /// Empty for a statement that runs as in ksqlDB.
    Statement(Vec<Finding>),
    /// `RUN SCRIPT`: the caller checks this file's statements next.
    RunsScript(String),
}

impl<'s> Checker<'s> {
    pub fn new(settings: &'s Settings, schemas: Schemas) -> Result<Checker<'s>> {
        let (formats, missing_schemas) = schemas.open(settings)?;
        let (draft, is_headless) = (Draft::offline(settings, formats), settings.queries_file.is_some());
        let (topics, unplanned, differences) = Default::default();
        Ok(Checker { draft, is_headless, topics, missing_schemas, unplanned, differences })
    }

    /// Forgets what was `SET` and `DEFINE`d, and keeps what was created.
    pub fn begin_session(&mut self, variables: BTreeMap<String, String>) {
        self.draft.session = Session { variables, ..Session::default() };
    }

    /// Checks the statement at `span`, after all those that were checked before it.
    pub fn check(&mut self, script: &str, span: Span) -> Checked {
        let mut findings = Findings::new(script, span);
        match self.draft.parse(script, span) {
            Ok(Parsed { statement: Statement::RunScript { path }, .. }) if !self.is_headless => {
                return Checked::RunsScript(path);
            }
            Ok(parsed) => match self.plan(&parsed, &mut findings) {
                Ok(()) => self.unplanned.note_success(&parsed.text),
                Err(refusal) => self.explain(&parsed, refusal, &mut findings),
            },
            Err(error) => {
                let written = &script[span.range()];
                let text = freshet_sql::substitute(written, &self.draft.session.variables);
                self.unplanned.note_failure(text.as_deref().unwrap_or(written), None, &self.draft.catalog);
                findings.add_error(FindingKind::Fails, &error);
            }
        }
        Checked::Statement(findings.into_vec())
    }

    fn plan(&mut self, parsed: &Parsed, findings: &mut Findings) -> Result<(), Refusal> {
        let statement = &parsed.statement;
        self.missing_schemas.take();
        if self.is_headless {
            check_fits_file(statement)?;
        }
        if let Some(topic) = self.topics.assume(statement, &mut self.draft) {
            findings.add(FindingKind::Assumed, format!("the topic {topic} exists"));
        }
        let settings = self.draft.settings()?;
        let plan = match statement {
            Statement::Terminate(QueryTarget::Id(id))
            | Statement::Pause(QueryTarget::Id(id))
            | Statement::Resume(QueryTarget::Id(id))
            | Statement::AlterQuery(id, _)
            | Statement::ExplainQuery(id)
                if self.draft.catalog.query(id).is_err() =>
            {
                self.explain_query_id(parsed, id, findings);
                None
            }
            Statement::Query(_) => self.plan_query(statement, settings.pull_rules)?,
            Statement::Explain(inner) | Statement::ExplainGraph { subject: GraphSubject::Statement(inner), .. } => {
                self.plan_query(inner, settings.pull_rules).map(|_| None)?
            }
            Statement::Describe { name, .. } => self.draft.catalog.source(name).map(|_| None)?,
            Statement::DescribeFunction(name) => Function::find(&self.draft.catalog, name).map(|_| None)?,
            Statement::Print(_) => None,
            _ => {
                if let Some(cause) = self.needs_a_server(statement)? {
                    findings.add(FindingKind::Unchecked, cause);
                }
                let outcome = self.draft.take(statement, &parsed.shown())?;
                outcome.and_then(|outcome| Some(put_query(&outcome.changes)?.plan.clone()))
            }
        };
        for difference in self.differences.of(statement, plan.as_ref(), &settings) {
            let place = freshet_sql::Error::at(difference.span, difference.cause);
            findings.add_at(FindingKind::Differs, parsed, place).advise(difference.advice);
        }
        Ok(())
    }

    /// Leaves the catalog as it is.
    fn plan_query(&self, statement: &Statement, rules: PullRules) -> Result<Option<QueryPlan>, Refusal> {
        self.draft.with_planner(|planner| match statement {
            Statement::Query(query) if query.emit.is_some() => planner.push(query).map(Some),
            Statement::Query(query) => planner.pull(query, rules).map(|pull| Some(pull.into_plan())),
            _ => planner.change(statement, "").map(|_| None),
        })
    }

    /// Why only running it can tell whether it succeeds.
    fn needs_a_server(&self, statement: &Statement) -> Result<Option<&'static str>, Refusal> {
        let catalog = &self.draft.catalog;
        let is_of_connect = match statement {
            Statement::DescribeConnector(name) => catalog.find_connector(&name.name).is_none(),
            Statement::AssertTopic(_) => return Ok(Some("only Kafka can answer an ASSERT TOPIC")),
            Statement::AssertSchema(_) => return Ok(Some("only Schema Registry can answer an ASSERT SCHEMA")),
            _ => matches!(Action::of(statement), Ok(Action::Connector(change)) if !change.is_built_in(catalog)?),
        };
        Ok(is_of_connect.then_some("only Kafka Connect knows its connectors, and whether their settings are right"))
    }

    /// Tells a fault of the statement's own from what an earlier one, or the lack of a registry, has caused.
    fn explain(&mut self, parsed: &Parsed, refusal: Refusal, findings: &mut Findings) {
        let catalog = &self.draft.catalog;
        let (error, needed) = (parsed.error(refusal), self.unplanned.needed_by(&parsed.text, catalog));
        if let Some(schema) = self.missing_schemas.take() {
            findings
                .add(FindingKind::Unchecked, format!("its columns come from {schema} in Schema Registry"))
                .advise("set ksql.schema.registry.url, and add --read-schemas");
        } else if error.kind == ErrorKind::Unavailable {
            findings.add_error(FindingKind::Unchecked, &error);
        } else if let Some(name) = &needed {
            findings.add(FindingKind::Unchecked, format!("it depends on {name}, which could not be planned"));
        } else {
            findings.add_error(FindingKind::Fails, &error);
        }
        // The planner stops at the first, and reaches none when a source is missing.
        for error in functions::unknown(&parsed.statement, catalog, |name| self.unplanned.has(name)) {
            findings.remove(&error.message);
            findings.add_at(FindingKind::Fails, parsed, error).advise(functions::ADVICE);
        }
        self.unplanned.note_failure(&parsed.text, needed, catalog);
    }

    fn explain_query_id(&mut self, parsed: &Parsed, id: &Ident, findings: &mut Findings) {
        let stem = |id: &str| id.trim_end_matches(|c: char| c.is_ascii_digit()).to_uppercase();
        let ids = self.draft.catalog.queries().map(|query| query.id.0.clone());
        let alike: Vec<_> = ids.filter(|known| stem(known) == stem(&id.name)).collect();
        let advice = "the number in a query's id is not ksqlDB's: take the id from SHOW QUERIES";
        if self.unplanned.has_queries() {
            let cause = "a query's id counts the queries before it, and some of those could not be planned";
            findings.add(FindingKind::Unchecked, cause).advise(advice);
        } else {
            let mut error = freshet_sql::Error::at(id.span, format!("there is no query with the id {}", id.name));
            error.hint = (!alike.is_empty()).then(|| format!("on an empty service it is {}", alike.join(" or ")));
            findings.add_at(FindingKind::Fails, parsed, error).advise(advice);
        }
        // Later statements, such as a DROP of its source, count on the query that was meant being gone.
        if let (Statement::Terminate(_), [meant]) = (&parsed.statement, &alike[..]) {
            let _ = self.draft.take(&Statement::Terminate(QueryTarget::Id(Ident::new(meant))), "");
        }
    }
}
