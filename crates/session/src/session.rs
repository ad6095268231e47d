//! What lasts from one of a client's statements to the next.

use std::borrow::Cow;
use std::collections::BTreeMap;

use freshet_settings::{Result, Settings};
use freshet_sql::Statement;

use crate::Caller;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    pub caller: Caller,
    /// What was `SET`.
    pub properties: BTreeMap<String, String>,
    /// What was `DEFINE`d.
    pub variables: BTreeMap<String, String>,
}

/// The server's own, which may do anything. A client's comes from [`Session::of`].
impl Default for Session {
    fn default() -> Session {
        Session::of(Caller::unrestricted())
    }
}

impl Session {
    pub fn of(caller: Caller) -> Session {
        Session { caller, properties: BTreeMap::new(), variables: BTreeMap::new() }
    }

    /// The server's settings, with this session's own.
    pub fn settings<'s>(&self, server: &'s Settings) -> Result<Cow<'s, Settings>> {
        server.for_request(&self.properties)
    }

    /// Carries out a `SET`, `UNSET`, `DEFINE` or `UNDEFINE`. Any other statement changes nothing.
    pub fn follow(&mut self, statement: &Statement, server: &Settings) -> Result<()> {
        match statement {
            Statement::Set { name, value } => {
                server.for_request(&BTreeMap::from([(name.clone(), value.clone())]))?;
                self.unset(name);
                self.properties.insert(name.clone(), value.clone());
            }
            Statement::Unset { name } => self.unset(name),
            _ => _ = freshet_sql::follow_definition(statement, &mut self.variables),
        }
        Ok(())
    }

    fn unset(&mut self, name: &str) {
        self.properties.retain(|known, _| !Settings::are_one(known, name));
    }
}
