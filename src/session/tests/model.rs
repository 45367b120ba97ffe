//! A model of an ensemble: flat nodes that always exist, sessions, and the watches of one connection.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use crate::wire::{self, Malformed, MultiHeader, Reader, Writer, opcode, xid};

const NO_NODE: i32 = -101;
const UNIMPLEMENTED: i32 = -6;

pub const PATHS: [&str; 4] = ["/a", "/b", "/c", "/d"];

/// A write that was applied.
#[derive(Clone, Debug)]
pub struct Change {
    pub zxid: i64,
    pub path: String,
    pub data: Vec<u8>,
}

#[derive(Default)]
pub struct Peer {
    /// It is a 3.4 server.
    pub old: bool,
    pub closed: bool,
    pub input: Vec<u8>,
    pub output: Vec<u8>,
    pub session: Option<i64>,
    pub one_shot: BTreeSet<String>,
    pub persistent: BTreeSet<String>,
}

#[derive(Default)]
pub struct Model {
    pub changes: Vec<Change>,
    /// When each session was last heard, and its timeout.
    pub sessions: BTreeMap<i64, (Instant, Duration)>,
    pub sessions_opened: i64,
    pub longest_timeout: Option<Duration>,
    pub peer: Option<Peer>,
    /// The xid, opcode and size of each request.
    pub requests: Vec<(i32, i32, usize)>,
}

impl Model {
    pub fn zxid(&self) -> i64 {
        self.changes.len() as i64
    }

    fn latest(&self, path: &str) -> Option<&Change> {
        self.changes.iter().rfind(|change| change.path == path)
    }

    pub fn set(&mut self, path: &str, data: &[u8]) {
        let zxid = self.zxid() + 1;
        self.changes.push(Change { zxid, path: path.into(), data: data.into() });
        if let Some(peer) = self.peer.as_mut().filter(|peer| !peer.closed)
            && (peer.one_shot.remove(path) | peer.persistent.contains(path))
        {
            notify(peer, path, zxid);
        }
    }

    pub fn expire(&mut self, doomed: impl Fn(Instant, Duration) -> bool) {
        self.sessions.retain(|_, (heard, timeout)| !doomed(*heard, *timeout));
        if let Some(peer) = &mut self.peer {
            peer.closed |= peer.session.is_some_and(|id| !self.sessions.contains_key(&id));
        }
    }

    /// Serves one frame, if a whole one has come.
    pub fn serve(&mut self, now: Instant) -> bool {
        let Some(peer) = self.peer.as_mut().filter(|peer| !peer.closed) else { return false };
        let Ok(Some(frame)) = Reader::new(&peer.input).buffer().map(|frame| frame.map(<[u8]>::to_vec)) else {
            return false;
        };
        peer.input.drain(..4 + frame.len());
        let served = match peer.session {
            None => self.handshake(&mut Reader::new(&frame), now),
            Some(id) => {
                self.sessions.entry(id).and_modify(|session| session.0 = now);
                self.request(&frame)
            }
        };
        served.expect("the client sent a malformed frame");
        true
    }

    fn peer(&mut self) -> &mut Peer {
        self.peer.as_mut().unwrap()
    }

    fn handshake(&mut self, request: &mut Reader<'_>, now: Instant) -> Result<(), Malformed> {
        let (_, seen, asked, mut id) = (request.int()?, request.long()?, request.int()?, request.long()?);
        if seen > self.zxid() {
            self.peer().closed = true;
            return Ok(());
        }
        let timeout = Duration::from_millis(asked as u64).min(self.longest_timeout.unwrap_or(Duration::MAX));
        let known = id == 0 || self.sessions.contains_key(&id);
        if id == 0 {
            self.sessions_opened += 1;
            id = self.sessions_opened;
        }
        if known {
            self.sessions.insert(id, (now, timeout));
        }
        let peer = self.peer();
        (peer.session, peer.closed) = (Some(id), !known);
        wire::frame(&mut peer.output, |output| {
            let mut out = Writer::new(output);
            out.int(0);
            out.int(if known { timeout.as_millis() as i32 } else { 0 });
            out.long(id);
            out.buffer(Some(&[7; 16]));
        });
        Ok(())
    }

