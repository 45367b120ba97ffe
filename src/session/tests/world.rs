//! Stands in for the actors and the network. Each method moves one thing one step.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::model::{Model, Peer};
use crate::{
    Config, Result,
    messages::Operation,
    session::{Action, Call, CloseWaiter, Scope, Session},
    transports::Endpoint,
    watch::{Status, WatchDropped},
    watcher_registry::{Registry, Report, Update},
};

pub type Answer<T> = oneshot::Receiver<Result<T>>;

enum ToSession {
    Call(Call),
    Overflow(Call),
    Close(CloseWaiter),
    Reports(Vec<Report>),
    Marker(u64),
}

enum ToRegistry {
    Batch(Vec<Update>),
    Dropped(WatchDropped),
}

pub struct World {
    pub now: Instant,
    pub session: Session,
    pub registry: Registry,
    pub server: Model,
    pub status: watch::Receiver<Status>,
    /// Whether [`settle`](Self::settle) lets the client connect, and lets the server's bytes through.
    pub reachable: bool,
    pub audible: bool,
    pub old_servers: bool,
    mailbox: VecDeque<ToSession>,
    registry_mailbox: Arc<Mutex<VecDeque<ToRegistry>>>,
    pub scope: Arc<Scope>,
    /// How many links there have been.
    pub links: u64,
    dialing: bool,
    unread: Vec<u8>,
}

impl World {
    pub fn new(config: Config) -> Self {
        let now = Instant::now();
        let (publisher, status) = watch::channel(Status::default());
        let registry_mailbox = Arc::<Mutex<VecDeque<_>>>::default();
        let mailbox = Arc::downgrade(&registry_mailbox);
        let owner = move |dropped| {
            if let Some(mailbox) = mailbox.upgrade() {
                mailbox.lock().push_back(ToRegistry::Dropped(dropped));
            }
        };
        let mut world = Self {
            now,
            scope: Arc::new(Scope::new(&config)),
            links: 0,
            registry: Registry::new(publisher, Arc::new(Box::new(owner)), config.limits.watch_buffer),
            session: Session::new(Arc::new(config), false, None, now),
            server: Model::default(),
            status,
            reachable: true,
            audible: true,
            old_servers: false,
            mailbox: VecDeque::new(),
            registry_mailbox,
            dialing: false,
            unread: Vec::new(),
        };
        world.drive();
        world
    }

    pub fn connected(config: Config) -> Self {
        let mut world = Self::new(config);
        world.settle();
        assert!(world.status.borrow().state.is_connected());
        world
    }

    pub fn call<O: Operation>(&mut self, operation: O) -> Answer<O::Reply> {
        let (caller, answer) = oneshot::channel();
        self.mailbox.extend(match Call::new(operation, self.scope.clone(), Some(caller)) {
            Ok(call) => Some(ToSession::Call(call)),
            Err(overflow) => overflow.map(ToSession::Overflow),
        });
        answer
    }

    /// Makes a call, and lets all happen that can without time passing.
    pub fn ask<O: Operation>(&mut self, operation: O) -> Result<O::Reply> {
        let mut answer = self.call(operation);
        self.settle();
        answer.try_recv().expect("the call has not ended")
    }

    pub fn close(&mut self) -> Answer<()> {
        let (caller, answer) = oneshot::channel();
        self.mailbox.push_back(ToSession::Close(CloseWaiter::Close(Some(caller))));
        answer
    }

    /// What the driver does after each input.
    pub fn drive(&mut self) {
        self.session.poll_transmit(self.now);
        while let Some(action) = self.session.poll_action() {
            match action {
                Action::Dial { .. } | Action::Stop => {
                    self.dialing = action != Action::Stop;
                    self.unread.clear();
                    self.links += 1;
                    // What the server has received may still be applied.
                    while self.server.serve(self.now) {}
                    self.server.peer = None;
                }
                Action::PostMarker(number) => self.mailbox.push_back(ToSession::Marker(number)),
                _ => {}
            }
        }
        self.registry_mailbox.lock().extend(self.session.poll_updates().map(ToRegistry::Batch));
    }

