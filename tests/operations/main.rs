//! Spans, health, the shutdown, and the responses for actix-web.

#[path = "../common/mod.rs"]
mod common;
mod health;
mod shutdown;
mod spans;
#[cfg(feature = "actix-web")]
mod web;
