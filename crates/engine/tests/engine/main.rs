//! The engine on the embedded log, through its public interface.

mod aggregate_model;
mod composition_model;
mod extensions;
mod harness;
mod idle;
mod join_model;
mod pulls;
mod queries;
mod ranking_model;
mod replay;
mod settings;
mod statements;
mod stream_model;
