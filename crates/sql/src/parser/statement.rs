//! Statements.

use super::Parser;
use super::expr;
use super::function;
use super::type_name;
use super::{query, relation};
use crate::token::TokenKind;
use crate::{
    AssertSchema, AssertTopic, ColumnDef, ConnectorKind, CreateAs, CreateConnector, CreateSource, DropSource, Error,
    GraphFormat, GraphSubject, Ident, InsertBranches, InsertSelect, Print, PrintFrom, Property, QueryAction,
    QueryTarget, Result, RowValues, SeekTo, Show, SourceKind, StartAt, Statement, Taking,
};

const SOURCE_KINDS: &[(&str, SourceKind)] = &[("STREAM", SourceKind::Stream), ("TABLE", SourceKind::Table)];
const CONNECTOR_KINDS: &[(&str, ConnectorKind)] = &[("SOURCE", ConnectorKind::Source), ("SINK", ConnectorKind::Sink)];

/// Parses what follows a statement's first word.
type Rule = fn(&mut Parser) -> Result<Statement>;

const STATEMENTS: &[(&str, Rule)] = &[
    ("CREATE", create),
    ("INSERT", insert),
    ("DELETE", delete),
    ("DROP", drop),
    ("ALTER", alter),
    ("SHOW", show),
    ("LIST", show),
    ("DESCRIBE", describe),
    ("EXPLAIN", explain),
    ("TERMINATE", |parser| query_target(parser).map(Statement::Terminate)),
    ("PAUSE", |parser| query_target(parser).map(Statement::Pause)),
    ("RESUME", |parser| query_target(parser).map(Statement::Resume)),
    ("SET", |parser| Ok(Statement::Set { name: parser.string()?, value: assigned(parser)? })),
    ("UNSET", |parser| Ok(Statement::Unset { name: parser.string()? })),
    ("DEFINE", |parser| Ok(Statement::Define { name: variable(parser)?, value: assigned(parser)? })),
    ("UNDEFINE", |parser| Ok(Statement::Undefine { name: variable(parser)? })),
    ("PRINT", print),
    ("RUN", |parser| parser.expect("SCRIPT").and_then(|()| parser.string()).map(|path| Statement::RunScript { path })),
    ("ASSERT", assert),
];

pub(super) fn statement(parser: &mut Parser) -> Result<Statement> {
    if query::at_query(parser) {
        return query::query(parser).map(Statement::Query);
    }
    parser.expected.push("SELECT");
    parser.one_of(STATEMENTS)?(parser)
}

fn create(parser: &mut Parser) -> Result<Statement> {
    if parser.spelling(0) == "SINK" || parser.spelling(1) == "CONNECTOR" {
        return create_connector(parser);
    }
    let or_replace = parser.eat_phrase("OR REPLACE")?;
    if parser.eat("TYPE") {
        let (if_not_exists, name) = (if_not_exists(parser)?, parser.name()?);
        parser.expect("AS")?;
        return Ok(Statement::CreateType { name, or_replace, ty: type_name::type_name(parser)?, if_not_exists });
    }
    if let Some(kind) = function::function_kind(parser)? {
        return function::create_function(parser, kind, or_replace)
            .map(|create| Statement::CreateFunction(Box::new(create)));
    }
    if parser.eat("VIEW") {
        let (if_not_exists, name) = (if_not_exists(parser)?, parser.name()?);
        parser.expect("AS")?;
        return Ok(Statement::CreateView { name, or_replace, if_not_exists, query: query::query(parser)? });
    }
    let source_span = parser.span();
    let read_only = parser.eat("SOURCE");
    let global = parser.skip("GLOBAL");
    let kind = parser.one_of(if global { &SOURCE_KINDS[1..] } else { SOURCE_KINDS })?;
    let if_not_exists = if_not_exists(parser)?;
    let name = parser.name()?;
    let columns = columns(parser)?;
    let properties = properties(parser)?;
    if !columns.is_empty() && parser.spelling(0) == "AS" {
        return Err(Error::at(parser.span(), format!("a {kind} that is made by a query cannot declare columns"))
            .hint("name them in the SELECT"));
    }
    if !columns.is_empty() || !parser.eat("AS") {
        let source = CreateSource { kind, name, or_replace, if_not_exists, read_only, global, columns, properties };
        return Ok(Statement::CreateSource(source));
    }
    if read_only {
        return Err(Error::at(source_span, format!("a SOURCE {kind} is read-only, so a query cannot fill it")));
    }
    if global {
        return Err(Error::at(source_span, "a GLOBAL table is declared on a topic, so a query cannot fill it")
            .hint("create a plain table, and then declare a GLOBAL table on its topic"));
    }
    Ok(Statement::CreateAs(CreateAs {
        kind,
        name,
        or_replace,
        if_not_exists,
        properties,
        query: query::query(parser)?,
    }))
}

