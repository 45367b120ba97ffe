//! ZooKeeper servers for tests, and the means to break them.
//!
//! [`MemoryServer`] lives in the test's process and keeps tokio's time. It needs nothing installed.
//!
//! `Server`, `Ensemble` and `Proxy` start real servers and break their links. Their calls block and they run on threads
//! of their own, so they work under any runtime and with any client. They need a Unix, Java 11 or later, and either
//! Debian's `zookeeper` package or a distribution at `ZOOKEEPER_HOME`. Nothing they start outlives the test process,
//! even a killed one. The default feature `real-servers` has them.
//!
//! ```
//! # #[cfg(feature = "real-servers")] {
//! use actix_zookeeper_testkit::Server;
//!
//! let server = Server::start()?;
//! println!("ZooKeeper {} is at {}", server.version(), server.connect_string());
//! server.kill();
//! server.restart()?; // same port, same data, same sessions
//! # }
//! # Ok::<(), actix_zookeeper_testkit::Error>(())
//! ```

#[cfg(feature = "real-servers")]
mod authority;
#[cfg(feature = "real-servers")]
mod ensemble;
mod error;
#[cfg(feature = "real-servers")]
mod expiry;
#[cfg(feature = "real-servers")]
mod kdc;
mod memory;
pub mod model;
pub mod opcode;
#[cfg(feature = "real-servers")]
mod peer_links;
#[cfg(feature = "real-servers")]
mod port;
#[cfg(feature = "real-servers")]
mod proxy;
#[cfg(feature = "real-servers")]
mod sandbox;
#[cfg(feature = "real-servers")]
mod server;
mod version;
#[cfg(feature = "real-servers")]
mod wait;

#[cfg(feature = "real-servers")]
pub use self::{
    authority::{Authority, CertificateRequest, Identity},
    ensemble::{Ensemble, EnsembleBuilder},
    expiry::expire_session,
    kdc::Kdc,
    port::Port,
    proxy::{Direction, Frame, Proxy, Recording, Trap, Verdict},
    server::{ClientAuth, Mode, Server, ServerBuilder, Tls, TlsProtocol},
};
pub use self::{
    error::{Error, Result},
    memory::{Loopback, MemoryServer},
    version::Version,
};
