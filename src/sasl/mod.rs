//! SASL mechanisms behind one trait.
//!
//! DIGEST-MD5 and GSSAPI come from [`SaslConfig`](crate::config::SaslConfig). For another, implement
//! [`Mechanism`] and give it as [`SaslConfig::Custom`](crate::config::SaslConfig::Custom). The protocol never names
//! the mechanism: the server's JAAS file fixes it.

mod digest_md5;
#[cfg(feature = "gssapi")]
mod gssapi;
pub(crate) mod jaas;
#[cfg(feature = "gssapi")]
mod keytab;

use async_trait::async_trait;
pub(crate) use digest_md5::DigestMd5;
#[cfg(feature = "gssapi")]
pub(crate) use gssapi::Gssapi;

use crate::{Error, ErrorKind, transports::Endpoint};

/// A way to authenticate. Every connection gets an [`Exchange`] of its own.
///
/// Both traits run on the thread that keeps the session alive, so work that blocks, such as reading a file,
/// belongs in [`tokio::task::spawn_blocking`]. Their futures may be dropped at any point.
#[async_trait]
pub trait Mechanism: Send + Sync + 'static {
    /// Begins an exchange with `server`, and gives the first token to send, which may be empty.
    async fn start(&self, server: &Endpoint) -> Result<(Box<dyn Exchange>, Vec<u8>), SaslError>;
}

/// One run of a [`Mechanism`].
#[async_trait]
pub trait Exchange: Send {
    /// Takes the server's answer to the last token.
    ///
    /// `None` is a null token. A server also sends one when it has no SASL, or lets a failed client stay on
    /// unauthenticated, so refuse it unless the mechanism ends that way.
    async fn step(&mut self, challenge: Option<&[u8]>) -> Result<Step, SaslError>;
}

/// What follows a server's token.
#[derive(Clone, PartialEq, Eq)]
pub enum Step {
    /// Send this token and wait for the answer.
    Send(Vec<u8>),
    /// The connection is authenticated.
    Done,
}

/// Shows only the length of a token, which may hold a secret.
impl std::fmt::Debug for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Send(token) => write!(f, "Send({} bytes)", token.len()),
            Self::Done => f.write_str("Done"),
        }
    }
}

/// Why an exchange failed. The text is logged, so it must hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SaslError {
    /// Trying again at once would not help. A client that has never logged in stops.
    #[error("{0}")]
    Refused(String),
    /// Something that is needed, such as the KDC or a secret's file, is missing for now. The client tries again
    /// on a new connection.
    #[error("{0}")]
    Unavailable(String),
}

impl SaslError {
    /// The server sent a null token before the exchange was over.
    fn unfinished(mechanism: &str) -> Self {
        Self::Refused(format!(
            "the server ended {mechanism} early and would leave the client unauthenticated: \
             it has no SASL set up, or it rejected the credentials and has allowSaslFailedClients on"
        ))
    }
}

impl From<SaslError> for Error {
    fn from(error: SaslError) -> Self {
        let kind = match error {
            SaslError::Refused(_) => ErrorKind::AuthFailed,
            SaslError::Unavailable(_) => ErrorKind::ConnectionLoss,
        };
        Self::not_sent(kind).with_source(error)
    }
}

/// DIGEST-MD5, for the fuzzer.
#[cfg(fuzzing)]
pub fn fuzz_digest_md5(username: &str, password: &str) -> Option<Box<dyn Mechanism>> {
    Some(Box::new(DigestMd5::new(username, &password.into()).ok()?))
}

/// Runs `work` off the connection's thread.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SaslError> + Send + 'static,
) -> Result<T, SaslError> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| SaslError::Unavailable(cause.to_string()))?
}
