//! A request's statements: all are checked before the first is carried out.

use freshet_session::Session;
use freshet_sql::{QueryTarget, Span, Statement};

use super::action::Inquiry;
use super::assert::Assertions;
use super::{Planning, change};
use crate::commands::command_id;
use crate::headless::check_is_interactive;
use crate::pipeline::{self, Applied, ApplyOptions};
use crate::{Action, CommandStatus, Draft, DraftRegistry, Engine, Error, Function, Parsed, Refusal, Reply, Result};

pub struct Executed {
    /// With its variables replaced, and its secrets masked.
    pub statement: String,
    pub reply: Reply,
}

pub struct ScriptFailure {
    pub error: Error,
    /// The one that failed.
    pub statement: String,
    /// How many statements come before it in the script.
    pub index: usize,
    /// Those that were carried out before it. Usually none, since most faults are found beforehand.
    pub completed: Vec<Executed>,
}

impl Engine {
    /// Runs every statement of `script` but queries. Changes to `session` last only if the caller keeps it.
    pub fn execute(&self, script: &str, session: &mut Session) -> Result<Vec<Executed>, Box<ScriptFailure>> {
        let spans = freshet_sql::split(script);
        let failure = |index: usize, error, completed| {
            let statement = freshet_sql::mask_secrets(&script[spans[index].range()]);
            Box::new(ScriptFailure { error, statement, index, completed })
        };
        if spans.len() > 1 {
            let mut draft = self.draft(session.clone());
            for (index, &span) in spans.iter().enumerate() {
                draft.take_at(script, span).map_err(|error| failure(index, error, Vec::new()))?;
            }
        }
        let mut completed = Vec::new();
        for (index, &span) in spans.iter().enumerate() {
            match self.execute_at(script, span, session) {
                Ok(executed) => completed.push(executed),
                Err(error) => return Err(failure(index, error, completed)),
            }
        }
        Ok(completed)
    }

    /// Fails where [`Engine::execute`] would refuse `script` before it runs. It changes nothing.
    pub fn check(&self, script: &str, session: &Session) -> Result<()> {
        self.0.replica.catch_up()?;
        let mut draft = self.draft(session.clone());
        freshet_sql::split(script).into_iter().try_for_each(|span| draft.take_at(script, span).map(drop))
    }

    /// Makes the service match `script`, once all of it has been checked. Returns the steps, in order.
    pub fn apply(&self, script: &str, session: &Session, options: ApplyOptions) -> Result<Vec<Applied>> {
        check_is_interactive(self.settings())?;
        let service = self.0.replica.catch_up()?;
        let mut draft = self.draft(session.clone());
        draft.catalog = service.catalog.clone();
        let steps = pipeline::steps(script, draft, &service, self.settings(), options)?;
        for (done, step) in steps.iter().enumerate().filter(|_| !options.dry_run) {
            step.awaits.iter().try_for_each(|query| self.wait_for_swap(query))?;
            if let Err(refusal) = self.carry_out(&step.statement, &step.text, &mut step.session.clone()) {
                let (Error { kind, message }, all) = (Error::from_refusal(refusal), steps.len());
                let message = format!("cannot {}: {message}. {done} of {all} steps were done before it", step.applied);
                return Err(Error { kind, message });
            }
        }
        Ok(steps.into_iter().map(|step| step.applied).collect())
    }

    /// A copy of the service as it is now, for a dry run.
    pub fn draft(&self, session: Session) -> Draft<'_> {
        let mut draft = Draft::new(self.settings(), DraftRegistry::over(self.formats()), self.log());
        (draft.catalog, draft.session) = (self.catalog(), session);
        draft
    }

    fn execute_at(&self, script: &str, span: Span, session: &mut Session) -> Result<Executed> {
        let parsed = Parsed::new(script, span, session)?.with_module(&self.snapshot().catalog, self.settings())?;
        let statement = parsed.shown();
        let reply = self.carry_out(&parsed.statement, &statement, session).map_err(|refusal| parsed.error(refusal))?;
        Ok(Executed { statement, reply })
    }

    pub(crate) fn carry_out(&self, statement: &Statement, text: &str, session: &mut Session) -> Result<Reply, Refusal> {
        let (settings, replica) = (self.settings(), &self.0.replica);
        let commit = |session: &Session| change::commit(replica, self.cluster(), settings, statement, text, session);
        match Action::of(statement)? {
            Action::Define => Ok(session.follow(statement, settings).map(|()| Reply::Nothing)?),
            Action::Command => commit(session),
            Action::Terminate(QueryTarget::Id(id)) if self.0.push_queries.close(&id.name) => {
                let (id, message) = (command_id(statement).unwrap_or_default(), "Query terminated.".to_owned());
                Ok(Reply::Command(CommandStatus {
                    id,
                    sequence: -1,
                    message,
                    query_id: None,
                    changed: true,
                    warning: None,
                }))
            }
            Action::Terminate(target) => {
                if *target == QueryTarget::All {
                    self.0.push_queries.close_all();
                }
                commit(session)
            }
            Action::Connector(change) => {
                replica.reconciler.connectors.change(change, text, &self.catalog(), || commit(session))
            }
            Action::Write(change) => {
                let rows = Planning::new(self.log(), &self.snapshot().catalog, settings).rows(change)?;
                self.records().write_rows(&rows, change).map(|()| Reply::Nothing)
            }
            Action::Ask(inquiry) => self.answer(inquiry, session),
        }
    }

    fn answer(&self, inquiry: Inquiry, session: &Session) -> Result<Reply, Refusal> {
        let inspector = self.inspect();
        let assertions = Assertions { settings: self.settings(), session, shutdown: &self.0.shutdown };
        match inquiry {
            Inquiry::Show(show) => Ok(inspector.show(show, session)?),
            Inquiry::ShowCreate(name) => {
                pipeline::show_create(&self.snapshot(), self.settings(), &session.caller, name)
            }
            Inquiry::Describe { name, extended } => inspector.describe(name, extended),
            Inquiry::DescribeAll { kind, extended } => Ok(inspector.describe_all(kind.into(), extended)?),
            Inquiry::DescribeFunction(name) => Ok(Reply::Function(Function::find(&self.catalog(), name)?)),
            Inquiry::DescribeConnector(name) => inspector.describe_connector(name),
            Inquiry::ExplainQuery(id) => inspector.explain_query(id),
            Inquiry::Explain(statement) => inspector.explain(statement, session),
            Inquiry::ExplainGraph(format, subject) => inspector.explain_graph(format, subject, session),
            Inquiry::AssertTopic(assert) => assertions.topic(assert, self.log()),
            Inquiry::AssertSchema(assert) => assertions.schema(assert, self.formats()),
        }
    }
}
