//! The coordination recipes against real servers, and against Curator and kazoo on the same paths.

#[path = "../common/mod.rs"]
mod common;
mod mutex;
mod persistent_node;
mod rig;
