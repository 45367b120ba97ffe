//! Where the certificates come from.

use std::{fmt, io, path::PathBuf, sync::Arc};

use secrecy::SecretString;

use crate::{HostnameVerification, TlsVersion};

/// What a [`Tls`](crate::Tls) transport trusts and presents. By default: the system's roots, and nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TlsOptions {
    /// The authorities that may issue a server's certificate.
    pub roots: Roots,
    /// The client's own certificate, for servers that ask for one.
    pub identity: Option<Identity>,
    /// Revocation lists, PEM or DER. If there are any, each authority in a server's chain needs a current one.
    pub crl_files: Vec<PathBuf>,
    /// The oldest protocol version to accept.
    pub min_version: TlsVersion,
    /// The cipher suites to allow, by their IANA names. Those that rustls lacks are skipped. Empty allows all.
    pub cipher_suites: Vec<String>,
    /// How the server's name is checked.
    pub hostname_verification: HostnameVerification,
}

/// The authorities that may issue a server's certificate.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Roots {
    /// The operating system's, or those at `SSL_CERT_FILE` and `SSL_CERT_DIR`. Read once in a process.
    #[default]
    System,
    /// A file of PEM certificates, or one DER certificate.
    CaFile(PathBuf),
    /// A JKS or PKCS#12 store.
    #[cfg(feature = "key-stores")]
    TrustStore {
        /// The store.
        path: PathBuf,
        /// Its password, if it has one.
        password: Option<Password>,
    },
}

impl fmt::Display for Roots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::System => f.write_str("the system's roots"),
            Self::CaFile(path) => write!(f, "`ca_file` {path:?}"),
            #[cfg(feature = "key-stores")]
            Self::TrustStore { path, .. } => write!(f, "`trust_store_file` {path:?}"),
        }
    }
}

/// The client's certificate and private key.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Identity {
    /// PEM or DER files.
    Files {
        /// The certificate, with any intermediates.
        cert_file: PathBuf,
        /// The key, as PKCS#8, PKCS#1 or SEC1. `None` if it is in `cert_file`.
        key_file: Option<PathBuf>,
        /// The password of an encrypted PKCS#8 key.
        key_password: Option<Password>,
    },
    /// A JKS or PKCS#12 store.
    #[cfg(feature = "key-stores")]
    KeyStore {
        /// The store.
        path: PathBuf,
        /// Its password, if it has one.
        password: Option<Password>,
        /// Which key to use, if there are several.
        alias: Option<String>,
    },
}

/// The password of a key or a store.
#[derive(Clone)]
pub struct Password(Arc<dyn Fn() -> io::Result<SecretString> + Send + Sync>);

impl Password {
    /// A password that never changes.
    pub fn new(password: impl Into<SecretString>) -> Self {
        let password = password.into();
        Self::from_fn(move || Ok(password.clone()))
    }

    /// A password that is fetched for each connection, on a thread that may block.
    pub fn from_fn(fetch: impl Fn() -> io::Result<SecretString> + Send + Sync + 'static) -> Self {
        Self(Arc::new(fetch))
    }

    pub(super) fn fetch(&self) -> io::Result<SecretString> {
        (self.0)()
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password(..)")
    }
}
