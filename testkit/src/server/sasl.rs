//! The server's side of SASL: its JAAS login file.

use std::ffi::OsString;
use std::fs;

use crate::error::IoContext;
use crate::sandbox::Sandbox;
use crate::{Error, Kdc, Result};

const SERVICE: &str = "zookeeper/localhost";

pub(super) const PROVIDER: &str =
    "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider";

/// Copies of a realm's files, so that a builder borrows nothing.
#[derive(Clone, Debug)]
pub(super) struct Kerberos {
    config: Vec<u8>,
    keytab: Vec<u8>,
}

impl Kerberos {
    pub(super) fn enrol(kdc: &Kdc) -> Result<Self> {
        // Adding fails when another server of this realm did it first.
        let keytab = kdc.add_principal(SERVICE).or_else(|_| kdc.keytab(SERVICE))?;
        Ok(Self {
            config: fs::read(kdc.config_file()).doing("read krb5.conf")?,
            keytab: fs::read(keytab).doing("read the server's keytab")?,
        })
    }
}

/// Writes the login file, and returns the JVM options that use it: none if SASL is off.
pub(super) fn install(
    sandbox: &Sandbox,
    users: &[(String, String)],
    kerberos: Option<&Kerberos>,
) -> Result<Vec<OsString>> {
    let mut options = Vec::new();
    let module = match (users, kerberos) {
        ([], None) => return Ok(options),
        (users, None) => {
            let entry = |(name, password): &(String, String)| {
                format!(" {}={}", quoted(&format!("user_{name}")), quoted(password))
            };
            let users: String = users.iter().map(entry).collect();
            format!("org.apache.zookeeper.server.auth.DigestLoginModule required{users}")
        }
        ([], Some(kerberos)) => {
            let config = sandbox.write("krb5.conf", &kerberos.config)?;
            options.push(format!("-Djava.security.krb5.conf={}", config.display()).into());
            format!(
                "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true \
                 isInitiator=false keyTab={} principal=\"{SERVICE}@{}\"",
                quoted(&sandbox.write("server.keytab", &kerberos.keytab)?.to_string_lossy()),
                Kdc::REALM,
            )
        }
        _ => return Err(Error::Invalid("a ZooKeeper server offers DIGEST-MD5 or Kerberos, not both".into())),
    };
    let login = sandbox.write("jaas.conf", format!("Server {{ {module}; }};\n"))?;
    options.push(format!("-Djava.security.auth.login.config={}", login.display()).into());
    Ok(options)
}

fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r")
    )
}
