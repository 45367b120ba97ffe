//! The core of the in-memory server: a ZooKeeper ensemble that does no I/O and reads no clock.
//!
//! Most tests use it through [`MemoryServer`](crate::MemoryServer). A test can also drive a [`Model`] itself: bytes
//! and the time go in, bytes and the next deadline come out, and the same calls always give the same bytes.
//!
//! ```
//! use std::time::Duration;
//! use actix_zookeeper_testkit::model::{Machine, Model, Received, Settings};
//!
//! let mut model = Model::new(Settings::default());
//! let connection = model.connect(Machine::Client(0), 0).expect("the member is up");
//! model.send(connection, &44_i32.to_be_bytes());
//! model.send(connection, &[0; 44]); // a connect request for a new session, with the shortest timeout
//! assert!(matches!(model.receive(connection, 1024), Received::Bytes(_)));
//! assert_eq!(model.tree().sessions().len(), 1);
//!
//! model.advance_to(Duration::from_secs(6));
//! assert_eq!(model.receive(connection, 1024), Received::Closed);
//! assert!(model.tree().sessions().is_empty());
//! ```
//!
//! # The ensemble
//!
//! - A member answers reads and pings from its own copy, and forwards writes to the leader. A write is committed when
//!   a quorum has acknowledged it. `sync` goes to the leader and back, and needs no quorum.
//! - Only the leader expires sessions, on a tick. It hears of a follower's sessions in the answers to its pings, which
//!   it sends every half tick. A forwarded write does not renew a session. A new leader restarts every timer.
//! - A leader and a follower give each other up after `syncLimit` ticks of silence, and serve until then. A member
//!   without a leader closes its clients' connections. An election takes 200 ms.
//!
//! # Limits
//!
//! It has no persistence, TLS, SASL, quotas, reconfig, observers or read-only mode. Members find a leader and copy its
//! tree in one step, whatever the delay between them.

mod acl;
mod clients;
mod code;
mod connection;
mod draft;
mod election;
mod journal;
mod jute;
mod leader;
mod member;
mod network;
mod reads;
mod release;
mod request;
mod sessions;
mod settings;
mod tree;
mod watches;

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

pub use self::{
    acl::AclEntry,
    clients::ServiceTime,
    code::Code,
    connection::ConnectionInfo,
    journal::RequestRecord,
    member::Role,
    network::{ConnectionId, Machine, Received},
    settings::Settings,
    tree::{Change, ChangeKind, Node, NodeKind, Tree},
    watches::{WatchMode, WatchTable},
};
use self::{
    journal::Journal,
    leader::Leader,
    member::Member,
    network::Network,
    release::Release,
    request::{Create, Operation},
};
use crate::{Version, opcode};

type OpcodeFilter = Box<dyn Fn(i32) -> bool + Send>;

/// What all members share.
struct Context {
    settings: Settings,
    network: Network,
    journal: Journal,
    replies_to_lose: BTreeMap<Machine, OpcodeFilter>,
}

impl Context {
    fn now(&self) -> Duration {
        self.network.now
    }

    fn unix_millis(&self) -> i64 {
        (self.settings.unix_time + self.now()).as_millis() as i64
    }

    fn loses_reply(&mut self, client: Machine, opcode: i32) -> bool {
        self.replies_to_lose.get(&client).is_some_and(|matches| matches(opcode))
            && self.replies_to_lose.remove(&client).is_some()
    }
}

/// A ZooKeeper ensemble and the network around it, for tests.
///
/// Time is a [`Duration`] since the start, and passes only in [`advance_to`](Self::advance_to). Before a method
/// returns, everything that takes no time has happened. A method panics if it is given a member that does not exist.
pub struct Model {
    members: Vec<Member>,
    addresses: BTreeMap<Machine, IpAddr>,
    cx: Context,
}

