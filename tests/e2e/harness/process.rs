//! Child processes.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Seek, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use tempfile::NamedTempFile;

use super::{PATIENCE, wait_until};

/// Killed when dropped.
pub struct Process {
    child: Child,
    stdout: Mutex<Receiver<Vec<u8>>>,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// The one that cargo has built, unless `FRESHET_TEST_EXECUTABLE` has the absolute path of another.
pub fn executable() -> OsString {
    std::env::var_os("FRESHET_TEST_EXECUTABLE").unwrap_or(env!("CARGO_BIN_EXE_freshet").into())
}

/// The executable, untouched by the settings of whoever runs the tests.
pub fn freshet(arguments: &[&str]) -> Command {
    let mut command = Command::new(executable());
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"KSQL_")) {
        command.env_remove(name);
    }
    for name in ["LOG", "LOG_FORMAT", "USER", "PASSWORD", "TOKEN", "CA_CERT", "CERT", "KEY", "STORE_PASSWORD"] {
        command.env_remove(format!("FRESHET_{name}"));
    }
    command.args(arguments);
    command
}

pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Finished {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).unwrap();
    file.rewind().unwrap();
    Process::spawn(command.stdin(file)).finish()
}

/// For a password file, with a hash that is quick to check.
pub fn password_line(user: &str, role: &str, password: &str) -> String {
    run(&mut freshet(&["password", user, "--role", role, "--cost", "4"]), format!("{password}\n")).success()
}

impl Process {
    pub fn start(command: &mut Command) -> Process {
        Process::spawn(command.stdin(Stdio::piped()))
    }

    fn spawn(command: &mut Command) -> Process {
        let stderr = NamedTempFile::new().unwrap();
        let mut child = command.stdout(Stdio::piped()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        let (mut pipe, (sender, stdout)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while pipe.read_until(b'\n', &mut line).unwrap() > 0 && sender.send(std::mem::take(&mut line)).is_ok() {}
        });
        Process { child, stdout: Mutex::new(stdout), stderr }
    }

    pub fn stdin(&mut self) -> &mut ChildStdin {
        self.child.stdin.as_mut().unwrap()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The most bytes of memory that it has held so far. Linux only.
    pub fn peak_memory(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
    }

    #[track_caller]
    pub fn assert_is_running(&mut self) {
        if let Some(status) = self.child.try_wait().unwrap() {
            panic!("process {} has ended with {status}", self.id());
        }
    }

    pub fn stderr(&self) -> String {
        std::fs::read_to_string(self.stderr.path()).unwrap()
    }

    fn next_bytes(&self) -> Option<Vec<u8>> {
        let line = self.stdout.lock().unwrap().recv_timeout(PATIENCE);
        assert_ne!(line, Err(RecvTimeoutError::Timeout), "gave up waiting for output");
        line.ok()
    }

    #[track_caller]
    pub fn next_line(&self) -> String {
        String::from_utf8(self.next_bytes().expect("the output has ended")).unwrap().trim_end().to_owned()
    }

    /// `name` is such as `TERM`.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    /// Closes its input, and waits for it to end.
    pub fn finish(&mut self) -> Finished {
        drop(self.child.stdin.take());
        let stdout = std::iter::from_fn(|| self.next_bytes()).flatten().collect();
        let mut status: Option<ExitStatus> = None;
        wait_until("the process ends", || {
            status = self.child.try_wait().unwrap();
            status.is_some()
        });
        Finished { code: status.unwrap().code(), stdout, stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- standard error of process {}\n{}", self.child.id(), self.stderr());
        }
    }
}

impl Finished {
    /// The output of a command that succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        String::from_utf8(self.stdout).unwrap()
    }

    /// The message of a command that exited with 1.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_eq!(self.code, Some(1), "{}", self.stderr);
        self.stderr
    }
}
