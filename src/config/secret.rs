use std::{
    io,
    path::{Path, PathBuf},
};

use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde::{Deserialize, Deserializer};

use super::{ConfigError, file::read_bounded, values};

const MAX_FILE_MIB: u64 = 1;

/// A password or credential, or the file that holds it. `Debug` does not show it.
///
/// In a config file these are a pair of keys, such as `password` and `password_file`.
#[derive(Clone, Debug)]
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

    pub(super) fn path_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::Text(_) => None,
            Self::File(path) => Some(path),
        }
    }

    /// The secret as it is now, which may be empty. It blocks. An error names `key`, with `_file` added.
    pub(crate) fn read(&self, key: &str) -> Result<SecretSlice<u8>, ConfigError> {
        match self {
            Self::Text(text) => Ok(text.expose_secret().as_bytes().to_vec().into()),
            Self::File(path) => read_file(path).map_err(|cause| {
                ConfigError::new(
                    format!("{key}_file"),
                    format_args!("cannot read {}: {cause}", path.display()),
                )
            }),
        }
    }

    /// As [`read`](Self::read), but an empty secret is an error: it is an unset variable or a half-written file.
    pub(crate) fn read_non_empty(&self, key: &str) -> Result<SecretSlice<u8>, ConfigError> {
        let secret = self.read(key)?;
        match self {
            _ if !secret.expose_secret().is_empty() => Ok(secret),
            Self::Text(_) => Err(ConfigError::new(key, "must not be empty")),
            Self::File(path) => {
                Err(ConfigError::new(format!("{key}_file"), format_args!("{} is empty", path.display())))
            }
        }
    }
}

fn read_file(path: &Path) -> io::Result<SecretSlice<u8>> {
    let content = read_bounded(path, MAX_FILE_MIB)?;
    if content.starts_with(b"\xff\xfe") || content.starts_with(b"\xfe\xff") {
        return Err(io::Error::other("it is saved as UTF-16; save it as UTF-8"));
    }
    let mut secret = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content);
    while let [line @ .., b'\r' | b'\n'] = secret {
        secret = line;
    }
    Ok(secret.to_vec().into())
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
