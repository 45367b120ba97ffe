//! A member's side of one client connection: its frames, its order of replies and its watches.

use std::{collections::VecDeque, net::IpAddr, time::Duration};

use super::{
    Change, ChangeKind, Code, ConnectionId, Context, Machine, Received, Tree, WatchMode, WatchTable,
    acl::{Identity, READ},
    code::Answer,
    jute::Writer,
    reads::{Effects, Reading},
    release::Release,
    request::Local,
    watches::Watches,
};
use crate::opcode::{CLOSE_SESSION, PING};

/// A connection as its member sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConnectionInfo {
    /// Its name.
    pub id: ConnectionId,
    /// The machine that opened it.
    pub client: Machine,
    /// The member that serves it.
    pub member: usize,
    /// Its session, once the handshake has been answered.
    pub session: Option<i64>,
    /// Its watches.
    pub watches: Vec<(String, WatchTable, WatchMode)>,
}

#[derive(Clone, Copy)]
pub(super) struct Session {
    pub id: i64,
    pub timeout: Duration,
}

enum State {
    /// Waiting for the connect request.
    New,
    /// Waiting for the leader to open or confirm the session.
    Opening {
        session: Session,
        has_read_only: bool,
    },
    Open(Session),
    Closed,
}

/// What a client has sent.
pub(super) enum Input {
    Frame(Vec<u8>),
    FourLetterWord(String),
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub xid: i32,
    pub opcode: i32,
}

/// A request that has not been answered.
pub(super) enum Pending {
    Local(Local, Identity),
    AtLeader,
    SyncAtLeader(String),
}

pub(super) struct Connection {
    id: ConnectionId,
    client: Machine,
    release: Release,
    state: State,
    input: VecDeque<u8>,
    identity: Identity,
    watches: Watches,
    /// Replies leave in this order, so a read waits for the writes before it.
    pending: VecDeque<(Header, Pending)>,
}

/// The password is no secret here. It only has to differ between sessions, and be the same on every member.
pub(super) fn password(session: i64) -> [u8; 16] {
    (i128::from(session).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835_u128 as i128)).to_be_bytes()
}

impl Connection {
    pub fn new(id: ConnectionId, client: Machine, address: IpAddr, release: Release) -> Self {
        Self {
            id,
            client,
            release,
            state: State::New,
            input: VecDeque::new(),
            identity: Identity::at(address),
            watches: Watches::new(release),
            pending: VecDeque::new(),
        }
    }

    pub fn info(&self, member: usize) -> ConnectionInfo {
        let watches = self.watches.list().map(|(path, table, mode)| (path.to_owned(), table, mode)).collect();
        let session = self.session().map(|session| session.id);
        ConnectionInfo { id: self.id, client: self.client, member, session, watches }
    }

    pub fn release(&self) -> Release {
        self.release
    }

    pub fn identity(&mut self) -> &mut Identity {
        &mut self.identity
    }

    pub fn watches(&self) -> &Watches {
        &self.watches
    }

    pub fn session(&self) -> Option<Session> {
        match self.state {
            State::Open(session) => Some(session),
            _ => None,
        }
    }