fn create_connector(parser: &mut Parser) -> Result<Statement> {
    let kind = parser.one_of(CONNECTOR_KINDS)?;
    parser.expect("CONNECTOR")?;
    let if_not_exists = if_not_exists(parser)?;
    let name = name_or_string(parser)?;
    let properties = properties(parser)?;
    if properties.is_empty() {
        return Err(parser.unexpected());
    }
    Ok(Statement::CreateConnector(CreateConnector { kind, name, if_not_exists, properties }))
}

/// `IF` is not reserved: it is a name unless a keyword follows it.
fn condition(parser: &mut Parser, phrase: &'static str) -> Result<bool> {
    let is_condition = parser.is_name(1) || matches!(parser.spelling(1), "NOT" | "EXISTS");
    Ok(is_condition && parser.spelling(0) == "IF" && parser.eat_phrase(phrase)?)
}

pub(super) fn if_not_exists(parser: &mut Parser) -> Result<bool> {
    condition(parser, "IF NOT EXISTS")
}

fn if_exists(parser: &mut Parser) -> Result<bool> {
    Ok(!matches!(parser.spelling(1), "DELETE" | "CASCADE") && condition(parser, "IF EXISTS")?)
}

fn columns(parser: &mut Parser) -> Result<Vec<ColumnDef>> {
    optional_list(parser, type_name::column_def)
}

/// One or more items in parentheses, or nothing at all.
fn optional_list<T>(parser: &mut Parser, item: impl FnMut(&mut Parser) -> Result<T>) -> Result<Vec<T>> {
    if !parser.eat("(") {
        return Ok(Vec::new());
    }
    let items = parser.list(item)?;
    parser.expect(")")?;
    Ok(items)
}

fn properties(parser: &mut Parser) -> Result<Vec<Property>> {
    let list = parser.after("WITH", |parser| parser.parenthesized(|parser| parser.list(property)))?;
    Ok(list.unwrap_or_default())
}

fn property(parser: &mut Parser) -> Result<Property> {
    let name = name_or_string(parser)?;
    parser.expect("=")?;
    let start = parser.span();
    let value = expr::literal(parser, "a number, TRUE, FALSE or text in single quotes")?;
    Ok(Property { name, value, value_span: parser.since(start) })
}

fn name_or_string(parser: &mut Parser) -> Result<Ident> {
    let span = parser.span();
    match parser.peek(0) {
        TokenKind::String(text) if !text.is_empty() => Ok(Ident { name: parser.string()?, span }),
        _ => parser.any_word(),
    }
}

fn insert(parser: &mut Parser) -> Result<Statement> {
    if let Some(taking) = parser.eat_one_of(&[("FIRST", Taking::First), ("ALL", Taking::All)]) {
        return insert_branches(parser, taking).map(Statement::InsertBranches);
    }
    parser.expect("INTO")?;
    let target = parser.name()?;
    let properties = if query::at_query(parser) { Vec::new() } else { properties(parser)? };
    if query::at_query(parser) || !properties.is_empty() {
        return Ok(Statement::InsertSelect(InsertSelect { target, properties, query: query::query(parser)? }));
    }
    parser.expected.push("SELECT");
    let mut rows = vec![row_values(parser, target, "VALUES")?];
    while parser.eat(",") {
        let (target, columns) = (rows[0].target.clone(), rows[0].columns.clone());
        rows.push(RowValues { target, columns, values: relation::row(parser)? });
    }
    Ok(Statement::InsertValues(rows))
}

