//! A stream or table, exactly as ksqlDB has stored it.

use freshet_formats::registry::SchemaId;
use freshet_formats::{Encoding, Format, Nullable, Side, parse_delimiter};
use freshet_plan::{Column, Kind, Origin, Role, Source, TimestampColumn, WindowType};
use freshet_sql::{ColumnDef, ColumnRole};
use freshet_types::{Field, Millis};

use super::{Ddl, Formats, WindowInfo};
use crate::Obstacle;

impl Ddl {
    pub fn creates(&self) -> Option<Kind> {
        match self.kind.as_str() {
            "createStreamV1" => Some(Kind::Stream),
            "createTableV1" => Some(Kind::Table),
            _ => None,
        }
    }

    /// `is_written` says that the command also starts a query that writes its topic.
    pub fn source(&self, kind: Kind, statement: &str, is_written: bool) -> Result<Source, Obstacle> {
        let columns = columns_of(&self.schema)?;
        let keys = columns.iter().filter(|column| column.role == Role::Key).count();
        let source = Source {
            name: self.source_name.clone(),
            kind,
            columns,
            topic: self.topic_name.clone(),
            key_encoding: self.formats.encoding(Side::Key, keys)?,
            value_encoding: self.formats.encoding(Side::Value, 0)?,
            window: self.window_info.as_ref().map(WindowInfo::window).transpose()?,
            timestamp: self.timestamp_column.as_ref().map(|time| TimestampColumn {
                name: time.column.clone(),
                fields: Vec::new(),
                format: time.format.clone(),
                is_expression: false,
            }),
            max_ahead: None,
            dead_letter_topic: None,
            origin: match self.is_source {
                Some(true) => Origin::ReadOnly,
                _ if is_written => Origin::Derived,
                _ => Origin::Declared,
            },
            statement: statement.to_owned(),
        };
        let fields = source.row_fields();
        let (system, own) = fields.split_at(source.system_column_count());
        // A PARTITION BY ROWTIME names its key so, in Freshet too.
        let mut others = source.columns.iter().filter(|it| !is_written || it.role != Role::Key).map(|it| &it.field);
        if let Some(Field { name, .. }) = others.find(|field| system.iter().any(|it| it.name == field.name)) {
            return Err(format!("its column {name} has the name of a system column"));
        }
        if let Some(time) = source.timestamp.as_ref().filter(|time| own.iter().all(|field| field.name != time.name)) {
            return Err(format!("its TIMESTAMP is {}, which is none of its columns", time.name));
        }
        for (side, columns) in [(Side::Key, source.key_fields()), (Side::Value, source.value_fields())] {
            freshet_formats::check(source.layout(side, &columns).encoding, side, &columns)
                .map_err(|it| it.to_string())?;
        }
        Ok(source)
    }
}

pub(super) fn columns_of(schema: &str) -> Result<Vec<Column>, Obstacle> {
    let unreadable = |error: freshet_sql::Error| format!("the schema ({schema}) cannot be read: {}", error.message);
    let column = |definition: ColumnDef| {
        let role = match definition.role {
            ColumnRole::Value => Role::Value,
            ColumnRole::Key | ColumnRole::PrimaryKey => Role::Key,
            ColumnRole::AllHeaders => Role::AllHeaders,
            ColumnRole::Header(name) => Role::Header(name),
        };
        Ok(Column { field: Field::new(definition.name.name, definition.ty.resolve(&|_| None)?), role })
    };
    freshet_sql::parse_columns(schema).and_then(|all| all.into_iter().map(column).collect()).map_err(unreadable)
}

impl WindowInfo {
    fn window(&self) -> Result<WindowType, Obstacle> {
        match (self.kind.as_str(), self.size.map(|seconds| Millis((seconds * 1000.0).round() as i64))) {
            ("SESSION", _) => Ok(WindowType::Session),
            ("TUMBLING", Some(size)) => Ok(WindowType::Tumbling { size }),
            ("HOPPING", Some(size)) => Ok(WindowType::Hopping { size }),
            (kind, _) => Err(format!("its {kind} window is of an unknown kind, or has no size")),
        }
    }
}

impl Formats {
    /// `keys` is the number of key columns.
    pub fn encoding(&self, side: Side, keys: usize) -> Result<Encoding, Obstacle> {
        let (stored, features) = match side {
            Side::Key => (&self.key_format, &self.key_features),
            Side::Value => (&self.value_format, &self.value_features),
        };
        let mut encoding = Encoding::new(stored.format.parse::<Format>().map_err(|error| error.to_string())?);
        encoding.unwrapped = features.iter().any(|feature| feature == "UNWRAP_SINGLES")
            || match side {
                Side::Key => keys == 1 && encoding.format.supports_unwrapping() && !encoding.format.supports_wrapping(),
                Side::Value => self.options.iter().any(|option| option == "UNWRAP_SINGLE_VALUES"),
            };
        for (name, value) in &stored.properties {
            let unknown = || format!("its {side} format has {name}={value}, which Freshet does not know");
            match (name.as_str(), value.to_lowercase().as_str()) {
                ("delimiter", _) => encoding.delimiter = Some(parse_delimiter(value).map_err(|it| it.to_string())?),
                ("fullSchemaName", _) => encoding.schema_name = Some(value.clone()),
                ("schemaId", _) => encoding.schema_id = Some(SchemaId(value.parse().map_err(|_| unknown())?)),
                ("nullableRepresentation", "optional") => encoding.nullable = Some(Nullable::Optional),
                ("nullableRepresentation", "wrapper") => encoding.nullable = Some(Nullable::Wrapper),
                // The columns' types show it.
                ("unwrapPrimitives", _) => {}
                _ => return Err(unknown()),
            }
        }
        Ok(encoding)
    }
}
