//! Settings that came from Java's files, each with the property that it came from.

use std::collections::BTreeMap;

use ::config::{Value, ValueKind};

use super::properties::Property;
use crate::config::{ConfigError, file::Table, values};

pub(in crate::config) struct Translation<'a> {
    /// The settings of our own file, the variables and the program, which beat Java's.
    overrides: Value,
    /// By our dotted key. A table sorts before its keys.
    settings: BTreeMap<String, (Value, Property<'a>)>,
    /// For a key of ours that an error may advise setting, the property to set in its place.
    advice: Vec<(String, &'a str)>,
}

impl<'a> Translation<'a> {
    pub(super) fn new(overrides: Value) -> Self {
        Self { overrides, settings: BTreeMap::new(), advice: Vec::new() }
    }

    pub(super) fn is_overridden(&self, key: &str) -> bool {
        let found = key.split('.').try_fold(&self.overrides, |value, part| match &value.kind {
            ValueKind::Table(table) => table.get(part),
            _ => None,
        });
        found.is_some()
    }

    pub(super) fn set(&mut self, key: &str, value: impl Into<ValueKind>, source: Property<'a>) {
        if !self.is_overridden(key) {
            self.settings.insert(key.into(), (Value::new(None, value), source));
        }
    }

    pub(super) fn advise(&mut self, ours: String, property: &'a str) {
        self.advice.push((ours, property));
    }

    /// Adds the settings to those of our own file.
    pub fn add_to(&self, own: &mut Table) {
        for (key, (value, _)) in &self.settings {
            let Some((name, key)) = key.split_once('.') else {
                own.insert(key.clone(), value.clone());
                continue;
            };
            let parent = own.entry(name.into()).or_insert_with(|| true.into());
            // `tls = true` stands for an empty table. Any other plain value stays, and is refused later.
            if values::parse_flag(&parent.to_string()) == Some(true) {
                *parent = Table::new().into();
            }
            if let ValueKind::Table(table) = &mut parent.kind {
                table.insert(key.into(), value.clone());
            }
        }
    }

    /// `error` in the words of the Java file, if the setting at fault came from one.
    pub fn restate(&self, error: &ConfigError) -> Option<ConfigError> {
        let (_, source) = self.settings.get(error.key()?)?;
        let cause = self.advice.iter().fold(error.cause().to_owned(), |cause, (ours, property)| {
            let either = format!("`{ours}` or `{ours}_file`");
            cause
                .replace(&either, &format!("`{ours}`"))
                .replace(&format!("`{ours}`"), &format!("`{property}`"))
        });
        Some(source.error(cause).with_source_of(error))
    }
}
