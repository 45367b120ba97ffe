//! One proxied connection. Each direction has a thread that reads into a queue and one that writes
//! from it, so that bytes can wait without holding up the ones behind them.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::bandwidth::Bandwidth;
use super::frame::{Framer, Piece};
use super::hooks::Hooks;
use super::{Direction, Frame, Verdict};
use crate::wait::lock;

/// Past this the proxy stops reading, as a network with full buffers would.
const MOST_QUEUED_BYTES: usize = 64 << 20;
const BOTH: [Direction; 2] = [Direction::ToServer, Direction::ToClient];

/// The settings that all links of a proxy share.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Faults {
    pub(super) stalled: [bool; 2],
    pub(super) delay: Duration,
    /// 0 leaves writes whole.
    pub(super) chunk_size: usize,
    /// How often held frames have been released.
    pub(super) releases: u64,
}

pub(super) struct Link {
    number: usize,
    client: TcpStream,
    server: TcpStream,
    bandwidth: Arc<Bandwidth>,
    hooks: Arc<Hooks>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    faults: Faults,
    lanes: [Lane; 2],
    /// Oldest first: requests that share a reserved xid can be in flight together, also with different opcodes.
    opcodes_by_xid: HashMap<i32, VecDeque<i32>>,
    is_cut: bool,
}

#[derive(Default)]
struct Lane {
    queue: VecDeque<Parcel>,
    queued_bytes: usize,
    /// The last parcel is queued, and further input is thrown away.
    is_ending: bool,
    has_ended: bool,
}

struct Parcel {
    bytes: Vec<u8>,
    due: Instant,
    /// It waits until [`Faults::releases`] has reached this.
    needs_releases: u64,
    is_last: bool,
}

impl Link {
    pub(super) fn start(
        number: usize,
        client: TcpStream,
        server: TcpStream,
        faults: Faults,
        bandwidth: Arc<Bandwidth>,
        hooks: Arc<Hooks>,
    ) -> io::Result<Arc<Self>> {
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let state = Mutex::new(State { faults, ..State::default() });
        let link =
            Arc::new(Self { number, client, server, bandwidth, hooks, state, changed: Condvar::new() });
        for direction in BOTH {
            for work in [Self::read, Self::write] {
                let worker = link.clone();
                let run = move || {
                    // A hook that fails an assertion must not leave the test hanging.
                    if catch_unwind(AssertUnwindSafe(|| work(&worker, direction))).is_err() {
                        worker.cut();
                    }
                };
                thread::Builder::new().name("testkit-proxy".into()).spawn(run).inspect_err(|_| link.cut())?;
            }
        }
        Ok(link)
    }

    pub(super) fn set_faults(&self, faults: Faults) {
        self.change(|state| state.faults = faults);
    }

    pub(super) fn is_open(&self) -> bool {
        let state = lock(&self.state);
        !state.is_cut && !state.lanes.iter().all(|lane| lane.has_ended)
    }

