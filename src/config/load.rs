//! From a file and the environment to a checked `Config`.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use ::config::{FileFormat, Format, Map, Value};

use super::{Config, ConfigError, Origin, file::read_bounded, nesting, overrides::Overrides};

const MAX_FILE_MIB: u64 = 1;

impl Config {
    /// Reads a `.toml`, `.yaml`, `.yml` or `.json` file, applies the `ZK__` environment variables over it, and
    /// checks the result and every file that it names.
    ///
    /// Relative paths in the file start from the file's directory.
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
/// Each of these overrides the ones before it: the program's defaults, the file, the `ZK__` variables, and the
/// values given to [`set`](Self::set).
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
    defaults: Map<String, Value>,
    file: Option<PathBuf>,
    section: Option<String>,
    pin_servers: bool,
    /// `None` stands for the process's environment.
    variables: Option<Vec<(OsString, OsString)>>,
    fixed: Map<String, Value>,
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

    /// Reads only the file's table at this key, as [`Config::load_section`] does.
    pub fn section(mut self, key: impl Into<String>) -> Self {
        self.section = Some(key.into());
        self
    }

    /// Ignores `ZK__SERVERS` if the file names its servers. Other variables still apply.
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
    pub fn load(self) -> Result<Config, ConfigError> {
        let file = self.file.as_deref();
        let in_file = || file.map(|file| Origin::File(file.into()));
        let table = file.map(|file| select(read_table(file)?, self.section.as_deref())).transpose();
        let table =
            table.map_err(|cause| ConfigError::new("", cause).written_in(in_file()))?.unwrap_or_default();

        let mut overrides = Overrides::collect(self.variables.unwrap_or_else(|| env::vars_os().collect()))?;
        if self.pin_servers && table.contains_key("servers") {
            overrides.ignore("servers");
        }
        self.fixed.keys().for_each(|key| overrides.ignore(key));
        let mut settings =
            Value::from(self.defaults.into_iter().chain(table).chain(self.fixed).collect::<Map<_, _>>());
        overrides.apply(&mut settings)?;
        build(settings, file).map_err(|error| {
            let origin = overrides.origin_of(&error).or_else(in_file);
            error.written_in(origin)
        })
    }
}

fn select(table: Map<String, Value>, section: Option<&str>) -> Result<Map<String, Value>, String> {
    let Some(section) = section else { return Ok(table) };
    let found = section.split('.').try_fold(table, |mut table, key| table.remove(key)?.into_table().ok());
    found.ok_or_else(|| format!("has no table `{section}`"))
}

fn build(settings: Value, file: Option<&Path>) -> Result<Config, ConfigError> {
    let mut config: Config = settings.try_deserialize().map_err(describe_value_error)?;
    if let Some(file) = file {
        // Absolute, as the files are read again later, when the working directory may be another.
        let file = std::path::absolute(file).map_err(|cause| ConfigError::new("", cause))?;
        config.resolve_paths(file.parent().unwrap_or(&file));
    }
    config.validate()?;
    config.transport()?;
    Ok(config)
}

fn read_table(file: &Path) -> Result<Map<String, Value>, String> {
    let content = read_bounded(file, MAX_FILE_MIB).map_err(|cause| format!("cannot be read: {cause}"))?;
    let format = match file.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("toml") => FileFormat::Toml,
        Some("yaml" | "yml") => FileFormat::Yaml,
        Some("json") => FileFormat::Json,
        _ => return Err("the name must end in .toml, .yaml, .yml or .json".into()),
    };
    let text = str::from_utf8(&content).map_err(|_| "is not UTF-8 text; save it as UTF-8")?;
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        // More likely a failed write than a wish for localhost without TLS.
        return Err("is empty".into());
    }
    match format {
        FileFormat::Toml => nesting::check_toml(text)?,
        FileFormat::Yaml => nesting::check_yaml(text)?,
        _ => {}
    }
    format.parse(None, text).map_err(|error| {
        let hint = text.lines().position(|line| line.contains('\u{a0}'));
        let hint = hint.map(|index| format!(" (line {} holds a no-break space)", index + 1));
        describe_syntax_error(&error.to_string()) + &hint.unwrap_or_default()
    })
}

/// Keeps a parser's position and reason, and drops whatever it quotes from the file.
fn describe_syntax_error(message: &str) -> String {
    let is_excerpt =
        |line: &&str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
    let message = message.lines().filter(|line| !is_excerpt(line)).collect::<Vec<_>>().join(": ");
    let ends_in_position = matches!(
        message.rsplit(' ').take(4).collect::<Vec<_>>()[..],
        [column, "column", _, "line"] if column.parse::<usize>().is_ok()
    );
    match message.rsplit_once(" at ") {
        Some((reason, position)) if reason.starts_with("unexpected character") => {
            format!("a value that starts with this character needs quotes, at {position}")
        }
        _ if ends_in_position || message.starts_with("TOML parse error") => message,
        _ => "must be a single table of keys and values, with quotes around any value that holds punctuation"
            .into(),
    }
}

fn describe_value_error(error: ::config::ConfigError) -> ConfigError {
    match error {
        ::config::ConfigError::At { error, key, .. } => {
            describe_in_table(key.unwrap_or_default(), &error.to_string())
        }
        other => describe_in_table(String::new(), &other.to_string()),
    }
}

/// Moves the name of an unknown key out of serde's message and into the error's key.
fn describe_in_table(table: String, message: &str) -> ConfigError {
    let Some((name, known)) =
        message.strip_prefix("unknown field `").and_then(|rest| rest.rsplit_once("`, expected "))
    else {
        return ConfigError::new(table, message);
    };
    // With no space after its colon, YAML takes `password:secret` for a key.
    let name = name.find([':', '=']).map_or_else(|| name.to_owned(), |end| format!("{}...", &name[..=end]));
    let name = name.escape_debug();
    let key = if table.is_empty() { name.to_string() } else { format!("{table}.{name}") };
    ConfigError::new(key, format_args!("unknown key; expected {known}"))
}
