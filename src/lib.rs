//! An Apache ZooKeeper client made of supervised actix actors.

mod acl;
pub mod config;
pub mod ensemble;
pub mod path;
pub mod sasl;

pub use actix_zookeeper_transports as transports;

pub use self::{
    acl::{Acl, ParseAclError, Perms},
    config::{Config, ConfigError, ConnectString},
};
