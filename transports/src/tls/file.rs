//! One file of certificates, keys or revocation lists, as it was at one moment.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use aws_lc_rs::digest;
use secrecy::{ExposeSecret, SecretString, zeroize::Zeroizing};

use super::{Password, TlsError};
use crate::file::read_bounded;

const MAX_MIB: u64 = 256;

/// A file's content at one moment, with the password that opens it.
pub(super) struct Snapshot {
    pub setting: &'static str,
    pub path: PathBuf,
    pub bytes: Zeroizing<Vec<u8>>,
    password: Option<SecretString>,
}

impl Snapshot {
    pub fn read(setting: &'static str, path: &Path, password: Option<&Password>) -> Result<Self, TlsError> {
        let mut file = Self { setting, path: path.to_owned(), bytes: Zeroizing::default(), password: None };
        file.bytes =
            read_bounded(path, MAX_MIB).map_err(|cause| file.error(format!("cannot be read: {cause}")))?;
        file.password = (password.map(Password::fetch).transpose())
            .map_err(|cause| file.error(format!("cannot be opened without its password: {cause}")))?;
        match file.bytes.as_slice() {
            [] => Err(file.error("is empty")),
            [0xce, 0xce, 0xce, 0xce, ..] => Err(file.error(format!(
                "is a Java JCEKS store: convert it with `keytool -importkeystore -srckeystore {} \
                 -destkeystore converted.p12 -deststoretype PKCS12`, and give the result as `key_store_file` or \
                 `trust_store_file`",
                file.shell_path()
            ))),
            _ => Ok(file),
        }
    }

    pub fn error(&self, problem: impl fmt::Display) -> TlsError {
        TlsError::File { setting: self.setting, path: self.path.clone(), problem: problem.to_string() }
    }

    pub fn password(&self) -> Option<&str> {
        self.password.as_ref().map(ExposeSecret::expose_secret)
    }

    /// The path as one word of a command.
    pub fn shell_path(&self) -> String {
        // Only a NUL cannot be quoted, and a file with one in its name cannot have been read.
        shlex::try_quote(&self.path.to_string_lossy()).unwrap_or_default().into_owned()
    }

    pub fn hash_into(&self, hash: &mut digest::Context) {
        for part in [&self.bytes, self.password().unwrap_or_default().as_bytes()] {
            hash.update(&part.len().to_le_bytes());
            hash.update(part);
        }
    }

    pub fn is_jks(&self) -> bool {
        self.bytes.starts_with(&[0xfe, 0xed, 0xfe, 0xed])
    }

    pub fn contains(&self, text: &str) -> bool {
        self.bytes.windows(text.len()).any(|window| window == text.as_bytes())
    }
}