fn insert_branches(parser: &mut Parser, taking: Taking) -> Result<InsertBranches> {
    let mut branches = Vec::new();
    while parser.eat("WHEN") {
        let condition = expr::expr(parser)?;
        let target = parser.after("THEN INTO", Parser::name)?.ok_or_else(|| parser.unexpected())?;
        branches.push((condition, target));
    }
    if branches.is_empty() {
        return Err(parser.unexpected());
    }
    Ok(InsertBranches {
        taking,
        branches,
        otherwise: parser.after("ELSE INTO", Parser::name)?,
        query: query::query(parser)?,
    })
}

fn delete(parser: &mut Parser) -> Result<Statement> {
    parser.expect("FROM")?;
    let table = parser.name()?;
    parser.expect("WHERE")?;
    Ok(Statement::Delete { table, condition: expr::expr(parser)? })
}

fn row_values(parser: &mut Parser, target: Ident, keyword: &'static str) -> Result<RowValues> {
    let columns = optional_list(parser, |parser| parser.name())?;
    parser.expect(keyword)?;
    Ok(RowValues { target, columns, values: relation::row(parser)? })
}

fn drop(parser: &mut Parser) -> Result<Statement> {
    if let Some(kind) = parser.eat_one_of(SOURCE_KINDS) {
        let (if_exists, name) = (if_exists(parser)?, parser.name()?);
        let cascade_first = parser.skip("CASCADE");
        let delete_topic = parser.eat_phrase("DELETE TOPIC")?;
        let cascade = cascade_first || parser.eat("CASCADE");
        return Ok(Statement::Drop(DropSource { kind, name, if_exists, delete_topic, cascade }));
    }
    if parser.eat("VIEW") {
        return Ok(Statement::DropView { if_exists: if_exists(parser)?, name: parser.name()? });
    }
    if parser.eat("TYPE") {
        return Ok(Statement::DropType { if_exists: if_exists(parser)?, name: parser.name()? });
    }
    if parser.eat("FUNCTION") {
        return Ok(Statement::DropFunction { if_exists: if_exists(parser)?, name: function::function_name(parser)? });
    }
    parser.expect("CONNECTOR")?;
    Ok(Statement::DropConnector { if_exists: if_exists(parser)?, name: name_or_string(parser)? })
}

fn alter(parser: &mut Parser) -> Result<Statement> {
    if parser.eat("SYSTEM") {
        return Ok(Statement::AlterSystem { name: parser.string()?, value: assigned(parser)? });
    }
    if parser.eat("QUERY") {
        return Ok(Statement::AlterQuery(parser.name()?, query_action(parser)?));
    }
    let (kind, name) = (parser.one_of(SOURCE_KINDS)?, parser.name()?);
    let add_columns = parser.list(|parser| {
        parser.expect("ADD")?;
        parser.eat("COLUMN");
        type_name::column_def(parser)
    })?;
    Ok(Statement::Alter { kind, name, add_columns })
}

fn query_action(parser: &mut Parser) -> Result<QueryAction> {
    if parser.eat("SKIP") {
        return Ok(QueryAction::Skip);
    } else if parser.eat_phrase("CANCEL BACKFILL")? {
        return Ok(QueryAction::CancelBackfill);
    }
    parser.expect("SEEK")?;
    let source = if parser.eat("TO") { None } else { Some(parser.name()?) };
    if source.is_some() {
        parser.expect("TO")?;
    }
    let to = match parser.after("OFFSET", Parser::whole_number)? {
        Some(offset) => {
            parser.expect("PARTITION")?;
            SeekTo::Offset { offset, partition: parser.whole_number()? }
        }
        None => SeekTo::Time(start_at(parser)?),
    };
    Ok(QueryAction::Seek { source, to })
}

