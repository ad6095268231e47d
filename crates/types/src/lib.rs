//! Values, SQL types and time: the words that every other crate speaks.
//!
//! A [`Value`] owns nothing. Its text and collections borrow from the record that it was read from, or from an
//! [`Arena`] that is reset between records, so rows are copied freely and never freed one by one.
//!
//! ```
//! use freshet_types::{Arena, Value, codec};
//!
//! let arena = Arena::new();
//! let row = [Value::String("oslo"), Value::Array(arena.alloc_slice_copy(&[Value::Int(7), Value::Null]))];
//!
//! let mut bytes = Vec::new();
//! codec::write_row(&row, &mut bytes);
//! assert_eq!(codec::read_row(&mut bytes.as_slice(), &arena).unwrap(), row);
//! ```

pub mod calendar;
mod cause;
pub mod codec;
mod decimal;
mod double_text;
mod ids;
pub mod key_codec;
pub mod limits;
mod nearest;
pub mod secret;
mod sql_type;
pub mod text;
mod time;
mod value;
mod zone;

pub use bigdecimal;
pub use bumpalo::Bump as Arena;
pub use bumpalo::collections::{String as ArenaString, Vec as ArenaVec};
pub use cause::root_cause;
pub use decimal::Decimal;
pub use double_text::JavaDouble;
pub use ids::{Offset, PartitionId, QueryId};
pub use nearest::nearest_name;
pub use sql_type::{Field, SqlType};
pub use time::{Millis, Timestamp, Window};
pub use value::{OwnedValue, Value};
pub use zone::Zone;
