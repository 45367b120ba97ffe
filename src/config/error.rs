use std::{fmt, path::PathBuf};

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    origin: Option<Origin>,
    key: String,
    cause: String,
}

impl ConfigError {
    /// `key` is dotted, as in `tls.ca_file`, or empty if the fault is not one key's.
    pub(crate) fn new(key: impl Into<String>, cause: impl fmt::Display) -> Self {
        Self { origin: None, key: key.into(), cause: cause.to_string() }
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

impl std::error::Error for ConfigError {}
