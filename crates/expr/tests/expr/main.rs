mod aggregates;
mod functions;
mod harness;
mod operators;
mod registry;
