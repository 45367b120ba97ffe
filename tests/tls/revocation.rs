//! Revocation lists.

use actix_zookeeper_testkit::Proxy;

use crate::{
    front::{Front, Route},
    support::*,
};

/// With the lists of both authorities in the internal server's chain, as they are before and after its revocation.
fn site_with_lists() -> Site {
    let site = Site::new();
    site.copy("root.crl", AUTHORITY.revocation_list(&[]).unwrap());
    let unrelated = INTERNAL.issuer.client("unrelated").unwrap();
    site.copy("before.crl", INTERNAL.issuer.revocation_list(&[&unrelated]).unwrap());
    site.copy("after.crl", INTERNAL.issuer.revocation_list(&[&unrelated, &INTERNAL.identity]).unwrap());
    site
}

fn with_lists(files: &str) -> String {
    format!("{INTERNAL_NAME}crl_files = {files}\n")
}

#[tokio::test]
async fn lists_admit_a_good_server_and_refuse_a_revoked_one() {
    let (site, server) = (site_with_lists(), INTERNAL.server.tls_address());
    site.run("cat root.crl before.crl > both.crl; openssl crl -in after.crl -outform DER -out after.der");
    assert_serves(&site.connect(server, &with_lists("['root.crl', 'before.crl']")).await).await;
    assert_serves(&site.connect(server, &with_lists("'both.crl'")).await).await;
    for files in ["['root.crl', 'after.crl']", "['root.crl', 'after.der']", "['both.crl', 'after.crl']"] {
        assert_fails(site.config(server, &with_lists(files)), &["has been revoked"]).await;
    }
}

#[tokio::test]
async fn every_authority_needs_a_list() {
    let site = site_with_lists();
    for files in ["'root.crl'", "'before.crl'"] {
        let config = site.config(INTERNAL.server.tls_address(), &with_lists(files));
        assert_fails(config, &["no revocation list covers", "`crl_files`"]).await;
    }
    site.assert_refused(&with_lists("'ca.pem'"), "tls.crl_files", "holds no revocation list");
}

#[tokio::test]
async fn an_outdated_list_is_not_believed() {
    let site = Site::with_signer();
    site.run(
        "printf '[ca]\ndefault_ca=own\n[own]\ndatabase=index\ncrlnumber=number\ndefault_md=sha256\n' > ca.cnf
         touch index; echo 01 > number
         openssl ca -config ca.cnf -cert signer.pem -keyfile signer.key -gencrl -out old.crl \
             -crl_lastupdate 20200101000000Z -crl_nextupdate 20200201000000Z
         openssl req -x509 -key client.key -subj /CN=server -CA signer.pem -CAkey signer.key -out server.pem \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
    );
    let route = Route::new(None, &site.read("server.pem"), &site.read("client.key"), TLS_1_2.address());
    let config =
        site.config(Front::start([route]).await.address, "ca_file = 'signer.pem'\ncrl_files = 'old.crl'");
    assert_fails(config, &["went out of date at 2020-02-01", "`crl_files`"]).await;
}

#[tokio::test]
async fn a_new_list_counts_from_the_next_connection_even_while_other_files_are_half_written() {
    let site = site_with_lists();
    site.copy("live.crl", site.path("before.crl"));
    let proxy = Proxy::start(INTERNAL.server.tls_address()).unwrap();
    let tls = with_lists("['root.crl', 'live.crl']") + "cert_file = 'client.pem'\nkey_file = 'client.key'";
    let zk = site.connect(proxy.address(), &tls).await;
    reconnect(&zk, &proxy).await;

    site.copy("live.crl", site.path("after.crl"));
    for name in ["client.key", "ca.pem", "root.crl"] {
        site.write(name, &site.read(name)[..100]);
    }
    proxy.cut();
    let is_revoked = || zk.status().cause.is_some_and(|cause| cause.to_string().contains("has been revoked"));
    until(async || is_revoked()).await;

    // Losing the list does not lift it.
    std::fs::remove_file(site.path("live.crl")).unwrap();
    let attempts = proxy.accepted_connections();
    until(async || proxy.accepted_connections() > attempts + 2).await;
    assert!(is_revoked());
}
