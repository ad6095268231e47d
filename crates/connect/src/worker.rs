//! A Kafka Connect worker as a child process, which is started again whenever it ends.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::Config;
use crate::background::{Background, Stop};
use crate::secrets::Secrets;

const POLL: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const TIME_TO_STOP: Duration = Duration::from_secs(20);
const LINES_KEPT: usize = 8;

/// Dropping it stops the worker.
pub struct Worker {
    url: String,
    launcher: Arc<Launcher>,
    supervisor: Mutex<Option<Background>>,
}

struct Launcher {
    program: PathBuf,
    config_file: PathBuf,
    /// Of the worker, and of each connector created through it. Its log may quote them.
    secrets: Mutex<Vec<Secrets>>,
    last_lines: Mutex<VecDeque<String>>,
    last_exit: Mutex<Option<(Instant, String)>>,
}

impl Worker {
    /// Runs `program config_file`, as Kafka's `connect-distributed.sh` is run.
    pub fn start(program: &Path, config_file: &Path) -> Result<Worker, String> {
        let config = Config::from_iter(freshet_properties::read(config_file)?);
        let launcher = Arc::new(Launcher {
            program: program.to_owned(),
            config_file: config_file.to_owned(),
            secrets: Mutex::new(vec![Secrets::of(&config, &[])]),
            last_lines: Mutex::default(),
            last_exit: Mutex::default(),
        });
        let ((report, first_start), own) = (mpsc::channel(), launcher.clone());
        // The child is tied to the thread that starts it, so that must be this lasting one.
        let thread = Background::spawn("connect-worker", move |stop| {
            let first = own.launch();
            let _ = report.send(first.as_ref().map(drop).map_err(String::clone));
            if let Ok(child) = first {
                own.supervise(child, &stop);
            }
        });
        let thread = thread.map_err(|error| error.to_string())?;
        first_start.recv().map_err(|error| error.to_string())??;
        Ok(Worker { url: url_of(&config), launcher, supervisor: Mutex::new(Some(thread)) })
    }

    /// Where its settings say that it listens.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// How it ended, with the last lines that it wrote, if it has since `start`.
    pub fn exit_since(&self, start: Instant) -> Option<String> {
        self.launcher.last_exit.lock().clone().filter(|(at, _)| *at >= start).map(|(_, exit)| exit)
    }

    /// Masks the secrets of `config` in the worker's log from now on.
    pub fn hide(&self, config: &Config) {
        self.launcher.secrets.lock().push(Secrets::of(config, &[]));
    }

    pub fn stop(&self) {
        *self.supervisor.lock() = None;
    }
}

impl Launcher {
    fn launch(self: &Arc<Self>) -> Result<Child, String> {
        let started = io::pipe().and_then(|(output, input)| {
            let mut command = Command::new(&self.program);
            command.arg(&self.config_file).stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input);
            end_with_this_thread(&mut command);
            let launcher = self.clone();
            std::thread::Builder::new().name("connect-log".to_owned()).spawn(move || launcher.forward(output))?;
            command.spawn()
        });
        let child = started.map_err(|error| {
            format!(
                "cannot start a Kafka Connect worker with {}: {error}; set freshet.connect.worker.command to \
                 bin/connect-distributed.sh of an Apache Kafka download",
                self.program.display()
            )
        })?;
        tracing::info!("started a Kafka Connect worker, process {}", child.id());
        Ok(child)
    }

    fn forward(&self, output: io::PipeReader) {
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line).into_owned();
            let line = self.secrets.lock().iter().fold(line, |line, secrets| secrets.mask(&line));
            let line = line.replace(char::is_control, " ");
            tracing::info!("Kafka Connect: {line}");
            let mut last_lines = self.last_lines.lock();
            if last_lines.len() == LINES_KEPT {
                last_lines.pop_front();
            }
            last_lines.push_back(line);
        }
    }

    fn supervise(self: &Arc<Self>, first: Child, stop: &Stop) {
        let (mut launched, mut pause) = (Ok(first), FIRST_PAUSE);
        loop {
            let started = Instant::now();
            let why = match launched {
                Ok(mut child) => loop {
                    let exit = child.try_wait();
                    // Also lets the last lines of a worker that has ended arrive.
                    if stop.comes_within(POLL) {
                        return terminate(child);
                    }
                    match exit {
                        Ok(None) => {}
                        Ok(Some(status)) => break format!("the Kafka Connect worker ended with {status}"),
                        Err(error) => break format!("the Kafka Connect worker is lost: {error}"),
                    }
                },
                Err(why) => why,
            };
            pause = if started.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { pause };
            tracing::error!("{why}; it starts again in {} s", pause.as_secs());
            let lines: Vec<String> = [why].into_iter().chain(self.last_lines.lock().drain(..)).collect();
            *self.last_exit.lock() = Some((Instant::now(), lines.join("\n")));
            if stop.comes_within(pause) {
                return;
            }
            (launched, pause) = (self.launch(), LONGEST_PAUSE.min(pause * 2));
        }
    }
}

/// Asks first, so that connectors commit their offsets.
fn terminate(mut child: Child) {
    let deadline = Instant::now() + TIME_TO_STOP;
    if matches!(child.try_wait(), Ok(None)) {
        let _ = kill_process(Pid::from_child(&child), Signal::TERM);
    }
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
        std::thread::sleep(POLL);
    }
    // It has usually ended by now.
    let _ = child.kill();
    let _ = child.wait();
}

/// A server that is killed would otherwise leave a worker that holds the port.
#[cfg(target_os = "linux")]
fn end_with_this_thread(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    let ask = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
    // SAFETY: between fork and exec this makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(ask) };
}

#[cfg(not(target_os = "linux"))]
fn end_with_this_thread(_: &mut Command) {}

fn url_of(config: &Config) -> String {
    let first = config.get("listeners").and_then(|listeners| listeners.split(',').next());
    let port = config.get("rest.port").map_or("8083", |port| port.trim());
    let listener = first.map_or_else(|| format!("http://:{port}"), |listener| listener.trim().to_lowercase());
    listener.replace("://:", "://localhost:").replace("://0.0.0.0:", "://localhost:")
}
