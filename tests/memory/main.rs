//! The in-memory server: as a user meets it, and against real servers.

#[path = "../common/mod.rs"]
mod common;

mod consensus;
mod differential;
mod ensemble;
mod other_clients;
mod runtimes;
mod single;
mod support;
