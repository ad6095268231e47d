//! Statements.

use freshet_types::Millis;

use super::{CreateFunction, Expr, Ident, Literal, Query, StartAt, TypeName};
use crate::Span;

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Query(Box<Query>),
    CreateSource(CreateSource),
    CreateAs(CreateAs),
    InsertSelect(InsertSelect),
    InsertBranches(InsertBranches),
    /// At least one row. All have the same target and columns.
    InsertValues(Vec<RowValues>),
    /// `DELETE FROM table WHERE condition`
    Delete {
        table: Ident,
        condition: Expr,
    },
    Drop(DropSource),
    /// `ALTER STREAM name ADD COLUMN ..., ...`
    Alter {
        kind: SourceKind,
        name: Ident,
        add_columns: Vec<ColumnDef>,
    },
    CreateView {
        name: Ident,
        or_replace: bool,
        if_not_exists: bool,
        query: Box<Query>,
    },
    DropView {
        name: Ident,
        if_exists: bool,
    },
    CreateType {
        name: Ident,
        or_replace: bool,
        ty: TypeName,
        if_not_exists: bool,
    },
    DropType {
        name: Ident,
        if_exists: bool,
    },
    CreateFunction(Box<CreateFunction>),
    DropFunction {
        name: Ident,
        if_exists: bool,
    },
    Terminate(QueryTarget),
    Pause(QueryTarget),
    Resume(QueryTarget),
    AlterQuery(Ident, QueryAction),
    /// `SHOW` or `LIST`
    Show(Show),
    /// `SHOW CREATE name`, or with `None`, `SHOW CREATE ALL`
    ShowCreate(Option<Ident>),
    Describe {
        name: Ident,
        extended: bool,
    },
    /// `DESCRIBE STREAMS` or `DESCRIBE TABLES`
    DescribeAll {
        kind: SourceKind,
        extended: bool,
    },
    DescribeFunction(Ident),
    /// `EXPLAIN` with a query's id.
    ExplainQuery(Ident),
    Explain(Box<Statement>),
    /// `EXPLAIN (FORMAT ...)`
    ExplainGraph {
        format: GraphFormat,
        subject: GraphSubject,
    },
    Set {
        name: String,
        value: String,
    },
    Unset {
        name: String,
    },
    /// `ALTER SYSTEM 'name'='value'`
    AlterSystem {
        name: String,
        value: String,
    },
    /// Variable names keep their case, as written.
    Define {
        name: String,
        value: String,
    },
    Undefine {
        name: String,
    },
    Print(Print),
    RunScript {
        path: String,
    },
    CreateConnector(CreateConnector),
    DropConnector {
        name: Ident,
        if_exists: bool,
    },
    DescribeConnector(Ident),
    AssertTopic(AssertTopic),
    AssertSchema(AssertSchema),
    /// `ASSERT VALUES`, in test scripts.
    AssertValues(RowValues),
    /// `ASSERT NULL VALUES source (columns) KEY (values)`, in test scripts.
    AssertTombstone(RowValues),
    /// `ASSERT STREAM` or `ASSERT TABLE`, in test scripts.
    AssertSource {
        kind: SourceKind,
        name: Ident,
        columns: Vec<ColumnDef>,
        properties: Vec<Property>,
    },
}

