//! A relay that adds to the round trip. The test kit's proxy handles each frame, which would make it the limit.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

const DELAY: Duration = Duration::from_millis(1);

/// Relays from a free loopback port until the process ends.
pub fn start(server: SocketAddr) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || relay(client, TcpStream::connect(server)?));
        }
    });
    Ok(address)
}

/// Requests bear the whole delay: a client cannot tell, and replies then need no timer.
fn relay(client: TcpStream, server: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (sender, chunks) = channel();
    thread::scope(|scope| {
        scope
            .spawn(|| pump(&server, |bytes| (&client).write_all(bytes)).and(client.shutdown(Shutdown::Both)));
        scope.spawn(|| deliver(chunks, &server).and(server.shutdown(Shutdown::Both)));
        pump(&client, move |bytes| {
            sender.send((Instant::now() + DELAY, bytes.to_vec())).map_err(io::Error::other)
        })
    })
}

fn pump(mut from: &TcpStream, mut to: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 18];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to(&buffer[..count])?,
        }
    }
}

/// One write for all that is due.
fn deliver(chunks: Receiver<(Instant, Vec<u8>)>, mut server: &TcpStream) -> io::Result<()> {
    // By default a sleep may last 50 µs longer.
    nix::sys::prctl::set_timerslack(1)?;
    let mut next = None;
    while let Some((due, mut bytes)) = next.take().or_else(|| chunks.recv().ok()) {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        for chunk in chunks.try_iter() {
            if chunk.0 > Instant::now() {
                next = Some(chunk);
                break;
            }
            bytes.extend(chunk.1);
        }
        server.write_all(&bytes)?;
    }
    Ok(())
}
