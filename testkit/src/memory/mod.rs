//! The in-memory server on a tokio runtime.

mod clock;
mod loopback;
mod pipe;

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use actix_zookeeper::{Client, ClientBuilder, Config, Error, ErrorKind, Outcome, config::ArbiterChoice};
use send_wrapper::SendWrapper;
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    task::LocalSet,
};

pub use self::loopback::Loopback;
use self::{
    clock::RunningModel,
    pipe::{MemberResolver, PipeTransport},
};
use crate::model::{Code, Machine, Model, Settings};

fn lacks(feature: &str) -> String {
    format!("the in-memory ZooKeeper has no {feature}")
}

/// The machine of a client that a [`MemoryServer`] started, kept as an extension of that client.
#[derive(Default)]
struct ClientMachine(OnceLock<Machine>);

/// A ZooKeeper that lives in the test's process. It is for tests only, and stores nothing.
///
/// It speaks the real wire protocol, so a real [`Client`] and every recipe run on it unchanged. It keeps tokio's
/// time: with the clock paused, a test of a session's expiry takes milliseconds.
///
/// ```
/// use actix_zookeeper_testkit::MemoryServer;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> actix_zookeeper::Result<()> {
/// let server = MemoryServer::start();
/// let zk = server.client().await?;
/// zk.create("/greeting", "hello").await?;
/// assert!(server.with(|model| model.tree().node("/greeting").is_some()));
/// # Ok(()) }
/// ```
///
/// Clones refer to the same server, which runs until its last clone and its last client are gone.
/// [`model`](crate::model) says how the ensemble behaves and what it lacks.
#[derive(Clone)]
pub struct MemoryServer {
    model: Arc<RunningModel>,
    machines: Arc<AtomicUsize>,
}

impl MemoryServer {
    /// Starts a single server with the default [`Settings`].
    ///
    /// # Panics
    /// Outside a tokio or actix runtime.
    #[track_caller]
    pub fn start() -> Self {
        Self::start_with(Settings::default())
    }

    /// Starts a server or an ensemble with these settings.
    ///
    /// # Panics
    /// Outside a tokio or actix runtime.
    #[track_caller]
    pub fn start_with(settings: Settings) -> Self {
        assert!(
            Handle::try_current().is_ok(),
            "the in-memory ZooKeeper needs a runtime: mark the test #[tokio::test(start_paused = true)]"
        );
        Self { model: RunningModel::spawn(Model::new(settings)), machines: Arc::default() }
    }

    /// Connects a client with the default settings.
    pub async fn client(&self) -> actix_zookeeper::Result<Client> {
        self.client_with(self.config()).await
    }

    /// Connects a client with these settings, on a [`Machine`] of its own.
    ///
    /// The config's servers are replaced, unless they come from [`config_for`](Self::config_for). Its chroot stays.
    /// On a single-threaded runtime the client runs on the test's thread, so that it follows a paused clock.
    pub async fn client_with(&self, config: Config) -> actix_zookeeper::Result<Client> {
        let machine = self.new_machine();
        let client = if Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread {
            start_on_this_thread(self.builder(machine, config)?)?
        } else {
            let mut config = config;
            config.arbiter = ArbiterChoice::Own;
            self.builder(machine, config)?.start().await?
        };
        client.extension::<ClientMachine>().0.get_or_init(|| machine);
        client.connected().await?;
        Ok(client)
    }

    /// The default settings of a client, with every member as a server.
    pub fn config(&self) -> Config {
        self.config_for(0..self.with(|model| model.members()))
    }

    /// The default settings of a client that knows only these members.
    pub fn config_for(&self, members: impl IntoIterator<Item = usize>) -> Config {
        let mut config = Config::default();
        config.servers.hosts = members.into_iter().map(pipe::host).collect();
        config
    }

