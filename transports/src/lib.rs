//! Byte streams to a named, resolved address: [`Plaintext`], [`Tls`] or your own [`Transport`].
//!
//! The `tls` feature gives [`Tls`], and `key-stores` lets it read JKS and PKCS#12 stores. Both are on by default.

#[doc(hidden)]
pub mod file;
mod hostname_verification;
mod plaintext;
#[cfg(feature = "tls")]
mod tls;
mod tls_error;
mod tls_version;
mod transport;

pub use async_trait::async_trait;
pub use hostname_verification::HostnameVerification;
pub use plaintext::Plaintext;
#[cfg(feature = "tls")]
pub use rustls;
#[cfg(feature = "tls")]
pub use tls::{Identity, Password, Roots, Tls, TlsOptions};
pub use tls_error::TlsError;
pub use tls_version::TlsVersion;
pub use transport::{BoxedStream, ByteStream, Endpoint, Transport};
