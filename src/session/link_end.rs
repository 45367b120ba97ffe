//! Why a link ends, and what follows from that.

use super::{
    failures::Failure,
    link::{Internal, Purpose},
    requests::CutOff,
};
use crate::{Error, ErrorKind, transports::Endpoint, wire::Malformed};

#[derive(Debug)]
pub(super) enum LinkEnd {
    Lost(Failure),
    /// The server's bytes make no sense.
    Garbled(Error),
    /// The server does not admit this client.
    Refused(Error),
    /// The server says that the session is closed or unknown.
    SessionGone,
    /// The server hung up on the first use of an opcode, which it may lack. It is tried again, and nobody is told.
    OnTrial,
    /// The client leaves, and tries `next` first. Nobody is told unless that fails.
    Planned {
        next: Option<Endpoint>,
    },
}

impl LinkEnd {
    pub fn lost(cause: impl ToString) -> Self {
        Self::Lost(Failure::retryable(cause))
    }

    pub fn refused(kind: ErrorKind, why: &str) -> Self {
        Self::Refused(Error::not_sent(kind).because(why))
    }

    /// Fails if a reply with this code ends the link.
    #[inline]
    pub fn check_reply(purpose: &Purpose, code: i32) -> Result<(), Self> {
        use ErrorKind::{AuthFailed, AuthRequired, SessionExpired, SessionMoved};
        let request = if let Purpose::Internal(request) = purpose { Some(request) } else { None };
        Err(match (ErrorKind::from_code(code), request) {
            (AuthFailed | AuthRequired, Some(Internal::Sasl(_))) => {
                Self::refused(AuthFailed, "the server refused the SASL login; check [sasl]")
            }
            (AuthFailed, Some(Internal::Credential(_))) => Self::refused(
                AuthFailed,
                "the server refused a credential or does not know its scheme; check [[auth]]",
            ),
            (AuthRequired, _) => Self::refused(AuthRequired, "set [sasl] or [[auth]] as it demands"),
            (SessionExpired, Some(Internal::CloseSession)) => Self::SessionGone,
            // The next handshake tells what has become of the session.
            (kind @ (SessionExpired | SessionMoved), _) => Self::lost(kind),
            _ => return Ok(()),
        })
    }

    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Lost(Failure { is_permanent: true, .. }))
    }

    /// The error of the calls that it cuts off.
    pub fn error(&self, server: &Endpoint) -> Error {
        let why = match self {
            Self::Garbled(error) | Self::Refused(error) => return error.clone(),
            Self::Lost(failure) => &failure.cause,
            Self::OnTrial => "closed the connection",
            Self::SessionGone | Self::Planned { .. } => "the client left it",
        };
        Error::not_sent(ErrorKind::ConnectionLoss).because(format!("{server}: {why}"))
    }

    pub fn cut_off(&self) -> CutOff {
        match self {
            Self::Garbled(_) => CutOff::Final,
            Self::OnTrial => CutOff::OnTrial,
            _ => CutOff::Lost,
        }
    }

    /// The server to try first.
    pub fn next_server(&self, present: &Endpoint) -> Option<Endpoint> {
        match self {
            Self::Planned { next } => next.clone(),
            Self::SessionGone | Self::OnTrial => Some(present.clone()),
            _ => None,
        }
    }
}

impl From<Malformed> for LinkEnd {
    fn from(fault: Malformed) -> Self {
        Self::Garbled(fault.into())
    }
}

impl From<Error> for LinkEnd {
    fn from(error: Error) -> Self {
        Self::Garbled(error)
    }
}
