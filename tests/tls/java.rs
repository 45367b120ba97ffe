//! Java's client properties and JKS stores.

use std::fs;

use actix_zookeeper::{Client, Config, ConfigError};
use actix_zookeeper_testkit::Proxy;

use crate::support::*;

/// `DIR` stands for the site.
fn load(site: &Site, servers: impl std::fmt::Display, lines: &str) -> Result<Config, ConfigError> {
    let start = format!(
        "zookeeper.connect={servers}\nzookeeper.client.secure=true\nzookeeper.session.timeout.ms=60000\n\
         zookeeper.connection.timeout.ms=60000\n"
    );
    site.write("client.properties", start + &lines.replace("DIR/", site.path("").to_str().unwrap()));
    Config::from_sources(Some(&site.path("client.properties")), [("", ""); 0])
}

#[tokio::test]
async fn jks_stores_are_read_and_renewed() {
    const STORES: &str = "zookeeper.ssl.truststore.location=DIR/trust.jks\nzookeeper.ssl.truststore.type=JKS\n\
                          zookeeper.ssl.truststore.password=tr\\u00fcst-me\n\
                          zookeeper.ssl.keyStore.location=DIR/keys.jks\nzookeeper.ssl.keyStore.password=unused\n\
                          zookeeper.ssl.keyStore.passwordPath=DIR/password\n";
    let site = Site::new();
    site.install(&AUTHORITY.intermediate().unwrap().client("first").unwrap());
    site.write("password", "changeit\n");
    let export = "openssl pkcs12 -export -in client.pem -inkey client.key -name app -passout pass:changeit";
    site.run(&format!(
        "LC_ALL=C.UTF-8 keytool -importcert -noprompt -file ca.pem -storetype JKS -keystore trust.jks -storepass trüst-me
         {export} -out keys.p12
         convert='keytool -importkeystore -srckeystore keys.p12 -srcstorepass changeit -deststoretype JKS'
         $convert -destkeystore keys.jks -deststorepass changeit
         $convert -destkeystore locked.jks -deststorepass changeit -srcalias app -destkeypass another"
    ));
    let proxy = Proxy::start(TLS_1_3.tls_address()).unwrap();
    let zk = Client::connect(load(&site, proxy.address(), STORES).unwrap()).await.unwrap();
    assert_eq!(subject(&zk).await, "CN=first");

    for (right, wrong, key, cause) in [
        ("st-me", "st-you", "truststore", "correct `zookeeper.ssl.truststore.password`"),
        ("tr\\u00fcst-me", "", "truststore", "needs a password: set `zookeeper.ssl.truststore.password`"),
        ("=JKS", "=PEM", "truststore", "is a JKS store"),
        ("keys.jks", "locked.jks", "keyStore", "keytool -keypasswd"),
    ] {
        let error = load(&site, "zk.invalid", &STORES.replace(right, wrong)).unwrap_err();
        let key = format!("zookeeper.ssl.{key}.location");
        assert!(error.key() == Some(&key) && error.cause().contains(cause), "{error}");
    }
    let keys_as_trust = "trust_store_file = 'keys.jks'\ntrust_store_password = 'changeit'";
    site.assert_refused(keys_as_trust, "tls.trust_store_file", "holds no trusted certificate");

    let whole = fs::read(site.path("keys.jks")).unwrap();
    for index in (0..whole.len()).step_by(7) {
        let mut flipped = whole.clone();
        flipped[index] ^= 0x81;
        for damaged in [&flipped, &whole[..index]] {
            site.write("damaged.jks", damaged);
            let tls = format!("{TRUST}key_store_file = 'damaged.jks'\nkey_store_password = 'changeit'");
            site.assert_refused(&tls, "tls.key_store_file", "damaged.jks");
        }
    }

    // Under the same name, the renewed store is PKCS#12, as keytool writes by default.
    site.install(&AUTHORITY.client("second").unwrap());
    site.run(&format!("{export} -out keys.jks"));
    reconnect(&zk, &proxy).await;
    assert_eq!(subject(&zk).await, "CN=second");
}

#[tokio::test]
async fn protocols_and_cipher_suites_narrow_the_choice() {
    let site = Site::new();
    site.write("keys", site.read("client.key") + &site.read("client.pem"));
    let config = |servers, line: &str| {
        let stores = "zookeeper.ssl.trustStore.location=DIR/ca.pem\nzookeeper.ssl.trustStore.password=unused\n\
                      zookeeper.ssl.keyStore.location=DIR/keys\nzookeeper.ssl.keyStore.type=pem";
        load(&site, servers, &format!("{stores}\nzookeeper.ssl.{line}")).unwrap()
    };
    let (old, new) = (TLS_1_2.tls_address(), TLS_1_3.tls_address());
    for (servers, line) in [
        (old, "enabledProtocols=TLSv1.3, TLSv1.2"),
        (old, "ciphersuites=TLS_RSA_WITH_AES_128_CBC_SHA, TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"),
        (new, "cipher.suites=TLS_AES_128_GCM_SHA256"),
        (new, "protocol=TLSv1.3"),
    ] {
        assert_eq!(subject(&Client::connect(config(servers, line)).await.unwrap()).await, "CN=app", "{line}");
    }
    for (servers, line) in [(old, "enabledProtocols=TLSv1.3"), (new, "ciphersuites=TLS_AES_256_GCM_SHA384")] {
        assert_fails(config(servers, line), &["in common"]).await;
    }
}
