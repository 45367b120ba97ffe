//! How a member serves its clients: handshakes, the queue of requests, and the way to the leader.

use std::{
    collections::{BTreeMap, VecDeque},
    net::IpAddr,
    time::Duration,
};

use super::{
    Code, ConnectionId, ConnectionInfo, Context, Machine, RequestRecord, Tree,
    acl::Identity,
    connection::{Connection, Header, Input, Pending, Session, password},
    jute::Reader,
    leader::ToLeader,
    member::Duty,
    release::Release,
    request::{ConnectRequest, Local, Request},
    tree::{SessionChange, Transaction},
};
use crate::opcode::{AUTH, SASL};

/// `globalOutstandingLimit`. Past it, a connection that has a request waiting is not read.
const MOST_WAITING: usize = 1000;

/// How long a member works on requests. It works on one at a time, so a busy member builds up a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ServiceTime {
    /// The time for any request.
    pub per_request: Duration,
    /// The further time for each name in a listing of children.
    pub per_child: Duration,
}

struct Waiting {
    connection: ConnectionId,
    header: Header,
    request: Request,
    identity: Identity,
}

pub(super) struct Clients {
    member: usize,
    connections: BTreeMap<ConnectionId, Connection>,
    queue: VecDeque<Waiting>,
    /// How many requests each connection has in `queue`.
    queued: BTreeMap<ConnectionId, usize>,
    service_time: ServiceTime,
    busy_until: Duration,
    sessions_opened: i64,
}

impl Clients {
    pub fn new(member: usize) -> Self {
        Self {
            member,
            connections: BTreeMap::new(),
            queue: VecDeque::new(),
            queued: BTreeMap::new(),
            service_time: ServiceTime::default(),
            busy_until: Duration::ZERO,
            sessions_opened: 0,
        }
    }

    pub fn set_service_time(&mut self, service_time: ServiceTime) {
        self.service_time = service_time;
    }

    pub fn list(&self) -> impl Iterator<Item = ConnectionInfo> {
        self.connections.values().filter(|open| !open.is_closed()).map(|open| open.info(self.member))
    }

    pub fn accept(
        &mut self,
        client: Machine,
        address: IpAddr,
        release: Release,
        cx: &mut Context,
    ) -> ConnectionId {
        let id = cx.network.open(client, Machine::Member(self.member));
        self.connections.insert(id, Connection::new(id, client, address, release));
        id
    }

    pub fn close_all(&mut self, cx: &mut Context) {
        std::mem::take(&mut self.connections).into_values().for_each(|mut connection| connection.close(cx));
        self.queue.clear();
        self.queued.clear();
        self.busy_until = Duration::ZERO;
    }

