mod builder;
mod installation;
mod sasl;
mod tls;

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

pub use builder::ServerBuilder;
pub use tls::{ClientAuth, Tls, TlsProtocol};

use crate::error::IoContext;
use crate::sandbox::Sandbox;
use crate::wait::{PATIENCE, probe_timeout};
use crate::{Error, Port, Result, Version};

/// How long a server may take to say what part it plays.
const STATUS_TIMEOUT: Duration = Duration::from_secs(10);

/// A real ZooKeeper server in a child process. Dropping it kills the process and deletes its files.
///
/// It grants session timeouts from 400 ms to 60 s, answers every four-letter word, allows TTL nodes,
/// reaps containers every 100 ms, and does not wait for the disk.
#[derive(Debug)]
pub struct Server {
    // Before the ports, so that the process is gone before they are released.
    sandbox: Sandbox,
    command_line: Vec<OsString>,
    port: Port,
    tls_port: Option<Port>,
    member_id: Option<usize>,
    version: OnceLock<Version>,
}

/// The part that a serving server plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It belongs to no ensemble.
    Standalone,
    /// It leads an ensemble.
    Leader,
    /// It follows a leader, and votes.
    Follower,
    /// It follows a leader without a vote.
    Observer,
    /// It has lost the quorum, and serves only reads.
    ReadOnly,
}

impl Server {
    /// The `digest` credentials that [`ServerBuilder::super_user`] exempts from ACLs.
    pub const SUPER_USER: &str = "super:test";

    /// Starts a standalone server with default settings, and waits until it serves.
    pub fn start() -> Result<Self> {
        Self::builder().start()
    }

    /// Settings for a server of your own.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// One default server for the whole test process. Work under a path of your own, and do not stop it.
    ///
    /// # Panics
    ///
    /// If it cannot be started.
    pub fn shared() -> &'static Self {
        // It keeps what all tests leave behind, and several copies of each recent value.
        static SHARED: LazyLock<Result<Server>> =
            LazyLock::new(|| Server::builder().heap_megabytes(1024).start());
        SHARED.as_ref().unwrap_or_else(|error| panic!("cannot start the shared ZooKeeper server: {error}"))
    }

    /// The plaintext client port. It stays the same, and reserved, while the server is down.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// [`address`](Self::address) as clients take it.
    pub fn connect_string(&self) -> String {
        self.address().to_string()
    }

    /// The TLS client port.
    ///
    /// # Panics
    ///
    /// If the server was built without [`ServerBuilder::tls`].
    pub fn tls_address(&self) -> SocketAddr {
        self.tls_port.as_ref().expect("this server was built without TLS").address()
    }

    /// [`tls_address`](Self::tls_address) as clients take it.
    pub fn tls_connect_string(&self) -> String {
        self.tls_address().to_string()
    }

    /// The release that it runs.
    pub fn version(&self) -> Version {
        *self.version.get().expect("a server is handed out only after it has served")
    }

    /// The part that it plays now: `None` while it is down, paused or without a quorum.
    pub fn mode(&self) -> Option<Mode> {
        self.mode_within(STATUS_TIMEOUT)
    }

    /// Waits until it plays this part.
    pub fn wait_for_mode(&self, mode: Mode) -> Result<()> {
        let timeout = probe_timeout();
        self.sandbox.wait_for(&format!("{}, awaited as {mode:?},", self.name()), || {
            (self.mode_within(timeout())? == mode).then_some(())
        })
    }

    /// Its answer to a word such as `srvr`, `cons`, `wchs` or `mntr`.
    pub fn four_letter_word(&self, word: &str) -> Result<String> {
        if word.len() != 4 {
            return Err(Error::Invalid(format!("{word:?} is not a four-letter word")));
        }
        self.ask(word, PATIENCE).doing(format_args!("send {word} to {}", self.name()))
    }

    /// All that it has printed, over every restart.
    pub fn log(&self) -> String {
        self.sandbox.log()
    }

    /// The temporary directory that holds its `zoo.cfg` and its data.
    pub fn directory(&self) -> &Path {
        self.sandbox.path()
    }

    /// The id of its process, unless it is down.
    pub fn pid(&self) -> Option<u32> {
        self.sandbox.pid()
    }

    /// Whether it is neither down nor paused.
    pub fn is_running(&self) -> bool {
        self.sandbox.is_running()
    }

    /// Its id in an ensemble, which counts from 1.
    pub fn member_id(&self) -> Option<usize> {
        self.member_id
    }

    /// Ends it with SIGTERM, as a service manager would, and waits until it is gone.
    pub fn stop(&self) {
        self.sandbox.terminate();
    }

    /// Ends it with SIGKILL, and waits until it is gone.
    pub fn kill(&self) {
        self.sandbox.kill();
    }

    /// Kills it if it runs, and starts it on the same ports with the same nodes and sessions.
    ///
    /// Waits until a standalone server serves, or until a member of an ensemble listens.
    pub fn restart(&self) -> Result<()> {
        self.launch()?;
        self.wait_until_up()
    }

    /// Kills it if it runs, and deletes its nodes and sessions. [`restart`](Self::restart) brings it up empty.
    pub fn wipe_data(&self) -> Result<()> {
        self.kill();
        match fs::remove_dir_all(self.directory().join("version-2")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome.doing("delete the server's data"),
        }
    }

    /// Freezes it with SIGSTOP. Its sockets stay open, and new connections are accepted but not answered.
    pub fn pause(&self) -> Result<()> {
        self.sandbox.pause()
    }

    /// Lets a paused server go on.
    pub fn resume(&self) -> Result<()> {
        self.sandbox.resume()
    }

    pub(crate) fn launch(&self) -> Result<()> {
        self.sandbox.spawn(&self.command_line, &[])
    }

    pub(crate) fn wait_until_up(&self) -> Result<()> {
        let timeout = probe_timeout();
        self.sandbox.wait_for(&self.name(), || {
            match self.member_id {
                Some(_) => self.status(timeout()).map(drop)?,
                None => self.mode_within(timeout()).map(drop)?,
            }
            // The TLS port opens after the plain one.
            self.tls_port.iter().all(|port| TcpStream::connect(port.address()).is_ok()).then_some(())
        })
    }

    pub(crate) fn name(&self) -> String {
        format!("the ZooKeeper server at {}", self.address())
    }

    pub(crate) fn mode_within(&self, timeout: Duration) -> Option<Mode> {
        let status = self.status(timeout)?;
        let version = Version::from_status(&status)?;
        self.version.get_or_init(|| version);
        match status.lines().find_map(|line| line.strip_prefix("Mode: "))? {
            "standalone" => Some(Mode::Standalone),
            "leader" => Some(Mode::Leader),
            "follower" => Some(Mode::Follower),
            "observer" => Some(Mode::Observer),
            "read-only" => Some(Mode::ReadOnly),
            _ => None,
        }
    }

    fn status(&self, timeout: Duration) -> Option<String> {
        self.is_running().then(|| self.ask("srvr", timeout).ok())?
    }

    fn ask(&self, word: &str, timeout: Duration) -> io::Result<String> {
        let mut stream = TcpStream::connect_timeout(&self.address(), timeout)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.write_all(word.as_bytes())?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    }
}
