//! One of a case's `inputs` or `outputs`.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use freshet_formats::{Formats, Side};
use freshet_log::{HeaderBuf, Record};
use freshet_plan::Source;
use freshet_types::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::compare::{Decimals, side_matches};
use crate::record_bytes::{decode, encode};
use crate::sandbox::{Fault, Sandbox};

#[derive(Deserialize, Serialize)]
pub(crate) struct TestRecord {
    #[serde(skip_serializing)]
    pub topic: String,
    #[serde(default)]
    key: Json,
    #[serde(default)]
    value: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<TestWindow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    headers: Option<Vec<TestHeader>>,
}

#[derive(Deserialize, Serialize)]
struct TestWindow {
    start: i64,
    end: i64,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
struct TestHeader {
    #[serde(alias = "key")]
    key: String,
    /// Base64.
    #[serde(alias = "value")]
    value: Option<String>,
}

impl TestRecord {
    pub fn write(&self, sandbox: &Sandbox) -> Result<(), Fault> {
        let source = sandbox.source_of(&self.topic)?;
        let mut key = encode(&self.key, source.layout(Side::Key, &source.key_fields()), sandbox.engine.formats())?;
        let plain_key = key.clone();
        if let Some((key, window)) = key.as_mut().zip(self.window.as_ref()) {
            key.extend(
                window.is_session().then_some(window.end).into_iter().chain([window.start]).flat_map(i64::to_be_bytes),
            );
        }
        let value = encode(&self.value, source.layout(Side::Value, &source.value_fields()), sandbox.engine.formats())?;
        let mut headers = HeaderBuf::default();
        for TestHeader { key, value } in self.headers.iter().flatten() {
            let value = value.as_ref().map(|value| BASE64_STANDARD.decode(value)).transpose();
            headers.push(key, value.map_err(|error| format!("header {key}: {error}"))?.as_deref());
        }
        let timestamp = Some(Timestamp(self.timestamp.unwrap_or(0)));
        sandbox.write(
            &self.topic,
            Record { key: key.as_deref(), value: value.as_deref(), timestamp, headers: headers.as_headers() },
            plain_key.as_deref(),
        )
    }

    pub fn read(record: &Record, source: &Source, formats: &Formats) -> Result<TestRecord, String> {
        let (mut key, mut window) = (record.key, None);
        if let Some((key, kind)) = key.as_mut().zip(source.window) {
            let mut take_time = || {
                let (rest, time) = key.split_last_chunk().ok_or("a windowed key has no window")?;
                *key = rest;
                Ok::<_, String>(i64::from_be_bytes(*time))
            };
            let start = take_time()?;
            window = Some(match kind.end_of(Timestamp(start)) {
                Some(end) => TestWindow { start, end: end.0, kind: "time".to_owned() },
                None => TestWindow { start, end: take_time()?, kind: "session".to_owned() },
            });
        }
        let header = |(key, value): (&str, Option<&[u8]>)| TestHeader {
            key: key.to_owned(),
            value: value.map(|value| BASE64_STANDARD.encode(value)),
        };
        Ok(TestRecord {
            topic: source.topic.clone(),
            key: decode(key, source.layout(Side::Key, &source.key_fields()), formats)?,
            value: decode(record.value, source.layout(Side::Value, &source.value_fields()), formats)?,
            timestamp: record.timestamp.map(|time| time.0),
            window,
            headers: Some(record.headers.iter().map(header).collect()).filter(|_| !record.headers.is_empty()),
        })
    }

    pub fn has_null_key(&self) -> bool {
        self.key.is_null()
    }

    pub fn has_key_of(&self, actual: &TestRecord, source: &Source, decimals: Decimals) -> bool {
        side_matches(&self.key, &actual.key, &source.key_encoding, &source.key_fields(), decimals)
    }

    pub fn matches(&self, actual: &TestRecord, source: &Source, decimals: Decimals) -> bool {
        let bounds =
            |record: &TestRecord| record.window.as_ref().map(|window| (window.start, window.end, window.is_session()));
        self.has_key_of(actual, source, decimals)
            && side_matches(&self.value, &actual.value, &source.value_encoding, &source.value_fields(), decimals)
            && bounds(self) == bounds(actual)
            && self.timestamp.is_none_or(|timestamp| Some(timestamp) == actual.timestamp)
            && self.headers.as_deref().is_none_or(|headers| headers == actual.headers.as_deref().unwrap_or_default())
    }
}

impl TestWindow {
    fn is_session(&self) -> bool {
        self.kind.eq_ignore_ascii_case("session")
    }
}
