//! The names in the `WITH` clause of a stream or table, for the planner to check and the prompt to complete.

pub const SHARED: [&str; 24] = [
    "KAFKA_TOPIC",
    "PARTITIONS",
    "REPLICAS",
    "RETENTION_MS",
    "FORMAT",
    "KEY_FORMAT",
    "VALUE_FORMAT",
    "KEY_DELIMITER",
    "VALUE_DELIMITER",
    "WRAP_SINGLE_VALUE",
    "TIMESTAMP",
    "TIMESTAMP_FORMAT",
    "TIMESTAMP_MAX_AHEAD",
    "DEAD_LETTER_TOPIC",
    "KEY_SCHEMA_ID",
    "VALUE_SCHEMA_ID",
    "KEY_SCHEMA_FULL_NAME",
    "VALUE_SCHEMA_FULL_NAME",
    "VALUE_AVRO_SCHEMA_FULL_NAME",
    "KEY_SUBJECT_NAME_STRATEGY",
    "VALUE_SUBJECT_NAME_STRATEGY",
    "KEY_PROTOBUF_NULLABLE_REPRESENTATION",
    "VALUE_PROTOBUF_NULLABLE_REPRESENTATION",
    "SOURCED_BY_CONNECTOR",
];

/// Only where the columns are declared.
pub const DECLARED: [&str; 5] = ["WINDOW_TYPE", "WINDOW_SIZE", "WINDOW_TIME_ZONE", "DEBEZIUM_UNITS", "DEBEZIUM_SKIP"];

/// Only with `AS SELECT`.
pub const DERIVED: [&str; 4] = ["STATE_TTL", "START_AT", "BACKFILL", "HEADER_COLUMNS"];
