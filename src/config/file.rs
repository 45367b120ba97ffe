//! Reads and parses the small files of a configuration.

use std::{io, path::Path, thread};

use ::config::{FileFormat, Format, Map, Value, ValueKind};
use secrecy::zeroize::Zeroizing;

use super::ConfigError;
use crate::transports::file::read_bounded;

pub(super) const MAX_MIB: u64 = 1;
const MAX_LEVELS: usize = 32;
/// The parsers recurse. The deepest file that one accepts is TOML, with 80 tables that each have 80 dotted keys.
const PARSER_STACK: usize = 64 << 20;

pub(super) type Table = Map<String, Value>;

/// The file's content, without a byte order mark.
pub(super) fn read(path: &Path) -> io::Result<Zeroizing<Vec<u8>>> {
    let content = read_bounded(path, MAX_MIB)?;
    Ok(Zeroizing::new(content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content).to_vec()))
}

pub(crate) fn read_text(path: &Path) -> io::Result<Zeroizing<String>> {
    let not_text = |_| io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8 text; save it as UTF-8");
    Ok(Zeroizing::new(str::from_utf8(&read(path)?).map_err(not_text)?.to_owned()))
}

pub(super) fn unreadable(cause: io::Error) -> ConfigError {
    ConfigError::new("", format_args!("cannot be read: {cause}")).with_source(cause)
}

/// Parses a config file in the format that its name gives. No error quotes the file, which may hold secrets.
pub(super) fn read_table(path: &Path) -> Result<Table, ConfigError> {
    let text = read_text(path).map_err(unreadable)?;
    let parse = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("toml") => parse_toml,
        Some("json") => |text: &str| serde_json::from_str(text).map_err(|error| error.to_string()),
        #[cfg(feature = "yaml")]
        Some("yaml" | "yml") => parse_yaml,
        #[cfg(not(feature = "yaml"))]
        Some("yaml" | "yml") => return Err(ConfigError::needs_feature("", "yaml")),
        _ => {
            return Err(ConfigError::new(
                "",
                "the name must end in .toml, .yaml, .yml or .json, or for Java's files in .properties or .cfg",
            ));
        }
    };
    let parsed = thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK);
        let parsing = parser.spawn_scoped(scope, || parse_table(&text, parse))?;
        parsing.join().map_err(|_| io::Error::other("its parser panicked"))
    });
    parsed.map_err(unreadable)?.map_err(|cause| ConfigError::new("", cause))
}

fn parse_table(text: &str, parse: fn(&str) -> Result<Value, String>) -> Result<Table, String> {
    if text.trim().is_empty() {
        // More likely a failed write than a wish for localhost without TLS.
        return Err("is empty".into());
    }
    let value = parse(text).map_err(|cause| match text.lines().position(|line| line.contains('\u{a0}')) {
        Some(index) => format!("{cause} (line {} holds a no-break space)", index + 1),
        None => cause,
    })?;
    if levels(&value) > MAX_LEVELS {
        return Err(format!("is nested more than {MAX_LEVELS} levels deep"));
    }
    value.into_table().map_err(|_| "must be a table of keys and values".into())
}

fn levels(value: &Value) -> usize {
    match &value.kind {
        ValueKind::Table(table) => 1 + table.values().map(levels).max().unwrap_or(0),
        ValueKind::Array(items) => 1 + items.iter().map(levels).max().unwrap_or(0),
        _ => 0,
    }
}

fn parse_toml(text: &str) -> Result<Value, String> {
    let table = FileFormat::Toml.parse(None, text).map_err(|error| {
        let Some(error) = error.downcast_ref::<toml::de::Error>() else { return error.to_string() };
        let Some(before) = error.span().and_then(|span| text.get(..span.start)) else {
            return error.message().into();
        };
        format!("{} at line {}", error.message(), before.matches('\n').count() + 1)
    })?;
    Ok(Value::new(None, ValueKind::Table(table)))
}

#[cfg(feature = "yaml")]
fn parse_yaml(text: &str) -> Result<Value, String> {
    use serde_saphyr::Error;

    // `no` and `on` stay text, as they may be a name or a password.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let cause = match error.original_error() {
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
                "is nested too deeply, or has aliases that stand for too much"
            }
            Error::DuplicateMappingKey { .. } => "has the same key twice",
            Error::MultipleDocuments { .. } => "holds more than one YAML document",
            _ => {
                "is not valid YAML: indent with spaces, and put quotes around a value that holds punctuation"
            }
        };
        let position = error.location().map(|at| format!(", at line {} column {}", at.line(), at.column()));
        format!("{cause}{}", position.unwrap_or_default())
    })
}
