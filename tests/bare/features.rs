//! A setting whose feature is off is an error that names the feature.

use std::{fs, path::Path};

use actix_zookeeper::Config;

fn refusal(variables: &[(&str, &str)]) -> String {
    Config::from_sources(None, variables.iter().copied()).unwrap_err().to_string()
}

#[test]
fn yaml() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bare.yaml");
    fs::write(&file, "servers: zk1").unwrap();
    assert!(Config::load(file).unwrap_err().to_string().contains("`yaml` feature"));
}

#[test]
fn java_properties() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bare.properties");
    fs::write(&file, "zookeeper.connect=zk1").unwrap();
    assert!(Config::load(file).unwrap_err().to_string().contains("`java-properties` feature"));
}

#[test]
fn kerberos_in_a_jaas_file() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bare.conf");
    let module = "com.sun.security.auth.module.Krb5LoginModule";
    fs::write(&file, format!("Client {{ {module} required useTicketCache=true; }};")).unwrap();
    assert!(refusal(&[("ZK__SASL__JAAS_FILE", file.to_str().unwrap())]).contains("`gssapi` feature"));
}

#[test]
fn gssapi() {
    assert!(refusal(&[("ZK__SASL__MECHANISM", "gssapi")]).contains("`gssapi` feature"));
}

#[cfg(feature = "tls")]
#[test]
fn key_stores() {
    for name in ["ZK__TLS__KEY_STORE_FILE", "ZK__TLS__TRUST_STORE_FILE"] {
        let error = refusal(&[(name, "store.p12")]);
        assert!(error.contains(name) && error.contains("`key-stores` feature"), "{error}");
    }
}

#[cfg(not(feature = "tls"))]
#[tokio::test]
async fn tls_never_becomes_plaintext() {
    use actix_zookeeper::{Client, ErrorKind, config::TlsConfig};

    assert!(refusal(&[("ZK__TLS", "true")]).contains("`tls` feature"));
    assert!(refusal(&[("ZK__TLS__CA_FILE", "ca.pem")]).contains("`tls` feature"));

    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let mut config: Config = server.local_addr().unwrap().to_string().parse().unwrap();
    config.tls = Some(TlsConfig::default());
    let error = Client::connect(config).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidConfig && error.to_string().contains("`tls` feature"),
        "{error}"
    );
    assert!(server.accept().is_err(), "the client connected");
}