    pub fn belongs_to(&self, id: i64) -> bool {
        matches!(self.state, State::Opening { session, .. } | State::Open(session) if session.id == id)
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.state, State::Closed)
    }

    pub fn close(&mut self, cx: &mut Context) {
        if !self.is_closed() {
            self.state = State::Closed;
            self.pending.clear();
            cx.network.member_close(self.id);
        }
    }

    pub fn send(&self, bytes: Vec<u8>, at: Duration, cx: &mut Context) {
        cx.network.member_send(self.id, at.max(cx.now()), bytes);
    }

    /// The next whole frame. Nothing is read while the handshake is open.
    pub fn read(&mut self, cx: &mut Context) -> Option<Input> {
        while matches!(self.state, State::New | State::Open(_)) {
            if self.input.len() >= 4 {
                let prefix: [u8; 4] = std::array::from_fn(|index| self.input[index]);
                let (length, is_new) =
                    (u32::from_be_bytes(prefix) as usize, matches!(self.state, State::New));
                if is_new && prefix.iter().all(u8::is_ascii_lowercase) {
                    return Some(Input::FourLetterWord(prefix.map(char::from).iter().collect()));
                }
                if length > cx.settings.max_request {
                    if is_new && prefix.starts_with(&[0x16, 3]) {
                        cx.journal.refused("TLS");
                    }
                    self.close(cx);
                    break;
                }
                if self.input.len() >= 4 + length {
                    let frame = self.input.make_contiguous()[4..4 + length].to_vec();
                    self.input.drain(..4 + length);
                    return Some(Input::Frame(frame));
                }
            }
            match cx.network.member_receive(self.id) {
                Received::Bytes(bytes) if self.input.is_empty() => self.input = bytes.into(),
                Received::Bytes(bytes) => self.input.extend(bytes),
                Received::Nothing => break,
                Received::Closed => self.close(cx),
            }
        }
        None
    }

    pub fn start_handshake(&mut self, session: Session, has_read_only: bool) {
        self.state = State::Opening { session, has_read_only };
    }

    /// Answers the connect request. A session that is not `alive` is reported as expired.
    pub fn finish_handshake(&mut self, alive: bool, cx: &mut Context) {
        let State::Opening { session, has_read_only } = self.state else { return };
        let shown = if alive { session } else { Session { id: 0, timeout: Duration::ZERO } };
        let response = Writer::frame(|out| {
            out.int(0).int(shown.timeout.as_millis().try_into().unwrap_or(i32::MAX)).long(shown.id);
            out.buffer(Some(&password(shown.id))).raw(if has_read_only { &[0] } else { &[] });
        });
        self.send(response, cx.now(), cx);
        if alive {
            self.state = State::Open(session);
        } else {
            cx.journal.called_expired.insert(session.id);
            self.close(cx);
        }
    }

    pub fn reply(&mut self, header: Header, zxid: i64, answer: &Answer, at: Duration, cx: &mut Context) {
        if *answer == Err(Code::SessionMoved) || cx.loses_reply(self.client, header.opcode) {
            return self.close(cx);
        }
        let frame = Writer::frame(|out| {
            out.int(if header.opcode == PING { -2 } else { header.xid }).long(zxid);
            match answer {
                Ok(body) => out.int(0).raw(body),
                Err(code) => out.int(*code as i32),
            };
        });
        self.send(frame, at, cx);
        if header.opcode == CLOSE_SESSION {
            self.close(cx);
        }
    }

    fn send_event(&self, kind: ChangeKind, path: &str, zxid: i64, cx: &mut Context) {
        const CONNECTED: i32 = 3;
        let event_type = match kind {
            ChangeKind::Created => 1,
            ChangeKind::Deleted => 2,
            ChangeKind::DataSet => 3,
            ChangeKind::ChildrenChanged => 4,
            ChangeKind::AclSet => return,
        };
        let frame = Writer::frame(|out| {
            _ = out.int(-1).long(zxid).int(0).int(event_type).int(CONNECTED).string(path)
        });
        self.send(frame, cx.now(), cx);
    }

    /// An event that the connection may not read uses up its watch all the same.
    pub fn notify(&mut self, change: &Change, cx: &mut Context) {
        if self.watches.trigger(change.kind, &change.path)
            && (!self.release.events_need_read_permission()
                || self.identity.check(&change.node.acl, READ).is_ok())
        {
            let zxid = if self.release.events_carry_zxid() { change.zxid } else { -1 };
            self.send_event(change.kind, &change.path, zxid, cx);
        }
    }

    pub fn enqueue(&mut self, header: Header, request: Pending) {
        self.pending.push_back((header, request));
    }

    /// Answers the oldest request, which is a write that has now been applied.
    pub fn finish_write(&mut self, zxid: i64, answer: &Answer, at: Duration, cx: &mut Context) {
        if let Some((header, _)) = self.pending.pop_front() {
            self.reply(header, zxid, answer, at, cx);
        }
    }

    /// Lets the oldest request, which is a sync that the leader has answered, be answered in turn.
    pub fn finish_sync(&mut self) {
        if let Some((header, Pending::SyncAtLeader(path))) = self.pending.pop_front() {
            self.pending.push_front((header, Pending::Local(Local::Sync(path), self.identity.clone())));
        }
    }

    /// Answers the requests that wait for nothing. `spend` takes the children listed, and gives the time of the reply.
    pub fn answer_reads(&mut self, tree: &Tree, mut spend: impl FnMut(u32) -> Duration, cx: &mut Context) {
        while let Some(session) = self.session()
            && let Some((header, Pending::Local(request, identity))) =
                self.pending.pop_front_if(|(_, request)| matches!(request, Pending::Local(..)))
        {
            let (release, watches, mut effects) = (self.release, &mut self.watches, Effects::default());
            let reading = Reading { tree, release, session: session.id, identity: &identity, watches };
            let answer = reading.answer(&request, &mut effects);
            effects.missed.iter().for_each(|(kind, path)| self.send_event(*kind, path, -1, cx));
            self.reply(header, tree.zxid(), &answer, spend(effects.children_listed), cx);
        }
    }
}
