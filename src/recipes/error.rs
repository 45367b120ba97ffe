//! The errors that several recipes share.

use crate::{Error, ErrorKind, Outcome, Result, path};

/// An option or an argument that cannot be used.
pub(super) fn invalid(operation: &'static str, path: &str, reason: impl ToString) -> Error {
    Error::not_sent(ErrorKind::BadArguments).because(reason.to_string()).during(operation, Some(path))
}

/// Someone else's node is in the way. `owner` is its session, or 0 if it is not ephemeral.
pub(super) fn occupied(operation: &'static str, path: &str, owner: i64) -> Error {
    let whose = if owner == 0 { "no session".into() } else { format!("session {owner:#x}") };
    Error::new(ErrorKind::Occupied { owner }, Outcome::Refused)
        .because(format!("it belongs to {whose}"))
        .during(operation, Some(path))
}

/// The client has stopped under a recipe's task.
pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, Outcome::Unknown)
}

/// Joining a name to a bad path can give a good one, so the calls' own check is not enough.
pub(super) fn check_path(operation: &'static str, path: &str) -> Result<()> {
    path::validate(path)
        .map_err(|fault| Error::not_sent(ErrorKind::InvalidPath(fault)).during(operation, Some(path)))
}

/// Checks text that becomes a node's name, or a part of it.
pub(super) fn check_name(operation: &'static str, path: &str, what: &str, name: &str) -> Result<()> {
    if name.is_empty() || name.contains('/') {
        return Err(invalid(operation, path, format_args!("the {what} {name:?} is empty or holds a '/'")));
    }
    check_path(operation, path)?;
    check_path(operation, &path::join(path, name))
}
