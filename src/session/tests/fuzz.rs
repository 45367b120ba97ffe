//! Plays a fuzzer's input as a script of calls, and of a server that may send anything.

use std::{collections::VecDeque, time::Duration};

use super::{
    actors::Actors,
    callers::{Callers, TIMEOUT},
    puppet,
    tape::Tape,
};
use crate::{
    Config,
    config::OnExpiry,
    messages::{GetData, SavedSession},
    session::{LoginStep, link::Step},
    wire::Reader,
};

const PATHS: [&str; 3] = ["/a", "/a/b", "/"];
const CHROOT: &str = "/app";

/// Checks that nothing panics or spins, that every call ends by its deadline, that the client recovers once the
/// server is healthy, and that callers see the same however the server's bytes are split into reads.
pub fn fuzz_replies(input: &[u8]) {
    let mut tape = Tape(input);
    let piece = usize::from(tape.byte()) + 1;
    assert_eq!(play(tape.0, usize::MAX), play(tape.0, piece), "in reads of {piece} bytes");
}

fn play(script: &[u8], piece: usize) -> Vec<Result<String, String>> {
    let tape = &mut Tape(script);
    let mut play = Play::new(tape.byte(), piece);
    while !tape.0.is_empty() {
        play.step(tape);
    }
    play.finish()
}

struct Play {
    actors: Actors,
    callers: Callers,
    /// The most bytes in one read.
    piece: usize,
    /// The link that the next two belong to.
    link: u64,
    requests: VecDeque<Vec<u8>>,
    greeted: bool,
    closed: bool,
}

impl Play {
    fn new(settings: u8, piece: usize) -> Self {
        let [chroot, tight, read_only, logs_in, resumes, stops, unmerged, few] =
            std::array::from_fn(|bit| settings >> bit & 1 == 1);
        let mut config = Config { session_timeout: Duration::from_secs(6), ..Config::default() };
        config.servers.chroot = chroot.then(|| CHROOT.into());
        (config.allow_read_only, config.merge_reads) = (read_only, !unmerged);
        if stops {
            config.on_expiry = OnExpiry::Stop;
        }
        if tight {
            config.limits.reply_size = 150;
        }
        if few {
            (config.limits.calls_in_flight, config.limits.watch_buffer) = (2, 1);
        }
        let saved = resumes.then(|| SavedSession::new(9, [7; 16], config.session_timeout, 6));
        let actors = Actors::new(config, logs_in, saved.as_ref());
        let (callers, requests) = Default::default();
        Self { actors, callers, piece, link: 0, requests, greeted: false, closed: false }
    }

    fn step(&mut self, tape: &mut Tape<'_>) {
        let step = tape.byte() % 16;
        if step < 3 {
            return self.callers.call(&mut self.actors, tape.byte(), PATHS[usize::from(step)]);
        }
        self.listen();
        match step {
            3 | 4 => self.serve_all(),
            5 => _ = self.answer(None, &mut Tape::default(), |_, _| {}),
            6 => _ = self.answer(None, tape, |_, _| {}),
            7 => _ = self.answer(Some(tape.bytes()), tape, |_, _| {}),
            8 | 9 => _ = self.answer(None, tape, damage),
            10 => {
                let path =
                    [tape.pick(&["", CHROOT]), tape.pick(&["/a", "/a/b", "/", "", "/zookeeper/config"])];
                self.send(&puppet::notification(&[path.concat().as_bytes(), tape.bytes()].concat(), tape));
            }
            11 => self.send(tape.bytes()),
            12 => self.pass(Duration::from_millis(50) * tape.byte().into()),
            13 => self.actors.end_stream(),
            14 => drop(self.callers.watches.pop()),
            _ if tape.byte() == 0xff => {
                self.actors.close();
                self.closed = true;
            }
            _ if self.awaits_login() => {
                self.actors.session.handle_login(Ok(LoginStep::Token(Vec::new())), self.actors.now);
            }
            _ => {}
        }
        self.actors.drive();
        self.actors.run();
        self.callers.collect(self.actors.now);
    }

    fn awaits_login(&self) -> bool {
        self.actors.session.link.as_ref().is_some_and(|link| link.is_at(Step::Login) && link.is_idle())
    }

