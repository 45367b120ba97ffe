//! Relays between the members of an ensemble, which can hold up either direction.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use crate::proxy::Listener;
use crate::wait::lock;
use crate::{Port, Result};

/// The ids of the member that sends and of the one that receives.
pub(crate) type Route = (usize, usize);

#[derive(Default)]
pub(crate) struct PeerLinks {
    blocked: Arc<Blocked>,
    relays: Vec<(Listener, Port)>,
}

#[derive(Default)]
struct Blocked {
    routes: Mutex<HashSet<Route>>,
    changed: Condvar,
}

impl PeerLinks {
    /// Returns the address at which member `from` is to look for `target`, the quorum port of member `to`.
    pub(crate) fn relay(&mut self, (from, to): Route, target: SocketAddr) -> Result<SocketAddr> {
        let (port, blocked) = (Port::reserve()?, self.blocked.clone());
        let address = port.address();
        let listener = Listener::start(address, move |follower| {
            let blocked = blocked.clone();
            thread::spawn(move || {
                let Some(leader) = connect_to_leader(target) else { return };
                thread::scope(|scope| {
                    scope.spawn(|| blocked.forward(&follower, &leader, (from, to)));
                    blocked.forward(&leader, &follower, (to, from));
                });
            });
        })?;
        self.relays.push((listener, port));
        Ok(address)
    }

    pub(crate) fn block(&self, route: Route) {
        lock(&self.blocked.routes).insert(route);
    }

    pub(crate) fn unblock_all(&self) {
        lock(&self.blocked.routes).clear();
        self.blocked.changed.notify_all();
    }
}

impl Drop for PeerLinks {
    fn drop(&mut self) {
        self.unblock_all();
    }
}

impl std::fmt::Debug for PeerLinks {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("PeerLinks").field("blocked", &self.blocked.routes).finish_non_exhaustive()
    }
}

impl Blocked {
    /// Copies until `source` ends. While `route` is blocked nothing passes, not even that end.
    fn forward(&self, mut source: &TcpStream, mut sink: &TcpStream, route: Route) {
        let _ = sink.set_nodelay(true);
        let mut buffer = vec![0; 64 << 10];
        loop {
            let count = source.read(&mut buffer).unwrap_or(0);
            drop(self.changed.wait_while(lock(&self.routes), |routes| routes.contains(&route)));
            if count == 0 || sink.write_all(&buffer[..count]).is_err() {
                let _ = sink.shutdown(Shutdown::Write);
                return;
            }
        }
    }
}

/// A follower tries again if a new leader does not listen yet. It cannot see a refusal behind a relay, so this tries.
fn connect_to_leader(address: SocketAddr) -> Option<TcpStream> {
    (0..40).find_map(|_| {
        TcpStream::connect(address).inspect_err(|_| thread::sleep(Duration::from_millis(50))).ok()
    })
}
