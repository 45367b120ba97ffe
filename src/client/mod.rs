//! The handle: it starts the actors and sends them messages.

mod builder;
mod follow;
mod heartbeat;
mod reply;
mod shorthands;

use std::{
    any::{Any, TypeId},
    collections::BTreeMap,
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use actix::Addr;
pub use builder::ClientBuilder;
pub use heartbeat::Heartbeat;
use parking_lot::Mutex;
pub use reply::Reply;
use tokio::sync::{oneshot, watch};

use crate::{
    Acl, Config, Connection, Error, ErrorKind, Request, Result,
    connection::{Command, Confirmation, Mail, Proof},
    messages::{Scope, server_path},
    path,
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
    /// `None` for the client's own scope, so that most calls need not touch a reference count.
    narrowed: Option<Arc<Scope>>,
}

struct Shared {
    addr: Addr<Connection>,
    mail: Arc<Mail>,
    config: Arc<Config>,
    scope: Scope,
    status: watch::Receiver<Status>,
    confirmation: Confirmation,
    proof: watch::Receiver<Option<Proof>>,
    extensions: Mutex<BTreeMap<TypeId, Arc<dyn Any + Send + Sync>>>,
    runtime: tokio::runtime::Handle,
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

    /// Sends any of the [`messages`](crate::messages).
    pub fn send<R: Request>(&self, request: R) -> Reply<R::Output> {
        let (caller, answer) = oneshot::channel();
        self.post(request.into_command(self.narrowed.clone(), Some(caller)));
        Reply::new(answer, R::when_closed)
    }

    /// The Connection actor, which takes the same messages the plain actix way.
    ///
    /// It knows the config's chroot, but nothing that was set on this handle. actix drops a message whose reply
    /// future is dropped before it is handled; `do_send` always delivers.
    pub fn addr(&self) -> &Addr<Connection> {
        self.shared.mail.stop_bundling();
        &self.shared.addr
    }

    /// The settings that the client was started with.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// A handle for which `path` is the root. Nothing creates that node.
    pub fn chroot(&self, path: &str) -> Result<Self> {
        path::validate(path)
            .map_err(|fault| Error::not_sent(ErrorKind::InvalidPath(fault)).during("chroot", Some(path)))?;
        Ok(self.narrow(|scope| scope.root = server_path(&scope.root, path).trim_end_matches('/').to_owned()))
    }

    /// The server's path for this handle's `/`.
    pub fn root(&self) -> &str {
        Some(self.scope().root.as_str()).filter(|root| !root.is_empty()).unwrap_or("/")
    }

    /// A handle whose calls have this long, in place of `request_timeout`.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        self.narrow(|scope| scope.timeout = timeout)
    }

    /// How long this handle's calls may take.
    pub fn timeout(&self) -> Duration {
        self.scope().timeout
    }

    /// A handle whose calls share requests, which is many times faster when many are made at once.
    ///
    /// Calls that are outstanding on it together may be applied in any order, and its writes may share a transaction
    /// and a zxid. Each call still has its own result, outcome and deadline.
    pub fn batched(&self) -> Self {
        self.narrow(|scope| scope.batched = true)
    }

    /// A handle whose new nodes get this ACL, in place of `default_acl`.
    pub fn with_default_acl(&self, acl: impl IntoIterator<Item = Acl>) -> Self {
        self.narrow(|scope| scope.default_acl = acl.into_iter().collect())
    }

    /// The ACL of the nodes that this handle creates, unless they name their own.
    pub fn default_acl(&self) -> &[Acl] {
        &self.scope().default_acl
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
        let status = self.shared.status.borrow().seen_from(self.scope().generation);
        // The caller's arbiter can be stopped under the actors.
        match self.shared.status.has_changed() {
            Err(_) if !status.is_final => Status { state: SessionState::Closed, is_final: true, ..status },
            _ => status,
        }
    }

    /// Waits, without a deadline, until a server is answering. Fails if none ever will for this handle.
    pub async fn connected(&self) -> Result<Status> {
        let settled = |status: &Status| {
            let status = status.seen_from(self.scope().generation);
            status.is_final || status.state.is_connected()
        };
        let mut changes = self.shared.status.clone();
        let status = changes.wait_for(settled).await.map(|status| status.seen_from(self.scope().generation));
        match status {
            Ok(status) if !status.is_final => Ok(status),
            Ok(Status { cause: Some(cause), .. }) => Err(cause),
            Ok(_) => Err(Error::not_sent(ErrorKind::SessionExpired)),
            Err(_) => Err(Error::not_sent(ErrorKind::Closed)),
        }
    }

    /// When the latest request was sent that a writable server has answered in this handle's session, pings included.
    ///
    /// A standalone server keeps the session for at least its timeout from then.
    pub fn last_confirmed(&self) -> Option<Instant> {
        let (generation, sent) = (*self.shared.confirmation.lock())?;
        self.scope().generation.is_none_or(|pinned| pinned == generation).then_some(sent)
    }

    /// Runs `task` on the client's arbiter, where it ends at the latest with the actors' thread.
    ///
    /// It needs no runtime of the caller's, so it serves clean-up from `Drop`. The task must not block.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<T> {
        self.shared.runtime.spawn(task)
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

    fn post(&self, command: Command) {
        self.shared.mail.send(&self.shared.addr, command);
    }

    fn scope(&self) -> &Scope {
        self.narrowed.as_deref().unwrap_or(&self.shared.scope)
    }

    fn narrow(&self, change: impl FnOnce(&mut Scope)) -> Self {
        let mut scope = self.scope().clone();
        change(&mut scope);
        Self { shared: self.shared.clone(), narrowed: Some(Arc::new(scope)) }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("root", &self.root()).field("status", &self.status()).finish()
    }
}
