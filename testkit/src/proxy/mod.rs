mod bandwidth;
mod frame;
mod hooks;
mod link;
mod listener;

use std::fmt;
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bandwidth::Bandwidth;
pub(crate) use frame::int_at;
pub use frame::{Direction, Frame, Verdict};
use hooks::Hooks;
pub use hooks::{Recording, Trap};
use link::{Faults, Link};
pub(crate) use listener::Listener;

use crate::wait::lock;
use crate::{Port, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A loopback proxy in front of a server, which breaks the network on demand.
///
/// Faults apply to present and future links until they are taken back. They work on TLS too, but
/// only plaintext has [`Frame`]s to record and intercept. While the target is down, the proxy accepts
/// a connection and closes it. Dropping the proxy cuts every link.
///
/// ```
/// use actix_zookeeper_testkit::{Proxy, Server, Verdict, opcode};
///
/// let proxy = Proxy::start(Server::shared().address())?;
/// // The server applies the next create, and the client never hears of it.
/// let trap = proxy.once(|frame| frame.reply_to.is_some_and(opcode::is_create), Verdict::CutBefore);
/// // It springs once a client of `proxy.connect_string()` creates a node.
/// assert!(!trap.has_sprung());
/// # Ok::<(), actix_zookeeper_testkit::Error>(())
/// ```
pub struct Proxy {
    listener: Mutex<Option<Listener>>,
    state: Arc<Mutex<State>>,
    hooks: Arc<Hooks>,
    port: Port,
}

struct State {
    target: SocketAddr,
    faults: Faults,
    bandwidth: Arc<Bandwidth>,
    links: Vec<Weak<Link>>,
    accepted: usize,
}

impl Proxy {
    /// Starts forwarding to `target`, with no faults.
    pub fn start(target: SocketAddr) -> Result<Self> {
        let state = State {
            target,
            faults: Faults::default(),
            bandwidth: Arc::default(),
            links: Vec::new(),
            accepted: 0,
        };
        let proxy = Self {
            listener: Mutex::new(None),
            state: Arc::new(Mutex::new(state)),
            hooks: Arc::default(),
            port: Port::reserve()?,
        };
        proxy.accept()?;
        Ok(proxy)
    }

    /// Where clients are to connect.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// [`address`](Self::address) as clients take it.
    pub fn connect_string(&self) -> String {
        self.address().to_string()
    }

    /// Sends new connections to another server. Present links stay as they are.
    pub fn set_target(&self, target: SocketAddr) {
        lock(&self.state).target = target;
    }

    /// How many connections it has accepted so far.
    pub fn accepted_connections(&self) -> usize {
        lock(&self.state).accepted
    }

    /// How many links are neither cut nor closed by both ends.
    pub fn open_connections(&self) -> usize {
        lock(&self.state).links().filter(|link| link.is_open()).count()
    }

    /// Closes every link now, and loses whatever was stalled, delayed or held in it.
    pub fn cut(&self) {
        lock(&self.state).links().for_each(|link| link.cut());
    }

    /// Closes the port, so that new connections are refused. Present links stay.
    pub fn refuse(&self) {
        *lock(&self.listener) = None;
    }

    /// Opens the port again after [`refuse`](Self::refuse).
    pub fn accept(&self) -> Result<()> {
        let mut listener = lock(&self.listener);
        if listener.is_none() {
            let (state, hooks) = (self.state.clone(), self.hooks.clone());
            *listener = Some(Listener::start(self.address(), move |client| serve(client, &state, &hooks))?);
        }
        Ok(())
    }

    /// Lets nothing through in one direction, not even a close. No byte is lost.
    pub fn stall(&self, direction: Direction) {
        self.change_faults(|faults| faults.stalled[direction as usize] = true);
    }

    /// Ends the [`stall`](Self::stall) of one direction.
    pub fn resume(&self, direction: Direction) {
        self.change_faults(|faults| faults.stalled[direction as usize] = false);
    }

    /// Stalls both directions: the network goes silent.
    pub fn stall_both(&self) {
        self.change_faults(|faults| faults.stalled = [true; 2]);
    }

    /// Resumes both directions.
    pub fn resume_both(&self) {
        self.change_faults(|faults| faults.stalled = [false; 2]);
    }

    /// Adds this latency to each direction, so twice as much to a round trip. Zero turns it off.
    ///
    /// Bytes wait side by side, up to 64 MiB of them in a direction, so throughput stays as it is.
    pub fn delay(&self, one_way: Duration) {
        self.change_faults(|faults| faults.delay = one_way);
    }

    /// Lets this many bytes a second through in each direction, for all links together. Zero turns it off.
    ///
    /// The proxy reads no faster than that, so a sender has to hold on to what the socket's buffers cannot
    /// take, as it would behind a slow network. One gigabit a second is 125,000,000.
    pub fn limit_bandwidth(&self, bytes_per_second: u64) {
        lock(&self.state).bandwidth.set(bytes_per_second);
    }

    /// Forwards in writes of at most this many bytes. Zero turns it off.
    pub fn split(&self, chunk_size: usize) {
        self.change_faults(|faults| faults.chunk_size = chunk_size);
    }

    /// Asks `hook` what to do with each frame from now on, in place of any earlier hook.
    ///
    /// It runs on the proxy's threads, for one frame at a time. If it panics, that link is cut.
    pub fn intercept(&self, hook: impl FnMut(&Frame) -> Verdict + Send + 'static) {
        self.hooks.set(hook);
    }

    /// [Intercepts](Self::intercept) the first frame that `matches`, and passes every other.
    pub fn once(&self, matches: impl FnMut(&Frame) -> bool + Send + 'static, verdict: Verdict) -> Trap {
        self.hooks.set_trap(matches, verdict)
    }

    /// Removes the hook. Frames that it held still wait for [`release`](Self::release).
    pub fn stop_intercepting(&self) {
        self.hooks.clear();
    }

    /// Forwards the frames that are [held](Verdict::Hold), in order.
    pub fn release(&self) {
        self.change_faults(|faults| faults.releases += 1);
    }

    /// Keeps a copy of each frame from now on, beside any hook.
    pub fn record(&self) -> Recording {
        self.hooks.record()
    }

    fn change_faults(&self, change: impl FnOnce(&mut Faults)) {
        let mut state = lock(&self.state);
        change(&mut state.faults);
        state.links().for_each(|link| link.set_faults(state.faults));
    }
}

impl State {
    fn links(&self) -> impl Iterator<Item = Arc<Link>> {
        self.links.iter().filter_map(Weak::upgrade)
    }
}

/// Whatever fails here closes the client's connection, as a server that is down would.
fn serve(client: TcpStream, state: &Mutex<State>, hooks: &Arc<Hooks>) {
    // Locked throughout, so that no link can slip past a cut or reach a target that was replaced.
    let mut state = lock(state);
    let number = state.accepted;
    state.accepted += 1;
    let link = TcpStream::connect_timeout(&state.target, CONNECT_TIMEOUT).and_then(|server| {
        Link::start(number, client, server, state.faults, state.bandwidth.clone(), hooks.clone())
    });
    state.links.retain(|link| link.strong_count() > 0);
    state.links.extend(link.as_ref().map(Arc::downgrade));
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse();
        self.cut();
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = lock(&self.state);
        formatter
            .debug_struct("Proxy")
            .field("address", &self.address())
            .field("target", &state.target)
            .field("faults", &state.faults)
            .finish_non_exhaustive()
    }
}
