//! Statements, on one line and with their `;`.

use std::fmt::{self, Display, Formatter};

use super::{Duration, List, optional, separated, string, when};
use crate::{
    AssertSchema, AssertTopic, ColumnDef, ColumnRole, ConnectorKind, CreateAs, CreateConnector, CreateFunction,
    CreateSource, DropSource, FunctionBody, FunctionKind, InsertBranches, InsertSelect, ModuleSource, Print, PrintFrom,
    Property, QueryAction, QueryTarget, RowValues, SeekTo, Show, SourceKind, StartAt, Statement, Taking,
};

impl Display for Statement {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let if_exists = |given: &bool| when(*given, "IF EXISTS ");
        match self {
            Statement::Query(query) => query.fmt(f),
            Statement::CreateSource(create) => create.fmt(f),
            Statement::CreateAs(create) => create.fmt(f),
            Statement::InsertSelect(InsertSelect { target, properties, query }) => {
                write!(f, "INSERT INTO {target}{} {query}", with(properties))
            }
            Statement::InsertBranches(InsertBranches { taking, branches, otherwise, query }) => {
                f.write_str(if *taking == Taking::First { "INSERT FIRST " } else { "INSERT ALL " })?;
                separated(f, branches, " ", |f, (condition, target)| write!(f, "WHEN {condition} THEN INTO {target}"))?;
                optional(f, " ELSE INTO ", otherwise.as_ref())?;
                write!(f, " {query}")
            }
            Statement::Delete { table, condition } => write!(f, "DELETE FROM {table} WHERE {condition}"),
            Statement::InsertValues(rows) => rows.iter().enumerate().try_for_each(|(position, row)| match position {
                0 => row_values(f, "INSERT INTO", row, "VALUES"),
                _ => write!(f, ", ({})", List(&row.values)),
            }),
            Statement::Drop(DropSource { kind, name, if_exists: given, delete_topic, cascade }) => {
                write!(f, "DROP {kind} {}{name}{}", if_exists(given), when(*delete_topic, " DELETE TOPIC"))?;
                f.write_str(when(*cascade, " CASCADE"))
            }
            Statement::Alter { kind, name, add_columns } => {
                write!(f, "ALTER {kind} {name} ")?;
                separated(f, add_columns, ", ", |f, column| write!(f, "ADD COLUMN {column}"))
            }
            Statement::CreateType { name, or_replace, ty, if_not_exists: given } => {
                write!(f, "CREATE {}TYPE {}{name} AS {ty}", when(*or_replace, "OR REPLACE "), if_not_exists(*given))
            }
            Statement::CreateView { name, or_replace, if_not_exists: given, query } => {
                write!(f, "CREATE {}VIEW {}{name} AS {query}", when(*or_replace, "OR REPLACE "), if_not_exists(*given))
            }
            Statement::DropView { name, if_exists: given } => write!(f, "DROP VIEW {}{name}", if_exists(given)),
            Statement::DropType { name, if_exists: given } => write!(f, "DROP TYPE {}{name}", if_exists(given)),
            Statement::CreateFunction(create) => create.fmt(f),
            Statement::DropFunction { name, if_exists: given } => write!(f, "DROP FUNCTION {}{name}", if_exists(given)),
            Statement::Terminate(target) => write!(f, "TERMINATE {target}"),
            Statement::Pause(target) => write!(f, "PAUSE {target}"),
            Statement::Resume(target) => write!(f, "RESUME {target}"),
            Statement::AlterQuery(id, QueryAction::Skip) => write!(f, "ALTER QUERY {id} SKIP"),
            Statement::AlterQuery(id, QueryAction::CancelBackfill) => write!(f, "ALTER QUERY {id} CANCEL BACKFILL"),
            Statement::AlterQuery(id, QueryAction::Seek { source, to }) => {
                write!(f, "ALTER QUERY {id} SEEK")?;
                source.iter().try_for_each(|source| write!(f, " {source}"))?;
                match to {
                    SeekTo::Time(start) => write!(f, " TO '{start}'"),
                    SeekTo::Offset { offset, partition } => write!(f, " TO OFFSET {offset} PARTITION {partition}"),
                }
            }
            Statement::Show(show) => write!(f, "SHOW {show}"),
            Statement::ShowCreate(Some(name)) => write!(f, "SHOW CREATE {name}"),
            Statement::ShowCreate(None) => f.write_str("SHOW CREATE ALL"),
            Statement::Describe { name, extended: given } => write!(f, "DESCRIBE {name}{}", extended(*given)),
            Statement::DescribeAll { kind, extended: given } => write!(f, "DESCRIBE {kind}S{}", extended(*given)),
            Statement::DescribeFunction(name) => write!(f, "DESCRIBE FUNCTION {name}"),
            Statement::ExplainQuery(id) => write!(f, "EXPLAIN {id}"),
            Statement::Explain(statement) => return write!(f, "EXPLAIN {statement}"),
            Statement::ExplainGraph { format, subject } => {
                write!(f, "EXPLAIN (FORMAT {})", format.name())?;
                match subject {
                    crate::GraphSubject::Service => Ok(()),
                    crate::GraphSubject::Query(id) => write!(f, " {id}"),
                    crate::GraphSubject::Statement(statement) => return write!(f, " {statement}"),
                }
            }
            Statement::Set { name, value } => write!(f, "SET {} = {}", string(name), string(value)),
            Statement::Unset { name } => write!(f, "UNSET {}", string(name)),
            Statement::AlterSystem { name, value } => write!(f, "ALTER SYSTEM {} = {}", string(name), string(value)),
            Statement::Define { name, value } => write!(f, "DEFINE {name} = {}", string(value)),
            Statement::Undefine { name } => write!(f, "UNDEFINE {name}"),
            Statement::Print(Print { topic, from, interval, limit }) => {
                write!(f, "PRINT {}", string(topic))?;
                match from {
                    PrintFrom::Start(StartAt::Latest) => {}
                    PrintFrom::Start(StartAt::Earliest) => f.write_str(" FROM BEGINNING")?,
                    PrintFrom::Start(time) => write!(f, " FROM '{time}'")?,
                    PrintFrom::Offset { offset, partition } => {
                        write!(f, " FROM OFFSET {offset}")?;
                        optional(f, " PARTITION ", *partition)?;
                    }
                }
                optional(f, " INTERVAL ", *interval)?;
                optional(f, " LIMIT ", *limit)
            }
            Statement::RunScript { path } => write!(f, "RUN SCRIPT {}", string(path)),
            Statement::CreateConnector(CreateConnector { kind, name, if_not_exists: given, properties }) => {
                write!(f, "CREATE {kind} CONNECTOR {}{name}{}", if_not_exists(*given), with(properties))
            }
            Statement::DropConnector { name, if_exists: given } => {
                write!(f, "DROP CONNECTOR {}{name}", if_exists(given))
            }
            Statement::DescribeConnector(name) => write!(f, "DESCRIBE CONNECTOR {name}"),
            Statement::AssertTopic(AssertTopic { topic, exists, properties, timeout }) => {
                write!(f, "ASSERT {}TOPIC {}{}", when(!exists, "NOT EXISTS "), string(topic), with(properties))?;
                optional(f, " TIMEOUT ", timeout.map(Duration))
            }
            Statement::AssertSchema(AssertSchema { subject, id, exists, timeout }) => {
                write!(f, "ASSERT {}SCHEMA", when(!exists, "NOT EXISTS "))?;
                optional(f, " SUBJECT ", subject.as_deref().map(string))?;
                optional(f, " ID ", *id)?;
                optional(f, " TIMEOUT ", timeout.map(Duration))
            }
            Statement::AssertValues(row) => row_values(f, "ASSERT VALUES", row, "VALUES"),
            Statement::AssertTombstone(row) => row_values(f, "ASSERT NULL VALUES", row, "KEY"),
            Statement::AssertSource { kind, name, columns, properties } => {
                write!(f, "ASSERT {kind} {name}{}{}", OptionalList(" ", columns), with(properties))
            }
        }?;
        f.write_str(";")
    }
}

