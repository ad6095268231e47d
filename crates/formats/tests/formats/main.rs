mod examples;
mod generate;
mod harness;
mod plain_json;
mod properties;
mod registry;
mod schemas;
