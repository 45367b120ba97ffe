//! From a file and the environment to a checked `Config`.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{
    Config, ConfigError, Origin,
    file::{Table, read_table},
    java::{JavaFiles, has_java_extension},
    reader::Reader,
    variables::Variables,
};

impl Config {
    /// Reads a `.toml`, `.yaml`, `.yml` or `.json` file, applies the `ZK__` environment variables over it, and
    /// checks the result and every file that it names.
    ///
    /// Relative paths in the file start from the file's directory. A `.properties` or `.cfg` file is read as
    /// [`Loader::java_file`] reads it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Loader::new().file(path).load()
    }

    /// As [`Config::load`], for the table at `section` of your application's own file.
    ///
    /// `section` is a key such as `zookeeper` or `stores.zookeeper`. The rest of the file is ignored.
    pub fn load_section(path: impl AsRef<Path>, section: &str) -> Result<Self, ConfigError> {
        Loader::new().file(path).section(section).load()
    }

    /// As [`Config::load`] with no file: the `ZK__` environment variables over the defaults.
    pub fn from_env() -> Result<Self, ConfigError> {
        Loader::new().load()
    }

    /// As [`Config::load`], with `variables` in place of the process's environment.
    pub fn from_sources(
        file: Option<&Path>,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Self, ConfigError> {
        file.into_iter().fold(Loader::new().variables(variables), Loader::file).load()
    }
}

/// Loads a [`Config`] for a program that has defaults or a command line of its own.
///
/// Each of these overrides the ones before it: the program's defaults, Java's files, the file, the `ZK__`
/// variables, and the values given to [`set`](Self::set).
///
/// ```
/// use actix_zookeeper::config::Loader;
///
/// let config = Loader::new().default_value("connect_timeout", "5s").set("servers", "zk1,zk2").load()?;
/// assert_eq!(config.servers.hosts.len(), 2);
/// # Ok::<(), actix_zookeeper::ConfigError>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Loader {
    defaults: Table,
    file: Option<PathBuf>,
    java_properties: Vec<(String, String)>,
    java_files: Vec<PathBuf>,
    section: Option<String>,
    pin_servers: bool,
    /// `None` stands for the process's environment.
    variables: Option<Vec<(OsString, OsString)>>,
    fixed: Table,
}

impl Loader {
    /// A loader that reads the process's environment and no file.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a top-level key another default. `value` is written as in a variable.
    pub fn default_value(mut self, key: &str, value: impl Into<String>) -> Self {
        self.defaults.insert(key.into(), value.into().into());
        self
    }

    /// Reads this file.
    pub fn file(mut self, path: impl AsRef<Path>) -> Self {
        self.file = Some(path.as_ref().into());
        self
    }

    /// Also reads this file, whatever its name, as ZooKeeper's or Kafka's client properties or as a `zoo.cfg`.
    ///
    /// Of several such files, a later one overrides an earlier one. As in Java, their relative paths start from
    /// the working directory.
    pub fn java_file(mut self, path: impl AsRef<Path>) -> Self {
        self.java_files.push(path.as_ref().into());
        self
    }

    /// Also reads what a Java program would get as `-Dkey=value`. As in Java, its files override these.
    pub fn java_properties(
        mut self,
        properties: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.java_properties.extend(properties.into_iter().map(|(key, value)| (key.into(), value.into())));
        self
    }

    /// Reads only the file's table at this key, as [`Config::load_section`] does.
    pub fn section(mut self, key: impl Into<String>) -> Self {
        self.section = Some(key.into());
        self
    }

    /// Ignores `ZK__SERVERS` if a file names its servers. Other variables still apply.
    ///
    /// Use it for a file that a person has named in order to choose a cluster.
    pub fn pin_servers(mut self) -> Self {
        self.pin_servers = true;
        self
    }

    /// Reads these variables in place of the process's environment. Of several with one name, the last counts.
    pub fn variables(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        self.variables =
            Some(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        self
    }

    /// Sets a top-level key, whatever the file and the variables say. `value` is written as in a variable.
    pub fn set(mut self, key: &str, value: impl Into<String>) -> Self {
        self.fixed.insert(key.into(), value.into().into());
        self
    }

    /// Reads the settings, and checks them and every file that they name.
    pub fn load(mut self) -> Result<Config, ConfigError> {
        if let Some(file) = self.file.take_if(|file| has_java_extension(file)) {
            if self.section.is_some() {
                let error = ConfigError::new("", "is a Java file, which has no tables; load it as a whole");
                return Err(error.written_in(Some(Origin::File(file))));
            }
            self.java_files.insert(0, file);
        }
        let java = JavaFiles::read(&self.java_properties, &self.java_files)?;
        let file = self.file.as_deref();
        let in_file = || file.map(|file| Origin::File(file.into()));
        let table = file.map(|file| select(read_table(file)?, self.section.as_deref())).transpose();
        let table = table.map_err(|error| error.written_in(in_file()))?.unwrap_or_default();

        let mut variables = Variables::collect(self.variables.unwrap_or_else(|| env::vars_os().collect()))?;
        if self.pin_servers && (table.contains_key("servers") || java.name_servers()) {
            variables.ignore("servers");
        }
        self.fixed.keys().for_each(|key| variables.ignore(key));
        let mut table: Table = table.into_iter().chain(self.fixed).collect();
        let translation = java.translate(variables.apply(&table)?)?;
        translation.add_to(&mut table);
        let table = self.defaults.into_iter().chain(table).collect();
        let config = build(Reader(variables.apply(&table)?), file).map_err(|error| {
            let origin = variables.origin_of(&error, &table).or_else(in_file);
            translation.restate(&error).unwrap_or_else(|| error.written_in(origin))
        })?;
        java.check(&config)?;
        Ok(config)
    }
}

fn select(table: Table, section: Option<&str>) -> Result<Table, ConfigError> {
    let Some(section) = section else { return Ok(table) };
    let found = section.split('.').try_fold(table, |mut table, key| table.remove(key)?.into_table().ok());
    found.ok_or_else(|| ConfigError::new("", format_args!("has no table `{section}`")))
}

fn build(settings: Reader, file: Option<&Path>) -> Result<Config, ConfigError> {
    let mut config = Config::deserialize(settings)?;
    if let Some(file) = file {
        // Absolute, as the files are read again later, when the working directory may be another.
        let file = std::path::absolute(file).map_err(|cause| ConfigError::new("", cause))?;
        config.resolve_paths(file.parent().unwrap_or(&file));
    }
    config.validate()?;
    Ok(config)
}
