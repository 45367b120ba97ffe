//! What commands share: the session, the current node, the output.

use std::{process::Stdio, time::Duration};

use actix_zookeeper::{Client, Config, ConnectString, config::OnExpiry};

use crate::{
    failure::{Exit, Failure, Result},
    output::{self, Output},
    paths,
    settings::Settings,
    shell::History,
    signals::Signals,
    watches::Watches,
};

/// How long to wait for a lost server, only to close the session.
pub const FAREWELL: Duration = Duration::from_millis(250);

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
    session: Session,
    /// After a failed `cd`, a script's relative paths would name the wrong nodes.
    has_lost_its_way: bool,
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
            session: Session::Wanted,
            has_lost_its_way: false,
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
            // Or each of its lines would wait for the timeout.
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

    /// Ends the session, waiting for the server as long as for any call unless `patience` says otherwise.
    pub async fn close(&mut self, patience: Option<Duration>) {
        self.watches.remove(|_| true);
        let closed =
            Session::Down(Exit::Unreachable.because("the session is closed; `connect` opens another"));
        if let Session::Open(zk) = std::mem::replace(&mut self.session, closed) {
            close_within(&zk, patience.unwrap_or(zk.config().request_timeout)).await;
            self.signals.protect(None);
        }
    }

    /// The node that `typed` names, for reading.
    pub fn path(&self, typed: &str) -> Result<String> {
        match self.mode {
            _ if typed.starts_with('/') => {}
            Mode::Single if typed != "." => return paths::exact(typed),
            Mode::Script if self.has_lost_its_way => {
                return Err(Exit::Refused.because(format!("{typed:?} is relative, and the last cd failed")));
            }
            _ => {}
        }
        paths::resolve(&self.directory, typed)
    }

    /// Makes relative paths start from `directory`, which is `None` if it could not be found.
    pub fn enter(&mut self, directory: Option<&str>) {
        self.has_lost_its_way = directory.is_none();
        self.directory = directory.unwrap_or(&self.directory).to_owned();
    }

    /// A program that zkctl starts must not eat the rest of a script.
    pub fn input_for_programs(&self) -> Stdio {
        if self.mode == Mode::Script { Stdio::null() } else { Stdio::inherit() }
    }

    /// The node that `typed` names, for changing. `/app/$UNSET` must not come to mean `/app`.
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

async fn close_within(zk: &Client, patience: Duration) {
    let status = zk.status();
    let patience = if status.state.is_connected() { patience } else { FAREWELL };
    let is_closed = matches!(tokio::time::timeout(patience, zk.close()).await, Ok(Ok(())));
    if !is_closed && !status.is_final {
        output::note(
            "no server confirmed the end of the session; its ephemeral nodes stay until it times out",
        );
    }
}
