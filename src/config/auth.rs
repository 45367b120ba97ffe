use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretSlice};
use serde::{Deserialize, Serialize, Serializer};

use super::{ConfigError, Limits, Secret, values};
use crate::ErrorKind;

/// The header, the type, and the lengths of the scheme and the credential.
const REQUEST_OVERHEAD: usize = 20;

/// One `[[auth]]` table: a credential that is sent on every connection, as `addauth` in `zkCli.sh` does once.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Keys")]
#[non_exhaustive]
pub struct AuthConfig {
    /// `digest`, or the scheme of a server plug-in.
    pub scheme: String,
    /// For `digest` it is `user:password`. It is sent as it is, so use TLS. Keys: `credential`, `credential_file`.
    pub credential: Secret,
}

impl AuthConfig {
    /// A credential of any scheme.
    pub fn new(scheme: impl Into<String>, credential: impl Into<Secret>) -> Self {
        Self { scheme: scheme.into(), credential: credential.into() }
    }

    /// The credential that [`Acl::digest`](crate::Acl::digest) with the same user and password lets in.
    pub fn digest(user: &str, password: &str) -> Self {
        Self::new("digest", [user, ":", password].concat())
    }

    /// The credential as it is now. It blocks.
    pub(crate) fn read_credential(&self) -> Result<SecretSlice<u8>, ConfigError> {
        self.read_as("auth.credential")
    }

    fn read_as(&self, key: &str) -> Result<SecretSlice<u8>, ConfigError> {
        if self.scheme != "digest" {
            return self.credential.read_bytes(key);
        }
        let credential = self.credential.read_non_empty(key)?;
        // The server would accept it, and then show the whole of it as the user's name.
        if !credential.expose_secret().contains(&b':') {
            return Err(ConfigError::new(key, "a digest credential is written user:password"));
        }
        Ok(credential)
    }

    pub(super) fn validate(&self, index: usize, limits: &Limits) -> Result<(), ConfigError> {
        if self.scheme.is_empty()
            || self.scheme.contains(|character: char| character == ':' || character.is_whitespace())
        {
            return Err(ConfigError::new(
                format!("auth[{index}].scheme"),
                "must be one word, such as \"digest\"",
            ));
        }
        let key = format!("auth[{index}].credential");
        // A server would hang up on it, on every link.
        let size = REQUEST_OVERHEAD + self.scheme.len() + self.read_as(&key)?.expose_secret().len();
        if size > limits.request_size {
            return Err(ConfigError::new(
                key,
                ErrorKind::RequestTooLarge { size, limit: limits.request_size },
            ));
        }
        Ok(())
    }
}

impl Serialize for AuthConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let file = values::path_value(self.credential.path());
        values::write_table([("scheme", self.scheme.as_str().into()), ("credential_file", file)], serializer)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    #[serde(default, deserialize_with = "values::some_name")]
    scheme: Option<String>,
    #[serde(default, deserialize_with = "values::some_text")]
    credential: Option<Secret>,
    #[serde(default, deserialize_with = "values::some_text")]
    credential_file: Option<PathBuf>,
}

impl TryFrom<Keys> for AuthConfig {
    type Error = String;

    fn try_from(keys: Keys) -> Result<Self, String> {
        let credential = Secret::from_keys("credential", keys.credential, keys.credential_file)?;
        let scheme = keys.scheme.ok_or("needs `scheme`, such as \"digest\"")?;
        Ok(Self::new(scheme, credential.ok_or("needs `credential` or `credential_file`")?))
    }
}
