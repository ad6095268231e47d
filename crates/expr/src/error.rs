//! Why an expression has no value for one row.

use std::fmt;

use freshet_types::{Arena, Field, Value};

use crate::cast::write_text;
use crate::output::Text;

pub(crate) type Eval<T> = Result<T, EvalError>;

/// One pointer wide, so that a result is no larger than a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvalError(Box<Failure>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Failure {
    function: Option<&'static str>,
    message: String,
    costs_one_row: bool,
}

impl EvalError {
    #[cold]
    pub fn new(message: impl Into<String>) -> EvalError {
        EvalError(Box::new(Failure { function: None, message: message.into(), costs_one_row: false }))
    }

    pub(crate) fn of_one_row(message: String) -> EvalError {
        EvalError(Box::new(Failure { function: None, message, costs_one_row: true }))
    }

    /// A user's aggregate passes over a row that it fails on. A built-in one would be wrong from then on.
    pub fn costs_one_row(&self) -> bool {
        self.0.costs_one_row
    }

    #[cold]
    pub(crate) fn out_of_range(what: impl fmt::Display, ty: impl fmt::Display) -> EvalError {
        EvalError::new(format!("{what} is not within the range of {ty}"))
    }

    /// Names the group whose aggregate has no result. `fields` are those of `key`.
    #[cold]
    pub fn for_key(mut self, key: &[Value], fields: &[Field]) -> EvalError {
        let arena = Arena::new();
        let mut text = Text::new(&arena);
        let written = text.list(["", ", ", ""], key.iter().zip(fields), |text, (&value, field)| {
            text.display(format_args!("{} = ", field.name));
            write_text(text, value, &field.ty)
        });
        if let Ok(key) = written.and_then(|()| text.finish())
            && !key.is_empty()
        {
            self.0.message += &format!(", for {key:.200}");
        }
        self
    }

    /// For text that is not `what`. The text is clipped, since it goes to a log.
    #[cold]
    pub(crate) fn invalid(text: &str, what: impl fmt::Display) -> EvalError {
        let shown: String = text.chars().take(100).collect();
        EvalError::new(format!("'{shown}{}' is not {what}", if shown.len() < text.len() { "..." } else { "" }))
    }

    pub(crate) fn in_function(mut self, name: &'static str) -> EvalError {
        self.0.function.get_or_insert(name);
        self
    }
}

impl fmt::Display for EvalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Failure { function: None, message, .. } => f.write_str(message),
            Failure { function: Some(function), message, .. } => write!(f, "{function}: {message}"),
        }
    }
}

impl std::error::Error for EvalError {}

impl From<jiff::Error> for EvalError {
    fn from(error: jiff::Error) -> EvalError {
        EvalError::new(error.to_string())
    }
}
