//! Why work on a tree fails.

use super::Progress;
use crate::{Error, ErrorKind, Reply};

/// How often a request is made before a fault that should have passed counts as lasting.
pub(super) const MOST_ATTEMPTS: u8 = 10;

/// Whether to make the request again. A deadline that has passed ends the job, as does the end of the session.
pub(super) fn is_passing(error: &Error) -> bool {
    error.is_transient() && error.kind() != ErrorKind::RequestTimeout
}

/// Makes a read until it ends in something other than a passing fault.
pub(super) async fn insist<T>(mut read: impl FnMut() -> Reply<T>) -> Result<T, Error> {
    for _ in 1..MOST_ATTEMPTS {
        match read().await {
            Err(error) if is_passing(&error) => {}
            result => return result,
        }
    }
    read().await
}

/// Why work on a tree or a node failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TreeError {
    /// A call failed.
    #[error(transparent)]
    Call(#[from] Error),
    /// The node is there already, and overwriting was not asked for.
    #[error("{0:?} already exists")]
    Exists(String),
    /// The node to overwrite is ephemeral, so the new data would end with its owner's session.
    #[error("{0:?} exists as an ephemeral node, which would not keep what is written to it")]
    Ephemeral(String),
    /// The path lies in `/zookeeper`, which belongs to the server.
    #[error("{0:?} lies in the server's own /zookeeper subtree, which is never written")]
    SystemPath(String),
    /// The server hides the password hashes in this node's ACL.
    #[error("the ACL of {0:?} cannot be read in full without the ADMIN permission")]
    HiddenAcl(String),
    /// One end of a copy lies inside the other.
    #[error("cannot copy {from:?} to {to:?}: one lies inside the other")]
    Overlap {
        /// The source.
        from: String,
        /// The destination.
        to: String,
    },
    /// The node's version has wrapped round to -1, which the server reads as "any version".
    #[error("{0:?} has version -1, which cannot be a condition; set it once without one")]
    VersionWrapped(String),
    /// The node's data is not the JSON that was expected, or the value has no JSON form.
    #[error("JSON of {path:?}: {error}")]
    Json {
        /// The node.
        path: String,
        /// What is wrong, and where.
        error: serde_json::Error,
    },
    /// The stream given to [`write`](super::write) failed with this error.
    #[error(transparent)]
    Input(Box<dyn std::error::Error + Send + Sync>),
}

impl TreeError {
    /// The nearest kind of a call's error, if there is one.
    pub fn kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Call(error) => Some(error.kind()),
            Self::Exists(_) => Some(ErrorKind::NodeExists),
            Self::HiddenAcl(_) => Some(ErrorKind::NoAuth),
            _ => None,
        }
    }
}

/// A job on a tree stopped before its end. What it did stays done.
#[derive(Debug, thiserror::Error)]
#[error("{cause}; {done}")]
#[non_exhaustive]
pub struct Incomplete {
    /// Why it stopped.
    pub cause: TreeError,
    /// What it did.
    pub done: Progress,
}