impl Statement {
    /// The `SELECT` that it runs or defines.
    pub fn query(&self) -> Option<&Query> {
        match self {
            Statement::Query(query) | Statement::CreateView { query, .. } => Some(query),
            Statement::CreateAs(create) => Some(&create.query),
            Statement::InsertSelect(insert) => Some(&insert.query),
            Statement::InsertBranches(insert) => Some(&insert.query),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceKind {
    Stream,
    Table,
}

/// `CREATE STREAM` or `CREATE TABLE` over a topic.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateSource {
    pub kind: SourceKind,
    pub name: Ident,
    pub or_replace: bool,
    pub if_not_exists: bool,
    /// `CREATE SOURCE ...`
    pub read_only: bool,
    /// `CREATE GLOBAL TABLE`
    pub global: bool,
    /// Empty when the schema is to be inferred.
    pub columns: Vec<ColumnDef>,
    pub properties: Vec<Property>,
}

/// `CREATE STREAM ... AS SELECT` or `CREATE TABLE ... AS SELECT`
#[derive(Clone, Debug, PartialEq)]
pub struct CreateAs {
    pub kind: SourceKind,
    pub name: Ident,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub properties: Vec<Property>,
    pub query: Box<Query>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnDef {
    pub name: Ident,
    pub ty: TypeName,
    pub role: ColumnRole,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnRole {
    Value,
    Key,
    PrimaryKey,
    /// `HEADERS`
    AllHeaders,
    /// `HEADER('key')`
    Header(String),
}

/// One `name = value` of a `WITH` clause. A name in single quotes keeps its case.
#[derive(Clone, Debug, PartialEq)]
pub struct Property {
    pub name: Ident,
    pub value: Literal,
    pub value_span: Span,
}

/// What follows `ALTER QUERY id`.
#[derive(Clone, Debug, PartialEq)]
pub enum QueryAction {
    Skip,
    CancelBackfill,
    /// With no `source`, it moves what `START_AT` would.
    Seek {
        source: Option<Ident>,
        to: SeekTo,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SeekTo {
    Time(crate::StartAt),
    Offset { offset: u64, partition: u64 },
}

#[derive(Clone, Debug, PartialEq)]
pub struct InsertSelect {
    pub target: Ident,
    pub properties: Vec<Property>,
    pub query: Box<Query>,
}

/// `INSERT FIRST|ALL WHEN condition THEN INTO stream ... [ELSE INTO stream] query`
#[derive(Clone, Debug, PartialEq)]
pub struct InsertBranches {
    pub taking: Taking,
    pub branches: Vec<(Expr, Ident)>,
    pub otherwise: Option<Ident>,
    pub query: Box<Query>,
}

/// Which of the matching branches take a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Taking {
    First,
    All,
}

/// One row of a stream or table. `columns` is empty when none are named.
#[derive(Clone, Debug, PartialEq)]
pub struct RowValues {
    pub target: Ident,
    pub columns: Vec<Ident>,
    pub values: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DropSource {
    pub kind: SourceKind,
    pub name: Ident,
    pub if_exists: bool,
    pub delete_topic: bool,
    pub cascade: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum QueryTarget {
    All,
    Id(Ident),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Show {
    Streams { extended: bool },
    Tables { extended: bool },
    Topics { all: bool, extended: bool },
    Queries { extended: bool },
    Functions,
    Properties,
    Types,
    Variables,
    Connectors(Option<ConnectorKind>),
    ConnectorPlugins,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Print {
    /// As written: topic names keep their case.
    pub topic: String,
    pub from: PrintFrom,
    pub interval: Option<u64>,
    pub limit: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrintFrom {
    Start(StartAt),
    /// With a partition, only that one is printed.
    Offset {
        offset: u64,
        partition: Option<u64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum ConnectorKind {
    Source,
    Sink,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateConnector {
    pub kind: ConnectorKind,
    pub name: Ident,
    pub if_not_exists: bool,
    pub properties: Vec<Property>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AssertTopic {
    pub topic: String,
    /// False for `ASSERT NOT EXISTS`.
    pub exists: bool,
    pub properties: Vec<Property>,
    pub timeout: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AssertSchema {
    pub subject: Option<String>,
    pub id: Option<u64>,
    /// False for `ASSERT NOT EXISTS`.
    pub exists: bool,
    pub timeout: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GraphFormat {
    Mermaid,
    Dot,
    Json,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GraphSubject {
    Service,
    Query(Ident),
    Statement(Box<Statement>),
}

impl GraphFormat {
    pub const fn name(self) -> &'static str {
        match self {
            GraphFormat::Mermaid => "MERMAID",
            GraphFormat::Dot => "DOT",
            GraphFormat::Json => "JSON",
        }
    }
}
