//! The handle: it starts the actors and sends them messages.

mod builder;
mod follow;
mod heartbeat;
mod reply;
mod shorthands;
mod threads;

use std::{
    any::{Any, TypeId},
    collections::BTreeMap,
    fmt,
    sync::{Arc, OnceLock, mpsc},
    time::{Duration, Instant},
};

use actix::{Addr, dev::channel};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

pub use self::{builder::ClientBuilder, heartbeat::Heartbeat, reply::Reply};
use self::{
    follow::follow_reconfig,
    threads::{Gate, Tasks},
};
use crate::{
    Acl, Config, Connection, Error, ErrorKind, Request, Result,
    config::ArbiterChoice,
    connection::{CloseResult, Command, Control, MailboxAdded, Published, ScopedMailbox, Setup},
    messages::server_path,
    path,
    session::Scope,
    watch::{SessionState, Status},
};

/// A handle to one ZooKeeper client. Clones share its session, and work from any thread and any runtime.
///
/// A call takes its place in the queue when the method is called, not when its future is first polled, so wire order
/// is call order. Dropping the future does not take the call back.
///
/// Dropping the last handle and address closes the session as well as it can; [`close`](Self::close) waits for that.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    scope: Arc<Scope>,
    /// `None` unless the handle comes from [`narrow`](Self::narrow). Then it is the address that applies its scope, once
    /// that has been asked for.
    own_addr: Option<Arc<OnceLock<Addr<Connection>>>>,
}

struct Shared {
    addr: Addr<Connection>,
    mailboxes: mpsc::Sender<ScopedMailbox>,
    config: Arc<Config>,
    route: builder::Route,
    status: watch::Receiver<Status>,
    /// A session's generation, and until when it must live.
    proof: watch::Receiver<Option<(u64, Instant)>>,
    closed: CloseResult,
    extensions: Mutex<BTreeMap<TypeId, Arc<dyn Any + Send + Sync>>>,
    tasks: Tasks,
}

impl Client {
    /// Starts a client, and waits until it has a session or `connect_timeout` has passed.
    pub async fn connect(config: Config) -> Result<Self> {
        Self::builder(config).connect().await
    }

    /// Starts a client with parts that a config file cannot name.
    pub fn builder(config: Config) -> ClientBuilder {
        ClientBuilder::new(config)
    }

    /// Starts the actors on this thread. The token is cancelled when they are no longer needed.
    fn start(setup: Setup, gate: Option<Gate>) -> (Self, CancellationToken) {
        let (published, scope) = (Published::default(), Arc::new(Scope::new(&setup.config)));
        let (status, finished) = (published.status.subscribe(), published.finished.clone());
        let (proof, closed) = (published.proof.subscribe(), published.closed.clone());
        let (mailboxes, added) = mpsc::channel();
        let addr = Connection::supervised(setup.clone(), scope.clone(), published, added);
        if setup.config.follow_reconfig {
            actix::spawn(follow_reconfig(addr.downgrade(), status.clone(), setup.transport.is_encrypted()));
        }
        let tasks = Tasks::new(setup.config.arbiter == ArbiterChoice::Caller, finished.clone(), gate);
        let shared = Shared {
            addr,
            mailboxes,
            route: builder::Route::of(&setup),
            config: setup.config,
            status,
            proof,
            closed,
            extensions: Mutex::default(),
            tasks,
        };
        (Self { shared: Arc::new(shared), scope, own_addr: None }, finished)
    }

    /// Sends any of the [`messages`](crate::messages).
    ///
    /// A write that is too large, has a bad argument or finds no room is refused here. Until its reply is awaited or
    /// dropped, later writes of the same task fail as [`EarlierWriteFailed`](ErrorKind::EarlierWriteFailed).
    pub fn send<R: Request>(&self, request: R) -> Reply<R::Output> {
        let (caller, answer) = oneshot::channel();
        let is_ordered_write = request.is_write() && !self.scope.batched;
        let command = request.into_command(self.scope.clone(), Some(caller));
        let leaves_hole = is_ordered_write && !matches!(command, Some(Command::Call(_)));
        if let Some(command) = command {
            self.post(command);
        }
        let refusal = leaves_hole.then(|| self.scope.refusals.note()).flatten();
        Reply::new(answer, R::when_closed(&self.shared.closed), refusal)
    }

