//! The shared servers, and a directory that holds one client's files.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    time::Duration,
};

use actix_zookeeper::{
    Acl, Client, Config, ConfigError, ErrorKind, Perms,
    messages::{Create, GetAcl},
};
use actix_zookeeper_testkit::{
    Authority, CertificateRequest, ClientAuth, Identity, Proxy, Server, Tls, TlsProtocol,
};
use tempfile::TempDir;

pub use crate::common::{PATIENCE, until};

pub const TRUST: &str = "ca_file = 'ca.pem'\n";
pub const MUTUAL: &str = "ca_file = 'ca.pem'\ncert_file = 'client.pem'\nkey_file = 'client.key'\n";

pub static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::new().unwrap());

/// A second authority that the servers trust, whose key `openssl` can sign with.
static OPENSSL_AUTHORITY: LazyLock<[String; 2]> = LazyLock::new(|| {
    let site = Site::empty();
    site.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=signer \
         -keyout signer.key -out signer.pem",
    );
    [site.read("signer.pem"), site.read("signer.key")]
});

/// Servers that demand a client certificate, each speaking one version.
pub static TLS_1_2: LazyLock<Server> = LazyLock::new(|| mutual_server(TlsProtocol::V1_2));
pub static TLS_1_3: LazyLock<Server> = LazyLock::new(|| mutual_server(TlsProtocol::V1_3));

fn mutual_server(protocol: TlsProtocol) -> Server {
    // The server reads it at its first connection, so it lies among the authority's files, which stay.
    let file = AUTHORITY.ca_file().with_file_name(format!("{protocol:?}.pem"));
    fs::write(&file, [AUTHORITY.ca_pem(), &OPENSSL_AUTHORITY[0]].concat()).unwrap();
    let trusted = format!("ssl.trustStore.location={}", file.display());
    Server::builder().tls(Tls::new(&AUTHORITY).unwrap().protocol(protocol)).config(trusted).start().unwrap()
}

pub fn both_versions() -> [&'static Server; 2] {
    [&TLS_1_2, &TLS_1_3]
}

/// A server in its release's default version that asks for no certificate. Its own is for `zk.internal`,
/// from an intermediate authority.
pub struct Internal {
    pub server: Server,
    pub issuer: Authority,
    pub identity: Identity,
}

/// A second name of that server, as Docker Compose names a container.
pub const COMPOSE_NAME: &str = "shop_zookeeper_1";

pub const INTERNAL_NAME: &str = "ca_file = 'ca.pem'\nserver_name = 'zk.internal'\n";

pub static INTERNAL: LazyLock<Internal> = LazyLock::new(|| {
    let issuer = AUTHORITY.intermediate().unwrap();
    let identity =
        issuer.issue(CertificateRequest::new("internal").host("zk.internal").host(COMPOSE_NAME)).unwrap();
    let tls = Tls::new(&AUTHORITY).unwrap().identity(&identity).client_auth(ClientAuth::None);
    Internal { server: Server::builder().tls(tls).start().unwrap(), issuer, identity }
});

/// The directory of a config file.
pub struct Site(TempDir);

impl Site {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the files of [`MUTUAL`], for the client `CN=app`.
    pub fn new() -> Self {
        let site = Self::empty();
        site.write("ca.pem", AUTHORITY.ca_pem());
        site.install(&AUTHORITY.client("app").unwrap());
        site
    }

    /// Also with `signer.pem` and `signer.key`, an authority for keys that other tools make.
    pub fn with_signer() -> Self {
        let site = Self::new();
        site.write("signer.pem", &OPENSSL_AUTHORITY[0]);
        site.write("signer.key", &OPENSSL_AUTHORITY[1]);
        site
    }

    pub fn install(&self, identity: &Identity) {
        self.write("client.pem", identity.cert_pem());
        self.write("client.key", identity.key_pem());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn copy(&self, name: &str, source: impl AsRef<Path>) {
        self.write(name, fs::read(source).unwrap());
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs shell commands here.
    pub fn run(&self, script: &str) {
        let output = Command::new("sh")
            .args(["-ec", script])
            .env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData")
            .current_dir(&self.0)
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
    }

    /// Writes `zookeeper.toml` with `tls` as its `[tls]` table, and loads it.
    pub fn load(&self, servers: impl Display, tls: &str) -> Result<Config, ConfigError> {
        let timeouts = "session_timeout = '60s'\nconnect_timeout = '60s'";
        self.write("zookeeper.toml", format!("servers = '{servers}'\n{timeouts}\n[tls]\n{tls}"));
        Config::from_sources(Some(&self.path("zookeeper.toml")), [("", ""); 0])
    }

    pub fn config(&self, servers: impl Display, tls: &str) -> Config {
        self.load(servers, tls).unwrap_or_else(|error| panic!("{tls}: {error}"))
    }

    pub async fn connect(&self, servers: impl Display, tls: &str) -> Client {
        Client::connect(self.config(servers, tls)).await.unwrap_or_else(|error| panic!("{tls}: {error}"))
    }

    /// Who the TLS 1.3 server takes a client with these settings for.
    pub async fn subject(&self, tls: &str) -> String {
        subject(&self.connect(TLS_1_3.tls_address(), tls).await).await
    }

    /// Checks that loading fails at `key` for this reason, and returns the whole message.
    #[track_caller]
    pub fn assert_refused(&self, tls: &str, key: &str, reason: &str) -> String {
        let error = self.load("zk.invalid", tls).expect_err(tls);
        assert!(error.key() == Some(key) && error.cause().contains(reason), "{tls}: {error}");
        error.to_string()
    }
}

/// The `x509` identity of the present connection.
pub async fn subject(zk: &Client) -> String {
    let node = Create::new("/subject-", "").ephemeral().sequential().acl([Acl::auth(Perms::ALL)]);
    let (acl, _) = zk.send(GetAcl::new(zk.send(node).await.unwrap())).await.unwrap();
    assert!(acl.len() == 1 && acl[0].scheme == "x509", "{acl:?}");
    acl[0].id.clone()
}

pub async fn assert_serves(zk: &Client) {
    assert!(zk.children("/").await.unwrap().contains(&"zookeeper".to_owned()));
}

/// Checks that connecting fails with a message that has all these parts.
pub async fn assert_fails(mut config: Config, parts: &[&str]) {
    // Connecting goes on until its deadline, and on a loaded machine a short one passes before the answer.
    let mut timeout = Duration::from_millis(150);
    loop {
        config.connect_timeout = Some(timeout);
        let error = Client::connect(config.clone()).await.expect_err("it connected");
        assert_eq!(error.kind(), ErrorKind::ConnectFailed, "{error}");
        if parts.iter().all(|part| error.to_string().contains(part)) {
            return;
        }
        assert!(timeout < PATIENCE / 4, "{parts:?} are not all in: {error}");
        timeout *= 2;
    }
}

/// Cuts the connection, and waits until the same session is served over a new one.
pub async fn reconnect(zk: &Client, proxy: &Proxy) {
    let (session, before) = (zk.status().session_id, proxy.accepted_connections());
    proxy.cut();
    until(async || proxy.accepted_connections() > before).await;
    assert_serves(zk).await;
    assert_eq!(zk.status().session_id, session);
}