    pub(super) fn cut(&self) {
        self.change(|state| state.is_cut = true);
        for socket in [&self.client, &self.server] {
            // Fails only if the peer has closed it first.
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    fn read(&self, direction: Direction) {
        let (mut source, _) = self.ends(direction);
        let (mut framer, mut buffer) = (Framer::default(), vec![0; 64 << 10]);
        loop {
            let count = match source.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                outcome => outcome.unwrap_or(0),
            };
            let mut waiting = count;
            while waiting > 0 && !lock(&self.state).is_cut {
                waiting -= self.bandwidth.take_turn(direction, waiting);
            }
            let has_room = |state: &State| {
                !state.faults.stalled[direction as usize]
                    && state.lanes[direction as usize].queued_bytes < MOST_QUEUED_BYTES
            };
            if self.wait_until(has_room).is_none() {
                return;
            }
            if count == 0 {
                return self.change(|state| state.enqueue(direction, framer.finish(), 0, true));
            }
            self.forward(direction, framer.push(&buffer[..count]));
        }
    }

    /// Frames that came in one read leave in one write, unless a verdict parts them.
    fn forward(&self, direction: Direction, pieces: Vec<Piece>) {
        let mut passed = Vec::new();
        for piece in pieces {
            let mut frame = match piece {
                Piece::Frame { is_first, bytes } => Frame::new(self.number, direction, is_first, bytes),
                Piece::Opaque(bytes) => {
                    passed.extend(bytes);
                    continue;
                }
            };
            // Read before the hook runs, since a test may release a frame as soon as the hook has seen it.
            let Some(releases) = lock(&self.state).admit(&mut frame) else { return };
            match self.hooks.judge(&frame) {
                Verdict::Pass => put_frame(&mut passed, &frame.bytes),
                Verdict::Drop => {
                    if let (Some(xid), Some(_)) = (frame.xid, frame.opcode) {
                        lock(&self.state).settle(xid, VecDeque::pop_back);
                    }
                }
                Verdict::Replace(bytes) => put_frame(&mut passed, &bytes),
                Verdict::Hold => self.change(|state| {
                    state.enqueue(direction, std::mem::take(&mut passed), 0, false);
                    put_frame(&mut passed, &frame.bytes);
                    state.enqueue(direction, std::mem::take(&mut passed), releases + 1, false);
                }),
                cut @ (Verdict::CutBefore | Verdict::CutAfter) => {
                    if cut == Verdict::CutAfter {
                        put_frame(&mut passed, &frame.bytes);
                    }
                    return self.change(|state| {
                        state.enqueue(direction, passed, 0, true);
                        BOTH.into_iter().for_each(|direction| state.enqueue(direction, Vec::new(), 0, true));
                    });
                }
            }
        }
        self.change(|state| state.enqueue(direction, passed, 0, false));
    }

    fn write(&self, direction: Direction) {
        let (_, mut sink) = self.ends(direction);
        while let Some((parcel, chunk_size)) = self.next_parcel(direction) {
            // A peer that is gone is noticed by the thread that reads from it, under that direction's faults.
            let _ = match chunk_size {
                0 => sink.write_all(&parcel.bytes),
                size => parcel.bytes.chunks(size).try_for_each(|chunk| {
                    // Gives the peer a chance to read each chunk on its own.
                    thread::yield_now();
                    sink.write_all(chunk)
                }),
            };
            if parcel.is_last {
                self.change(|state| state.lanes[direction as usize].has_ended = true);
                // Only this half: closing both could reset the connection and destroy what was just sent.
                let _ = sink.shutdown(Shutdown::Write);
                return;
            }
        }
    }

    fn next_parcel(&self, direction: Direction) -> Option<(Parcel, usize)> {
        let index = direction as usize;
        loop {
            let mut state = self.wait_until(|state| {
                let is_released = |parcel: &Parcel| parcel.needs_releases <= state.faults.releases;
                !state.faults.stalled[index] && state.lanes[index].queue.front().is_some_and(is_released)
            })?;
            let lane = &mut state.lanes[index];
            let remaining = lane.queue.front()?.due.saturating_duration_since(Instant::now());
            if remaining.is_zero() {
                let parcel = lane.queue.pop_front()?;
                if lane.queued_bytes >= MOST_QUEUED_BYTES {
                    self.changed.notify_all();
                }
                lane.queued_bytes -= parcel.bytes.len();
                return Some((parcel, state.faults.chunk_size));
            }
            drop(self.changed.wait_timeout(state, remaining));
        }
    }

    /// The source and the sink of a direction.
    fn ends(&self, direction: Direction) -> (&TcpStream, &TcpStream) {
        match direction {
            Direction::ToServer => (&self.client, &self.server),
            Direction::ToClient => (&self.server, &self.client),
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    /// `None` once the link is cut.
    fn wait_until(&self, condition: impl Fn(&State) -> bool) -> Option<MutexGuard<'_, State>> {
        let state = self.changed.wait_while(lock(&self.state), |state| !state.is_cut && !condition(state));
        Some(state.unwrap_or_else(PoisonError::into_inner)).filter(|state| !state.is_cut)
    }
}

impl State {
    /// Pairs replies with requests. Gives the number of releases so far, or `None` if the frame comes too late.
    fn admit(&mut self, frame: &mut Frame) -> Option<u64> {
        match (frame.xid, frame.opcode) {
            (Some(xid), Some(opcode)) => self.opcodes_by_xid.entry(xid).or_default().push_back(opcode),
            (Some(xid), None) => frame.reply_to = self.settle(xid, VecDeque::pop_front),
            (None, _) => {}
        }
        (!self.is_cut && !self.lanes[frame.direction as usize].is_ending).then_some(self.faults.releases)
    }

    /// Takes one of the requests that await a reply with this xid.
    fn settle(&mut self, xid: i32, take: fn(&mut VecDeque<i32>) -> Option<i32>) -> Option<i32> {
        let opcodes = self.opcodes_by_xid.get_mut(&xid)?;
        let opcode = take(opcodes);
        if opcodes.is_empty() {
            self.opcodes_by_xid.remove(&xid);
        }
        opcode
    }

    fn enqueue(&mut self, direction: Direction, bytes: Vec<u8>, needs_releases: u64, is_last: bool) {
        let lane = &mut self.lanes[direction as usize];
        if !lane.is_ending && (is_last || !bytes.is_empty()) {
            lane.is_ending = is_last;
            lane.queued_bytes += bytes.len();
            lane.queue.push_back(Parcel {
                bytes,
                due: Instant::now() + self.faults.delay,
                needs_releases,
                is_last,
            });
        }
    }
}

fn put_frame(output: &mut Vec<u8>, bytes: &[u8]) {
    output.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    output.extend_from_slice(bytes);
}
