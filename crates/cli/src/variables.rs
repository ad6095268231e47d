//! What `DEFINE` and `UNDEFINE` have said so far.

use std::borrow::Cow;
use std::collections::BTreeMap;

use freshet_sql::{SecretVariables, Statement};
use freshet_types::secret::is_secret;
use serde::Serialize;

/// Names match in any letter case.
#[derive(Default, Serialize)]
pub(crate) struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn define(&mut self, name: &str, value: &str) {
        freshet_sql::set_variable(name, Some(value), &mut self.0);
    }

    /// Any statement but those two changes nothing.
    pub fn follow(&mut self, statement: &Statement) {
        freshet_sql::follow_definition(statement, &mut self.0);
    }

    pub fn substitute<'t>(&self, text: &'t str) -> freshet_sql::Result<Cow<'t, str>> {
        freshet_sql::substitute(text, &self.0)
    }

    pub fn secrets_of(&self, written: &str) -> SecretVariables {
        SecretVariables::of(written, &self.0)
    }

    /// For text that is shown, where a secret variable's value could be anywhere.
    pub fn without_secrets(&self) -> Variables {
        let shown = |(name, value): (&String, &String)| {
            (name.clone(), if is_secret(name, value) { "hidden".to_owned() } else { value.clone() })
        };
        Variables(self.0.iter().map(shown).collect())
    }
}
