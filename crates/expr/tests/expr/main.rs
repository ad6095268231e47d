mod aggregates;
mod edges;
mod functions;
mod harness;
mod operators;
mod registry;
mod text;
