//! The `WITH` properties of a source of Debezium's change events.

use freshet_formats::{DebeziumOptions, Format};
use freshet_sql::Result;

use super::properties::Properties;
use crate::{Kind, Source};

pub(super) fn add_options(source: &mut Source, properties: &Properties) -> Result<()> {
    let (format, keys) = (source.value_encoding.format, source.key_fields());
    properties.only_for("DEBEZIUM_UNITS", format, format == Format::DebeziumJson)?;
    properties.only_for("DEBEZIUM_SKIP", format, format.is_debezium())?;
    let (mut options, columns) = (DebeziumOptions::default(), [&keys[..], &source.value_fields()].concat());
    // A stream has no rows for a TRUNCATE to delete.
    options.skips_truncates = format.is_debezium() && source.kind == Kind::Stream;
    properties.parse("DEBEZIUM_UNITS", |text| options.set_units(text, &columns))?;
    properties.parse("DEBEZIUM_SKIP", |text| options.set_skipped(text))?;
    if source.key_encoding.format.is_debezium() {
        source.key_encoding.debezium = options.of_key(&keys);
    }
    source.value_encoding.debezium = options;
    Ok(())
}
