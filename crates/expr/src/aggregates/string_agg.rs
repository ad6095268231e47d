//! Joins the texts of a group.

use freshet_types::{Arena, Value};

use super::{Accumulator, Input};
use crate::error::Eval;
use crate::output::Text;
use crate::registry::{FunctionInfo, aggregate};

pub(super) fn functions() -> Vec<FunctionInfo> {
    vec![
        aggregate("STRING_AGG")
            .describe(
                "The values that are not NULL, in order of arrival, with `separator` between. NULL if there are none.",
            )
            .example_over("'ash', NULL, 'elm'", "STRING_AGG(x, ', ')", "'ash, elm'")
            .accumulator("value STRING, const separator STRING -> STRING", |setup| {
                let separator = if let Value::String(separator) = setup.constants[0] { separator } else { "" };
                Ok(Box::new(Joined(separator.to_owned())))
            }),
    ]
}

/// Has the separator. The state is the result.
struct Joined(String);

impl Accumulator for Joined {
    fn initial(&self) -> Value<'static> {
        Value::Null
    }

    fn add<'a>(&self, state: Value<'a>, input: Input<'_, 'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        self.merge(state, input.arguments[0], arena)
    }

    fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Eval<Value<'a>> {
        let (Value::String(first), Value::String(second)) = (a, b) else { return Ok(if a.is_null() { b } else { a }) };
        let mut text = Text::with_capacity(first.len() + self.0.len() + second.len(), arena);
        [first, &self.0, second].into_iter().for_each(|part| text.push_str(part));
        text.finish().map(Value::String)
    }
}
