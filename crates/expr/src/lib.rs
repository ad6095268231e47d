//! Type checking, functions and compiled expressions.
//!
//! [`compile`] resolves every name, type and overload once. What it returns is immutable, is shared by all tasks, and
//! puts what it builds for a row in the caller's arena. Behaviour is ksqlDB's, or SQL's where ksqlDB gives a wrong value.
//!
//! ```
//! use freshet_types::{Arena, Field, SqlType, Value};
//!
//! let columns = [Field::new("CITY", SqlType::String), Field::new("VISITS", SqlType::Int)];
//! let expr = freshet_sql::parse_expr("UCASE(city) + ': ' + CAST(visits * 2 AS STRING)").unwrap();
//! let compiled = freshet_expr::compile(&expr, &columns).unwrap();
//!
//! let arena = Arena::new();
//! assert_eq!(compiled.ty(), Some(&SqlType::String));
//! assert_eq!(compiled.eval(&[Value::String("oslo"), Value::Int(21)], &arena).unwrap(), Value::String("OSLO: 42"));
//! ```
//!
//! To add a function, add one entry to the file of its family in `functions/` or `aggregates/`.

mod aggregates;
mod arithmetic;
mod cast;
mod characters;
mod compile;
mod decimal;
mod error;
mod functions;
mod hash;
mod java_regex;
mod like;
mod map_order;
mod node;
mod output;
mod registry;
mod time;
mod user_function;
mod widen;

pub use aggregates::{
    Aggregate, AggregateOptions, CollectLimits, RunsOn, compile_aggregate, compile_aggregate_with, distinct_argument,
};
pub use compile::{
    Compiled, Equality, Replay, Rules, TableFunction, compile, compile_as, compile_table_function, is_volatile,
};
pub use error::EvalError;
pub use registry::{
    Example, FunctionInfo, FunctionKind, Parameter, Signature, TypePattern, function, functions, reference_page,
};
pub use time::{TimePattern, parse_timestamp};
pub use user_function::{UserBody, UserFunction, WasmBody, calls_user_function, function_kind};
pub use widen::common_type;
