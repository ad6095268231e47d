//! Statements, the command topic, and the life of queries
