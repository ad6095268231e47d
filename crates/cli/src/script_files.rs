//! Script files, which may run one another.

use std::path::{Path, PathBuf};

/// Those being run, outermost first.
#[derive(Default)]
pub struct ScriptFiles(Vec<PathBuf>);

impl ScriptFiles {
    /// Reads a file, unless it is being run already. It then is, until [`ScriptFiles::leave`].
    pub fn enter(&mut self, path: &Path) -> Result<String, String> {
        // A pipe, such as a shell's `<(...)`, has no canonical path.
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.0.contains(&identity) {
            return Err(format!("{} would run itself without end", path.display()));
        }
        let script = std::fs::read_to_string(path);
        let script = script.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        self.0.push(identity);
        Ok(script)
    }

    pub fn leave(&mut self) {
        self.0.pop();
    }
}
