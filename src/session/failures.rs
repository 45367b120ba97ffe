//! Why each server last failed, so that an error can name the cause of an outage.

use std::{collections::BTreeMap, io};

use crate::{
    Error, ErrorKind,
    transports::{Endpoint, TlsError},
};

/// A name that keeps resolving to new addresses must not fill memory.
const MOST_SERVERS_KEPT: usize = 64;
/// One refusal may be a server that is going down, or one of several behind an address.
const REFUSALS_IN_A_ROW: u32 = 3;

/// Why one attempt on one server failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub cause: String,
    /// Trying this server again does not cure it.
    pub is_permanent: bool,
}

impl Failure {
    pub fn retryable(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), is_permanent: false }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self {
            is_permanent: TlsError::find(&error).is_some_and(TlsError::is_permanent),
            cause: error.to_string(),
        }
    }
}

/// What the transport has found out about a server that hangs up on first handshakes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Explanation {
    /// It has not been asked, or found no answer in time.
    #[default]
    Missing,
    /// It is looking, or has found nothing wrong.
    Asked,
    Found(String),
}

#[derive(Default)]
struct Server {
    cause: String,
    refusals_in_a_row: u32,
    explanation: Explanation,
}

/// The failures since the last good link, by the server's name.
#[derive(Default)]
pub(super) struct Failures(BTreeMap<String, Server>);

impl Failures {
    pub fn record(&mut self, name: String, failure: Failure) {
        if self.0.len() >= MOST_SERVERS_KEPT && !self.0.contains_key(&name) {
            self.0.pop_first();
        }
        if self.0.get(&name).is_none_or(|server| server.cause != failure.cause) {
            tracing::warn!(server = %name, cause = %failure.cause, "no link to the server");
        }
        let server = self.0.entry(name).or_default();
        server.cause = failure.cause;
        server.refusals_in_a_row = if failure.is_permanent { server.refusals_in_a_row + 1 } else { 0 };
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Returns what was known of the server, and notes that the transport is being asked if nothing was.
    pub fn seek_explanation(&mut self, endpoint: &Endpoint) -> Explanation {
        let known = &mut self.0.entry(endpoint.to_string()).or_default().explanation;
        if *known == Explanation::Missing {
            std::mem::replace(known, Explanation::Asked)
        } else {
            known.clone()
        }
    }

    pub fn set_explanation(&mut self, endpoint: &Endpoint, explanation: Explanation) {
        self.0.entry(endpoint.to_string()).and_modify(|server| server.explanation = explanation);
    }

    /// Whether every name keeps refusing at each of its addresses.
    pub fn all_refuse<'a>(&self, names: impl Iterator<Item = &'a [Endpoint]>) -> bool {
        let refuses = |endpoint: &Endpoint| {
            self.0
                .get(&endpoint.to_string())
                .is_some_and(|server| server.refusals_in_a_row >= REFUSALS_IN_A_ROW)
        };
        let mut names = names.peekable();
        names.peek().is_some()
            && names.all(|addresses| !addresses.is_empty() && addresses.iter().all(refuses))
    }

    /// An error that lists why each server failed. `pending` is the server whose handshake is under way.
    pub fn outage(&self, kind: ErrorKind, pending: Option<&Endpoint>) -> Error {
        let mut causes: Vec<_> =
            self.0.iter().map(|(name, server)| format!("{name}: {}", server.cause)).collect();
        if let Some(name) = pending.map(Endpoint::to_string).filter(|name| !self.0.contains_key(name)) {
            causes.push(format!("{name}: has not finished the handshake"));
        }
        let detail = if causes.is_empty() { "no server has answered".into() } else { causes.join("; ") };
        Error::not_sent(kind).because(detail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_refusals_in_a_row_at_every_address_are_hopeless() {
        let servers =
            [1, 2].map(|port| Endpoint { host: "zk".into(), address: ([127, 0, 0, 1], port).into() });
        let mut failures = Failures::default();
        let mut fail = |server: usize, is_permanent| {
            failures.record(servers[server].to_string(), Failure { cause: "no".into(), is_permanent });
            failures.all_refuse([&servers[..]].into_iter())
        };
        let steps = [(0, true), (0, true), (0, true), (1, true), (1, true), (1, false), (1, true), (1, true)];
        assert!(steps.into_iter().all(|(server, is_permanent)| !fail(server, is_permanent)));
        assert!(fail(1, true));
    }
}
