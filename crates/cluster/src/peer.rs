//! One server reads some partitions of a table for another's pull query.
//!
//! The question is JSON. The answer is frames, each a kind (1 byte), a length (4 bytes, big-endian) and a payload:
//!
//! ```text
//! START, ROW..., then DONE with a byte for each read that says whether it found a row, or FAILED with a message
//! ```
//!
//! Among the rows, FAILURES has the number of expressions that have failed since the last (8 bytes), and an example.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use freshet_operators::{Notice, Output, Row, Stop};
use freshet_plan::{Keys, Lookup};
use freshet_runtime::{Cause, PartitionRead, Pull, RunningQuery, Runtime, Skipped, Skips};
use freshet_session::{Caller, Session};
use freshet_types::{Arena, PartitionId, Timestamp, codec};
use serde::{Deserialize, Serialize};

use crate::Cluster;

const VERSION: u32 = 1;
const CHUNK_BYTES: usize = 32 << 10;

const START: u8 = 0;
const ROW: u8 = 1;
const DONE: u8 = 2;
const FAILED: u8 = 3;
const FAILURES: u8 = 4;

/// Carries a question to another server, as the user who sent the pull query.
pub trait PeerLink: Send {
    /// Fails if the answer does not begin within a few seconds.
    fn ask(&self, url: &str, question: Vec<u8>) -> io::Result<Box<dyn Read + '_>>;
}

/// The pull query, as both servers must plan it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub sql: String,
    properties: BTreeMap<String, String>,
    variables: BTreeMap<String, String>,
    /// The last command that the asker had applied.
    pub sequence: i64,
}

/// A question, and the partitions and keys that one server is to read for it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PeerRequest {
    version: u32,
    /// The id of the server that it is meant for.
    server: String,
    pub question: Question,
    /// See [`shape`].
    shape: String,
    max_lag: Option<u64>,
    reads: Vec<WireRead>,
}

#[derive(Serialize, Deserialize)]
struct WireRead {
    partition: PartitionId,
    from: Vec<u8>,
    /// `None` for the one key `from`.
    until: Option<Vec<u8>>,
    /// The least and greatest window start, and window end.
    windows: [Timestamp; 4],
}

/// A question that this server can try to answer.
pub struct PeerRead {
    pull: Arc<Pull>,
    holder: Arc<RunningQuery>,
    max_lag: Option<u64>,
    reads: Vec<(Lookup, PartitionId)>,
    runtime: Arc<Runtime>,
}

pub(crate) enum Unanswered {
    /// No row has been written, so another server can be asked.
    Cleanly(String),
    Midway(Stop),
}

impl Question {
    pub fn new(sql: &str, session: &Session, sequence: i64) -> Question {
        let Session { properties, variables, .. } = session.clone();
        Question { sql: sql.to_owned(), properties, variables, sequence }
    }

    /// The asker's session, for the `caller` whose credentials came with the question.
    pub fn session(&self, caller: Caller) -> Session {
        Session { caller, properties: self.properties.clone(), variables: self.variables.clone() }
    }

    pub(crate) fn request(
        &self,
        server: &str,
        shape: String,
        max_lag: Option<u64>,
        reads: &[PartitionRead],
    ) -> Vec<u8> {
        let wire = |&(Lookup { keys, window_starts: starts, window_ends: ends }, partition): &PartitionRead| {
            let (from, until) = match keys.clone() {
                Keys::One(key) => (key, None),
                Keys::Range { from, until } => (from, Some(until)),
            };
            WireRead { partition, from, until, windows: [*starts.start(), *starts.end(), *ends.start(), *ends.end()] }
        };
        let (server, question, reads) = (server.to_owned(), self.clone(), reads.iter().map(wire).collect());
        let request = PeerRequest { version: VERSION, server, question, shape, max_lag, reads };
        serde_json::to_vec(&request).expect("a request is plain data")
    }
}

/// Differs when two servers mean different tables or rows by one query, as just after a `CREATE OR REPLACE`.
pub(crate) fn shape(pull: &Pull, holder: &RunningQuery) -> String {
    let types = pull.plan.plan.result().output.columns.iter().map(|column| format!(" {}", column.ty));
    holder.name().to_owned() + &types.collect::<String>()
}

/// Writes the answer's rows, and returns whether each of the `reads` found any.
pub(crate) fn read_answer(
    mut answer: impl Read,
    reads: usize,
    output: &mut dyn Output,
    skips: &mut Skips,
) -> Result<Vec<bool>, Unanswered> {
    let (mut payload, mut arena, mut has_written) = (Vec::new(), Arena::new(), false);
    let problem = loop {
        match read_frame(&mut answer, &mut payload) {
            Ok(START) => {}
            Ok(ROW) => {
                arena.reset();
                let Ok(values) = codec::read_row(&mut &payload[..], &arena) else {
                    break "a row is garbled".to_owned();
                };
                has_written = true;
                output.write(0, &Row::new(None, Timestamp(0), Some(values))).map_err(Unanswered::Midway)?;
            }
            Ok(FAILURES) if let Some((count, example)) = payload.split_first_chunk() => {
                skips.add(Cause::ExpressionFailed, u64::from_be_bytes(*count), String::from_utf8_lossy(example));
            }
            Ok(DONE) if payload.len() == reads => return Ok(payload.iter().map(|&found| found != 0).collect()),
            Ok(FAILED) => break String::from_utf8_lossy(&payload).into_owned(),
            Ok(_) => break "its answer is not that of a Freshet server".to_owned(),
            Err(error) => break format!("its answer broke off: {error}"),
        }
    };
    Err(match has_written {
        true => Unanswered::Midway(Stop::Failed(format!("another server failed in its part: {problem}").into())),
        false => Unanswered::Cleanly(problem),
    })
}

