//! Who is calling, and what their role allows.

use freshet_settings::Settings;

use crate::{Denial, Role};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    pub name: String,
    /// `None` for one who is known, and may do nothing.
    pub role: Option<Role>,
    has_logged_in: bool,
}

impl Caller {
    pub fn new(name: String, role: Option<Role>) -> Caller {
        Caller { name, role, has_logged_in: true }
    }

    /// The server itself, or any client of a server that has no roles.
    pub fn unrestricted() -> Caller {
        Caller { name: String::new(), role: Some(Role::Admin), has_logged_in: false }
    }

    pub fn is(&self, role: Role) -> bool {
        self.role >= Some(role)
    }

    /// Returns the role that the caller must keep for as long as they read.
    pub fn must_read<'t>(
        &self,
        mut topics: impl Iterator<Item = &'t str>,
        settings: &Settings,
    ) -> Result<Role, Denial> {
        // With no roles everyone is an admin, and a pull by key is spared the look.
        let is_guarded = |topic: &&str| self.has_logged_in && settings.topics.is_internal(topic);
        let Some(topic) = topics.find(is_guarded) else { return Ok(Role::Reader) };
        self.must_be(Role::Admin, &format!("reading the internal topic {topic}")).map(|()| Role::Admin)
    }

    pub fn must_be(&self, needed: Role, what: &str) -> Result<(), Denial> {
        if self.is(needed) { Ok(()) } else { Err(self.denial(needed, what, None)) }
    }

    pub(crate) fn denial(&self, needed: Role, what: &str, statement: Option<&str>) -> Denial {
        let held = self.role.map_or("no role".to_owned(), |role| format!("the role {role}"));
        let message = format!("{what} needs the role {needed}, and {} has {held}", self.name);
        Denial::Forbidden { message, statement: statement.map(str::to_owned) }
    }
}
