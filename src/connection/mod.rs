//! The Connection actor: a thin driver of I/O around the [session](crate::session) state machine.

mod command;
mod dialer;
mod driver;
mod hangup;
mod inbox;
mod login;
#[cfg(feature = "metrics")]
mod metrics;
mod scoped;
mod socket;
mod writable;

use std::{
    cell::RefCell,
    mem,
    pin::Pin,
    rc::Rc,
    sync::{Arc, mpsc},
    task::{self, Poll},
    time::{Duration, Instant},
};

use actix::{
    Actor, ActorContext, ActorFuture, Addr, AsyncContext, Context, Handler, Supervised, Supervisor,
    dev::{EnvelopeProxy, MessageResponse, OneshotSender},
};
use command::Forwarded;
pub use command::Request;
pub(crate) use command::{CloseResult, Command, Control, Fallback, MailboxAdded};
use driver::Driver;
use inbox::Inbox;
pub(crate) use scoped::ScopedMailbox;
use scoped::{Scoped, ScopedMailboxes};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Config,
    host_provider::Resolver,
    messages::SavedSession,
    sasl::Mechanism,
    session::Scope,
    supervision::contain,
    transports::Transport,
    watch::Status,
    watcher_registry::{Reports, WatcherRegistry},
};

/// What the actors are started with.
#[derive(Clone)]
pub(crate) struct Setup {
    pub config: Arc<Config>,
    pub transport: Arc<dyn Transport>,
    pub resolver: Arc<dyn Resolver>,
    pub mechanism: Option<Arc<dyn Mechanism>>,
    pub resume: Option<SavedSession>,
}

/// What the actors make known to the handles.
#[derive(Clone, Default)]
pub(crate) struct Published {
    pub status: watch::Sender<Status>,
    /// A session's generation, and until when it must live.
    pub proof: watch::Sender<Option<(u64, Instant)>>,
    /// What a close is answered with once the actors are gone.
    pub closed: CloseResult,
    /// Cancelled when the actors are no longer needed.
    pub finished: CancellationToken,
}

/// The actor that owns a session and its link. It handles every type in [`messages`](crate::messages).
///
/// Get its address from [`Client::addr`](crate::Client::addr).
pub struct Connection {
    /// The inbox and the scope for the mailbox whose message is being handled.
    inbox: Rc<Inbox>,
    scope: Arc<Scope>,
    scoped: Rc<RefCell<ScopedMailboxes>>,
    driver: Driver,
    /// The last handle is gone, and the close is on its way.
    is_dropped: bool,
    /// Dropping it cancels [`Published::finished`].
    needed: Option<DropGuard>,
}

impl Connection {
    /// Starts the three actors on the current thread.
    pub(crate) fn supervised(
        setup: Setup,
        scope: Arc<Scope>,
        published: Published,
        mailboxes: mpsc::Receiver<ScopedMailbox>,
    ) -> Addr<Self> {
        Supervisor::start(move |ctx: &mut Context<Self>| {
            // A bounded mailbox limits nothing and can reorder; the calls have limits of their own.
            ctx.set_mailbox_capacity(0);
            let Published { status, proof, closed, finished } = published;
            let reports = ctx.address().recipient().downgrade();
            let registry = WatcherRegistry::supervised(reports, status, setup.config.limits.watch_buffer);
            let driver = Driver::new(setup, &scope, registry, proof, closed);
            let (inbox, scoped) = (Rc::default(), Rc::new(ScopedMailboxes::new(mailboxes).into()));
            Self { inbox, scope, scoped, driver, is_dropped: false, needed: Some(finished.drop_guard()) }
        })
    }

