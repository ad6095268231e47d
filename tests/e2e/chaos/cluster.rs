//! Three servers on three brokers, and what can be done to them.

use std::time::Duration;

use freshet_log::KafkaLog;

use super::link::{Link, State};
use crate::harness::brokers::{Brokers, Listener};
use crate::harness::service::{Service, connect};
use crate::harness::{Random, Server, free_port};

const SERVERS: usize = 3;
const SESSION_TIMEOUT: Duration = Duration::from_secs(3);
/// With few cores, six processes cannot keep up with the default intervals.
const SETTINGS: [&str; 7] = [
    "session.timeout.ms=3000",
    "transaction.timeout.ms=4000",
    "commit.interval.ms=400",
    "fetch.max.wait.ms=400",
    "num.stream.threads=2",
    "num.standby.replicas=1",
    "state.cleanup.delay.ms=10000",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Pause,
    BrokerRestart,
    CutLink,
    WipeState,
    ScaleIn,
    ScaleOut,
}

pub struct Cluster {
    /// `None` after scaling in.
    servers: Vec<Option<Server>>,
    /// For each server, its link and the brokers' addresses through that.
    links: Vec<(Link, String)>,
    service: Service,
    brokers: Brokers,
}

impl Cluster {
    pub fn start(settings: &[&str]) -> Cluster {
        let links = [(); SERVERS].map(|()| Link::default());
        // A client is told the addresses of the listener that it came through, so each server has its own.
        let listener = |(number, link): (usize, &Link)| {
            let port = free_port();
            Listener {
                name: format!("SERVER{number}"),
                protocol: "PLAINTEXT",
                port,
                advertised_port: link.lead_to(port),
            }
        };
        let listeners: [Vec<_>; 3] = [(); 3].map(|()| links.iter().enumerate().map(listener).collect());
        let brokers =
            Brokers::start(&listeners, "broker.session.timeout.ms=4000\nbroker.heartbeat.interval.ms=500", &[]);
        let addresses =
            |number: usize| listeners.each_ref().map(|all| format!("127.0.0.1:{}", all[number].advertised_port));
        let links = links.into_iter().enumerate().map(|(number, link)| (link, addresses(number).join(","))).collect();
        let direct = format!("bootstrap.servers={}", brokers.bootstrap());
        let service = Service::new("chaos", &[&[&direct[..]], &SETTINGS[..], settings].concat());
        let mut cluster = Cluster { servers: Vec::new(), links, service, brokers };
        cluster.servers = (0..SERVERS).map(|number| Some(cluster.new_server(number))).collect();
        cluster
    }

    pub fn connect(&self) -> KafkaLog {
        connect(&self.brokers.bootstrap())
    }

    pub fn servers(&self) -> Vec<&Server> {
        self.servers.iter().flatten().collect()
    }

    pub fn shut_down(&mut self) {
        self.servers.iter_mut().flatten().for_each(Server::shut_down);
    }

    /// Returns the fault that it did cause: a cluster that is short of a server scales out instead of in.
    pub fn suffer(&mut self, fault: Fault, random: &mut Random) -> Fault {
        // A kill would hide that a server has crashed.
        self.servers.iter_mut().flatten().for_each(|server| server.process.assert_is_running());
        if let Some(free) = self.servers.iter().position(Option::is_none)
            && matches!(fault, Fault::ScaleIn | Fault::ScaleOut)
        {
            self.servers[free] = Some(self.new_server(free));
            return Fault::ScaleOut;
        }
        let running: Vec<_> = (0..SERVERS).filter(|&number| self.servers[number].is_some()).collect();
        let number = running[random.below(running.len() as u64) as usize];
        let (server, link) = (self.servers[number].as_mut().unwrap(), &self.links[number].0);
        let past_the_timeout = SESSION_TIMEOUT + Duration::from_millis(700 + random.below(2000));
        match fault {
            Fault::Kill | Fault::WipeState => {
                server.kill();
                if fault == Fault::WipeState {
                    std::fs::remove_dir_all(server.data_dir().join("state")).unwrap();
                } else if random.below(4) == 0 {
                    std::thread::sleep(past_the_timeout);
                }
                server.start_again();
            }
            Fault::Pause => {
                server.process.signal("STOP");
                std::thread::sleep(past_the_timeout);
                server.process.signal("CONT");
            }
            Fault::CutLink => {
                link.set([State::Stalled, State::Refusing][random.below(2) as usize]);
                std::thread::sleep(past_the_timeout);
                link.set(State::Whole);
            }
            Fault::BrokerRestart => {
                self.brokers.restart(random.below(3) as usize, ["TERM", "KILL"][random.below(2) as usize])
            }
            Fault::ScaleIn | Fault::ScaleOut => {
                self.servers[number].take().unwrap().shut_down();
                return Fault::ScaleIn;
            }
        }
        fault
    }

    fn new_server(&self, number: usize) -> Server {
        self.service.start_server_with(&["--set", &format!("bootstrap.servers={}", self.links[number].1)])
    }
}
