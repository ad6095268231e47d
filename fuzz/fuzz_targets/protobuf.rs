//! Protobuf, with its framing and message indexes, and without.
#![no_main]

use std::cell::RefCell;

use freshet_formats::registry::Language;
use freshet_formats::{Encoding, Format, Formats, Nullable};
use freshet_fuzz::{Topic, all_types, columns, read_framed};

const SCHEMA: &str = r#"
    syntax = "proto3";
    import "confluent/type/decimal.proto";
    import "google/protobuf/timestamp.proto";
    import "google/protobuf/wrappers.proto";
    import "google/type/date.proto";
    import "google/type/timeofday.proto";
    message R {
      enum E { X = 0; Y = 5; }
      message Inner { sint64 b = 1; repeated string e = 2; fixed32 c = 3; double d = 4; }
      bool a = 1; optional sint32 b = 2; uint64 c = 3; float d = 4; E e = 5; bytes f = 6;
      google.type.Date g = 7; google.type.TimeOfDay h = 8; google.protobuf.Timestamp i = 9;
      confluent.type.Decimal j = 10; google.protobuf.Int64Value k = 11;
      repeated sfixed32 l = 12; repeated Inner m = 13; map<string, Inner> n = 14;
      oneof o { string text = 15; Inner inner = 300; }
    }
    message Second { int32 b = 1; }
"#;

fn topics() -> Vec<Topic> {
    let unframed = [None, Some(Nullable::Optional), Some(Nullable::Wrapper)].map(|nullable| {
        let encoding = Encoding { nullable, ..Encoding::new(Format::ProtobufNoSr) };
        Topic::new(&Formats::default(), &encoding, columns(all_types()))
    });
    Topic::readers_of(Language::Protobuf, SCHEMA).into_iter().chain(unframed).collect()
}

thread_local!(static TOPICS: RefCell<Vec<Topic>> = RefCell::new(topics()));

libfuzzer_sys::fuzz_target!(init: TOPICS.with(|_| ()), |input: &[u8]| {
    TOPICS.with_borrow_mut(|topics| read_framed(topics, input));
});
