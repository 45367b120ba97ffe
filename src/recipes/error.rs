use super::Loss;
use crate::{Error, ErrorKind, path};

/// The result of a recipe's operation.
pub type RecipeResult<T> = Result<T, RecipeError>;

/// Why a recipe could not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecipeError {
    /// A call failed in a way that trying again would not cure, or could apply twice.
    #[error(transparent)]
    Call(#[from] Error),
    /// The deadline passed.
    #[error("gave up waiting at {path:?}{}", outage.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default())]
    TimedOut {
        /// The recipe's path.
        path: String,
        /// Why no server with a quorum was answering, if none was.
        outage: Option<Error>,
    },
    /// The hold had ended before its holder let go.
    #[error("the hold on {path:?} was lost: {cause}")]
    Lost {
        /// The holder's node.
        path: String,
        /// How it ended.
        cause: Loss,
    },
    /// The path's counter of children is at its 32-bit limit, so contenders can no longer be told apart.
    #[error("{path:?} has used up its sequence numbers; delete it once it is empty, and they start again")]
    SequenceExhausted {
        /// The recipe's path.
        path: String,
    },
    /// Someone else's node is in the way.
    #[error("{path:?} exists already, and belongs to {}", describe_owner(*owner))]
    Occupied {
        /// The node.
        path: String,
        /// The session that owns it, or 0 if it is not ephemeral.
        owner: i64,
    },
    /// A counter's node holds something else.
    #[error("{path:?} holds {found} bytes, and this counter takes {expected}")]
    NotACounter {
        /// The node.
        path: String,
        /// The length of its data.
        found: usize,
        /// The length of the counter.
        expected: usize,
    },
    /// The path or an option cannot be used.
    #[error("{path:?}: {reason}")]
    Invalid {
        /// The recipe's path.
        path: String,
        /// What is wrong.
        reason: String,
    },
}

fn describe_owner(owner: i64) -> String {
    if owner == 0 { "no session".into() } else { format!("session {owner:#x}") }
}

impl RecipeError {
    /// The cause, if a call failed.
    pub fn call_kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Call(error) => Some(error.kind()),
            _ => None,
        }
    }

    pub(super) fn invalid(path: &str, reason: impl ToString) -> Self {
        Self::Invalid { path: path.to_owned(), reason: reason.to_string() }
    }

    /// The client's arbiter has stopped under a recipe's task.
    pub(super) fn closed() -> Self {
        Self::Call(actix::MailboxError::Closed.into())
    }
}

/// Joining a name to a bad path can give a good one, so the calls' own check is not enough.
pub(super) fn check_path(path: &str) -> RecipeResult<()> {
    path::validate(path).map_err(|fault| RecipeError::invalid(path, fault))
}

/// Checks text that becomes a node's name, or a part of it.
pub(super) fn check_name(path: &str, what: &str, name: &str) -> RecipeResult<()> {
    if name.is_empty() || name.contains('/') {
        return Err(RecipeError::invalid(path, format_args!("the {what} {name:?} is empty or holds a '/'")));
    }
    check_path(path)?;
    check_path(&path::join(path, name))
}
