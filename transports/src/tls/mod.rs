//! TLS over TCP, with certificates that can be renewed while the program runs.

mod diagnosis;
mod file;
mod identity;
mod java_verifier;
#[cfg(feature = "key-stores")]
mod jks;
mod material;
mod options;
mod pem;
#[cfg(feature = "key-stores")]
mod pkcs12;
mod probe;
#[cfg(feature = "key-stores")]
mod store;
mod stream;
mod trust;

use std::{fmt, io, sync::Arc};

use async_trait::async_trait;
use rustls::{
    ClientConfig,
    client::Resumption,
    crypto::{
        CryptoProvider,
        aws_lc_rs::{default_provider, kx_group},
    },
    pki_types::ServerName,
};
use tokio::io::BufReader;
use tokio_rustls::TlsConnector;

pub use self::options::{Identity, Password, Roots, TlsOptions};
pub(crate) use self::probe::answers_hello;
use self::{diagnosis::ClientAuthObserver, material::Material, stream::ExplainedStream};
use crate::{BoxedStream, Endpoint, TlsError, Transport, plaintext::open_tcp};

/// rustls alone would make one system call for each 4 KiB.
const READ_BUFFER: usize = 64 * 1024;

/// TLS 1.2 and 1.3 over TCP.
///
/// The files are read again for each connection, and parsed again when they have changed. One that has
/// become unusable is logged as a warning, and its last good content stays in use. Clones share that state.
///
/// TLS sessions are never resumed: a resumed session skips the certificates, and would outlive their
/// renewal, expiry or revocation.
#[derive(Clone)]
pub struct Tls {
    source: Source,
    server_name: Option<ServerName<'static>>,
}

#[derive(Clone)]
enum Source {
    Files(Arc<Material>),
    Fixed(Arc<ClientConfig>),
}

impl Tls {
    /// A transport with the given certificates. Nothing is read until [`Tls::load`] or the first connection.
    pub fn new(options: TlsOptions) -> Self {
        Self { source: Source::Files(Arc::new(Material::new(options))), server_name: None }
    }

    /// A transport with your own rustls settings. All of them apply but session resumption.
    pub fn from_client_config(config: impl Into<Arc<ClientConfig>>) -> Self {
        Self { source: Source::Fixed(config.into()), server_name: None }
    }

    /// Sends `name` as SNI and checks certificates against it, in place of each endpoint's host.
    pub fn with_server_name(mut self, name: &str) -> Result<Self, TlsError> {
        self.server_name = Some(parse_server_name(name)?);
        Ok(self)
    }

    /// Reads the files now, blocking, so that a fault in them shows before the first connection.
    pub fn load(&self) -> Result<(), TlsError> {
        match &self.source {
            Source::Files(material) => material.refresh().map(drop),
            Source::Fixed(_) => Ok(()),
        }
    }

    async fn client_config(&self) -> io::Result<ClientConfig> {
        match &self.source {
            Source::Files(material) => material.refresh_in_background().await,
            Source::Fixed(config) => Ok(ClientConfig::clone(config)),
        }
    }

    fn describe_roots(&self) -> String {
        match &self.source {
            Source::Files(material) => material.options.roots.to_string(),
            Source::Fixed(_) => "the roots of the rustls configuration".to_owned(),
        }
    }
}

#[async_trait]
impl Transport for Tls {
    async fn connect(&self, endpoint: &Endpoint) -> io::Result<BoxedStream> {
        let name = self.server_name.clone().map_or_else(|| parse_server_name(&endpoint.host), Ok)?;
        let (mut config, tcp) = tokio::try_join!(self.client_config(), open_tcp(endpoint))?;
        config.resumption = Resumption::disabled();
        config.enable_sni &= is_valid_sni(&name);
        let observer = ClientAuthObserver::install(&mut config);
        let connector = TlsConnector::from(Arc::new(config));
        match connector.connect(name, BufReader::with_capacity(READ_BUFFER, tcp)).await {
            Ok(stream) => Ok(Box::new(ExplainedStream::new(stream, observer))),
            Err(error) => Err(observer.explain_handshake(error, self.describe_roots())),
        }
    }

    fn is_encrypted(&self) -> bool {
        true
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tls = f.debug_struct("Tls");
        if let Source::Files(material) = &self.source {
            tls.field("options", &material.options);
        }
        tls.field("server_name", &self.server_name).finish_non_exhaustive()
    }
}

fn parse_server_name(name: &str) -> Result<ServerName<'static>, TlsError> {
    // A certificate holds an IPv6 address without its zone.
    let bare = name.split_once('%').filter(|_| name.contains(':')).map_or(name, |(address, _)| address);
    ServerName::try_from(bare.to_owned()).map_err(|_| TlsError::InvalidServerName { name: name.to_owned() })
}

/// Java's servers end a handshake whose SNI has an underscore, and Java's client then sends no SNI.
fn is_valid_sni(name: &ServerName<'_>) -> bool {
    !name.to_str().contains('_')
}

/// Never the process default, which panics when an application links two providers.
fn provider() -> Arc<CryptoProvider> {
    // The hello carries a key share for each of the first two, so a server without post-quantum key exchange
    // needs no second round trip. A TLS 1.2 server takes the first curve that it knows, and P-384 is slow.
    let kx_groups =
        vec![kx_group::X25519MLKEM768, kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..default_provider() })
}
