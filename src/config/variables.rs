//! `ZK__` environment variables. Their values stay text until a key's own reader takes them.

use std::{collections::BTreeMap, ffi::OsString};

use ::config::{Environment, Source, Value, ValueKind};

use super::{ConfigError, Origin, file::Table, values};

/// Variables by the key that they set, such as `auth[0].scheme`. A table sorts before its keys.
pub(super) struct Variables(BTreeMap<String, Variable>);

struct Variable {
    name: String,
    value: String,
}

fn refuse(name: &str, cause: impl std::fmt::Display) -> ConfigError {
    ConfigError::new("", cause).written_in(Some(Origin::Variable(name.into())))
}

impl Variables {
    pub(super) fn collect(environment: Vec<(OsString, OsString)>) -> Result<Self, ConfigError> {
        let mut variables = BTreeMap::new();
        for (name, mut value) in environment {
            let name = name.to_string_lossy().into_owned();
            let lower = name.to_lowercase();
            // Other `ZK_` names belong to other programs, but these can only be slips that leave security off.
            if ["zk_tls__", "zk_sasl__", "zk_auth__"].iter().any(|slip| lower.starts_with(slip)) {
                return Err(refuse(&name, "needs two underscores after ZK"));
            }
            let Some(parts) = lower.strip_prefix("zk__") else { continue };
            let key = key_of(parts).ok_or_else(|| refuse(&name, "unknown key"))?;
            if (key.ends_with("_file") || key.contains("_files")) && !value.is_empty() {
                // Whoever sets a variable means it from where the program runs, not from the config file.
                value = std::path::absolute(value).map_err(|cause| refuse(&name, cause))?.into();
            }
            let value = value.into_string().map_err(|_| refuse(&name, "is not UTF-8 text"))?;
            variables.insert(key, Variable { name, value });
        }
        Ok(Self(variables))
    }

    pub(super) fn ignore(&mut self, top_level_key: &str) {
        self.0.retain(|key, _| !is_within(key, top_level_key));
    }

    pub(super) fn apply(&self, table: &Table) -> Result<Value, ConfigError> {
        let mut settings = Value::from(table.clone());
        for (key, Variable { name, value }) in &self.0 {
            // `ZK__TLS=true` asks for the table, and must not empty the file's.
            let is_table = table.get(key).is_some_and(|value| matches!(value.kind, ValueKind::Table(_)));
            if !is_table || values::parse_flag(value) != Some(true) {
                let source = Environment::default().source(Some([(key.clone(), value.clone())].into()));
                source.collect_to(&mut settings).map_err(|cause| refuse(name, cause))?;
            }
        }
        drop_replaced_secrets(&mut settings);
        Ok(settings)
    }

    /// The variable that set the key at fault, or that made a table or list which the file does not have.
    pub(super) fn origin_of(&self, error: &ConfigError, file: &Table) -> Option<Origin> {
        let at_fault = error.key()?;
        let is_new = !file.keys().any(|key| is_within(at_fault, key));
        let (_, variable) =
            self.0.iter().find(|(key, _)| *key == at_fault || is_new && is_within(key, at_fault))?;
        Some(Origin::Variable(variable.name.clone()))
    }
}

/// Turns `auth__0__scheme` into `auth[0].scheme`. The bounds keep a wild name from building a huge value.
fn key_of(parts: &str) -> Option<String> {
    let mut key = String::new();
    for (depth, part) in parts.split("__").enumerate() {
        let is_name = part.starts_with(|first: char| first.is_ascii_lowercase())
            && part.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
        key += &match (depth, part.parse::<u16>()) {
            (0, _) if is_name => part.into(),
            (1 | 2, _) if is_name => format!(".{part}"),
            (1 | 2, Ok(index)) => format!("[{index}]"),
            _ => return None,
        };
    }
    Some(key)
}

fn is_within(key: &str, parent: &str) -> bool {
    key.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// A variable for `password` replaces the file's `password_file` too, and the other way round.
fn drop_replaced_secrets(value: &mut Value) {
    match &mut value.kind {
        ValueKind::Table(table) => {
            let secret = |key: &str| key.trim_end_matches("_file").to_owned();
            // Only a variable's value has an origin.
            let set = table.iter().filter(|(_, value)| value.origin().is_some());
            let set: Vec<_> = set.map(|(key, _)| secret(key)).collect();
            table.retain(|key, value| value.origin().is_some() || !set.contains(&secret(key)));
            table.values_mut().for_each(drop_replaced_secrets);
        }
        ValueKind::Array(items) => items.iter_mut().for_each(drop_replaced_secrets),
        _ => {}
    }
}
