//! TLS, through config files and the public client, against real servers.

#[path = "../common/mod.rs"]
mod common;
mod connections;
mod failures;
mod formats;
mod front;
mod java;
mod names;
mod renewal;
mod revocation;
mod settings;
mod stores;
mod support;
