//! `freshet takeover`. ksqlDB itself is not run: a Kafka Streams application, or the test, writes its topics.

mod against_streams;
mod by_hand;
mod ksqldb;
mod plans;
