//! Logging in from a keytab. GSSAPI takes a keytab only from the process's environment, so `kinit` does it.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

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
        let fault = |cause| ConfigError::unreadable("sasl.keytab_file", &self.path, cause);
        let content = read_bounded(&self.path, MAX_FILE_MIB).map_err(fault)?;
        match **content {
            [5, 1 | 2, _, ..] => Ok(Sha1::digest(&*content).into()),
            _ => Err(fault(io::Error::other("it is not a keytab, or holds no key"))),
        }
    }

    /// Runs `use_ticket`, after a login with the keytab if that is needed. It blocks.
    ///
    /// While the file is the same and the tickets still serve, the KDC is not needed, so it may be down.
    /// Tickets of the principal that were in the cache first are used as they are, and stay their owner's.
    pub(super) fn logged_in<T>(&self, use_ticket: impl Fn() -> Result<T, SaslError>) -> Result<T, SaslError> {
        let current = self.read().map_err(|error| SaslError::Unavailable(error.to_string()))?;
        let mut used = self.used.lock();
        if used.is_none_or(|used| used == current)
            && let Ok(result) = use_ticket()
        {
            *used = Some(current);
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
        destroy_tickets_at_exit(&self.principal).map_err(|cause| {
            SaslError::Unavailable(format!("cannot run sh, which removes the tickets at exit: {cause}"))
        })?;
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

/// Starts a shell that runs `kdestroy` when this process has ended, even by a crash or a kill.
///
/// The shell waits for the end of a pipe that only this process holds. It ignores the signals that a terminal or
/// a service manager sends to every process of a job. Tickets of any other principal are left alone.
fn destroy_tickets_at_exit(principal: &str) -> io::Result<()> {
    const SCRIPT: &str = r#"trap '' HUP INT QUIT TERM; read -r line; exec kdestroy -p "$1""#;
    static SHELLS: Mutex<BTreeMap<String, Child>> = Mutex::new(BTreeMap::new());

    let mut shells = SHELLS.lock();
    if !shells.get_mut(principal).is_some_and(|shell| matches!(shell.try_wait(), Ok(None))) {
        let mut shell = Command::new("sh");
        shell.args(["-c", SCRIPT, "sh", principal]).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shells.insert(principal.into(), shell.spawn()?);
    }
    Ok(())
}
