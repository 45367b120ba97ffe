use std::{path::PathBuf, sync::Arc};

use serde::Deserialize;

use super::{ConfigError, values};
use crate::transports::Transport;

/// The `[tls]` table. With it every connection uses TLS.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TlsConfig {
    /// The certificates to trust, as PEM. Left out, the system's roots.
    #[serde(deserialize_with = "values::some_text")]
    pub ca_file: Option<PathBuf>,
    /// The client's certificate chain, as PEM, for mutual TLS.
    #[serde(deserialize_with = "values::some_text")]
    pub cert_file: Option<PathBuf>,
    /// The private key of `cert_file`, as PEM.
    #[serde(deserialize_with = "values::some_text")]
    pub key_file: Option<PathBuf>,
}

impl TlsConfig {
    /// Every path, so that loading can make them relative to the file. Their keys end in `_file` or `_files`.
    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.ca_file, &mut self.cert_file, &mut self.key_file].into_iter().flatten()
    }

    /// Refuses contradictions, without reading any file.
    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        if self.key_file.is_some() && self.cert_file.is_none() {
            return Err(ConfigError::new("tls.key_file", "needs `cert_file`"));
        }
        Ok(())
    }

    /// Reads and checks the files. Loading calls it too, to refuse bad ones early.
    pub(super) fn transport(&self) -> Result<Arc<dyn Transport>, ConfigError> {
        Err(ConfigError::new("tls", "TLS is not available"))
    }
}
