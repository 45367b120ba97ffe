//! Stands in for the actors around the session and the registry. Each method moves one thing one step.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use crate::{
    Config, Result,
    messages::{Operation, SavedSession},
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

pub struct Actors {
    pub now: Instant,
    pub session: Session,
    pub registry: Registry,
    pub status: watch::Receiver<Status>,
    pub scope: Arc<Scope>,
    /// How many links the session has asked for or dropped. A server's state belongs to one value of it.
    pub links: u64,
    mailbox: VecDeque<ToSession>,
    registry_mailbox: Arc<Mutex<VecDeque<ToRegistry>>>,
    is_dialing: bool,
    unread: Vec<u8>,
}

impl Actors {
    pub fn new(config: Config, logs_in: bool, resume: Option<&SavedSession>) -> Self {
        let now = Instant::now();
        let (publisher, status) = watch::channel(Status::default());
        let registry_mailbox = Arc::<Mutex<VecDeque<_>>>::default();
        let mailbox = Arc::downgrade(&registry_mailbox);
        let owner = move |dropped| {
            if let Some(mailbox) = mailbox.upgrade() {
                mailbox.lock().push_back(ToRegistry::Dropped(dropped));
            }
        };
        let mut actors = Self {
            now,
            scope: Arc::new(Scope::new(&config)),
            links: 0,
            registry: Registry::new(publisher, Arc::new(Box::new(owner)), config.limits.watch_buffer),
            session: Session::new(Arc::new(config), logs_in, resume, now),
            status,
            mailbox: VecDeque::new(),
            registry_mailbox,
            is_dialing: false,
            unread: Vec::new(),
        };
        actors.drive();
        actors
    }

    pub fn call<O: Operation>(&mut self, operation: O) -> Answer<O::Reply> {
        self.call_in(self.scope.clone(), operation)
    }

    pub fn call_in<O: Operation>(&mut self, scope: Arc<Scope>, operation: O) -> Answer<O::Reply> {
        let (caller, answer) = oneshot::channel();
        self.mailbox.extend(match Call::new(operation, scope, Some(caller)) {
            Ok(call) => Some(ToSession::Call(call)),
            Err(overflow) => overflow.map(ToSession::Overflow),
        });
        answer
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
                    self.is_dialing = action != Action::Stop;
                    self.unread.clear();
                    self.links += 1;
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

    /// Runs both actors until their mailboxes are empty.
    pub fn run(&mut self) -> bool {
        let mut any = false;
        while self.run_session(usize::MAX) | self.run_registry() {
            any = true;
        }
        any
    }

    pub fn is_dialing(&self) -> bool {
        self.is_dialing
    }

    /// Gives the session a stream to the server at `port`, if it is dialing.
    pub fn connect(&mut self, port: u16) {
        if std::mem::take(&mut self.is_dialing) {
            let endpoint = Endpoint { host: "server".into(), address: ([127, 0, 0, 1], port).into() };
            self.session.handle_stream(endpoint, self.session.timeout() / 3, self.now);
        }
    }

    /// Takes at most `most` of the bytes that the session has for the server.
    pub fn take_output(&mut self, most: usize) -> Vec<u8> {
        let output = self.session.poll_transmit(self.now);
        let taken = output[..most.min(output.len())].to_vec();
        self.session.handle_written(taken.len());
        self.drive();
        taken
    }

    /// Follow it with [`drive`](Self::drive).
    pub fn give_input(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
        let used = self.session.handle_input(&self.unread, self.now);
        self.unread.drain(..used);
    }

    pub fn end_stream(&mut self) {
        self.session.handle_stream_end(None, self.now);
        self.drive();
    }

    /// Lets time pass until the session's next deadline, and handles that. Returns false if `end` came first.
    pub fn pass_towards(&mut self, end: Instant) -> bool {
        let due = self.session.poll_timeout().filter(|deadline| *deadline <= end);
        self.now = due.unwrap_or(end).max(self.now);
        if due.is_some() {
            self.session.handle_timeout(self.now);
            self.drive();
        }
        due.is_some()
    }
}
