//! A query's header, rows and end, in each of the forms that ksqlDB's clients read.

use std::sync::Arc;

use axum::http::StatusCode;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use freshet_engine::{ClientRow, Demand, End, PreparedQuery, QueryKind, RowSink, Skipped, Skips};
use freshet_formats::json::{write_rest_value, write_string};
use freshet_formats::{Encoder, Encoding, Format, Formats, Layout, Side, generated_schema};
use freshet_types::{Field, Value};
use serde_json::json;

use crate::entities;
use crate::error::ApiError;
use crate::row_stream::Chunks;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// One JSON array with a message on each line, so a client can parse it whole or line by line.
    Messages,
    /// The same, with each row as the base64 of a Protobuf message.
    Protobuf,
    /// A line with the header, and a line with an array for each row.
    Delimited,
    /// The same, in one JSON array.
    Array,
    /// A message on each line, for a WebSocket to send one by one.
    Socket,
}

impl Form {
    /// Whether a row is a bare array, and not a message.
    pub fn is_bare(self) -> bool {
        matches!(self, Form::Delimited | Form::Array)
    }
}

/// Where a reply says what its query has left out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Warnings {
    AmongRows,
    InTrailers,
}

/// Gathers a reply's bytes. `PRINT` gives lines of text in every form but `Socket`.
pub(crate) struct RowFormat {
    pub bytes: Vec<u8>,
    form: Form,
    kind: QueryKind,
    columns: Arc<[Field]>,
    takes_deletes: bool,
    warnings: Warnings,
    /// The warnings that are not among the rows.
    pub for_trailers: Skips,
    protobuf: Option<Box<dyn Encoder>>,
    scratch: Vec<u8>,
    /// Why the reply ends with an error, however the query ends. No more rows are taken.
    pub failure: Option<ApiError>,
}

impl RowFormat {
    /// It begins with the header.
    pub fn new(query: &PreparedQuery, form: Form, warnings: Warnings) -> Result<RowFormat, ApiError> {
        let mut format = RowFormat {
            bytes: Vec::with_capacity(512),
            form,
            kind: query.kind,
            columns: query.columns.clone(),
            takes_deletes: query.insists_on_deletes || !form.is_bare(),
            warnings,
            for_trailers: Skips::default(),
            protobuf: None,
            scratch: Vec::new(),
            failure: None,
        };
        if query.kind != QueryKind::Print {
            format.write_header(query)?;
            format.end_element();
        }
        Ok(format)
    }

