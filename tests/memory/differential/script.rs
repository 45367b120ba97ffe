//! Plays a script of steps to one server, and writes down all that it says.

use std::time::{Duration, Instant};

use actix_zookeeper_testkit::opcode::*;

use super::{
    calls::{Call, Decoder, Encoder, Path},
    servers::Subject,
};
use crate::common::PATIENCE;

pub const CLIENTS: usize = 3;
/// Longer than any case takes, so that a session expires only when the script says so.
const LONG_TIMEOUT: i32 = 600_000;

#[derive(Clone, Debug)]
pub enum Step {
    /// Sends these without waiting in between.
    Calls(Vec<Call>),
    Reconnect,
    ResumeWithWrongPassword,
    ConnectFromTheFuture,
    Close,
    Expire,
    /// Makes a write, and waits until the server has deleted this container or TTL node.
    Reap(Call, Path),
}

struct Client<L> {
    link: L,
    session: i64,
    password: Vec<u8>,
}

pub struct Player<'a, S: Subject> {
    server: S,
    root: &'a str,
    first_zxid: Option<i64>,
    last_zxid: i64,
    sessions: Vec<i64>,
    lines: Vec<String>,
}

impl<'a, S: Subject> Player<'a, S> {
    /// What the server says at each step. Each step names the client that takes it.
    pub fn play(server: S, root: &'a str, script: &[(usize, Step)]) -> Vec<Vec<String>> {
        let mut player =
            Self { server, root, first_zxid: None, last_zxid: 0, sessions: Vec::new(), lines: Vec::new() };
        let mut clients = [(); CLIENTS].map(|()| player.open());
        player.exchange(&mut clients[0], &[Call::Bare(PING)]);
        // A busy server's reaper may delete a node twice, and the second attempt uses up a zxid.
        let reaps = script.iter().any(|(_, step)| matches!(step, Step::Reap(..)));
        player.first_zxid = (!reaps).then_some(player.last_zxid);
        let mut transcript = Vec::new();
        for (who, step) in script {
            player.lines.clear();
            player.take(&mut clients[*who], step);
            // A ping's reply follows the events that the step has caused.
            for (index, client) in clients.iter_mut().enumerate() {
                player.lines.push(format!("client {index}:"));
                let start = player.lines.len();
                player.exchange(client, &[Call::Bare(PING)]);
                // The real server deletes several nodes in the order of a hash table.
                if matches!(step, Step::Close | Step::Expire) {
                    player.lines[start..].sort();
                }
            }
            transcript.push(player.lines.clone());
        }
        clients.iter_mut().for_each(|client| _ = player.exchange(client, &[Call::Bare(CLOSE_SESSION)]));
        transcript
    }

