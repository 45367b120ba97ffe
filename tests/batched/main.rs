//! `Client::batched` on a real server: calls may change places, and nothing else about them may change.

#[path = "../common/mod.rs"]
mod common;
mod crowds;
mod model;
mod orders;
#[path = "../modern/property.rs"]
mod property;
