//! The real binary against real servers.

mod connecting;
mod exports;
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
mod terminal;
mod zkcli;
