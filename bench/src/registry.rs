//! A Schema Registry for one run. It is a process of its own, as in production, so its work is not measured.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::Result;

/// Dropping it kills it.
pub struct Registry {
    pub url: String,
    process: Child,
}

impl Registry {
    pub fn start(freshet: &Path, scratch: &Path) -> Result<Registry> {
        let mut command = Command::new(freshet);
        command.args(["registry", "--listen", "127.0.0.1:0", "--data-dir"]).arg(scratch.join("registry"));
        let mut registry = Registry { url: String::new(), process: command.stdout(Stdio::piped()).spawn()? };
        let output = registry.process.stdout.take().expect("its output is piped");
        let greeting = BufReader::new(output).lines().next().ok_or("the registry did not start")??;
        registry.url = greeting.rsplit(' ').next().unwrap_or_default().to_owned();
        Ok(registry)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
