//! A broker that joins one of `scripts/kafka.sh`, so that a topic can lose its only leader.

use std::net::{SocketAddr, TcpListener};
use std::process::{Command, Stdio};

use freshet_bench::Result;
use freshet_bench::server::PATIENCE;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use tempfile::TempDir;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka.sh");
const NODE_ID: i32 = 2;
const REPLICAS: &[&[i32]] = &[&[NODE_ID], &[NODE_ID], &[NODE_ID], &[NODE_ID]];

/// Dropping it stops it.
pub struct SecondBroker(TempDir);

impl SecondBroker {
    /// It has the only replica of each of the four partitions of `topic`.
    pub async fn with_topic(first: &str, topic: &str) -> Result<SecondBroker> {
        let admin: AdminClient<DefaultClientContext> = ClientConfig::new().set("bootstrap.servers", first).create()?;
        let cluster = admin.inner().fetch_cluster_id(PATIENCE).ok_or("the broker gave no cluster id")?;
        // The script gives a controller the port after its broker's.
        let controller_port = first.parse::<SocketAddr>()?.port() + 1;
        let (broker, address) = (SecondBroker(tempfile::tempdir()?), TcpListener::bind("127.0.0.1:0")?.local_addr()?);
        let overrides = format!(
            "process.roles=broker
             node.id={NODE_ID}
             listeners=PLAINTEXT://{address}
             advertised.listeners=PLAINTEXT://{address}
             controller.quorum.voters=1@127.0.0.1:{controller_port}"
        );
        std::fs::write(broker.0.path().join("overrides.properties"), overrides)?;
        std::fs::write(broker.0.path().join("format-arguments"), format!("--cluster-id={cluster}"))?;
        broker.script("start")?;
        let topic = NewTopic::new(topic, 4, TopicReplication::Variable(REPLICAS));
        for created in admin.create_topics([&topic], &AdminOptions::new()).await? {
            created.map_err(|(topic, code)| format!("cannot create topic {topic}: {code}"))?;
        }
        Ok(broker)
    }

    fn script(&self, verb: &str) -> Result<()> {
        let status = Command::new(SCRIPT).arg(verb).arg(self.0.path()).stdout(Stdio::null()).status()?;
        if status.success() { Ok(()) } else { Err(format!("cannot {verb} the second broker").into()) }
    }
}

impl Drop for SecondBroker {
    fn drop(&mut self) {
        self.script("stop").unwrap_or_else(|error| eprintln!("error: {error}"));
    }
}
