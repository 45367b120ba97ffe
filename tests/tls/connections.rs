//! Connections that work.

use std::{io, net::SocketAddr, process::Command};

use actix_zookeeper::{
    Acl, Client, Config, ErrorKind, Perms, Resolver,
    messages::{Create, WhoAmI},
    transports::{
        async_trait,
        rustls::{ClientConfig, HandshakeKind, NamedGroup, RootCertStore},
    },
};
use actix_zookeeper_testkit::{Authority, CertificateRequest, Proxy};
use futures_util::future::try_join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{
    front::{self, Front, Route},
    support::*,
};

#[tokio::test]
async fn an_x509_acl_admits_only_its_subject_in_both_versions() {
    let (owner, other) = (Site::new(), Site::new());
    other.install(&AUTHORITY.client("other").unwrap());
    for server in both_versions() {
        let zk = owner.connect(server.tls_address(), MUTUAL).await;
        zk.send(Create::new("/x509", "private").acl([Acl::x509("CN=app", Perms::ALL)])).await.unwrap();
        assert_eq!(zk.get("/x509").await.unwrap().0, "private");
        let stranger = other.connect(format!("localhost:{}", server.tls_address().port()), MUTUAL).await;
        assert_eq!(stranger.get("/x509").await.unwrap_err().kind(), ErrorKind::NoAuth);
    }
}

#[tokio::test]
async fn a_client_chain_works_in_any_order() {
    let site = Site::new();
    let identity = AUTHORITY.intermediate().unwrap().intermediate().unwrap().client("deep").unwrap();
    site.install(&identity);
    for server in both_versions() {
        assert_eq!(subject(&site.connect(server.tls_address(), MUTUAL).await).await, "CN=deep");
    }
    let blocks: Vec<_> = identity.cert_pem().split_inclusive("-----END CERTIFICATE-----\n").collect();
    site.write("client.pem", [blocks[2], blocks[1], blocks[0]].concat());
    assert_eq!(site.subject(MUTUAL).await, "CN=deep");
}

#[tokio::test]
async fn server_name_overrides_the_host_and_a_server_chain_is_followed() {
    assert_serves(&Site::new().connect(INTERNAL.server.tls_address(), INTERNAL_NAME).await).await;
}

#[tokio::test]
async fn min_version_keeps_out_an_older_server() {
    let (site, tls) = (Site::new(), format!("{MUTUAL}min_version = '1.3'"));
    assert_eq!(site.subject(&tls).await, "CN=app");
    assert_fails(site.config(TLS_1_2.tls_address(), &tls), &["no TLS version", "`min_version`"]).await;
}

/// The system's roots are read once in a process, so each case runs this test again in a child.
#[tokio::test]
async fn system_roots_come_from_ssl_cert_file() {
    const SERVER: &str = "TLS_TEST_SERVER";
    const EXPECTED: &str = "TLS_TEST_EXPECTED";
    if let (Ok(server), Ok(expected)) = (std::env::var(SERVER), std::env::var(EXPECTED)) {
        match (Site::empty().load(server, "server_name = 'zk.internal'"), expected.as_str()) {
            (config, "") => assert_serves(&Client::connect(config.unwrap()).await.unwrap()).await,
            (Ok(config), _) => assert_fails(config, &[&expected]).await,
            (Err(error), _) => assert!(error.to_string().contains(&expected), "{error}"),
        }
        return;
    }
    let site = Site::new();
    site.write("other.pem", Authority::new().unwrap().ca_pem());
    for (roots, expected) in
        [("ca.pem", ""), ("other.pem", "not in the system's roots"), ("absent.pem", "no root certificates")]
    {
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "connections::system_roots_come_from_ssl_cert_file"])
            .env(SERVER, INTERNAL.server.tls_connect_string())
            .env(EXPECTED, expected)
            .env("SSL_CERT_FILE", site.path(roots))
            .env_remove("SSL_CERT_DIR")
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{roots}: {output:?}");
    }
}

