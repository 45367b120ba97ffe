//! The client's settings: from a file, the environment or code.

mod auth;
mod connect_string;
mod error;
pub(crate) mod file;
mod java;
mod limits;
mod load;
mod reader;
mod sasl;
mod secret;
mod tls;
#[cfg(feature = "tls")]
mod tls_transport;
mod values;
mod variables;

use std::{path::Path, str::FromStr, sync::Arc, time::Duration};

use serde::{Deserialize, Deserializer, Serialize};

pub use self::{
    auth::AuthConfig,
    connect_string::{ConnectString, Host},
    error::{ConfigError, Origin},
    limits::Limits,
    load::Loader,
    sasl::{GssapiConfig, JaasConfig, SaslConfig},
    secret::Secret,
    tls::TlsConfig,
};
use crate::{
    Acl,
    sasl::Mechanism,
    transports::{Plaintext, Transport},
};

/// Every setting of a client. The fields are named as the keys of a config file are.
///
/// It comes from [`Config::load`], from [`Config::load_section`], [`Config::from_env`] or a connect string.
///
/// `Debug` shows no secret. `Serialize` writes the keys of a config file, but leaves out passwords and
/// credentials and masks `digest` hashes. The paths of secrets' files are written. `Deserialize` reads the keys
/// and does nothing else: it applies no variables and checks no files.
///
/// ```
/// use std::time::Duration;
/// use actix_zookeeper::{Config, config::{SaslConfig, Secret}};
///
/// let mut config: Config = "zk1:2181,zk2:2181/app".parse()?;
/// config.session_timeout = Duration::from_secs(20);
/// config.sasl = Some(SaslConfig::digest_md5("app", Secret::file("/run/secrets/zookeeper")));
/// # Ok::<(), actix_zookeeper::ConfigError>(())
/// ```
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The ensemble, and an optional chroot. Default: `localhost:2181`.
    pub servers: ConnectString,
    /// The session timeout to ask for. Servers grant 2 to 20 of their ticks unless set otherwise. Default: 10 s.
    #[serde(deserialize_with = "values::duration", serialize_with = "values::write_duration")]
    pub session_timeout: Duration,
    /// How long to try for the first session; `None` (`"never"`) is without end. Default: 15 s.
    #[serde(
        deserialize_with = "values::duration_or_never",
        serialize_with = "values::write_duration_or_never"
    )]
    pub connect_timeout: Option<Duration>,
    /// How long a call may take, waiting for a connection included. Default: 30 s.
    #[serde(deserialize_with = "values::duration", serialize_with = "values::write_duration")]
    pub request_timeout: Duration,
    /// Whether to use a server that has lost its quorum, for reads that may be stale. Default: no.
    #[serde(deserialize_with = "values::flag")]
    pub allow_read_only: bool,
    /// What follows when the session expires. Default: a new session.
    pub on_expiry: OnExpiry,
    /// Whether several reads may share one request, where that is safe for the server. Default: yes.
    #[serde(deserialize_with = "values::flag")]
    pub merge_reads: bool,
    /// Whether to take the server list from the ensemble's dynamic configuration. Default: no.
    #[serde(deserialize_with = "values::flag")]
    pub follow_reconfig: bool,
    /// Where the client's actors run. Default: on a thread of their own.
    pub arbiter: ArbiterChoice,
    /// The ACL of nodes that are created without one. Default: `world:anyone:cdrwa`.
    #[serde(deserialize_with = "values::acl", serialize_with = "values::write_masked_acl")]
    pub default_acl: Vec<Acl>,
    /// Bounds on queues and sizes.
    #[serde(deserialize_with = "values::table")]
    pub limits: Limits,
    /// TLS for every connection. Default: plaintext.
    #[serde(deserialize_with = "values::switch", skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsConfig>,
    /// SASL for every connection. Default: none.
    #[serde(deserialize_with = "values::switch", skip_serializing_if = "Option::is_none")]
    pub sasl: Option<SaslConfig>,
    /// Credentials to add on every connection. Default: none.
    #[serde(deserialize_with = "values::tables")]
    pub auth: Vec<AuthConfig>,
}