    fn write_header(&mut self, query: &PreparedQuery) -> Result<(), ApiError> {
        let out = &mut self.bytes;
        match self.form {
            Form::Messages | Form::Protobuf => {
                out.extend_from_slice(br#"[{"header":{"queryId":"#);
                write_string(&query.id.0, out);
                out.extend_from_slice(br#","schema":"#);
                write_string(&query.schema(), out);
                if self.form == Form::Protobuf {
                    let (encoding, columns) = (&Encoding::new(Format::ProtobufNoSr), &query.columns[..]);
                    let unfit = |error: freshet_formats::FormatError| ApiError::bad_request(error.to_string());
                    out.extend_from_slice(br#","protoSchema":"#);
                    write_string(&generated_schema(encoding, columns).map_err(unfit)?.text, out);
                    let layout = Layout { topic: "", side: Side::Value, encoding, columns };
                    self.protobuf = Some(Formats::without_registry().encoder(layout).map_err(unfit)?);
                }
                out.extend_from_slice(b"}}");
            }
            Form::Delimited | Form::Array => {
                out.extend_from_slice(if self.form == Form::Array { br#"[{"queryId":"# } else { br#"{"queryId":"# });
                match query.kind {
                    QueryKind::Push => write_string(&query.id.0, out),
                    _ => out.extend_from_slice(b"null"),
                }
                out.extend_from_slice(br#","columnNames":"#);
                write_list(&*query.columns, out, |column, out| write_string(&column.name, out));
                out.extend_from_slice(br#","columnTypes":"#);
                write_list(&*query.columns, out, |column, out| write_string(&column.ty.to_string(), out));
                out.push(b'}');
            }
            Form::Socket => out.extend(entities::fields(&query.columns).to_string().bytes()),
        }
        Ok(())
    }

    /// What goes before each element but the first, and after each but the last. A reply that always ends with a message
    /// has its commas after its rows, so that a row's line is whole as soon as it is sent.
    fn separators(&self) -> (&'static [u8], &'static [u8]) {
        match self.form {
            Form::Messages | Form::Protobuf if self.kind == QueryKind::TablePull => (b",\n", b""),
            Form::Messages | Form::Protobuf => (b"", b",\n"),
            Form::Array => (b",", b""),
            Form::Delimited | Form::Socket => (b"", b"\n"),
        }
    }

    fn begin_element(&mut self) {
        self.bytes.extend_from_slice(self.separators().0);
    }

    fn end_element(&mut self) {
        self.bytes.extend_from_slice(self.separators().1);
    }

    fn write_line(&mut self, line: &str) {
        match self.form {
            Form::Socket => write_string(line, &mut self.bytes),
            _ => self.bytes.extend_from_slice(line.as_bytes()),
        }
        self.bytes.push(b'\n');
    }

    fn write_row(&mut self, row: ClientRow) {
        let is_bare = self.form.is_bare() && !row.deleted;
        let out = &mut self.bytes;
        if self.protobuf.is_some() {
            out.extend_from_slice(br#"{"row":{"protobufBytes":"#);
            write_string(&BASE64_STANDARD.encode(&self.scratch), out);
        } else {
            out.extend_from_slice(if is_bare { b"" } else { br#"{"row":{"columns":"# });
            let cells = row.values.iter().zip(&*self.columns);
            write_list(cells, out, |(value, column), out| write_rest_value(value, &column.ty, out));
        }
        if !is_bare {
            out.extend_from_slice(if row.deleted { br#","tombstone":true}}"# } else { b"}}" });
        }
    }

    /// ksqlDB's tokens are a field in the bare forms, and an object with that field in the others.
    fn token_message(&self, name: &str, token: &str) -> serde_json::Value {
        if self.form.is_bare() { json!({name: token}) } else { json!({name: {name: token}}) }
    }

    fn write_message(&mut self, message: serde_json::Value) {
        self.begin_element();
        self.bytes.extend(message.to_string().bytes());
        self.end_element();
    }

    fn last_message(&mut self, end: End) -> Option<serde_json::Value> {
        let is_bare = self.form.is_bare();
        let failure = match (self.failure.take(), end) {
            (Some(failure), _) => failure,
            (_, End::Failed(message)) => ApiError::internal(message),
            _ if is_bare || matches!(self.kind, QueryKind::TablePull | QueryKind::Print) => return None,
            (_, End::LimitReached) => return Some(json!({"finalMessage": "Limit Reached"})),
            (_, End::Complete) => return Some(json!({"finalMessage": "Query Completed"})),
        };
        Some(if is_bare { failure.into_json() } else { json!({"errorMessage": failure.into_json()}) })
    }
}

impl Chunks for RowFormat {
    fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    fn fail(&mut self, failure: ApiError) {
        self.failure = Some(failure);
    }

    /// Readers of the other forms parse every line.
    fn allows_empty_lines(&self) -> bool {
        matches!(self.form, Form::Messages | Form::Protobuf | Form::Array)
    }

    fn take_trailers(&mut self) -> Skips {
        std::mem::take(&mut self.for_trailers)
    }
}

impl RowSink for RowFormat {
    fn push(&mut self, row: ClientRow) {
        if self.failure.is_some() {
            return;
        }
        if let (QueryKind::Print, [Value::String(line)]) = (self.kind, row.values) {
            return self.write_line(line);
        }
        if let Some(encoder) = &mut self.protobuf {
            self.scratch.clear();
            if let Err(error) = encoder.encode(row.values, &mut self.scratch) {
                self.failure =
                    Some(ApiError::new(StatusCode::NOT_ACCEPTABLE, format!("Protobuf cannot hold a row: {error}")));
                return;
            }
        }
        self.begin_element();
        self.write_row(row);
        self.end_element();
    }

    fn flush(&mut self) -> Demand {
        if self.failure.is_some() { Demand::Never } else { Demand::More }
    }

    fn takes_deletes(&self) -> bool {
        self.takes_deletes
    }

    fn remark(&mut self, line: &str) {
        // Each line of this form is a record.
        if self.form != Form::Delimited {
            self.write_line(line);
        }
    }

    fn mark(&mut self, token: &str) {
        // After a failure rows are dropped, so a token would leave a gap.
        if self.failure.is_none() {
            self.write_message(self.token_message("continuationToken", token));
        }
    }

    fn warn(&mut self, skips: &Skips) {
        if self.warnings == Warnings::InTrailers {
            return self.for_trailers.clone_from(skips);
        }
        let warning =
            |one: &Skipped| json!({"message": one.to_string(), "cause": one.cause.name(), "count": one.count});
        // ksqlDB's clients fail on a message with no field that they know, and do nothing with an empty token.
        let mut message = self.token_message("consistencyToken", "");
        message["warnings"] = skips.0.iter().map(warning).collect();
        self.write_message(message);
    }

    fn finish(&mut self, end: End) {
        let is_array = self.allows_empty_lines() && self.kind != QueryKind::Print;
        if let Some(message) = self.last_message(end) {
            self.begin_element();
            self.bytes.extend(message.to_string().bytes());
            self.bytes.extend_from_slice(if is_array { b"" } else { b"\n" });
        }
        if is_array {
            self.bytes.extend_from_slice(b"]\n");
        }
    }
}

fn write_list<T>(items: impl IntoIterator<Item = T>, out: &mut Vec<u8>, write: impl Fn(T, &mut Vec<u8>)) {
    out.push(b'[');
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(b']');
}
