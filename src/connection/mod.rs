//! The Connection actor: a thin driver of I/O around the session state machine.

mod call;
mod command;
mod control;
mod dialer;
mod driver;
mod hangup;
mod login;
mod mail;
#[cfg(feature = "metrics")]
mod metrics;
mod session;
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
    dev::{MessageResponse, OneshotSender},
};
pub(crate) use command::Command;
use command::Order;
pub use command::Request;
use driver::Driver;
use mail::Bundle;
pub(crate) use mail::Mail;
use parking_lot::Mutex;
#[cfg(fuzzing)]
pub use session::tests::fuzz::fuzz_replies;
use tokio::sync::{oneshot, watch};

use crate::{
    Config,
    host_provider::Resolver,
    messages::SavedSession,
    sasl::Mechanism,
    supervision::contain,
    transports::Transport,
    watch::Status,
    watcher_registry::{Reports, WatcherRegistry},
};

/// An emptied inbox larger than this gives its memory back.
const KEPT_INBOX: usize = 4096;

/// A session's generation, and when the latest request that it had answered was sent.
pub(crate) type Confirmation = Arc<Mutex<Option<(u64, Instant)>>>;

/// Until when the session of one generation must live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Proof {
    pub generation: u64,
    pub deadline: Instant,
}

/// What the actors are started with.
pub(crate) struct Setup {
    pub config: Arc<Config>,
    pub transport: Arc<dyn Transport>,
    pub resolver: Arc<dyn Resolver>,
    pub mechanism: Option<Arc<dyn Mechanism>>,
    pub resume: Option<SavedSession>,
    pub confirmation: Confirmation,
    pub mail: Arc<Mail>,
    pub proof: watch::Sender<Option<Proof>>,
}

/// Handlers only fill it. All work is done in one place, where a panic is caught and `now` is read once.
type Inbox = Rc<RefCell<VecDeque<Order>>>;

/// The actor that owns a session and its link. It handles every type in [`messages`](crate::messages).
///
/// Get its address from [`Client::addr`](crate::Client::addr).
pub struct Connection {
    inbox: Inbox,
    driver: Driver,
    /// Dropped when the actors are no longer needed.
    needed: Option<oneshot::Sender<()>>,
}

impl Connection {
    /// Starts the three actors on the current arbiter.
    pub(crate) fn supervised(
        setup: Setup,
        status: watch::Sender<Status>,
        needed: oneshot::Sender<()>,
    ) -> Addr<Self> {
        Supervisor::start(move |ctx: &mut Context<Self>| {
            // A bounded mailbox limits nothing and can reorder; the session has its own limits.
            ctx.set_mailbox_capacity(0);
            let config = &setup.config;
            let reports = ctx.address().recipient().downgrade();
            let registry = WatcherRegistry::supervised(reports, status, config.limits.watch_buffer);
            Self { inbox: Inbox::default(), driver: Driver::new(setup, registry), needed: Some(needed) }
        })
    }
}

impl Actor for Connection {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.spawn(Drive);
    }
}

impl Supervised for Connection {}

/// The actor's one future. It is polled after each run of messages.
struct Drive;

impl ActorFuture<Connection> for Drive {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        actor: &mut Connection,
        ctx: &mut Context<Connection>,
        cx: &mut task::Context<'_>,
    ) -> Poll<()> {
        // A supervisor restarts an actor that stops if it has an address, and only then.
        match contain("Connection", || actor.driver.poll(&actor.inbox, ctx, cx)) {
            Ok(Poll::Pending) => {}
            Ok(Poll::Ready(())) => {
                actor.needed = None;
                if !ctx.connected() {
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
        Enqueue { request, inbox: self.inbox.clone() }
    }
}

/// Hands actix's reply channel to the session, so that a call costs no spawned future.
pub struct Enqueue<R> {
    request: R,
    inbox: Inbox,
}

impl<R: Request> MessageResponse<Connection, R> for Enqueue<R> {
    fn handle(self, _: &mut Context<Connection>, caller: Option<OneshotSender<R::Result>>) {
        self.inbox.borrow_mut().push_back(self.request.into_command(None, caller).0);
    }
}

impl Handler<Command> for Connection {
    type Result = ();

    fn handle(&mut self, Command(order): Command, _: &mut Context<Self>) {
        self.inbox.borrow_mut().push_back(order);
    }
}

impl Handler<Bundle> for Connection {
    type Result = ();

    fn handle(&mut self, mut bundle: Bundle, _: &mut Context<Self>) {
        let mut inbox = self.inbox.borrow_mut();
        if inbox.is_empty() {
            inbox.shrink_to(KEPT_INBOX);
            *inbox = bundle.open(std::mem::take(&mut *inbox).into()).into();
        } else {
            inbox.extend(bundle.open(Vec::new()));
        }
    }
}

impl Handler<Reports> for Connection {
    type Result = ();

    fn handle(&mut self, Reports(reports): Reports, _: &mut Context<Self>) {
        self.inbox.borrow_mut().push_back(Order::Reports(reports));
    }
}
