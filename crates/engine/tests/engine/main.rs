//! The engine on the embedded log, through its public interface.

mod aggregate_model;
mod harness;
mod join_model;
mod pulls;
mod queries;
mod replay;
mod settings;
mod statements;
