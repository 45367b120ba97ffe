//! The session as zkCli has it, which is opened before the first command.

use actix_zookeeper::{Client, ConnectString, ErrorKind, messages::AddAuth};

use super::{
    exception::{Exception, Result, check_path, keeper_message, kind_in_java},
    printing::tell,
    watcher::Watcher,
};
use crate::{
    context::Context,
    failure::{Exit, Failure},
};

#[derive(Default)]
enum State {
    Open(Client),
    /// No session could be opened, so a call fails like this. The credentials wait for a session.
    Down(Failure, Vec<AddAuth>),
    /// The server refused a credential. The next call fails with that, and ends the session.
    Refused(Failure),
    #[default]
    Ended,
}

#[derive(Default)]
pub struct Session {
    state: State,
    pub watcher: Watcher,
    pub has_ephemerals: bool,
}

impl Session {
    /// Replaces the session. As in zkCli, not reaching a server is left for the next calls to report.
    pub async fn connect(&mut self, cx: &mut Context, servers: Option<ConnectString>) -> Result {
        self.close(cx).await?;
        match cx.connect(servers).await {
            Ok(zk) => self.open(zk).await?,
            Err(failure) => {
                // zkCli's log would have the cause.
                tell(cx, &format!("zkctl: {failure}"));
                if cx.waits_for_connection && failure.exit == Exit::Unreachable {
                    return Err(Exception::Uncaught(format!(
                        "java.io.IOException: org.apache.zookeeper.KeeperException$ConnectionLossException: {}",
                        keeper_message(ErrorKind::ConnectionLoss, "")
                    )));
                }
                self.state = State::Down(failure, Vec::new());
            }
        }
        Ok(())
    }

    /// Tries again if no server has been reached yet. Scripts count on that while their server starts.
    pub async fn retry(&mut self, cx: &mut Context) -> Result {
        let State::Down(failure, credentials) = &mut self.state else { return Ok(()) };
        if kind_in_java(failure) != Some(ErrorKind::ConnectionLoss) {
            return Ok(());
        }
        match cx.connect(None).await {
            Ok(zk) => {
                let credentials = std::mem::take(credentials);
                self.open(zk).await?;
                self.watcher.print_ready(cx)?;
                for credential in credentials {
                    self.add_auth(cx, credential).await?;
                }
            }
            Err(latest) => {
                if latest.message != failure.message {
                    tell(cx, &format!("zkctl: {latest}"));
                }
                *failure = latest;
            }
        }
        Ok(())
    }

    async fn open(&mut self, zk: Client) -> Result {
        self.watcher.follow(&zk).await?;
        self.state = State::Open(zk);
        Ok(())
    }

    pub async fn close(&mut self, cx: &mut Context) -> Result {
        let was_alive = match &self.state {
            State::Open(zk) => !zk.status().is_final,
            state => matches!(state, State::Down(..)),
        };
        self.end(cx, was_alive.then_some("Closed")).await?;
        self.state = State::Ended;
        Ok(())
    }

    async fn end(&mut self, cx: &mut Context, last_state: Option<&str>) -> Result {
        self.watcher.stop(cx, last_state)?;
        self.has_ephemerals = false;
        cx.close(None).await;
        Ok(())
    }

    /// zkCli does not wait for the answer, so it is the next call that fails.
    pub async fn add_auth(&mut self, cx: &mut Context, credential: AddAuth) -> Result {
        let added = match &mut self.state {
            State::Open(zk) => zk.send(credential).await,
            State::Down(_, credentials) => {
                credentials.push(credential);
                Ok(())
            }
            State::Refused(_) | State::Ended => Ok(()),
        };
        match added {
            Err(error) if error.kind() == ErrorKind::AuthFailed => {
                self.end(cx, Some("AuthFailed")).await?;
                self.state = State::Refused(error.into());
                Ok(())
            }
            added => Ok(added?),
        }
    }

    /// The client for a call on `path`, which is checked first.
    pub fn client_for(&self, path: &str) -> Result<Client> {
        check_path(path)?;
        self.client().map_err(|failure| Exception::at(path, failure))
    }

    pub fn client(&self) -> std::result::Result<Client, Failure> {
        match &self.state {
            State::Open(zk) => Ok(zk.clone()),
            State::Down(failure, _) | State::Refused(failure) => Err(failure.clone()),
            State::Ended => Err(Exit::Unreachable.because("the session is closed")),
        }
    }

    /// A session that is lost counts as ended once a command has failed, so that the exit status shows the loss.
    pub fn note_failure(&mut self) {
        if matches!(&self.state, State::Open(zk) if zk.status().is_final)
            || matches!(self.state, State::Refused(_))
        {
            self.state = State::Ended;
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended)
    }

    /// The name of the state in the prompt.
    pub fn state_name(&self) -> &'static str {
        use actix_zookeeper::SessionState::*;
        match &self.state {
            State::Open(zk) => match zk.status().state {
                Connected => "CONNECTED",
                ReadOnly => "CONNECTEDREADONLY",
                Connecting | Disconnected => "CONNECTING",
                AuthFailed => "AUTH_FAILED",
                _ => "CLOSED",
            },
            State::Down(..) => "NOT_CONNECTED",
            State::Refused(_) => "AUTH_FAILED",
            State::Ended => "CLOSED",
        }
    }
}
