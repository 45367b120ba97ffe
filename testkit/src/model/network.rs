//! The links between machines. Each direction is a queue that can be delayed or stalled, and loses nothing.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::leader::Message;

/// One end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Machine {
    /// The member of the ensemble with this number, counted from 0.
    Member(usize),
    /// The machine of a client. Its faults outlast its connections and sessions.
    Client(usize),
}

/// Names a client's connection. No number is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(u64);

/// The state of one direction of a link.
#[derive(Clone, Copy, Default)]
pub(super) struct Route {
    pub delay: Duration,
    pub stalled: bool,
}

/// What is under way in one direction, each item with its time of arrival.
struct Lane<T> {
    route: Route,
    items: VecDeque<(Duration, T)>,
}

impl<T> Lane<T> {
    fn new(route: Route) -> Self {
        Self { route, items: VecDeque::new() }
    }

    fn push(&mut self, sent: Duration, item: T) {
        self.items.push_back((sent.saturating_add(self.route.delay), item));
    }

    fn arrival(&self) -> Option<Duration> {
        self.items.front().filter(|_| !self.route.stalled).map(|(arrival, _)| *arrival)
    }

    fn has_arrived(&self, now: Duration) -> bool {
        self.arrival().is_some_and(|arrival| arrival <= now)
    }

    fn pop(&mut self, now: Duration) -> Option<T> {
        self.has_arrived(now).then(|| self.items.pop_front()).flatten().map(|(_, item)| item)
    }
}

/// What reading from a connection gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Received {
    /// Some bytes.
    Bytes(Vec<u8>),
    /// Nothing has arrived.
    Nothing,
    /// The other side has closed the connection, and all its bytes have been read.
    Closed,
}

struct Socket {
    client: Machine,
    member: Machine,
    /// `None` is the end of the stream.
    to_member: Lane<Option<Vec<u8>>>,
    to_client: Lane<Option<VecDeque<u8>>>,
    /// The bytes in `to_member`.
    unread: usize,
    client_open: bool,
    member_open: bool,
}

#[derive(Default)]
pub(super) struct Network {
    pub now: Duration,
    routes: BTreeMap<(Machine, Machine), Route>,
    sockets: BTreeMap<ConnectionId, Socket>,
    opened: u64,
    /// By receiver, then by sender.
    peers: BTreeMap<(usize, usize), Lane<Message>>,
}

impl Network {
    pub fn route(&self, from: Machine, to: Machine) -> Route {
        self.routes.get(&(from, to)).copied().unwrap_or_default()
    }

    pub fn change_route(&mut self, from: Machine, to: Machine, change: impl FnOnce(&mut Route)) {
        if from == to {
            return;
        }
        let route = self.routes.entry((from, to)).or_default();
        change(route);
        for socket in self.sockets.values_mut() {
            if (socket.client, socket.member) == (from, to) {
                socket.to_member.route = *route;
            } else if (socket.member, socket.client) == (from, to) {
                socket.to_client.route = *route;
            }
        }
        if let (Machine::Member(from), Machine::Member(to)) = (from, to)
            && let Some(lane) = self.peers.get_mut(&(to, from))
        {
            lane.route = *route;
        }
    }

    pub fn stalled_routes(&self) -> Vec<(Machine, Machine)> {
        self.routes.iter().filter(|(_, route)| route.stalled).map(|(ends, _)| *ends).collect()
    }

    /// Whether two members can talk in both directions.
    pub fn joins(&self, a: usize, b: usize) -> bool {
        let (a, b) = (Machine::Member(a), Machine::Member(b));
        !self.route(a, b).stalled && !self.route(b, a).stalled
    }

    pub fn next_arrival(&self) -> Option<Duration> {
        let sockets =
            self.sockets.values().flat_map(|socket| [socket.to_member.arrival(), socket.to_client.arrival()]);
        sockets.chain(self.peers.values().map(Lane::arrival)).flatten().filter(|time| *time > self.now).min()
    }

    pub fn post(&mut self, from: usize, to: usize, message: Message) {
        let route = self.route(Machine::Member(from), Machine::Member(to));
        self.peers.entry((to, from)).or_insert_with(|| Lane::new(route)).push(self.now, message);
    }

