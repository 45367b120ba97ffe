//! Tests of the kit itself, over raw sockets.

use actix_zookeeper_testkit::*;

#[test]
fn starts() {
    let authority = Authority::new().unwrap();
    let server = Server::builder().tls(Tls::new(&authority).unwrap()).sasl_user("bob", "x").start().unwrap();
    assert_eq!(server.mode(), Some(Mode::Standalone));
    server.pause().unwrap();
    server.stop();
    server.restart().unwrap();
    let kdc = Kdc::start().unwrap();
    let keytab = kdc.add_principal("alice").unwrap();
    assert!(kdc.kinit("alice", &keytab).unwrap().is_file());
    Server::builder().kerberos(&kdc).unwrap().start().unwrap();
}
