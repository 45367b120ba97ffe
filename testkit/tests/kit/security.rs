use std::io;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::sync::Arc;

use actix_zookeeper_testkit::{
    Authority, CertificateRequest, ClientAuth, Identity, Kdc, Proxy, Server, Tls, TlsProtocol,
    expire_session, opcode,
};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, UnixTime};
use rustls::{ClientConfig, ClientConnection, ProtocolVersion, RootCertStore, StreamOwned};

use crate::raw::{Session, buffer, connect};

fn roots(authority: &Authority) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(authority.ca_file()).unwrap()).unwrap();
    roots
}

fn chain(identity: &Identity) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_file_iter(identity.cert_file()).unwrap().map(Result::unwrap).collect()
}

fn open_tls(
    address: SocketAddr,
    authority: &Authority,
    identity: Option<&Identity>,
) -> io::Result<Session<StreamOwned<ClientConnection, TcpStream>>> {
    let builder = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots(authority));
    let config = match identity {
        Some(identity) => {
            let key = PrivateKeyDer::from_pem_file(identity.key_file()).unwrap();
            builder.with_client_auth_cert(chain(identity), key).unwrap()
        }
        None => builder.with_no_client_auth(),
    };
    let connection = ClientConnection::new(Arc::new(config), address.ip().into()).unwrap();
    Session::over(StreamOwned::new(connection, connect(address)))
}

#[test]
fn mutual_tls_1_3_through_an_intermediate_and_a_proxy() {
    let authority = Authority::new().unwrap().intermediate().unwrap();
    let server =
        Server::builder().tls(Tls::new(&authority).unwrap().protocol(TlsProtocol::V1_3)).start().unwrap();
    let proxy = Proxy::start(server.tls_address()).unwrap();
    let mut session =
        open_tls(proxy.address(), &authority, Some(&authority.client("alice").unwrap())).unwrap();
    assert_eq!(session.stream.conn.protocol_version(), Some(ProtocolVersion::TLSv1_3));
    assert!(String::from_utf8_lossy(&session.call(opcode::WHO_AM_I, &[]).body).contains("CN=alice"));
    assert!(open_tls(server.tls_address(), &authority, None).is_err());
    expire_session(server.address(), session.id, &session.password).unwrap();
    session.assert_closed();
}

#[test]
fn tls_1_2_without_client_certificates() {
    let authority = Authority::new().unwrap();
    let tls = Tls::new(&authority).unwrap().protocol(TlsProtocol::V1_2).client_auth(ClientAuth::None);
    let server = Server::builder().tls(tls).start().unwrap();
    let session = open_tls(server.tls_address(), &authority, None).unwrap();
    assert_eq!(session.stream.conn.protocol_version(), Some(ProtocolVersion::TLSv1_2));
}

#[test]
fn certificates_are_bad_in_the_way_that_was_asked_for() {
    let authority = Authority::new().unwrap();
    let revoked = authority.server().unwrap();
    let list = CertificateRevocationListDer::from_pem_file(authority.revocation_list(&[&revoked]).unwrap());
    let verifier =
        WebPkiServerVerifier::builder_with_provider(roots(&authority).into(), default_provider().into())
            .with_crls([list.unwrap()])
            .build()
            .unwrap();
    let issue = |request| authority.issue(request).unwrap();
    let localhost = || CertificateRequest::new("server").host("localhost");
    for (identity, expected) in [
        (issue(localhost()), "Ok"),
        (issue(localhost().expired()), "Expired"),
        (issue(localhost().not_yet_valid()), "NotValidYet"),
        (issue(CertificateRequest::new("server").host("other.test")), "NotValidForName"),
        (Authority::new().unwrap().server().unwrap(), "UnknownIssuer"),
        (revoked, "Revoked"),
    ] {
        let name = "localhost".try_into().unwrap();
        let outcome = verifier.verify_server_cert(&chain(&identity)[0], &[], &name, &[], UnixTime::now());
        assert!(format!("{outcome:?}").contains(expected), "{outcome:?} is not {expected}");
    }
}

#[test]
fn an_enforcing_server_offers_digest_md5_and_refuses_strangers() {
    let server = Server::builder().sasl_user("bob", r#"a "quoted\ secret"#).enforce_sasl().start().unwrap();
    let challenge = Session::open(server.address()).call(opcode::SASL, &buffer("")).body;
    assert!(String::from_utf8_lossy(&challenge).contains("zk-sasl-md5"));
    assert_eq!(Session::open(server.address()).call(opcode::SYNC, &buffer("/")).error, -124);

    let session = Session::open(server.address());
    let error = expire_session(server.address(), session.id, &session.password).unwrap_err().to_string();
    assert!(error.contains("enforces authentication"), "{error}");
}

#[test]
fn the_kdc_issues_tickets_for_a_kerberized_server() {
    let kdc = Kdc::start().unwrap();
    let server = Server::builder().kerberos(&kdc).unwrap().start().unwrap();
    assert!(server.log().contains("successfully logged in"), "{}", server.log());
    let keytab = kdc.add_principal("alice").unwrap();
    let cache = kdc.kinit("alice", &keytab).unwrap();
    let mut get_ticket = Command::new("kvno");
    get_ticket.arg("zookeeper/localhost").env("KRB5_CONFIG", kdc.config_file()).env("KRB5CCNAME", cache);
    assert!(get_ticket.output().unwrap().status.success());
    assert!(kdc.log().contains("alice@ZK.TEST for zookeeper/localhost@ZK.TEST"), "{}", kdc.log());
    assert!(Server::builder().kerberos(&kdc).unwrap().sasl_user("bob", "secret").start().is_err());

    kdc.stop();
    let error = kdc.kinit("alice", &keytab).unwrap_err().to_string();
    assert!(error.contains("Cannot contact any KDC"), "{error}");
    kdc.restart().unwrap();
    let rotated = kdc.rotate_keys("alice").unwrap();
    assert!(kdc.kinit("alice", &keytab).is_err());
    kdc.kinit("alice", &rotated).unwrap();
}
