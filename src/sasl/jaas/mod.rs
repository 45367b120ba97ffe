//! Logging in as a section of a Java JAAS file says. The file is read again for every connection.

mod login;
mod syntax;

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Exchange, Mechanism, SaslError, blocking};
use crate::{
    ConfigError,
    config::{JaasConfig, SaslConfig, file},
    transports::Endpoint,
};

const KEY: &str = "sasl.jaas_file";

#[derive(Clone)]
pub(crate) struct Jaas {
    config: JaasConfig,
    /// Kerberos remembers its last login, so its mechanism is kept while the settings stay the same.
    last: Arc<Mutex<Option<Login>>>,
}

type Login = (SaslConfig, Arc<dyn Mechanism>);

impl Jaas {
    pub(crate) fn new(config: &JaasConfig) -> Result<Self, ConfigError> {
        let jaas = Self { config: config.clone(), last: Arc::default() };
        jaas.current()?;
        Ok(jaas)
    }

    /// The mechanism that the file asks for now. It blocks.
    fn current(&self) -> Result<Arc<dyn Mechanism>, ConfigError> {
        let settings = read(&self.config)?;
        let mut last = self.last.lock();
        if let (SaslConfig::Gssapi(now), Some((SaslConfig::Gssapi(before), mechanism))) = (&settings, &*last)
            && now == before
        {
            return Ok(mechanism.clone());
        }
        let mechanism = settings.mechanism().map_err(|error| {
            let option = match error.key() {
                Some("sasl.keytab_file") => "`keyTab`",
                Some("sasl.principal") => "`principal`",
                Some("sasl.mechanism") => "Kerberos",
                _ => return error,
            };
            fault(&self.config, format!("cannot be used: {option}: {}", error.cause()))
        })?;
        *last = Some((settings, mechanism.clone()));
        Ok(mechanism)
    }
}

#[async_trait]
impl Mechanism for Jaas {
    async fn start(&self, server: &Endpoint) -> Result<(Box<dyn Exchange>, Vec<u8>), SaslError> {
        let this = self.clone();
        let read = move || this.current().map_err(|error| SaslError::Unavailable(error.to_string()));
        blocking(read).await?.start(server).await
    }
}

/// The settings in the section, as it is now. It blocks.
pub(crate) fn read(config: &JaasConfig) -> Result<SaslConfig, ConfigError> {
    let path = &config.file;
    let text = file::read_text(path).map_err(|cause| ConfigError::unreadable(KEY, path, cause))?;
    let sections =
        syntax::parse(&text).map_err(|problem| ConfigError::new(KEY, format_args!("{path:?}, {problem}")))?;
    let settings = match sections.get(config.section()).map(Vec::as_slice) {
        Some([module]) => login::settings(module, config.service_principal.as_deref()),
        Some(_) => Err("must have exactly one login module".into()),
        None => Err(format!("is missing; the file has {:?}", sections.keys().take(20).collect::<Vec<_>>())),
    };
    settings.map_err(|problem| fault(config, problem))
}

fn fault(config: &JaasConfig, problem: String) -> ConfigError {
    ConfigError::new(KEY, format_args!("the section {:?} of {:?} {problem}", config.section(), config.file))
}
