use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde::{Deserialize, Deserializer};

use super::{ConfigError, file, values};

/// A password or credential, or the file that holds it. `Debug` does not show it.
///
/// In a config file these are a pair of keys, such as `password` and `password_file`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Secret {
    /// The secret itself.
    Text(SecretString),
    /// A file that is read again for every connection. Line breaks at its end are not part of the secret.
    File(PathBuf),
}

impl Secret {
    /// The secret in the file at `path`.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self::File(path.into())
    }

    /// Joins the values of `key` and `key_file`, of which at most one may be given.
    pub(super) fn from_keys(
        key: &str,
        text: Option<Self>,
        file: Option<PathBuf>,
    ) -> Result<Option<Self>, String> {
        match (text, file) {
            (Some(_), Some(_)) => Err(format!("give `{key}` or `{key}_file`, not both")),
            (text, file) => Ok(text.or(file.map(Self::File))),
        }
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Text(_) => None,
            Self::File(path) => Some(path),
        }
    }

    pub(super) fn path_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::Text(_) => None,
            Self::File(path) => Some(path),
        }
    }

    /// The secret as it is now, which may be empty. It blocks. An error names `key`, with `_file` added.
    pub(crate) fn read(&self, key: &str) -> Result<SecretString, ConfigError> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::File(path) => match file::read_text(path) {
                Ok(text) => Ok(text.trim_end_matches(['\r', '\n']).into()),
                Err(cause) => Err(ConfigError::unreadable(format!("{key}_file"), path, cause)),
            },
        }
    }

    /// As [`read`](Self::read), but an empty secret is an error: it is an unset variable or a half-written file.
    pub(crate) fn read_non_empty(&self, key: &str) -> Result<SecretSlice<u8>, ConfigError> {
        self.non_empty(key, self.read(key)?.expose_secret().as_bytes())
    }

    /// As [`read_non_empty`](Self::read_non_empty), for a plug-in's credential, whose file need not be text.
    pub(super) fn read_bytes(&self, key: &str) -> Result<SecretSlice<u8>, ConfigError> {
        let Self::File(path) = self else { return self.read_non_empty(key) };
        let content =
            file::read(path).map_err(|cause| ConfigError::unreadable(format!("{key}_file"), path, cause))?;
        let mut secret = &content[..];
        while let [line @ .., b'\r' | b'\n'] = secret {
            secret = line;
        }
        self.non_empty(key, secret)
    }

    fn non_empty(&self, key: &str, secret: &[u8]) -> Result<SecretSlice<u8>, ConfigError> {
        match self {
            _ if !secret.is_empty() => Ok(secret.to_vec().into()),
            Self::Text(_) => Err(ConfigError::new(key, "must not be empty")),
            Self::File(path) => {
                Err(ConfigError::new(format!("{key}_file"), format_args!("{} is empty", path.display())))
            }
        }
    }
}

/// Two secrets are equal if they are the same text, or name the same path. It is not a constant-time check.
impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(ours), Self::Text(theirs)) => ours.expose_secret() == theirs.expose_secret(),
            _ => self.path() == other.path(),
        }
    }
}

impl From<SecretString> for Secret {
    fn from(text: SecretString) -> Self {
        Self::Text(text)
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// Reads the secret itself. Only text will do: YAML would turn an unquoted `0123` into `123`.
impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        values::text(deserializer).map(Self::from)
    }
}
