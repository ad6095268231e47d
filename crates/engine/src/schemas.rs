//! What statements do to Schema Registry.

use std::sync::atomic::{AtomicU32, Ordering};

use freshet_formats::registry::{BuiltInRegistry, Registry, RegistryClient, Schema, SchemaId, subject};
use freshet_formats::{FormatError, Formats, Side};
use freshet_plan::{Change, Origin, Source};

use crate::{Error, ErrorKind, Settings};

impl From<FormatError> for Error {
    fn from(error: FormatError) -> Error {
        match error {
            FormatError::Invalid(message) => Error::invalid(message),
            FormatError::Unavailable(message) => Error::new(ErrorKind::Unavailable, message),
        }
    }
}

/// On Kafka there is no built-in registry: other servers and clients could not read its ids.
pub(crate) fn open_registry(settings: &Settings) -> Result<Formats, FormatError> {
    Ok(match &settings.bootstrap_servers {
        _ if !settings.registry.urls.is_empty() => Formats::new(RegistryClient::new(&settings.registry)?),
        Some(_) => Formats::without_registry(),
        None => Formats::new(BuiltInRegistry::open(&settings.data_dir.join("schemas.json"))?),
    })
}

/// The subject of a declared source may belong to whoever fills its topic, so one that exists is left as it is.
pub(crate) fn register(formats: &Formats, changes: &[Change]) -> Result<(), FormatError> {
    for change in changes {
        let Change::PutSource(source) = change else { continue };
        for (side, columns) in [(Side::Key, source.key_fields()), (Side::Value, source.value_fields())] {
            let layout = source.layout(side, &columns);
            if layout.encoding.format.uses_registry()
                && !columns.is_empty()
                && (source.origin == Origin::Derived
                    || layout.encoding.schema_id.is_some()
                    || formats.registry()?.version(&subject(&source.topic, side), None)?.is_none())
            {
                formats.register(layout)?;
            }
        }
    }
    Ok(())
}

pub(crate) fn delete_subjects(formats: &Formats, source: &Source) -> Result<(), FormatError> {
    let sides = [(Side::Key, &source.key_encoding), (Side::Value, &source.value_encoding)];
    let mut registered = sides.into_iter().filter(|(_, encoding)| encoding.format.uses_registry());
    registered.try_for_each(|(side, _)| formats.registry()?.delete_subject(&subject(&source.topic, side)))
}

/// `source` as `INSERT ... VALUES` writes it: with its topic's own schemas where they fit, so that a key has the bytes
/// that the topic's producers give it.
pub(crate) fn with_latest_schemas(formats: &Formats, source: &Source) -> Result<Source, FormatError> {
    let mut pinned = source.clone();
    let sides = [
        (Side::Key, source.key_fields(), &mut pinned.key_encoding),
        (Side::Value, source.value_fields(), &mut pinned.value_encoding),
    ];
    for (side, columns, encoding) in sides {
        if encoding.format.uses_registry() && encoding.schema_id.is_none() && !columns.is_empty() {
            encoding.schema_id = formats.latest_fitting(source.layout(side, &columns))?;
        }
    }
    Ok(pinned)
}

/// The registry as a script's rehearsal sees it: what is registered here never reaches the real one.
#[derive(Debug)]
pub(crate) struct DraftRegistry {
    real: Formats,
    drafts: BuiltInRegistry,
    /// Counts down from beyond the ids that a real registry gives.
    next_id: AtomicU32,
}

impl DraftRegistry {
    pub fn over(real: &Formats) -> Formats {
        if real.registry().is_err() {
            return real.clone();
        }
        Formats::new(DraftRegistry { real: real.clone(), drafts: BuiltInRegistry::default(), next_id: u32::MAX.into() })
    }
}

impl Registry for DraftRegistry {
    fn schema(&self, id: SchemaId) -> Result<Option<Schema>, FormatError> {
        self.drafts.schema(id)?.map_or_else(|| self.real.registry()?.schema(id), |draft| Ok(Some(draft)))
    }

    fn version(&self, subject: &str, version: Option<i32>) -> Result<Option<(SchemaId, Schema)>, FormatError> {
        match self.drafts.version(subject, None)? {
            Some(draft) if version.is_none() => Ok(Some(draft)),
            _ => self.real.registry()?.version(subject, version),
        }
    }

    fn register(&self, subject: &str, schema: &Schema, _: Option<SchemaId>) -> Result<SchemaId, FormatError> {
        self.drafts.register(subject, schema, Some(SchemaId(self.next_id.fetch_sub(1, Ordering::Relaxed))))
    }

    fn delete_subject(&self, subject: &str) -> Result<(), FormatError> {
        self.drafts.delete_subject(subject)
    }
}
