//! What the session asks of its driver, and the answers that are not plain bytes.

#[cfg(doc)]
use super::Session;
use crate::{messages::Credential, transports::Endpoint};

/// What the driver must do, in order, before it moves more bytes.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Drop the stream, if there is one, and open another.
    Dial { first: Option<Endpoint> },
    /// The link is ready for calls.
    Opened(Endpoint),
    /// This server closed the link or talked nonsense in place of a first handshake. Find out why, and answer with
    /// [`Session::handle_explanation`].
    Explain(Endpoint),
    /// Start the login, and answer with [`Session::handle_login`].
    Login(Endpoint),
    /// Answer the server's SASL token with [`Session::handle_login`].
    Challenge(Option<Vec<u8>>),
    /// Look for a writable server, and then call [`Session::move_on`].
    SeekWritable,
    /// Call [`Session::handle_marker`] once every call that is in the mailbox now has been handed over.
    PostMarker(u64),
    /// Drop the stream, and open no other.
    Stop,
}

/// The driver's answer to [`Action::Login`] and [`Action::Challenge`].
pub(crate) enum LoginStep {
    Token(Vec<u8>),
    /// SASL, if there is any, is over. These credentials are from the settings.
    Done {
        sasl: bool,
        credentials: Vec<Credential>,
    },
}
