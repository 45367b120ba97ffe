use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

/// What another process needs to [resume](crate::ClientBuilder::resume) a session. Store it with serde.
///
/// It holds the session's password, so keep it as you would any secret.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedSession {
    format: Format,
    session_id: i64,
    password: Vec<u8>,
    timeout_ms: u64,
    last_zxid: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Format {
    #[serde(rename = "zookeeper-session-1")]
    First,
}

impl SavedSession {
    /// A session that another client opened. Reads will not show a state older than `last_zxid`, which may be 0.
    pub fn new(session_id: i64, password: impl Into<Vec<u8>>, timeout: Duration, last_zxid: i64) -> Self {
        let timeout_ms = timeout.as_millis().try_into().unwrap_or(u64::MAX);
        Self { format: Format::First, session_id, password: password.into(), timeout_ms, last_zxid }
    }

    /// The session's id.
    pub fn session_id(&self) -> i64 {
        self.session_id
    }

    /// The session's password. Whoever has it and the id can use and close the session.
    pub fn expose_password(&self) -> &[u8] {
        &self.password
    }

    /// How long the session outlives its last link.
    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    /// The newest transaction that the session has seen.
    pub fn last_zxid(&self) -> i64 {
        self.last_zxid
    }
}

impl fmt::Debug for SavedSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SavedSession({:#x})", self.session_id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_stays_readable_and_later_ones_are_refused() {
        let stored = r#"{"format":"zookeeper-session-1","session_id":-7,"password":[1,2],"timeout_ms":4000,"last_zxid":9}"#;
        let session = SavedSession::new(-7, [1, 2], Duration::from_secs(4), 9);
        assert_eq!(serde_json::from_str::<SavedSession>(stored).unwrap(), session);
        assert_eq!(serde_json::to_string(&session).unwrap(), stored);
        assert!(serde_json::from_str::<SavedSession>(&stored.replace("session-1", "session-2")).is_err());
    }
}
