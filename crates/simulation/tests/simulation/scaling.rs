//! What a change of servers costs when nothing fails.

use std::collections::BTreeSet;
use std::time::Duration;

use freshet_runtime::Role;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::chain::Chain;
use crate::run::plan;
use crate::world::World;

/// Each is a server, a query, a stage and a partition.
fn active_tasks(world: &World) -> BTreeSet<(usize, usize, usize, u32)> {
    let mut tasks = BTreeSet::new();
    for server in world.servers() {
        for (number, query) in server.queries.lock().iter().enumerate() {
            let active = query.tasks().into_iter().filter(|task| task.role == Role::Active);
            tasks.extend(active.map(|task| (server.connection.slot, number, task.stage, task.partition.0)));
        }
    }
    tasks
}

#[test]
fn when_a_fourth_server_joins_at_most_a_third_of_the_tasks_move_and_the_rest_never_pause() {
    for seed in 0..10 {
        let mut random = StdRng::seed_from_u64(seed);
        let chain = Chain::draw(&mut random);
        let world = World::new(random, 4, |log, random| plan(&chain.script(), log, random));
        world.start(3);
        world.create_queries(chain.queries.len());
        world.run_for(Duration::from_secs(10));
        let before = active_tasks(&world);

        world.start_server(3);
        let mut never_paused = before.clone();
        for _ in 0..2500 {
            world.run_for(Duration::from_millis(2));
            never_paused = &never_paused & &active_tasks(&world);
        }
        let after = active_tasks(&world);
        assert_eq!((after.len(), &before & &after), (before.len(), never_paused), "seed {seed}");
        let moved = &after - &before;
        assert!((1..=before.len() / 3).contains(&moved.len()), "seed {seed}: {moved:?} of {}", before.len());
    }
}
