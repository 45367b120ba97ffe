//! Why a job on a tree stops.

use super::Progress;
use crate::{Error, ErrorKind, Outcome};

/// A job on a tree stopped before its end. What it did stays done.
///
/// `?` turns it into an [`Error`] of the same kind and outcome, whose text includes the counts.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}; {done}")]
#[non_exhaustive]
pub struct Incomplete {
    /// Why it stopped.
    #[source]
    pub cause: Error,
    /// What it did.
    pub done: Progress,
}

impl Incomplete {
    /// The kind of the cause.
    pub fn kind(&self) -> ErrorKind {
        self.cause.kind()
    }

    /// Whether the step that failed may have taken effect. It is unknown if that of any write is.
    pub fn outcome(&self) -> Outcome {
        if self.done.uncertain > 0 { Outcome::Unknown } else { self.cause.outcome() }
    }
}

pub(super) fn before_any_write(cause: Error) -> Incomplete {
    Incomplete { cause, done: Progress::default() }
}

/// A write got no answer, and another client has changed the node since.
pub(super) fn overtaken(operation: &'static str, path: &str) -> Error {
    Error::new(ErrorKind::BadVersion, Outcome::Unknown)
        .because("a reply was lost, and someone else has changed the node since; their change stays")
        .during(operation, Some(path))
}

/// An ephemeral node is where a persistent one is to be written.
pub(super) fn ephemeral_in_the_way(owner: i64) -> Error {
    Error::new(ErrorKind::Occupied { owner }, Outcome::Refused)
        .because("it is ephemeral, and would not keep what is written to it")
}

impl From<Incomplete> for Error {
    fn from(stop: Incomplete) -> Self {
        let (outcome, Incomplete { cause, done }) = (stop.outcome(), stop);
        let detail = cause.detail().map_or_else(|| done.to_string(), |detail| format!("{detail}; {done}"));
        cause.because(detail).with_outcome(outcome)
    }
}
