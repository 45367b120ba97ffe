//! Keeps a rustls configuration in step with the files that it is made from.

use std::{
    io,
    sync::{Arc, Mutex, PoisonError},
};

use aws_lc_rs::digest;
use rustls::{
    ClientConfig, RootCertStore, SupportedCipherSuite,
    client::WebPkiServerVerifier,
    crypto::CryptoProvider,
    pki_types::CertificateRevocationListDer,
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};

#[cfg(feature = "key-stores")]
use super::store;
use super::{
    Identity, Roots, TlsError, TlsOptions, file::Snapshot, identity, java_verifier::JavaVerifier, provider,
    trust,
};
use crate::{HostnameVerification, TlsVersion};

pub(super) struct Material {
    pub options: TlsOptions,
    state: Mutex<State>,
    /// Lets a file system that hangs hold one thread, not one for each attempt.
    reader_lock: Arc<tokio::sync::Mutex<()>>,
}

/// Each part is renewed alone, so that a half-written key does not hold back a new revocation list.
#[derive(Default)]
struct State {
    roots: Part<Arc<RootCertStore>>,
    identity: Part<Arc<CertifiedKey>>,
    lists: Vec<Part<Vec<CertificateRevocationListDer<'static>>>>,
    /// Cleared whenever a part changes.
    config: Option<ClientConfig>,
}

impl Material {
    pub fn new(options: TlsOptions) -> Self {
        let lists = options.crl_files.iter().map(|_| Part::default()).collect();
        Self { options, state: Mutex::new(State { lists, ..State::default() }), reader_lock: Arc::default() }
    }

    pub async fn refresh_in_background(self: &Arc<Self>) -> io::Result<ClientConfig> {
        let guard = self.reader_lock.clone().lock_owned().await;
        let material = self.clone();
        let refresh = tokio::task::spawn_blocking(move || {
            let _guard = guard;
            material.refresh()
        });
        Ok(refresh.await??)
    }

    /// The configuration for the files as they are now, or as they last were when usable. Blocks.
    pub fn refresh(&self) -> Result<ClientConfig, TlsError> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let State { roots, identity, lists, config } = &mut *state;

        let roots = match &self.options.roots {
            Roots::System => trust::system_roots()?,
            Roots::CaFile(path) => {
                let read = || Ok([Snapshot::read("ca_file", path, None)?]);
                roots.refresh(config, read, |[file]| trust::from_ca_file(file))?.clone()
            }
            #[cfg(feature = "key-stores")]
            Roots::TrustStore { path, password } => {
                let read = || Ok([Snapshot::read("trust_store_file", path, password.as_ref())?]);
                roots.refresh(config, read, |[file]| store::roots(file))?.clone()
            }
        };
        let identity = match &self.options.identity {
            None => None,
            Some(Identity::Files { cert_file, key_file, key_password }) => {
                let (setting, key_file) =
                    key_file.as_ref().map_or(("cert_file", cert_file), |key| ("key_file", key));
                let read = || {
                    let cert = Snapshot::read("cert_file", cert_file, None)?;
                    Ok([cert, Snapshot::read(setting, key_file, key_password.as_ref())?])
                };
                Some(identity.refresh(config, read, |[cert, key]| identity::from_files(cert, key))?)
            }
            #[cfg(feature = "key-stores")]
            Some(Identity::KeyStore { path, password, alias }) => {
                let read = || Ok([Snapshot::read("key_store_file", path, password.as_ref())?]);
                Some(identity.refresh(config, read, |[file]| store::identity(file, alias.as_deref()))?)
            }
        };
        let mut current_lists = Vec::new();
        for (part, path) in lists.iter_mut().zip(&self.options.crl_files) {
            let read = || Ok([Snapshot::read("crl_files", path, None)?]);
            current_lists.push(part.refresh(config, read, |[file]| trust::revocation_lists(file))?);
        }

