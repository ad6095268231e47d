//! `CREATE STREAM` and `CREATE TABLE` over a topic, and `ALTER`.

use std::sync::Arc;

use freshet_formats::{Encoding, Format, Side, default_avro_key_name};
use freshet_sql::{ColumnDef, ColumnRole, CreateSource, Error, Ident, Result};
use freshet_types::{Field, SqlType};

use super::columns::Losses;
use super::followers::followers;
use super::inference;
use super::lifecycle;
use super::properties::Properties;
use super::replace::{Replacing, check_source_replacement};
use super::topic;
use crate::select::check_key_type;
use crate::*;

pub(crate) fn create_source(planner: &Planner, create: &CreateSource, text: &str) -> Result<Outcome> {
    let (kind, name) = (Kind::from(create.kind), &create.name);
    let properties = Properties::of_declared_source(&create.properties)?;
    if create.or_replace && (create.read_only || create.global) {
        let message = format!(
            "a {} {} cannot be made with OR REPLACE",
            if create.global { "GLOBAL" } else { "SOURCE" },
            kind.noun()
        );
        return Err(Error::at(name.span, message));
    }
    if let Some(nothing_to_do) = check_name_is_free(planner, name, create.or_replace, create.if_not_exists)? {
        return Ok(nothing_to_do);
    }
    let source = Arc::new(declared_source(planner, create, &properties, text)?);
    if let Some(existing) = planner.catalog.find_source(&name.name) {
        check_source_replacement(existing, &source, Replacing::InPlace)
            .and_then(|()| Losses::between(existing, &source).check_are_unused(existing, planner.catalog))
            .map_err(|error| error.or_at(name.span))?;
    }
    let (partitions, create_topic) = topic::topic_of(planner, &source, &properties, None)?;

    let message = if kind == Kind::Stream { "Stream created" } else { "Table created" };
    let mut outcome = Outcome { create_topic, ..Outcome::new(message, [Change::PutSource(source.clone())]) };
    outcome.changes.extend(followers(planner.catalog, &source));
    if (create.read_only || create.global) && kind == Kind::Table {
        let query = source_table_query(planner, source, partitions);
        outcome.message = format!("Created query with ID {}", query.id);
        outcome.changes.push(Change::put_query(query));
    }
    Ok(outcome)
}

/// What a `CREATE` declares, whatever the catalog holds.
pub(crate) fn describe_declaration(planner: &Planner, create: &CreateSource) -> Result<Source> {
    declared_source(planner, create, &Properties::of_declared_source(&create.properties)?, "")
}

fn declared_source(planner: &Planner, create: &CreateSource, properties: &Properties, text: &str) -> Result<Source> {
    let (kind, name) = (Kind::from(create.kind), &create.name);
    let missing = |property, example| {
        Error::at(name.span, format!("{} needs a {property}", name.name))
            .hint(format!("add {property}='{example}' to the WITH clause"))
    };
    let value_format = properties.format(Side::Value)?.or(planner.defaults.value_format);
    let value_format = value_format.ok_or_else(|| missing("VALUE_FORMAT", "JSON"))?;
    let key_format = if value_format.is_debezium() { value_format } else { planner.defaults.key_format };
    let key_format = properties.format(Side::Key)?.unwrap_or(key_format);
    let columns = add_columns(planner, Vec::new(), &create.columns, kind)?;
    let mut source = Source {
        name: name.name.clone(),
        kind,
        topic: properties.text("KAFKA_TOPIC")?.ok_or_else(|| missing("KAFKA_TOPIC", "name"))?,
        key_encoding: Encoding::new(key_format),
        value_encoding: Encoding::new(value_format),
        window: properties.window()?,
        timestamp: None,
        max_ahead: properties.duration("TIMESTAMP_MAX_AHEAD")?,
        dead_letter_topic: None,
        origin: match create {
            CreateSource { read_only: true, .. } => Origin::ReadOnly,
            CreateSource { global: true, .. } => Origin::Global,
            _ => Origin::Declared,
        },
        statement: text.to_owned(),
        columns,
    };
    inference::infer_columns(planner, &mut source, properties).map_err(|error| error.or_at(name.span))?;
    source.timestamp = properties.timestamp(&source.columns)?;
    source.dead_letter_topic = topic::dead_letter_topic(planner, properties, [&source.topic])?;
    choose_encodings(planner, &mut source, properties).map_err(|error| error.or_at(name.span))?;
    super::debezium::add_options(&mut source, properties)?;
    let problem = match source.key_fields().is_empty() {
        _ if source.columns.is_empty() => "has no columns: list them after its name",
        true if kind == Kind::Table => "is a table, so it needs a PRIMARY KEY column",
        true if source.window.is_some() => "is windowed, so it needs a KEY column",
        _ if create.global && source.window.is_some() => "is GLOBAL, so it cannot be windowed",
        _ if create.global && source.dead_letter_topic.is_some() => {
            "is GLOBAL, so every server reads it, and it cannot have a DEAD_LETTER_TOPIC"
        }
        _ => return Ok(source),
    };
    Err(Error::at(name.span, format!("{} {problem}", name.name)))
}

