//! The service as a file: `dump` writes one, and `apply` plans the steps that make the service match one.

mod apply;
mod declaration;
mod dump;
mod object;

pub(crate) use self::apply::steps;
pub use self::apply::{Applied, ApplyOptions};
pub(crate) use self::dump::show_create;