    /// A builder whose client will reach this server from `machine`, for a test that starts the client itself.
    ///
    /// Under a paused clock, start it with [`ClientBuilder::start_local`].
    pub fn builder(&self, machine: Machine, mut config: Config) -> actix_zookeeper::Result<ClientBuilder> {
        let refuse = |feature: &str| {
            Err(Error::new(ErrorKind::InvalidConfig, Outcome::NotSent).because(lacks(feature)))
        };
        if let Some(feature) = config.tls.as_ref().map(|_| "TLS").or(config.sasl.as_ref().map(|_| "SASL")) {
            return refuse(feature);
        }
        let members = self.with(|model| model.members());
        let mut named = config.servers.hosts.iter().filter_map(|host| pipe::member(&host.name));
        if let Some(member) = named.find(|member| usize::from(*member) >= members) {
            return refuse(&format!("member {member}"));
        }
        if !config.servers.hosts.iter().all(|host| pipe::member(&host.name).is_some()) {
            config.servers.hosts = self.config().servers.hosts;
        }
        let transport = PipeTransport { model: self.model.clone(), client: machine };
        Ok(Client::builder(config).transport(transport).resolver(MemberResolver))
    }

    /// A client machine that nothing uses yet.
    pub fn new_machine(&self) -> Machine {
        Machine::Client(self.machines.fetch_add(1, Ordering::Relaxed))
    }

    /// The machine that a client runs on, to name it in a fault.
    ///
    /// # Panics
    /// If the client came from neither [`client`](Self::client) nor [`client_with`](Self::client_with).
    #[track_caller]
    pub fn machine(&self, client: &Client) -> Machine {
        *client.extension::<ClientMachine>().0.get().expect("this client was not started by a MemoryServer")
    }

    /// Gives `action` the [`Model`], which has every fault, direct writes, and all there is to inspect.
    ///
    /// The server stands still meanwhile, so `action` must not call it.
    pub fn with<T>(&self, action: impl FnOnce(&mut Model) -> T) -> T {
        self.model.with(action)
    }

    /// Ends a client's session now. The client loses its connection, and hears of the expiry when it reconnects.
    pub fn expire(&self, client: &Client) -> Result<(), Code> {
        self.expire_session(client.status().session_id.ok_or(Code::SessionExpired)?)
    }

    /// Ends the session with this id now, whichever client has it.
    pub fn expire_session(&self, session: i64) -> Result<(), Code> {
        self.with(|model| model.expire_session(session))
    }

    /// Breaks a client's connection. It reconnects, and keeps its session.
    #[track_caller]
    pub fn cut(&self, client: &Client) {
        let machine = self.machine(client);
        self.with(|model| model.cut(machine));
    }

    /// Lets no byte pass between a client and any member, until [`heal`](Self::heal).
    #[track_caller]
    pub fn isolate(&self, client: &Client) {
        let machine = self.machine(client);
        self.with(|model| model.isolate(machine));
    }

    /// Ends every stall and isolation.
    pub fn heal(&self) {
        self.with(Model::heal);
    }

    /// The client's next request whose [`opcode`](crate::opcode) matches is carried out, and its reply is lost.
    #[track_caller]
    pub fn lose_next_reply(&self, client: &Client, matches: impl Fn(i32) -> bool + Send + 'static) {
        let machine = self.machine(client);
        self.with(|model| model.lose_next_reply(machine, matches));
    }

    /// Listens on a free port of 127.0.0.1 for each member, for any other client. The clock must not be paused.
    pub async fn listen(&self) -> crate::Result<Loopback> {
        Loopback::open(self).await
    }
}

/// Actors need a `LocalSet`, which `#[tokio::test]` lacks. On a single-threaded runtime an ordinary task can run one.
fn start_on_this_thread(builder: ClientBuilder) -> actix_zookeeper::Result<Client> {
    let actors = LocalSet::new();
    let client = {
        let _entered = actors.enter();
        builder.start_local()?
    };
    tokio::spawn(SendWrapper::new(actors));
    Ok(client)
}

impl fmt::Debug for MemoryServer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("MemoryServer").finish_non_exhaustive()
    }
}