/// Completes the encodings that `source` has inherited with what its `WITH` clause says.
pub(super) fn choose_encodings(planner: &Planner, source: &mut Source, properties: &Properties) -> Result<()> {
    let wrap = planner.defaults.wrap_single_values;
    if source.origin == Origin::Derived {
        for (side, inherited) in [(Side::Key, &mut source.key_encoding), (Side::Value, &mut source.value_encoding)] {
            if let Some(format) = properties.format(side)?.filter(|format| format.is_debezium()) {
                return Err(Error::new(format!("the {format} format can be read, but not written"))
                    .hint(format!("use {}", format.plain())));
            }
            if inherited.format.is_debezium() {
                *inherited = Encoding::new(inherited.format.plain());
            }
        }
    }
    source.key_encoding = properties.encoding(Side::Key, &source.key_fields(), &source.key_encoding, None)?;
    source.value_encoding = properties.encoding(Side::Value, &source.value_fields(), &source.value_encoding, wrap)?;
    if source.key_encoding.format == Format::Avro && !properties.has("KEY_SCHEMA_FULL_NAME") {
        source.key_encoding.schema_name = Some(default_avro_key_name(&source.name));
    }
    // Debezium's key is a record even when it has one column, which a plain format reads only as a STRUCT.
    let (value_format, key) = (source.value_encoding.format, &source.key_encoding);
    if value_format.is_debezium()
        && (key.format, key.schema_id, key.subject_strategy) == (value_format.plain(), None, None)
        && !matches!(source.key_fields()[..], [Field { ty: SqlType::Struct(_), .. }])
    {
        source.key_encoding = Encoding::new(value_format);
    }
    inference::check_schemas(planner, source)
}

/// `Some` when the name is taken and the statement says that is fine.
pub(super) fn check_name_is_free(
    planner: &Planner,
    name: &Ident,
    or_replace: bool,
    if_not_exists: bool,
) -> Result<Option<Outcome>> {
    if planner.catalog.find_view(&name.name).is_some() {
        return Err(Error::at(name.span, format!("a view named {} exists already", name.name)).hint("DROP it first"));
    }
    let Some(existing) = planner.catalog.find_source(&name.name).filter(|_| !or_replace) else { return Ok(None) };
    let message = format!("a {} named {} exists already", existing.kind.noun(), name.name);
    match if_not_exists {
        true => Ok(Some(Outcome::new(format!("Nothing to do: {message}"), []))),
        false => Err(Error::at(name.span, message).hint("DROP it first, or use CREATE OR REPLACE")),
    }
}

fn source_table_query(planner: &Planner, source: Arc<Source>, partitions: u32) -> PersistentQuery {
    PersistentQuery {
        id: planner.catalog.next_query_id(&format!("CST_{}", source.name)),
        kind: QueryKind::SourceTable,
        target: source.name.clone(),
        statement: source.statement.clone(),
        plan: QueryPlan::holding(source, partitions),
        paused: false,
    }
}

