//! Byte streams to a named, resolved address: [`Plaintext`], [`Tls`] or your own [`Transport`].

mod plaintext;
mod tls;
mod transport;

pub use async_trait::async_trait;
pub use plaintext::Plaintext;
pub use rustls;
pub use tls::{Identity, Password, Roots, Tls, TlsError, TlsOptions, TlsVersion};
pub use transport::{BoxedStream, ByteStream, Endpoint, Transport};
