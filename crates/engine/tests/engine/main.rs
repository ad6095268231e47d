//! The engine on the embedded log, through its public interface.

mod aggregate_model;
mod backfill;
mod bounded_steps;
mod chain_model;
mod composition_model;
mod extensions;
mod frame_model;
mod harness;
mod idle;
mod join_model;
mod joins_in_time;
mod messages;
mod pattern_model;
mod pulls;
mod queries;
mod ranking_model;
mod replay;
mod retraction_model;
mod schema_headers;
mod seek;
mod settings;
mod standard_sql;
mod statements;
mod stream_model;
mod views;
mod watermarks;