pub(crate) fn alter(planner: &Planner, kind: Kind, name: &Ident, added: &[ColumnDef]) -> Result<Outcome> {
    let existing = lifecycle::source_of_kind(planner, name, kind)?;
    let refuse = |cause: &str| Error::at(name.span, format!("{} cannot be altered: {cause}", name.name));
    match existing.origin {
        Origin::Declared => {}
        Origin::ReadOnly => return Err(refuse("it is a read-only SOURCE")),
        Origin::Global => return Err(refuse("it is a GLOBAL table")),
        Origin::Derived => return Err(refuse("a query defines its columns").hint("use CREATE OR REPLACE")),
    }
    let altered =
        Source { columns: add_columns(planner, existing.columns.clone(), added, kind)?, ..Source::clone(existing) };
    check_source_replacement(existing, &altered, Replacing::InPlace).map_err(|error| error.or_at(name.span))?;
    freshet_formats::check(&altered.value_encoding, Side::Value, &altered.value_fields())
        .map_err(|error| refuse(&error.to_string()))?;
    inference::check_schemas(planner, &altered).map_err(|error| error.or_at(name.span))?;
    let noun = if kind == Kind::Stream { "Stream" } else { "Table" };
    Ok(Outcome::new(format!("{noun} {} altered.", name.name), [Change::PutSource(Arc::new(altered))]))
}

fn add_columns(planner: &Planner, mut columns: Vec<Column>, added: &[ColumnDef], kind: Kind) -> Result<Vec<Column>> {
    for definition in added {
        let column = column(planner, definition, kind)?;
        let refuse = |message: String| Err(Error::at(definition.name.span, message));
        for earlier in &columns {
            match (&earlier.role, &column.role) {
                _ if earlier.field.name == column.field.name => {
                    return refuse(format!("there are two columns named {}", column.field.name));
                }
                (Role::AllHeaders, Role::AllHeaders | Role::Header(_)) | (Role::Header(_), Role::AllHeaders) => {
                    return refuse("a HEADERS column cannot stand beside another header column".to_owned());
                }
                (Role::Header(a), Role::Header(b)) if a == b => {
                    return refuse(format!("there are two HEADER('{a}') columns"));
                }
                _ => {}
            }
        }
        columns.push(column);
    }
    Ok(columns)
}

fn column(planner: &Planner, definition: &ColumnDef, kind: Kind) -> Result<Column> {
    let Ident { name, span } = &definition.name;
    let refuse = |problem: &str| Err(Error::at(*span, format!("the column {name} {problem}")));
    if SYSTEM_COLUMNS.contains(&name.as_str()) {
        return refuse("has a reserved name: every stream and table provides it");
    }
    let ty = planner.catalog.resolve_type(&definition.ty)?;
    let header = SqlType::Struct(vec![Field::new("KEY", SqlType::String), Field::new("VALUE", SqlType::Bytes)]);
    let role = match (&definition.role, kind) {
        (ColumnRole::Value, _) => Role::Value,
        (ColumnRole::Key, Kind::Stream) | (ColumnRole::PrimaryKey, Kind::Table) => {
            check_key_type(&ty, *span)?;
            Role::Key
        }
        (ColumnRole::Key, Kind::Table) => return refuse("is a KEY, but a table has a PRIMARY KEY"),
        (ColumnRole::PrimaryKey, Kind::Stream) => return refuse("is a PRIMARY KEY, but a stream has a plain KEY"),
        (ColumnRole::AllHeaders, _) if ty == SqlType::array(header) => Role::AllHeaders,
        (ColumnRole::AllHeaders, _) => {
            return refuse("holds HEADERS, so its type must be ARRAY<STRUCT<key STRING, value BYTES>>");
        }
        (ColumnRole::Header(key), _) if ty == SqlType::Bytes => Role::Header(key.clone()),
        (ColumnRole::Header(_), _) => return refuse("holds a HEADER, so its type must be BYTES"),
    };
    Ok(Column { field: Field::new(name, ty), role })
}