    /// Waits until the calls that have not been sent take at most half of `limits.calls_waiting` and
    /// `limits.bytes_waiting`. A producer that awaits this before each call slows down instead of being refused.
    pub async fn ready(&self) {
        self.scope.room.half_free().await
    }

    /// The Connection actor, which takes the same messages the plain actix way, with this handle's root and settings.
    ///
    /// actix drops a message whose reply future is dropped before it is handled; `do_send` always delivers. A message
    /// counts against the limits only once it is handled, so a loop that does not wait for replies should use the handle.
    ///
    /// The address of a narrowed handle is a mailbox of its own. From then on, the calls on that handle keep their order
    /// with the messages to its address, and no longer with the calls on other handles.
    pub fn addr(&self) -> &Addr<Connection> {
        let Some(own) = &self.own_addr else { return &self.shared.addr };
        own.get_or_init(|| {
            let (sender, receiver) = channel::channel(0);
            // If the actor is gone, the mailbox is dropped, and its address says so.
            let _ = self.shared.mailboxes.send(ScopedMailbox { receiver, scope: self.scope.clone() });
            self.shared.addr.do_send(MailboxAdded);
            Addr::new(sender)
        })
    }

    /// The settings that the client was started with.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// A handle for which `path` is the root. Nothing creates that node.
    pub fn chroot(&self, path: impl AsRef<str>) -> Result<Self> {
        let path = path.as_ref();
        path::validate(path)
            .map_err(|fault| Error::not_sent(ErrorKind::InvalidPath(fault)).during("chroot", Some(path)))?;
        Ok(self.narrow(|scope| scope.root = server_path(&scope.root, path).trim_end_matches('/').to_owned()))
    }

    /// The server's path for this handle's `/`.
    pub fn root(&self) -> &str {
        Some(self.scope.root.as_str()).filter(|root| !root.is_empty()).unwrap_or("/")
    }

