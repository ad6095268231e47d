//! A real PostgreSQL, which `scripts/setup.sh connect` installs.

use std::process::Command;

use tempfile::TempDir;

use super::{Process, ROOT, free_port, run, wait_until};

/// Of the user `postgres`.
pub const PASSWORD: &str = "pg-hunter2";

pub struct Postgres {
    process: Process,
    pub port: u16,
    _dir: TempDir,
}

impl Postgres {
    pub fn start() -> Postgres {
        let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
        let mut command = Command::new(format!("{ROOT}/scripts/postgres.sh"));
        let process = Process::start(command.env("PGPASSWORD", PASSWORD).arg(dir.path()).arg(port.to_string()));
        wait_until("PostgreSQL starts", || process.stderr().contains("ready to accept connections"));
        Postgres { process, port, _dir: dir }
    }

    /// The rows that `sql` gives, one on each line.
    pub fn run(&self, sql: &str) -> String {
        let mut psql = Command::new("psql");
        psql.env("PGPASSWORD", PASSWORD).env("PGCLIENTENCODING", "UTF8");
        psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-h", "127.0.0.1", "-U", "postgres", "-p"]);
        run(psql.arg(self.port.to_string()), sql).success()
    }
}

impl Drop for Postgres {
    /// SIGKILL would leave its other processes behind.
    fn drop(&mut self) {
        self.process.signal("QUIT");
        self.process.finish();
    }
}