/// Bytes and time.
impl Model {
    /// An empty ensemble that has elected its leader.
    pub fn new(settings: Settings) -> Self {
        let members = (0..settings.members).map(|id| Member::new(id, Release(settings.release))).collect();
        let journal = Journal { record: settings.record, ..Journal::default() };
        let cx = Context { settings, network: Network::default(), journal, replies_to_lose: BTreeMap::new() };
        let mut model = Self { members, addresses: BTreeMap::new(), cx };
        model.settle();
        model
    }

    /// The time that has been reached.
    pub fn now(&self) -> Duration {
        self.cx.now()
    }

    /// When something next happens without a call. Any call may change it.
    pub fn next_deadline(&self) -> Option<Duration> {
        let members = self.members.iter().filter_map(|member| member.next_deadline(&self.cx));
        members.chain(self.cx.network.next_arrival()).min()
    }

    /// Lets time pass, stopping at every deadline on the way. A time in the past does nothing.
    pub fn advance_to(&mut self, time: Duration) {
        while self.now() < time {
            self.cx.network.now = self.next_deadline().map_or(time, |deadline| deadline.min(time));
            self.settle();
        }
    }

    /// Opens a connection from a client to a member. A member that is stopped refuses it.
    pub fn connect(&mut self, client: Machine, member: usize) -> Option<ConnectionId> {
        let address = self.addresses.get(&client).copied().unwrap_or(Ipv4Addr::LOCALHOST.into());
        self.act(member, |member, cx| {
            (member.role() != Role::Stopped)
                .then(|| member.clients.accept(client, address, member.release, cx))
        })
    }

    /// Sends a client's bytes, split in any way. Those for a closed connection are dropped.
    pub fn send(&mut self, connection: ConnectionId, bytes: &[u8]) {
        self.cx.network.client_send(connection, bytes);
        self.settle();
    }

    /// How many of the bytes that were sent the member has yet to read.
    pub fn unread(&self, connection: ConnectionId) -> usize {
        self.cx.network.unread(connection)
    }

    /// Whether [`receive`](Self::receive) would give bytes or the end of the connection.
    pub fn can_receive(&self, connection: ConnectionId) -> bool {
        self.cx.network.client_can_receive(connection)
    }

    /// Takes at most `most` of the bytes that have reached the client.
    pub fn receive(&mut self, connection: ConnectionId, most: usize) -> Received {
        self.cx.network.client_receive(connection, most)
    }

    /// Closes the client's end. What it has sent still arrives, and its session lives on.
    pub fn disconnect(&mut self, connection: ConnectionId) {
        self.cx.network.client_close(connection);
        self.settle();
    }

    fn settle(&mut self) {
        while self.members.iter_mut().fold(false, |any, member| any | member.run(&mut self.cx))
            || election::run(&mut self.members, &mut self.cx)
        {}
    }

    fn act<T>(&mut self, member: usize, action: impl FnOnce(&mut Member, &mut Context) -> T) -> T {
        let index = self.checked(member);
        let result = action(&mut self.members[index], &mut self.cx);
        self.settle();
        result
    }

    fn checked(&self, member: usize) -> usize {
        let count = self.members.len();
        assert!(member < count, "there is no member {member}: the {count} members are numbered from 0");
        member
    }
}

/// Faults.
impl Model {
    /// Holds back all that `from` sends to `to`, on present and later connections. Nothing is lost.
    pub fn stall(&mut self, from: Machine, to: Machine) {
        self.change_route(from, to, |route| route.stalled = true);
    }

    /// Ends a [`stall`](Self::stall).
    pub fn unstall(&mut self, from: Machine, to: Machine) {
        self.change_route(from, to, |route| route.stalled = false);
    }

    /// Stalls both directions between a machine and every other member. A member still reaches its clients.
    pub fn isolate(&mut self, machine: Machine) {
        for member in (0..self.members.len()).map(Machine::Member) {
            self.stall(machine, member);
            self.stall(member, machine);
        }
    }

