//! JSON, JSON_SR, DELIMITED and KAFKA. Every input goes to all four, so each is fuzzed for the whole run.
#![no_main]

use std::cell::RefCell;

use freshet_formats::{Encoding, Format, Formats};
use freshet_fuzz::{Topic, all_types, columns, read_framed, scalar_types};
use freshet_types::SqlType;

fn json(format: Format) -> Vec<Topic> {
    let formats = Formats::default();
    let wrapped = Topic::new(&formats, &Encoding::new(format), columns(all_types()));
    all_types().into_iter().map(|ty| Topic::bare(&formats, format, ty)).chain([wrapped]).collect()
}

fn delimited() -> Vec<Topic> {
    let topic = |(ty, delimiter)| {
        let encoding = Encoding { delimiter: Some(delimiter), ..Encoding::new(Format::Delimited) };
        Topic::new(&Formats::default(), &encoding, columns([ty, SqlType::String]))
    };
    scalar_types()
        .into_iter()
        .flat_map(|ty| [',', ' ', '§'].map(|delimiter| (ty.clone(), delimiter)))
        .map(topic)
        .collect()
}

fn kafka() -> Vec<Topic> {
    use SqlType::*;
    [Int, BigInt, Double, String, Bytes].map(|ty| Topic::bare(&Formats::default(), Format::Kafka, ty)).into()
}

thread_local! {
    static FORMATS: RefCell<[Vec<Topic>; 4]> =
        RefCell::new([json(Format::Json), json(Format::JsonSr), delimited(), kafka()]);
}

libfuzzer_sys::fuzz_target!(init: FORMATS.with(|_| ()), |input: &[u8]| {
    FORMATS.with_borrow_mut(|formats| formats.iter_mut().for_each(|topics| read_framed(topics, input)));
});