/// A prefix and the items in parentheses, or nothing when there are no items.
struct OptionalList<'a, T>(&'static str, &'a [T]);

impl<T: Display> Display for OptionalList<'_, T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.1.is_empty() { Ok(()) } else { write!(f, "{}({})", self.0, List(self.1)) }
    }
}

fn with(properties: &[Property]) -> impl Display {
    OptionalList(" WITH ", properties)
}

fn if_not_exists(given: bool) -> &'static str {
    when(given, "IF NOT EXISTS ")
}

fn extended(given: bool) -> &'static str {
    when(given, " EXTENDED")
}

fn row_values(f: &mut Formatter, verb: &str, row: &RowValues, keyword: &str) -> fmt::Result {
    write!(f, "{verb} {}{} {keyword} ({})", row.target, OptionalList(" ", &row.columns), List(&row.values))
}

impl Display for CreateSource {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "CREATE {}{}", when(self.or_replace, "OR REPLACE "), when(self.read_only, "SOURCE "))?;
        write!(f, "{}{} ", when(self.global, "GLOBAL "), self.kind)?;
        write!(f, "{}{}", if_not_exists(self.if_not_exists), self.name)?;
        write!(f, "{}{}", OptionalList(" ", &self.columns), with(&self.properties))
    }
}

impl Display for CreateFunction {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let kind = match self.kind {
            FunctionKind::Scalar => "",
            FunctionKind::Aggregate => "AGGREGATE ",
            FunctionKind::Table => "TABLE ",
        };
        let (replace, condition) = (when(self.or_replace, "OR REPLACE "), if_not_exists(self.if_not_exists));
        write!(f, "CREATE {replace}{kind}FUNCTION {condition}{}(", self.name)?;
        separated(f, &self.parameters, ", ", |f, (name, ty)| write!(f, "{name} {ty}"))?;
        write!(f, ") RETURNS {} ", self.result)?;
        match &self.body {
            FunctionBody::Sql(body) => write!(f, "RETURN {body}"),
            FunctionBody::Wasm { module, export, .. } => {
                match module {
                    ModuleSource::File { name, .. } => write!(f, "LANGUAGE WASM FROM {}", string(name))?,
                    ModuleSource::Base64(text) => write!(f, "LANGUAGE WASM AS {}", string(text))?,
                }
                optional(f, " EXPORT ", export.as_deref().map(string))
            }
        }
    }
}

