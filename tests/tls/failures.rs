//! Each way in which connecting fails has its own message.

use std::{io, time::Duration};

use actix_zookeeper::{
    Client, Config, ErrorKind,
    transports::{Endpoint, Plaintext, Roots, Tls, TlsError, TlsOptions, Transport},
};
use actix_zookeeper_testkit::{self as testkit, Authority, CertificateRequest, Proxy, Server, Verdict};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    front::{Front, Route},
    support::*,
};

#[tokio::test]
async fn unknown_issuer() {
    let site = Site::new();
    site.write("ca.pem", Authority::new().unwrap().ca_pem());
    for server in both_versions() {
        assert_fails(site.config(server.tls_address(), MUTUAL), &["unknown issuer", "`ca_file`", "ca.pem"])
            .await;
    }
}

#[tokio::test]
async fn expired_server() {
    let expired = AUTHORITY.issue(CertificateRequest::new("old").host("127.0.0.1").expired()).unwrap();
    let server =
        Server::builder().tls(testkit::Tls::new(&AUTHORITY).unwrap().identity(&expired)).start().unwrap();
    let site = Site::new();
    assert_fails(site.config(server.tls_address(), MUTUAL), &["certificate expired at 2001-01-01", "renew"])
        .await;
}

#[tokio::test]
async fn wrong_name() {
    let site = Site::new();
    let parts =
        [r#"not for the name "127.0.0.1" but for ["zk.internal", "shop_zookeeper_1"]"#, "`server_name`"];
    assert_fails(site.config(INTERNAL.server.tls_address(), TRUST), &parts).await;
    let parts = [r#"not for the name "zk.internal" but for ["localhost", "127.0.0.1"]"#];
    assert_fails(site.config(TLS_1_2.tls_address(), INTERNAL_NAME), &parts).await;
}

#[tokio::test]
async fn server_certificates_that_java_may_accept() {
    let site = Site::with_signer();
    site.run(
        "openssl req -new -key client.key -subj /CN=127.0.0.1 -out request
         sign='openssl x509 -req -in request -CA signer.pem -CAkey signer.key'
         echo basicConstraints=CA:FALSE > leaf; $sign -extfile leaf -out unnamed.pem
         printf 'basicConstraints=CA:TRUE\nsubjectAltName=IP:127.0.0.1' > ca; $sign -extfile ca -out marked.pem",
    );
    for (name, reason) in [("unnamed.pem", "no subjectAltName"), ("marked.pem", "CA:FALSE")] {
        let route = Route::new(None, &site.read(name), &site.read("client.key"), TLS_1_2.address());
        assert_fails(site.config(Front::start([route]).await.address, "ca_file = 'signer.pem'"), &[reason])
            .await;
    }
}

#[tokio::test]
async fn server_not_yet_valid() {
    let early = AUTHORITY.issue(CertificateRequest::new("early").host("127.0.0.1").not_yet_valid()).unwrap();
    let front = Front::start([Route::new(None, early.cert_pem(), early.key_pem(), TLS_1_2.address())]).await;
    assert_fails(Site::new().config(front.address, TRUST), &["not valid before 2999-01-01", "clock"]).await;
}

#[tokio::test]
async fn client_certificate_wanted() {
    let site = Site::new();
    for server in both_versions() {
        assert_fails(
            site.config(server.tls_address(), TRUST),
            &["wants a client certificate", "`cert_file`"],
        )
        .await;
    }
}

#[tokio::test]
async fn client_certificate_refused() {
    let site = Site::new();
    let foreign = Authority::new().unwrap().client("app").unwrap();
    let expired = AUTHORITY.issue(CertificateRequest::new("app").expired()).unwrap();
    for (identity, advice) in
        [(foreign, "trusts its issuer \"CN=Test authority"), (expired, "which expired at")]
    {
        site.install(&identity);
        for server in both_versions() {
            let parts = ["refused the client certificate \"CN=app\"", advice];
            assert_fails(site.config(server.tls_address(), MUTUAL), &parts).await;
        }
    }
}

#[tokio::test]
async fn tls_to_a_plain_port() {
    let site = Site::new();
    // The first listens with Netty, the second with NIO.
    for address in [TLS_1_2.address(), Server::shared().address()] {
        assert_fails(site.config(address, MUTUAL), &["did not answer in TLS", "plain port"]).await;
    }
}

#[tokio::test]
async fn plaintext_to_a_tls_port() {
    for server in both_versions() {
        assert_fails(server.tls_connect_string().parse().unwrap(), &["this port speaks TLS", "`[tls]`"])
            .await;
    }
    let plain = Endpoint { host: "127.0.0.1".into(), address: TLS_1_2.address() };
    assert_eq!(Plaintext.explain_hangup(&plain).await, None);
}

#[tokio::test]
async fn a_late_refusal_is_typed_and_reaches_writer_and_reader() {
    let mut options = TlsOptions::default();
    options.roots = Roots::CaFile(AUTHORITY.ca_file().into());
    let endpoint = Endpoint { host: "localhost".into(), address: TLS_1_3.tls_address() };
    let mut stream = Tls::new(options).connect(&endpoint).await.unwrap();
    let write_until_refused = async {
        loop {
            stream.write_all(b"x").await?;
            stream.flush().await?;
            // Blocks, so that a write meets the close before the runtime has noticed the alert.
            std::thread::sleep(Duration::from_millis(5));
        }
    };
    let written: io::Result<()> = tokio::time::timeout(PATIENCE, write_until_refused).await.unwrap();
    for error in [written.unwrap_err(), stream.read_u8().await.unwrap_err()] {
        assert!(matches!(TlsError::find(&error), Some(TlsError::ClientCertificateWanted)), "{error}");
    }
}

#[tokio::test]
async fn a_refusal_by_every_server_does_not_wait_for_the_deadline() {
    let (site, distrustful) = (Site::new(), Site::new());
    distrustful.write("ca.pem", Authority::new().unwrap().ca_pem());
    let servers = both_versions().map(Server::tls_connect_string).join(",");
    for (mut config, cause) in [
        (distrustful.config(&servers, MUTUAL), "unknown issuer"),
        (site.config(&servers, TRUST), "wants a client certificate"),
        (servers.parse::<Config>().unwrap(), "this port speaks TLS"),
    ] {
        config.connect_timeout = Some(10 * PATIENCE);
        let error = crate::common::soon(Client::connect(config)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectFailed);
        assert_eq!(error.to_string().matches(cause).count(), 2, "{error}");
    }
}

#[tokio::test]
async fn a_refusal_by_one_server_leaves_time_for_another() {
    let refusing = Proxy::start(TLS_1_2.tls_address()).unwrap();
    let late = Proxy::start(Server::shared().address()).unwrap();
    late.intercept(|_| Verdict::CutBefore);
    let config = crate::common::config(&format!("{},{}", refusing.address(), late.address()));
    let zk = Client::builder(config).start().await.unwrap();
    until(async || refusing.accepted_connections() > 7).await;
    late.stop_intercepting();
    zk.connected().await.unwrap();
}

#[tokio::test]
async fn a_port_that_takes_both_is_not_blamed_for_a_hangup() {
    let tls = testkit::Tls::new(&AUTHORITY).unwrap();
    let server = Server::builder().tls(tls).config("client.portUnification=true").start().unwrap();
    let proxy = Proxy::start(server.address()).unwrap();
    let endpoint = Endpoint { host: "127.0.0.1".into(), address: server.address() };
    assert!(Plaintext.explain_hangup(&endpoint).await.is_some(), "it does not take TLS");
    proxy.intercept(|_| Verdict::CutBefore);
    let zk = Client::builder(crate::common::config(&proxy.connect_string())).start().await.unwrap();
    until(async || proxy.accepted_connections() > 8).await;
    let cause = zk.status().cause.unwrap().to_string();
    assert!(cause.contains("before the handshake"), "{cause}");
    proxy.stop_intercepting();
    zk.connected().await.unwrap();
}