    fn frame(&self, body: impl FnOnce(&mut Encoder<'_>)) -> Vec<u8> {
        let mut out = Encoder { root: self.root, last_zxid: self.last_zxid, bytes: Vec::new() };
        body(&mut out);
        [&(out.bytes.len() as i32).to_be_bytes()[..], &out.bytes].concat()
    }

    fn request_session(&mut self, zxid: i64, timeout: i32, session: i64, password: &[u8]) -> S::Link {
        let mut link = self.server.connect();
        let request = self
            .frame(|out| _ = out.int(0).long(zxid).int(timeout).long(session).buffer(password).flag(false));
        self.server.send(&mut link, &request);
        link
    }

    fn handshake(&mut self, zxid: i64, session: i64, password: &[u8]) -> Option<Client<S::Link>> {
        let mut link = self.request_session(zxid, LONG_TIMEOUT + 1, session, password);
        let Some(response) = self.server.read_frame(&mut link) else {
            self.lines.push("the handshake is not answered".into());
            return None;
        };
        let mut input = Decoder { bytes: &response, first_zxid: None, sessions: &[] };
        let (version, timeout, granted, password) = (input.int(), input.int(), input.long(), input.buffer()?);
        let facts = (granted == 0, granted == session, password.len(), password == [0; 16], input.bytes);
        self.lines.push(format!("handshake {version} {timeout} {facts:?}"));
        if timeout == 0 {
            assert_eq!(self.server.read_frame(&mut link), None);
        }
        (timeout > 0).then_some(Client { link, session: granted, password })
    }

    fn open(&mut self) -> Client<S::Link> {
        let client = self.handshake(0, 0, &[0; 16]).expect("no session was opened");
        self.sessions.push(client.session);
        client
    }

    /// Resumes the session, or opens a new one if it has ended.
    fn reconnect(&mut self, client: &mut Client<S::Link>) {
        let resumed = self.handshake(self.last_zxid, client.session, &client.password);
        let mut old = std::mem::replace(client, resumed.unwrap_or_else(|| self.open()));
        assert_eq!(self.server.read_frame(&mut old.link), None, "the session's old link is still open");
    }

    /// Says whether the server keeps the link after these calls.
    fn exchange(&mut self, client: &mut Client<S::Link>, calls: &[Call]) -> bool {
        let frame =
            |(call, xid): (&Call, i32)| self.frame(|out| _ = out.int(xid).int(call.opcode()).call(call));
        let requests = Vec::from_iter(calls.iter().zip(1..).flat_map(frame));
        self.server.send(&mut client.link, &requests);
        let (mut answered, mut keeps_link) = (0, true);
        while let Some(call) = calls.get(answered) {
            let Some(frame) = self.server.read_frame(&mut client.link) else {
                self.lines.push("closed".into());
                return false;
            };
            let decoder = || Decoder { bytes: &frame, first_zxid: self.first_zxid, sessions: &self.sessions };
            let mut header = decoder();
            let (xid, zxid, error) = (header.int(), header.long(), header.int());
            self.lines.push(decoder().frame(call.opcode()));
            if xid != -1 {
                answered += 1;
                self.last_zxid = self.last_zxid.max(zxid);
                keeps_link &= !matches!((zxid, error), (-1, -6) | (_, -115));
            }
        }
        keeps_link
    }

    fn wait_until(&mut self, mut condition: impl FnMut(&mut Self) -> bool) {
        let started = Instant::now();
        while !condition(self) {
            assert!(started.elapsed() < PATIENCE, "the server has not acted by itself");
            self.server.pass(Duration::from_millis(20));
        }
    }

    /// The server's last zxid, learnt without a session.
    fn status_zxid(&mut self) -> i64 {
        let mut link = self.server.connect();
        self.server.send(&mut link, b"srvr");
        let bytes = std::iter::from_fn(|| self.server.read(&mut link, 1)).flatten();
        let status = String::from_utf8(bytes.collect()).unwrap();
        i64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("Zxid: 0x")).unwrap(), 16)
            .unwrap()
    }

    fn take(&mut self, client: &mut Client<S::Link>, step: &Step) {
        match step {
            Step::Calls(calls) if self.exchange(client, calls) => return,
            Step::Calls(_) => assert_eq!(self.server.read_frame(&mut client.link), None),
            Step::Reconnect => {}
            Step::ResumeWithWrongPassword => _ = self.handshake(0, client.session, &[7; 16]),
            Step::ConnectFromTheFuture => return drop(self.handshake(self.last_zxid + 1, 0, &[0; 16])),
            Step::Close => {
                self.exchange(client, &[Call::Bare(CLOSE_SESSION)]);
                self.lines.sort();
                assert_eq!(self.server.read_frame(&mut client.link), None);
            }
            // Resuming with the shortest timeout, and then saying nothing, is the quickest way to a true expiry.
            Step::Expire => {
                let mut link = self.request_session(0, 1, client.session, &client.password);
                self.wait_until(|player| player.status_zxid() > player.last_zxid);
                while self.server.read_frame(&mut link).is_some() {}
            }
            Step::Reap(write, path) => {
                self.exchange(client, std::slice::from_ref(write));
                return self.wait_until(|player| {
                    player.exchange(client, &[Call::Read(EXISTS, path, false)]);
                    player.lines.pop().is_some_and(|reply| reply.ends_with("error -101"))
                });
            }
        }
        self.reconnect(client);
    }
}
