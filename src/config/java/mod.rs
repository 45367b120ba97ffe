//! Java's client properties, Kafka's spelling of them and `zoo.cfg`, as keys of our own.

mod keys;
mod properties;
mod sasl;
mod servers;
mod tls;
mod translation;

use std::path::{Path, PathBuf};

use ::config::Value;

pub(super) use self::translation::Translation;
use self::{
    keys::Key,
    properties::{Properties, Property},
};
use super::{Config, ConfigError, Limits};

/// What Kafka gives its nodes under `zookeeper.set.acl`.
const KAFKA_ACL: &str = "auth::cdrwa,world:anyone:r";

pub(super) fn has_java_extension(path: &Path) -> bool {
    matches!(path.extension().unwrap_or_default().to_ascii_lowercase().to_str(), Some("properties" | "cfg"))
}

/// System properties and files, which are read as one. A later file overrides an earlier one.
pub(super) struct JavaFiles(Vec<Properties>);

impl JavaFiles {
    pub fn read(system: &[(String, String)], paths: &[PathBuf]) -> Result<Self, ConfigError> {
        let system = Properties::new(system);
        system.iter().try_for_each(keys::check_spelling)?;
        let read = |path: &PathBuf| {
            let file = Properties::read(path)?;
            file.iter().try_for_each(keys::check_spelling)?;
            // More likely the wrong file than a wish for localhost without TLS.
            if !servers::are_in(&file) && !file.iter().any(|property| keys::is_for_clients(property.key)) {
                return Err(file.error("has no `zookeeper.` property, and is no zoo.cfg with a client port"));
            }
            Ok(file)
        };
        [Ok(system)].into_iter().chain(paths.iter().map(read)).collect::<Result<_, _>>().map(Self)
    }

    pub fn name_servers(&self) -> bool {
        self.0.iter().any(servers::are_in)
    }

    /// The files' settings, less those that `overrides` has.
    pub fn translate(&self, overrides: Value) -> Result<Translation<'_>, ConfigError> {
        let mut settings = Translation::new(overrides);
        let is_secure = tls::translate(self, &mut settings)?;
        sasl::translate(self, &mut settings)?;
        self.translate_numbers(&mut settings)?;
        if let Some(property) = self.enabled(keys::SET_ACL)? {
            settings.set("default_acl", KAFKA_ACL, property);
        }
        if let Some(file) = self.0.iter().rfind(|file| servers::are_in(file))
            && !settings.is_overridden("servers")
        {
            servers::translate(file, is_secure, &mut settings)?;
        }
        Ok(settings)
    }

    /// Refuses settings that fall short of what the files demand, whichever source they came from.
    pub fn check(&self, config: &Config) -> Result<(), ConfigError> {
        config.tls.iter().try_for_each(|tls| tls::check_revocation(self, tls))?;
        config.sasl.iter().try_for_each(|sasl| sasl::check_fips_mode(self, sasl))
    }

    fn translate_numbers<'a>(&'a self, settings: &mut Translation<'a>) -> Result<(), ConfigError> {
        for (key, ours) in [
            (keys::SESSION_TIMEOUT, "session_timeout"),
            (keys::CONNECTION_TIMEOUT, "connect_timeout"),
            (keys::REQUEST_TIMEOUT, "request_timeout"),
        ] {
            // Zero is Java's "no limit", but every call here has a deadline.
            if let Some(property) = self.given(key)?
                && let milliseconds @ 1.. = property.number()?
            {
                settings.set(ours, format!("{milliseconds}ms"), property);
            }
        }
        if let Some(property) = self.given(keys::IN_FLIGHT)? {
            settings.set("limits.calls_in_flight", property.number()?, property);
        }
        if let Some(property) = self.given(keys::MAX_BUFFER)? {
            let size = property.decoded_number()?;
            settings.set("limits.request_size", size, property);
            // Merged reads need more room than Java's single ones, so the limit on replies only grows.
            if size as usize > Limits::default().reply_size {
                settings.set("limits.reply_size", size, property);
            }
        }
        Ok(())
    }

    /// Each spelling of `key` in the last file that has any.
    fn spellings(&self, key: Key) -> Vec<Property<'_>> {
        let found = self.0.iter().rev().map(|file| key.iter().filter_map(|name| file.get(name)).collect());
        found.into_iter().find(|found: &Vec<_>| !found.is_empty()).unwrap_or_default()
    }

    fn get(&self, key: Key) -> Result<Option<Property<'_>>, ConfigError> {
        match self.spellings(key)[..] {
            [first, second] if !first.has_value_of(second) => Err(contradiction(first, second)),
            ref found => Ok(found.first().copied()),
        }
    }

    /// As [`get`](Self::get), for a key that is as good as absent when it is blank.
    fn given(&self, key: Key) -> Result<Option<Property<'_>>, ConfigError> {
        Ok(self.get(key)?.filter(|property| !property.is_blank()))
    }

    fn flag(&self, key: Key) -> Result<Option<(Property<'_>, bool)>, ConfigError> {
        self.get(key)?.map(|property| Ok((property, property.flag()?))).transpose()
    }

    /// The property, if it is there and true.
    fn enabled(&self, key: Key) -> Result<Option<Property<'_>>, ConfigError> {
        Ok(self.flag(key)?.and_then(|(property, is_on)| is_on.then_some(property)))
    }
}

fn contradiction(first: Property<'_>, second: Property<'_>) -> ConfigError {
    second.error(format_args!("contradicts `{}`; keep one of the two", first.key))
}
