use std::{collections::VecDeque, time::Instant};

use super::{
    exposure::Exposure, features::Features, pacing::Pacing, splitter::Splitter, watches::LinkWatches,
};
use crate::{ServerVersion, connection::call::Call, transports::Endpoint};

/// How far a link has come. Each stage begins when the one before has nothing in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Down,
    Handshake,
    Login,
    Credentials,
    Probing,
    /// The registry is listing the watches to restore.
    Snapshot,
    Restoring,
    Open,
    /// The request to close the session is out.
    Closing,
}

/// What a request in flight is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Call,
    /// A call whose reply may overtake others.
    LoneCall,
    Merged(usize),
    Ping,
    Heartbeat(crate::session::heartbeat::Reach),
    Sasl,
    Credential,
    /// Its reply shows whether the server is behind what this client has seen.
    CatchUp,
    Probe(ServerVersion),
    SetWatches {
        standing: bool,
    },
    RemoveWatches,
    /// A listing that is only there to set its watch.
    ChildWatch,
    /// Its reply shows whether children changed before a [`ChildWatch`](Self::ChildWatch) was set.
    ChildrenCheck,
    CloseSession,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sent {
    pub xid: i32,
    pub at: Instant,
    pub number: u64,
    pub purpose: Purpose,
}

/// What the next input bytes are.
pub(super) enum Incoming {
    Frame,
    /// The rest of a frame that nobody will read.
    Skip(usize),
    Merged(Splitter),
}

/// Everything that ends with one connection, so that nothing of an old one can act on the next.
pub(super) struct Link {
    pub number: u64,
    pub stage: Stage,
    pub endpoint: Option<Endpoint>,
    pub handshake_deadline: Instant,
    /// It resumes a retired session, only to close it.
    pub retiring: bool,
    pub read_only: bool,
    pub authenticated: bool,
    /// It ends once nothing is in flight, and this server, if any, is tried first.
    pub leaving_for: Option<Option<Endpoint>>,
    pub features: Features,
    pub watches: LinkWatches,

    pub output: Vec<u8>,
    pub written: usize,
    pub requests: u64,
    /// When the session was last heard before this link.
    pub heard_before: Instant,
    pub last_sent: Instant,
    pub last_reply: Instant,
    pub pacing: Pacing,
    pub incoming: Incoming,
    /// The requests in flight, and the calls that they carry.
    pub sent: VecDeque<Sent>,
    pub calls: VecDeque<Call>,
    pub exposure: Exposure,
}

impl Link {
    pub fn down(number: u64, now: Instant) -> Self {
        Self {
            number,
            stage: Stage::Down,
            endpoint: None,
            handshake_deadline: now,
            retiring: false,
            read_only: false,
            authenticated: false,
            leaving_for: None,
            features: Features::default(),
            watches: LinkWatches::default(),
            output: Vec::new(),
            written: 0,
            requests: 0,
            heard_before: now,
            last_sent: now,
            last_reply: now,
            pacing: Pacing::default(),
            incoming: Incoming::Frame,
            sent: VecDeque::new(),
            calls: VecDeque::new(),
            exposure: Exposure::default(),
        }
    }

    pub fn expect(&mut self, xid: i32, purpose: Purpose, now: Instant) {
        self.sent.push_back(Sent { xid, at: now, number: self.requests, purpose });
        self.requests += 1;
        self.last_sent = now;
    }

    pub fn is_idle(&self) -> bool {
        self.sent.is_empty() && self.calls.is_empty()
    }

    /// Whether a request is in flight that nothing may follow.
    pub fn is_reserved(&self) -> bool {
        self.sent.front().is_some_and(|sent| matches!(sent.purpose, Purpose::LoneCall | Purpose::Probe(_)))
    }

    pub fn server_name(&self) -> String {
        self.endpoint.as_ref().map_or_else(|| "client".to_owned(), Endpoint::to_string)
    }
}
