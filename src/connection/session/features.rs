//! What a server can do. The handshake does not say, and an opcode that it lacks makes it hang up.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::{
    ServerVersion,
    transports::Endpoint,
    wire::{MultiHeader, Writer, opcode},
};

/// Servers get upgraded.
const MEMORY_SPAN: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Features {
    pub has: Option<ServerVersion>,
    pub lacks: Option<ServerVersion>,
}

impl Features {
    /// `None` until a probe has told.
    pub fn supports(self, version: ServerVersion) -> Option<bool> {
        if version <= self.has.unwrap_or(ServerVersion::V3_4) {
            Some(true)
        } else {
            self.lacks.is_some_and(|lacks| lacks <= version).then_some(false)
        }
    }
}

/// A harmless request that came with `version`: its opcode and its body.
pub(super) fn probe(version: ServerVersion) -> (i32, fn(&mut Writer<'_>)) {
    match version {
        ServerVersion::V3_4 => (opcode::PING, |_| {}),
        ServerVersion::V3_5 => (opcode::CHECK_WATCHES, |out| {
            out.str("/");
            out.int(opcode::watcher_type::ANY);
        }),
        ServerVersion::V3_6 => (opcode::MULTI_READ, |out| MultiHeader::encode(None, out)),
        ServerVersion::V3_7 => (opcode::WHO_AM_I, |_| {}),
    }
}

/// The probes that have failed, since each costs a link.
#[derive(Default)]
pub(super) struct FeatureMemory(HashMap<Endpoint, (ServerVersion, Instant)>);

impl FeatureMemory {
    pub fn recall(&mut self, endpoint: &Endpoint, now: Instant) -> Features {
        self.0.retain(|_, (_, learned)| now < *learned + MEMORY_SPAN);
        Features { has: None, lacks: self.0.get(endpoint).map(|(lacks, _)| *lacks) }
    }

    pub fn remember(&mut self, endpoint: Endpoint, lacks: ServerVersion, now: Instant) {
        self.0.insert(endpoint, (lacks, now));
    }
}
