//! What the options of a login module mean.

use std::{
    env,
    path::{self, PathBuf},
};

use super::syntax::Module;
use crate::config::{GssapiConfig, SaslConfig};

/// Java's client uses DIGEST-MD5 with any module that gives it a name and a password.
const PASSWORD_MODULES: [&str; 3] = [
    "org.apache.zookeeper.server.auth.DigestLoginModule",
    "org.apache.kafka.common.security.plain.PlainLoginModule",
    "org.apache.kafka.common.security.scram.ScramLoginModule",
];
const KERBEROS_MODULE: &str = "com.sun.security.auth.module.Krb5LoginModule";

pub(super) fn settings(module: &Module, service_principal: Option<&str>) -> Result<SaslConfig, String> {
    if PASSWORD_MODULES.contains(&module.class.as_str()) {
        let needed = |key| option(module, key)?.ok_or_else(|| format!("needs `{key}`"));
        Ok(SaslConfig::digest_md5(needed("username")?, needed("password")?))
    } else if module.class == KERBEROS_MODULE {
        kerberos(module, service_principal).map(SaslConfig::Gssapi)
    } else {
        let class = &module.class;
        Err(format!("uses {class:?}, which is not ZooKeeper's DigestLoginModule or Krb5LoginModule"))
    }
}

fn kerberos(module: &Module, service_principal: Option<&str>) -> Result<GssapiConfig, String> {
    let (uses_keytab, uses_cache) = (flag(module, "useKeyTab")?, flag(module, "useTicketCache")?);
    let keytab_file = if uses_keytab { file(module, "keyTab")? } else { None };
    let principal = option(module, "principal")?;
    match (&keytab_file, &principal) {
        (None, _) if !uses_cache => {
            return Err("needs `useKeyTab=true` with a `keyTab`, or `useTicketCache=true`".into());
        }
        (Some(_), None) => return Err("needs a `principal` for its `keyTab`".into()),
        _ => {}
    }
    // The system's Kerberos library takes its cache from the process's environment alone.
    if uses_cache
        && let Some(cache) = file(module, "ticketCache")?
        && env::var("KRB5CCNAME").ok().and_then(|name| file_path(&name).ok()).as_ref() != Some(&cache)
    {
        return Err(format!(
            "has a `ticketCache`, which needs the environment variable KRB5CCNAME set to {cache:?}"
        ));
    }
    // Java looks for the servers in the client's own realm.
    let realm = principal.as_deref().and_then(|principal| principal.rsplit_once('@'));
    let service_principal = service_principal.map(|service| match realm {
        Some((_, realm)) if !service.contains('@') => format!("{service}@{realm}"),
        _ => service.to_owned(),
    });
    Ok(GssapiConfig { principal, keytab_file, service_principal })
}

/// The value with its `${...}` expanded. Most of Java's system properties do not exist here.
fn option(module: &Module, key: &str) -> Result<Option<String>, String> {
    let Some(value) = module.options.get(key).filter(|value| !value.is_empty()) else { return Ok(None) };
    let mut value = value.replace("${/}", path::MAIN_SEPARATOR_STR);
    if let Some(home) = env::home_dir() {
        value = value.replace("${user.home}", &home.to_string_lossy());
    }
    if value.split_once("${").is_some_and(|(_, rest)| rest.contains('}')) {
        return Err(format!("has a Java system property in `{key}`; write the value itself"));
    }
    Ok(Some(value))
}

fn flag(module: &Module, key: &str) -> Result<bool, String> {
    let parse =
        |value: String| value.to_lowercase().parse().map_err(|_| format!("needs true or false in `{key}`"));
    option(module, key)?.map_or(Ok(false), parse)
}

fn file(module: &Module, key: &str) -> Result<Option<PathBuf>, String> {
    option(module, key)?.map(|name| file_path(&name).map_err(|cause| format!("`{key}`: {cause}"))).transpose()
}

fn file_path(name: &str) -> std::io::Result<PathBuf> {
    path::absolute(name.strip_prefix("FILE:").or(name.strip_prefix("file:")).unwrap_or(name))
}
