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

mod apply;
mod authentication;
mod backfill;
mod backup;
mod bad_input;
mod changes;
mod chaos;
mod check;
mod checkouts;
mod checkpoints;
mod cli;
mod clients;
mod cluster;
mod completions;
mod connectors;
mod console;
mod coordinators;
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
mod isolation;
mod java_settings;
mod kafka_logins;
mod kafka_security;
mod ksqldb_clients;
mod limits;
mod local_state;
mod manual;
mod migrate;
mod monitoring;
mod overload;
mod own_topics;
mod pipelines;
mod postgres;
mod push_queries;
mod queries;
mod quota;
mod records;
mod refused_rows;
mod registry;
mod replay;
mod rest;
mod restart;
mod retention;
mod right_values;
mod roles;
mod shared_filters;
mod start_at;
mod startup;
mod stored_formats;
mod streaming;
mod takeover;
mod terminal;
mod tls;
mod tokens;
mod untidy_input;
mod warnings;
