//! From a script's text to its effects: `parsed`, `action`, `planning`, and then `change`, or `draft` for no effects.

mod action;
mod alter_query;
mod assert;
mod change;
mod draft;
mod parsed;
mod planning;
mod script;

pub use self::action::Action;
pub(crate) use self::action::RowChange;
pub use self::draft::Draft;
pub use self::parsed::Parsed;
pub(crate) use self::planning::Planning;
pub use self::script::{Executed, ScriptFailure};