impl Display for CreateAs {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(
            f,
            "CREATE {}{} {}",
            when(self.or_replace, "OR REPLACE "),
            self.kind,
            if_not_exists(self.if_not_exists)
        )?;
        write!(f, "{}{} AS {}", self.name, with(&self.properties), self.query)
    }
}

impl Display for ColumnDef {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} {}", self.name, self.ty)?;
        match &self.role {
            ColumnRole::Value => Ok(()),
            ColumnRole::Key => f.write_str(" KEY"),
            ColumnRole::PrimaryKey => f.write_str(" PRIMARY KEY"),
            ColumnRole::AllHeaders => f.write_str(" HEADERS"),
            ColumnRole::Header(key) => write!(f, " HEADER({})", string(key)),
        }
    }
}

impl Display for Property {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} = {}", self.name, self.value)
    }
}

impl Display for Show {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Show::Streams { extended: given } => write!(f, "STREAMS{}", extended(given)),
            Show::Tables { extended: given } => write!(f, "TABLES{}", extended(given)),
            Show::Topics { all, extended: given } => write!(f, "{}TOPICS{}", when(all, "ALL "), extended(given)),
            Show::Queries { extended: given } => write!(f, "QUERIES{}", extended(given)),
            Show::Functions => f.write_str("FUNCTIONS"),
            Show::Properties => f.write_str("PROPERTIES"),
            Show::Types => f.write_str("TYPES"),
            Show::Variables => f.write_str("VARIABLES"),
            Show::Connectors(None) => f.write_str("CONNECTORS"),
            Show::Connectors(Some(kind)) => write!(f, "{kind} CONNECTORS"),
            Show::ConnectorPlugins => f.write_str("CONNECTOR PLUGINS"),
        }
    }
}

impl Display for QueryTarget {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            QueryTarget::All => f.write_str("ALL"),
            QueryTarget::Id(id) => id.fmt(f),
        }
    }
}

impl Display for SourceKind {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            SourceKind::Stream => "STREAM",
            SourceKind::Table => "TABLE",
        })
    }
}

impl Display for ConnectorKind {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            ConnectorKind::Source => "SOURCE",
            ConnectorKind::Sink => "SINK",
        })
    }
}
