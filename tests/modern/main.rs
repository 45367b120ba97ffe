//! What needs ZooKeeper 3.7 or later.

#[path = "../common/mod.rs"]
mod common;
mod delivery;
mod handles;
mod merging;
#[cfg(feature = "metrics")]
mod metrics;
mod observability;
mod operations;
mod property;
mod restore;
mod supervision;
#[path = "../classic/support.rs"]
mod support;
mod watch_model;
mod watches;
