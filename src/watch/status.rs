use std::{fmt, time::Duration};

use crate::{Error, transports::Endpoint};

/// Where a session stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum SessionState {
    /// There is no session yet. Calls wait.
    #[default]
    Connecting,
    /// A server with a quorum serves the session.
    Connected,
    /// A server without a quorum serves reads, which may be stale. The client looks for a writable one.
    ReadOnly,
    /// The link is down and the session may still live. Calls wait.
    Disconnected,
    /// The session has ended, with its ephemeral nodes and watches. By default a new one follows.
    Expired,
    /// The server refused the client's credentials. This is final.
    AuthFailed,
    /// The client was closed, or could not get a first session. This is final.
    Closed,
}

impl SessionState {
    /// Whether a server is answering calls.
    pub fn is_connected(self) -> bool {
        matches!(self, Self::Connected | Self::ReadOnly)
    }
}

impl fmt::Display for SessionState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::ReadOnly => "read-only",
            Self::Disconnected => "disconnected",
            Self::Expired => "expired",
            Self::AuthFailed => "auth failed",
            Self::Closed => "closed",
        })
    }
}

/// The state of a session, and what is known about it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Where the session stands.
    pub state: SessionState,
    /// The server that serves the session, or last did.
    pub server: Option<Endpoint>,
    /// The session's id, as in [`Stat::ephemeral_owner`](crate::Stat::ephemeral_owner).
    pub session_id: Option<i64>,
    /// The session timeout that the server granted.
    pub timeout: Option<Duration>,
    /// Whether SASL has authenticated the link.
    pub authenticated: bool,
    /// Why the session is not connected, with the latest failure of each server.
    pub cause: Option<Error>,
    /// How many sessions this client had before this one.
    pub generation: u64,
    /// How many times the client has become connected, in all its sessions. If two readings differ, there was an outage
    /// between them.
    pub times_connected: u64,
    /// Whether no other state will follow.
    pub is_final: bool,
}

impl Status {
    /// The status as a handle sees it that may be pinned to one generation.
    pub(crate) fn seen_from(&self, pinned: Option<u64>) -> Self {
        let Some(generation) = pinned else { return self.clone() };
        let bare = |state, is_final| Self { state, generation, is_final, ..Self::default() };
        match generation.cmp(&self.generation) {
            std::cmp::Ordering::Less => bare(SessionState::Expired, true),
            std::cmp::Ordering::Greater if !self.is_final => bare(SessionState::Connecting, false),
            _ => Self { is_final: self.is_final || self.state == SessionState::Expired, ..self.clone() },
        }
    }
}
