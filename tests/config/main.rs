//! Settings, and the text forms of ACLs, connect strings and ensemble configuration. No server is needed.

mod acl;
mod connect_string;
mod ensemble;
mod environment;
mod errors;
mod example;
mod files;
mod jaas;
mod java;
mod refusals;
mod serializing;

use std::{fs, path::PathBuf};

use actix_zookeeper::{
    Config, ConfigError,
    config::{SaslConfig, Secret},
};
use secrecy::ExposeSecret;
use tempfile::TempDir;

struct Directory(TempDir);

impl Directory {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    fn load(
        &self,
        name: &str,
        content: impl AsRef<[u8]>,
        variables: &[(&str, &str)],
    ) -> Result<Config, ConfigError> {
        Config::from_sources(Some(&self.write(name, content)), variables.iter().copied())
    }
}

fn load(name: &str, content: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    Directory::new().load(name, content, &[])
}

/// The secret, or the path of its file.
fn reveal(secret: &Secret) -> &str {
    match secret {
        Secret::Text(text) => text.expose_secret(),
        Secret::File(path) => path.to_str().unwrap(),
        other => panic!("{other:?} is neither text nor a file"),
    }
}

fn sasl_password(config: &Config) -> &str {
    let Some(SaslConfig::DigestMd5 { password, .. }) = &config.sasl else {
        panic!("no DIGEST-MD5 in {config:?}")
    };
    reveal(password)
}

#[track_caller]
fn assert_refused(result: Result<Config, ConfigError>, key: &str, cause: &str) {
    let error = result.expect_err(key);
    assert!(error.key().unwrap_or_default() == key && error.cause().contains(cause), "{error}");
}
