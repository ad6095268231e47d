//! The stores against plain maps, through saves, crashes and rebuilds from the changelog.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use freshet_state::{Database, Error, Layout, Scan, SharedStore, TaskState, Visitor};
use freshet_types::Offset;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

fn scanned(store: &dyn Scan) -> Entries {
    visited(|visit| store.scan(b"", b"", visit))
}

fn visited(scan: impl FnOnce(Visitor) -> freshet_state::Result<()>) -> Entries {
    let mut found = Vec::new();
    let mut visit = |key: &[u8], value: &[u8]| {
        found.push((key.to_vec(), value.to_vec()));
        ControlFlow::Continue(())
    };
    scan(&mut visit).unwrap();
    assert!(found.is_sorted_by(|a, b| a.0 < b.0));
    found.into_iter().collect()
}

#[test]
fn stores_match_a_map_through_saves_crashes_and_rebuilds() {
    let mut layout = Layout::default();
    let (keyed, ordered, register) = (layout.add_keyed(1), layout.add_ordered(2), layout.add_register(0));
    let dir = tempfile::tempdir().unwrap();
    // Small enough that the cache is evicted again and again.
    let database = Database::open(dir.path(), 2048).unwrap();
    for seed in 0..20 {
        let mut random = StdRng::seed_from_u64(seed);
        let keyspace = database.keyspace("owner", &seed.to_string()).unwrap();
        let mut state = TaskState::resume(&layout, keyspace.clone(), Vec::new()).unwrap();
        let (mut model, mut saved_model) = ((Entries::new(), i64::MIN), (Entries::new(), i64::MIN));
        let mut changelog: Vec<(Vec<u8>, Option<Vec<u8>>)> = Vec::new();
        for step in 0..500 {
            let mut key = vec![random.random_range(0..4) * 85; random.random_range(1..4)];
            key[1..].fill(random.random_range(0..4) * 85);
            let (prefix, rest) = key.split_at(1);
            let slot = state.keyed(keyed).load(&key).unwrap();
            assert_eq!(state.keyed(keyed).value(slot), model.0.get(&key).map(Vec::as_slice), "seed {seed}");
            match random.random_range(0..20) {
                0..10 => {
                    let value = vec![step as u8; random.random_range(0..40)];
                    state.keyed(keyed).set(slot, Some(&value));
                    match model.0.insert(key.clone(), value.clone()) {
                        None => state.ordered(ordered).group(prefix).insert(rest, &value),
                        Some(_) => state.ordered(ordered).group(prefix).put(rest, &value),
                    }
                    (*state.register(register), model.1) = (step, step);
                }
                10..15 => {
                    state.keyed(keyed).put(&key, None);
                    state.ordered(ordered).group(prefix).delete(rest);
                    model.0.remove(&key);
                }
                15..18 => {
                    let send = |key: &[u8], value: Option<&[u8]>| {
                        changelog.push((key.to_vec(), value.map(<[u8]>::to_vec)));
                        Ok::<(), ()>(())
                    };
                    state.changes(send).unwrap();
                    state.save(Offset(changelog.len() as i64)).unwrap();
                    saved_model = model.clone();
                }
                crash => {
                    if crash == 19 {
                        keyspace.clear().unwrap();
                        let records = changelog.iter().map(|(key, value)| (key.as_slice(), value.as_deref()));
                        keyspace.restore(records, Offset(changelog.len() as i64)).unwrap();
                    }
                    state = TaskState::resume(&layout, keyspace.clone(), Vec::new()).unwrap();
                    model = saved_model.clone();
                }
            }
            let in_group = model.0.range(key.clone()..).filter(|(other, _)| other.starts_with(prefix));
            let expected: Entries = in_group.map(|(key, value)| (key[1..].to_vec(), value.clone())).collect();
            let mut group = state.ordered(ordered).group(prefix);
            assert_eq!(visited(|visit| group.scan(rest, b"", visit)), expected, "seed {seed}");
            assert_eq!(group.get(rest, <[u8]>::to_vec).unwrap().as_ref(), model.0.get(&key), "seed {seed}");
            assert_eq!(scanned(&keyspace.keyed(keyed)), saved_model.0, "seed {seed}");
            assert_eq!(scanned(&keyspace.ordered(ordered)), saved_model.0, "seed {seed}");
            assert_eq!(*state.register(register), model.1, "seed {seed}");
        }
    }
}

#[test]
fn keys_in_no_order_are_found_again_after_their_eviction() {
    let mut layout = Layout::default();
    let (keyed, ordered) = (layout.add_keyed(1), layout.add_ordered(2));
    let dir = tempfile::tempdir().unwrap();
    // The filters of evicted keys first fit into the cache, and later outgrow it.
    let keyspace = Database::open(dir.path(), 1 << 20).unwrap().keyspace("owner", "task").unwrap();
    let mut state = TaskState::resume(&layout, keyspace, Vec::new()).unwrap();
    let (mut random, mut seen) = (StdRng::seed_from_u64(1), vec![false; 60_000]);
    for step in 0..60_000 {
        let number = random.random_range(0..seen.len());
        let (key, was_seen) = (number.to_be_bytes(), std::mem::replace(&mut seen[number], true));
        let slot = state.keyed(keyed).load(&key).unwrap();
        assert_eq!(state.keyed(keyed).value(slot).is_some(), was_seen, "step {step}");
        assert_eq!(state.ordered(ordered).group(&key).is_empty().unwrap(), !was_seen, "step {step}");
        state.keyed(keyed).set(slot, Some(b"seen"));
        state.ordered(ordered).group(&key).put(b"first", b"seen");
        if step % 250 == 0 {
            state.save(Offset(step)).unwrap();
        }
    }
}

