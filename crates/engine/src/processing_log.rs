//! ksqlDB's processing log: a JSON record for each record that a query could not process, and for each failure.
//!
//! It is for people to read, and written outside any transaction: an entry may be repeated, or left out of a flood.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use freshet_formats::Side;
use freshet_log::{Log, NewTopic, Record, partition_for};
use freshet_runtime::{Cause, Event, ProcessingLog};
use freshet_session::Session;
use freshet_sql::{Ident, Literal};
use serde_json::{Value, json};

use crate::topics::create_if_missing;
use crate::{Engine, Error, Result};

const INTERVAL: Duration = Duration::from_millis(200);

const COLUMNS: &str = "LOGGER STRING, LEVEL STRING, `TIME` BIGINT, MESSAGE STRUCT<`TYPE` INT, \
    DESERIALIZATIONERROR STRUCT<TARGET STRING, ERRORMESSAGE STRING, RECORDB64 STRING, CAUSE ARRAY<STRING>, `topic` STRING>, \
    RECORDPROCESSINGERROR STRUCT<ERRORMESSAGE STRING, RECORD STRING, CAUSE ARRAY<STRING>>, \
    PRODUCTIONERROR STRUCT<ERRORMESSAGE STRING>, \
    SERIALIZATIONERROR STRUCT<TARGET STRING, ERRORMESSAGE STRING, RECORD STRING, CAUSE ARRAY<STRING>, `topic` STRING>, \
    KAFKASTREAMSTHREADERROR STRUCT<ERRORMESSAGE STRING, THREADNAME STRING, CAUSE ARRAY<STRING>>>";

/// Creates the topic and the stream, if the settings ask for them.
pub(crate) fn set_up(engine: &Engine, topic: &str) -> Result<()> {
    let (settings, log) = (engine.settings(), &engine.settings().processing_log);
    if log.creates_topic {
        let (partitions, replicas) = (log.partitions.map_or(1, Into::into), log.replicas.map(Into::into));
        create_if_missing(engine.log(), &NewTopic { replicas, ..NewTopic::new(topic, partitions) })?;
    }
    let name = Ident::as_written(&log.stream);
    let may_declare = settings.queries_file.is_none() && engine.degraded().is_none();
    if log.creates_stream && may_declare && engine.catalog().find_source(&name.name).is_none() {
        let topic = Literal::String(topic.to_owned());
        let with = format!("KAFKA_TOPIC={topic}, KEY_FORMAT='KAFKA', VALUE_FORMAT='JSON'");
        let sql = format!("CREATE STREAM IF NOT EXISTS {name} ({COLUMNS}) WITH ({with});");
        engine.execute(&sql, &mut Session::default()).map_err(|failure| {
            let cause = failure.error.message.lines().next().unwrap_or_default();
            Error::new(failure.error.kind, format!("cannot declare the processing log's stream: {cause}"))
        })?;
    }
    Ok(())
}

/// The turn of the thread that writes it. The last is after the engine is shut down.
pub(crate) fn write() -> impl FnMut(&Engine) -> Option<Duration> {
    let mut last_error = None;
    move |engine| {
        let is_last = engine.check_is_running().is_err();
        let error = engine.runtime().processing_log.as_ref().and_then(|log| write_events(log, engine.log()).err());
        if let Some(error) = error.filter(|error| last_error.as_ref() != Some(error)) {
            tracing::warn!("cannot write the processing log: {error}");
            last_error = Some(error);
        }
        (!is_last).then_some(INTERVAL)
    }
}

fn write_events(log: &ProcessingLog, to: &dyn Log) -> freshet_log::Result<()> {
    let (events, left_out) = log.take();
    if left_out > 0 {
        tracing::warn!("{left_out} entries were left out of the processing log, which cannot keep up");
    }
    if events.is_empty() {
        return Ok(());
    }
    let partitions = to.partition_count(&log.topic)?;
    let values: Vec<_> = events.iter().map(|event| entry(event).to_string()).collect();
    let records = events.iter().zip(&values).map(|(event, value)| {
        let record = Record { value: Some(value.as_bytes()), timestamp: Some(event.at), ..Record::default() };
        (partition_for(event.query.0.as_bytes(), partitions), record)
    });
    to.append(&log.topic, &records.collect::<Vec<_>>())
}

fn entry(Event { query, at, cause, side, message, topic, record }: &Event) -> Value {
    let target = if *side == Some(Side::Key) { "key" } else { "value" };
    let (text, causes) = (record.as_deref().map(String::from_utf8_lossy), [message]);
    let (step, number, field, details) = match cause {
        Some(Cause::Undecodable) => {
            let encoded = record.as_ref().map(|record| BASE64_STANDARD.encode(record));
            let details = json!({"target": target, "errorMessage": message, "recordB64": encoded, "cause": causes, "topic": topic});
            (".KsqlTopic.Source.deserializer", 0, "deserializationError", details)
        }
        Some(Cause::Unencodable) => {
            let details =
                json!({"target": target, "errorMessage": message, "record": text, "cause": causes, "topic": topic});
            (".Sink.serializer", 3, "serializationError", details)
        }
        Some(_) => ("", 1, "recordProcessingError", json!({"errorMessage": message, "record": text, "cause": causes})),
        None => {
            ("", 4, "kafkaStreamsThreadError", json!({"errorMessage": message, "threadName": query.0, "cause": causes}))
        }
    };
    let mut message = json!({
        "type": number,
        "deserializationError": null,
        "recordProcessingError": null,
        "productionError": null,
        "serializationError": null,
        "kafkaStreamsThreadError": null,
    });
    message[field] = details;
    json!({"level": "ERROR", "logger": format!("processing.{query}{step}"), "time": at.0, "message": message})
}