#[tokio::test]
async fn a_callers_own_rustls_config_is_used() {
    let identity = AUTHORITY.client("own").unwrap();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(front::certificates(AUTHORITY.ca_pem()));
    let rustls = ClientConfig::builder_with_provider(front::provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_client_auth_cert(front::certificates(identity.cert_pem()), front::key(identity.key_pem()))
        .unwrap();
    let mut config: Config = TLS_1_3.tls_connect_string().parse().unwrap();
    config.tls = Some(rustls.into());
    assert_eq!(subject(&Client::connect(config.clone()).await.unwrap()).await, "CN=own");

    config.servers = INTERNAL.server.tls_connect_string().parse().unwrap();
    config.tls.as_mut().unwrap().server_name = Some("zk.internal".into());
    assert_serves(&Client::connect(config.clone()).await.unwrap()).await;

    // Ignoring it would let a revoked server in.
    config.tls.as_mut().unwrap().crl_files = vec!["list.crl".into()];
    assert_eq!(config.validate().unwrap_err().key(), Some("tls.crl_files"));
}

struct Always(SocketAddr);

#[async_trait]
impl Resolver for Always {
    async fn resolve(&self, _: &str, _: u16) -> io::Result<Vec<SocketAddr>> {
        Ok(vec![self.0])
    }
}

#[tokio::test]
async fn a_proxy_can_pick_its_backend_by_the_configured_name() {
    let backends = [("a.zk.test", &*TLS_1_2), ("b.zk.test", &*TLS_1_3)];
    let front = Front::start(backends.map(|(name, server)| {
        let identity = AUTHORITY.issue(CertificateRequest::new("front").host(name)).unwrap();
        Route::new(Some(name), identity.cert_pem(), identity.key_pem(), server.address())
    }))
    .await;
    let site = Site::new();
    for (name, server) in backends {
        let direct = Client::connect(server.connect_string().parse().unwrap()).await.unwrap();
        direct.create("/sni", name).await.unwrap();
        let by_host = Client::builder(site.config(name, TRUST)).resolver(Always(front.address));
        assert_eq!(by_host.connect().await.unwrap().get("/sni").await.unwrap().0, name);
        let by_override = site.connect(front.address, &format!("{TRUST}server_name = '{name}'")).await;
        assert_eq!(by_override.get("/sni").await.unwrap().0, name);
    }
}

#[tokio::test]
async fn every_handshake_is_a_full_one_and_post_quantum_if_the_server_can() {
    let identity = AUTHORITY.server().unwrap();
    let front =
        Front::start([Route::new(None, identity.cert_pem(), identity.key_pem(), TLS_1_2.address())]).await;
    let proxy = Proxy::start(front.address).unwrap();
    let site = Site::new();
    let zk = site.connect(proxy.address(), TRUST).await;
    reconnect(&zk, &proxy).await;
    assert_eq!(*front.handshakes.lock().unwrap(), [(HandshakeKind::Full, NamedGroup::X25519MLKEM768); 2]);
}

#[tokio::test]
async fn large_values_and_many_calls_pass_intact() {
    let site = Site::new();
    for server in both_versions() {
        let zk = site.connect(server.tls_address(), MUTUAL).await;
        zk.create("/load", "").await.unwrap();
        let mut random = fastrand::Rng::with_seed(7);
        // Sizes around a TLS record and the buffers, among many small ones.
        let sizes =
            [1_000_000, 16_383, 16_384, 16_385, 65_536, 1_000_000, 1_000_000].into_iter().chain(0..600);
        let values: Vec<Vec<u8>> = sizes.map(|size| (0..size).map(|_| random.u8(..)).collect()).collect();
        let creates =
            values.iter().enumerate().map(|(index, value)| zk.create(format!("/load/{index}"), value));
        let paths = try_join_all(creates).await.unwrap();
        let read = try_join_all(paths.iter().map(|path| zk.get(path))).await.unwrap();
        assert!(read.iter().map(|(data, _)| data).eq(&values));
        // Alone, so that no later call pushes out what the TLS layer still holds.
        assert_eq!(zk.set("/load", &values[0]).await.unwrap().version, 1);
    }
}

#[tokio::test]
async fn records_may_arrive_in_crumbs() {
    let proxy = Proxy::start(TLS_1_3.tls_address()).unwrap();
    proxy.split(3);
    assert_eq!(subject(&Site::new().connect(proxy.address(), MUTUAL).await).await, "CN=app");
}

#[tokio::test]
async fn a_name_that_java_refuses_as_sni_is_still_verified() {
    let (site, address) = (Site::new(), INTERNAL.server.tls_address());
    for name in [COMPOSE_NAME, "Shop_ZooKeeper_1", "shop_zookeeper_1.", "zk.internal."] {
        let by_host = Client::builder(site.config(name, TRUST)).resolver(Always(address));
        assert_serves(&by_host.connect().await.unwrap()).await;
        assert_serves(&site.connect(address, &format!("{TRUST}server_name = '{name}'")).await).await;
    }
    let other = site.config(address, &format!("{TRUST}server_name = 'shop_zookeeper_2'"));
    assert_fails(other, &["not for the name"]).await;
}

#[tokio::test]
async fn an_ipv6_address_is_verified_without_its_zone() {
    let identity = AUTHORITY.issue(CertificateRequest::new("front").host("fe80::1")).unwrap();
    let front =
        Front::start([Route::new(None, identity.cert_pem(), identity.key_pem(), TLS_1_2.address())]).await;
    let zk = Client::builder(Site::new().config("[fe80::1%eth0]", TRUST)).resolver(Always(front.address));
    assert_serves(&zk.connect().await.unwrap()).await;
}

#[tokio::test]
async fn a_java_server_needs_no_second_hello() {
    /// A ServerHello with a random that starts like this asks for another key share (RFC 8446, 4.1.3).
    const HELLO_RETRY: [u8; 4] = [0xcf, 0x21, 0xad, 0x74];
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = Site::new();
    let zk = Client::builder(site.config(listener.local_addr().unwrap(), MUTUAL)).start().await.unwrap();
    let (mut client, _) = listener.accept().await.unwrap();
    let mut header = [0; 5];
    client.read_exact(&mut header).await.unwrap();
    let mut hello = vec![0; u16::from_be_bytes([header[3], header[4]]).into()];
    client.read_exact(&mut hello).await.unwrap();

    let mut server = TcpStream::connect(TLS_1_3.tls_address()).await.unwrap();
    server.write_all(&[&header[..], &hello].concat()).await.unwrap();
    let mut answer = [0; 15];
    server.read_exact(&mut answer).await.unwrap();
    assert_eq!([answer[0], answer[5]], [22, 2], "it is not a ServerHello");
    assert_ne!(answer[11..], HELLO_RETRY);
    drop(zk);
}

#[tokio::test]
async fn whoami_spells_a_subject_as_an_acl_needs_it_and_openssl_does_not() {
    let site = Site::with_signer();
    for (name, is_plain_ascii) in [
        ("/L=Zürich/CN=app", false),
        ("/CN=app/emailAddress=ann@example.com", false),
        ("/serialNumber=7/CN=app", false),
        (r#"/DC=com/O= a, "b"; <c> /OU=#d=e+UID=f/CN=g\\h"#, true),
    ] {
        site.write("name", name);
        site.run(
            "openssl req -new -utf8 -multivalue-rdn -key client.key -subj \"$(cat name)\" |
                 openssl x509 -req -CA signer.pem -CAkey signer.key -out client.pem
             openssl x509 -noout -subject -nameopt RFC2253 -in client.pem > printed",
        );
        let zk = site.connect(TLS_1_3.tls_address(), MUTUAL).await;
        let create =
            |id: &str| zk.send(Create::new("/named-", "").sequential().acl([Acl::x509(id, Perms::ALL)]));
        let identities = zk.send(WhoAmI).await.unwrap();
        let id = &identities.iter().find(|identity| identity.scheme == "x509").unwrap().user;
        zk.get(create(id).await.unwrap_or_else(|error| panic!("{id}: {error}"))).await.unwrap();
        if !is_plain_ascii {
            let printed = site.read("printed");
            let error = create(printed.trim().trim_start_matches("subject=")).await.unwrap_err();
            assert!(error.to_string().contains("whoami"), "{printed}: {error}");
        }
    }
}
