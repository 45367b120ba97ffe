//! What the servers can do. The handshake does not say, and a server hangs up on an opcode that it lacks.
//!
//! A probe tells ZooKeeper's releases apart. Other servers have some of a release's opcodes and not others, and may
//! hang up without a word. So each newer opcode also travels alone until it has been answered once.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use super::{
    link::{Link, Purpose, Reply},
    link_end::LinkEnd,
};
use crate::{ErrorKind, ServerVersion, transports::Endpoint, wire::opcode};

/// Servers get upgraded, so what one lacks is forgotten after this long.
const MEMORY: Duration = Duration::from_secs(600);
/// A hang-up may be chance, so it takes this many on one opcode to count as a refusal, and that is soon forgotten.
const HANGUPS_FOR_REFUSAL: u8 = 3;
/// Stands for the count of hang-ups where the server has said that it lacks the opcode.
const SAID_SO: u8 = u8::MAX;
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
    /// Returns the opcodes that a new link to `server` probes, the last first. `suspect` is one that a link was lost on.
    pub fn begin_link(
        &mut self,
        server: &Endpoint,
        merges: bool,
        suspect: Option<i32>,
        now: Instant,
    ) -> Vec<i32> {
        self.release = None;
        self.refusals.retain(|_, opcodes| {
            opcodes.retain(|_, (_, until)| now < *until);
            !opcodes.is_empty()
        });
        let may_merge =
            merges && self.support(server, opcode::MULTI_READ, ServerVersion::V3_6) != Support::No;
        let doubted =
            suspect.into_iter().chain([opcode::SET_WATCHES2]).filter(|opcode| self.doubts(server, *opcode));
        doubted.chain([if may_merge { opcode::MULTI_READ } else { opcode::PING }]).collect()
    }

    /// Whether `server` takes `opcode`, which came with the release line `since`.
    #[inline]
    pub fn support(&self, server: &Endpoint, opcode: i32, since: ServerVersion) -> Support {
        if since == ServerVersion::V3_4 {
            return Support::Yes;
        }
        let lacks = |opcode| self.lacks(server, opcode);
        // Only ZooKeeper's own refusal speaks for a whole release.
        let rules_out = |release| release <= since && self.refusals(server, probe_of(release)) == SAID_SO;
        let is_unproven = self.release < Some(since);
        if lacks(opcode) || (is_unproven && NEWER_RELEASES.into_iter().any(rules_out)) {
            Support::No
        } else if is_unproven && !lacks(probe_of(since)) {
            Support::Probe(probe_of(since))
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
    fn doubts(&self, server: &Endpoint, opcode: i32) -> bool {
        (1..HANGUPS_FOR_REFUSAL).contains(&self.refusals(server, opcode)) && self.is_untried(opcode)
    }

    pub fn doubted(&self, server: &Endpoint) -> Vec<i32> {
        let refused = self.refusals.get(server).into_iter().flat_map(BTreeMap::keys);
        refused.copied().filter(|opcode| self.doubts(server, *opcode)).collect()
    }

    fn refusals(&self, server: &Endpoint, opcode: i32) -> u8 {
        self.refusals.get(server).and_then(|opcodes| opcodes.get(&opcode)).map_or(0, |(count, _)| *count)
    }

    /// Whether a hang-up on this opcode may mean that the server lacks it.
    fn is_untried(&self, opcode: i32) -> bool {
        !opcode::is_classic(opcode) && !self.answered.contains(&opcode)
    }

    /// Learns from a reply. Fails if it says that the server lacks an opcode, since the server then hangs up.
    #[inline]
    pub fn handle_reply(
        &mut self,
        server: &Endpoint,
        reply: &Reply<'_>,
        now: Instant,
    ) -> Result<(), LinkEnd> {
        let opcode = match (&reply.sent.purpose, reply.sent.trial) {
            (_, Some(opcode)) => opcode,
            (Purpose::Watches(request), _) if reply.header.code == 0 => request.opcode(),
            _ => return Ok(()),
        };
        // A server also gives this code for a write that its settings forbid.
        if ErrorKind::from_code(reply.header.code) == ErrorKind::Unimplemented
            && !opcode::is_write(opcode)
            && !opcode::is_classic(opcode)
        {
            self.handle_refusal(server, opcode, now);
            return Err(LinkEnd::Planned { next: Some(server.clone()) });
        }
        self.handle_answer(opcode);
        Ok(())
    }

    /// The server has closed `link`. Returns whether that may be because it lacks an opcode that was in flight.
    pub fn handle_hangup_of(&mut self, link: &Link, now: Instant) -> bool {
        let untried = link.risky_opcode().filter(|opcode| self.is_untried(*opcode));
        untried.inspect(|opcode| self.handle_hangup(link.endpoint(), *opcode, now)).is_some()
    }

    /// The connected server has answered a request with this opcode.
    fn handle_answer(&mut self, opcode: i32) {
        self.answered.insert(opcode);
        self.release =
            self.release.max(NEWER_RELEASES.into_iter().find(|release| probe_of(*release) == opcode));
    }

    /// `server` has said that it lacks `opcode`.
    fn handle_refusal(&mut self, server: &Endpoint, opcode: i32, now: Instant) {
        tracing::debug!(%server, opcode, "the server lacks an operation");
        self.refusals.entry(server.clone()).or_default().insert(opcode, (SAID_SO, now + MEMORY));
    }

    /// `server` has hung up in place of an answer to an untried opcode.
    fn handle_hangup(&mut self, server: &Endpoint, opcode: i32, now: Instant) {
        let refusal = self.refusals.entry(server.clone()).or_default().entry(opcode).or_insert((0, now));
        *refusal = (refusal.0.saturating_add(1).min(HANGUPS_FOR_REFUSAL), now + HANGUP_MEMORY);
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
        assert_eq!(features.begin_link(&server(1), true, None, now + MEMORY), [MULTI_READ]);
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