    /// A handle whose calls have this long, in place of `request_timeout`.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        self.narrow(|scope| scope.timeout = timeout)
    }

    /// How long this handle's calls may take.
    pub fn timeout(&self) -> Duration {
        self.scope.timeout
    }

    /// A handle whose calls share requests, which is many times faster when many are made at once.
    ///
    /// Calls that are outstanding on it together may be applied in any order, and its writes may share a transaction
    /// and a zxid. Each call still has its own result, outcome and deadline.
    pub fn batched(&self) -> Self {
        self.narrow(|scope| scope.batched = true)
    }

    /// A handle whose calls are applied in order, each write in a transaction of its own. It undoes
    /// [`batched`](Self::batched), and every recipe starts with it.
    pub fn ordered(&self) -> Self {
        if self.scope.batched { self.narrow(|scope| scope.batched = false) } else { self.clone() }
    }

    /// A handle whose new nodes get this ACL, in place of `default_acl`.
    pub fn with_default_acl(&self, acl: impl IntoIterator<Item = Acl>) -> Self {
        self.narrow(|scope| scope.default_acl = acl.into_iter().collect())
    }

    /// The ACL of the nodes that this handle creates, unless they name their own.
    pub fn default_acl(&self) -> &[Acl] {
        &self.scope.default_acl
    }

    /// A handle pinned to the present session, or to the coming one if there is none. Once that has ended, its
    /// calls fail as [`SessionExpired`](ErrorKind::SessionExpired). A pinned handle stays as it is.
    pub fn session(&self) -> Self {
        let status = self.shared.status.borrow();
        let present =
            status.generation + u64::from(status.state == SessionState::Expired && !status.is_final);
        self.narrow(|scope| scope.generation = scope.generation.or(Some(present)))
    }

    /// Where the session stands now.
    pub fn status(&self) -> Status {
        let status = self.shared.status.borrow().seen_from(self.scope.generation);
        // The caller's arbiter can be stopped under the actors.
        match self.shared.status.has_changed() {
            Err(_) if !status.is_final => Status { state: SessionState::Closed, is_final: true, ..status },
            _ => status,
        }
    }

    /// Waits, without a deadline, until a server is answering. Fails if none ever will for this handle.
    pub async fn connected(&self) -> Result<Status> {
        let settled = |status: &Status| {
            let status = status.seen_from(self.scope.generation);
            status.is_final || status.state.is_connected()
        };
        let mut changes = self.shared.status.clone();
        let status = changes.wait_for(settled).await.map(|status| status.seen_from(self.scope.generation));
        match status {
            Ok(status) if !status.is_final => Ok(status),
            Ok(Status { cause: Some(cause), .. }) => Err(cause),
            Ok(_) => Err(Error::not_sent(ErrorKind::SessionExpired)),
            Err(_) => Err(Error::not_sent(ErrorKind::Closed)),
        }
    }

    /// Runs `task` on the client's thread for background work, or on the caller's arbiter if the actors run there.
    ///
    /// It needs no runtime of the caller's, so it serves clean-up from `Drop`. It ends at the latest with the actors.
    /// A task that blocks holds up the client's recipes, but not its pings.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<T> {
        self.shared.tasks.spawn(task)
    }

    /// Whether the client comes from [`ClientBuilder::start_simulated`].
    #[cfg(feature = "recipes")]
    pub(crate) fn is_simulated(&self) -> bool {
        self.shared.tasks.gate.is_some()
    }

    /// Starts proving until when the present session must live. Locks and elections rest on this.
    pub fn heartbeat(&self) -> Heartbeat {
        Heartbeat::new(self.session())
    }

    /// The one `T` that all handles of this client share, for a recipe that coordinates its instances.
    ///
    /// It lives as long as the client, so it must not hold a [`Client`], or neither would ever be dropped.
    pub fn extension<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut extensions = self.shared.extensions.lock();
        let shared = extensions.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default()));
        shared.clone().downcast().expect("each extension is stored under its own type")
    }

    /// A new share in the client's count of holds or caches.
    #[cfg(feature = "recipes")]
    pub(crate) fn tally(&self) -> crate::telemetry::Tally {
        crate::telemetry::Tally::new(&self.scope.meter)
    }

    /// Puts the command into the Connection's mailbox.
    fn post(&self, command: Command) {
        self.own_addr.as_deref().and_then(OnceLock::get).unwrap_or(&self.shared.addr).do_send(command);
    }

    /// Lets the batched calls of `submit` share requests, however the threads are scheduled. It must not wait.
    pub(crate) fn burst<T>(&self, submit: impl FnOnce() -> T) -> T {
        self.shared.addr.do_send(Command::from(Control::Burst { is_open: true }));
        let submitted = submit();
        self.shared.addr.do_send(Command::from(Control::Burst { is_open: false }));
        submitted
    }

    /// A second client of the same servers, with a session of its own and this handle's root, timeout and default ACL.
    pub(crate) async fn sibling(&self) -> Result<Self> {
        let sibling = self.shared.route.builder(self.config())?.connect().await?;
        let sibling = sibling.with_timeout(self.timeout()).with_default_acl(self.default_acl().to_vec());
        Ok(sibling.narrow(|scope| scope.root.clone_from(&self.scope.root)))
    }

    /// A handle to the same client, with a changed copy of this one's scope.
    fn narrow(&self, change: impl FnOnce(&mut Scope)) -> Self {
        let mut scope = Scope::clone(&self.scope);
        change(&mut scope);
        Self { shared: self.shared.clone(), scope: Arc::new(scope), own_addr: Some(Arc::default()) }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("root", &self.root()).field("status", &self.status()).finish()
    }
}
