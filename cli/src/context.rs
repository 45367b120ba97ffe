//! What commands share: the session, the current node, the output.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
    time::Duration,
};

use actix_zookeeper::{Client, Config, ConnectString, ErrorKind, config::OnExpiry, messages::Detach};
use serde_json::Value;

use crate::{
    cluster,
    failure::{Exit, Failure, Result},
    output::{self, Output},
    paths,
    settings::Settings,
    shell::History,
    signals::Signals,
    watches::Watches,
};

/// How long to wait for a lost server, only to close the session.
pub const OFFLINE_CLOSE_TIMEOUT: Duration = Duration::from_millis(250);

/// Where the commands come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// One, from the command line.
    Single,
    Script,
    Shell,
}

enum Session {
    /// The first command that needs one opens it.
    Wanted,
    Open(Client),
    /// Commands fail like this until `connect`.
    Down(Failure),
}

pub struct Context {
    pub settings: Settings,
    pub mode: Mode,
    pub out: Output,
    pub signals: Signals,
    pub directory: String,
    pub watches: Watches,
    pub history: History,
    pub wants_to_quit: bool,
    /// With zkCli's `-waitforconnection`, connecting may take as long as the session timeout.
    pub waits_for_connection: bool,
    session: Session,
    /// After a failed `cd`, a script's relative paths would name the wrong nodes.
    last_cd_failed: bool,
}

impl Context {
    pub fn new(settings: Settings, mode: Mode, out: Output, signals: Signals) -> Self {
        Self {
            settings,
            mode,
            out,
            signals,
            directory: "/".into(),
            watches: Watches::default(),
            history: History::default(),
            wants_to_quit: false,
            waits_for_connection: false,
            session: Session::Wanted,
            last_cd_failed: false,
        }
    }

    /// The session, opened now if there is none yet.
    pub async fn client(&mut self) -> Result<Client> {
        match &self.session {
            Session::Open(zk) => return Ok(zk.clone()),
            Session::Down(failure) => return Err(failure.clone()),
            Session::Wanted => {}
        }
        let opened = self.open().await;
        match &opened {
            Ok(zk) => {
                self.signals.protect(Some(zk.clone()));
                self.session = Session::Open(zk.clone());
            }
            // Otherwise each further line of the script would wait for the timeout again.
            Err(failure) if self.mode == Mode::Script => self.session = Session::Down(failure.clone()),
            Err(_) => {}
        }
        opened
    }

    /// [`client`](Self::client) for a command that watches for signals itself.
    pub async fn interruptible_client(&mut self) -> Result<Client> {
        self.signals.clone().interrupt(self.client()).await
    }

    async fn open(&self) -> Result<Client> {
        let mut config: Config = self.settings.load()?;
        if self.mode == Mode::Script {
            // Later lines may count on the ephemeral nodes of earlier ones.
            config.on_expiry = OnExpiry::Stop;
        }
        if self.waits_for_connection {
            config.connect_timeout = Some(config.session_timeout);
        }
        Ok(Client::connect(config).await?)
    }

    pub fn open_client(&self) -> Option<&Client> {
        if let Session::Open(zk) = &self.session { Some(zk) } else { None }
    }

    /// Replaces the session by a new one.
    pub async fn connect(&mut self, servers: Option<ConnectString>) -> Result<Client> {
        self.close(None).await;
        if servers.is_some() {
            self.settings.server = servers;
            self.directory = "/".into();
        }
        self.session = Session::Wanted;
        self.client().await
    }

    /// Ends the session, waiting for the server as long as for any call unless `timeout` says otherwise.
    ///
    /// Returns false if the session's ephemeral nodes may still be there.
    pub async fn close(&mut self, timeout: Option<Duration>) -> bool {
        self.watches.remove(|_| true);
        let closed =
            Session::Down(Exit::Unreachable.because("the session is closed; `connect` opens another"));
        let Session::Open(zk) = std::mem::replace(&mut self.session, closed) else { return true };
        let has_ended = close_within(&zk, timeout.unwrap_or(zk.config().request_timeout)).await;
        self.signals.protect(None);
        has_ended
    }

    /// Leaves the session to expire, so that its ephemeral nodes outlive the process until then.
    pub async fn detach(&mut self) {
        if let Session::Open(zk) = std::mem::replace(&mut self.session, Session::Wanted) {
            // It fails only if the session has ended.
            let _ = zk.send(Detach).await;
        }
    }

    /// Waits until reads on `zk` show every earlier write. A server without a quorum cannot promise that.
    pub async fn catch_up(&self, zk: &Client) -> Result {
        match zk.quorum_sync().await {
            // A service's config file may allow such servers, but only the flag accepts a stale backup.
            Err(error) if error.kind() == ErrorKind::NotReadOnly && !self.settings.read_only => {
                Err(Exit::Unreachable.because(format!(
                    "the server of {} has no quorum, so its data may be stale; --read-only accepts that",
                    cluster::name(zk)
                )))
            }
            Err(error) if error.kind() != ErrorKind::NotReadOnly => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// The result of a command that has overwritten or deleted something on `zk`.
    pub fn report_change(&mut self, zk: &Client, action: &str, mut object: Value) -> Result {
        self.name_cluster(zk, action);
        object["cluster"] = cluster::name(zk).into();
        self.out.done(object)
    }

    /// Tells a user at a terminal where `action` took effect. The shell's prompt does that already.
    pub fn name_cluster(&self, zk: &Client, action: &str) {
        if self.mode != Mode::Shell && !self.out.json && io::stderr().is_terminal() {
            output::note(format_args!("{action} on {}", cluster::name(zk)));
        }
    }

    /// The node that `typed` names, for reading.
    pub fn path(&self, typed: &str) -> Result<String> {
        match self.mode {
            _ if typed.starts_with('/') => {}
            Mode::Single if typed != "." => return paths::exact(typed),
            Mode::Script if self.last_cd_failed => {
                return Err(Exit::Refused.because(format!("{typed:?} is relative, and the last cd failed")));
            }
            _ => {}
        }
        paths::resolve(&self.directory, typed)
    }

    /// Makes relative paths start from `directory`, which is `None` if it could not be found.
    pub fn enter(&mut self, directory: Option<&str>) {
        self.last_cd_failed = directory.is_none();
        self.directory = directory.unwrap_or(&self.directory).to_owned();
    }

    /// A program that zkctl starts must not eat the rest of a script.
    pub fn input_for_programs(&self) -> Stdio {
        if self.mode == Mode::Script { Stdio::null() } else { Stdio::inherit() }
    }

    /// The node that `typed` names, for a command that changes nodes. `/app/$UNSET` must not come to mean `/app`.
    pub fn target(&self, typed: &str) -> Result<String> {
        let path = self.path(typed)?;
        if self.mode != Mode::Shell && typed != "/" {
            if typed.starts_with('/') {
                return paths::exact(typed);
            } else if typed.ends_with('/') {
                return paths::exact(&format!("{path}/"));
            }
        }
        Ok(path)
    }
}

/// Ends a session. The commands' results stand even if no server confirms it.
pub async fn close(zk: &Client) {
    close_within(zk, zk.config().request_timeout).await;
}

async fn close_within(zk: &Client, timeout: Duration) -> bool {
    let status = zk.status();
    let timeout = if status.state.is_connected() { timeout } else { OFFLINE_CLOSE_TIMEOUT };
    let is_closed = matches!(tokio::time::timeout(timeout, zk.close()).await, Ok(Ok(())));
    if !is_closed && !status.is_final {
        output::note(
            "no server confirmed the end of the session; its ephemeral nodes stay until it times out",
        );
    }
    is_closed
}
