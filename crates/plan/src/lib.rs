//! The catalog, name resolution and the serializable plan
