use std::{fmt, path::PathBuf, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{ConfigError, Secret, values};
use crate::sasl::{DigestMd5, Mechanism, jaas::Jaas};

/// The `[sasl]` table. With it every connection authenticates before anything else is sent.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Keys")]
#[non_exhaustive]
pub enum SaslConfig {
    /// `mechanism = "digest-md5"`: a user of the servers' `DigestLoginModule`.
    DigestMd5 {
        /// The user, who becomes the `sasl` id.
        username: String,
        /// Keys: `password`, `password_file`.
        password: Secret,
    },
    /// `mechanism = "gssapi"`: Kerberos. It needs the `gssapi` feature.
    Gssapi(GssapiConfig),
    /// `jaas_file`: DIGEST-MD5 or Kerberos, as a section of a Java JAAS file says.
    Jaas(JaasConfig),
    /// A mechanism of your own.
    Custom(Arc<dyn Mechanism>),
}

/// The keys of `mechanism = "gssapi"`. With none of them, the ticket that `kinit` got is used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GssapiConfig {
    /// Who to be, such as `app@EXAMPLE.COM`. Left out, the owner of the ticket cache. A keytab needs it.
    pub principal: Option<String>,
    /// A keytab, read again for every connection, from which `kinit` fills the ticket cache when needed.
    pub keytab_file: Option<PathBuf>,
    /// The servers' principal, in which `_HOST` stands for a server's name as it is written in `servers`.
    /// Left out, the service `zookeeper` on that host, with name and realm as `krb5.conf` makes them.
    pub service_principal: Option<String>,
}

/// The keys that take the login from a Java JAAS file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JaasConfig {
    /// `jaas_file`: the file, which is read again for every connection.
    pub file: PathBuf,
    /// `jaas_section`: the section to use. Left out, `Client`.
    pub section: Option<String>,
    /// For Kerberos, as in [`GssapiConfig`]. Without a realm, it is in the realm of the section's `principal`.
    pub service_principal: Option<String>,
}

impl JaasConfig {
    /// The `Client` section of `file`.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self { file: file.into(), section: None, service_principal: None }
    }

    pub(crate) fn section(&self) -> &str {
        self.section.as_deref().unwrap_or("Client")
    }
}

impl SaslConfig {
    /// DIGEST-MD5 as `username`.
    pub fn digest_md5(username: impl Into<String>, password: impl Into<Secret>) -> Self {
        Self::DigestMd5 { username: username.into(), password: password.into() }
    }

    pub(super) fn path_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::DigestMd5 { password, .. } => password.path_mut(),
            Self::Gssapi(gssapi) => gssapi.keytab_file.as_mut(),
            Self::Jaas(jaas) => Some(&mut jaas.file),
            Self::Custom(_) => None,
        }
    }

    /// Checks the settings and the files that they name.
    pub(crate) fn mechanism(&self) -> Result<Arc<dyn Mechanism>, ConfigError> {
        match self {
            Self::DigestMd5 { username, password } => Ok(Arc::new(DigestMd5::new(username, password)?)),
            #[cfg(feature = "gssapi")]
            Self::Gssapi(config) => Ok(Arc::new(crate::sasl::Gssapi::new(config)?)),
            #[cfg(not(feature = "gssapi"))]
            Self::Gssapi(_) => Err(ConfigError::needs_feature("sasl.mechanism", "gssapi")),
            Self::Jaas(config) => Ok(Arc::new(Jaas::new(config)?)),
            Self::Custom(mechanism) => Ok(mechanism.clone()),
        }
    }
}

impl fmt::Debug for SaslConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DigestMd5 { username, password } => {
                f.debug_struct("DigestMd5").field("username", username).field("password", password).finish()
            }
            Self::Gssapi(gssapi) => f.debug_tuple("Gssapi").field(gssapi).finish(),
            Self::Jaas(jaas) => f.debug_tuple("Jaas").field(jaas).finish(),
            Self::Custom(_) => f.debug_tuple("Custom").finish_non_exhaustive(),
        }
    }
}

