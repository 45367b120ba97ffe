//! Java's `.properties` files, of which `zoo.cfg` is one.

use std::{collections::BTreeMap, fmt, path::Path};

use crate::config::{ConfigError, Origin};

/// The keys and values of one file, trimmed as the Java client trims them.
pub(super) struct Properties {
    /// `None` for system properties.
    origin: Option<Origin>,
    values: BTreeMap<String, String>,
}

/// One key of a file.
#[derive(Clone, Copy)]
pub(super) struct Property<'a> {
    origin: Option<&'a Origin>,
    pub key: &'a str,
    value: &'a str,
}

impl Properties {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let origin = Some(Origin::File(path.into()));
        let pairs = parse(path).map_err(|error| error.written_in(origin.clone()))?;
        Ok(Self { origin, ..Self::new(&pairs) })
    }

    /// Of several pairs with one key, the last counts.
    pub fn new(pairs: &[(String, String)]) -> Self {
        let values = pairs.iter().map(|(key, value)| (key.trim().into(), value.trim().into())).collect();
        Self { origin: None, values }
    }

    pub fn get(&self, key: &str) -> Option<Property<'_>> {
        self.values.get_key_value(key).map(|(key, value)| Property {
            origin: self.origin.as_ref(),
            key,
            value,
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Property<'_>> {
        self.values.iter().map(|(key, value)| Property { origin: self.origin.as_ref(), key, value })
    }

    pub fn error(&self, cause: impl fmt::Display) -> ConfigError {
        ConfigError::new("", cause).written_in(self.origin.clone())
    }
}

#[cfg(feature = "java-properties")]
fn parse(path: &Path) -> Result<Vec<(String, String)>, ConfigError> {
    use java_properties::{LineContent, PropertiesIter};

    use crate::{config::file, transports::file::read_bounded};

    let content = read_bounded(path, file::MAX_MIB).map_err(file::unreadable)?;
    // A byte order mark overrides Latin-1. The parser could decode too, but panics on a character that is cut off.
    let text = encoding_rs::WINDOWS_1252.decode(&content).0.replace("\r\n", "\n");
    // The parser also decodes the escapes in comments, such as `# C:\users`, which Java does not.
    let comments: Vec<_> =
        text.split(['\r', '\n']).map(|line| line.trim_start().starts_with(['#', '!'])).collect();

    let mut pairs = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        match line.map(|line| line.consume_content()).map_err(|error| error.line_number().unwrap_or(1)) {
            Ok(LineContent::KVPair(key, value)) => pairs.push((key, value)),
            Ok(LineContent::Comment(_)) => {}
            Err(number) if comments.get(number - 1) == Some(&true) => {}
            Err(number) => {
                let cause = format!(r"line {number} has a \u that is no character; write a backslash as \\");
                return Err(ConfigError::new("", cause));
            }
        }
    }
    // The parser would drop that line in silence.
    if text.ends_with('\\') && comments.last() == Some(&false) {
        return Err(ConfigError::new("", "ends in the middle of a line, after a backslash"));
    }
    Ok(pairs)
}

#[cfg(not(feature = "java-properties"))]
fn parse(_: &Path) -> Result<Vec<(String, String)>, ConfigError> {
    Err(ConfigError::needs_feature("", "java-properties"))
}

impl<'a> Property<'a> {
    /// An error that names the file and the key. It never quotes the value, which may be a secret.
    pub fn error(self, cause: impl fmt::Display) -> ConfigError {
        let key = self.key.escape_debug().to_string();
        ConfigError::new(key, cause).written_in(self.origin.cloned())
    }

    pub fn is_blank(self) -> bool {
        self.value.is_empty()
    }

    pub fn has_value_of(self, other: Self) -> bool {
        self.value == other.value
    }

    pub fn text(self) -> Result<&'a str, ConfigError> {
        let reference = self.value.split_once("${").and_then(|(_, rest)| rest.split_once('}'));
        if reference.is_some_and(|(name, _)| name.contains(':')) {
            return Err(self.error(
                "refers to one of Kafka's config providers, which only Kafka can run; give the value in a \
                 later file",
            ));
        }
        Ok(self.value)
    }

    /// Java takes every word but `true` for false, so there a typo turns security off.
    pub fn flag(self) -> Result<bool, ConfigError> {
        self.text()?.to_lowercase().parse().map_err(|_| self.error("must be true or false"))
    }

    pub fn number(self) -> Result<u32, ConfigError> {
        self.text()?.parse().map_err(|_| self.error("must be a whole number, with no unit"))
    }

    /// A number as `Integer.decode` reads it, which may be hexadecimal or octal.
    pub fn decoded_number(self) -> Result<u32, ConfigError> {
        let mut prefixes = [("0x", 16), ("0X", 16), ("#", 16), ("0", 8)].into_iter();
        match prefixes.find_map(|(prefix, radix)| Some((self.value.strip_prefix(prefix)?, radix))) {
            None | Some(("", _)) => self.number(),
            Some((digits, radix)) => {
                u32::from_str_radix(digits, radix).map_err(|_| self.error("must be a whole number"))
            }
        }
    }

    /// The items of a list with commas.
    pub fn list(self) -> Result<Vec<&'a str>, ConfigError> {
        Ok(self.text()?.split(',').map(str::trim).filter(|item| !item.is_empty()).collect())
    }

    pub fn path(self) -> Result<String, ConfigError> {
        self.absolute(self.text()?)
    }

    /// Java starts a relative path from the working directory, which may be another when the file is read again.
    pub fn absolute(self, path: &str) -> Result<String, ConfigError> {
        let path = std::path::absolute(path).map_err(|cause| self.error(cause))?;
        path.into_os_string().into_string().map_err(|_| self.error("the working directory is not UTF-8"))
    }
}