#[test]
fn a_group_too_large_for_memory_matches_a_map() {
    let mut layout = Layout::default();
    let id = layout.add_ordered(2);
    let keyspace = Database::in_memory().unwrap().keyspace("owner", "task").unwrap();
    let mut state = TaskState::resume(&layout, keyspace.clone(), Vec::new()).unwrap();
    let (mut random, mut model) = (StdRng::seed_from_u64(1), Entries::new());
    for round in 0..12_u32 {
        let mut group = state.ordered(id).group(b"queue");
        for _ in 0..9_000 {
            let key = (round * 3_000 + random.random_range(0..60_000)).to_be_bytes();
            group.put(&key, &round.to_be_bytes());
            model.insert(key.to_vec(), round.to_be_bytes().to_vec());
        }
        // Taken from the front, as timers are.
        let mut from = Vec::new();
        for _ in 0..random.random_range(0..9_000) {
            let mut first = None;
            let mut take = |key: &[u8], value: &[u8]| {
                first = Some((key.to_vec(), value.to_vec()));
                ControlFlow::Break(())
            };
            group.scan(&from, b"", &mut take).unwrap();
            assert_eq!(first, model.pop_first(), "round {round}");
            let taken = first.unwrap_or_default().0;
            group.delete(&taken);
            // Half of the rounds always look from the start, and now and then put a key back among the deleted ones.
            if round % 2 == 0 {
                from = taken;
            } else if random.random_ratio(1, 200) {
                let key = random.random_range(0..=round * 3_000).to_be_bytes();
                group.put(&key, b"again");
                model.insert(key.to_vec(), b"again".to_vec());
            }
        }
        for _ in 0..50 {
            let start = random.random_range(0..100_000_u32);
            let [from, until] = [start, start + 500].map(|bound| bound.to_be_bytes().to_vec());
            let expected: Entries =
                model.range(from.clone()..until.clone()).map(|(k, v)| (k.clone(), v.clone())).collect();
            assert_eq!(visited(|visit| group.scan(&from, &until, visit)), expected, "round {round}");
            assert_eq!(group.get(&from, <[u8]>::to_vec).unwrap().as_ref(), model.get(&from), "round {round}");
        }
        assert_eq!(visited(|visit| group.scan(b"", b"", visit)), model, "round {round}");
        state.save(Offset(0)).unwrap();
        if round % 5 == 4 {
            state = TaskState::resume(&layout, keyspace.clone(), Vec::new()).unwrap();
        }
    }
    assert!(model.len() > 20_000);
}

#[test]
fn readers_of_a_shared_store_see_a_change_once_it_is_announced() {
    let mut layout = Layout::default();
    let (id, database) = (layout.add_keyed(1), Database::in_memory().unwrap());
    let keyspace = database.keyspace("writer", "").unwrap();
    let (shared, mut writer) = (SharedStore::new(&keyspace, id), TaskState::open(&layout, keyspace).unwrap());
    let own = database.keyspace("reader", "").unwrap();
    let mut reader = TaskState::resume(&Layout::default(), own, vec![shared.clone()]).unwrap();
    for value in [None, Some(&b"1"[..]), Some(b"2"), None] {
        writer.keyed(id).put(b"key", value);
        writer.save(Offset(0)).unwrap();
        shared.announce_change();
        assert_eq!(reader.shared(0).get(b"key").unwrap(), value);
    }
}

#[test]
fn purge_deletes_old_keys_a_few_at_a_time() {
    let mut layout = Layout::default();
    let id = layout.add_keyed(1);
    let keyspace = Database::in_memory().unwrap().keyspace("owner", "task").unwrap();
    let mut state = TaskState::open(&layout, keyspace.clone()).unwrap();
    (0..10).for_each(|key| state.keyed(id).put(&[key], Some(b"")));
    for left in [10, 6, 3, 3] {
        state.save(Offset(0)).unwrap();
        assert_eq!(scanned(&keyspace.keyed(id)).len(), left);
        state.keyed(id).purge(&[7], 4).unwrap();
    }
}

#[test]
fn state_belongs_to_its_owner_and_survives_reopening() {
    let dir = tempfile::tempdir().unwrap();
    let resume_at = |database: &Database, owner| {
        database.keyspace(owner, "task").unwrap().checkpoint().unwrap().map(|checkpoint| checkpoint.resume_at)
    };
    let database = Database::open(dir.path(), 1 << 20).unwrap();
    for owner in ["a", "b"] {
        database.keyspace(owner, "task").unwrap().restore([], Offset(7)).unwrap();
    }
    database.remove_owners(|owner| owner == "a").unwrap();
    drop(database);
    let database = Database::open(dir.path(), 1 << 20).unwrap();
    assert_eq!(["a", "b", "c"].map(|owner| resume_at(&database, owner)), [None, Some(Offset(7)), None]);
}

#[test]
fn newer_formats_are_refused() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("VERSION"), "2\n").unwrap();
    assert!(matches!(Database::open(dir.path(), 1 << 20), Err(Error::NewerVersion { .. })));
    assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 1);

    let keyspace = Database::in_memory().unwrap().keyspace("owner", "task").unwrap();
    assert!(matches!(keyspace.restore([(&[2, 0, 1][..], None)], Offset(1)), Err(Error::NewerVersion { .. })));
}
