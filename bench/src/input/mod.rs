//! The input topics. Events are numbered, a millisecond apart, and each is a function of its number.

pub mod nexmark;
pub mod page_views;
mod random;

use serde_json::json;

use self::nexmark::{Auction, Bid, Person};
use self::page_views::PageView;
use crate::encoding::{Cell, Format, cells};

pub const PARTITIONS: i32 = 4;
pub const FIRST_TIME: u64 = 1_700_000_000_000;

pub fn time_of(event: u64) -> u64 {
    FIRST_TIME + event
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    PageViews,
    People,
    Auctions,
    Bids,
    /// Every person of a run, as a table that is whole before the first bid.
    Bidders,
    /// Goes through every key in a scattered order, and then again.
    Visits,
    /// No key comes twice.
    Strangers,
}

pub struct Record {
    /// Which of a workload's outputs has it.
    pub output: usize,
    pub key: Vec<u8>,
    pub value: Vec<Cell>,
}

impl Record {
    pub fn with_id(id: u64, value: Vec<Cell>) -> Record {
        Record::new(id.to_be_bytes(), value)
    }

    pub fn new(key: impl Into<Vec<u8>>, value: Vec<Cell>) -> Record {
        Record { output: 0, key: key.into(), value }
    }

    pub fn to(self, output: usize) -> Record {
        Record { output, ..self }
    }
}

pub fn visitor(event: u64, keys: u64) -> u64 {
    // A prime above any number of keys, so multiplying by it permutes them.
    event % keys * 2_654_435_761 % keys
}

pub fn stranger(event: u64) -> u64 {
    visitor(event, 1 << 31)
}

impl Source {
    pub fn is_table(self) -> bool {
        self == Source::Bidders
    }

    pub fn name(self) -> &'static str {
        match self {
            Source::PageViews => "events",
            Source::People => "person",
            Source::Auctions => "auction",
            Source::Bids => "bid",
            Source::Bidders => "bidders",
            Source::Visits | Source::Strangers => "visits",
        }
    }

    /// The key column, with its SQL type.
    pub fn key(self) -> &'static str {
        match self {
            Source::PageViews => "id STRING",
            Source::Bids => "auction BIGINT",
            Source::People | Source::Auctions | Source::Bidders | Source::Visits | Source::Strangers => "id BIGINT",
        }
    }

    /// The value's columns, as both SQL dialects declare them.
    pub fn columns(self) -> &'static str {
        match self {
            Source::PageViews => "userid STRING, page STRING, country STRING, millis INT, created BIGINT",
            Source::People | Source::Bidders => {
                "name STRING, email STRING, card STRING, city STRING, region STRING, created BIGINT, extra STRING"
            }
            Source::Auctions => {
                "item STRING, description STRING, initial_bid BIGINT, reserve BIGINT, created BIGINT, \
                 expires BIGINT, seller BIGINT, category BIGINT, extra STRING"
            }
            Source::Bids => "bidder BIGINT, price BIGINT, channel STRING, url STRING, created BIGINT, extra STRING",
            Source::Visits | Source::Strangers => "created BIGINT",
        }
    }

    pub fn names_and_types(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.columns().split(", ").filter_map(|column| column.split_once(' '))
    }

    /// What a registry is told. JSON has none.
    pub fn schema(self, format: Format) -> Option<String> {
        let pick = |sql, [text, int, bigint]: [&'static str; 3]| match sql {
            "STRING" => text,
            "INT" => int,
            _ => bigint,
        };
        match format {
            Format::Json => None,
            Format::Avro => {
                let field = |(name, sql)| json!({"name": name, "type": ["null", pick(sql, ["string", "int", "long"])]});
                let fields: Vec<_> = self.names_and_types().map(field).collect();
                Some(json!({"type": "record", "name": self.name(), "fields": fields}).to_string())
            }
            Format::Protobuf => {
                let field =
                    |(number, (name, sql))| format!("{} {name} = {number}; ", pick(sql, ["string", "int32", "int64"]));
                let fields: String = (1..).zip(self.names_and_types()).map(field).collect();
                Some(format!("syntax = \"proto3\"; message Row {{ {fields}}}"))
            }
        }
    }

    /// How many of each [`nexmark::CYCLE`] events arrive on this topic while a run is timed.
    pub fn share(self) -> u64 {
        match self {
            Source::Bidders => 0,
            _ => (0..nexmark::CYCLE).filter(|&event| self.record(event, 1).is_some()).count() as u64,
        }
    }

    pub fn record(self, event: u64, keys: u64) -> Option<Record> {
        match self {
            Source::PageViews => Some(Record::new(event.to_string(), PageView::at(event).value())),
            Source::People | Source::Bidders => Person::at(event).map(|one| Record::with_id(one.id, one.value())),
            Source::Auctions => Auction::at(event).map(|one| Record::with_id(one.id, one.value())),
            Source::Bids => Bid::at(event).map(|one| Record::with_id(one.auction, one.value())),
            Source::Visits => Some(Record::with_id(visitor(event, keys), cells![time_of(event)])),
            Source::Strangers => Some(Record::with_id(stranger(event), cells![time_of(event)])),
        }
    }
}
