//! From flags, `ZK__` variables and the config file to the client's settings.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use actix_zookeeper::{Config, ConnectString, config::Loader};

use crate::{failure::Result, output};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Settings {
    /// Servers and an optional chroot, as in zk1:2181,zk2:2181/app [default: localhost:2181]
    #[arg(long, global = true, value_name = "CONNECT")]
    pub server: Option<ConnectString>,
    /// TOML, YAML, JSON, .properties or zoo.cfg file with servers, TLS, SASL and credentials; its servers beat ZK__SERVERS [default: $ZKCTL_CONFIG]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Java client properties, a Kafka server.properties or a zoo.cfg, under any name; may be repeated
    #[arg(long, global = true, value_name = "FILE")]
    java_config: Vec<PathBuf>,
    /// Java's system properties, which the files override.
    #[arg(skip)]
    pub java_properties: Vec<(String, String)>,
    /// Limit on connecting and on each call, as in 500ms or 2m [default: 5s to connect, 30s a call]
    #[arg(long, global = true, value_name = "DURATION", value_parser = timeout)]
    timeout: Option<Duration>,
    /// Session timeout to ask the server for [default: 10s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = timeout)]
    session_timeout: Option<Duration>,
    /// Also use a server that has lost its quorum; its data may be stale
    #[arg(long, global = true)]
    pub read_only: bool,
}

impl Settings {
    pub fn load(&self) -> Result<Config> {
        let loader = self.loader(self.server.as_ref()).java_properties(self.java_properties.clone());
        let files: Vec<_> = self.config.iter().chain(&self.java_config).collect();
        if files.is_empty() {
            let file = env::var_os("ZKCTL_CONFIG").filter(|file| !file.is_empty());
            return Ok(file.into_iter().fold(loader, Loader::file).load()?);
        }
        let loader =
            self.java_config.iter().fold(self.config.iter().fold(loader, Loader::file), Loader::java_file);
        let config = loader.clone().pin_servers().load()?;
        match env::var("ZK__SERVERS").ok().and_then(|servers| servers.parse::<ConnectString>().ok()) {
            // The other variables may hold the credentials of the cluster that is not meant.
            Some(ignored) if self.server.is_none() && ignored != config.servers => {
                static NOTE: Once = Once::new();
                NOTE.call_once(|| {
                    let file = files
                        .iter()
                        .map(|file| file.display().to_string())
                        .collect::<Vec<_>>()
                        .join(" with ");
                    output::note(format_args!(
                        "{file} names other servers than ZK__SERVERS ({ignored}), so no ZK__ variable is used"
                    ));
                });
                Ok(loader.variables([("", ""); 0]).load()?)
            }
            _ => Ok(config),
        }
    }

    /// Loads the file of another cluster than the one that the environment describes.
    pub fn load_without_variables(&self, file: &Path, server: Option<&ConnectString>) -> Result<Config> {
        Ok(self.loader(server).variables([("", ""); 0]).file(file).load()?)
    }

    fn loader(&self, server: Option<&ConnectString>) -> Loader {
        let text = |timeout: Option<Duration>| timeout.map(|timeout| format!("{}ms", timeout.as_millis()));
        let flags = [
            ("servers", server.map(ToString::to_string)),
            ("connect_timeout", text(self.timeout)),
            ("request_timeout", text(self.timeout)),
            ("session_timeout", text(self.session_timeout)),
            ("allow_read_only", self.read_only.then(|| "true".to_owned())),
            // zkctl runs no arbiter, whatever the service does that shares the file.
            ("arbiter", Some("own".to_owned())),
        ];
        // Someone is waiting at the keyboard, so give up sooner than a service would.
        let loader = Loader::new().default_value("connect_timeout", "5s");
        let flags = flags.into_iter().filter_map(|(key, value)| Some((key, value?)));
        flags.fold(loader, |loader, (key, value)| loader.set(key, value))
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    match i32::try_from(timeout.as_millis()) {
        Ok(1..) => Ok(timeout),
        _ => Err("must be between 1 ms and 24 days".into()),
    }
}