fn show(parser: &mut Parser) -> Result<Statement> {
    if !parser.eat("CREATE") {
        return listing(parser).map(Statement::Show);
    }
    if parser.eat("ALL") {
        return Ok(Statement::ShowCreate(None));
    }
    // Other databases have the kind here.
    if !parser.ends_statement(1) {
        _ = parser.skip("STREAM") || parser.skip("TABLE");
    }
    parser.name().map(|name| Statement::ShowCreate(Some(name)))
}

fn listing(parser: &mut Parser) -> Result<Show> {
    if parser.eat("STREAMS") {
        return Ok(Show::Streams { extended: parser.eat("EXTENDED") });
    }
    if parser.eat("TABLES") {
        return Ok(Show::Tables { extended: parser.eat("EXTENDED") });
    }
    if parser.eat("QUERIES") {
        return Ok(Show::Queries { extended: parser.eat("EXTENDED") });
    }
    let all = parser.eat_phrase("ALL TOPICS")?;
    if all || parser.eat("TOPICS") {
        return Ok(Show::Topics { all, extended: parser.eat("EXTENDED") });
    }
    if parser.eat_phrase("CONNECTOR PLUGINS")? {
        return Ok(Show::ConnectorPlugins);
    }
    if let Some(kind) = parser.eat_one_of(CONNECTOR_KINDS) {
        parser.expect("CONNECTORS")?;
        return Ok(Show::Connectors(Some(kind)));
    }
    parser.one_of(&[
        ("CONNECTORS", Show::Connectors(None)),
        ("FUNCTIONS", Show::Functions),
        ("PROPERTIES", Show::Properties),
        ("TYPES", Show::Types),
        ("VARIABLES", Show::Variables),
    ])
}

fn describe(parser: &mut Parser) -> Result<Statement> {
    if let Some(kind) = parser.eat_one_of(&[("STREAMS", SourceKind::Stream), ("TABLES", SourceKind::Table)]) {
        return Ok(Statement::DescribeAll { kind, extended: parser.eat("EXTENDED") });
    }
    let names_more = !parser.ends_statement(1) && parser.spelling(1) != "EXTENDED";
    if names_more && parser.eat("FUNCTION") {
        let name = parser.any_word()?;
        return Ok(Statement::DescribeFunction(Ident { name: name.name.to_uppercase(), ..name }));
    }
    if names_more && parser.eat("CONNECTOR") {
        return name_or_string(parser).map(Statement::DescribeConnector);
    }
    // Before version 0.17, ksqlDB had EXTENDED first, and many tutorials still do.
    let extended_first = names_more && parser.skip("EXTENDED");
    Ok(Statement::Describe { name: parser.name()?, extended: extended_first || parser.eat("EXTENDED") })
}

fn explain(parser: &mut Parser) -> Result<Statement> {
    if parser.skip("(") {
        parser.expect("FORMAT")?;
        let format =
            parser.one_of(&[GraphFormat::Mermaid, GraphFormat::Dot, GraphFormat::Json].map(|one| (one.name(), one)))?;
        parser.expect(")")?;
        let subject = if parser.ends_statement(0) {
            GraphSubject::Service
        } else if parser.ends_statement(1) {
            GraphSubject::Query(parser.name()?)
        } else {
            GraphSubject::Statement(Box::new(parser.nested(statement)?))
        };
        return Ok(Statement::ExplainGraph { format, subject });
    }
    if parser.ends_statement(1) {
        return parser.name().map(Statement::ExplainQuery);
    }
    Ok(Statement::Explain(Box::new(parser.nested(statement)?)))
}

