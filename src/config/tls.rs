use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{ConfigError, Secret, values};
#[cfg(feature = "tls")]
use crate::transports::rustls::ClientConfig;
use crate::transports::{HostnameVerification, TlsVersion, Transport};

/// The `[tls]` table. With it every connection uses TLS, and the server's certificate is always verified.
///
/// The files are read again for every connection, so they can be renewed while the client runs. A build
/// without the `tls` feature refuses the table, and one without `key-stores` refuses JKS and PKCS#12 stores.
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
    /// The authorities to trust, as a JKS or PKCS#12 store.
    pub trust_store_file: Option<PathBuf>,
    /// Keys: `trust_store_password`, `trust_store_password_file`.
    pub trust_store_password: Option<Secret>,
    /// The client's certificate and any intermediates, as PEM or DER, for mutual TLS.
    pub cert_file: Option<PathBuf>,
    /// The private key of `cert_file`, as PEM or DER. Left out, the key is in `cert_file`.
    pub key_file: Option<PathBuf>,
    /// For an encrypted key. Keys: `key_password`, `key_password_file`.
    pub key_password: Option<Secret>,
    /// The client's certificate and key, as a JKS or PKCS#12 store.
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
    /// The cipher suites to allow, by their IANA names. Those that the client lacks are skipped. Empty allows all.
    pub cipher_suites: Vec<String>,
    /// How the server's name is checked: `"strict"`, the default, `"common-name"` or `"off"`.
    pub hostname_verification: HostnameVerification,
    /// Your own rustls settings, in place of everything here but `server_name`. Only in code.
    #[cfg(feature = "tls")]
    pub client_config: Option<Arc<ClientConfig>>,
    #[cfg(feature = "tls")]
    pub(super) cache: super::tls_transport::Cache,
}

#[cfg(feature = "tls")]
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

    /// Checks the settings and reads the files, blocking.
    pub(super) fn transport(&self) -> Result<Arc<dyn Transport>, ConfigError> {
        #[cfg(feature = "tls")]
        return Ok(Arc::new(super::tls_transport::load(self)?));
        #[cfg(not(feature = "tls"))]
        Err(ConfigError::needs_feature("tls", "tls"))
    }
}

impl Serialize for TlsConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let file = |path: &Option<PathBuf>| values::path_value(path.as_deref());
        let secret_file =
            |secret: &Option<Secret>| values::path_value(secret.as_ref().and_then(Secret::path));
        let entries = [
            ("ca_file", file(&self.ca_file)),
            ("trust_store_file", file(&self.trust_store_file)),
            ("trust_store_password_file", secret_file(&self.trust_store_password)),
            ("cert_file", file(&self.cert_file)),
            ("key_file", file(&self.key_file)),
            ("key_password_file", secret_file(&self.key_password)),
            ("key_store_file", file(&self.key_store_file)),
            ("key_store_password_file", secret_file(&self.key_store_password)),
            ("key_alias", self.key_alias.as_deref().into()),
            ("crl_files", self.crl_files.iter().map(|path| path.to_string_lossy()).collect()),
            ("server_name", self.server_name.as_deref().into()),
            ("min_version", name_in(&VERSIONS, self.min_version).into()),
            ("cipher_suites", self.cipher_suites.clone().into()),
            ("hostname_verification", name_in(&VERIFICATIONS, self.hostname_verification).into()),
            // Loading refuses this key, so the table is never mistaken for one that trusts the system's roots.
            #[cfg(feature = "tls")]
            ("client_config", self.client_config.as_ref().map(|_| "custom").into()),
        ];
        values::write_table(entries, serializer)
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
    #[serde(deserialize_with = "values::texts")]
    cipher_suites: Vec<String>,
    #[serde(deserialize_with = "verification")]
    hostname_verification: HostnameVerification,
}

const VERSIONS: [(&str, TlsVersion); 2] = [("1.2", TlsVersion::V1_2), ("1.3", TlsVersion::V1_3)];
const VERIFICATIONS: [(&str, HostnameVerification); 3] = [
    ("strict", HostnameVerification::Strict),
    ("common-name", HostnameVerification::CommonName),
    ("off", HostnameVerification::Off),
];

fn name_in<T: PartialEq>(choices: &[(&'static str, T)], value: T) -> Option<&'static str> {
    choices.iter().find(|(_, known)| *known == value).map(|(name, _)| *name)
}

fn verification<'de, D: Deserializer<'de>>(deserializer: D) -> Result<HostnameVerification, D::Error> {
    values::choice(deserializer, &VERIFICATIONS)
}

fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TlsVersion, D::Error> {
    values::choice(deserializer, &VERSIONS)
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
            cipher_suites: keys
                .cipher_suites
                .iter()
                .flat_map(|list| list.split(','))
                .map(|name| name.trim().into())
                .collect(),
            hostname_verification: keys.hostname_verification,
            #[cfg(feature = "tls")]
            client_config: None,
            #[cfg(feature = "tls")]
            cache: Default::default(),
        })
    }
}
