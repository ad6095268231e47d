//! The list of what is measured. The queries are in `bench/queries` and `bench/peers`.

use crate::answers::{self, Answer};
use crate::encoding::Format;
use crate::engine::Engine::{self, Flink, KafkaStreams};
use crate::input::Source::{self, Auctions, Bidders, Bids, PageViews, People, Strangers, Visits};

#[derive(Clone, Copy, PartialEq)]
pub enum Compared {
    /// Every record.
    Stream,
    /// The last value of each key, since engines coalesce updates at different moments.
    Table,
    /// The last value of each window. Flink writes each window once, so all its records count.
    Windows,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    /// Names its SQL files and its Kafka Streams topology.
    pub query: &'static str,
    pub sources: &'static [Source],
    pub format: Format,
    pub answer: Answer,
    /// For each topic that it writes.
    pub outputs: &'static [Compared],
    /// Those of windows are never compared.
    pub compares_keys: bool,
    /// As with windows, the first column is the time at which a row is due, and rows due near the end are not compared.
    pub waits_for_time: bool,
    /// The column that holds the time of the event that caused a row.
    pub latency_column: Option<usize>,
    pub is_stateless: bool,
    /// With none, it compares Freshet's own formats and functions.
    pub peers: &'static [Engine],
    /// It counts in the means, which the workloads with targets of their own do not.
    pub is_averaged: bool,
}

const fn workload(name: &'static str, sources: &'static [Source], compared: Compared, answer: Answer) -> Workload {
    let outputs: &[Compared] = match compared {
        Compared::Stream => &[Compared::Stream],
        Compared::Table => &[Compared::Table],
        Compared::Windows => &[Compared::Windows],
    };
    Workload {
        name,
        query: name,
        sources,
        format: Format::Json,
        answer,
        outputs,
        compares_keys: true,
        waits_for_time: false,
        latency_column: None,
        is_stateless: false,
        peers: if matches!(sources, [PageViews]) { &[] } else { &Engine::PEERS },
        is_averaged: true,
    }
}

const fn stateless(name: &'static str, sources: &'static [Source], answer: Answer) -> Workload {
    Workload { is_stateless: true, ..workload(name, sources, Compared::Stream, answer) }
}

const fn several(
    name: &'static str,
    sources: &'static [Source],
    outputs: &'static [Compared],
    answer: Answer,
) -> Workload {
    Workload { outputs, ..workload(name, sources, Compared::Stream, answer) }.beside(&[KafkaStreams])
}

const Q0: Workload = stateless("q0", &[Bids], answers::q0);
const Q2: Workload = stateless("q2", &[Bids], answers::q2);
const Q17: Workload = Workload { compares_keys: false, ..workload("q17", &[Bids], Compared::Table, answers::q17) };
const FILTER: Workload = stateless("filter", &[PageViews], answers::filter);

pub const ALL: &[Workload] = &[
    Q0.with_latency(4),
    stateless("q1", &[Bids], answers::q1).with_latency(2),
    Q2,
    workload("q3", &[People, Auctions], Compared::Stream, answers::q3),
    workload("q4", &[Auctions, Bids], Compared::Table, answers::q4),
    workload("q5", &[Bids], Compared::Windows, answers::q5),
    workload("q7", &[Bids], Compared::Windows, answers::q7),
    workload("q8", &[People, Auctions], Compared::Windows, answers::q8),
    workload("q11", &[Bids], Compared::Windows, answers::q11),
    Q17,
    workload("q18", &[Bids], Compared::Table, answers::q18).with_latency(3),
    workload("q19", &[Bids], Compared::Table, answers::q19),
    workload("q20", &[Auctions, Bids], Compared::Stream, answers::q20).with_latency(4),
    // Flink's temporal join holds a row until the watermark passes it.
    Workload {
        waits_for_time: true,
        ..workload("table-join", &[Bidders, Bids], Compared::Stream, answers::table_join)
    }
    .with_latency(0),
    workload("key-count", &[Visits], Compared::Table, answers::key_count),
    Q0.in_format("q0-avro", Format::Avro),
    Q2.in_format("q2-avro", Format::Avro),
    Q17.in_format("q17-avro", Format::Avro),
    Workload { waits_for_time: true, ..workload("pattern", &[Bids], Compared::Stream, answers::pattern) }
        .beside(&[Flink]),
    Workload { waits_for_time: true, ..workload("rolling", &[Bids], Compared::Stream, answers::rolling) }
        .beside(&[Flink]),
    workload("new-sessions", &[Strangers], Compared::Windows, answers::new_sessions).beside(&Engine::PEERS),
    several("pipeline", &[Bidders, Auctions, Bids], answers::PIPELINE_OUTPUTS, answers::pipeline),
    several("fan-out", &[Bids], &[Compared::Stream; answers::FILTERS], answers::fan_out),
    FILTER,
    FILTER.in_format("filter-avro", Format::Avro),
    FILTER.in_format("filter-protobuf", Format::Protobuf),
    stateless("filter-built-in", &[PageViews], answers::distance_filter),
    stateless(WASM_FILTER, &[PageViews], answers::distance_filter),
    workload("windowed-count", &[PageViews], Compared::Stream, answers::windowed_count),
];

pub const WASM_FILTER: &str = "filter-wasm";

impl Workload {
    pub fn named(name: &str) -> Result<Workload, String> {
        ALL.iter().find(|workload| workload.name == name).copied().ok_or_else(|| {
            format!("the workloads are {}", ALL.iter().map(|workload| workload.name).collect::<Vec<_>>().join(", "))
        })
    }

    pub fn has_peers(&self) -> bool {
        !self.peers.is_empty()
    }

    const fn beside(self, peers: &'static [Engine]) -> Workload {
        Workload { peers, is_averaged: false, ..self }
    }

    const fn with_latency(self, column: usize) -> Workload {
        Workload { latency_column: Some(column), ..self }
    }

    const fn in_format(self, name: &'static str, format: Format) -> Workload {
        Workload { name, format, ..self }
    }
}
