//! The session state machine. It does no I/O and reads no clock.
//!
//! Calls, bytes, the registry's reports and `now` go in. Bytes ([`Session::poll_transmit`]), orders for the driver
//! ([`Session::poll_action`]), batches for the registry ([`Session::poll_batch`]) and the next deadline
//! ([`Session::poll_timeout`]) come out, and any input may change all four. Callers are answered directly.

mod admission;
mod child_watches;
mod closing;
mod exposure;
mod features;
mod link;
mod loss;
mod merge;
mod opening;
mod outbox;
mod pacing;
mod queue;
mod receive;
mod refusals;
mod splitter;
#[cfg(any(test, fuzzing))]
pub(super) mod tests;
mod timers;
mod transmit;
mod value_sizes;
mod watches;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use admission::Fence;
pub(super) use closing::Farewell;
use closing::Life;
pub(super) use exposure::Stake;
use features::FeatureMemory;
use link::{Link, Stage};
pub(super) use opening::LoginStep;
use outbox::Outbox;
pub(super) use pacing::Rest;
use queue::Queue;
pub(super) use refusals::is_lasting;
use value_sizes::ValueSizes;

use crate::{
    Config, Error, ErrorKind, Result,
    messages::{Counters, Credential, SavedSession, Scope},
    transports::Endpoint,
    watch::{SessionState, Status, Subscriber},
    watcher_registry::{Report, Update},
};

/// What the driver must do, in order, before it moves more bytes.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// Drop the stream, if there is one, and open another.
    Dial { first: Option<Endpoint> },
    /// The link is ready for calls.
    Opened(Endpoint),
    /// This server closed the link or talked nonsense in place of a first handshake. Find out why.
    Explain(Endpoint),
    /// Start the login, and answer with [`Session::handle_login`].
    Login(Endpoint),
    /// Answer the server's SASL token with [`Session::handle_login`].
    Challenge(Option<Vec<u8>>),
    /// Look for a writable server, and then call [`Session::move_on`].
    SeekWritable,
    /// Call [`Session::handle_fence`] once every call that is in the mailbox now has been handed over.
    Fence(u64),
    /// Drop the stream for good.
    Stop,
}

/// What names a session to the servers.
#[derive(Clone)]
struct Identity {
    id: i64,
    password: Vec<u8>,
    /// A read-only server made it, so the quorum does not know it.
    born_read_only: bool,
    /// Callers know of it, so its end is news.
    announced: bool,
}

pub(super) struct Session {
    config: Arc<Config>,
    scope: Scope,
    /// Whether each link needs a [`LoginStep`].
    logs_in: bool,
    /// Those added at run time.
    credentials: Vec<Credential>,

    life: Life,
    status: Status,
    identity: Option<Identity>,
    /// A session given up by our own clock, which may still hold its ephemeral nodes.
    retired: Option<Identity>,
    /// A read-only server cannot close `retired`, so the next link does not try.
    skip_retired: bool,
    /// As granted; until then, as configured.
    timeout: Duration,
    last_zxid: i64,
    /// The newest zxid seen that names a transaction; see [`opening::begins_epoch`].
    last_transaction: i64,
    /// Whether the session's server is known not to be behind `last_zxid`.
    caught_up: bool,
    /// When the client began, until it has a first session.
    starting_since: Option<Instant>,
    heard: Instant,
    /// When the latest answered request was sent.
    confirmed: Option<Instant>,
    /// The latest failure of each server since the last good link.
    failures: BTreeMap<String, String>,
    explanations: HashMap<Endpoint, Option<String>>,
    /// Before the first session: how often in a row each server has failed for a lasting cause.
    refusals: HashMap<String, u32>,

    link: Link,
    features: FeatureMemory,
    next_xid: i32,
    waiting: Queue,
    /// No later than the earliest deadline of a call.
    next_sweep: Option<Instant>,
    fence: Fence,
    value_sizes: ValueSizes,
    pub heartbeat: crate::session::heartbeat::Heartbeat,

    outbox: Outbox,
    actions: VecDeque<Action>,
    counters: Counters,
}