    fn request(&mut self, frame: &[u8]) -> Result<(), Malformed> {
        let request = &mut Reader::new(frame);
        let (xid, operation) = (request.int()?, request.int()?);
        self.requests.push((xid, operation, frame.len()));
        let mut body = Vec::new();
        let code = self.execute(operation, request, &mut Writer::new(&mut body))?;
        let zxid = if code == UNIMPLEMENTED { -1 } else { self.zxid() };
        reply(&mut self.peer().output, xid, zxid, code, &body);
        Ok(())
    }

    fn execute(
        &mut self,
        operation: i32,
        request: &mut Reader<'_>,
        out: &mut Writer<'_>,
    ) -> Result<i32, Malformed> {
        use opcode::*;
        match operation {
            MULTI_READ | CHECK_WATCHES | REMOVE_WATCHES | ADD_WATCH | SET_WATCHES2 if self.peer().old => {
                self.peer().closed = true;
                return Ok(UNIMPLEMENTED);
            }
            PING | SYNC | CHECK_WATCHES => {}
            GET_DATA => {
                let (path, watch) = (request.str()?, request.bool()?);
                if path == "/missing" {
                    return Ok(NO_NODE);
                }
                if watch {
                    // As up to 3.8: the last mode set wins.
                    self.peer().persistent.remove(path);
                    self.peer().one_shot.insert(path.into());
                }
                out.buffer(Some(self.latest(path).map_or(path.as_bytes(), |change| &change.data)));
                self.stat(path, out);
            }
            SET_DATA => {
                let path = request.str()?;
                self.set(path, request.buffer()?.unwrap_or_default());
                self.stat(path, out);
            }
            MULTI_READ => {
                while let Ok(MultiHeader { opcode: operation, .. }) = MultiHeader::decode(request) {
                    let mut result = Vec::new();
                    let code = self.execute(operation, request, &mut Writer::new(&mut result))?;
                    out.int(if code == 0 { operation } else { ERROR });
                    out.bool(false);
                    out.int(code);
                    if code == 0 { out.raw(&result) } else { out.int(code) }
                }
                MultiHeader::encode(None, out);
            }
            ADD_WATCH => drop(self.peer().persistent.insert(request.string()?)),
            REMOVE_WATCHES => {
                let path = request.str()?;
                if request.int()? != watcher_type::CHILDREN {
                    self.peer().one_shot.remove(path);
                    self.peer().persistent.remove(path);
                }
            }
            SET_WATCHES | SET_WATCHES2 => {
                let seen = request.long()?;
                for path in request.vec(Reader::string)? {
                    if self.latest(&path).is_some_and(|change| change.zxid > seen) {
                        notify(self.peer(), &path, -1);
                    } else {
                        self.peer().persistent.remove(&path);
                        self.peer().one_shot.insert(path);
                    }
                }
                if operation == SET_WATCHES2 {
                    let lists = [(); 3].map(|()| request.vec(Reader::string).unwrap());
                    self.peer().persistent.extend(lists[2].iter().cloned());
                }
            }
            CLOSE_SESSION => {
                let id = self.peer().session;
                self.sessions.retain(|session, _| Some(*session) != id);
                self.peer().closed = true;
            }
            _ => panic!("the model has no opcode {operation}"),
        }
        Ok(0)
    }

    /// Only `mzxid` is true. `czxid` numbers the requests in the order in which they were served.
    fn stat(&mut self, path: &str, out: &mut Writer<'_>) {
        out.long(self.requests.len() as i64);
        out.long(self.latest(path).map_or(0, |change| change.zxid));
        out.raw(&[0; 52]);
    }
}

pub fn reply(output: &mut Vec<u8>, xid: i32, zxid: i64, code: i32, body: &[u8]) {
    wire::frame(output, |output| {
        let mut out = Writer::new(output);
        out.int(xid);
        out.long(zxid);
        out.int(code);
        out.raw(body);
    });
}

fn notify(peer: &mut Peer, path: &str, zxid: i64) {
    let mut body = Vec::new();
    let mut out = Writer::new(&mut body);
    out.int(3);
    out.int(3);
    out.str(path);
    reply(&mut peer.output, xid::NOTIFICATION, zxid, 0, &body);
}