fn query_target(parser: &mut Parser) -> Result<QueryTarget> {
    if parser.eat("ALL") {
        return Ok(QueryTarget::All);
    }
    if !parser.ends_statement(1) {
        parser.skip("QUERY");
    }
    parser.name().map(QueryTarget::Id)
}

fn assigned(parser: &mut Parser) -> Result<String> {
    parser.expect("=")?;
    parser.string()
}

fn variable(parser: &mut Parser) -> Result<String> {
    let name = parser.written();
    if !matches!(parser.peek(0), TokenKind::Word(_)) || name.starts_with(char::is_numeric) || name.contains('@') {
        return Err(parser.missing("a name of letters, digits and underscores"));
    }
    parser.advance();
    Ok(name.to_owned())
}

/// Unquoted, a topic keeps its case and runs to the next space, so that it may hold `-` and `.`.
fn topic(parser: &mut Parser) -> Result<String> {
    if let TokenKind::String(topic) | TokenKind::QuotedName(topic) = parser.peek(0).clone() {
        parser.advance();
        return Ok(topic);
    }
    let start = parser.span().start;
    let mut end = start;
    while parser.span().start == end
        && matches!(parser.peek(0), TokenKind::Word(_) | TokenKind::Number | TokenKind::Symbol("-" | "."))
    {
        end = parser.span().end;
        parser.advance();
    }
    if start == end { Err(parser.missing("a topic")) } else { Ok(parser.text[start..end].to_owned()) }
}

fn print(parser: &mut Parser) -> Result<Statement> {
    let topic = topic(parser)?;
    let from = parser.after("FROM", print_from)?.unwrap_or(PrintFrom::Start(StartAt::Latest));
    let interval = if parser.eat("INTERVAL") || parser.skip("SAMPLE") { Some(parser.whole_number()?) } else { None };
    Ok(Statement::Print(Print { topic, from, interval, limit: parser.after("LIMIT", Parser::whole_number)? }))
}

fn print_from(parser: &mut Parser) -> Result<PrintFrom> {
    if parser.eat("BEGINNING") {
        return Ok(PrintFrom::Start(StartAt::Earliest));
    }
    if let Some(offset) = parser.after("OFFSET", Parser::whole_number)? {
        return Ok(PrintFrom::Offset { offset, partition: parser.after("PARTITION", Parser::whole_number)? });
    }
    start_at(parser).map(PrintFrom::Start)
}

fn start_at(parser: &mut Parser) -> Result<StartAt> {
    let span = parser.span();
    parser.string()?.parse().map_err(|hint: String| Error::at(span, "this is not a time").hint(hint))
}

fn assert(parser: &mut Parser) -> Result<Statement> {
    if parser.eat("VALUES") {
        let target = parser.name()?;
        return row_values(parser, target, "VALUES").map(Statement::AssertValues);
    }
    if parser.eat_phrase("NULL VALUES")? {
        let target = parser.name()?;
        return row_values(parser, target, "KEY").map(Statement::AssertTombstone);
    }
    if let Some(kind) = parser.eat_one_of(SOURCE_KINDS) {
        let (name, columns, properties) = (parser.name()?, columns(parser)?, properties(parser)?);
        return Ok(Statement::AssertSource { kind, name, columns, properties });
    }
    let exists = !parser.eat_phrase("NOT EXISTS")?;
    if parser.eat("TOPIC") {
        let (topic, properties) = (topic(parser)?, properties(parser)?);
        let timeout = parser.after("TIMEOUT", Parser::duration)?;
        return Ok(Statement::AssertTopic(AssertTopic { topic, exists, properties, timeout }));
    }
    parser.expect("SCHEMA")?;
    let (subject, id) = (parser.after("SUBJECT", topic)?, parser.after("ID", Parser::whole_number)?);
    if subject.is_none() && id.is_none() {
        return Err(parser.unexpected());
    }
    let timeout = parser.after("TIMEOUT", Parser::duration)?;
    Ok(Statement::AssertSchema(AssertSchema { subject, id, exists, timeout }))
}
