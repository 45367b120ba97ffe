//! Connecting, sessions and their ends, through the public API on real servers.

mod addresses;
mod closing;
#[path = "../common/mod.rs"]
mod common;
mod connecting;
mod deadlines;
mod ephemerals;
mod expiry;
mod failover;
// It counts descriptors and threads in /proc.
#[cfg(target_os = "linux")]
mod leaks;
mod limits;
mod ordering;
mod overload;
mod read_only;
mod saved;
mod server_lists;
mod slow_servers;
mod support;
