//! `hostname_verification`, and the certificates that only Java's rules accept.

use actix_zookeeper_testkit::{Authority, CertificateRequest, ClientAuth, Server, Tls, TlsProtocol};

use crate::{
    front::{Front, Route},
    support::*,
};

fn settings(roots: &str, name: &str, check: &str) -> String {
    format!("ca_file = '{roots}'\nserver_name = '{name}'\nhostname_verification = '{check}'\n")
}

/// Connects as `name` to a server with this certificate and key, and expects success or a failure with `cause`.
async fn check(site: &Site, (cert, key): (&str, &str), name: &'static str, tls: &str, cause: Option<&str>) {
    let routes = [None, Some(name)].map(|name| Route::new(name, cert, key, TLS_1_2.address()));
    let address = Front::start(routes).await.address;
    match cause {
        None => assert_serves(&site.connect(address, tls).await).await,
        Some(cause) => assert_fails(site.config(address, tls), &[cause]).await,
    }
}

#[tokio::test]
async fn a_common_name_counts_where_java_counts_it() {
    let (site, named, wrong) = (Site::new(), CertificateRequest::new, Some("is not for the name"));
    for (request, name, mode, cause) in [
        (named("ZK1.example"), "zk1.example", "common-name", None),
        (named("zk1.example"), "zk1.example", "strict", Some("`hostname_verification`")),
        (named("zk1.example"), "zk2.example", "common-name", Some(r#"but for ["zk1.example"]"#)),
        (named("zk1.example"), "zk2.example", "off", None),
        (named("*.example"), "zk1.example", "common-name", None),
        (named("*.example"), "a.zk1.example", "common-name", wrong),
        (named("*"), "zk1", "common-name", wrong),
        (named("127.0.0.1"), "127.0.0.1", "common-name", None),
        (named("*.0.0.1"), "127.0.0.1", "common-name", wrong),
        (named("zk1").host("10.0.0.1"), "zk1", "common-name", None),
        (named("zk1").host("zk2"), "zk1", "common-name", wrong),
        (named("zk1").host("zk2"), "zk2", "common-name", None),
        (named("127.0.0.1").host("10.0.0.1"), "127.0.0.1", "common-name", wrong),
    ] {
        let server = AUTHORITY.issue(request).unwrap();
        check(&site, (server.cert_pem(), server.key_pem()), name, &settings("ca.pem", name, mode), cause)
            .await;
    }
}

#[tokio::test]
async fn the_chain_is_verified_whatever_is_said_of_names() {
    let (site, request) = (Site::new(), CertificateRequest::new("zk1"));
    let (good, other) = (AUTHORITY.issue(request.clone()).unwrap(), AUTHORITY.client("other").unwrap());
    let foreign = Authority::new().unwrap().issue(request.clone()).unwrap();
    let expired = AUTHORITY.issue(request.expired()).unwrap();
    site.copy("ca.crl", AUTHORITY.revocation_list(&[&other]).unwrap());
    for mode in ["common-name", "off"] {
        let tls = settings("ca.pem", "zk1", mode) + "crl_files = 'ca.crl'";
        for (cert, key, cause) in [
            (&good, &good, None),
            (&good, &other, Some("does not verify")),
            (&foreign, &foreign, Some("unknown issuer")),
            (&expired, &expired, Some("expired")),
            (&other, &other, Some("revoked")),
        ] {
            check(&site, (cert.cert_pem(), key.key_pem()), "zk1", &tls, cause).await;
        }
    }
}

#[tokio::test]
async fn a_common_name_does_not_escape_name_constraints() {
    let site = Site::new();
    site.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=narrow -keyout narrow.key \
             -addext 'nameConstraints=permitted;DNS:other.example' -out narrow.pem
         echo basicConstraints=CA:FALSE > leaf
         openssl req -new -key client.key -subj /CN=zk1 |
             openssl x509 -req -CA narrow.pem -CAkey narrow.key -extfile leaf -out server.pem",
    );
    let (cert, key) = (site.read("server.pem"), site.read("client.key"));
    let tls = settings("narrow.pem", "zk1", "common-name");
    check(&site, (&cert, &key), "zk1", &tls, Some("is not for the name")).await;
}

#[tokio::test]
async fn version_1_certificates_are_held_to_their_signature_and_dates() {
    let site = Site::with_signer();
    site.write("other.key", AUTHORITY.client("other").unwrap().key_pem());
    // From 3.2, OpenSSL writes version 3 unless it is told otherwise.
    site.run(
        "openssl req -new -key client.key -subj /CN=zk1 -out request
         openssl req -x509 -key other.key -subj /CN=signer -out namesake.pem
         old=$(openssl req -help 2>&1 | grep -o -e -x509v1 || true)
         sign=\"openssl req -x509 $old -config /dev/null -in request\"
         $sign -CA signer.pem -CAkey signer.key -out good.pem
         $sign -CA signer.pem -CAkey signer.key -sha1 -out weak.pem
         $sign -CA namesake.pem -CAkey other.key -out forged.pem
         touch index; echo 01 > serial
         printf '[ca]\\ndefault_ca=a\\n[a]\\ndatabase=index\\nserial=serial\\npolicy=p\\n[p]\\nCN=supplied' > ca.cnf
         openssl ca -batch -notext -config ca.cnf -md sha256 -outdir . -cert signer.pem -keyfile signer.key \
             -startdate 20000101000000Z -enddate 20010101000000Z -in request -out expired.pem
         openssl x509 -in good.pem -text | grep 'Version: 1'
         cat client.key good.pem > server.pem",
    );
    site.copy("ca.crl", AUTHORITY.revocation_list(&[]).unwrap());
    let trusting = |mode| settings("signer.pem", "zk1", mode);
    let tls_1_2 = trusting("off") + "cipher_suites = 'TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256'";
    for (cert, key, tls, cause) in [
        ("good.pem", "client.key", trusting("common-name"), None),
        ("good.pem", "client.key", trusting("strict"), Some("version 1")),
        ("good.pem", "client.key", trusting("off") + "crl_files = 'ca.crl'", Some("version 1")),
        ("good.pem", "client.key", settings("ca.pem", "zk1", "off"), Some("unknown issuer")),
        (
            "good.pem",
            "client.key",
            settings("signer.pem", "127.0.0.1", "common-name"),
            Some("not for the name"),
        ),
        ("good.pem", "other.key", trusting("off"), Some("does not verify")),
        ("good.pem", "other.key", tls_1_2, Some("does not verify")),
        ("weak.pem", "client.key", trusting("off"), Some("SHA-2")),
        ("forged.pem", "client.key", trusting("off"), Some("does not verify")),
        ("expired.pem", "client.key", trusting("off"), Some("expired at 2001")),
    ] {
        check(&site, (&site.read(cert), &site.read(key)), "zk1", &tls, cause).await;
    }

    let server = Server::builder()
        .tls(Tls::new(&AUTHORITY).unwrap().client_auth(ClientAuth::None).protocol(TlsProtocol::V1_2))
        .config(format!("ssl.keyStore.location={}", site.path("server.pem").display()))
        .start()
        .unwrap();
    assert_serves(&site.connect(server.tls_address(), &trusting("common-name")).await).await;
}