    /// Ends every stall at once. Delays, pauses and stopped members stay as they are.
    pub fn heal(&mut self) {
        for (from, to) in self.cx.network.stalled_routes() {
            self.cx.network.change_route(from, to, |route| route.stalled = false);
        }
        self.settle();
    }

    /// Makes all that `from` sends to `to` from now on take this long. A delay from the leader makes a follower lag.
    pub fn set_delay(&mut self, from: Machine, to: Machine, delay: Duration) {
        self.change_route(from, to, |route| route.delay = delay);
    }

    /// Sets the delay of both directions between a machine and every other member.
    pub fn set_distance(&mut self, machine: Machine, delay: Duration) {
        for member in (0..self.members.len()).map(Machine::Member) {
            self.set_delay(machine, member, delay);
            self.set_delay(member, machine, delay);
        }
    }

    fn change_route(&mut self, from: Machine, to: Machine, change: impl FnOnce(&mut network::Route)) {
        for machine in [from, to] {
            if let Machine::Member(member) = machine {
                self.checked(member);
            }
        }
        self.cx.network.change_route(from, to, change);
        self.settle();
    }

    /// Breaks every client connection that a client or a member has. The bytes under way are lost.
    pub fn cut(&mut self, machine: Machine) {
        self.cx.network.sockets_of(machine).into_iter().for_each(|id| self.cx.network.reset(id));
        self.settle();
    }

    /// The client's next request whose [`opcode`] matches is carried out, and its connection closes in place of the reply.
    pub fn lose_next_reply(&mut self, client: Machine, matches: impl Fn(i32) -> bool + Send + 'static) {
        self.cx.replies_to_lose.insert(client, Box::new(matches));
    }

    /// Has the leader end a session now.
    pub fn expire_session(&mut self, session: i64) -> Result<(), Code> {
        self.at_leader(|leader, cx| {
            leader.sessions().expiry(session).ok_or(Code::SessionExpired)?;
            leader.close_session(session, None, cx);
            Ok(())
        })
    }

    /// Isolates the leader in a way that its followers notice at once, and returns its number.
    ///
    /// They elect another, while it goes on serving for `syncLimit` ticks or until [`heal`](Self::heal).
    pub fn depose_leader(&mut self) -> Option<usize> {
        let leader = self.leader()?;
        self.isolate(Machine::Member(leader));
        let notices = |member: &&mut Member| member.role() == Role::Follower(leader) && !member.is_paused();
        for member in self.members.iter_mut().filter(notices) {
            member.look_for_leader(&mut self.cx);
        }
        self.settle();
        Some(leader)
    }

    /// Freezes a member, as SIGSTOP does. Its connections stay open and silent.
    pub fn pause(&mut self, member: usize) {
        self.act(member, |member, cx| member.set_paused(true, cx));
    }

    /// Ends a [`pause`](Self::pause).
    pub fn resume(&mut self, member: usize) {
        self.act(member, |member, cx| member.set_paused(false, cx));
    }

    /// Kills a member. Stopping half of the members or more loses the quorum.
    pub fn stop(&mut self, member: usize) {
        self.act(member, Member::stop);
    }

    /// Stops a member if it runs, and starts it again with its nodes and sessions.
    pub fn restart(&mut self, member: usize) {
        self.stop(member);
        self.act(member, Member::look_for_leader);
    }

    /// Makes a member take time over its requests. By default it takes none.
    pub fn set_service_time(&mut self, member: usize, service_time: ServiceTime) {
        self.act(member, |member, _| member.clients.set_service_time(service_time));
    }

    /// Makes a member act as this release on its later connections, as during a rolling upgrade.
    pub fn set_release(&mut self, member: usize, release: Version) {
        self.act(member, |member, _| member.release = Release(release));
    }

    /// The address that `ip` ACLs see for a client's later connections. Default: 127.0.0.1.
    pub fn set_address(&mut self, client: Machine, address: IpAddr) {
        self.addresses.insert(client, address);
    }
}