/// What a client does when its session has expired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OnExpiry {
    /// `"new-session"`: announce the expiry, end waiting calls and watches, and open a new session.
    #[default]
    NewSession,
    /// `"stop"`: stay expired, so that every later call fails.
    Stop,
}

impl<'de> Deserialize<'de> for OnExpiry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        values::choice(deserializer, &[("new-session", Self::NewSession), ("stop", Self::Stop)])
    }
}

/// Where a client's actors run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ArbiterChoice {
    /// `"own"`: on a thread of their own, so that a blocked application cannot stop the pings.
    #[default]
    Own,
    /// `"caller"`: on the actix arbiter that connects, which saves a thread hop on each call.
    Caller,
}

impl<'de> Deserialize<'de> for ArbiterChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        values::choice(deserializer, &[("own", Self::Own), ("caller", Self::Caller)])
    }
}

impl Config {
    /// The default settings for these servers.
    pub fn new(servers: ConnectString) -> Self {
        Self {
            servers,
            session_timeout: Duration::from_secs(10),
            connect_timeout: Some(Duration::from_secs(15)),
            request_timeout: Duration::from_secs(30),
            allow_read_only: false,
            on_expiry: OnExpiry::default(),
            merge_reads: true,
            follow_reconfig: false,
            arbiter: ArbiterChoice::default(),
            default_acl: vec![Acl::open()],
            limits: Limits::default(),
            tls: None,
            sasl: None,
            auth: Vec::new(),
        }
    }

    /// Makes every relative path start from `directory`.
    ///
    /// [`Config::load`] does this. Call it yourself after deserializing a `Config` in another way.
    pub fn resolve_paths(&mut self, directory: impl AsRef<Path>) {
        let tls = self.tls.iter_mut().flat_map(TlsConfig::paths_mut);
        let sasl = self.sasl.as_mut().and_then(SaslConfig::path_mut);
        let auth = self.auth.iter_mut().filter_map(|auth| auth.credential.path_mut());
        for path in tls.chain(sasl).chain(auth) {
            *path = directory.as_ref().join(&path);
        }
    }

    /// Refuses values that are out of range or contradict each other, and files that cannot be used.
    ///
    /// It reads those files, so it blocks. Loading and connecting both call it.
    pub fn validate(&self) -> Result<(), ConfigError> {
        self.servers.validate()?;
        validate_timeout("session_timeout", self.session_timeout)?;
        self.connect_timeout.map_or(Ok(()), |timeout| validate_timeout("connect_timeout", timeout))?;
        validate_timeout("request_timeout", self.request_timeout)?;
        if self.default_acl.is_empty() {
            return Err(ConfigError::new("default_acl", "needs at least one entry"));
        }
        let acl = self.default_acl.iter().try_for_each(Acl::validate);
        acl.map_err(|cause| ConfigError::new("default_acl", cause))?;
        self.limits.validate()?;
        self.transport()?;
        self.mechanism()?;
        self.auth.iter().enumerate().try_for_each(|(index, auth)| auth.validate(index, &self.limits))
    }

    /// The transport that these settings ask for: TLS with its files loaded, or else plaintext.
    pub fn transport(&self) -> Result<Arc<dyn Transport>, ConfigError> {
        match &self.tls {
            Some(tls) => tls.transport(),
            None => Ok(Arc::new(Plaintext)),
        }
    }

    pub(crate) fn mechanism(&self) -> Result<Option<Arc<dyn Mechanism>>, ConfigError> {
        self.sasl.as_ref().map(SaslConfig::mechanism).transpose()
    }
}

// The handshake carries milliseconds as an `i32`; the same bound keeps every deadline within an `Instant`.
fn validate_timeout(key: &str, timeout: Duration) -> Result<(), ConfigError> {
    match i32::try_from(timeout.as_millis()) {
        Ok(1..) => Ok(()),
        _ => Err(ConfigError::new(key, "must be between 1 ms and 24 days")),
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new(ConnectString::default())
    }
}

impl From<ConnectString> for Config {
    fn from(servers: ConnectString) -> Self {
        Self::new(servers)
    }
}

/// The default settings for the servers of a connect string. The environment is not consulted.
impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(servers: &str) -> Result<Self, ConfigError> {
        servers.parse().map(Self::new)
    }
}
