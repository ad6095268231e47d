//! The `WITH` clause: its properties by name, and how they say that records are written.

use std::collections::BTreeMap;

use freshet_formats::registry::SchemaId;
use freshet_formats::{Encoding, Format, Nullable, Side, SubjectStrategy, parse_delimiter};
use freshet_sql::with_properties::{DECLARED, DERIVED, SHARED};
use freshet_sql::{Error, Literal, Property, Result, Span};
use freshet_types::Field;

/// Checked properties, found by name.
pub(super) struct Properties<'a>(BTreeMap<String, &'a Property>);

impl<'a> Properties<'a> {
    pub fn of_declared_source(properties: &'a [Property]) -> Result<Properties<'a>> {
        Properties::new(properties, &[&SHARED[..], &DECLARED].concat())
    }

    pub fn of_derived_source(properties: &'a [Property]) -> Result<Properties<'a>> {
        Properties::new(properties, &[&SHARED[..], &DERIVED].concat())
    }

    pub fn new(properties: &'a [Property], known: &[&str]) -> Result<Properties<'a>> {
        let mut by_name = BTreeMap::new();
        for property in properties {
            let (name, span) = (property.name.name.to_uppercase(), property.name.span);
            if !known.contains(&name.as_str()) {
                let error = Error::at(span, format!("this statement has no property {name}"));
                return Err(error.suggest(&name, known.iter().copied()));
            }
            if by_name.insert(name.clone(), property).is_some() {
                return Err(Error::at(span, format!("{name} is given twice")));
            }
        }
        Ok(Properties(by_name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Of the value of `name`, or nowhere.
    pub fn span(&self, name: &str) -> Span {
        self.0.get(name).map_or(Span::default(), |property| property.value_span)
    }

    pub fn error(&self, name: &str, message: impl Into<String>) -> Error {
        Error::at(self.span(name), message)
    }

    pub fn text(&self, name: &str) -> Result<Option<String>> {
        self.parse(name, |text| Ok(text.to_owned()))
    }

    /// As in ksqlDB, a value means the same with quotes and without.
    pub fn parse<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>> {
        let text = match self.0.get(name).map(|property| &property.value) {
            None | Some(Literal::Null) => return Ok(None),
            Some(Literal::String(text)) => text.clone(),
            Some(literal) => literal.to_string(),
        };
        parse(&text).map(Some).map_err(|cause| self.error(name, format!("invalid {name}: {cause}")))
    }

    pub fn count<T: std::str::FromStr + PartialOrd + From<u8>>(&self, name: &str) -> Result<Option<T>> {
        self.parse(name, |text| {
            let count = text.trim().parse().ok().filter(|count| *count >= T::from(1));
            count.ok_or_else(|| format!("{text} is not a whole number in range, from 1 up"))
        })
    }

    pub fn format(&self, side: Side) -> Result<Option<Format>> {
        let name = format!("{}_FORMAT", prefix(side));
        if self.has(&name) && self.has("FORMAT") {
            let error = self.error("FORMAT", format!("FORMAT sets both formats, so it cannot be given with {name}"));
            return Err(error.hint("use KEY_FORMAT and VALUE_FORMAT"));
        }
        let name = if self.has(&name) { &name } else { "FORMAT" };
        self.parse(name, |text| text.parse().map_err(|error: freshet_formats::FormatError| error.to_string()))
    }

    /// The encoding of `columns`. What the clause does not say is taken from `inherited`.
    pub fn encoding(
        &self,
        side: Side,
        columns: &[Field],
        inherited: &Encoding,
        wrap: Option<bool>,
    ) -> Result<Encoding> {
        let format = self.format(side)?.unwrap_or(inherited.format);
        let name = |suffix| format!("{}_{suffix}", prefix(side));
        self.only_for(&name("DELIMITER"), format, format == Format::Delimited)?;
        let kept = if format == inherited.format { inherited.clone() } else { Encoding::new(format) };
        let mut encoding = self.schema_options(side, Encoding { schema_id: None, ..kept })?;
        let delimiter = self.parse(&name("DELIMITER"), |text| parse_delimiter(text).map_err(|e| e.to_string()))?;
        encoding.delimiter = delimiter.or(encoding.delimiter);
        encoding.unwrapped = match side {
            Side::Key => columns.len() == 1 && format.supports_unwrapping(),
            Side::Value => self.unwraps_value(format, columns.len(), wrap)?,
        };
        freshet_formats::check(&encoding, side, columns)
            .map_err(|error| self.error(&name("FORMAT"), error.to_string()))?;
        Ok(encoding)
    }

    /// `encoding` with what the clause says about its schema.
    pub fn schema_options(&self, side: Side, mut encoding: Encoding) -> Result<Encoding> {
        const AVRO_NAME: &str = "VALUE_AVRO_SCHEMA_FULL_NAME";
        let format = encoding.format;
        let [id, mut full_name, nullable] = ["SCHEMA_ID", "SCHEMA_FULL_NAME", "PROTOBUF_NULLABLE_REPRESENTATION"]
            .map(|suffix| format!("{}_{suffix}", prefix(side)));
        if side == Side::Value && self.has(AVRO_NAME) {
            if self.has(&full_name) {
                return Err(self.error(AVRO_NAME, format!("{AVRO_NAME} cannot be given with {full_name}")));
            }
            full_name = AVRO_NAME.to_owned();
        }
        let strategy = format!("{}_SUBJECT_NAME_STRATEGY", prefix(side));
        self.only_for(&id, format, format.uses_registry() && !format.is_debezium())?;
        self.only_for(&full_name, format, format.uses_registry())?;
        self.only_for(&strategy, format, format.uses_registry())?;
        self.only_for(&nullable, format, format.is_protobuf())?;

        encoding.schema_id = self.count(&id)?.map(SchemaId);
        let name = self.parse(&full_name, |text| match text.trim() {
            "" => Err("it cannot be empty".to_owned()),
            name => Ok(name.to_owned()),
        })?;
        encoding.schema_name = name.or(encoding.schema_name.filter(|_| encoding.schema_id.is_none()));
        // A result has other columns than its source, so it does not inherit the subject of its source's record.
        encoding.subject_strategy = self.parse(&strategy, subject_strategy)?.flatten();
        if encoding.subject_strategy.is_some() && !self.has(&full_name) {
            return Err(self.error(&strategy, format!("this {strategy} needs the record's name in {full_name}")));
        }
        let nullable = self.parse(&nullable, |text| match text.to_uppercase().as_str() {
            "OPTIONAL" => Ok(Nullable::Optional),
            "WRAPPER" => Ok(Nullable::Wrapper),
            _ => Err("use OPTIONAL or WRAPPER".to_owned()),
        })?;
        encoding.nullable = nullable.or(encoding.nullable);
        Ok(encoding)
    }

    pub fn only_for(&self, name: &str, format: Format, applies: bool) -> Result<()> {
        match self.has(name) && !applies {
            true => Err(self.error(name, format!("{name} does not apply to the {format} format"))),
            false => Ok(()),
        }
    }

    pub fn unwraps_value(&self, format: Format, column_count: usize, default: Option<bool>) -> Result<bool> {
        const NAME: &str = "WRAP_SINGLE_VALUE";
        let supports = |wrap| if wrap { format.supports_wrapping() } else { format.supports_unwrapping() };
        match self.parse(NAME, |text| text.to_lowercase().parse::<bool>().map_err(|_| "use true or false".into()))? {
            Some(wrap) if !supports(wrap) => {
                Err(self.error(NAME, format!("the {} format does not support {NAME}={wrap}", format.name())))
            }
            Some(_) if column_count != 1 => Err(self.error(NAME, format!("{NAME} needs exactly one value column"))),
            Some(wrap) => Ok(!wrap),
            None => Ok(column_count == 1 && default == Some(false) && supports(false)),
        }
    }
}

/// By its short name, or that of Confluent's class.
fn subject_strategy(text: &str) -> Result<Option<SubjectStrategy>, String> {
    match text.rsplit('.').next().unwrap_or(text).to_uppercase().trim_end_matches("STRATEGY") {
        "TOPICNAME" => Ok(None),
        "RECORDNAME" => Ok(Some(SubjectStrategy::RecordName)),
        "TOPICRECORDNAME" => Ok(Some(SubjectStrategy::TopicRecordName)),
        _ => Err("use TopicName, RecordName or TopicRecordName".to_owned()),
    }
}

pub(super) fn prefix(side: Side) -> &'static str {
    match side {
        Side::Key => "KEY",
        Side::Value => "VALUE",
    }
}
