use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::IoContext;
use crate::port::retry_if_taken;
use crate::sandbox::{Sandbox, find_program};
use crate::{Error, Port, Result};

/// A real MIT Kerberos key distribution centre on loopback. It needs no privileges.
///
/// Kerberos libraries find it through the `KRB5_CONFIG` environment variable, so run the code under
/// test in a child process with that set to [`config_file`](Self::config_file).
#[derive(Debug)]
pub struct Kdc {
    sandbox: Sandbox,
    port: Port,
    config_file: PathBuf,
    files_made: AtomicUsize,
}

impl Kdc {
    /// The realm of every principal.
    pub const REALM: &str = "ZK.TEST";

    /// Makes an empty realm and serves it.
    pub fn start() -> Result<Self> {
        retry_if_taken(|| {
            let (sandbox, port) = (Sandbox::new()?, Port::reserve()?);
            let config_file = sandbox.write("krb5.conf", config(port.address(), sandbox.path()))?;
            let kdc = Self { sandbox, port, config_file, files_made: AtomicUsize::new(0) };
            run(kdc.command("kdb5_util")?.args(["create", "-s", "-P", "master"]))?;
            kdc.restart()?;
            Ok(kdc)
        })
    }

    /// Where it listens, on TCP only.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// The `krb5.conf` that leads to this realm.
    pub fn config_file(&self) -> &Path {
        &self.config_file
    }

    /// Adds a principal, such as `alice` or `zookeeper/localhost`, and returns a keytab for it.
    pub fn add_principal(&self, name: &str) -> Result<PathBuf> {
        self.admin(&["addprinc", "-randkey", name])?;
        self.keytab(name)
    }

    /// Writes a new keytab with a principal's present keys.
    pub fn keytab(&self, name: &str) -> Result<PathBuf> {
        let keytab = self.new_file("keytab");
        run(self.command("kadmin.local")?.args(["ktadd", "-norandkey", "-k"]).arg(&keytab).arg(name))?;
        Ok(keytab)
    }

    /// Gives a principal new keys and returns a keytab with them. Its earlier keytabs stop working.
    pub fn rotate_keys(&self, name: &str) -> Result<PathBuf> {
        self.admin(&["cpw", "-randkey", name])?;
        self.keytab(name)
    }

    /// Runs any `kadmin.local` command, such as `["modprinc", "-maxlife", "5s", "alice"]`, for its output.
    pub fn admin(&self, arguments: &[&str]) -> Result<String> {
        run(self.command("kadmin.local")?.args(arguments))
    }

    /// Logs a principal in, and returns the new ticket cache: a value for `KRB5CCNAME`.
    pub fn kinit(&self, name: &str, keytab: &Path) -> Result<PathBuf> {
        let cache = self.new_file("cache");
        run(self.command("kinit")?.arg("-c").arg(&cache).arg("-kt").arg(keytab).arg(name))?;
        Ok(cache)
    }

    /// Takes it down. Its port stays reserved.
    pub fn stop(&self) {
        self.sandbox.kill();
    }

    /// Brings it up again, with the same port and principals.
    pub fn restart(&self) -> Result<()> {
        self.sandbox.spawn(&[program("krb5kdc")?, "-n".into()], &self.environment())?;
        self.sandbox.wait_for("the KDC", || TcpStream::connect(self.address()).ok().map(drop))
    }

    /// What it has logged, which includes a line for each ticket request.
    pub fn log(&self) -> String {
        self.sandbox.log()
    }

    fn new_file(&self, extension: &str) -> PathBuf {
        self.sandbox.path().join(format!("{}.{extension}", self.files_made.fetch_add(1, Ordering::Relaxed)))
    }

    fn environment(&self) -> [(&str, &Path); 2] {
        [("KRB5_CONFIG", &self.config_file), ("KRB5_KDC_PROFILE", &self.config_file)]
    }

    fn command(&self, name: &str) -> Result<Command> {
        let mut command = Command::new(program(name)?);
        command.envs(self.environment());
        Ok(command)
    }
}

fn program(name: &str) -> Result<PathBuf> {
    let remedy = "install MIT Kerberos (on Debian: apt-get install krb5-kdc krb5-admin-server krb5-user)";
    find_program(name, Some("/usr/sbin".into()), remedy)
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output().doing(format_args!("run {command:?}"))?;
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() {
        Ok(log)
    } else {
        Err(Error::Process { problem: format!("{command:?} failed"), log })
    }
}

fn config(address: SocketAddr, directory: &Path) -> String {
    let (realm, directory) = (Kdc::REALM, directory.display());
    format!(
        r#"[libdefaults]
 default_realm = {realm}
 dns_lookup_kdc = false
 dns_lookup_realm = false
 dns_canonicalize_hostname = false
 qualify_shortname = ""
 rdns = false
 udp_preference_limit = 1
[realms]
 {realm} = {{
  kdc = {address}
  kdc_listen = ""
  kdc_tcp_listen = {address}
  database_name = {directory}/principal
  key_stash_file = {directory}/stash
 }}
[logging]
 kdc = STDERR
"#
    )
}
