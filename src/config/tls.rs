use std::{fmt, io, path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};

use super::{ConfigError, Secret, values};
use crate::transports::{
    Identity, Password, Roots, Tls, TlsError, TlsOptions, TlsVersion, Transport, rustls::ClientConfig,
};

/// The `[tls]` table. With it every connection uses TLS, and the server's certificate is always verified.
///
/// The files are read again for every connection, so they can be renewed while the client runs.
///
/// ```
/// use actix_zookeeper::{Config, config::{Secret, TlsConfig}};
///
/// let mut tls = TlsConfig::default();
/// tls.ca_file = Some("ca.pem".into());
/// tls.key_store_file = Some("client.p12".into());
/// tls.key_store_password = Some(Secret::file("/run/secrets/key-store"));
///
/// let mut config: Config = "zk1:2281,zk2:2281".parse()?;
/// config.tls = Some(tls);
/// # Ok::<(), actix_zookeeper::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Keys")]
#[non_exhaustive]
pub struct TlsConfig {
    /// The authorities to trust, as PEM or DER. With no trust store either, the system's roots.
    pub ca_file: Option<PathBuf>,
    /// The authorities to trust, as a PKCS#12 store.
    pub trust_store_file: Option<PathBuf>,
    /// Keys: `trust_store_password`, `trust_store_password_file`.
    pub trust_store_password: Option<Secret>,
    /// The client's certificate and any intermediates, as PEM or DER, for mutual TLS.
    pub cert_file: Option<PathBuf>,
    /// The private key of `cert_file`, as PEM or DER. Left out, the key is in `cert_file`.
    pub key_file: Option<PathBuf>,
    /// For an encrypted key. Keys: `key_password`, `key_password_file`.
    pub key_password: Option<Secret>,
    /// The client's certificate and key, as a PKCS#12 store.
    pub key_store_file: Option<PathBuf>,
    /// Keys: `key_store_password`, `key_store_password_file`.
    pub key_store_password: Option<Secret>,
    /// Which key of `key_store_file` to use, if it holds several.
    pub key_alias: Option<String>,
    /// Revocation lists, as PEM or DER. If there are any, each authority in a server's chain needs a current one.
    pub crl_files: Vec<PathBuf>,
    /// The name to send as SNI and to find in the certificate. Left out, each server's name in `servers`.
    pub server_name: Option<String>,
    /// The oldest version to accept: `"1.2"`, the default, or `"1.3"`.
    pub min_version: TlsVersion,
    /// Your own rustls settings, in place of everything here but `server_name`. Only in code.
    pub client_config: Option<Arc<ClientConfig>>,
    loaded: Loaded,
}

/// The transport made last, with the settings that it was made from.
///
/// Clones share it, so that loading a config and connecting any number of clients decrypts a store once.
#[derive(Clone, Default)]
struct Loaded(Arc<Mutex<Option<(SecretString, Tls)>>>);

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl From<ClientConfig> for TlsConfig {
    fn from(config: ClientConfig) -> Self {
        Self { client_config: Some(Arc::new(config)), ..Self::default() }
    }
}