impl Session {
    pub fn new(config: Arc<Config>, logs_in: bool, resume: Option<&SavedSession>, now: Instant) -> Self {
        Self {
            scope: Scope::new(&config),
            logs_in,
            credentials: Vec::new(),
            life: Life::Running,
            status: Status::default(),
            identity: resume.map(|saved| Identity {
                id: saved.session_id(),
                password: saved.expose_password().to_vec(),
                born_read_only: false,
                announced: true,
            }),
            retired: None,
            skip_retired: false,
            timeout: config.session_timeout,
            last_zxid: resume.map_or(0, SavedSession::last_zxid),
            last_transaction: 0,
            caught_up: true,
            starting_since: Some(now),
            heard: now,
            confirmed: None,
            failures: BTreeMap::new(),
            explanations: HashMap::new(),
            refusals: HashMap::new(),
            link: Link::down(0, now),
            features: FeatureMemory::default(),
            next_xid: 1,
            waiting: Queue::default(),
            next_sweep: None,
            fence: Fence::default(),
            value_sizes: ValueSizes::default(),
            heartbeat: Default::default(),
            outbox: Outbox::default(),
            actions: VecDeque::from([Action::Dial { first: None }]),
            counters: Counters::default(),
            config,
        }
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Must be called after the actions are done: a fence has to be in the mailbox before the batch is acknowledged.
    pub fn poll_batch(&mut self) -> Option<Vec<Update>> {
        self.outbox.take_batch()
    }

    pub fn handle_report(&mut self, report: Report, now: Instant) {
        match report {
            Report::Applied(batch) => {
                self.link.watches.settle(batch, &mut self.outbox);
                self.outbox.acknowledge(batch);
            }
            Report::Vacated { path, left } if self.link.stage >= Stage::Restoring => {
                self.link.watches.vacated(path, left);
            }
            Report::Snapshot { link, watches }
                if link == self.link.number && self.link.stage == Stage::Snapshot =>
            {
                self.restore(*watches, now);
            }
            Report::Vacated { .. } | Report::Snapshot { .. } => {}
            // A new link rids the server of the watches that have ended.
            Report::Restarted => {
                self.counters.restarts += 1;
                match self.link.stage {
                    Stage::Snapshot | Stage::Restoring => self.end_link(loss::Break::Reconnect, now),
                    _ => self.move_on(self.link.endpoint.clone(), now),
                }
            }
        }
    }

    pub fn subscribe(&mut self, subscriber: Subscriber) {
        self.outbox.push(Update::Subscribe(subscriber));
    }

    /// Changes whenever a link ends.
    pub fn link_number(&self) -> u64 {
        self.link.number
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// How long one pass over all servers may take.
    pub fn round_budget(&self) -> Duration {
        match (self.starting_since, self.config.connect_timeout) {
            (Some(_), Some(limit)) => limit.min(self.timeout),
            _ => self.timeout,
        }
    }

    /// The session's generation, and when the latest request that it had answered was sent.
    pub fn confirmed(&self) -> Option<(u64, Instant)> {
        Some((self.status.generation, self.confirmed?))
    }

    pub fn proof(&self) -> Option<super::Proof> {
        let deadline = self.heartbeat.deadline().filter(|_| matches!(self.life, Life::Running))?;
        Some(super::Proof { generation: self.status.generation, deadline })
    }

    pub fn counters(&self) -> Counters {
        Counters {
            calls_waiting: self.waiting.len(),
            bytes_waiting: self.waiting.bytes(),
            calls_in_flight: self.link.calls.len(),
            ..self.counters
        }
    }

    pub fn save(&self) -> Result<SavedSession> {
        self.check_running()?;
        match &self.identity {
            Some(identity) => {
                Ok(SavedSession::new(identity.id, &*identity.password, self.timeout, self.last_zxid))
            }
            None => Err(Error::not_sent(ErrorKind::ConnectionLoss).because("there is no session yet")),
        }
    }

    fn announce(&mut self, state: SessionState, cause: Option<Error>) {
        self.status.state = state;
        self.status.cause = cause;
        self.status.authenticated = state.is_connected() && self.link.authenticated;
        self.outbox.push(Update::Status(Box::new(self.status.clone())));
    }

    fn take_xid(&mut self) -> i32 {
        let xid = self.next_xid;
        self.next_xid = xid.checked_add(1).unwrap_or(1);
        xid
    }
}
