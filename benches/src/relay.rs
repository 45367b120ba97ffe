//! A relay that adds to the round trip. The test kit's proxy handles each frame, which would make it the limit.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice};

const BUFFER_SIZE: usize = 1 << 18;

/// Relays from a free loopback port until the process ends.
pub fn start(server: SocketAddr, delay: Duration) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || relay(client, TcpStream::connect(server)?, delay));
        }
    });
    Ok(address)
}

/// What a relay really adds to a round trip on an idle machine: the delay, and its own two hops.
pub fn measure(delay: Duration) -> io::Result<Duration> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let echo = listener.local_addr()?;
    thread::spawn(move || {
        listener.incoming().take(2).try_for_each(|socket| socket.and_then(|socket| pump(&socket, &socket)))
    });
    let median = |address| -> io::Result<_> {
        let (mut socket, mut times) = (TcpStream::connect(address)?, [Duration::ZERO; 41]);
        for time in &mut times {
            let start = Instant::now();
            socket.write_all(&[0]).and_then(|()| socket.read_exact(&mut [0]))?;
            *time = start.elapsed();
        }
        times.sort();
        Ok(times[times.len() / 2])
    };
    let direct = median(echo)?;
    Ok(median(start(echo, delay)?)?.saturating_sub(direct))
}

/// Requests bear the whole delay: a client cannot tell, and replies then need no timer.
fn relay(client: TcpStream, server: TcpStream, delay: Duration) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (sender, chunks) = channel();
    thread::scope(|scope| {
        scope.spawn(|| pump(&server, &client).and(client.shutdown(Shutdown::Both)));
        scope.spawn(|| deliver(chunks, &server).and(server.shutdown(Shutdown::Both)));
        let (sender, mut buffer) = (sender, vec![0; BUFFER_SIZE]);
        while let count @ 1.. = (&client).read(&mut buffer)? {
            sender.send((Instant::now() + delay, buffer[..count].to_vec())).map_err(io::Error::other)?;
        }
        Ok(())
    })
}

/// Moves the bytes inside the kernel, so that large replies are not copied twice more.
fn pump(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let ((outlet, inlet), flags) = (io::pipe()?, SpliceFFlags::empty());
    fcntl(&inlet, FcntlArg::F_SETPIPE_SZ(BUFFER_SIZE as i32))?;
    while let mut left @ 1.. = splice(from, None, &inlet, None, BUFFER_SIZE, flags)? {
        while left > 0 {
            left -= splice(&outlet, None, to, None, left, flags)?;
        }
    }
    Ok(())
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
