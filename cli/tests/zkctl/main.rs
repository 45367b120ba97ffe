//! The real binary against real servers.

mod connecting;
mod exports;
mod finding;
mod incidents;
mod java_files;
// The caps come from util-linux.
#[cfg(target_os = "linux")]
mod limits;
mod locks;
mod manual;
mod nodes;
mod questions;
mod running;
mod scripts;
mod shell;
mod slips;
mod subtrees;
mod sync_tree;
mod terminal;
mod zkcli;
