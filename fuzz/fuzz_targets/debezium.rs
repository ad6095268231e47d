//! Debezium's keys and envelopes in JSON, with and without Connect's wrapper. `schemas` has those in Avro.
#![no_main]

use freshet_formats::{Encoding, Format, Formats, Layout, Side};
use freshet_fuzz::{Topic, all_types, columns};

const UNITS: &str = "B: scale 2, C: nanoseconds, D: text, G: days, H: microseconds, I: days, J: scale -3, K: scale 30";

fn topics() -> Vec<Topic> {
    let (all, plain) = (columns(all_types()), Encoding::new(Format::DebeziumJson));
    let mut stated = plain.clone();
    stated.debezium.set_units(UNITS, &all).unwrap();
    let topic =
        |side, encoding, columns| Topic::of(&Formats::default(), Layout { topic: "t", side, encoding, columns });
    let values = [&plain, &stated].map(|encoding| topic(Side::Value, encoding, &all));
    let keys = all[..11].chunks(1).map(|column| topic(Side::Key, &plain, column));
    values.into_iter().chain(keys).map(Result::unwrap).collect()
}

thread_local!(static TOPICS: std::cell::RefCell<Vec<Topic>> = topics().into());

libfuzzer_sys::fuzz_target!(init: TOPICS.with(|_| ()), |input: &[u8]| {
    TOPICS.with_borrow_mut(|topics| topics.iter_mut().for_each(|topic| topic.read(input)));
});
