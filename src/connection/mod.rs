//! The Connection actor: a thin driver of I/O around the [session](crate::session) state machine.

mod command;
mod dialer;
mod driver;
mod hangup;
mod login;
#[cfg(feature = "metrics")]
mod metrics;
mod scoped;
mod socket;
mod writable;

use std::{
    cell::RefCell,
    collections::VecDeque,
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{self, Poll},
    time::Instant,
};

use actix::{
    Actor, ActorContext, ActorFuture, Addr, AsyncContext, Context, Handler, Supervised, Supervisor,
    dev::{EnvelopeProxy, MessageResponse, OneshotSender},
};
pub use command::Request;
pub(crate) use command::{AddMailbox, CloseResult, Command, Control, Fallback};
use driver::Driver;
use scoped::ScopedMailboxes;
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

/// The commands that have left actix's mailbox. Handlers only put them here, and [`Driver::poll`] takes them out. So all
/// work is done in one place, where a panic is caught and `now` is read once.
type Inbox = Rc<RefCell<VecDeque<Command>>>;

/// The actor that owns a session and its link. It handles every type in [`messages`](crate::messages).
///
/// Get its address from [`Client::addr`](crate::Client::addr).
pub struct Connection {
    inbox: Inbox,
    /// The scope of the mailbox whose message is being handled.
    scope: Arc<Scope>,
    scoped: ScopedMailboxes,
    driver: Driver,
    /// Dropping it cancels [`Published::finished`].
    needed: Option<DropGuard>,
}

impl Connection {
    /// Starts the three actors on the current thread.
    pub(crate) fn supervised(setup: Setup, scope: Arc<Scope>, published: Published) -> Addr<Self> {
        Supervisor::start(move |ctx: &mut Context<Self>| {
            // A bounded mailbox limits nothing and can reorder; the calls have limits of their own.
            ctx.set_mailbox_capacity(0);
            let Published { status, proof, closed, finished } = published;
            let reports = ctx.address().recipient().downgrade();
            let registry = WatcherRegistry::supervised(reports, status, setup.config.limits.watch_buffer);
            let driver = Driver::new(setup, &scope, registry, proof, closed);
            let (inbox, scoped) = Default::default();
            Self { inbox, scope, scoped, driver, needed: Some(finished.drop_guard()) }
        })
    }

    fn handle_scoped_messages(&mut self, ctx: &mut Context<Self>, cx: &mut task::Context<'_>) {
        while let Some((mut envelope, scope)) = self.scoped.poll_next(&self.inbox, cx) {
            let own = std::mem::replace(&mut self.scope, scope);
            envelope.handle(self, ctx);
            self.scope = own;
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
        actor.handle_scoped_messages(ctx, cx);
        let has_handles = ctx.connected() || !actor.scoped.is_empty();
        // A supervisor restarts an actor that stops if it has an address, and only then.
        match contain("Connection", || actor.driver.poll(&actor.inbox, has_handles, ctx, cx)) {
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
    inbox: Inbox,
}

impl<R: Request> MessageResponse<Connection, R> for Enqueue<R> {
    fn handle(self, _: &mut Context<Connection>, caller: Option<OneshotSender<R::Result>>) {
        let command = self.request.into_command(self.scope, caller);
        self.inbox.borrow_mut().extend(command);
    }
}

impl Handler<Command> for Connection {
    type Result = ();

    fn handle(&mut self, command: Command, _: &mut Context<Self>) {
        self.inbox.borrow_mut().extend(self.scoped.pass(command));
    }
}

impl Handler<AddMailbox> for Connection {
    type Result = ();

    fn handle(&mut self, AddMailbox { mailbox, scope, .. }: AddMailbox, _: &mut Context<Self>) {
        self.scoped.add(mailbox, scope);
    }
}

impl Handler<Reports> for Connection {
    type Result = ();

    fn handle(&mut self, reports: Reports, _: &mut Context<Self>) {
        self.inbox.borrow_mut().push_back(Control::Reports(reports).into());
    }
}
