//! An Apache ZooKeeper client made of supervised actix actors. It works from actix, from plain tokio, or with no runtime.
//!
//! A [`Client`] is a cheap handle to one session, which it carries from server to server. This program reads a setting,
//! and reads it again whenever it changes:
//!
//! ```
//! use actix_zookeeper::{Client, Result, WatchEvent};
//! use futures_util::StreamExt;
//!
//! async fn wait_until_enabled(zk: &Client) -> Result<()> {
//!     // The watch comes first, so that no change can fall between it and the read.
//!     let mut watch = zk.watch("/feature").await?;
//!     while zk.get("/feature").await?.0 != "on" {
//!         if let Some(WatchEvent::Ended(_)) = watch.next().await {
//!             watch = zk.watch("/feature").await?;
//!         }
//!     }
//!     Ok(())
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let server = actix_zookeeper_testkit::MemoryServer::start();
//! # let listener = server.listen().await?;
//! # let servers = listener.connect_string();
//! let zk = Client::connect(servers.parse()?).await?; // or Config::load("zookeeper.toml")?
//! zk.create("/feature", "off").await?;
//!
//! let (waited, set) = tokio::join!(wait_until_enabled(&zk), async { zk.set("/feature", "on").await });
//! assert_eq!((waited?, set?.version), ((), 1));
//! zk.close().await?;
//! # Ok(()) }
//! ```
//!
//! # Where to look
//!
//! | To | Use |
//! |---|---|
//! | Connect, with TLS and SASL from a file | [`Config`] and [`Client::connect`] |
//! | Read and write nodes | The methods of [`Client`], or any of the [`messages`] with [`Client::send`] or [`Client::addr`] |
//! | Make many calls at once, many times faster | [`Client::batched`] |
//! | Follow changes | [`Watch`], and [`Client::events`] for the session |
//! | Walk, copy and delete subtrees | [`tree`] |
//! | Lock, elect a leader, cache, discover services, queue work | The module `recipes` |
//! | Test without a server | `MemoryServer`, in the crate `actix-zookeeper-testkit` |
//!
//! # What you can rely on
//!
//! - A call takes its place when you make it, and ends exactly once, by its deadline.
//! - Every failure is an [`Error`]. Its [`outcome`](Error::outcome) says whether a write may have been applied. The client
//!   never applies a write twice.
//! - No event is lost in silence. Where some may be missing, the stream carries a [gap marker](WatchEvent::Gap).
//! - A session that may have ended is reported as ended, and a new one follows. [`Client::session`] gives a handle that
//!   stays with the old one, for work that depends on an ephemeral node.
//!
//! # Features
//!
//! `tls`, `key-stores`, `yaml` and `recipes` are on by default. A setting whose feature is off is an error that names it.
//! `gssapi` adds Kerberos, `metrics` publishes metrics, and `actix-web` turns errors into responses.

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
mod telemetry;
pub mod tree;
pub mod watch;
mod watcher_registry;
#[cfg(feature = "actix-web")]
pub mod web;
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
