//! How many reads go out at once, and how many of them are merged.

use std::time::Duration;

use super::world::World;
use crate::{Config, messages::GetData};

const CROWD: usize = 2000;
const MILLISECOND: Duration = Duration::from_millis(1);

fn read_all(world: &mut World, paths: impl IntoIterator<Item = String>) {
    let _answers: Vec<_> = paths.into_iter().map(|path| world.call(GetData::new(path))).collect();
    world.settle();
}

/// How many reads go out before any is answered: merged, and alone.
fn unanswered(world: &mut World, paths: impl IntoIterator<Item = String>) -> (u64, u64) {
    let before = world.session.counters();
    world.audible = false;
    read_all(world, paths);
    let after = world.session.counters();
    world.audible = true;
    world.settle();
    let merged = after.reads_merged - before.reads_merged;
    (merged, after.reads_sent - before.reads_sent - merged)
}

fn distinct(parent: &str) -> impl Iterator<Item = String> {
    (0..CROWD).map(move |index| format!("{parent}/{index}"))
}

fn repeated(path: &str) -> Vec<String> {
    vec![path.to_owned(); CROWD]
}

fn busy_world() -> World {
    let mut world = World::connected(Config::default());
    read_all(&mut world, distinct("/known"));
    world
}

#[test]
fn few_merged_reads_are_blind() {
    let world = &mut busy_world();
    assert_eq!(unanswered(world, distinct("/unknown")), (64, 0));
    assert_eq!(unanswered(world, repeated("/known/0")), (65, 0));
    assert_eq!(unanswered(world, distinct("/known")), (1000, 0));
}

#[test]
fn merging_starts_small_at_first_after_a_rest_and_on_a_new_link() {
    let world = &mut World::connected(Config::default());
    assert_eq!(unanswered(world, distinct("/known")), (16, 0));
    world.pass(1001 * MILLISECOND);
    assert_eq!(unanswered(world, distinct("/known")), (16, 0));
    world.cut();
    world.settle();
    assert_eq!(unanswered(world, distinct("/known")), (16, 0));
}

#[test]
fn what_is_known_of_a_node_ages_also_while_others_are_read() {
    let world = &mut busy_world();
    for _ in 0..2 {
        world.pass(600 * MILLISECOND);
        read_all(world, repeated("/other"));
    }
    assert_eq!(unanswered(world, distinct("/known")), (64, 0));
}

#[test]
fn large_values_are_read_alone_and_do_not_pile_up() {
    let world = &mut busy_world();
    world.server.set("/large", &vec![0; 1_000_000]);
    read_all(world, repeated("/large").into_iter().take(100));
    assert_eq!(unanswered(world, repeated("/large").into_iter().take(20)), (0, 9));
    read_all(world, distinct("/known"));
    assert_eq!(unanswered(world, distinct("/known")), (1000, 0));
}

#[test]
fn reads_that_may_not_be_merged_go_alone_to_a_distant_server() {
    for (distance, alone) in [(MILLISECOND / 2, 0), (2 * MILLISECOND, 198), (50 * MILLISECOND, 936)] {
        let world = &mut busy_world();
        world.session.link.pacing.quickest_reply = Some(distance);
        assert_eq!(unanswered(world, distinct("/unknown")), (64, alone));
    }
}
