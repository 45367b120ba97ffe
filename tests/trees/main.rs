//! Subtrees, the cache and discovery, against real servers.

#[path = "../common/mod.rs"]
mod common;

mod acl;
mod copy;
mod delete;
mod support;
mod value;
mod walk;
mod write;
