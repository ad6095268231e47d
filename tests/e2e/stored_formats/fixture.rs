//! A folder of `tests/fixtures`: the data directory that one release left, the input that comes next, and the results.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{ROOT, Server, freshet, run};

/// Within the data directory, where the file connector reads.
pub const FILES: &str = "files";
pub const BACKUP: &str = "backup.jsonl";

pub struct Fixture(PathBuf);

/// One stretch of input.
pub struct Round {
    pub inserts: String,
    /// For the file connector.
    pub lines: String,
}

/// For each stream and table that a query writes, its rows in sorted order, one a line.
pub type Results = BTreeMap<String, String>;

impl Fixture {
    pub fn of_this_release() -> Fixture {
        Fixture(folder().join(env!("CARGO_PKG_VERSION")))
    }

    pub fn all() -> Vec<Fixture> {
        assert!(Fixture::of_this_release().0.exists(), "this release has no fixture: run `make fixtures`");
        let folders = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
        folders.filter(|folder| !folder.ends_with("scenario")).map(Fixture).collect()
    }

    pub fn release(&self) -> &str {
        self.0.file_name().unwrap().to_str().unwrap()
    }

    pub fn unpack(&self) -> TempDir {
        unpack(&self.0)
    }

    pub fn next_round(&self) -> Round {
        Round { inserts: self.read("next-inserts.sql"), lines: self.read("next-lines.jsonl") }
    }

    pub fn results(&self) -> Results {
        let section = |section: &str| section.split_once('\n').map(|(name, rows)| (name.to_owned(), rows.to_owned()));
        self.read("results.txt").split("# ").skip(1).map(|text| section(text).unwrap()).collect()
    }

    pub fn write(&self, data_dir: &Path, next: &Round, results: &Results) {
        fs::create_dir_all(&self.0).unwrap();
        let results: String = results.iter().map(|(name, rows)| format!("# {name}\n{rows}")).collect();
        for (file, text) in
            [("next-inserts.sql", &next.inserts), ("next-lines.jsonl", &next.lines), ("results.txt", &results)]
        {
            fs::write(self.0.join(file), text).unwrap();
        }
        pack(data_dir, &self.0);
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap()
    }
}

impl Round {
    /// The queries are paused until all of it is there, so that they take its topics in the order of event time.
    pub fn feed(&self, server: &Server) {
        let file = server.data_dir().join(FILES).join("lines.jsonl");
        OpenOptions::new().append(true).open(file).unwrap().write_all(self.lines.as_bytes()).unwrap();
        server.ksql(&self.inserts);
        server.ksql("RESUME ALL;");
    }
}

pub fn pack(data_dir: &Path, folder: &Path) {
    let mut tar = Command::new("tar");
    // RocksDB reads none of these, and its log has the paths of this machine.
    tar.args(["--exclude=LOG*", "--exclude=OPTIONS-*", "--owner=0", "--group=0", "--numeric-owner", "--sort=name"]);
    run(tar.arg("-czf").arg(folder.join("data.tar.gz")).arg(".").current_dir(data_dir), "").success();
}

/// The data directory that `folder` holds.
pub fn unpack(folder: &Path) -> TempDir {
    println!("unpacking {}", folder.display());
    let data = tempfile::tempdir().unwrap();
    run(Command::new("tar").arg("-xzf").arg(folder.join("data.tar.gz")).current_dir(&data), "").success();
    fs::create_dir_all(data.path().join(FILES)).unwrap();
    data
}

pub fn folder() -> PathBuf {
    Path::new(ROOT).join("tests/fixtures")
}

pub fn serve(data: TempDir) -> Server {
    serve_with(data, &[])
}

/// With one thread, stream time ends the same on every partition, and all of a query's tasks commit together.
pub fn serve_with(data: TempDir, flags: &[String]) -> Server {
    let mut command = freshet(&["server", "--listen=127.0.0.1:0", "--data-dir=.", "--set=num.stream.threads=1"]);
    command.arg(format!("--set=freshet.connect.files.dir={FILES}")).args(flags).current_dir(&data);
    let server = Server::from_command(command, data);
    server.wait_until_ready();
    server
}

pub fn rows_of(server: &Server, source: &str) -> String {
    let rows = server.pull(&format!("SELECT * FROM {source};"));
    let mut lines: Vec<String> = rows.as_array().unwrap().iter().map(|row| format!("{row}\n")).collect();
    lines.sort();
    lines.concat()
}
