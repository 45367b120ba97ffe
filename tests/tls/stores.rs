//! PKCS#12 and JKS stores.

use actix_zookeeper_testkit::{ClientAuth, Server, Tls, TlsProtocol};

use crate::{formats::command_in, support::*};

const STORES: &str = "trust_store_file = 'trust.p12'\ntrust_store_password = 'trust-me'\n\
                      key_store_file = 'keys.p12'\nkey_store_password = 'changeit'\n";

#[tokio::test]
async fn stores_from_openssl() {
    let site = Site::with_signer();
    site.install(&AUTHORITY.intermediate().unwrap().client("stored").unwrap());
    let export = |options: &str, trust: &str, keys: &str| {
        site.run(&format!(
            "cat signer.pem ca.pem > roots.pem
             openssl pkcs12 -export {options} -nokeys -in roots.pem -passout pass:{trust} -out trust.p12
             openssl pkcs12 -export {options} -in client.pem -inkey client.key -passout pass:{keys} -out keys.p12"
        ));
    };
    for options in [
        "",
        "-legacy",
        "-legacy -descert -nomaciter -noiter",
        "-keypbe NONE -certpbe NONE",
        "-nomac",
        "-keypbe AES-128-CBC -certpbe AES-192-CBC -macalg sha224",
        "-macalg sha384",
        "-macalg sha512",
        "-macalg sha512-224",
        "-macalg sha512-256",
    ] {
        export(options, "trust-me", "changeit");
        assert_eq!(site.subject(STORES).await, "CN=stored", "{options}");
    }
    for options in ["", "-legacy"] {
        export(options, "trust-me", "pässwörd-€");
        assert_eq!(site.subject(&STORES.replace("changeit", "pässwörd-€")).await, "CN=stored", "{options}");
    }
    export("", "", "");
    assert_eq!(
        site.subject("trust_store_file = 'trust.p12'\nkey_store_file = 'keys.p12'").await,
        "CN=stored"
    );
}

#[tokio::test]
async fn stores_from_keytool() {
    let site = Site::with_signer();
    site.run(
        "keytool -importcert -noprompt -file ca.pem -keystore trust.p12 -storepass trust-me
         store='-keystore keys.p12 -storepass changeit'
         keytool -genkeypair -keyalg EC -alias App -dname CN=keytool $store
         keytool -certreq -alias App $store | openssl x509 -req -CA signer.pem -CAkey signer.key -out reply.pem
         cat signer.pem >> reply.pem
         keytool -importcert -noprompt -alias App -file reply.pem $store",
    );
    assert_eq!(site.subject(STORES).await, "CN=keytool");

    site.run("keytool -genkeypair -keyalg EC -alias another -dname CN=another -keystore keys.p12 -storepass changeit");
    let choices = r#"set `key_alias` to one of ["another", "app"]"#;
    let keys = format!("{TRUST}key_store_file = 'keys.p12'\nkey_store_password = 'changeit'\n");
    site.assert_refused(&keys, "tls.key_store_file", choices);
    site.assert_refused(&format!("{keys}key_alias = 'typo'"), "tls.key_store_file", choices);
    assert_eq!(site.subject(&format!("{keys}key_alias = 'App'")).await, "CN=keytool");
}

#[tokio::test]
async fn a_jceks_store_gets_a_command_that_works() {
    let site = Site::new();
    site.run("keytool -importcert -noprompt -file ca.pem -storetype JCEKS -keystore 'my trust.jceks' -storepass changeit");
    site.assert_refused("ca_file = 'my trust.jceks'", "tls.ca_file", "JCEKS");
    site.assert_refused(&format!("{TRUST}key_store_file = 'my trust.jceks'"), "tls.key_store_file", "JCEKS");
    let message = site.assert_refused("trust_store_file = 'my trust.jceks'", "tls.trust_store_file", "JCEKS");
    site.run(&format!("{} -srcstorepass changeit -deststorepass changeit", command_in(&message, "keytool")));
    let tls =
        "trust_store_file = 'converted.p12'\ntrust_store_password = 'changeit'\nserver_name = 'zk.internal'";
    assert_serves(&site.connect(INTERNAL.server.tls_address(), tls).await).await;
}

