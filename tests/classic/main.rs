//! What works with default settings on every server from 3.4 on.

#[path = "../common/mod.rs"]
mod common;
mod multi;
mod newer;
mod operations;
mod paths;
mod session;
mod support;
mod watches;
