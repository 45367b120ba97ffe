//! Byte streams to a named, resolved address: plaintext, TLS or your own.

mod plaintext;
mod transport;

pub use async_trait::async_trait;
pub use plaintext::Plaintext;
pub use transport::{BoxedStream, ByteStream, Endpoint, Transport};
