//! A measured process, as Linux accounts for it.

use std::process::{Child, Command, Stdio};

use crate::Result;

/// `USER_HZ`, the unit of the times in `/proc`.
const TICKS_A_SECOND: f64 = 100.0;

/// Dropping it kills it.
pub struct Process(Child, Command);

impl Process {
    pub fn start(mut command: Command) -> Result<Process> {
        let child = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn();
        Ok(Process(
            child.map_err(|error| format!("cannot start {}: {error}", command.get_program().display()))?,
            command,
        ))
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn kill_and_restart(&mut self) -> Result<()> {
        self.0.kill()?;
        self.0.wait()?;
        self.0 = self.1.spawn()?;
        Ok(())
    }

    pub fn check_is_alive(&mut self) -> Result<()> {
        self.0.try_wait()?.map_or(Ok(()), |status| Err(format!("the measured process ended with {status}").into()))
    }

    /// User and system time, of all its threads, since it started.
    pub fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(self.0.id())
    }

    /// The most that was ever resident.
    pub fn peak_memory_bytes(&self) -> Result<u64> {
        Ok(self.status("VmHWM:")? * 1024)
    }

    pub fn threads(&self) -> Result<u64> {
        self.status("Threads:")
    }

    fn status(&self, label: &str) -> Result<u64> {
        let status = read(self.id(), "status")?;
        let line =
            status.lines().find_map(|line| line.strip_prefix(label)).ok_or("the process's status is incomplete")?;
        Ok(line.trim_end_matches("kB").trim().parse()?)
    }
}

/// As [`Process::cpu_seconds`], for the benchmark itself.
pub fn own_cpu_seconds() -> Result<f64> {
    cpu_seconds(std::process::id())
}

fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = read(pid, "stat")?;
    // The name, in brackets, may hold spaces. `utime` and `stime` are the 12th and 13th fields after it.
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<std::result::Result<f64, _>>()? / TICKS_A_SECOND)
}

fn read(pid: u32, name: &str) -> Result<String> {
    let path = format!("/proc/{pid}/{name}");
    Ok(std::fs::read_to_string(&path).map_err(|error| format!("cannot read {path}, which needs Linux: {error}"))?)
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
