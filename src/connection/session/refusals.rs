//! Ends a first connect early where waiting cannot help.

use std::{io, time::Instant};

use super::Session;
use crate::{
    ErrorKind, SessionState,
    transports::{Endpoint, TlsError},
};

/// One refusal may be a server that is going down, or one of several behind an address.
const REFUSALS_IN_A_ROW: u32 = 3;

pub(in crate::connection) fn is_lasting(error: &io::Error) -> bool {
    TlsError::find(error).is_some_and(TlsError::is_permanent)
}

impl Session {
    /// Tells whether the latest failure of `server` is one that trying again does not cure.
    pub fn note_refusal(&mut self, server: &str, lasting: bool) {
        if lasting && self.first_session_deadline().is_some() {
            *self.refusals.entry(server.to_owned()).or_default() += 1;
        } else {
            self.refusals.remove(server);
        }
    }

    /// Stops the client if every name keeps refusing at each of its addresses. Returns whether it did.
    pub fn give_up_on<'a>(&mut self, names: impl Iterator<Item = &'a [Endpoint]>, now: Instant) -> bool {
        let refuses = |endpoint: &Endpoint| {
            self.refusals.get(&endpoint.to_string()).is_some_and(|count| *count >= REFUSALS_IN_A_ROW)
        };
        let mut names = names.peekable();
        let hopeless = self.first_session_deadline().is_some()
            && names.peek().is_some()
            && names.all(|addresses| !addresses.is_empty() && addresses.iter().all(refuses));
        if hopeless {
            self.stop(SessionState::Closed, self.outage(ErrorKind::ConnectFailed), now);
        }
        hopeless
    }
}
