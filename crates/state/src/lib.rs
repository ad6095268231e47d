//! Keyed state with a write-back cache
