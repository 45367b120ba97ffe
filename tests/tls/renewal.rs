//! Files that change while the client runs.

use actix_zookeeper::{Client, messages::Create};
use actix_zookeeper_testkit::{Authority, Proxy};

use crate::{
    front::{Front, Route},
    support::*,
};

#[tokio::test]
async fn a_renewed_certificate_is_used_from_the_next_connection_in_the_same_session() {
    for server in both_versions() {
        let (site, proxy) = (Site::new(), Proxy::start(server.tls_address()).unwrap());
        let zk = site.connect(proxy.address(), MUTUAL).await;
        zk.send(Create::new("/renewal", "").ephemeral()).await.unwrap();

        site.install(&AUTHORITY.client("renewed").unwrap());
        assert_eq!(subject(&zk).await, "CN=app");
        reconnect(&zk, &proxy).await;
        assert_eq!(subject(&zk).await, "CN=renewed");
        assert!(zk.exists("/renewal").await.unwrap().is_some());
    }
}

#[tokio::test]
async fn every_stage_of_a_slow_renewal_keeps_the_last_good_files() {
    let (site, proxy) = (Site::new(), Proxy::start(TLS_1_3.tls_address()).unwrap());
    let zk = site.connect(proxy.address(), MUTUAL).await;
    let renewed = AUTHORITY.client("renewed").unwrap();
    let (cert, key) = (renewed.cert_pem(), renewed.key_pem());
    for (name, content, expected) in [
        ("client.pem", None, "CN=app"),
        ("client.pem", Some(""), "CN=app"),
        ("client.pem", Some(&cert[..200]), "CN=app"),
        ("client.pem", Some(cert), "CN=app"),
        ("client.key", Some(&key[..100]), "CN=app"),
        ("ca.pem", Some(&AUTHORITY.ca_pem()[..200]), "CN=app"),
        ("client.key", Some(key), "CN=renewed"),
    ] {
        match content {
            Some(content) => site.write(name, content),
            None => std::fs::remove_file(site.path(name)).unwrap(),
        }
        reconnect(&zk, &proxy).await;
        assert_eq!(subject(&zk).await, expected, "{name}: {content:?}");
    }
}

#[tokio::test]
async fn a_store_and_its_password_are_renewed_one_after_the_other() {
    let (site, proxy) = (Site::new(), Proxy::start(TLS_1_3.tls_address()).unwrap());
    let export = "openssl pkcs12 -export -in client.pem -inkey client.key -out keys.p12 -passout pass:";
    site.run(&format!("{export}first; echo first > password"));
    let tls = format!("{TRUST}key_store_file = 'keys.p12'\nkey_store_password_file = 'password'");
    let zk = site.connect(proxy.address(), &tls).await;

    site.install(&AUTHORITY.client("renewed").unwrap());
    site.run(&format!("{export}second"));
    reconnect(&zk, &proxy).await;
    assert_eq!(subject(&zk).await, "CN=app");
    site.write("password", "second\n");
    reconnect(&zk, &proxy).await;
    assert_eq!(subject(&zk).await, "CN=renewed");
}

#[tokio::test]
async fn the_session_outlives_a_change_of_authority() {
    let (site, successor) = (Site::new(), Authority::new().unwrap());
    let [old, new] = [&*AUTHORITY, &successor].map(|authority| {
        let identity = authority.server().unwrap();
        [Route::new(None, identity.cert_pem(), identity.key_pem(), TLS_1_2.address())]
    });
    let proxy = Proxy::start(Front::start(old).await.address).unwrap();
    let zk = site.connect(proxy.address(), TRUST).await;
    let session = zk.status().session_id;

    proxy.set_target(Front::start(new).await.address);
    proxy.cut();
    let is_unknown = || zk.status().cause.is_some_and(|cause| cause.to_string().contains("unknown issuer"));
    until(async || is_unknown()).await;
    site.write("ca.pem", successor.ca_pem());
    assert_serves(&zk).await;
    assert_eq!(zk.status().session_id, session);
}

#[tokio::test]
async fn a_setting_changed_after_loading_takes_effect() {
    let site = Site::new();
    site.run(
        "openssl pkcs8 -topk8 -in client.key -passout pass:sesame -out locked.key; mv locked.key client.key",
    );
    let mut config = site.config(TLS_1_3.tls_address(), &format!("{MUTUAL}key_password = 'sesame'"));
    config.tls.as_mut().unwrap().key_password = Some("wrong".into());
    let error = Client::connect(config.clone()).await.unwrap_err();
    assert!(error.to_string().contains("correct `key_password`"), "{error}");

    let (other, tls) = (AUTHORITY.client("other").unwrap(), config.tls.as_mut().unwrap());
    (tls.cert_file, tls.key_file) = (Some(other.cert_file().into()), Some(other.key_file().into()));
    assert_eq!(subject(&Client::connect(config).await.unwrap()).await, "CN=other");
}
