//! The SQL test runner