    pub fn run_session(&mut self, most: usize) -> bool {
        let messages: Vec<_> = self.mailbox.drain(..most.min(self.mailbox.len())).collect();
        let any = !messages.is_empty();
        for message in messages {
            match message {
                ToSession::Call(call) => self.session.submit(call, self.now),
                ToSession::Overflow(write) => self.session.handle_overflow(write),
                ToSession::Close(waiter) => self.session.close(waiter, self.now),
                ToSession::Marker(number) => self.session.handle_marker(number),
                ToSession::Reports(reports) => {
                    reports.into_iter().for_each(|report| self.session.handle_report(report, self.now))
                }
            }
        }
        self.drive();
        any
    }

    pub fn run_registry(&mut self) -> bool {
        let Some(message) = self.registry_mailbox.lock().pop_front() else { return false };
        match message {
            ToRegistry::Batch(updates) => updates.into_iter().for_each(|update| self.registry.apply(update)),
            ToRegistry::Dropped(dropped) => self.registry.remove(&dropped),
        }
        self.mailbox.push_back(ToSession::Reports(std::mem::take(&mut self.registry.reports)));
        true
    }

    pub fn accept(&mut self, port: u16) -> bool {
        let dialing = std::mem::take(&mut self.dialing);
        if dialing {
            self.server.peer = Some(Peer { old: self.old_servers && port % 2 == 1, ..Peer::default() });
            let endpoint = Endpoint { host: "model".into(), address: ([127, 0, 0, 1], port).into() };
            self.session.handle_stream(endpoint, self.session.timeout() / 3, self.now);
        }
        dialing
    }

    pub fn upload(&mut self, most: usize) -> bool {
        let Some(peer) = &mut self.server.peer else { return false };
        let output = self.session.poll_transmit(self.now);
        let count = most.min(output.len());
        peer.input.extend_from_slice(&output[..count]);
        self.session.handle_written(count);
        self.drive();
        count > 0
    }

    pub fn download(&mut self, most: usize) -> bool {
        let Some(peer) = &mut self.server.peer else { return false };
        if peer.output.is_empty() {
            return peer.closed && self.cut();
        }
        self.unread.extend(peer.output.drain(..most.min(peer.output.len())));
        let used = self.session.handle_input(&self.unread, self.now);
        self.unread.drain(..used);
        self.drive();
        true
    }

    pub fn cut(&mut self) -> bool {
        let linked = self.server.peer.is_some();
        if linked {
            self.session.handle_stream_end(None, self.now);
            self.drive();
        }
        linked
    }

    pub fn run_actors(&mut self) -> bool {
        let mut any = false;
        while self.run_session(usize::MAX) | self.run_registry() {
            any = true;
        }
        any
    }

    pub fn settle(&mut self) {
        for _ in 0..10_000 {
            let mut moved = self.run_actors() | (self.reachable && self.accept(2)) | self.upload(usize::MAX);
            while self.server.serve(self.now) {
                moved = true;
            }
            if !(moved | (self.audible && self.download(usize::MAX))) {
                return;
            }
        }
        panic!("the client spins");
    }

    /// Lets time pass, stopping at each of the session's deadlines to run `between`.
    pub fn pass_with(&mut self, time: Duration, between: impl Fn(&mut Self)) {
        let end = self.now + time;
        for _ in 0..100_000 {
            between(self);
            let due = self.session.poll_timeout().filter(|deadline| *deadline <= end);
            let now = due.unwrap_or(end).max(self.now);
            self.now = now;
            self.server.expire(|heard, timeout| heard + timeout < now);
            if due.is_none() {
                return between(self);
            }
            self.session.handle_timeout(now);
            self.drive();
        }
        panic!("a deadline stays in the past");
    }

    pub fn pass(&mut self, time: Duration) {
        self.pass_with(time, Self::settle);
    }
}