impl Serialize for SaslConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entries = match self {
            Self::DigestMd5 { username, password } => vec![
                ("mechanism", "digest-md5".into()),
                ("username", username.as_str().into()),
                ("password_file", values::path_value(password.path())),
            ],
            Self::Gssapi(GssapiConfig { principal, keytab_file, service_principal }) => vec![
                ("mechanism", "gssapi".into()),
                ("principal", principal.as_deref().into()),
                ("keytab_file", values::path_value(keytab_file.as_deref())),
                ("service_principal", service_principal.as_deref().into()),
            ],
            Self::Jaas(JaasConfig { file, section, service_principal }) => vec![
                ("jaas_file", values::path_value(Some(file))),
                ("jaas_section", section.as_deref().into()),
                ("service_principal", service_principal.as_deref().into()),
            ],
            Self::Custom(_) => vec![("mechanism", "custom".into())],
        };
        values::write_table(entries, serializer)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Name {
    DigestMd5,
    Gssapi,
}

fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Name>, D::Error> {
    values::choice(deserializer, &[("digest-md5", Name::DigestMd5), ("gssapi", Name::Gssapi)]).map(Some)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    #[serde(deserialize_with = "name")]
    mechanism: Option<Name>,
    #[serde(deserialize_with = "values::some_name")]
    username: Option<String>,
    #[serde(deserialize_with = "values::some_text")]
    password: Option<Secret>,
    #[serde(deserialize_with = "values::some_text")]
    password_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::some_name")]
    principal: Option<String>,
    #[serde(deserialize_with = "values::some_text")]
    keytab_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::some_name")]
    service_principal: Option<String>,
    #[serde(deserialize_with = "values::some_text")]
    jaas_file: Option<PathBuf>,
    #[serde(deserialize_with = "values::some_name")]
    jaas_section: Option<String>,
}

impl TryFrom<Keys> for SaslConfig {
    type Error = String;

    fn try_from(keys: Keys) -> Result<Self, String> {
        let owners = [
            ("username", keys.username.is_some(), Name::DigestMd5),
            ("password", keys.password.is_some(), Name::DigestMd5),
            ("password_file", keys.password_file.is_some(), Name::DigestMd5),
            ("principal", keys.principal.is_some(), Name::Gssapi),
            ("keytab_file", keys.keytab_file.is_some(), Name::Gssapi),
        ];
        if let Some(file) = keys.jaas_file {
            let given = owners.iter().find(|(_, given, _)| *given).map(|(key, ..)| *key);
            if let Some(key) = keys.mechanism.map(|_| "mechanism").or(given) {
                return Err(format!("`{key}` does not go with `jaas_file`"));
            }
            let (section, service_principal) = (keys.jaas_section, keys.service_principal);
            return Ok(Self::Jaas(JaasConfig { file, section, service_principal }));
        }
        if keys.jaas_section.is_some() {
            return Err("`jaas_section` needs `jaas_file`".into());
        }
        let mechanism = keys
            .mechanism
            .ok_or("needs `mechanism`, which is \"digest-md5\" or \"gssapi\", or `jaas_file`")?;
        let service = ("service_principal", keys.service_principal.is_some(), Name::Gssapi);
        if let Some((key, ..)) =
            owners.iter().chain([&service]).find(|(_, given, owner)| *given && *owner != mechanism)
        {
            return Err(format!("`{key}` does not go with this `mechanism`"));
        }
        let Keys { username, password, password_file, principal, keytab_file, service_principal, .. } = keys;
        Ok(match mechanism {
            Name::DigestMd5 => Self::DigestMd5 {
                username: username.ok_or("digest-md5 needs `username`")?,
                password: Secret::from_keys("password", password, password_file)?
                    .ok_or("digest-md5 needs `password` or `password_file`")?,
            },
            Name::Gssapi => Self::Gssapi(GssapiConfig { principal, keytab_file, service_principal }),
        })
    }
}
