//! An Apache ZooKeeper client made of supervised actix actors.

pub mod path;

pub use actix_zookeeper_transports as transports;
