//! Why a link ends, and what follows from that.

use super::{
    failures::Failure,
    link::{Internal, Purpose, Reply},
};
use crate::{
    Error, ErrorKind,
    sasl::SaslError,
    transports::Endpoint,
    wire::{Malformed, opcode},
};

#[derive(Debug)]
pub(super) enum LinkEnd {
    /// The stream failed, or the server fell silent or hung up.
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
    Planned { next: Option<Endpoint> },
}

/// How a link has ended, as far as it matters to its calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CutOff {
    /// Reads are sent again on the next link.
    Lost,
    /// The server's bytes made no sense, or the client stops. Nothing is sent again.
    Final,
    /// The server hung up on the first use of an opcode.
    OnTrial,
}

impl LinkEnd {
    pub fn lost(cause: impl ToString) -> Self {
        Self::Lost(Failure::retryable(cause))
    }

    /// The server has closed the stream.
    pub fn hangup(before_handshake: bool) -> Self {
        Self::lost(match before_handshake {
            true => {
                "closed the connection before the handshake (it may lack a quorum, be behind, or have too many clients)"
            }
            false => "closed the connection",
        })
    }

    pub fn refused_handshake(kind: ErrorKind) -> Self {
        Self::lost(format_args!("refused the handshake: {kind} (read-only mode needs local sessions)"))
    }

    fn refused(kind: ErrorKind, why: &str) -> Self {
        Self::Refused(Error::not_sent(kind).because(why))
    }

    /// Fails if the reply ends the link before anything else is made of it.
    #[inline]
    pub fn check_reply(reply: &Reply<'_>) -> Result<(), Self> {
        use ErrorKind::{AuthFailed, AuthRequired, SessionExpired, SessionMoved};
        let request = if let Purpose::Internal(request) = &reply.sent.purpose { Some(request) } else { None };
        Err(match (ErrorKind::from_code(reply.header.code), request) {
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
            (
                kind,
                Some(
                    Internal::Sasl(_)
                    | Internal::Credential(_)
                    | Internal::CatchUp { .. }
                    | Internal::CloseSession,
                ),
            ) if reply.header.code != 0 => Self::lost(kind),
            _ => return Ok(()),
        })
    }

    /// Fails if the server hangs up after this reply, as it does when it has refused a caller's credential.
    #[inline]
    pub fn check_aftermath(reply: &Reply<'_>, server: &Endpoint) -> Result<(), Self> {
        match reply.sent.trial {
            Some(opcode::AUTH) if reply.header.code != 0 => Err(Self::Planned { next: Some(server.clone()) }),
            _ => Ok(()),
        }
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

impl From<SaslError> for LinkEnd {
    fn from(error: SaslError) -> Self {
        match error {
            SaslError::Refused(why) => Self::refused(ErrorKind::AuthFailed, &why),
            error => Self::lost(error),
        }
    }
}
