//! From the `[tls]` table to a transport.

use std::{fmt, io, sync::Arc};

use parking_lot::Mutex;

use super::{ConfigError, Secret, TlsConfig};
use crate::transports::{
    HostnameVerification, Identity, Password, Roots, Tls, TlsError, TlsOptions, TlsVersion,
};

const TRUST_STORE_PASSWORD: &str = "tls.trust_store_password";
const KEY_PASSWORD: &str = "tls.key_password";
const KEY_STORE_PASSWORD: &str = "tls.key_store_password";

/// The transport that was made last, with the settings that it was made from.
///
/// Clones share it, so that loading a config and connecting any number of clients decrypts a store once.
#[derive(Clone, Default)]
pub(super) struct Cache(Arc<Mutex<Option<(TlsConfig, Tls)>>>);

impl Cache {
    fn transport(&self, config: &TlsConfig) -> Tls {
        let mut cached = self.0.lock();
        // The fields are public, so they may have changed since the last call.
        cached.take_if(|(last, _)| option_fields(last) != option_fields(config));
        let make = || {
            let mut settings = config.clone();
            settings.cache = Self::default();
            (settings, Tls::new(options(config)))
        };
        cached.get_or_insert_with(make).1.clone()
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// Checks the settings and reads the files, blocking.
pub(super) fn load(config: &TlsConfig) -> Result<Tls, ConfigError> {
    validate(config)?;
    let mut tls = match &config.client_config {
        Some(own) => Tls::from_client_config(own.clone()),
        None => config.cache.transport(config),
    };
    if let Some(name) = &config.server_name {
        tls = tls.with_server_name(name.trim()).map_err(describe)?;
    }
    tls.load().map_err(describe)?;
    Ok(tls)
}

/// Refuses contradictions, and passwords that cannot be read.
fn validate(config: &TlsConfig) -> Result<(), ConfigError> {
    let ca = ("ca_file", config.ca_file.is_some());
    let trust_store = ("trust_store_file", config.trust_store_file.is_some());
    let cert = ("cert_file", config.cert_file.is_some());
    let key_store = ("key_store_file", config.key_store_file.is_some());
    let own = ("client_config", config.client_config.is_some());
    let lists = ("crl_files", !config.crl_files.is_empty());
    let version = ("min_version", config.min_version != TlsVersion::default());
    let suites = ("cipher_suites", !config.cipher_suites.is_empty());
    let names = ("hostname_verification", config.hostname_verification != HostnameVerification::default());
    let refuse = |key, cause| Err(ConfigError::new(format!("tls.{key}"), cause));

    let replaced_by_own =
        [ca, trust_store, cert, key_store, lists, version, suites, names].map(|key| (key, own));
    for pair in [(trust_store, ca), (key_store, cert)].into_iter().chain(replaced_by_own) {
        if let ((key, true), (other, true)) = pair {
            return refuse(key, format!("give this or `{other}`, not both"));
        }
    }
    for pair in [
        (("trust_store_password", config.trust_store_password.is_some()), trust_store),
        (("key_file", config.key_file.is_some()), cert),
        (("key_password", config.key_password.is_some()), cert),
        (("key_store_password", config.key_store_password.is_some()), key_store),
        (("key_alias", config.key_alias.is_some()), key_store),
    ] {
        if let ((key, true), (needed, false)) = pair {
            return refuse(key, format!("needs `{needed}`"));
        }
    }
    #[cfg(not(feature = "key-stores"))]
    if let Some((key, _)) = [trust_store, key_store].into_iter().find(|(_, given)| *given) {
        return Err(ConfigError::needs_feature(&format!("tls.{key}"), "key-stores"));
    }
    for (key, secret) in [
        (TRUST_STORE_PASSWORD, &config.trust_store_password),
        (KEY_PASSWORD, &config.key_password),
        (KEY_STORE_PASSWORD, &config.key_store_password),
    ] {
        secret.as_ref().map(|secret| secret.read(key)).transpose()?;
    }
    Ok(())
}

/// Every field that [`options`] reads.
fn option_fields(config: &TlsConfig) -> impl PartialEq {
    (
        [
            &config.ca_file,
            &config.trust_store_file,
            &config.cert_file,
            &config.key_file,
            &config.key_store_file,
        ],
        [&config.trust_store_password, &config.key_password, &config.key_store_password],
        (&config.key_alias, &config.crl_files, config.min_version),
        (&config.cipher_suites, config.hostname_verification),
    )
}

fn options(config: &TlsConfig) -> TlsOptions {
    let password = |key: &'static str, secret: &Option<Secret>| {
        let secret = secret.clone()?;
        Some(Password::from_fn(move || secret.read(key).map_err(io::Error::other)))
    };
    let mut options = TlsOptions::default();
    options.roots = config.ca_file.clone().map_or(Roots::System, Roots::CaFile);
    options.identity = config.cert_file.clone().map(|cert_file| Identity::Files {
        cert_file,
        key_file: config.key_file.clone(),
        key_password: password(KEY_PASSWORD, &config.key_password),
    });
    #[cfg(feature = "key-stores")]
    if let Some(path) = config.trust_store_file.clone() {
        let password = password(TRUST_STORE_PASSWORD, &config.trust_store_password);
        options.roots = Roots::TrustStore { path, password };
    }
    #[cfg(feature = "key-stores")]
    if let Some(path) = config.key_store_file.clone() {
        let password = password(KEY_STORE_PASSWORD, &config.key_store_password);
        options.identity = Some(Identity::KeyStore { path, password, alias: config.key_alias.clone() });
    }
    options.crl_files = config.crl_files.clone();
    options.min_version = config.min_version;
    options.cipher_suites = config.cipher_suites.clone();
    options.hostname_verification = config.hostname_verification;
    options
}

fn describe(error: TlsError) -> ConfigError {
    let described = match &error {
        TlsError::File { setting, path, problem } => {
            ConfigError::new(format!("tls.{setting}"), format_args!("{path:?} {problem}"))
        }
        TlsError::KeyMismatch { key_file, cert_file } if key_file != cert_file => {
            ConfigError::new("tls.key_file", &error)
        }
        TlsError::NoCipherSuite { .. } => ConfigError::new("tls.cipher_suites", &error),
        TlsError::InvalidServerName { .. } => ConfigError::new("tls.server_name", &error),
        _ => ConfigError::new("tls", &error),
    };
    described.with_source(error)
}
