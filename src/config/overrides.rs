//! `ZK__` environment variables. Their values stay text until a key's own reader takes them.

use std::{collections::BTreeMap, ffi::OsString};

use ::config::{Map, Value, ValueKind};

use super::{ConfigError, Origin, values};

const PREFIX: &str = "ZK__";

/// One step of a key such as `auth[0].scheme`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Segment {
    Index(usize),
    Name(String),
}

impl Segment {
    fn parse(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Name(text.to_lowercase()), Self::Index)
    }
}

struct Variable {
    name: String,
    value: String,
}

/// Sorted by key, so that a table comes before its keys and a list fills from the front.
pub(super) struct Overrides(BTreeMap<Vec<Segment>, Variable>);

fn refuse(name: &str, cause: impl std::fmt::Display) -> ConfigError {
    ConfigError::new("", cause).written_in(Some(Origin::Variable(name.into())))
}

impl Overrides {
    pub(super) fn collect(
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Self, ConfigError> {
        let mut overrides = BTreeMap::new();
        for (name, value) in variables {
            let name = name.into().to_string_lossy().into_owned();
            let upper = name.to_uppercase();
            // Other `ZK_` names belong to other programs, but these can only be slips that leave security off.
            if ["ZK_TLS__", "ZK_SASL__", "ZK_AUTH__"].iter().any(|slip| upper.starts_with(slip)) {
                return Err(refuse(&name, "needs two underscores after ZK"));
            }
            let Some(key) = upper.strip_prefix(PREFIX) else { continue };
            if key.matches("__").count() > 2 {
                return Err(refuse(&name, "no key has that many parts"));
            }
            let mut value = value.into();
            if (key.ends_with("_FILE") || key.ends_with("_FILES")) && !value.is_empty() {
                // Whoever sets a variable means it from where the program runs, not from the config file.
                value = std::path::absolute(value).map_err(|cause| refuse(&name, cause))?.into();
            }
            let value = value.into_string().map_err(|_| refuse(&name, "is not UTF-8 text"))?;
            overrides.insert(key.split("__").map(Segment::parse).collect(), Variable { name, value });
        }
        Ok(Self(overrides))
    }

    pub(super) fn ignore(&mut self, top_level_key: &str) {
        self.0.retain(|key, _| key.first() != Some(&Segment::Name(top_level_key.into())));
    }

    pub(super) fn apply(&self, settings: &mut Value) -> Result<(), ConfigError> {
        self.0.keys().for_each(|key| remove_twin(settings, key));
        for (key, Variable { name, value }) in &self.0 {
            let slot = slot(settings, key)
                .ok_or_else(|| refuse(name, "number the entries of a list from 0, with no gaps"))?;
            // `ZK__TLS=true` asks for the table, and must not empty one that is there.
            if !matches!(slot.kind, ValueKind::Table(_)) || values::parse_flag(value) != Some(true) {
                *slot = value.as_str().into();
            }
        }
        Ok(())
    }

    /// The variable that set the key at fault, if one did.
    pub(super) fn origin_of(&self, error: &ConfigError) -> Option<Origin> {
        let key: Vec<_> = error.key()?.replace(']', "").split(['.', '[']).map(Segment::parse).collect();
        let unknown = error.cause().starts_with("unknown key");
        let (_, variable) =
            self.0.iter().find(|(set, _)| **set == key || unknown && set.starts_with(&key))?;
        Some(Origin::Variable(variable.name.clone()))
    }
}

/// An override of `password` replaces the file's `password_file` too, and the other way round.
fn remove_twin(settings: &mut Value, key: &[Segment]) {
    if let [table @ .., Segment::Name(name)] = key
        && !table.is_empty()
        && let Some(Value { kind: ValueKind::Table(table), .. }) = slot(settings, table)
    {
        table.remove(&name.strip_suffix("_file").map_or_else(|| format!("{name}_file"), String::from));
    }
}

/// The place of `key`, with the tables and list entries on the way to it made as needed.
fn slot<'a>(settings: &'a mut Value, key: &[Segment]) -> Option<&'a mut Value> {
    key.iter().try_fold(settings, |parent, segment| {
        match (segment, &parent.kind) {
            (Segment::Name(_), ValueKind::Table(_)) | (Segment::Index(_), ValueKind::Array(_)) => {}
            (Segment::Name(_), ValueKind::Array(_)) => return None,
            (Segment::Name(_), _) => *parent = Map::<String, Value>::new().into(),
            (Segment::Index(_), ValueKind::Nil) => *parent = Vec::<Value>::new().into(),
            (Segment::Index(_), _) => *parent = vec![std::mem::take(parent)].into(),
        }
        match (segment, &mut parent.kind) {
            (Segment::Name(name), ValueKind::Table(table)) => Some(table.entry(name.clone()).or_default()),
            (Segment::Index(index), ValueKind::Array(items)) => {
                if *index == items.len() {
                    items.push(Value::default());
                }
                items.get_mut(*index)
            }
            _ => None,
        }
    })
}
