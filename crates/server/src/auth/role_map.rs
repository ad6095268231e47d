//! Settings that give roles to callers, or to their groups.

use freshet_session::Role;

/// Roles by the names that others give to callers, or to their groups.
pub(super) struct RoleMap(Vec<(String, Role)>);

impl RoleMap {
    /// `None` if the setting has no pairs.
    pub fn parse(setting: &str, pairs: &[(String, String)]) -> Result<Option<RoleMap>, String> {
        let roles = pairs.iter().map(|(name, role)| Ok((name.clone(), role.parse()?)));
        let roles = roles.collect::<Result<Vec<_>, &str>>().map_err(|cause| format!("{setting}: {cause}"))?;
        Ok((!roles.is_empty()).then_some(RoleMap(roles)))
    }

    /// If none of `names` is listed, the role of `*`.
    pub fn highest_of(&self, names: &[&str]) -> Option<Role> {
        let role_of = |wanted: &&str| self.0.iter().find(|(known, _)| known == wanted).map(|&(_, role)| role);
        names.iter().filter_map(role_of).max().or_else(|| role_of(&"*"))
    }
}
