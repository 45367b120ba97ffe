//! The session and the registry under a made-up clock, joined to the test kit's in-memory ZooKeeper or to a server that
//! a fuzzer plays. `tests/simulation/README.md` describes the method.

// The fuzzer builds the library without the test kit, and uses only a part of the rest.
#![cfg_attr(fuzzing, allow(dead_code))]

mod actors;
mod callers;
pub mod fuzz;
#[cfg(test)]
mod hostile;
mod puppet;
#[cfg(test)]
mod scenarios;
#[cfg(test)]
mod simulation;
mod tape;
#[cfg(test)]
mod world;