    /// The next message that has reached a member, and its sender.
    pub fn collect(&mut self, member: usize) -> Option<(usize, Message)> {
        let mut lanes = self.peers.range_mut((member, 0)..(member + 1, 0));
        lanes.find_map(|((_, from), lane)| Some((*from, lane.pop(self.now)?)))
    }

    /// Drops what is left of an earlier connection between two members.
    pub fn reconnect(&mut self, a: usize, b: usize) {
        self.peers.remove(&(a, b));
        self.peers.remove(&(b, a));
    }

    pub fn open(&mut self, client: Machine, member: Machine) -> ConnectionId {
        self.opened += 1;
        let (to_member, to_client) =
            (Lane::new(self.route(client, member)), Lane::new(self.route(member, client)));
        let socket =
            Socket { client, member, to_member, to_client, unread: 0, client_open: true, member_open: true };
        self.sockets.insert(ConnectionId(self.opened), socket);
        ConnectionId(self.opened)
    }

    pub fn sockets_of(&self, machine: Machine) -> Vec<ConnectionId> {
        let own =
            self.sockets.iter().filter(|(_, socket)| socket.client == machine || socket.member == machine);
        own.map(|(id, _)| *id).collect()
    }

    /// Both sides see the connection end at once, and what was under way is lost.
    pub fn reset(&mut self, id: ConnectionId) {
        self.sockets.remove(&id);
    }

    pub fn client_send(&mut self, id: ConnectionId, bytes: &[u8]) {
        if let Some(socket) = self.sockets.get_mut(&id).filter(|socket| socket.member_open) {
            socket.unread += bytes.len();
            socket.to_member.push(self.now, Some(bytes.to_vec()));
        }
    }

    pub fn unread(&self, id: ConnectionId) -> usize {
        self.sockets.get(&id).filter(|socket| socket.member_open).map_or(0, |socket| socket.unread)
    }

    pub fn client_can_receive(&self, id: ConnectionId) -> bool {
        self.sockets.get(&id).is_none_or(|socket| socket.to_client.has_arrived(self.now))
    }

    pub fn client_receive(&mut self, id: ConnectionId, most: usize) -> Received {
        let Some(Socket { to_client: lane, .. }) = self.sockets.get_mut(&id) else { return Received::Closed };
        let mut bytes = Vec::new();
        while bytes.len() < most && lane.has_arrived(self.now) {
            match &mut lane.items[0].1 {
                None if bytes.is_empty() => return Received::Closed,
                None => break,
                Some(chunk) => {
                    let count = chunk.len().min(most - bytes.len());
                    bytes.extend_from_slice(&chunk.make_contiguous()[..count]);
                    chunk.drain(..count);
                    if chunk.is_empty() {
                        lane.items.pop_front();
                    }
                }
            }
        }
        if bytes.is_empty() { Received::Nothing } else { Received::Bytes(bytes) }
    }

    pub fn client_close(&mut self, id: ConnectionId) {
        match self.sockets.get_mut(&id) {
            Some(socket) if socket.member_open => {
                socket.client_open = false;
                socket.to_client.items.clear();
                socket.to_member.push(self.now, None);
            }
            _ => self.reset(id),
        }
    }

    /// Sends bytes that leave the member at the time `sent`.
    pub fn member_send(&mut self, id: ConnectionId, sent: Duration, bytes: Vec<u8>) {
        if let Some(socket) =
            self.sockets.get_mut(&id).filter(|socket| socket.client_open && socket.member_open)
        {
            socket.to_client.push(sent, Some(bytes.into()));
        }
    }

    pub fn member_receive(&mut self, id: ConnectionId) -> Received {
        let Some(socket) = self.sockets.get_mut(&id) else { return Received::Closed };
        match socket.to_member.pop(self.now) {
            None => Received::Nothing,
            Some(None) => Received::Closed,
            Some(Some(bytes)) => {
                socket.unread -= bytes.len();
                Received::Bytes(bytes)
            }
        }
    }

    pub fn member_close(&mut self, id: ConnectionId) {
        match self.sockets.get_mut(&id) {
            Some(socket) if socket.client_open => {
                socket.member_open = false;
                socket.to_member.items.clear();
                socket.to_client.push(self.now, None);
            }
            _ => self.reset(id),
        }
    }
}