impl TlsConfig {
    /// Every path, so that loading can make them relative to the file. Their keys end in `_file` or `_files`.
    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let files = [
            &mut self.ca_file,
            &mut self.trust_store_file,
            &mut self.cert_file,
            &mut self.key_file,
            &mut self.key_store_file,
        ];
        let passwords =
            [&mut self.trust_store_password, &mut self.key_password, &mut self.key_store_password];
        let password_files = passwords.into_iter().flatten().filter_map(Secret::path_mut);
        files.into_iter().flatten().chain(&mut self.crl_files).chain(password_files)
    }

    /// Refuses contradictions and passwords that cannot be read, without opening any certificate.
    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        let ca = ("ca_file", self.ca_file.is_some());
        let trust_store = ("trust_store_file", self.trust_store_file.is_some());
        let cert = ("cert_file", self.cert_file.is_some());
        let key_store = ("key_store_file", self.key_store_file.is_some());
        let own = ("client_config", self.client_config.is_some());
        let lists = ("crl_files", !self.crl_files.is_empty());
        let version = ("min_version", self.min_version != TlsVersion::default());
        let refuse = |key, cause| Err(ConfigError::new(format!("tls.{key}"), cause));

        let replaced_by_own = [ca, trust_store, cert, key_store, lists, version].map(|key| (key, own));
        for pair in [(trust_store, ca), (key_store, cert)].into_iter().chain(replaced_by_own) {
            if let ((key, true), (other, true)) = pair {
                return refuse(key, format!("give this or `{other}`, not both"));
            }
        }
        for pair in [
            (("trust_store_password", self.trust_store_password.is_some()), trust_store),
            (("key_file", self.key_file.is_some()), cert),
            (("key_password", self.key_password.is_some()), cert),
            (("key_store_password", self.key_store_password.is_some()), key_store),
            (("key_alias", self.key_alias.is_some()), key_store),
        ] {
            if let ((key, true), (needed, false)) = pair {
                return refuse(key, format!("needs `{needed}`"));
            }
        }
        let mut passwords = self.passwords().into_iter();
        passwords.try_for_each(|(key, secret)| {
            secret.map_or(Ok(()), |secret| read_password(key, secret).map(drop))
        })
    }

    /// Reads and checks the files, blocking. Loading calls it too, to refuse bad ones early.
    pub(super) fn transport(&self) -> Result<Arc<dyn Transport>, ConfigError> {
        let mut tls = match &self.client_config {
            Some(config) => Tls::from_client_config(config.clone()),
            None => self.transport_from_files(),
        };
        if let Some(name) = &self.server_name {
            tls = tls.with_server_name(name.trim()).map_err(describe)?;
        }
        tls.load().map_err(describe)?;
        Ok(Arc::new(tls))
    }

    fn transport_from_files(&self) -> Tls {
        // The fields are public, and may have changed since the last call. `Debug` covers all but passwords.
        let texts = self.passwords().map(|(_, secret)| match secret {
            Some(Secret::Text(text)) => text.expose_secret(),
            _ => "",
        });
        let settings = SecretString::from(format!("{self:?}{texts:?}"));
        let mut loaded = self.loaded.0.lock();
        loaded.take_if(|(last, _)| last.expose_secret() != settings.expose_secret());
        loaded.get_or_insert_with(|| (settings, Tls::new(self.options()))).1.clone()
    }

    fn passwords(&self) -> [(&'static str, Option<&Secret>); 3] {
        [
            ("tls.trust_store_password", self.trust_store_password.as_ref()),
            ("tls.key_password", self.key_password.as_ref()),
            ("tls.key_store_password", self.key_store_password.as_ref()),
        ]
    }

    fn options(&self) -> TlsOptions {
        let [trust_store_password, key_password, key_store_password] =
            self.passwords().map(|(key, secret)| {
                let secret = secret?.clone();
                Some(Password::from_fn(move || read_password(key, &secret).map_err(io::Error::other)))
            });
        let mut options = TlsOptions::default();
        options.roots = match (self.ca_file.clone(), self.trust_store_file.clone()) {
            (Some(path), _) => Roots::CaFile(path),
            (None, Some(path)) => Roots::TrustStore { path, password: trust_store_password },
            (None, None) => Roots::System,
        };
        options.identity = match (self.cert_file.clone(), self.key_store_file.clone()) {
            (Some(cert_file), _) => {
                Some(Identity::Files { cert_file, key_file: self.key_file.clone(), key_password })
            }
            (None, Some(path)) => {
                Some(Identity::KeyStore { path, password: key_store_password, alias: self.key_alias.clone() })
            }
            (None, None) => None,
        };
        options.crl_files = self.crl_files.clone();
        options.min_version = self.min_version;
        options
    }
}

fn read_password(key: &str, secret: &Secret) -> Result<SecretString, ConfigError> {
    let bytes = secret.read(key)?;
    let text = str::from_utf8(bytes.expose_secret());
    text.map(Into::into).map_err(|_| ConfigError::new(format!("{key}_file"), "is not UTF-8 text"))
}

fn describe(error: TlsError) -> ConfigError {
    match &error {
        TlsError::File { setting, path, problem } => {
            ConfigError::new(format!("tls.{setting}"), format_args!("{path:?} {problem}"))
        }
        TlsError::KeyMismatch { key_file, cert_file } if key_file != cert_file => {
            ConfigError::new("tls.key_file", error)
        }
        TlsError::InvalidServerName { .. } => ConfigError::new("tls.server_name", error),
        _ => ConfigError::new("tls", error),
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    #[serde(deserialize_with = "values::some_text")]
    ca_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::some_text")]
    trust_store_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::some_text")]
    trust_store_password: Option<Secret>,
    #[serde(deserialize_with = "values::some_text")]
    trust_store_password_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::some_text")]
    cert_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::some_text")]
    key_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::some_text")]
    key_password: Option<Secret>,
    #[serde(deserialize_with = "values::some_text")]
    key_password_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::some_text")]
    key_store_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::some_text")]
    key_store_password: Option<Secret>,
    #[serde(deserialize_with = "values::some_text")]
    key_store_password_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::some_text")]
    key_alias: Option<String>,
    #[serde(deserialize_with = "values::some_text")]
    server_name: Option<String>,
    #[serde(deserialize_with = "values::texts")]
    crl_files: Vec<String>,
    #[serde(deserialize_with = "version")]
    min_version: TlsVersion,
}

fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TlsVersion, D::Error> {
    values::choice(deserializer, &[("1.2", TlsVersion::V1_2), ("1.3", TlsVersion::V1_3)])
        .map_err(|error| serde::de::Error::custom(format_args!("{error}, in quotes")))
}

impl TryFrom<Keys> for TlsConfig {
    type Error = String;

    fn try_from(keys: Keys) -> Result<Self, String> {
        Ok(Self {
            ca_file: keys.ca_file,
            trust_store_file: keys.trust_store_file,
            trust_store_password: Secret::from_keys(
                "trust_store_password",
                keys.trust_store_password,
                keys.trust_store_password_file,
            )?,
            cert_file: keys.cert_file,
            key_file: keys.key_file,
            key_password: Secret::from_keys("key_password", keys.key_password, keys.key_password_file)?,
            key_store_file: keys.key_store_file,
            key_store_password: Secret::from_keys(
                "key_store_password",
                keys.key_store_password,
                keys.key_store_password_file,
            )?,
            key_alias: keys.key_alias,
            crl_files: keys.crl_files.into_iter().map(PathBuf::from).collect(),
            server_name: keys.server_name,
            min_version: keys.min_version,
            ..Self::default()
        })
    }
}
