//! From flags, `ZK__` variables and the config file to the client's settings.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use actix_zookeeper::{Config, ConnectString};

use crate::failure::Result;

/// Someone is waiting at the keyboard, so give up sooner than a service would.
const DEFAULTS: [(&str, &str); 1] = [("connect_timeout", "5s")];

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Settings {
    /// Servers and an optional chroot, as in zk1:2181,zk2:2181/app [default: localhost:2181]
    #[arg(long, global = true, value_name = "CONNECT")]
    pub server: Option<ConnectString>,
    /// TOML, YAML or JSON file with servers, TLS, SASL and credentials [default: $ZKCTL_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Limit on connecting and on each call, as in 500ms or 2m [default: 5s to connect, 30s a call]
    #[arg(long, global = true, value_name = "DURATION", value_parser = timeout)]
    timeout: Option<Duration>,
    /// Session timeout to ask the server for [default: 10s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = timeout)]
    session_timeout: Option<Duration>,
    /// Also use a server that has lost its quorum; its data may be stale
    #[arg(long, global = true)]
    read_only: bool,
}

impl Settings {
    pub fn load(&self) -> Result<Config> {
        let named = env::var_os("ZKCTL_CONFIG").filter(|file| !file.is_empty()).map(PathBuf::from);
        self.load_from(self.config.as_deref().or(named.as_deref()), env::vars_os(), self.server.as_ref())
    }

    /// Another cluster's file. The environment describes the first cluster, so it does not apply.
    pub fn load_other(&self, file: &Path, server: Option<&ConnectString>) -> Result<Config> {
        self.load_from(Some(file), [].into_iter(), server)
    }

    fn load_from(
        &self,
        file: Option<&Path>,
        environment: impl Iterator<Item = (OsString, OsString)>,
        server: Option<&ConnectString>,
    ) -> Result<Config> {
        let text = |timeout: Option<Duration>| timeout.map(|timeout| format!("{}ms", timeout.as_millis()));
        let flags = [
            ("ZK__SERVERS", server.map(ToString::to_string)),
            ("ZK__CONNECT_TIMEOUT", text(self.timeout)),
            ("ZK__REQUEST_TIMEOUT", text(self.timeout)),
            ("ZK__SESSION_TIMEOUT", text(self.session_timeout)),
            ("ZK__ALLOW_READ_ONLY", self.read_only.then(|| "true".to_owned())),
            // zkctl runs no arbiter, whatever the service does that shares the file.
            ("ZK__ARBITER", Some("own".to_owned())),
        ];
        let flags = flags.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
        let loader = actix_zookeeper::config::Loader::new().variables(environment.chain(flags));
        let loader = DEFAULTS.iter().fold(loader, |loader, (key, value)| loader.default_value(key, *value));
        Ok(file.into_iter().fold(loader, |loader, file| loader.file(file)).load()?)
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    match i32::try_from(timeout.as_millis()) {
        Ok(1..) => Ok(timeout),
        _ => Err("must be between 1 ms and 24 days".into()),
    }
}
