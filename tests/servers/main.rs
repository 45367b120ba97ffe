//! Servers with other habits than a plain ZooKeeper's: other settings, other releases and other implementations.

#[path = "../common/mod.rs"]
mod common;
mod eager_acl;
mod exceptions;
mod habits;
mod keeper;
mod logs;
#[path = "../classic/support.rs"]
mod support;