        if let Some(config) = config {
            return Ok(config.clone());
        }
        let lists = current_lists.into_iter().flatten().cloned().collect();
        let built = self.build(roots, identity.cloned(), lists)?;
        Ok(config.insert(built).clone())
    }

    fn build(
        &self,
        roots: Arc<RootCertStore>,
        identity: Option<Arc<CertifiedKey>>,
        mut lists: Vec<CertificateRevocationListDer<'static>>,
    ) -> Result<ClientConfig, TlsError> {
        trust::newest_first(&mut lists);
        let checks_revocation = !lists.is_empty();
        let strict = WebPkiServerVerifier::builder_with_provider(roots.clone(), provider())
            .with_crls(lists)
            .enforce_revocation_expiration()
            .build()
            .map_err(|cause| TlsError::Protocol(rustls::Error::General(cause.to_string())))?;
        let provider = self.allowed_provider()?;
        // A server would choose a version that is offered without a suite, and then fail.
        let mut versions = vec![&TLS13, &TLS12];
        versions.retain(|version| provider.cipher_suites.iter().any(|suite| suite.version() == *version));
        let builder = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_protocol_versions(&versions)
            .map_err(TlsError::Protocol)?;
        let builder = match self.options.hostname_verification {
            HostnameVerification::Strict => builder.with_webpki_verifier(strict),
            check => {
                let checks_name = check != HostnameVerification::Off;
                let verifier = JavaVerifier { strict, roots, checks_name, checks_revocation };
                builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
        };
        Ok(match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        })
    }

    /// The provider with only the cipher suites that the options allow.
    fn allowed_provider(&self) -> Result<CryptoProvider, TlsError> {
        let TlsOptions { min_version, cipher_suites: allowed, .. } = &self.options;
        let name = |suite: &SupportedCipherSuite| format!("{:?}", suite.suite()).replace("TLS13_", "TLS_");
        let mut provider = Arc::unwrap_or_clone(provider());
        provider.cipher_suites.retain(|suite| *min_version == TlsVersion::V1_2 || suite.version() == &TLS13);
        let supported = provider.cipher_suites.iter().map(name).collect();
        provider.cipher_suites.retain(|suite| allowed.is_empty() || allowed.contains(&name(suite)));
        if provider.cipher_suites.is_empty() {
            return Err(TlsError::NoCipherSuite { supported });
        }
        Ok(provider)
    }
}

/// The last good value parsed from some files.
struct Part<T> {
    good: Option<T>,
    /// The hash of the content parsed last, and how that ended.
    parsed: Option<(Vec<u8>, Result<(), TlsError>)>,
    /// The last warning, so that a run of attempts does not repeat it.
    warned: Option<String>,
}

impl<T> Default for Part<T> {
    fn default() -> Self {
        Self { good: None, parsed: None, warned: None }
    }
}

impl<T> Part<T> {
    /// Fails only while there has never been a good value. A new value clears `config`.
    fn refresh<const N: usize>(
        &mut self,
        config: &mut Option<ClientConfig>,
        read: impl FnOnce() -> Result<[Snapshot; N], TlsError>,
        parse: impl FnOnce(&[Snapshot; N]) -> Result<T, TlsError>,
    ) -> Result<&T, TlsError> {
        let outcome = read().and_then(|files| {
            let mut hash = digest::Context::new(&digest::SHA256);
            files.iter().for_each(|file| file.hash_into(&mut hash));
            let hash = hash.finish().as_ref().to_vec();
            if let Some((_, outcome)) = self.parsed.as_ref().filter(|(last, _)| *last == hash) {
                return outcome.clone();
            }
            let outcome = parse(&files).map(|value| {
                *config = None;
                if self.good.replace(value).is_some() {
                    tracing::info!(file = ?files[0].path, "using a renewed TLS file");
                }
            });
            self.parsed = Some((hash, outcome.clone()));
            outcome
        });
        let Some(good) = &self.good else {
            return Err(outcome.expect_err("a parse that succeeded left its value"));
        };
        let warning = outcome.err().map(|error| error.to_string());
        if let Some(warning) = warning.as_ref().filter(|_| warning != self.warned) {
            tracing::warn!("keeping the last good TLS material, because {warning}");
        }
        self.warned = warning;
        Ok(good)
    }
}
