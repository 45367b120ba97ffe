//! Joins the actors to the in-memory ZooKeeper. Bytes move only when a method says so.

use std::time::{Duration, Instant};

use actix_zookeeper_testkit::model::{ConnectionId, Machine, Model, Received, RequestRecord, Settings};

use super::actors::Actors;
use crate::{Config, Result, messages::Operation};

const CLIENT: Machine = Machine::Client(0);

pub struct World {
    pub actors: Actors,
    pub model: Model,
    /// Whether [`settle`](Self::settle) lets the client connect, and lets the server's bytes through.
    pub reachable: bool,
    pub audible: bool,
    start: Instant,
    /// The connection, and the value of [`Actors::links`] that it belongs to.
    connection: Option<(ConnectionId, u64)>,
    requests_forgotten: usize,
}

impl World {
    pub fn new(config: Config) -> Self {
        Self::with(config, Settings::default())
    }

    /// The nodes `/a`, `/b` and `/c` exist, and each holds its path.
    pub fn with(config: Config, settings: Settings) -> Self {
        let (actors, mut model) = (Actors::new(config, false, None), Model::new(settings.record(true)));
        ["/a", "/b", "/c"].into_iter().for_each(|path| model.create(path, path).unwrap());
        let start = actors.now;
        Self { actors, model, reachable: true, audible: true, start, connection: None, requests_forgotten: 0 }
    }

    pub fn connected(config: Config) -> Self {
        let mut world = Self::new(config);
        world.settle();
        assert!(world.actors.status.borrow().state.is_connected());
        world
    }

    /// Makes a call, and lets all happen that can without time passing.
    pub fn ask<O: Operation>(&mut self, operation: O) -> Result<O::Reply> {
        let mut answer = self.actors.call(operation);
        self.settle();
        answer.try_recv().expect("the call has not ended")
    }

    /// The requests that the server has read since [`forget_requests`](Self::forget_requests).
    pub fn requests(&self) -> &[RequestRecord] {
        &self.model.requests()[self.requests_forgotten..]
    }

    pub fn forget_requests(&mut self) {
        self.requests_forgotten = self.model.requests().len();
    }

    /// The connection of the session's link. One that the session has given up is closed.
    fn connection(&mut self) -> Option<ConnectionId> {
        if let Some((old, _)) = self.connection.take_if(|(_, link)| *link != self.actors.links) {
            self.model.disconnect(old);
        }
        self.connection.map(|(connection, _)| connection)
    }

    /// Connects a client that is dialing. The ports are dealt out to the members in turn.
    pub fn accept(&mut self, port: u16) -> bool {
        if self.connection().is_some() || !self.actors.is_dialing() {
            return false;
        }
        let connection = self.model.connect(CLIENT, self.member_at(port)).expect("every member is up");
        self.connection = Some((connection, self.actors.links));
        self.actors.connect(port);
        true
    }

    pub fn member_at(&self, port: u16) -> usize {
        usize::from(port) % self.model.members()
    }

    pub fn upload(&mut self, most: usize) -> bool {
        let Some(connection) = self.connection() else { return false };
        let bytes = self.actors.take_output(most);
        if !bytes.is_empty() {
            self.model.send(connection, &bytes);
        }
        !bytes.is_empty()
    }

    pub fn download(&mut self, most: usize) -> bool {
        match self.connection().map_or(Received::Nothing, |connection| self.model.receive(connection, most)) {
            Received::Bytes(bytes) => self.inject(&bytes),
            Received::Closed => self.actors.end_stream(),
            Received::Nothing => return false,
        }
        true
    }

    /// Takes the bytes that the server has sent, so that the client does not get them.
    pub fn intercept(&mut self) -> Vec<u8> {
        match self.connection().map(|connection| self.model.receive(connection, usize::MAX)) {
            Some(Received::Bytes(bytes)) => bytes,
            _ => Vec::new(),
        }
    }

    /// Gives the client bytes as if from the server.
    pub fn inject(&mut self, bytes: &[u8]) {
        self.actors.give_input(bytes);
        self.actors.drive();
    }

    /// Breaks the connection. The bytes under way are lost.
    pub fn cut(&mut self) {
        self.model.cut(CLIENT);
        self.actors.end_stream();
    }

    pub fn settle(&mut self) {
        for _ in 0..10_000 {
            let moved = self.actors.run() | (self.reachable && self.accept(2)) | self.upload(usize::MAX);
            if !(moved | (self.audible && self.download(usize::MAX))) {
                return;
            }
        }
        panic!("the client spins");
    }

    /// Lets time pass, stopping at each of the session's deadlines to run `between`.
    pub fn pass_with(&mut self, time: Duration, between: impl Fn(&mut Self)) {
        let end = self.actors.now + time;
        for _ in 0..100_000 {
            between(self);
            let goes_on = self.actors.pass_towards(end);
            self.model.advance_to(self.actors.now - self.start);
            if !goes_on {
                return between(self);
            }
        }
        panic!("a deadline stays in the past");
    }

    pub fn pass(&mut self, time: Duration) {
        self.pass_with(time, Self::settle);
    }
}
