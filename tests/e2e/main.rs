//! End-to-end tests of the real `freshet` executable. Those named `kafka` need a fresh broker:
//!
//! ```text
//! . scripts/env.sh && scripts/kafka.sh run -- cargo test --test e2e
//! cargo test --test e2e -- --skip kafka
//! ```
//!
//! Tests share that broker, so no two of them use the same topic.

/// Makes a test for each log from each `fn(Log)`.
macro_rules! on_both_logs {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn embedded() {
                super::$test(crate::harness::Log::Embedded);
            }

            #[test]
            fn kafka() {
                super::$test(crate::harness::Log::Kafka);
            }
        }
    )+};
}

mod authentication;
mod backup;
mod bad_input;
mod chaos;
mod check;
mod checkouts;
mod cli;
mod clients;
mod cluster;
mod completions;
mod connectors;
mod console;
mod crash;
mod dead_letters;
mod durability;
mod examples;
mod faults;
mod functions;
mod graph;
mod harness;
mod headless;
mod interop;
mod kafka_security;
mod limits;
mod local_state;
mod manual;
mod migrate;
mod monitoring;
mod overload;
mod queries;
mod records;
mod registry;
mod replay;
mod rest;
mod restart;
mod retention;
mod startup;
mod stored_formats;
mod streaming;
mod terminal;
mod tls;
mod tokens;
mod untidy_input;
