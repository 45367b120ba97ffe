//! The Rust clients, each behind [`crate::worker::Client`].

pub mod ours;
pub mod tokio_zookeeper;
pub mod zookeeper_async;
pub mod zookeeper_client;
