//! The servers of a service: what each of them runs, and how a pull query reaches the ones that hold its rows.
//!
//! The runtime says which servers are alive, and each writes what it holds to a compacted topic ([`Presence`]). That only
//! guides pull queries and status: who may commit is for the runtime's assignments to say.
//!
//! ```
//! use freshet_cluster::{Cluster, LocalQuery, QueryStatus};
//!
//! /// The worst that any server says of a query.
//! fn status(cluster: &Cluster, query: LocalQuery) -> Option<QueryStatus> {
//!     cluster.hosts_of(query).iter().map(|host| host.status).max()
//! }
//! ```

mod gather;
mod node_id;
mod peer;
mod presence;
mod servers;
mod status;

pub use gather::{Spread, TABLE_PATIENCE};
pub use node_id::stored_node;
pub use peer::{PeerLink, PeerRead, PeerRequest, Question};
pub use presence::Presence;
pub use servers::Cluster;
pub use status::{Counts, LocalQuery, QueryHost, QueryStatus, ServerStatus};
