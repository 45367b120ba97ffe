use std::{
    error::Error,
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{ErrorKind, transports::TlsError};

/// Where a setting was written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// In this file.
    File(PathBuf),
    /// In the environment variable of this name.
    Variable(String),
}

/// What is wrong with the settings: where, which key and why. It never holds a secret.
///
/// `?` turns it into an [`Error`](crate::Error) of the kind `InvalidConfig`, whose `source()` it then is.
#[derive(Clone)]
pub struct ConfigError {
    origin: Option<Origin>,
    key: String,
    cause: String,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

impl ConfigError {
    /// `key` is dotted, as in `tls.ca_file`, or empty if the fault is not one key's.
    pub(crate) fn new(key: impl Into<String>, cause: impl fmt::Display) -> Self {
        Self { origin: None, key: key.into(), cause: cause.to_string(), source: None }
    }

    /// The file that `key` names cannot be read.
    pub(crate) fn unreadable(key: impl Into<String>, path: &Path, cause: io::Error) -> Self {
        Self::new(key, format_args!("cannot read {}: {cause}", path.display())).with_source(cause)
    }

    #[cfg(not(all(
        feature = "gssapi",
        feature = "java-properties",
        feature = "key-stores",
        feature = "yaml"
    )))]
    pub(super) fn needs_feature(key: &str, feature: &str) -> Self {
        Self::new(key, format_args!("needs a build of actix-zookeeper with the `{feature}` feature"))
    }

    pub(super) fn with_source(self, source: impl Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    pub(super) fn with_source_of(self, other: &Self) -> Self {
        Self { source: other.source.clone(), ..self }
    }

    /// The same fault, seen from the table or list that holds `parent`.
    pub(super) fn below(self, parent: &str) -> Self {
        let dot = if self.key.is_empty() || self.key.starts_with('[') { "" } else { "." };
        Self { key: format!("{parent}{dot}{}", self.key), ..self }
    }

    pub(super) fn written_in(self, origin: Option<Origin>) -> Self {
        Self { origin, ..self }
    }

    /// The file or variable at fault, unless the setting was made in code.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// The key at fault, such as `tls.ca_file` or `auth[0].scheme`, if it is known.
    pub fn key(&self) -> Option<&str> {
        Some(self.key.as_str()).filter(|key| !key.is_empty())
    }

    /// What is wrong, without origin and key.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Some(Origin::File(file)) => write!(f, "{}: ", file.display())?,
            Some(Origin::Variable(name)) => write!(f, "environment variable {name}: ")?,
            None => {}
        }
        if let Some(key) = self.key() {
            write!(f, "`{key}`: ")?;
        }
        f.write_str(&self.cause)
    }
}

// `main` and `unwrap` print this form, so it is the message.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ConfigError({self})")
    }
}

impl PartialEq for ConfigError {
    fn eq(&self, other: &Self) -> bool {
        (&self.origin, &self.key, &self.cause) == (&other.origin, &other.key, &other.cause)
    }
}

impl Eq for ConfigError {}

impl Error for ConfigError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

impl From<TlsError> for crate::Error {
    fn from(error: TlsError) -> Self {
        let kind = match error {
            TlsError::File { .. }
            | TlsError::KeyMismatch { .. }
            | TlsError::NoSystemRoots { .. }
            | TlsError::NoCipherSuite { .. }
            | TlsError::InvalidServerName { .. } => ErrorKind::InvalidConfig,
            _ => ErrorKind::ConnectFailed,
        };
        Self::not_sent(kind).with_source(error)
    }
}

impl From<ConfigError> for crate::Error {
    fn from(error: ConfigError) -> Self {
        Self::not_sent(ErrorKind::InvalidConfig).with_source(error)
    }
}
