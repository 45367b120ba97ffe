use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::IoContext;
use crate::wait::poll;
use crate::{Error, Result};

/// Below the ports that Linux, macOS and the BSDs give to outgoing connections by default.
const CANDIDATES: Range<u16> = 10_000..32_768;

/// Only moves forward, so a client left over from one test does not meet the next test's server.
static NEXT: LazyLock<AtomicUsize> =
    LazyLock::new(|| AtomicUsize::new(RandomState::new().hash_one(0) as usize % CANDIDATES.len()));

/// A loopback TCP port that the kit hands to nobody else, in any process, while this value lives.
///
/// Nothing listens on it, so on its own it is an address that refuses connections.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the lock: it is machine-wide, and dies with its process.
    _lock: UdpSocket,
}

impl Port {
    /// Reserves a free port.
    pub fn reserve() -> Result<Self> {
        for _ in CANDIDATES {
            let offset = NEXT.fetch_add(1, Ordering::Relaxed) % CANDIDATES.len();
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, CANDIDATES.start + offset as u16));
            match lock(address) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                outcome => {
                    let _lock = outcome.doing("reserve a loopback port")?;
                    return until_refused(address).map(|()| Self { address, _lock });
                }
            }
        }
        Err(io::ErrorKind::AddrInUse).doing(format_args!("find a free port in {CANDIDATES:?}"))
    }

    /// The port on 127.0.0.1.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

fn lock(address: SocketAddr) -> io::Result<UdpSocket> {
    let lock = UdpSocket::bind(address)?;
    // Connected to itself, it refuses datagrams: Kerberos falls back to UDP, and would wait for an answer.
    lock.connect(address)?;
    TcpListener::bind(address)?;
    Ok(lock)
}

/// Waits for a closed listener's copies to close too. A child process that is just starting holds one for a moment.
pub(crate) fn until_refused(address: SocketAddr) -> Result<()> {
    poll("the port to close", || Ok(TcpStream::connect(address).err())).map(drop)
}

/// Starts again, on new ports, when a program that knows nothing of our locks took one of them.
pub(crate) fn retry_if_taken<T>(mut start: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..3 {
        match start() {
            Err(Error::Process { log, .. }) if log.contains("Address already in use") => {}
            outcome => return outcome,
        }
    }
    start()
}
