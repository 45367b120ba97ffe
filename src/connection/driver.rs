//! Moves bytes, orders and time between the world and the session.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::{Arc, atomic::AtomicU64},
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use actix::{Addr, AsyncContext};
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::time::Sleep;

use super::{
    Command, Connection, Inbox, Order, Setup,
    dialer::{Dialed, Dialer},
    hangup::explain,
    login::Login,
    session::{Action, Farewell, Rest, Session},
    socket::Socket,
    writable::find_writable,
};
use crate::{
    host_provider::{Connected, HostProvider},
    transports::Endpoint,
    watcher_registry::{Batch, Report, WatcherRegistry},
};

const SHORTEST_REST: Duration = Duration::from_millis(1);
const LONGEST_REST: Duration = Duration::from_millis(250);

/// Something that the driver waited for.
pub(super) enum News {
    Nothing,
    Explained(Endpoint, String),
    ExplanationOverdue(Endpoint),
    ServersReplaced { leave: bool },
}

pub(super) struct Driver {
    pub setup: Setup,
    pub session: Session,
    pub provider: Addr<HostProvider>,
    pub provider_restarts: Arc<AtomicU64>,
    pub registry: Addr<WatcherRegistry>,
    pub errands: FuturesUnordered<LocalBoxFuture<'static, News>>,
    /// Kept until a link is open, so that a failed handshake goes on with the same round.
    dialer: Option<Dialer>,
    link: Option<LinkIo>,
    reports: VecDeque<Report>,
    timer: Pin<Box<Sleep>>,
    restart: Restart,
    abandoned: bool,
    #[cfg(feature = "metrics")]
    metrics: super::metrics::Publisher,
}

/// All that is dropped with a link.
struct LinkIo {
    socket: Socket,
    login: Option<Login>,
    writable: Option<LocalBoxFuture<'static, Endpoint>>,
}

/// Limits the rate of restarts.
#[derive(Default)]
struct Restart {
    cause: Option<String>,
    rest: Duration,
    latest: Option<Instant>,
    resting: Option<Pin<Box<Sleep>>>,
}

fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl Driver {
    pub fn new(setup: Setup, registry: Addr<WatcherRegistry>) -> Self {
        let (hosts, provider_restarts) = (setup.config.servers.hosts.clone(), Arc::<AtomicU64>::default());
        let provider = HostProvider::supervised(hosts, setup.resolver.clone(), provider_restarts.clone());
        let logs_in = setup.mechanism.is_some() || !setup.config.auth.is_empty();
        Self {
            session: Session::new(setup.config.clone(), logs_in, setup.resume.as_ref(), now()),
            #[cfg(feature = "metrics")]
            metrics: super::metrics::Publisher::new(),
            setup,
            provider,
            provider_restarts,
            registry,
            errands: FuturesUnordered::new(),
            dialer: None,
            link: None,
            reports: VecDeque::new(),
            timer: Box::pin(tokio::time::sleep(Duration::ZERO)),
            restart: Restart::default(),
            abandoned: false,
        }
    }

    /// The next poll puts the session right, after a rest that grows while panics keep coming.
    pub fn panicked(&mut self, cause: String) {
        let (now, restart) = (now(), &mut self.restart);
        let again = restart.latest.replace(now).is_some_and(|latest| now - latest < 4 * LONGEST_REST);
        restart.rest = if again { LONGEST_REST.min(restart.rest * 2) } else { SHORTEST_REST };
        restart.resting = Some(Box::pin(tokio::time::sleep(restart.rest)));
        restart.cause = Some(cause);
    }

    /// Ready once the client is closed and nothing is owed to anyone.
    pub fn poll(
        &mut self,
        inbox: &Inbox,
        ctx: &actix::Context<Connection>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        if let Some(resting) = &mut self.restart.resting {
            ready!(resting.poll_unpin(cx));
            self.restart.resting = None;
        }
        let now = now();
        if let Some(cause) = self.restart.cause.take() {
            (self.link, self.dialer) = (None, None);
            self.session.recover(cause, now);
        }
        self.take_orders(inbox, now);
        self.close_if_abandoned(ctx);
        if self.session.poll_timeout().is_some_and(|deadline| deadline <= now) {
            self.session.handle_timeout(now);
        }
        self.act(ctx);
        while {
            self.poll_errands(now, cx);
            self.poll_dialer(now, cx);
            self.poll_link(now, cx);
            self.act(ctx)
        } {}

        if let Some(updates) = self.session.poll_batch() {
            self.registry.do_send(Batch(updates));
        }
        let proof = self.session.proof();
        self.setup.proof.send_if_modified(|known| std::mem::replace(known, proof) != proof);
        *self.setup.confirmation.lock() = self.session.confirmed();
        #[cfg(feature = "metrics")]
        self.errands.extend(self.metrics.poll_due(cx).then(|| self.metrics.publish(self.counters())));
        self.set_timer(cx);
        self.rest(now, cx);
        if !self.session.poll_finished() {
            return Poll::Pending;
        }
        #[cfg(feature = "metrics")]
        self.metrics.publish_last(self.counters_at_hand());
        Poll::Ready(())
    }

    fn rest(&mut self, now: Instant, cx: &mut Context<'_>) {
        match self.session.poll_rest(self.link.as_ref().is_some_and(|link| link.socket.is_drained()), now) {
            Rest::StayAwake => {
                // The server may be waiting for this very core.
                std::thread::yield_now();
                // It has the task woken after the runtime has looked for I/O.
                let _ = std::pin::pin!(tokio::task::yield_now()).poll(cx);
            }
            // A timer would not do: the thread would still be woken by each packet.
            Rest::Nap(nap) => std::thread::sleep(nap),
            Rest::UntilWoken => {}
        }
    }

    fn take_orders(&mut self, inbox: &Inbox, now: Instant) {
        loop {
            // One at a time, so that a panic loses no other.
            while let Some(report) = self.reports.pop_front() {
                self.session.handle_report(report, now);
            }
            let Some(order) = inbox.borrow_mut().pop_front() else { return };
            match order {
                Order::Call(job) => self.session.submit(job, now),
                Order::Control(control) => self.control(*control, now),
                Order::Reports(reports) => self.reports = reports.into(),
                Order::Fence(number) => self.session.handle_fence(number),
            }
        }
    }

    /// The close goes through the mailbox, behind the calls that the last handle left there.
    fn close_if_abandoned(&mut self, ctx: &actix::Context<Connection>) {
        if !ctx.connected() && !std::mem::replace(&mut self.abandoned, true) {
            ctx.address().do_send(Command::from(super::command::Control::Stop(Farewell::Close(None))));
        }
    }

    /// Returns whether there was anything to do.
    fn act(&mut self, ctx: &actix::Context<Connection>) -> bool {
        let mut acted = false;
        while let Some(action) = self.session.poll_action() {
            acted = true;
            match (action, &mut self.link) {
                (Action::Dial { first }, _) => {
                    self.link = None;
                    let new = || Dialer::new(self.provider.clone(), self.setup.transport.clone());
                    self.dialer.get_or_insert_with(new).prefer(first, self.session.round_budget());
                }
                (Action::Opened(endpoint), _) => {
                    self.dialer = None;
                    self.provider.do_send(Connected(endpoint));
                }
                (Action::Explain(endpoint), _) => {
                    self.errands.push(explain(self.setup.transport.clone(), endpoint).boxed_local())
                }
                (Action::Login(endpoint), Some(link)) => {
                    link.login = Some(Login::start(&self.setup, endpoint))
                }
                (Action::Challenge(token), Some(LinkIo { login: Some(login), .. })) => login.answer(token),
                (Action::SeekWritable, Some(link)) => {
                    let search = find_writable(
                        self.provider.clone(),
                        self.setup.transport.clone(),
                        self.session.timeout(),
                    );
                    link.writable = Some(search.boxed_local());
                }
                (Action::Login(_) | Action::Challenge(_) | Action::SeekWritable, _) => {}
                (Action::Fence(number), _) => {
                    self.setup.mail.send(&ctx.address(), Command(Order::Fence(number)))
                }
                (Action::Stop, _) => (self.link, self.dialer) = (None, None),
            }
        }
        acted
    }

    fn poll_errands(&mut self, now: Instant, cx: &mut Context<'_>) {
        while !self.errands.is_empty()
            && let Poll::Ready(Some(news)) = self.errands.poll_next_unpin(cx)
        {
            match news {
                News::Nothing => {}
                News::Explained(endpoint, cause) => self.session.handle_explanation(endpoint, cause),
                News::ExplanationOverdue(endpoint) => self.session.ask_again_about(&endpoint),
                News::ServersReplaced { leave } => {
                    if let Some(dialer) = &mut self.dialer {
                        *dialer = Dialer::new(self.provider.clone(), self.setup.transport.clone());
                    }
                    if leave || self.dialer.is_some() {
                        self.session.move_on(None, now);
                    }
                }
            }
        }
    }

    /// Other attempts rest while a link is being opened: only one may have a handshake outstanding.
    fn poll_dialer(&mut self, now: Instant, cx: &mut Context<'_>) {
        while self.link.is_none()
            && let Some(dialer) = &mut self.dialer
            && !self.session.give_up_on(dialer.addresses(), now)
            && let Poll::Ready(dialed) = dialer.poll_next(self.session.round_budget(), cx)
        {
            match dialed {
                Dialed::Failed { server, cause, lasting } => {
                    self.session.note_refusal(&server, lasting);
                    self.session.handle_failure(server, cause);
                }
                Dialed::Stream { endpoint, stream, share } => {
                    self.session.handle_stream(endpoint, share, now);
                    self.link = Some(LinkIo { socket: Socket::new(stream), login: None, writable: None });
                }
            }
        }
    }

    fn poll_link(&mut self, now: Instant, cx: &mut Context<'_>) {
        let Some(link) = &mut self.link else {
            // Closing needs no link.
            self.session.poll_transmit(now);
            return;
        };
        if let Some(Poll::Ready(step)) = link.login.as_mut().map(|login| login.poll_step(cx)) {
            self.session.handle_login(step, now);
        }
        if let Some(Poll::Ready(endpoint)) = link.writable.as_mut().map(|search| search.poll_unpin(cx)) {
            link.writable = None;
            self.session.move_on(Some(endpoint), now);
        }
        link.socket.exchange(&mut self.session, now, cx);
    }

    /// The timer is only ever moved forward in time when it fires, so a busy link does not touch it.
    fn set_timer(&mut self, cx: &mut Context<'_>) {
        let Some(deadline) = self.session.poll_timeout().map(tokio::time::Instant::from_std) else { return };
        if self.timer.is_elapsed() || deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        if self.timer.poll_unpin(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }
}