/// Writes by another client, which no ACL stops. `Ok` means that the leader has proposed the write: it is committed
/// at once unless the quorum is delayed or out of reach.
impl Model {
    /// Creates a persistent node that is open to everyone.
    pub fn create(&mut self, path: &str, data: impl AsRef<[u8]>) -> Result<(), Code> {
        let (path, data, acl) = (path.into(), Some(data.as_ref().into()), vec![AclEntry::anyone(acl::ALL)]);
        self.write(Operation::Create(Create {
            opcode: opcode::CREATE,
            path,
            data,
            acl,
            flags: 0,
            ttl_millis: None,
        }))
    }

    /// Sets a node's data.
    pub fn set(&mut self, path: &str, data: impl AsRef<[u8]>) -> Result<(), Code> {
        self.write(Operation::SetData { path: path.into(), data: Some(data.as_ref().into()), version: -1 })
    }

    /// Deletes a node that has no children.
    pub fn delete(&mut self, path: &str) -> Result<(), Code> {
        self.write(Operation::Delete { path: path.into(), version: -1 })
    }

    fn write(&mut self, operation: Operation) -> Result<(), Code> {
        self.at_leader(|leader, cx| leader.write(&operation, cx))
    }

    fn at_leader(
        &mut self,
        action: impl FnOnce(&mut Leader, &mut Context) -> Result<(), Code>,
    ) -> Result<(), Code> {
        let leader = self.leader().ok_or(Code::ConnectionLoss)?;
        self.act(leader, |member, cx| action(member.running_leader().ok_or(Code::ConnectionLoss)?, cx))
    }
}

/// Inspection.
impl Model {
    /// The size of the ensemble.
    pub fn members(&self) -> usize {
        self.members.len()
    }

    /// The member that won the latest election, while it leads.
    pub fn leader(&self) -> Option<usize> {
        let epoch = self.tree().zxid() >> 32;
        self.members.iter().position(|member| member.role() == Role::Leader && member.epoch() == epoch)
    }

    /// What a member is doing.
    pub fn role(&self, member: usize) -> Role {
        self.members[self.checked(member)].role()
    }

    /// The committed nodes and sessions: the copy that is furthest ahead.
    pub fn tree(&self) -> &Tree {
        let trees = self.members.iter().map(Member::tree);
        trees.fold(self.tree_of(0), |newest, tree| if tree.zxid() > newest.zxid() { tree } else { newest })
    }

    /// One member's copy, which may lag.
    pub fn tree_of(&self, member: usize) -> &Tree {
        self.members[self.checked(member)].tree()
    }

    /// When the leader will expire a session unless it hears of it.
    pub fn session_expiry(&self, session: i64) -> Option<Duration> {
        self.members[self.leader()?].leader()?.sessions().expiry(session)
    }

    /// Whether a member has told a client that this session has expired. A deposed leader may be wrong about that.
    pub fn was_called_expired(&self, session: i64) -> bool {
        self.cx.journal.called_expired.contains(&session)
    }

    /// The open connections, with their sessions and watches.
    pub fn connections(&self) -> Vec<ConnectionInfo> {
        self.members.iter().flat_map(|member| member.clients.list()).collect()
    }

    /// How many requests the members have read, by [`opcode`].
    pub fn request_counts(&self) -> &BTreeMap<i32, u64> {
        &self.cx.journal.counts
    }

    /// Every request that the members have read. It is empty without [`Settings::record`].
    pub fn requests(&self) -> &[RequestRecord] {
        &self.cx.journal.requests
    }

    /// Every committed change, in order. It is empty without [`Settings::record`].
    pub fn history(&self) -> &[Change] {
        &self.cx.journal.history
    }

    /// The features that clients have asked for and been refused: `TLS`, `SASL`, `quotas` or `reconfig`.
    pub fn refusals(&self) -> &[&'static str] {
        &self.cx.journal.refusals
    }
}
