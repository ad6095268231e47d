//! The streaming operators
