//! A server's id. It is kept across restarts, so that a restarted server is the same group member at once.

use freshet_settings::Settings;

const ID_FILE: &str = "node-id";

pub fn stored_id(settings: &Settings) -> Result<String, String> {
    let stored = std::fs::read_to_string(settings.state_dir().join(ID_FILE)).unwrap_or_default();
    let is_whole = !stored.trim().is_empty() && stored.trim().bytes().all(|byte| byte.is_ascii_alphanumeric());
    if is_whole { Ok(stored.trim().to_owned()) } else { store_new_id(settings) }
}

pub(crate) fn store_new_id(settings: &Settings) -> Result<String, String> {
    let (id, path) = (uuid::Uuid::new_v4().simple().to_string()[..8].to_owned(), settings.state_dir().join(ID_FILE));
    std::fs::write(&path, &id).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    Ok(id)
}
