//! An Apache ZooKeeper client made of supervised actix actors.
//!
//! Start with [`Client`] and [`Config`]. Everything that a client can be asked is a type in [`messages`].

mod acl;
mod backoff;
mod client;
pub mod config;
mod connection;
pub mod ensemble;
mod error;
mod host_provider;
pub mod messages;
pub mod path;
#[cfg(feature = "recipes")]
pub mod recipes;
pub mod retry;
pub mod sasl;
mod session;
mod supervision;
pub mod tree;
pub mod watch;
mod watcher_registry;
mod wire;

pub use actix_zookeeper_transports as transports;
pub use bytes::Bytes;

#[cfg(fuzzing)]
pub use self::session::tests::fuzz::fuzz_replies;
pub use self::{
    acl::{Acl, ParseAclError, Perms},
    client::{Client, ClientBuilder, Heartbeat, Reply},
    config::{Config, ConfigError, ConnectString},
    connection::{Connection, Request},
    error::{Error, ErrorKind, Outcome, Result, ServerVersion},
    host_provider::{Resolver, SystemResolver},
    messages::IntoData,
    watch::{DeliverTo, EventKind, SessionEvent, SessionState, Status, Watch, WatchEvent},
    wire::Stat,
};
