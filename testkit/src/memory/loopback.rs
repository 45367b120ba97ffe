//! Serves the model over TCP, for clients in other processes.

use std::{
    net::{Ipv4Addr, SocketAddr},
    pin::pin,
    time::Duration,
};

use tokio::{
    io::{copy, split},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{MemoryServer, pipe::Pipe};
use crate::{Error, Result, error::IoContext};

/// The ports that a [`MemoryServer`] listens on. Dropping it closes them and their connections.
#[must_use = "dropping it closes the ports"]
#[derive(Debug)]
pub struct Loopback {
    addresses: Vec<SocketAddr>,
    _listeners: JoinSet<()>,
}

impl Loopback {
    pub(super) async fn open(server: &MemoryServer) -> Result<Self> {
        if clock_is_paused() {
            let problem = "the in-memory server cannot listen while tokio's clock is paused: \
                           time would jump ahead, and sessions expire, whenever it waits for a socket";
            return Err(Error::Invalid(problem.into()));
        }
        let (mut addresses, mut listeners) = (Vec::new(), JoinSet::new());
        for member in 0..server.with(|model| model.members()) {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.doing("listen on 127.0.0.1")?;
            addresses.push(listener.local_addr().doing("read the listener's address")?);
            listeners.spawn(accept(listener, server.clone(), member));
        }
        Ok(Self { addresses, _listeners: listeners })
    }

    /// Each member's address.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// The addresses as a connect string.
    pub fn connect_string(&self) -> String {
        Vec::from_iter(self.addresses.iter().map(SocketAddr::to_string)).join(",")
    }
}

fn clock_is_paused() -> bool {
    let before = Instant::now();
    std::thread::sleep(Duration::from_micros(10));
    before.elapsed().is_zero()
}

async fn accept(listener: TcpListener, server: MemoryServer, member: usize) {
    let mut relays = JoinSet::new();
    loop {
        while relays.try_join_next().is_some() {}
        match listener.accept().await {
            Ok((socket, _)) => {
                if let Some(pipe) = Pipe::open(&server.model, server.new_machine(), member) {
                    relays.spawn(relay(socket, pipe));
                }
            }
            // A process that is out of descriptors fails at once until some are closed.
            Err(_) => sleep(Duration::from_millis(10)).await,
        }
    }
}

async fn relay(mut socket: TcpStream, pipe: Pipe) {
    let _ = socket.set_nodelay(true);
    let ((mut from_client, mut to_client), (mut from_model, mut to_model)) = (socket.split(), split(pipe));
    let mut download = pin!(copy(&mut from_model, &mut to_client));
    tokio::select! {
        biased;
        _ = &mut download => {}
        // A client that has only closed its sending side, as `nc` does, still gets what has been answered.
        _ = copy(&mut from_client, &mut to_model) => drop(timeout(Duration::ZERO, download).await),
    }
}
