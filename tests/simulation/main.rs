//! Whole clients and their recipes on the in-memory ensemble, under seeded faults. See `README.md` beside this file.

mod faults;
mod holders;
mod process;
mod schedule;
mod scheduler;
mod trace;
mod workloads;
mod world;

use std::{
    env,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Range,
    process::Command,
};

/// The seeds to run, as `FIRST..END`.
const SEEDS: &str = "SIMULATION_SEEDS";

fn seeds_or(default: Range<u64>) -> Range<u64> {
    let Ok(text) = env::var(SEEDS) else { return default };
    let range = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.unwrap_or_else(|| panic!("{SEEDS} must look like 0..100, not {text:?}"))
}

#[test]
fn random_schedules_keep_every_promise() {
    let failures = seeds_or(0..700).filter_map(|seed| Some((seed, schedule::run(seed, false).failure?)));
    let failures = Vec::from_iter(failures.take(10));
    if let Some(&(seed, _)) = failures.first() {
        println!("{}", schedule::run(seed, true).trace.join("\n"));
        let list = failures.iter().map(|(seed, failure)| format!("seed {seed}: {failure}\n"));
        panic!("{}Replay the first with {SEEDS}={seed}..{}", String::from_iter(list), seed + 1);
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in seeds_or(0..20) {
        let (first, second) = (schedule::run(seed, true).trace, schedule::run(seed, true).trace);
        assert!(first.len() > 10, "seed {seed} has next to no trace");
        let difference = first.iter().zip(&second).find(|(first, second)| first != second);
        assert_eq!((difference, first.len()), (None, second.len()), "seed {seed}");
        let mut digest = DefaultHasher::new();
        first.hash(&mut digest);
        println!("\ndigest of seed {seed}: {:x}", digest.finish());
    }
}

#[test]
fn a_seed_replays_exactly_in_another_process() {
    let digests = |seeds| {
        let mut command = Command::new(env::current_exe().unwrap());
        let output =
            command.args(["--exact", "a_seed_replays_exactly", "--nocapture"]).env(SEEDS, seeds).output();
        let output = String::from_utf8(output.unwrap().stdout).unwrap();
        Vec::from_iter(output.lines().filter(|line| line.starts_with("digest")).map(str::to_owned))
    };
    // The second process runs another seed first, which must leave nothing behind.
    let (first, second) = (digests("21..31"), digests("20..31"));
    assert_eq!(first.len(), 10);
    assert_eq!(first, second[1..]);
}
