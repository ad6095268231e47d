//! A Kafka cluster of a test's own.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{ROOT, free_port, run};

const CLUSTER_ID: &str = "ZnJlc2hldC10ZXN0cy0wMQ";

/// Killed when dropped.
pub struct Brokers {
    dirs: Vec<TempDir>,
    /// Each broker's plain listener.
    ports: Vec<u16>,
}

/// A further listener of one broker.
pub struct Listener {
    pub name: String,
    pub protocol: &'static str,
    pub port: u16,
    pub advertised_port: u16,
}

impl Brokers {
    /// `listeners` has an entry for each broker. `format_arguments` go to Kafka's storage tool.
    pub fn start(listeners: &[Vec<Listener>], settings: &str, format_arguments: &[&str]) -> Brokers {
        Brokers::start_with(listeners, settings, format_arguments, |_| {})
    }

    /// `prepare` may add to a broker's folder what `scripts/kafka.sh` reads there.
    pub fn start_with(
        listeners: &[Vec<Listener>],
        settings: &str,
        format_arguments: &[&str],
        prepare: impl Fn(&Path),
    ) -> Brokers {
        let (ports, controllers): (Vec<_>, Vec<_>) = listeners.iter().map(|_| (free_port(), free_port())).unzip();
        let voters: Vec<_> = (1..).zip(&controllers).map(|(id, port)| format!("{id}@127.0.0.1:{port}")).collect();
        let (voters, replicas, in_sync) = (voters.join(","), ports.len(), ports.len().min(2));
        let configure = |(number, more): (usize, &Vec<Listener>)| {
            let each = |show: fn(&Listener) -> String| more.iter().map(show).collect::<String>();
            let (plain, controller, dir) = (ports[number], controllers[number], tempfile::tempdir().unwrap());
            let overrides = format!(
                "node.id={}
                 controller.quorum.voters={voters}
                 listeners=PLAINTEXT://127.0.0.1:{plain},CONTROLLER://127.0.0.1:{controller}{}
                 advertised.listeners=PLAINTEXT://127.0.0.1:{plain}{}
                 listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT{}
                 default.replication.factor={replicas}
                 offsets.topic.replication.factor={replicas}
                 transaction.state.log.replication.factor={replicas}
                 min.insync.replicas={in_sync}
                 transaction.state.log.min.isr={in_sync}
                 {settings}",
                number + 1,
                each(|one| format!(",{}://127.0.0.1:{}", one.name, one.port)),
                each(|one| format!(",{}://127.0.0.1:{}", one.name, one.advertised_port)),
                each(|one| format!(",{}:{}", one.name, one.protocol)),
            );
            std::fs::write(dir.path().join("overrides.properties"), overrides).unwrap();
            let arguments = [&["--cluster-id", CLUSTER_ID], format_arguments].concat().join("\n");
            std::fs::write(dir.path().join("format-arguments"), arguments).unwrap();
            // They are restarted often and carry little, so Java's optimizing compiler would only take the cores.
            std::fs::write(dir.path().join("java-options"), "-XX:TieredStopAtLevel=1").unwrap();
            prepare(dir.path());
            dir
        };
        let brokers = Brokers { dirs: listeners.iter().enumerate().map(configure).collect(), ports };
        // None is ready before a quorum is.
        std::thread::scope(|scope| {
            let brokers = &brokers;
            (0..replicas).for_each(|number| drop(scope.spawn(move || brokers.script("start", number))));
        });
        brokers
    }

    pub fn bootstrap(&self) -> String {
        self.ports.iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
    }

    /// `signal` is `TERM` or `KILL`.
    pub fn restart(&self, number: usize, signal: &str) {
        self.signal(number, signal);
        self.script("stop", number);
        self.script("start", number);
    }

    /// Returns the broker's folder.
    pub fn stop(&self, number: usize) -> &Path {
        self.script("stop", number);
        self.dirs[number].path()
    }

    pub fn signal(&self, number: usize, signal: &str) {
        if let Ok(pid) = std::fs::read_to_string(self.dirs[number].path().join("pid")) {
            run(Command::new("sh").args(["-c", &format!("kill -{signal} {pid}")]), "");
        }
    }

    fn script(&self, verb: &str, number: usize) {
        let mut script = Command::new(format!("{ROOT}/scripts/kafka.sh"));
        run(script.arg(verb).arg(self.dirs[number].path()), "").success();
    }
}

impl Drop for Brokers {
    fn drop(&mut self) {
        (0..self.dirs.len()).for_each(|number| self.signal(number, "KILL"));
    }
}