    /// Lets the client connect, and takes its requests.
    fn listen(&mut self) {
        let actors = &mut self.actors;
        loop {
            actors.drive();
            actors.run();
            actors.connect(2);
            if self.link != actors.links {
                (self.requests, self.greeted) = Default::default();
                self.link = actors.links;
                continue;
            }
            let output = actors.take_output(usize::MAX);
            let mut frames = Reader::new(&output);
            self.requests.extend(std::iter::from_fn(|| frames.buffer().ok()?.map(<[u8]>::to_vec)));
            if output.is_empty() && self.link == actors.links {
                return;
            }
        }
    }

    /// Answers the oldest request, if there is one.
    fn answer(
        &mut self,
        body: Option<&[u8]>,
        tape: &mut Tape<'_>,
        edit: fn(&mut Vec<u8>, &mut Tape<'_>),
    ) -> bool {
        let Some(request) = self.requests.pop_front() else { return false };
        let frame = match std::mem::replace(&mut self.greeted, true) {
            true => puppet::reply(&request, body, tape),
            false => puppet::handshake(&request, tape),
        };
        let mut frame = frame.expect("the client sent a malformed frame");
        edit(&mut frame, tape);
        self.send(&frame);
        true
    }

    fn send(&mut self, bytes: &[u8]) {
        bytes.chunks(self.piece).for_each(|piece| self.actors.give_input(piece));
    }

    fn serve_all(&mut self) {
        for _ in 0..10_000 {
            self.listen();
            if self.awaits_login() {
                self.actors.session.handle_login(
                    Ok(LoginStep::Done { sasl: true, credentials: Vec::new() }),
                    self.actors.now,
                );
            } else if !self.answer(None, &mut Tape::default(), |_, _| {}) {
                return;
            }
        }
        panic!("the client spins");
    }

    fn pass(&mut self, time: Duration) {
        let end = self.actors.now + time;
        let has_ended = (0..100_000).any(|_| {
            self.actors.run();
            !self.actors.pass_towards(end)
        });
        assert!(has_ended, "a deadline stays in the past");
        self.actors.run();
        self.callers.collect(self.actors.now);
    }

    fn finish(mut self) -> Vec<Result<String, String>> {
        self.serve_all();
        self.actors.end_stream();
        self.pass(TIMEOUT + Duration::from_millis(2));
        self.serve_all();
        let mut answer = self.actors.call(GetData::new("/a"));
        self.serve_all();
        let answer = answer.try_recv().expect("a healthy server's reply did not end the call");
        assert!(answer.is_ok() || self.closed || self.actors.status.borrow().is_final, "{answer:?}");

        let mut closed = self.actors.close();
        self.serve_all();
        assert!(closed.try_recv().is_ok(), "the client does not close");
        self.callers.collect(self.actors.now);
        self.callers.seen
    }
}

/// Overwrites some bytes, or cuts the frame short with or without a length to match.
fn damage(frame: &mut Vec<u8>, tape: &mut Tape<'_>) {
    let at = usize::from(u16::from_le_bytes([tape.byte(), tape.byte() % 4])) % frame.len();
    match tape.byte() % 4 {
        0 => frame.truncate(at),
        1 => {
            frame.truncate(at.max(4));
            let length = frame.len() as u32 - 4;
            frame[..4].copy_from_slice(&length.to_be_bytes());
        }
        _ => frame[at..].iter_mut().zip(tape.bytes()).for_each(|(byte, other)| *byte = *other),
    }
}

#[test]
fn a_healthy_puppet_satisfies_every_kind_of_call() {
    for kind in 0..super::callers::KINDS {
        for settings in [0, 0b1_1001] {
            let seen = play(&[settings, 3, 0, kind], 1);
            assert!(!seen.is_empty() && seen.iter().all(Result::is_ok), "kind {kind}: {seen:?}");
        }
    }
}

#[test]
fn random_scripts_pass_the_checks_of_the_fuzzer() {
    for seed in 0..1000 {
        let mut script = [0; 300];
        let mut random = fastrand::Rng::with_seed(seed);
        script.fill_with(|| if random.bool() { random.u8(..16) } else { random.u8(..) });
        assert!(std::panic::catch_unwind(|| fuzz_replies(&script)).is_ok(), "seed {seed}");
    }
}
