//! What this server knows of the others.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use freshet_log::Waker;
use freshet_runtime::Runtime;
use freshet_settings::Settings;
use freshet_types::Timestamp;
use parking_lot::{Mutex, RwLock};

use crate::status::{QueryReport, host_of};
use crate::{LocalQuery, QueryHost, ServerStatus};

pub struct Cluster {
    pub(crate) settings: Arc<Settings>,
    pub(crate) url: OnceLock<String>,
    /// The other servers, by id.
    pub(crate) peers: RwLock<BTreeMap<String, Peer>>,
    /// When a server last failed to answer.
    pub(crate) silent: Mutex<BTreeMap<String, Instant>>,
    pub(crate) news: Waker,
    pub(crate) runtime: Arc<Runtime>,
}

#[derive(Clone, Default)]
pub(crate) struct Peer {
    pub url: String,
    pub heard_at: Timestamp,
    /// By consumer group.
    pub queries: BTreeMap<String, QueryReport>,
}

impl Cluster {
    /// `news` is called when [`Presence::turn`](crate::Presence::turn) has something to do before its time.
    pub fn new(settings: Arc<Settings>, runtime: Arc<Runtime>, news: Waker) -> Cluster {
        let (url, peers, silent) = Default::default();
        Cluster { settings, url, peers, silent, news, runtime }
    }

    /// Tells the other servers where this one listens, unless `ksql.advertised.listener` says otherwise.
    pub fn advertise(&self, mut address: SocketAddr) {
        let settings = &self.settings;
        self.url.get_or_init(|| {
            settings.cluster.advertised_url.clone().unwrap_or_else(|| {
                if let Some(own) = address.ip().is_unspecified().then(|| address_towards_kafka(settings)).flatten() {
                    address.set_ip(own);
                }
                format!("{}://{address}", if settings.tls.is_on { "https" } else { "http" })
            })
        });
        self.wake();
    }

    /// This server first. One that has died is listed for an hour, or until another has its address.
    pub fn servers(&self, queries: &[LocalQuery]) -> Vec<ServerStatus> {
        let own = queries.iter().map(|query| (query.group.to_owned(), query.report()));
        let (url, heard_at) = (self.url.get().cloned().unwrap_or_default(), Timestamp::now());
        let mut servers = vec![status(&Peer { url, heard_at, queries: own.collect() }, true, queries)];
        let (alive, peers) = (self.alive(), self.peers.read());
        let mut peers: Vec<_> = peers.iter().map(|(id, peer)| status(peer, alive.contains(id), queries)).collect();
        peers.sort_by_key(|peer| (!peer.is_alive, std::cmp::Reverse(peer.heard_at)));
        for peer in peers {
            if peer.is_alive || servers.iter().all(|server| server.host != peer.host) {
                servers.push(peer);
            }
        }
        servers[1..].sort_by(|a, b| a.host.cmp(&b.host));
        servers
    }

    /// Those that are alive, this one first.
    pub fn hosts_of(&self, query: LocalQuery) -> Vec<QueryHost> {
        let own = query.on_host(self.url.get().map_or("", String::as_str), query.report());
        let (alive, peers) = (self.alive(), self.peers.read());
        let others = peers.iter().filter(|(id, _)| alive.contains(*id));
        [own].into_iter().chain(others.filter_map(|(_, peer)| peer.host_of(&query))).collect()
    }

    /// Has this server's presence take its next turn at once.
    pub fn wake(&self) {
        (self.news)();
    }

    pub fn has_peers(&self) -> bool {
        self.alive().len() > 1
    }

    pub(crate) fn alive(&self) -> BTreeSet<String> {
        self.runtime.services().node.alive()
    }
}

impl Peer {
    fn host_of(&self, query: &LocalQuery) -> Option<QueryHost> {
        Some(query.on_host(&self.url, self.queries.get(query.group)?.clone()))
    }
}

fn status(peer: &Peer, is_alive: bool, queries: &[LocalQuery]) -> ServerStatus {
    let queries = queries.iter().filter_map(|local| Some((local.query.id.clone(), peer.host_of(local)?)));
    ServerStatus { host: host_of(&peer.url), is_alive, heard_at: peer.heard_at, queries: queries.collect() }
}

/// Connecting a UDP socket chooses an interface, and sends nothing.
fn address_towards_kafka(settings: &Settings) -> Option<IpAddr> {
    let broker = settings.bootstrap_servers.as_ref()?.split(',').next()?.rsplit("://").next()?.trim();
    ["0.0.0.0:0", "[::]:0"].into_iter().find_map(|any| {
        let socket = UdpSocket::bind(any).ok()?;
        socket.connect(broker).and_then(|()| socket.local_addr()).ok().map(|own| own.ip())
    })
}
