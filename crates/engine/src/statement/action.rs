//! The one place that says what each kind of statement does. A server and a [`Draft`](crate::Draft) both go by it.

use freshet_sql::{
    AssertSchema, AssertTopic, Expr, GraphFormat, GraphSubject, Ident, QueryTarget, RowValues, Show, SourceKind,
    Statement,
};

use crate::connectors::ConnectorChange;
use crate::{Error, ErrorKind, Result};

pub enum Action<'s> {
    /// `SET`, `DEFINE` and their opposites, which concern only the session.
    Define,
    /// Changes the catalog, through the command topic.
    Command,
    /// A command, unless it names a push query.
    Terminate(&'s QueryTarget),
    /// A command for a built-in connector, and otherwise a call to Kafka Connect.
    Connector(ConnectorChange<'s>),
    /// Writes records to a user's topic.
    Write(RowChange<'s>),
    /// Changes nothing.
    Ask(Inquiry<'s>),
}

#[derive(Clone, Copy)]
pub enum RowChange<'s> {
    Insert(&'s [RowValues]),
    Delete { table: &'s Ident, condition: &'s Expr },
}

pub enum Inquiry<'s> {
    Show(Show),
    ShowCreate(Option<&'s Ident>),
    Describe { name: &'s Ident, extended: bool },
    DescribeAll { kind: SourceKind, extended: bool },
    DescribeFunction(&'s Ident),
    DescribeConnector(&'s Ident),
    ExplainQuery(&'s Ident),
    Explain(&'s Statement),
    ExplainGraph(GraphFormat, &'s GraphSubject),
    AssertTopic(&'s AssertTopic),
    AssertSchema(&'s AssertSchema),
}

impl Action<'_> {
    /// Fails for a statement that a script cannot have.
    pub fn of(statement: &Statement) -> Result<Action<'_>> {
        use Statement as S;
        Ok(match statement {
            S::Set { .. } | S::Unset { .. } | S::Define { .. } | S::Undefine { .. } => Action::Define,
            S::CreateSource(_) | S::CreateAs(_) | S::Alter { .. } | S::Drop(_) => Action::Command,
            S::InsertSelect(_) | S::InsertBranches(_) | S::Pause(_) | S::Resume(_) | S::AlterQuery(..) => {
                Action::Command
            }
            S::CreateType { .. } | S::DropType { .. } | S::CreateFunction(_) | S::DropFunction { .. } => {
                Action::Command
            }
            S::CreateView { .. } | S::DropView { .. } => Action::Command,
            S::Terminate(target) => Action::Terminate(target),
            S::CreateConnector(create) => Action::Connector(ConnectorChange::Create(create)),
            S::DropConnector { name, if_exists } => {
                Action::Connector(ConnectorChange::Drop { name, if_exists: *if_exists })
            }
            S::InsertValues(rows) => Action::Write(RowChange::Insert(rows)),
            S::Delete { table, condition } => Action::Write(RowChange::Delete { table, condition }),
            S::Show(show) => Action::Ask(Inquiry::Show(*show)),
            S::ShowCreate(name) => Action::Ask(Inquiry::ShowCreate(name.as_ref())),
            S::Describe { name, extended } => Action::Ask(Inquiry::Describe { name, extended: *extended }),
            S::DescribeAll { kind, extended } => Action::Ask(Inquiry::DescribeAll { kind: *kind, extended: *extended }),
            S::DescribeFunction(name) => Action::Ask(Inquiry::DescribeFunction(name)),
            S::DescribeConnector(name) => Action::Ask(Inquiry::DescribeConnector(name)),
            S::ExplainQuery(id) => Action::Ask(Inquiry::ExplainQuery(id)),
            S::Explain(statement) => Action::Ask(Inquiry::Explain(statement)),
            S::ExplainGraph { format, subject } => Action::Ask(Inquiry::ExplainGraph(*format, subject)),
            S::AssertTopic(assert) => Action::Ask(Inquiry::AssertTopic(assert)),
            S::AssertSchema(assert) => Action::Ask(Inquiry::AssertSchema(assert)),
            S::Query(_) | S::Print(_) => {
                return Err(Error::new(ErrorKind::IsQuery, "a query returns rows as they come: send it to /query"));
            }
            S::RunScript { .. } => {
                return Err(Error::invalid(
                    "RUN SCRIPT names a file that the server cannot see: use `freshet cli -f FILE`",
                ));
            }
            S::AssertValues(_) | S::AssertTombstone(_) | S::AssertSource { .. } => {
                return Err(Error::invalid("this ASSERT works only in a script that `freshet test` runs"));
            }
            S::AlterSystem { .. } => {
                return Err(Error::invalid("ALTER SYSTEM changes no setting here: change the server's configuration"));
            }
        })
    }
}
