//! Random chains of queries give the same results live, as a replay, and when each is created after the one before.

use std::collections::HashMap;

use freshet_log::partition_for;
use freshet_types::PartitionId;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;

use crate::harness::{Input, Server, Table, declare, new_seed};

/// Each reads the stream `{IN}` or a table `{T}`, and keeps the columns K, G and V.
const LINKS: [&str; 8] = [
    "SELECT * FROM {IN} WHERE v % 7 <> 0",
    "SELECT g AS k, k AS g, v FROM {IN} PARTITION BY g",
    "SELECT a.k AS k, a.g AS g, (a.v + IFNULL(b.v, 1)) % 1000 AS v FROM {IN} a LEFT JOIN {T} b ON a.k = b.k",
    "SELECT a.g AS k, a.k AS g, (a.v + IFNULL(b.v, 1)) % 1000 AS v FROM {IN} a LEFT JOIN {T} b ON a.g = b.k",
    "SELECT * FROM {IN} DEDUPLICATE BY g WITHIN 4 SECONDS",
    "SELECT * FROM {IN} DEDUPLICATE BY k WITHIN 4 SECONDS",
    "SELECT k, g, IFNULL(LAG(v) OVER (PARTITION BY g), 5) AS v FROM {IN}",
    "SELECT k, g, IFNULL(LAG(v) OVER (PARTITION BY k), 5) AS v FROM {IN}",
];
/// What the joins look up.
const TABLES: [&str; 3] = [
    "SELECT * FROM t WHERE v % 5 <> 0",
    "SELECT g AS k, LATEST_BY_OFFSET(v) AS v FROM u GROUP BY g",
    "SELECT k, LATEST_BY_OFFSET(v) AS v FROM u GROUP BY k",
];
const ENDS: [&str; 5] = [
    "SELECT g, COUNT(*) AS n, SUM(v) AS v FROM {IN} WINDOW TUMBLING (SIZE 5 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY g",
    "SELECT k, COUNT(*) AS n, SUM(v) AS v FROM {IN} WINDOW TUMBLING (SIZE 5 SECONDS) GROUP BY k EMIT FINAL",
    "SELECT k, COUNT(*) AS n FROM {IN} WINDOW SESSION (6 SECONDS, GRACE PERIOD 0 SECONDS) GROUP BY k",
    "SELECT g, COLLECT_LIST(v) AS v FROM {IN} GROUP BY g",
    "SELECT k, EARLIEST_BY_OFFSET(v) AS a, LATEST_BY_OFFSET(v) AS z FROM {IN} GROUP BY k",
];
/// Seeds whose chains restart with rows in a repartition, after a copy that has mixed its source's partitions,
/// or with misplaced records on their way.
const RESTARTS: [u64; 3] = [696_385_432, 1_509_472_820, 574_224_446];
const TOPICS: [&str; 3] = ["s", "t", "u"];

#[derive(Clone, Copy, Debug)]
enum Partitioner {
    Java,
    /// Keeps each key on one partition, mostly on the first.
    Skewed,
    Random,
}

struct Chain {
    sources: String,
    queries: Vec<String>,
    streams: usize,
    partitioners: HashMap<&'static str, Partitioner>,
    inputs: Vec<Input>,
}

impl Chain {
    fn draw(random: &mut StdRng) -> Chain {
        let shared = random.random_range(1..=12);
        let mut partitions = || if random.random_ratio(2, 3) { shared } else { random.random_range(1..=12) };
        let declared = [("STREAM", "s"), ("TABLE", "t"), ("STREAM", "u")];
        let sources =
            declared.map(|(kind, name)| declare(kind, name).replace("{P}", &partitions().to_string())).concat();
        let mut queries = vec![format!("CREATE TABLE d AS {};", TABLES.choose(random).unwrap())];
        let (streams, mut last) = (random.random_range(1..=3), "s".to_owned());
        for number in 0..streams {
            let link = LINKS.choose(random).unwrap().replace("{T}", ["t", "d"].choose(random).unwrap());
            queries.push(format!("CREATE STREAM s{number} AS {};", link.replace("{IN}", &last)));
            last = format!("s{number}");
        }
        queries.push(format!("CREATE TABLE last AS {};", ENDS.choose(random).unwrap().replace("{IN}", &last)));
        let all = [Partitioner::Java, Partitioner::Java, Partitioner::Skewed, Partitioner::Random];
        let partitioners = TOPICS.map(|topic| (topic, *all.choose(random).unwrap())).into();
        let input = |position: i64| {
            let topic = *["s", "s", "t", "u"].choose(random).unwrap();
            let value = json!({"G": random.random_range(0..8), "V": random.random_range(0..1000)});
            let value = if topic == "t" && random.random_ratio(1, 6) { json!(null) } else { value };
            Input { topic, key: random.random_range(0..8).into(), value, time: 1000 + position * 300 }
        };
        Chain { sources, queries, streams, partitioners, inputs: (0..240).map(input).collect() }
    }

