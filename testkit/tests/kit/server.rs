use std::collections::HashSet;
use std::io::ErrorKind;
use std::net::{TcpStream, UdpSocket};
use std::thread;

use actix_zookeeper_testkit::{Error, Mode, Port, Server, Version, expire_session, opcode};

use crate::raw::{EPHEMERAL, PATIENCE, PERSISTENT, Session, assert_silent, uninterrupted};

#[test]
fn the_shared_server_serves_and_knows_its_version() {
    let server = Server::shared();
    assert_eq!(server.mode(), Some(Mode::Standalone));
    assert_eq!(server.four_letter_word("ruok").unwrap(), "imok");
    assert!(server.four_letter_word("srvr").unwrap().contains(&format!("version: {}-", server.version())));
    assert!(server.log().contains(&server.address().port().to_string()));
    assert!(matches!(server.four_letter_word("ok"), Err(Error::Invalid(_))));
    assert!(Version::new(3, 4, 13) < Version::new(3, 10, 0));
}

#[test]
fn a_server_can_be_paused_killed_stopped_and_wiped() {
    let server = Server::builder().config("maxClientCnxns=77").start().unwrap();
    assert!(server.four_letter_word("conf").unwrap().contains("maxClientCnxns=77"));
    let mut session = Session::open(server.address());
    session.create("/kept", EPHEMERAL);

    server.pause().unwrap();
    session.send(opcode::PING, &[]);
    assert_silent(&session.stream);
    assert_eq!(server.mode(), None);
    server.resume().unwrap();
    assert_eq!(session.receive().unwrap().error, 0);

    server.kill();
    session.assert_closed();
    assert!(server.pause().is_err());
    server.restart().unwrap();
    assert!(session.resume(server.address()).unwrap().unwrap().exists("/kept"));

    server.pause().unwrap();
    server.stop();
    assert!(TcpStream::connect(server.address()).is_err());
    server.wipe_data().unwrap();
    server.restart().unwrap();
    assert!(!Session::open(server.address()).exists("/kept"));
}

#[test]
fn a_failed_start_shows_the_log() {
    let error = Server::builder().jvm_option("-XX:+NoSuchOption").start().unwrap_err().to_string();
    assert!(error.contains("exited") && error.contains("NoSuchOption"), "{error}");
}

#[test]
fn a_missing_zookeeper_says_what_to_install() {
    let empty = tempfile::tempdir().unwrap();
    let error = Server::builder().home(empty.path()).start().unwrap_err().to_string();
    assert!(error.contains(empty.path().to_str().unwrap()), "{error}");
    assert!(error.contains("apt-get install zookeeper") && error.contains("ZOOKEEPER_HOME"), "{error}");
}

#[test]
fn reserved_ports_are_distinct_and_locked_for_the_whole_machine() {
    let reserve = || (0..20).map(|_| Port::reserve().unwrap()).collect::<Vec<_>>();
    let ports: Vec<_> =
        [(); 4].map(|()| thread::spawn(reserve)).into_iter().flat_map(|t| t.join().unwrap()).collect();
    assert_eq!(ports.iter().map(Port::address).collect::<HashSet<_>>().len(), 80);
    assert!(ports.iter().all(|port| UdpSocket::bind(port.address()).is_err()));
}

#[test]
fn a_reserved_port_refuses_tcp_and_udp() {
    let port = Port::reserve().unwrap();
    assert_eq!(TcpStream::connect(port.address()).unwrap_err().kind(), ErrorKind::ConnectionRefused);
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.connect(port.address()).unwrap();
    socket.send(b"anyone?").unwrap();
    assert_eq!(uninterrupted(|| socket.recv(&mut [0])), Err(ErrorKind::ConnectionRefused));
}

#[test]
fn expiry_ends_the_session_and_its_nodes() {
    let address = Server::shared().address();
    let mut session = Session::open(address);
    session.create("/expiry", PERSISTENT);
    session.create("/expiry/mine", EPHEMERAL);
    expire_session(address, session.id, &session.password).unwrap();
    session.assert_closed();
    assert!(session.resume(address).unwrap().is_none());
    assert!(!Session::open(address).exists("/expiry/mine"));
}

#[test]
fn expiry_wins_against_a_client_that_reconnects_at_once() {
    let address = Server::shared().address();
    for _ in 0..10 {
        let mut session = Session::open(address);
        let (id, password) = (session.id, session.password.clone());
        let client = thread::spawn(move || {
            loop {
                session.assert_closed();
                match session.resume(address) {
                    Ok(Some(resumed)) => session = resumed,
                    Ok(None) => return,
                    Err(_) => {}
                }
            }
        });
        expire_session(address, id, &password).unwrap();
        client.join().unwrap();
    }
}

#[test]
fn expiry_with_a_wrong_password_is_an_error() {
    let address = Server::shared().address();
    let session = Session::open(address);
    let error = expire_session(address, session.id, &[7; 16]).unwrap_err().to_string();
    assert!(error.contains("password is wrong"), "{error}");
    assert!(session.resume(address).unwrap().is_some());
}
