//! What the servers can do. The handshake does not say, and a server hangs up on an opcode that it lacks.
//!
//! A probe tells ZooKeeper's releases apart. Other servers have some of a release's opcodes and not others, and may
//! hang up without a word. So each newer opcode also travels alone until it has been answered once.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use crate::{ServerVersion, transports::Endpoint, wire::opcode};

/// Servers get upgraded, so what one lacks is forgotten after this long.
const MEMORY: Duration = Duration::from_secs(600);
/// A hang-up may be chance, so it takes this many on one opcode to count as a refusal, and that is soon forgotten.
const HANGUPS_FOR_REFUSAL: u8 = 3;
const HANGUP_MEMORY: Duration = Duration::from_secs(60);

/// Whether the connected server takes an opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Support {
    Yes,
    No,
    /// The request must travel alone, as it may cost the link.
    Untried,
    /// A harmless request with this opcode must be answered first, and travel alone.
    Probe(i32),
}

#[derive(Default)]
pub(super) struct Features {
    /// The newest release line that the present link has shown.
    release: Option<ServerVersion>,
    /// The opcodes that a server has answered.
    answered: BTreeSet<i32>,
    /// By server: how often each opcode was refused, and until when that is remembered.
    refusals: HashMap<Endpoint, BTreeMap<i32, (u8, Instant)>>,
}

/// The opcode that shows a release line.
fn probe_of(release: ServerVersion) -> i32 {
    match release {
        ServerVersion::V3_4 => opcode::PING,
        ServerVersion::V3_5 => opcode::CHECK_WATCHES,
        ServerVersion::V3_6 => opcode::MULTI_READ,
        ServerVersion::V3_7 => opcode::WHO_AM_I,
    }
}

const NEWER_RELEASES: [ServerVersion; 3] = [ServerVersion::V3_5, ServerVersion::V3_6, ServerVersion::V3_7];

impl Features {
    pub fn begin_link(&mut self, now: Instant) {
        self.release = None;
        self.refusals.retain(|_, opcodes| {
            opcodes.retain(|_, (_, until)| now < *until);
            !opcodes.is_empty()
        });
    }

    /// Whether `server` takes `opcode`, which came with the release line `since`.
    #[inline]
    pub fn support(&self, server: &Endpoint, opcode: i32, since: ServerVersion) -> Support {
        if since == ServerVersion::V3_4 {
            return Support::Yes;
        }
        let lacks = |opcode| self.lacks(server, opcode);
        if lacks(opcode) {
            Support::No
        } else if self.release < Some(since) {
            let is_older =
                NEWER_RELEASES.into_iter().any(|release| release <= since && lacks(probe_of(release)));
            if is_older { Support::No } else { Support::Probe(probe_of(since)) }
        } else if self.answered.contains(&opcode) {
            Support::Yes
        } else if opcode::is_write(opcode) && self.doubts(server, opcode) {
            Support::Probe(opcode)
        } else {
            Support::Untried
        }
    }

    pub fn lacks(&self, server: &Endpoint, opcode: i32) -> bool {
        self.refusals(server, opcode) >= HANGUPS_FOR_REFUSAL
    }

    /// Whether `server` has hung up on `opcode`, and it is not yet clear why.
    pub fn doubts(&self, server: &Endpoint, opcode: i32) -> bool {
        (1..HANGUPS_FOR_REFUSAL).contains(&self.refusals(server, opcode)) && self.is_untried(opcode)
    }

    fn refusals(&self, server: &Endpoint, opcode: i32) -> u8 {
        self.refusals.get(server).and_then(|opcodes| opcodes.get(&opcode)).map_or(0, |(count, _)| *count)
    }

    /// Whether a hang-up on this opcode may mean that the server lacks it.
    pub fn is_untried(&self, opcode: i32) -> bool {
        !opcode::is_classic(opcode) && !self.answered.contains(&opcode)
    }

    /// The connected server has answered a request with this opcode.
    pub fn handle_answer(&mut self, opcode: i32) {
        self.answered.insert(opcode);
        self.release =
            self.release.max(NEWER_RELEASES.into_iter().find(|release| probe_of(*release) == opcode));
    }

    /// `server` has said that it lacks `opcode`.
    pub fn handle_refusal(&mut self, server: &Endpoint, opcode: i32, now: Instant) {
        tracing::debug!(%server, opcode, "the server lacks an operation");
        self.refusals.entry(server.clone()).or_default().insert(opcode, (HANGUPS_FOR_REFUSAL, now + MEMORY));
    }

    /// `server` has hung up in place of an answer to an untried opcode.
    pub fn handle_hangup(&mut self, server: &Endpoint, opcode: i32, now: Instant) {
        let refusal = self.refusals.entry(server.clone()).or_default().entry(opcode).or_insert((0, now));
        *refusal = (refusal.0.saturating_add(1), now + HANGUP_MEMORY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ServerVersion::*, wire::opcode::*};

    fn server(port: u16) -> Endpoint {
        Endpoint { host: "zk".into(), address: ([127, 0, 0, 1], port).into() }
    }

    #[test]
    fn a_refused_probe_rules_out_later_releases_on_that_server_for_a_while() {
        let (mut features, now) = (Features::default(), Instant::now());
        features.handle_refusal(&server(1), CHECK_WATCHES, now);
        assert_eq!(features.support(&server(1), ADD_WATCH, V3_6), Support::No);
        assert_eq!(features.support(&server(2), ADD_WATCH, V3_6), Support::Probe(MULTI_READ));
        features.begin_link(now + MEMORY);
        assert_eq!(features.support(&server(1), ADD_WATCH, V3_6), Support::Probe(MULTI_READ));
    }

    #[test]
    fn opcodes_are_learnt_one_by_one_and_a_write_is_not_tried_twice() {
        let (mut features, now, server) = (Features::default(), Instant::now(), &server(1));
        features.handle_answer(MULTI_READ);
        features.handle_answer(CREATE2);
        assert_eq!(features.support(server, CREATE_CONTAINER, V3_5), Support::Untried);
        for support in [Support::Probe(CREATE_CONTAINER), Support::Probe(CREATE_CONTAINER), Support::No] {
            features.handle_hangup(server, CREATE_CONTAINER, now);
            assert_eq!(features.support(server, CREATE_CONTAINER, V3_5), support);
        }
        assert_eq!(features.support(server, CREATE2, V3_5), Support::Yes);
    }
}