    /// Moves scoped messages into the actor's own mailbox: all of them if `deferred` must follow, or else those of one turn.
    fn forward(&mut self, deferred: Vec<Command>, ctx: &mut Context<Self>, cx: &mut task::Context<'_>) {
        let (mailboxes, mut collected) = (self.scoped.clone(), None);
        let handle = |(mut envelope, scope): Scoped| {
            let inbox = Rc::clone(collected.get_or_insert_default());
            let own = (mem::replace(&mut self.inbox, inbox), mem::replace(&mut self.scope, scope));
            envelope.handle(self, ctx);
            (self.inbox, self.scope) = own;
        };
        match deferred.is_empty() {
            true => mailboxes.borrow_mut().take_turn(cx, handle),
            false => mailboxes.borrow_mut().drain(handle),
        }
        let scoped: Vec<_> = std::iter::from_fn(|| collected.as_ref()?.pop()).collect();
        if !scoped.is_empty() || !deferred.is_empty() {
            ctx.address().do_send(Forwarded { scoped, deferred });
        }
    }
}

impl Actor for Connection {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.spawn(Drive);
    }
}

impl Supervised for Connection {}

/// The actor's one future, which gives the [`Driver`] a turn after each run of messages and whenever I/O or a timer is ready.
struct Drive;

impl ActorFuture<Connection> for Drive {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        actor: &mut Connection,
        ctx: &mut Context<Connection>,
        cx: &mut task::Context<'_>,
    ) -> Poll<()> {
        // Read first, because the last handle may add a mailbox just before it is dropped.
        let is_connected = ctx.connected();
        actor.forward(Vec::new(), ctx, cx);
        let has_handles = is_connected || !actor.scoped.borrow().is_empty();
        // The close takes the same way as the calls and the `Detach` that the last handle left, so it stays behind them.
        if !has_handles && !mem::replace(&mut actor.is_dropped, true) {
            ctx.address().do_send(Command::from(Control::Close(Duration::MAX, None)));
        }
        let turn = contain("Connection", || actor.driver.poll(&actor.inbox, cx));
        // The registry runs on this thread, so no caller has heard yet of a failure that a marker is posted for.
        let deferred = actor.inbox.take_deferred();
        if !deferred.is_empty() {
            actor.forward(deferred, ctx, cx);
        }
        // A supervisor restarts an actor that stops if it has an address, and only then.
        match turn {
            Ok(Poll::Pending) => {}
            Ok(Poll::Ready(())) => {
                actor.needed = None;
                if !has_handles {
                    ctx.stop();
                }
            }
            Err(panic) => {
                actor.driver.panicked(panic);
                if ctx.connected() { ctx.stop() } else { cx.waker().wake_by_ref() }
            }
        }
        Poll::Pending
    }
}

impl<R: Request> Handler<R> for Connection {
    type Result = Enqueue<R>;

    fn handle(&mut self, request: R, _: &mut Context<Self>) -> Enqueue<R> {
        Enqueue { request, scope: self.scope.clone(), inbox: self.inbox.clone() }
    }
}

/// Hands actix's reply channel to the session, so that a call costs no spawned future.
pub struct Enqueue<R> {
    request: R,
    scope: Arc<Scope>,
    inbox: Rc<Inbox>,
}

impl<R: Request> MessageResponse<Connection, R> for Enqueue<R> {
    fn handle(self, _: &mut Context<Connection>, caller: Option<OneshotSender<R::Result>>) {
        if let Some(command) = self.request.into_command(self.scope, caller) {
            self.inbox.push(command);
        }
    }
}

impl Handler<Command> for Connection {
    type Result = ();

    fn handle(&mut self, command: Command, _: &mut Context<Self>) {
        self.inbox.push(command);
    }
}

impl Handler<MailboxAdded> for Connection {
    type Result = ();

    fn handle(&mut self, _: MailboxAdded, _: &mut Context<Self>) {
        self.inbox.defer_closes();
    }
}

impl Handler<Forwarded> for Connection {
    type Result = ();

    fn handle(&mut self, Forwarded { scoped, deferred }: Forwarded, _: &mut Context<Self>) {
        scoped.into_iter().for_each(|command| self.inbox.push(command));
        self.inbox.resume(deferred);
    }
}

impl Handler<Reports> for Connection {
    type Result = ();

    fn handle(&mut self, reports: Reports, _: &mut Context<Self>) {
        self.inbox.push(Control::Reports(reports).into());
    }
}
