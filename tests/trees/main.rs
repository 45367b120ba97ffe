//! Subtrees, the cache and discovery, against real servers.

#[path = "../common/mod.rs"]
mod common;

mod acl;
mod cache;
mod cache_recovery;
mod copy;
mod curator;
mod delete;
mod discovery;
mod discovery_json;
mod ensemble;
mod sequences;
mod support;
mod sync;
mod value;
mod walk;
mod write;
