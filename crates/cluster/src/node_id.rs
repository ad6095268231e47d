//! A server's id. It is kept across restarts, so that a restarted server gets its own partitions back at once.

use std::path::Path;

use freshet_runtime::Node;
use freshet_settings::Settings;

const ID_FILE: &str = "node-id";

pub fn stored_node(settings: &Settings) -> Result<Node, String> {
    let path = settings.state_dir().join(ID_FILE);
    let stored = std::fs::read_to_string(&path).unwrap_or_default();
    let is_whole = !stored.trim().is_empty() && stored.trim().bytes().all(|byte| byte.is_ascii_alphanumeric());
    let id = if is_whole { stored.trim().to_owned() } else { store_new_id(&path)? };
    Ok(Node::new(id).renamed_by(move || store_new_id(&path).inspect_err(|error| tracing::error!("{error}")).ok()))
}

fn store_new_id(path: &Path) -> Result<String, String> {
    let id = uuid::Uuid::new_v4().simple().to_string()[..8].to_owned();
    std::fs::write(path, &id).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    Ok(id)
}
