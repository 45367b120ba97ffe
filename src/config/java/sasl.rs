//! `java.security.auth.login.config` and the `zookeeper.sasl.` properties.

use std::{env, path::Path};

use super::{JavaFiles, Translation, keys, properties::Property};
use crate::{ConfigError, config::SaslConfig, sasl::jaas};

pub(super) fn translate<'a>(files: &'a JavaFiles, settings: &mut Translation<'a>) -> Result<(), ConfigError> {
    let switch = files.flag(keys::SASL)?;
    let is_named_elsewhere = settings.is_overridden("sasl.jaas_file");
    if settings.is_overridden("sasl.mechanism") || matches!(switch, Some((_, false))) && !is_named_elsewhere {
        return Ok(());
    }
    let section = files.given(keys::JAAS_SECTION)?;
    let principal = service_principal(files)?;
    match files.given(keys::JAAS_FILE)? {
        _ if is_named_elsewhere => {}
        Some(file) => settings.set("sasl.jaas_file", jaas_path(file)?, file),
        None => {
            // Java may get the file from its command line, and going on without it would skip the login.
            let switch = switch.map(|(property, _)| property).or(files.enabled(keys::SASL_ENABLED)?);
            let wish = section.or(switch).or(files.given(keys::SERVER_PRINCIPAL)?);
            let cause = "asks for SASL, but no JAAS file is named; add `java.security.auth.login.config`, \
                         or set ZK__SASL__JAAS_FILE, or set `zookeeper.sasl.client=false`";
            return wish.map_or(Ok(()), |property| Err(property.error(cause)));
        }
    }
    if let Some(section) = section {
        settings.set("sasl.jaas_section", section.text()?, section);
    }
    if let Some((source, principal)) = principal {
        settings.set("sasl.service_principal", principal, source);
    }
    files.given(keys::KERBEROS_FILE)?.map_or(Ok(()), check_kerberos_file)
}

/// Java also takes a `file:` URL, and a first `=` that means "this file alone".
fn jaas_path(property: Property<'_>) -> Result<String, ConfigError> {
    let path = property.text()?.trim_start_matches('=');
    property.absolute(path.strip_prefix("file://").or(path.strip_prefix("file:")).unwrap_or(path))
}

/// `None` leaves the name and the realm to `krb5.conf`.
fn service_principal(files: &JavaFiles) -> Result<Option<(Property<'_>, String)>, ConfigError> {
    let (whole, realm) = (files.given(keys::SERVER_PRINCIPAL)?, files.given(keys::SERVER_REALM)?);
    let service = files.given(keys::SERVICE)?;
    let name = service.map_or(Ok("zookeeper"), Property::text)?;
    let as_written =
        files.flag(keys::CANONICALIZE)?.and_then(|(property, is_on)| (!is_on).then_some(property));
    let Some(source) = whole.or(service.filter(|_| name != "zookeeper")).or(realm).or(as_written) else {
        return Ok(None);
    };
    let mut principal = match whole {
        Some(whole) => whole.text()?.to_owned(),
        None => format!("{name}/_HOST"),
    };
    if let Some(realm) = realm.filter(|_| !principal.contains('@')) {
        principal = format!("{principal}@{}", realm.text()?);
    }
    Ok(Some((source, principal)))
}

pub(super) fn check_fips_mode(files: &JavaFiles, sasl: &SaslConfig) -> Result<(), ConfigError> {
    let Some(mode) = files.enabled(keys::FIPS_MODE)? else { return Ok(()) };
    let login = match sasl {
        SaslConfig::Jaas(config) => &jaas::read(config)?,
        other => other,
    };
    match login {
        SaslConfig::DigestMd5 { .. } => Err(mode.error("forbids DIGEST-MD5, which the login asks for")),
        _ => Ok(()),
    }
}

/// The system's Kerberos library takes its configuration from the process's environment alone.
fn check_kerberos_file(property: Property<'_>) -> Result<(), ConfigError> {
    let (wanted, used) = (property.path()?, env::var_os("KRB5_CONFIG").unwrap_or("/etc/krb5.conf".into()));
    if std::path::absolute(used).is_ok_and(|used| used == Path::new(&wanted)) {
        return Ok(());
    }
    Err(property.error(format_args!("needs the environment variable KRB5_CONFIG set to {wanted:?}")))
}
