//! SASL, added credentials and ACLs, against real servers and a real KDC.

mod acls;
mod add_auth;
#[path = "../common/mod.rs"]
mod common;
mod digest_md5;
mod gate;
mod jaas;
#[cfg(feature = "gssapi")]
mod kerberos;
mod secrecy;

use std::sync::LazyLock;

use actix_zookeeper::{
    Client, Config, Error, ErrorKind, SessionState,
    config::{SaslConfig, TlsConfig},
    messages::WhoAmI,
    watch::SessionEvents,
};
use actix_zookeeper_testkit::{Authority, Identity, Proxy, Server, Tls};

use crate::common::{config, reach, soon, until};

/// Shared servers have one user, bob, since old servers keep one user name for all logins.
const PASSWORD: &str = " bob's s3cret ";

static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::new().unwrap());
static CERTIFICATE: LazyLock<Identity> = LazyLock::new(|| AUTHORITY.client("client").unwrap());

/// Offers DIGEST-MD5 and mutual TLS, and demands neither.
static OFFERING: LazyLock<Server> = LazyLock::new(|| {
    let builder = Server::builder().tls(Tls::new(&AUTHORITY).unwrap());
    builder.sasl_user("bob", PASSWORD).start().unwrap()
});

/// Hangs up on any request that comes before SASL has ended.
static ENFORCING: LazyLock<Server> =
    LazyLock::new(|| Server::builder().sasl_user("bob", PASSWORD).enforce_sasl().start().unwrap());

fn with_sasl(servers: &str, sasl: SaslConfig) -> Config {
    let mut config = config(servers);
    config.sasl = Some(sasl);
    config
}

fn as_bob(servers: &str) -> Config {
    with_sasl(servers, SaslConfig::digest_md5("bob", PASSWORD))
}

fn over_tls(mut config: Config) -> Config {
    let mut tls = TlsConfig::default();
    tls.ca_file = Some(AUTHORITY.ca_file().into());
    tls.cert_file = Some(CERTIFICATE.cert_file().into());
    tls.key_file = Some(CERTIFICATE.key_file().into());
    config.tls = Some(tls);
    config
}

/// The connection's identities as `scheme:user`, but for its address.
async fn identities(zk: &Client) -> Vec<String> {
    let all = zk.send(WhoAmI).await.unwrap();
    all.iter().filter(|id| id.scheme != "ip").map(|id| format!("{}:{}", id.scheme, id.user)).collect()
}

/// Connecting must fail as `kind`, and not by running out of time.
async fn refusal(mut config: Config, kind: ErrorKind) -> Error {
    config.connect_timeout = None;
    let error = soon(Client::connect(config)).await.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    error
}

/// Cuts the link, and gives the events from the disconnection on.
async fn cut(zk: &Client, proxy: &Proxy) -> SessionEvents {
    let mut events = zk.events().await.unwrap();
    proxy.cut();
    reach(&mut events, SessionState::Disconnected).await;
    events
}

/// Waits until the client is kept from connecting by `cause`, and is still trying.
async fn held_up_by(zk: &Client, cause: &str) -> Error {
    let mut found = None;
    until(async || {
        let status = zk.status();
        assert!(!status.is_final && !status.state.is_connected(), "{status:?}");
        found = status.cause.filter(|error| error.to_string().contains(cause));
        found.is_some()
    })
    .await;
    found.unwrap()
}

/// Replaces a file in one step, as tools that rotate secrets do.
fn replace(path: &std::path::Path, content: impl AsRef<[u8]>) {
    let staged = path.with_extension("new");
    std::fs::write(&staged, content).unwrap();
    std::fs::rename(staged, path).unwrap();
}
