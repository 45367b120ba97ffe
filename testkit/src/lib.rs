//! Starts real ZooKeeper servers for tests, and breaks them on demand.
//!
//! Every call blocks and the kit runs on threads of its own, so it works under any runtime and with
//! any client. It needs a Unix, Java 11 or later, and either Debian's `zookeeper` package or a
//! distribution at `ZOOKEEPER_HOME`. Nothing it starts outlives the test process, even a killed one.
//!
//! ```
//! use actix_zookeeper_testkit::Server;
//!
//! let server = Server::start()?;
//! println!("ZooKeeper {} is at {}", server.version(), server.connect_string());
//! server.kill();
//! server.restart()?; // same port, same data, same sessions
//! # Ok::<(), actix_zookeeper_testkit::Error>(())
//! ```

mod authority;
mod ensemble;
mod error;
mod expiry;
mod kdc;
mod memory;
pub mod model;
mod peer_links;
mod port;
mod proxy;
mod sandbox;
mod server;
mod wait;

pub use authority::{Authority, CertificateRequest, Identity};
pub use ensemble::{Ensemble, EnsembleBuilder};
pub use error::{Error, Result};
pub use expiry::expire_session;
pub use kdc::Kdc;
pub use memory::{Loopback, MemoryServer};
pub use port::Port;
pub use proxy::{Direction, Frame, Proxy, Recording, Trap, Verdict, opcode};
pub use server::{ClientAuth, Mode, Server, ServerBuilder, Tls, TlsProtocol, Version};
