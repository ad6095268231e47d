//! What watermarks cost on a repartition topic with many partitions.

use std::sync::Arc;
use std::time::Duration;

use freshet_log::{Edge, Record, partition_for};
use freshet_runtime::{QuerySpec, Tuning};
use freshet_types::Timestamp;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::chain::WIDE;
use crate::run::{plan, settings};
use crate::world::World;

const PARTITIONS: u32 = 120;
const COMMIT: Duration = Duration::from_millis(100);
/// Longer than any report waits.
const SETTLING: Duration = Duration::from_secs(10);

fn windows_by_page(emit: &str, further_query: &str, idle_timeout: Option<Duration>) -> Arc<World> {
    let script = format!(
        "CREATE STREAM views (k INT KEY, page INT) WITH (KAFKA_TOPIC='views', FORMAT='JSON', PARTITIONS={PARTITIONS});
         CREATE TABLE wide WITH (KAFKA_TOPIC='{WIDE}') AS SELECT page, COUNT(*) AS n FROM views
           WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 2 SECONDS) GROUP BY page EMIT {emit};
         {further_query}"
    );
    let world = World::new(StdRng::seed_from_u64(0), 2, |log, random| {
        let tuning = Tuning { commit_interval: COMMIT, idle_timeout, ..settings().tuning };
        plan(&script, log, random).into_iter().map(|query| QuerySpec { tuning, ..query }).collect()
    });
    world.start(2);
    world.create_queries(world.queries.len());
    world.run_for(Duration::from_secs(10));
    world
}

/// Writes one row, and lets `then` pass.
fn view(world: &Arc<World>, time: i64, then: Duration) {
    let (key, value) = (Some(&b"1"[..]), Some(&br#"{"PAGE":1}"#[..]));
    let record = Record { key, value, timestamp: Some(Timestamp(time)), ..Record::default() };
    world.log.append("views", &[(partition_for(b"1", PARTITIONS), record)]).unwrap();
    world.run_for(then);
}

fn offsets_of(topic: &str, world: &World) -> i64 {
    world.log.edges(topic, PARTITIONS, Edge::StableEnd).unwrap().iter().map(|end| end.0).sum()
}

#[test]
fn a_trickle_into_windows_does_not_write_to_every_partition_at_every_commit() {
    let (world, commits) = (windows_by_page("CHANGES", "", None), 100);
    view(&world, 10_000, SETTLING);
    let before = world.kafka.size();
    (1..=commits).for_each(|number| view(&world, 10_000 + 100 * number, COMMIT));
    // One share's report takes a record and a marker in each partition, and as many in each changelog.
    let of_one_share = 4 * i64::from(PARTITIONS) * commits;
    let used = world.kafka.size() - before;
    assert!(used < of_one_share, "{used} offsets");
}

#[test]
fn a_window_closes_without_waiting_for_the_next_report() {
    let world = windows_by_page("FINAL", "", None);
    view(&world, 50_000, SETTLING);
    view(&world, 61_990, COMMIT * 4);
    assert_eq!(offsets_of(WIDE, &world), 0);
    view(&world, 62_000, COMMIT * 4);
    assert!(offsets_of(WIDE, &world) > 0);
}

#[test]
fn the_last_watermark_is_reported_though_no_row_follows() {
    let world = windows_by_page("CHANGES", "", None);
    view(&world, 10_000, COMMIT * 4);
    view(&world, 10_001, SETTLING);
    let tasks = world.servers().into_iter().flat_map(|server| server.queries.lock()[0].tasks());
    let watermarks = Vec::from_iter(tasks.filter(|task| task.stage == 1).map(|task| task.watermark));
    assert_eq!(watermarks, [Some(Timestamp(10_001)); PARTITIONS as usize]);
}

#[test]
fn a_query_that_takes_the_windows_in_order_does_not_wait_for_the_next_report() {
    let reader = "CREATE TABLE pages WITH (KAFKA_TOPIC='pages') AS
        SELECT n, LATEST_BY_OFFSET(page) AS page FROM CHANGES(wide) GROUP BY n;";
    let world = windows_by_page("CHANGES", reader, None);
    view(&world, 10_000, SETTLING);
    view(&world, 20_000, COMMIT * 4);
    let before = offsets_of("pages", &world);
    view(&world, 20_010, COMMIT * 4);
    assert!(offsets_of("pages", &world) > before);
}

#[test]
fn the_idle_timeout_does_not_wait_for_the_next_report() {
    let world = windows_by_page("FINAL", "", Some(COMMIT * 5));
    view(&world, 10_000, COMMIT * 3);
    view(&world, 10_010, COMMIT * 10);
    assert!(offsets_of(WIDE, &world) > 0);
}
