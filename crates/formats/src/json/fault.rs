//! Why a record cannot be read, and where in it.

use std::fmt;

/// Boxed, so that results stay small on the path where nothing fails.
pub(super) type Result<T> = std::result::Result<T, Box<Fault>>;

pub(super) enum Fault {
    Syntax {
        problem: String,
        at: usize,
    },
    /// Good JSON that is no value of the declared type.
    Mismatch {
        problem: String,
        path: String,
        /// The declaration lacks a unit or a scale.
        is_unstated: bool,
    },
}

impl Fault {
    /// Notes that the fault was found inside `step`: a field, an index or a map key.
    #[cold]
    pub fn within(mut self: Box<Fault>, step: fmt::Arguments) -> Box<Fault> {
        if let Fault::Mismatch { path, .. } = &mut *self {
            *path = format!("{step}{path}");
        }
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::Syntax { problem, at } => write!(f, "invalid JSON at byte {at}: {problem}"),
            Fault::Mismatch { problem, path, .. } => match path.strip_prefix("->") {
                Some(path) => write!(f, "column {path}: {problem}"),
                None => f.write_str(problem),
            },
        }
    }
}
