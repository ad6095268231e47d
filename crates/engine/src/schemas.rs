//! What statements do to Schema Registry.

use std::sync::atomic::{AtomicU32, Ordering};

use freshet_formats::registry::{BuiltInRegistry, Registry, RegistryClient, Schema, SchemaId};
use freshet_formats::{FormatError, Formats, Side, SubjectStrategy};
use freshet_plan::{Change, Origin, Source};
use freshet_settings::Settings;

use crate::{Error, ErrorKind};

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
        let Some(source) = change.defined_source() else { continue };
        for (side, columns) in [(Side::Key, source.key_fields()), (Side::Value, source.value_fields())] {
            let layout = source.layout(side, &columns);
            if layout.encoding.format.uses_registry()
                && !layout.encoding.format.is_debezium()
                && !columns.is_empty()
                && (source.origin == Origin::Derived
                    || layout.encoding.schema_id.is_some()
                    || formats.registry()?.version(&layout.subject(), None)?.is_none())
            {
                formats.register(layout)?;
            }
        }
    }
    Ok(())
}

/// For a source whose topic is deleted. A subject that is named for a record alone may serve other topics, and stays.
/// A failure is only logged.
pub(crate) fn delete_subjects(formats: &Formats, source: &Source) {
    let mut own = [Side::Key, Side::Value].into_iter().map(|side| source.layout(side, &[])).filter(|layout| {
        layout.encoding.format.uses_registry() && layout.encoding.subject_strategy != Some(SubjectStrategy::RecordName)
    });
    let deleted = own.try_for_each(|layout| formats.registry()?.delete_subject(&layout.subject()));
    if let Err(error) = deleted {
        tracing::warn!("the schemas of a deleted topic are left behind: {error}");
    }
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

/// The registry as a [`Draft`](crate::Draft) sees it: what is registered here never reaches the real one.
#[derive(Debug)]
pub struct DraftRegistry {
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

    fn referenced(&self, subject: &str, version: i32) -> Result<Option<Schema>, FormatError> {
        self.real.registry()?.referenced(subject, version)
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use freshet_session::Session;

    use super::*;
    use crate::{Engine, Partitions};

    const DECLARE: &str = "CREATE STREAM a (n INT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='AVRO', PARTITIONS=1);";

    #[test]
    fn a_subject_lasts_from_the_script_that_succeeds_until_its_topic_is_deleted() {
        let engine = Engine::in_memory(Settings::default(), Partitions::All).unwrap();
        let run = |script: &str| engine.execute(script, &mut Session::default()).map(drop).map_err(|f| f.error.message);
        let is_registered = || engine.formats().registry().unwrap().version("t-value", None).unwrap().is_some();

        assert!(run(&format!("{DECLARE} DROP STREAM missing;")).is_err());
        assert!(!is_registered());
        let infer = "CREATE STREAM b WITH (KAFKA_TOPIC='t', VALUE_FORMAT='AVRO'); INSERT INTO b (n) VALUES (1);";
        assert_eq!(run(&format!("{DECLARE} {infer} DROP STREAM b;")), Ok(()));
        assert!(is_registered());
        assert_eq!(run("DROP STREAM a DELETE TOPIC;"), Ok(()));
        assert!(!is_registered());
        engine.shut_down();
    }

    #[test]
    fn a_subject_can_be_named_after_its_record() {
        let engine = Engine::in_memory(Settings::default(), Partitions::All).unwrap();
        let run = |script: &str| engine.execute(script, &mut Session::default()).map(drop).map_err(|f| f.error.message);
        let is_registered = |subject| engine.formats().registry().unwrap().version(subject, None).unwrap().is_some();

        for (strategy, subject, is_shared) in
            [("TopicRecordName", "t-shop.Order", false), ("RecordName", "shop.Order", true)]
        {
            let unnamed =
                format!("KAFKA_TOPIC='t', VALUE_FORMAT='AVRO', PARTITIONS=1, VALUE_SUBJECT_NAME_STRATEGY='{strategy}'");
            assert!(
                run(&format!("CREATE STREAM a (n INT) WITH ({unnamed});"))
                    .unwrap_err()
                    .contains("VALUE_SCHEMA_FULL_NAME")
            );
            let with = format!("WITH ({unnamed}, VALUE_SCHEMA_FULL_NAME='shop.Order')");
            let script =
                format!("CREATE STREAM a (n INT) {with}; CREATE STREAM b {with}; INSERT INTO b (n) VALUES (1);");
            assert_eq!(run(&format!("{script} CREATE STREAM c AS SELECT n + 1 AS m FROM b;")), Ok(()));
            assert!(is_registered(subject) && is_registered("C-value") && !is_registered("t-value"));
            assert_eq!(run("DROP STREAM c DELETE TOPIC; DROP STREAM b; DROP STREAM a DELETE TOPIC;"), Ok(()));
            assert_eq!(is_registered(subject), is_shared);
        }
        engine.shut_down();
    }

    #[test]
    fn kafka_with_no_url_has_no_registry() {
        let (settings, _) = Settings::load([("bootstrap.servers".to_owned(), "broker:9092".to_owned())]).unwrap();
        let error = open_registry(&settings).unwrap().registry().unwrap_err();
        assert!(error.to_string().contains("ksql.schema.registry.url"));
    }

    #[test]
    fn the_registrys_secrets_are_hidden_and_no_request_changes_them() {
        for name in ["url", "basic.auth.user.info", "bearer.auth.token", "ssl.keystore.password"] {
            let given = BTreeMap::from([(format!("ksql.schema.registry.{name}"), "http://a:secret@host".to_owned())]);
            let (settings, _) = Settings::load(given.clone()).unwrap();
            assert!(
                settings.list(&BTreeMap::new()).iter().filter_map(|p| p.value.as_ref()).all(|v| !v.contains("secret"))
            );
            assert!(settings.for_request(&given).is_err());
        }
    }
}
