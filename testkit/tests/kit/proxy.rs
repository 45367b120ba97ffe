//! Faults that know nothing of frames.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use actix_zookeeper_testkit::{Direction, Port, Proxy};

use crate::raw::{PATIENCE, assert_silent, connect, eventually, uninterrupted};

/// A proxy, with the test itself at both ends.
struct Rig {
    proxy: Proxy,
    listener: TcpListener,
}

impl Rig {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        Self { proxy: Proxy::start(listener.local_addr().unwrap()).unwrap(), listener }
    }

    fn link(&self) -> (TcpStream, TcpStream) {
        let client = connect(self.proxy.address());
        let (server, _) = self.listener.accept().unwrap();
        server.set_read_timeout(Some(PATIENCE)).unwrap();
        (client, server)
    }
}

fn say(mut stream: &TcpStream, text: &str) {
    stream.write_all(text.as_bytes()).unwrap();
}

#[track_caller]
fn hear(mut stream: &TcpStream, text: &str) {
    let mut heard = vec![0; text.len()];
    stream.read_exact(&mut heard).unwrap();
    assert_eq!(heard, text.as_bytes());
}

#[track_caller]
fn hear_close(mut stream: &TcpStream) {
    let outcome = uninterrupted(|| stream.read(&mut [0]));
    assert!(matches!(outcome, Ok(0) | Err(ErrorKind::ConnectionReset)), "{outcome:?}");
}

#[test]
fn cut_closes_present_links_only() {
    let rig = Rig::new();
    let links = [rig.link(), rig.link()];
    assert_eq!((rig.proxy.accepted_connections(), rig.proxy.open_connections()), (2, 2));
    rig.proxy.cut();
    assert_eq!(rig.proxy.open_connections(), 0);
    links.iter().flat_map(|(client, server)| [client, server]).for_each(hear_close);

    let (client, server) = rig.link();
    say(&client, "again");
    hear(&server, "again");
    drop(rig);
    hear_close(&client);
}

#[test]
fn a_close_is_passed_on_after_the_last_bytes() {
    let rig = Rig::new();
    let (client, server) = rig.link();
    say(&client, "isro");
    client.shutdown(Shutdown::Write).unwrap();
    hear(&server, "isro");
    hear_close(&server);
    say(&server, "rw");
    drop(server);
    hear(&client, "rw");
    hear_close(&client);
    eventually(|| rig.proxy.open_connections() == 0);
}

#[test]
fn refusing_keeps_present_links() {
    let rig = Rig::new();
    for round in 1..=20 {
        let (client, server) = rig.link();
        rig.proxy.refuse();
        assert_eq!(TcpStream::connect(rig.proxy.address()).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        say(&client, "still here");
        hear(&server, "still here");
        rig.proxy.accept().unwrap();
        assert_eq!(rig.proxy.accepted_connections(), round);
    }
}

#[test]
fn a_stall_holds_back_bytes_and_the_close_of_one_direction() {
    let rig = Rig::new();
    let (client, server) = rig.link();
    rig.proxy.stall(Direction::ToClient);
    say(&client, "request");
    hear(&server, "request");
    say(&server, "reply");
    drop(server);
    assert_silent(&client);
    rig.proxy.resume(Direction::ToClient);
    hear(&client, "reply");
    hear_close(&client);

    rig.proxy.stall_both();
    let (client, server) = rig.link();
    say(&client, "later");
    assert_silent(&server);
    rig.proxy.resume_both();
    hear(&server, "later");
}

#[test]
fn delayed_bytes_wait_side_by_side() {
    let (rig, delay) = (Rig::new(), Duration::from_millis(400));
    let (mut client, mut server) = rig.link();
    rig.proxy.delay(delay);
    let start = Instant::now();
    // Delaying one read after another would need more than three minutes for this.
    let sent: Vec<u8> = b"0123456789abcdef".repeat(2 << 20);
    client.write_all(&sent).unwrap();
    drop(client);
    uninterrupted(|| server.peek(&mut [0])).unwrap();
    assert!(start.elapsed() >= delay);
    let mut received = Vec::new();
    server.read_to_end(&mut received).unwrap();
    assert!(received == sent && start.elapsed() < PATIENCE);
}

#[test]
fn links_share_the_bandwidth() {
    let rig = Rig::new();
    let links = [rig.link(), rig.link(), rig.link(), rig.link()];
    rig.proxy.limit_bandwidth(200_000);
    let (text, start) = ("0123456789".repeat(1500), Instant::now());
    links.iter().for_each(|(_, server)| say(server, &text));
    links.iter().for_each(|(client, _)| hear(client, &text));
    assert!(start.elapsed() >= Duration::from_millis(300));
}

#[test]
fn a_bandwidth_limit_holds_the_sender_back_until_it_is_lifted() {
    let rig = Rig::new();
    let (mut client, mut server) = rig.link();
    rig.proxy.limit_bandwidth(1000);
    server.set_write_timeout(Some(Duration::from_millis(100))).unwrap();
    // More than the sockets' buffers take, and less than the proxy's queue would.
    let (data, mut sent) = (b"0123456789abcdef".repeat(3 << 20), 0);
    while let Ok(count) = server.write(&data[sent..]) {
        sent += count;
        assert!(sent < data.len(), "the proxy took everything");
    }
    drop(server);
    rig.proxy.limit_bandwidth(0);
    let mut received = Vec::new();
    client.read_to_end(&mut received).unwrap();
    assert!(received == data[..sent]);
}

#[test]
fn split_bytes_arrive_whole_and_in_pieces() {
    let rig = Rig::new();
    let (client, mut server) = rig.link();
    rig.proxy.split(1);
    let text = "in many pieces";
    let mut buffer = [0; 64];
    // The kernel may join the pieces again, but not every time.
    eventually(|| {
        thread::scope(|scope| {
            scope.spawn(|| say(&client, text));
            let count = uninterrupted(|| server.read(&mut buffer)).unwrap();
            assert_eq!(&buffer[..count], &text.as_bytes()[..count]);
            hear(&server, &text[count..]);
            count < text.len()
        })
    });
}

#[test]
fn new_links_go_to_the_new_target() {
    let (rig, nobody) = (Rig::new(), Port::reserve().unwrap());
    let (client, server) = rig.link();
    rig.proxy.set_target(nobody.address());
    hear_close(&connect(rig.proxy.address()));
    say(&client, "as before");
    hear(&server, "as before");
    assert_eq!((rig.proxy.accepted_connections(), rig.proxy.open_connections()), (2, 1));
}
