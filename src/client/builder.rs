use std::{
    sync::{Arc, Weak},
    task::{Context, Poll},
};

use actix::Arbiter;
use tokio::sync::oneshot;

use super::{Client, threads};
use crate::{
    Config, Error, ErrorKind, Resolver, Result, SystemResolver, config::ArbiterChoice, connection::Setup,
    messages::SavedSession, sasl::Mechanism, transports::Transport,
};

/// Starts a [`Client`] with parts that a config file cannot name.
#[must_use]
pub struct ClientBuilder {
    config: Config,
    transport: Option<Arc<dyn Transport>>,
    resolver: Arc<dyn Resolver>,
    mechanism: Option<Arc<dyn Mechanism>>,
    resume: Option<SavedSession>,
}

/// How a client reaches its servers. It does not keep these parts alive after the client has stopped.
pub(super) struct Route {
    transport: Weak<dyn Transport>,
    resolver: Weak<dyn Resolver>,
}

impl Route {
    pub fn of(setup: &Setup) -> Self {
        Self { transport: Arc::downgrade(&setup.transport), resolver: Arc::downgrade(&setup.resolver) }
    }

    /// A client that takes the same route from a thread of its own, and does not log in with SASL.
    pub fn builder(&self, config: &Config) -> Result<ClientBuilder> {
        let parts = self.transport.upgrade().zip(self.resolver.upgrade());
        let (transport, resolver) = parts.ok_or_else(|| Error::not_sent(ErrorKind::Closed))?;
        let config = Config { tls: None, sasl: None, arbiter: ArbiterChoice::Own, ..config.clone() };
        Ok(ClientBuilder { transport: Some(transport), resolver, ..ClientBuilder::new(config) })
    }
}

fn unusable(why: impl Into<Arc<str>>) -> Error {
    Error::not_sent(ErrorKind::InvalidConfig).because(why)
}

impl ClientBuilder {
    pub(super) fn new(config: Config) -> Self {
        Self { config, transport: None, resolver: Arc::new(SystemResolver), mechanism: None, resume: None }
    }

    /// Opens streams with `transport`. The config must then have no `[tls]`.
    pub fn transport(self, transport: impl Transport) -> Self {
        Self { transport: Some(Arc::new(transport)), ..self }
    }

    /// Resolves host names with `resolver`.
    pub fn resolver(self, resolver: impl Resolver) -> Self {
        Self { resolver: Arc::new(resolver), ..self }
    }

    /// Logs in with this SASL mechanism. The config must then have no `[sasl]`.
    pub fn mechanism(self, mechanism: impl Mechanism) -> Self {
        Self { mechanism: Some(Arc::new(mechanism)), ..self }
    }

    /// Takes over a saved session, with its ephemeral nodes. Connecting fails if it has expired.
    pub fn resume(self, session: SavedSession) -> Self {
        Self { resume: Some(session), ..self }
    }

    /// Starts the client, and waits until it has a session or `connect_timeout` has passed.
    pub async fn connect(self) -> Result<Client> {
        let client = self.start().await?;
        client.connected().await?;
        Ok(client)
    }

    /// Starts the client without waiting for a server. Calls wait for the first session, under their deadlines.
    pub async fn start(self) -> Result<Client> {
        let (started, client) = oneshot::channel();
        // The setup reads files and may decrypt a key store, so it never runs on the caller's thread.
        match self.config.arbiter {
            ArbiterChoice::Caller => {
                let arbiter = Arbiter::try_current()
                    .ok_or_else(|| unusable("arbiter is \"caller\", and this thread has none"))?;
                arbiter.spawn(async move {
                    if let Ok(setup) = tokio::task::spawn_blocking(|| self.into_setup()).await {
                        let _ = started.send(setup.map(|setup| Client::start(setup, None).0));
                    }
                });
            }
            ArbiterChoice::Own => {
                let no_thread = |error| {
                    Error::not_sent(ErrorKind::ConnectFailed)
                        .because("the client's thread could not start")
                        .with_source(error)
                };
                let start = move |thread: std::io::Result<()>| {
                    let running = thread
                        .map_err(no_thread)
                        .and_then(|()| self.into_setup())
                        .map(|setup| Client::start(setup, None));
                    let finished = running.as_ref().ok().map(|(_, finished)| finished.clone());
                    let _ = started.send(running.map(|(client, _)| client));
                    finished
                };
                threads::start_actors(start).map_err(no_thread)?;
            }
        }
        client.await.map_err(|_| {
            Error::not_sent(ErrorKind::ConnectFailed).because("the actors' arbiter did not run")
        })?
    }

    /// Starts the client on the current [`LocalSet`](tokio::task::LocalSet), without waiting for a server.
    ///
    /// It needs no actix system and starts no thread, so the client follows a test's paused clock. Any files that the
    /// config names are read on this thread.
    ///
    /// # Panics
    /// Outside a `LocalSet`.
    pub fn start_local(mut self) -> Result<Client> {
        self.config.arbiter = ArbiterChoice::Caller;
        Ok(Client::start(self.into_setup()?, None).0)
    }

    /// Like [`start_local`](Self::start_local), for a test that must run the same way each time.
    ///
    /// Each [background task](Client::spawn) polls `gate` before every poll of its own, so the test decides their order
    /// and can make them stand still. Every timer is tokio's, and the recipes draw their nodes' names from `fastrand`'s
    /// generator for this thread. Those names are therefore unique only within the test.
    ///
    /// # Panics
    /// Outside a `LocalSet`.
    #[doc(hidden)]
    pub fn start_simulated(
        mut self,
        gate: impl Fn(&mut Context<'_>) -> Poll<()> + Send + Sync + 'static,
    ) -> Result<Client> {
        self.config.arbiter = ArbiterChoice::Caller;
        Ok(Client::start(self.into_setup()?, Some(Arc::new(gate))).0)
    }

    fn into_setup(self) -> Result<Setup> {
        let Self { config, transport, resolver, mechanism, resume } = self;
        config.validate()?;
        if resume.as_ref().is_some_and(|saved| saved.session_id() == 0) {
            return Err(unusable("the session to resume has the id 0, which asks a server for a new one"));
        }
        // Letting either win would turn the other off in silence.
        let transport = match transport {
            Some(_) if config.tls.is_some() => return Err(unusable("both [tls] and a transport are given")),
            Some(transport) => transport,
            None => config.transport()?,
        };
        let mechanism = match mechanism {
            Some(_) if config.sasl.is_some() => {
                return Err(unusable("both [sasl] and a mechanism are given"));
            }
            Some(mechanism) => Some(mechanism),
            None => config.mechanism()?,
        };
        Ok(Setup { config: Arc::new(config), transport, resolver, mechanism, resume })
    }
}
