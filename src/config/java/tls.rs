//! `zookeeper.client.secure` and the `zookeeper.ssl.` properties.

use std::path::Path;

use super::{JavaFiles, Translation, contradiction, keys, properties::Property};
use crate::{
    ConfigError,
    config::{TlsConfig, file::Table},
};

/// Our keys for one of Java's stores.
struct Target {
    store: &'static str,
    store_password: &'static str,
    pem: &'static str,
    pem_password: Option<&'static str>,
}

const KEYS: Target = Target {
    store: "tls.key_store_file",
    store_password: "key_store_password",
    pem: "tls.cert_file",
    pem_password: Some("key_password"),
};
const TRUST: Target = Target {
    store: "tls.trust_store_file",
    store_password: "trust_store_password",
    pem: "tls.ca_file",
    pem_password: None,
};

/// Also tells whether TLS is on, by these files or by an override.
pub(super) fn translate<'a>(
    files: &'a JavaFiles,
    settings: &mut Translation<'a>,
) -> Result<bool, ConfigError> {
    let switch = files.flag(keys::SECURE)?;
    let store = files.given(keys::TRUST_STORE.location)?.or(files.given(keys::KEY_STORE.location)?);
    let source = match (switch, store) {
        (Some((property, true)), _) => Some(property),
        _ if settings.is_overridden("tls") => store,
        // The switch may be on Java's command line, and without it the stores would go unused.
        (None, Some(store)) => {
            let switch = in_spelling_of(store, keys::SECURE);
            return Err(store.error(format_args!("needs `{switch}=true`, or `{switch}=false` for plaintext")));
        }
        _ => return Ok(false),
    };
    if let Some(source) = source {
        settings.set("tls", Table::new(), source);
        // Java's default, which a file that sets up TLS counts on.
        settings.set("tls.hostname_verification", "common-name", source);
    }
    refuse_unsupported(files)?;
    translate_store(files, &keys::TRUST_STORE, &TRUST, settings)?;
    translate_store(files, &keys::KEY_STORE, &KEYS, settings)?;
    translate_verification(files, settings)?;
    translate_protocols(files, settings)?;
    if let Some(suites) = files.given(keys::CIPHER_SUITES)? {
        settings.set("tls.cipher_suites", suites.text()?, suites);
    }
    Ok(true)
}

/// Kafka's name for `key` if `other` is written as Kafka writes it, which is in lower case.
fn in_spelling_of(other: Property<'_>, key: keys::Key) -> &'static str {
    if other.key.contains(char::is_uppercase) { key[0] } else { key[key.len() - 1] }
}

fn refuse_unsupported(files: &JavaFiles) -> Result<(), ConfigError> {
    if let Some(class) = files.given(keys::CONTEXT_SUPPLIER)? {
        return Err(class.error("names a Java class, which this client cannot run; name the stores instead"));
    }
    if let Some(ocsp) = files.enabled(keys::OCSP)? {
        return Err(ocsp.error("this client does not use OCSP; it checks the lists in `tls.crl_files`"));
    }
    Ok(())
}

pub(super) fn check_revocation(files: &JavaFiles, tls: &TlsConfig) -> Result<(), ConfigError> {
    let key = if files.get(keys::CRL)?.is_some() { keys::CRL } else { keys::JVM_CRL };
    match files.enabled(key)? {
        Some(crl) if tls.crl_files.is_empty() => Err(crl.error(
            "this client fetches no revocation lists; name them in `tls.crl_files` or ZK__TLS__CRL_FILES",
        )),
        _ => Ok(()),
    }
}

fn translate_store<'a>(
    files: &'a JavaFiles,
    store: &keys::Store,
    target: &Target,
    settings: &mut Translation<'a>,
) -> Result<(), ConfigError> {
    if settings.is_overridden(target.store) || settings.is_overridden(target.pem) {
        return Ok(());
    }
    let Some(location) = files.given(store.location)? else {
        let unread = |jvm: Property<'_>| jvm.error(format_args!("is not read; set `{}`", store.location[0]));
        return files.given(store.of_jvm)?.map(unread).map_or(Ok(()), Err);
    };
    let (file, password) = match is_pem(location, files.given(store.kind)?)? {
        true => (target.pem, target.pem_password),
        false => (target.store, Some(target.store_password)),
    };
    settings.set(file, location.path()?, location);

    let Some(name) = password else { return Ok(()) };
    let (text_key, file_key) = (format!("tls.{name}"), format!("tls.{name}_file"));
    if settings.is_overridden(&text_key) || settings.is_overridden(&file_key) {
        return Ok(());
    }
    let (path, text) = (files.given(store.password_path)?, files.given(store.password)?);
    match (path, text) {
        (Some(path), _) => settings.set(&file_key, path.path()?, path),
        (None, Some(text)) => settings.set(&text_key, text.text()?, text),
        (None, None) => {}
    }
    let advice = path.or(text).map_or_else(|| in_spelling_of(location, store.password), |given| given.key);
    settings.advise(name.into(), advice);
    Ok(())
}

/// JKS and PKCS#12 are told apart by their content, as Java does under either type.
fn is_pem(location: Property<'_>, kind: Option<Property<'_>>) -> Result<bool, ConfigError> {
    let extension = Path::new(location.text()?).extension().unwrap_or_default().to_string_lossy();
    match (kind, kind.map_or(Ok(&*extension), Property::text)?.to_uppercase().as_str()) {
        (_, "PEM") => Ok(true),
        (_, "BCFKS") => {
            Err(kind.unwrap_or(location).error("BCFKS stores are not read; use JKS, PKCS12 or PEM"))
        }
        (None, _) | (_, "JKS" | "PKCS12") => Ok(false),
        (Some(kind), _) => Err(kind.error("must be JKS, PKCS12 or PEM")),
    }
}

fn translate_verification<'a>(
    files: &'a JavaFiles,
    settings: &mut Translation<'a>,
) -> Result<(), ConfigError> {
    let verifies = |property: Property<'_>| match property.text()?.to_lowercase().as_str() {
        _ if property.key != keys::KAFKA_VERIFICATION => property.flag(),
        "https" => Ok(true),
        "" => Ok(false),
        _ => Err(property.error("must be HTTPS, or blank to accept any host name")),
    };
    match files.spellings(keys::VERIFICATION)[..] {
        [first, second] if verifies(first)? != verifies(second)? => return Err(contradiction(first, second)),
        [first, ..] => {
            let check = if verifies(first)? { "common-name" } else { "off" };
            settings.set("tls.hostname_verification", check, first);
        }
        [] => {}
    }
    Ok(())
}

fn translate_protocols<'a>(files: &'a JavaFiles, settings: &mut Translation<'a>) -> Result<(), ConfigError> {
    let Some(property) = files.given(keys::PROTOCOLS)?.or(files.given(keys::PROTOCOL)?) else {
        return Ok(());
    };
    let names = property.list()?;
    let has = |wanted: &str| names.iter().any(|name| name.eq_ignore_ascii_case(wanted));
    match (has("TLSv1.2") || has("TLS"), has("TLSv1.3")) {
        (true, _) => {}
        (false, true) => settings.set("tls.min_version", "1.3", property),
        (false, false) => return Err(property.error("must name TLSv1.2 or TLSv1.3")),
    }
    Ok(())
}