    fn write(&self, server: &Server, input: &Input) {
        server.write_placed(std::slice::from_ref(input), |key, count| match self.partitioners[input.topic] {
            Partitioner::Java => partition_for(key.unwrap(), count),
            Partitioner::Skewed => PartitionId((u32::from(key.unwrap()[0]) % 8).saturating_sub(4) % count),
            Partitioner::Random => partition_for(&input.time.to_be_bytes(), count),
        });
    }

    fn live(&self) -> Server {
        let server = Server::new();
        server.run(&[self.sources.clone(), self.queries.concat()].concat());
        for input in &self.inputs {
            self.write(&server, input);
            server.engine().wait_until_idle();
        }
        server
    }

    /// `between` is called after each query has been created.
    fn replayed(&self, mut between: impl FnMut(&mut Server)) -> Server {
        let mut server = Server::new();
        server.run(&self.sources);
        self.inputs.iter().for_each(|input| self.write(&server, input));
        for query in &self.queries {
            server.run(query);
            between(&mut server);
        }
        server
    }

    /// The queries go on in any order, and the server restarts while they work.
    fn after_downtime(&self, random: &mut StdRng) -> Server {
        let mut server = Server::new();
        server.run(&[self.sources.clone(), self.queries.concat()].concat());
        let mut ids = Vec::from_iter(server.queries().into_iter().map(|query| query.id.to_string()));
        for inputs in self.inputs.chunks(80) {
            server.run("PAUSE ALL;");
            server.engine().wait_until_idle();
            inputs.iter().for_each(|input| self.write(&server, input));
            rand::seq::SliceRandom::shuffle(&mut ids[..], random);
            for id in &ids {
                server.run(&format!("RESUME {id};"));
                match random.random_range(0..6) {
                    0 => server.restart(),
                    1 => server.restart_without_local_state(),
                    2 => server.engine().wait_until_idle(),
                    _ => {}
                }
            }
            server.engine().wait_until_idle();
        }
        server
    }

    fn results(&self, server: &Server) -> (Vec<Vec<String>>, Table) {
        let failures = Vec::from_iter(server.queries().into_iter().flat_map(|query| query.activity.failures));
        assert!(failures.is_empty(), "{failures:?}");
        ((0..self.streams).map(|number| server.stream(&format!("S{number}"))).collect(), server.table("LAST"))
    }
}

#[test]
fn a_replay_gives_what_the_live_run_gave() {
    let (first, chains) = (new_seed(), std::env::var("FRESHET_TEST_CHAINS").map_or(12, |count| count.parse().unwrap()));
    for seed in (first..first + chains).chain(RESTARTS) {
        let random = &mut StdRng::seed_from_u64(seed);
        let chain = Chain::draw(random);
        let about = format!("seed {seed}: {:?}\n{}\n{}", chain.partitioners, chain.sources, chain.queries.join("\n"));
        let live = chain.results(&chain.live());
        assert!(live.0.iter().all(|rows| !rows.is_empty()), "{about}");
        assert_eq!(chain.results(&chain.replayed(|_| {})), live, "as a replay, {about}");
        let one_by_one = chain.replayed(|server| server.engine().wait_until_idle());
        assert_eq!(chain.results(&one_by_one), live, "one after another, {about}");
        assert_eq!(chain.results(&chain.after_downtime(random)), live, "after downtime, {about}");
    }
}