    fn close_others_of(&mut self, session: i64, except: Option<ConnectionId>, cx: &mut Context) {
        for (id, connection) in &mut self.connections {
            if connection.belongs_to(session) && Some(*id) != except {
                connection.close(cx);
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.queue.front().map(|_| self.busy_until)
    }

    /// Reads and serves what has arrived, and says whether there was anything.
    pub fn serve(&mut self, tree: &Tree, duty: &mut Duty, cx: &mut Context) -> bool {
        let mut any = false;
        for id in Vec::from_iter(self.connections.keys().copied()) {
            while (self.queue.len() < MOST_WAITING || !self.queued.contains_key(&id))
                && let Some(input) = self.connections.get_mut(&id).and_then(|connection| connection.read(cx))
            {
                any = true;
                self.receive(id, input, tree, duty, cx);
                self.work(tree, duty, cx);
            }
        }
        self.connections.retain(|_, connection| !connection.is_closed());
        any | self.work(tree, duty, cx)
    }

    fn receive(&mut self, id: ConnectionId, input: Input, tree: &Tree, duty: &mut Duty, cx: &mut Context) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        let received = match (input, connection.session()) {
            (Input::Frame(frame), None) => self.handshake(id, &frame, tree, duty, cx),
            (Input::Frame(frame), Some(session)) => self.admit(id, session, &frame, duty, cx),
            (Input::FourLetterWord(word), _) => {
                let text = duty.four_letter_word(&word, connection.release(), tree, cx);
                connection.send(text.into_bytes(), cx.now(), cx);
                None
            }
        };
        if let (None, Some(connection)) = (received, self.connections.get_mut(&id)) {
            connection.close(cx);
        }
    }

    /// `None` closes the connection.
    fn handshake(
        &mut self,
        origin: ConnectionId,
        frame: &[u8],
        tree: &Tree,
        duty: &Duty,
        cx: &mut Context,
    ) -> Option<()> {
        let request = ConnectRequest::decode(&mut Reader(frame)).ok()?;
        if !duty.serves() || request.last_zxid > tree.zxid() {
            return None;
        }
        let (mut session, timeout) = (request.session, cx.settings.negotiate(request.timeout_millis));
        let message = if session == 0 {
            self.sessions_opened += 1;
            session = ((self.member as i64 + 1) << 56) | self.sessions_opened;
            Some(ToLeader::OpenSession { origin, session, timeout })
        } else {
            self.close_others_of(session, Some(origin), cx);
            (request.password == password(session)).then_some(ToLeader::ResumeSession {
                origin,
                session,
                timeout,
            })
        };
        let connection = self.connections.get_mut(&origin)?;
        connection.start_handshake(Session { id: session, timeout }, request.has_read_only);
        match message {
            Some(message) => duty.forward(self.member, message, cx),
            None => connection.finish_handshake(false, cx),
        }
        Some(())
    }

    /// Queues a request, or answers one of those that pass the queue. `None` closes the connection.
    fn admit(
        &mut self,
        id: ConnectionId,
        session: Session,
        frame: &[u8],
        duty: &mut Duty,
        cx: &mut Context,
    ) -> Option<()> {
        let (connection, input, time) = (self.connections.get_mut(&id)?, &mut Reader(frame), cx.now());
        let header @ Header { xid, opcode } = Header { xid: input.int().ok()?, opcode: input.int().ok()? };
        let size = frame.len();
        cx.journal.request(RequestRecord { time, connection: id, session: session.id, xid, opcode, size });
        let (zxid, outcome) = match opcode {
            AUTH => {
                let (_, scheme) = (input.int().ok()?, input.string().ok()?);
                let credential = input.nullable_string().ok()?.unwrap_or_default();
                (0, connection.identity().authenticate(&scheme, &credential))
            }
            SASL => {
                cx.journal.refused("SASL");
                (0, Err(Code::AuthFailed))
            }
            _ if !connection.release().knows(opcode) => (-1, Err(Code::Unimplemented)),
            // A leader drops the requests of a session that it is closing.
            _ if !duty.touch(session, time) => return Some(()),
            _ => {
                let mut request = Request::decode(opcode, input, connection.release());
                if let Some(feature) = request.unsupported() {
                    cx.journal.refused(feature);
                    request = Request::Local(Local::Refused(Code::Unimplemented));
                }
                self.queue.push_back(Waiting {
                    connection: id,
                    header,
                    request,
                    identity: connection.identity().clone(),
                });
                *self.queued.entry(id).or_default() += 1;
                return Some(());
            }
        };
        connection.reply(header, zxid, &outcome.map(|()| Vec::new()), time, cx);
        outcome.ok()
    }

    /// Takes requests from the queue for as long as the member has time.
    fn work(&mut self, tree: &Tree, duty: &Duty, cx: &mut Context) -> bool {
        let mut any = false;
        while self.busy_until <= cx.now()
            && let Some(waiting) = self.queue.pop_front()
        {
            any = true;
            self.busy_until = cx.now() + self.service_time.per_request;
            if let Some(count @ 2..) = self.queued.remove(&waiting.connection) {
                self.queued.insert(waiting.connection, count - 1);
            }
            self.start(waiting, tree, duty, cx);
        }
        any
    }

    fn start(&mut self, waiting: Waiting, tree: &Tree, duty: &Duty, cx: &mut Context) {
        let Waiting { connection: origin, header, request, identity } = waiting;
        let Some(open) = self.connections.get(&origin) else { return };
        let Some(Session { id: session, .. }) = open.session() else { return };
        let pending = match (request, duty.leader()) {
            (Request::Write(write), _) => {
                duty.forward(self.member, ToLeader::Write { origin, session, identity, write }, cx);
                Pending::AtLeader
            }
            (_, Some(leader)) if let Err(code) = leader.sessions().check(session, self.member) => {
                Pending::Local(Local::Refused(code), identity)
            }
            (Request::Sync(path), Some(_)) => Pending::Local(Local::Sync(path), identity),
            (Request::Sync(path), None) => {
                duty.forward(self.member, ToLeader::Sync(origin), cx);
                Pending::SyncAtLeader(path)
            }
            // Up to 3.8, another connection's watch satisfies `checkWatches` too.
            (Request::Local(Local::CheckWatches(path, kind)), _)
                if !open.release().has_independent_watch_modes()
                    && self.connections.iter().any(|(id, other)| {
                        *id != origin && !other.is_closed() && other.watches().check(kind, &path).is_ok()
                    }) =>
            {
                Pending::Local(Local::Empty, identity)
            }
            (Request::Local(local), _) => Pending::Local(local, identity),
        };
        self.continue_with(origin, tree, cx, |connection, _| connection.enqueue(header, pending));
    }

    /// Changes a connection, and then answers the requests that no longer have to wait.
    fn continue_with(
        &mut self,
        id: ConnectionId,
        tree: &Tree,
        cx: &mut Context,
        change: impl FnOnce(&mut Connection, &mut Context),
    ) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        change(connection, cx);
        let now = cx.now();
        let spend = |children| {
            self.busy_until = self.busy_until.max(now) + self.service_time.per_child * children;
            self.busy_until
        };
        connection.answer_reads(tree, spend, cx);
    }

    pub fn resumed(&mut self, origin: ConnectionId, alive: bool, tree: &Tree, cx: &mut Context) {
        self.continue_with(origin, tree, cx, |connection, cx| connection.finish_handshake(alive, cx));
    }

    pub fn synced(&mut self, origin: ConnectionId, tree: &Tree, cx: &mut Context) {
        self.continue_with(origin, tree, cx, |connection, _| connection.finish_sync());
    }

    /// Sends the events of a transaction that `tree` has just applied, and then its reply.
    pub fn applied(&mut self, transaction: &Transaction, tree: &Tree, cx: &mut Context) {
        if let Some(SessionChange::Closed(session)) = transaction.session {
            self.close_others_of(session, transaction.origin, cx);
        }
        for connection in self.connections.values_mut() {
            transaction.changes.iter().for_each(|change| connection.notify(change, cx));
        }
        let (Some(origin), at) = (transaction.origin, self.busy_until) else { return };
        self.continue_with(origin, tree, cx, |connection, cx| match transaction.session {
            Some(SessionChange::Opened(..)) => connection.finish_handshake(true, cx),
            _ => connection.finish_write(transaction.zxid, &transaction.answer, at, cx),
        });
    }
}
