//! The session and the registry, joined to a model server under a made-up clock.

// The fuzzer uses only a part of the model.
#![cfg_attr(fuzzing, allow(dead_code))]

mod callers;
pub mod fuzz;
#[cfg(test)]
mod hostile;
mod model;
#[cfg(test)]
mod oracle;
mod puppet;
#[cfg(test)]
mod scenarios;
#[cfg(test)]
mod simulation;
mod tape;
mod world;
