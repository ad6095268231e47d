//! The statement that declares a source as it is now, which `ALTER`, a `SET` or a `TERMINATE` may have made another
//! than the one that was written.

use freshet_formats::Encoding;
use freshet_plan::{Catalog, Column, Defaults, Kind, Origin, Role, Source, WindowType};
use freshet_sql::with_properties::DERIVED;
use freshet_sql::{
    ColumnDef, ColumnRole, CreateSource, Duration, Ident, Literal, Property, SourceKind, Span, Statement,
    parse_statement,
};

pub(super) fn declaration(source: &Source, catalog: &Catalog, defaults: &Defaults) -> CreateSource {
    let (written, mut properties, is_derived) = match parse_statement(&source.statement) {
        Ok(Statement::CreateSource(create)) => (create.columns, create.properties, false),
        Ok(Statement::CreateAs(create)) => (Vec::new(), create.properties, true),
        _ => (Vec::new(), Vec::new(), true),
    };
    properties.retain(|property| !DERIVED.iter().any(|name| property.name.name.eq_ignore_ascii_case(name)));
    let has = |name: &str| properties.iter().any(|property| property.name.name.eq_ignore_ascii_case(name));

    // What the registry gave is left to it again.
    let is_listed = |column: &&Column| {
        let is_key = column.role == Role::Key;
        let is_on_its_side = |def: &ColumnDef| match def.role {
            ColumnRole::Key | ColumnRole::PrimaryKey => is_key,
            ColumnRole::Value => !is_key,
            ColumnRole::AllHeaders | ColumnRole::Header(_) => false,
        };
        let encoding = if is_key { &source.key_encoding } else { &source.value_encoding };
        match column.role {
            Role::AllHeaders | Role::Header(_) => true,
            _ if is_derived => encoding.schema_id.is_none(),
            _ => !encoding.format.uses_registry() || written.iter().any(is_on_its_side),
        }
    };
    let columns =
        source.columns.iter().filter(is_listed).map(|column| definition(column, source.kind, &written, catalog));

    let (key, value) = (&source.key_encoding, &source.value_encoding);
    let mut implied = vec![("KAFKA_TOPIC", source.topic.clone())];
    if !has("FORMAT") {
        let is_usual = key.format == defaults.key_format || value.format.is_debezium();
        implied.extend((!is_usual).then(|| ("KEY_FORMAT", key.format.name().to_owned())));
        implied.push(("VALUE_FORMAT", value.format.name().to_owned()));
    }
    if value.unwrapped && value.format.supports_wrapping() {
        implied.push(("WRAP_SINGLE_VALUE", "false".to_owned()));
    }
    implied.extend(delimiter("KEY_DELIMITER", key).into_iter().chain(delimiter("VALUE_DELIMITER", value)));
    implied.extend(source.window.into_iter().flat_map(window));
    implied.retain(|(name, _)| !has(name));
    properties.extend(implied.into_iter().map(|(name, value)| property(name, value)));
    CreateSource {
        kind: source_kind(source.kind),
        name: Ident::new(&source.name),
        or_replace: false,
        if_not_exists: false,
        read_only: source.origin == Origin::ReadOnly,
        global: source.origin == Origin::Global,
        columns: columns.collect(),
        properties,
    }
}

pub(super) fn source_kind(kind: Kind) -> SourceKind {
    if kind == Kind::Stream { SourceKind::Stream } else { SourceKind::Table }
}

pub(super) fn property(name: &str, value: String) -> Property {
    Property { name: Ident::new(name), value: Literal::String(value), value_span: Span::default() }
}

/// It keeps the name of a type for as long as that means the same.
fn definition(column: &Column, kind: Kind, written: &[ColumnDef], catalog: &Catalog) -> ColumnDef {
    let Column { field, role } = column;
    let still_holds =
        |def: &&ColumnDef| def.name.name == field.name && catalog.resolve_type(&def.ty).is_ok_and(|ty| ty == field.ty);
    let ty = written.iter().find(still_holds).map_or_else(|| (&field.ty).into(), |def| def.ty.clone());
    let role = match role {
        Role::Key if kind == Kind::Table => ColumnRole::PrimaryKey,
        Role::Key => ColumnRole::Key,
        Role::Value => ColumnRole::Value,
        Role::AllHeaders => ColumnRole::AllHeaders,
        Role::Header(key) => ColumnRole::Header(key.clone()),
    };
    ColumnDef { name: Ident::new(&field.name), ty, role }
}

fn delimiter(name: &'static str, encoding: &Encoding) -> Option<(&'static str, String)> {
    let text = match encoding.delimiter? {
        '\t' => "TAB".to_owned(),
        ' ' => "SPACE".to_owned(),
        other => other.to_string(),
    };
    Some((name, text))
}

fn window(window: WindowType) -> Vec<(&'static str, String)> {
    let mut properties = vec![("WINDOW_TYPE", window.name().to_owned())];
    match window {
        WindowType::Tumbling { size } | WindowType::Hopping { size } => {
            properties.push(("WINDOW_SIZE", Duration(size).to_string()))
        }
        WindowType::Calendar(calendar) => {
            let (size, zone) = calendar.size_and_zone();
            properties.extend([("WINDOW_SIZE", size), ("WINDOW_TIME_ZONE", zone)]);
        }
        WindowType::Session => {}
    }
    properties
}