fn read_frame(answer: &mut impl Read, payload: &mut Vec<u8>) -> io::Result<u8> {
    let mut head = [0; 5];
    answer.read_exact(&mut head)?;
    let [kind, length @ ..] = head;
    let length = u64::from(u32::from_be_bytes(length));
    payload.clear();
    let read = answer.take(length).read_to_end(payload)?;
    if read as u64 == length { Ok(kind) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

impl PeerRequest {
    /// Fails unless `bytes` are a question for this server, in a version that it knows.
    pub fn parse(bytes: &[u8], cluster: &Cluster) -> Result<PeerRequest, String> {
        let request: PeerRequest = serde_json::from_slice(bytes)
            .map_err(|error| format!("this is not a Freshet server's question: {error}"))?;
        if request.version != VERSION {
            return Err(format!("the question has version {}, and this server knows {VERSION}", request.version));
        }
        if request.server != cluster.runtime.services().node.id() {
            return Err("its address leads to another server: see ksql.advertised.listener".to_owned());
        }
        Ok(request)
    }

    /// `pull` and `holder` are what this server has planned for the question. `None` if the asker meant other rows.
    pub fn into_read(self, cluster: &Cluster, pull: Arc<Pull>, holder: Arc<RunningQuery>) -> Option<PeerRead> {
        if shape(&pull, &holder) != self.shape {
            return None;
        }
        let read = |WireRead { partition, from, until, windows: [a, b, c, d] }| {
            let keys = match until {
                None => Keys::One(from),
                Some(until) => Keys::Range { from, until },
            };
            (Lookup { keys, window_starts: a..=b, window_ends: c..=d }, partition)
        };
        let reads = self.reads.into_iter().map(read).collect();
        Some(PeerRead { pull, holder, max_lag: self.max_lag, reads, runtime: cluster.runtime.clone() })
    }
}

impl PeerRead {
    /// The topics whose records it shows.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.pull.plan.plan.sources().map(|source| source.topic.as_str())
    }

    /// `send` takes each chunk of the answer. It may block, and says whether the asker is still there.
    pub fn answer(self, send: impl FnMut(Vec<u8>) -> bool) {
        let reads: Vec<PartitionRead> = self.reads.iter().map(|(lookup, partition)| (lookup, *partition)).collect();
        let mut frames = Frames { bytes: Vec::new(), untold: Skips::default(), send };
        // A scan may take long to find its first row, and must not be taken for a server that hangs.
        if reads.iter().any(|(lookup, _)| matches!(lookup.keys, Keys::Range { .. })) {
            frames.add(START, |_| {});
            frames.flush();
        }
        match self.runtime.read_partitions(&self.pull, &self.holder, &reads, self.max_lag, &mut frames) {
            Ok(found) => frames.add(DONE, |out| out.extend(found.into_iter().map(u8::from))),
            Err(error) => frames.add(FAILED, |out| out.extend(error.to_string().bytes())),
        }
        frames.flush();
    }
}

struct Frames<F> {
    bytes: Vec<u8>,
    untold: Skips,
    send: F,
}

impl<F: FnMut(Vec<u8>) -> bool> Frames<F> {
    /// Failures go first, since the asker stops reading at its `LIMIT`.
    fn add(&mut self, kind: u8, write_payload: impl FnOnce(&mut Vec<u8>)) {
        if let Some(Skipped { count, example, .. }) = self.untold.0.pop() {
            self.write_frame(FAILURES, |out| out.extend(count.to_be_bytes().into_iter().chain(example.bytes())));
        }
        self.write_frame(kind, write_payload);
    }

    fn write_frame(&mut self, kind: u8, write_payload: impl FnOnce(&mut Vec<u8>)) {
        self.bytes.extend([kind, 0, 0, 0, 0]);
        let start = self.bytes.len();
        write_payload(&mut self.bytes);
        let length = (self.bytes.len() - start) as u32;
        self.bytes[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }

    fn flush(&mut self) -> bool {
        (self.send)(std::mem::take(&mut self.bytes))
    }
}

impl<F: FnMut(Vec<u8>) -> bool> Output for Frames<F> {
    fn write(&mut self, _: usize, row: &Row) -> Result<(), Stop> {
        row.values.into_iter().for_each(|values| self.add(ROW, |out| codec::write_row(values, out)));
        if self.bytes.len() < CHUNK_BYTES || self.flush() { Ok(()) } else { Err(Stop::Enough) }
    }

    fn notice(&mut self, notice: Notice) {
        if let Notice::ExpressionFailed(error) = notice {
            self.untold.add(Cause::ExpressionFailed, 1, error);
        }
    }
}
