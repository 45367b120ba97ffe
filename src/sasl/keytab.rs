//! Logging in from a keytab. GSSAPI takes a keytab only from the process's environment, so `kinit` does it.

use std::{ffi::OsString, path::PathBuf, process::Command};

use parking_lot::Mutex;
use sha1::{Digest, Sha1};

use super::{SaslError, gssapi::other_cache_owner};
use crate::{ConfigError, transports::file::read_bounded};

const MAX_FILE_MIB: u64 = 16;

type Fingerprint = [u8; 20];

pub(super) struct Keytab {
    path: PathBuf,
    principal: String,
    /// The file as it was at the last login.
    used: Mutex<Option<Fingerprint>>,
}

impl Keytab {
    pub(super) fn new(path: PathBuf, principal: &str) -> Result<Self, ConfigError> {
        let keytab = Self { path, principal: principal.into(), used: Mutex::new(None) };
        keytab.read()?;
        Ok(keytab)
    }

    fn read(&self) -> Result<Fingerprint, ConfigError> {
        let fault = |cause| {
            ConfigError::new("sasl.keytab_file", format_args!("cannot read {}: {cause}", self.path.display()))
        };
        let content = read_bounded(&self.path, MAX_FILE_MIB).map_err(|cause| fault(cause.to_string()))?;
        match **content {
            [5, 1 | 2, _, ..] => Ok(Sha1::digest(&*content).into()),
            _ => Err(fault("it is not a keytab, or holds no key".into())),
        }
    }

    /// Runs `use_ticket` with tickets that came from the keytab as it is now. It blocks.
    ///
    /// While the file is the same and the tickets still serve, the KDC is not needed, so it may be down.
    pub(super) fn logged_in<T>(&self, use_ticket: impl Fn() -> Result<T, SaslError>) -> Result<T, SaslError> {
        let current = self.read().map_err(|error| SaslError::Unavailable(error.to_string()))?;
        let mut used = self.used.lock();
        if *used == Some(current)
            && let Ok(result) = use_ticket()
        {
            return Ok(result);
        }
        if let Some(owner) = other_cache_owner(&self.principal) {
            let cause = format!(
                "logging in as {} would replace the tickets of {owner}; set KRB5CCNAME to a cache for this program alone",
                self.principal
            );
            // A client that is already running can outwait whoever took its cache.
            return Err(if used.is_some() {
                SaslError::Unavailable(cause)
            } else {
                SaslError::Refused(cause)
            });
        }
        self.kinit()?;
        *used = Some(current);
        use_ticket()
    }

    fn kinit(&self) -> Result<(), SaslError> {
        let mut keytab = OsString::from("FILE:");
        keytab.push(&self.path);
        let cause =
            match Command::new("kinit").args(["-k", "-t"]).arg(keytab).args(["--", &self.principal]).output()
            {
                Ok(output) if output.status.success() => return Ok(()),
                Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
                Err(cause) => format!("cannot run kinit, which Debian has in the package krb5-user: {cause}"),
            };
        Err(SaslError::Unavailable(format!(
            "could not get a Kerberos ticket as {} with {}: {cause}",
            self.principal,
            self.path.display()
        )))
    }
}