#[test]
fn a_damaged_store_is_refused_or_read_and_never_crashes() {
    let site = Site::new();
    site.run(
        "openssl pkcs12 -export -legacy -nomac -noiter -certpbe NONE -in client.pem -inkey client.key \
         -passout pass:changeit -out keys.p12",
    );
    let whole = std::fs::read(site.path("keys.p12")).unwrap();
    let tls = format!("{TRUST}key_store_file = 'keys.p12'\nkey_store_password = 'changeit'");
    site.config("zk.invalid", &tls);
    for index in (0..whole.len()).step_by(3) {
        let mut damaged = whole.clone();
        damaged[index] ^= 0x81;
        site.write("keys.p12", damaged);
        if let Err(error) = site.load("zk.invalid", &tls) {
            assert!(error.to_string().contains("keys.p12"), "{index}: {error}");
        }
    }
}

#[test]
fn the_wrong_store_or_password_is_named() {
    let site = Site::new();
    site.run(
        "openssl pkcs12 -export -in client.pem -inkey client.key -passout pass:right -out keys.p12
         openssl pkcs12 -export -nokeys -in ca.pem -passout pass:right -out trust.p12
         head -c 500 keys.p12 > cut.p12",
    );
    for (tls, reason) in [
        ("'keys.p12'", "set `key_store_password`"),
        ("'keys.p12'\nkey_store_password = 'wrong'", "correct `key_store_password`"),
        ("'trust.p12'\nkey_store_password = 'right'", "holds no private key"),
        ("'cut.p12'\nkey_store_password = 'right'", "cut off"),
        ("'client.pem'", "is PEM"),
    ] {
        site.assert_refused(&format!("{TRUST}key_store_file = {tls}"), "tls.key_store_file", reason);
    }
    let keys_as_trust = "trust_store_file = 'keys.p12'\ntrust_store_password = 'right'";
    site.assert_refused(keys_as_trust, "tls.trust_store_file", "holds no trusted certificate");
    site.assert_refused("ca_file = 'trust.p12'", "tls.ca_file", "belongs in");
}

#[tokio::test]
async fn a_self_signed_rsa_server_from_keytool_can_be_trusted_directly() {
    let site = Site::new();
    site.run(
        "store='-keystore server.p12 -storepass changeit'
         keytool -genkeypair -keyalg RSA -keysize 2048 -dname CN=localhost -ext san=dns:localhost $store
         keytool -exportcert -file server.der $store",
    );
    let server = Server::builder()
        .tls(Tls::new(&AUTHORITY).unwrap().client_auth(ClientAuth::Want))
        .config(format!("ssl.keyStore.location={}", site.path("server.p12").display()))
        .config("ssl.keyStore.password=changeit")
        .start()
        .unwrap();
    let servers = format!("localhost:{}", server.tls_address().port());
    assert_serves(&site.connect(servers, "ca_file = 'server.der'").await).await;
}

#[tokio::test]
async fn a_server_can_have_a_p521_key() {
    let site = Site::with_signer();
    site.run(
        "openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-521 -nodes -keyout server.pem -subj /CN=p521 \
             -addext subjectAltName=IP:127.0.0.1 |
         openssl x509 -req -copy_extensions copy -CA signer.pem -CAkey signer.key -out cert.pem; cat cert.pem >> server.pem",
    );
    let server = Server::builder()
        .tls(Tls::new(&AUTHORITY).unwrap().client_auth(ClientAuth::None).protocol(TlsProtocol::V1_3))
        .config(format!("ssl.keyStore.location={}", site.path("server.pem").display()))
        .start()
        .unwrap();
    assert_serves(&site.connect(server.tls_address(), "ca_file = 'signer.pem'").await).await;
}
