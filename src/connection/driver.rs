//! Moves commands, bytes and time between the world and the session.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use actix::Addr;
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::{
    sync::{oneshot, watch},
    time::Sleep,
};

use super::{
    CloseResult, Command, Control, Inbox, Setup,
    command::answer,
    dialer::{Dialed, Dialer},
    hangup::explain,
    login::Login,
    socket::Socket,
    writable::find_writable,
};
use crate::{
    ConnectString, Error, ErrorKind, Outcome, Result,
    backoff::Backoff,
    host_provider::{Connected, HostProvider, Replace},
    messages::Counters,
    session::{Action, CloseWaiter, Explanation, ReplyTo, Room, Scope, Session},
    transports::Endpoint,
    watch::SessionEvents,
    watcher_registry::{CountWatches, Report, Updates, WatcherRegistry},
};

const LONGEST_RESTART_PAUSE: Duration = Duration::from_millis(250);

/// The result of a background task.
pub(super) enum TaskResult {
    Nothing,
    Explained(Endpoint, Explanation),
    ServersReplaced { leave: bool },
}

pub(super) struct Driver {
    setup: Setup,
    session: Session,
    room: Arc<Room>,
    provider: Addr<HostProvider>,
    provider_restarts: Arc<AtomicU64>,
    registry: Addr<WatcherRegistry>,
    proof: watch::Sender<Option<(u64, Instant)>>,
    closed: CloseResult,
    tasks: FuturesUnordered<LocalBoxFuture<'static, TaskResult>>,
    /// Kept until a link is open, so that a failed handshake goes on with the same round.
    dialer: Option<Dialer>,
    link: Option<LinkIo>,
    reports: VecDeque<Report>,
    timer: Pin<Box<Sleep>>,
    restart: Restart,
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
struct Restart {
    backoff: Backoff,
    latest: Option<Instant>,
    /// The panic that the session has yet to recover from, and the pause before that.
    pending: Option<(String, Pin<Box<Sleep>>)>,
}

fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

impl Driver {
    pub fn new(
        setup: Setup,
        scope: &Scope,
        registry: Addr<WatcherRegistry>,
        proof: watch::Sender<Option<(u64, Instant)>>,
        closed: CloseResult,
    ) -> Self {
        let (hosts, provider_restarts) = (setup.config.servers.hosts.clone(), Arc::<AtomicU64>::default());
        let provider = HostProvider::supervised(hosts, setup.resolver.clone(), provider_restarts.clone());
        let logs_in = setup.mechanism.is_some() || !setup.config.auth.is_empty();
        let backoff = Backoff::new(Duration::from_millis(1), LONGEST_RESTART_PAUSE);
        Self {
            session: Session::new(setup.config.clone(), logs_in, setup.resume.as_ref(), now()),
            #[cfg(feature = "metrics")]
            metrics: super::metrics::Publisher::new(scope.meter.clone()),
            setup,
            room: scope.room.clone(),
            provider,
            provider_restarts,
            registry,
            proof,
            closed,
            tasks: FuturesUnordered::new(),
            dialer: None,
            link: None,
            reports: VecDeque::new(),
            timer: Box::pin(tokio::time::sleep(Duration::ZERO)),
            restart: Restart { backoff, latest: None, pending: None },
        }
    }

    /// A later poll puts the session right, after a pause that grows while panics keep coming.
    pub fn panicked(&mut self, cause: String) {
        let (now, restart) = (now(), &mut self.restart);
        if restart.latest.replace(now).is_some_and(|latest| now - latest > 4 * LONGEST_RESTART_PAUSE) {
            restart.backoff.reset();
        }
        restart.pending = Some((cause, Box::pin(tokio::time::sleep(restart.backoff.next_pause()))));
    }

    /// One turn of the actor. Ready once the client is closed and nothing is owed to anyone.
    pub fn poll(&mut self, inbox: &Inbox, cx: &mut Context<'_>) -> Poll<()> {
        if let Some((_, pause)) = &mut self.restart.pending {
            ready!(pause.poll_unpin(cx));
        }
        let now = now();
        if let Some((cause, _)) = self.restart.pending.take() {
            (self.link, self.dialer) = (None, None);
            self.session.recover(cause, now);
        }
        self.take_commands(inbox, now);
        // A close withdraws the heartbeat's deadline. Lock holders must see that before the server ends the session.
        self.publish_proof();
        if self.session.poll_timeout().is_some_and(|deadline| deadline <= now) {
            self.session.handle_timeout(now);
        }
        self.act(inbox);
        // An action may start I/O, which has to be polled in this turn.
        loop {
            self.poll_tasks(now, cx);
            self.poll_dialer(now, cx);
            self.poll_link(now, cx);
            if !self.act(inbox) {
                break;
            }
        }

        self.publish_proof();
        if let Some(updates) = self.session.poll_updates() {
            self.registry.do_send(Updates(updates));
        }
        #[cfg(feature = "metrics")]
        if self.metrics.poll_due(cx) {
            self.tasks.push(self.metrics.publish(self.session.state(), self.counters()));
        }
        self.set_timer(cx);
        let Some(closed) = self.session.final_result() else { return Poll::Pending };
        // The answer to a close may have to pass a task, and this can be the last turn.
        self.poll_tasks(now, cx);
        self.closed.get_or_init(|| closed);
        #[cfg(feature = "metrics")]
        self.metrics.publish_last(self.session.state(), self.counters_at_hand());
        Poll::Ready(())
    }

    fn publish_proof(&self) {
        let proof = self.session.proof();
        if *self.proof.borrow() != proof {
            self.proof.send_replace(proof);
        }
    }

    fn take_commands(&mut self, inbox: &Inbox, now: Instant) {
        loop {
            // One at a time, so that a panic loses no other.
            while let Some(report) = self.reports.pop_front() {
                self.session.handle_report(report, now);
            }
            let Some(command) = inbox.pop() else { return };
            match command {
                Command::Call(call) => self.session.submit(call, now),
                Command::Control(control) => self.control(*control, now),
            }
        }
    }

    fn control(&mut self, control: Control, now: Instant) {
        match control {
            Control::Overflow(write) => self.session.handle_overflow(write),
            Control::Marker(marker) => self.session.handle_marker(marker),
            Control::Reports(reports) => self.reports = reports.0.into(),
            Control::Heartbeat { is_wanted } => self.session.want_heartbeat(is_wanted),
            Control::Burst { is_open } => self.session.handle_burst(is_open),
            Control::Close(timeout, caller) => {
                let caller = self.bound_close(timeout, caller);
                self.session.close(CloseWaiter::Close(caller), now);
            }
            Control::Detach(scope, caller) => match self.session.check(&scope) {
                Err(error) if error.kind() == ErrorKind::SessionExpired => {
                    answer(caller, Err(error.during("detach", None)))
                }
                _ => self.session.close(CloseWaiter::Detach(caller), now),
            },
            Control::Save(scope, caller) => {
                let saved = self.session.check(&scope).and_then(|()| self.session.save());
                answer(caller, saved.map_err(|error| error.during("save session", None)));
            }
            Control::SetServers(servers, scope, caller) => {
                match self.session.check(&scope).and_then(|()| self.check_servers(&servers)) {
                    Ok(()) => self.set_servers(servers, caller),
                    Err(error) => answer(caller, Err(error.during("set servers", None))),
                }
            }
            Control::Subscribe(subscribe, scope, caller) => {
                let (events, subscriber) =
                    SessionEvents::new(scope.generation, subscribe.watch_events.then(|| scope.root.clone()));
                self.session.subscribe(subscriber);
                answer(caller, Ok(events));
            }
            Control::Count(caller) => {
                let counted = self.counters().map(|counters| answer(caller, Ok(counters)));
                self.tasks.push(counted.map(|()| TaskResult::Nothing).boxed_local());
            }
        }
    }

    /// The session gives a close `request_timeout`. A handle with less stops waiting sooner, and the close goes on.
    fn bound_close(&mut self, timeout: Duration, caller: ReplyTo<()>) -> ReplyTo<()> {
        if timeout >= self.setup.config.request_timeout {
            return caller;
        }
        let (waiter, closed) = oneshot::channel();
        self.tasks.push(Box::pin(async move {
            let result = tokio::time::timeout(timeout, closed).await.ok().and_then(|closed| closed.ok());
            let late = || {
                Error::new(ErrorKind::RequestTimeout, Outcome::Unknown)
                    .because("the client goes on closing, and its ephemeral nodes may stay until the session times out")
                    .during("close", None)
            };
            answer(caller, result.unwrap_or_else(|| Err(late())));
            TaskResult::Nothing
        }));
        Some(waiter)
    }

    fn counters(&self) -> impl Future<Output = Counters> + use<> {
        let (counters, watches) = (self.counters_at_hand(), self.registry.send(CountWatches));
        async move { Counters { watches: watches.await.unwrap_or(0), ..counters } }
    }

    /// All but the number of watches, which the registry has to be asked for.
    fn counters_at_hand(&self) -> Counters {
        let counters = self.session.counters();
        let restarts = counters.restarts + self.provider_restarts.load(Ordering::Relaxed);
        Counters { restarts, bytes_waiting: self.room.bytes(), ..counters }
    }

    fn check_servers(&self, servers: &ConnectString) -> Result<()> {
        let refusal = |why: &str| Error::not_sent(ErrorKind::BadArguments).because(why);
        servers.validate().map_err(|fault| refusal(fault.cause()))?;
        if servers.chroot.is_some() && servers.chroot != self.setup.config.servers.chroot {
            return Err(refusal("the chroot of a client cannot change"));
        }
        Ok(())
    }

    fn set_servers(&mut self, servers: ConnectString, caller: ReplyTo<()>) {
        tracing::info!(%servers, "new server list");
        let leave = self.provider.send(Replace(servers.hosts));
        self.tasks.push(Box::pin(async move {
            let leave = leave.await.unwrap_or(true);
            answer(caller, Ok(()));
            TaskResult::ServersReplaced { leave }
        }));
    }

    /// Does what the session asks for. Returns whether there was anything.
    fn act(&mut self, inbox: &Inbox) -> bool {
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
                    let transport = self.setup.transport.clone();
                    self.tasks.push(Box::pin(async move {
                        let explanation = explain(&*transport, &endpoint).await;
                        TaskResult::Explained(endpoint, explanation)
                    }));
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
                (Action::PostMarker(marker), _) => inbox.defer(Control::Marker(marker).into()),
                (Action::Stop, _) => (self.link, self.dialer) = (None, None),
            }
        }
        acted
    }

    fn poll_tasks(&mut self, now: Instant, cx: &mut Context<'_>) {
        while !self.tasks.is_empty()
            && let Poll::Ready(Some(result)) = self.tasks.poll_next_unpin(cx)
        {
            match result {
                TaskResult::Nothing => {}
                TaskResult::Explained(endpoint, explanation) => {
                    self.session.handle_explanation(&endpoint, explanation)
                }
                TaskResult::ServersReplaced { leave } => {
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
                Dialed::Failed { server, failure } => self.session.handle_failure(server, failure),
                Dialed::Stream { endpoint, stream, share } => {
                    self.session.handle_stream(endpoint, share, now);
                    self.link = Some(LinkIo { socket: Socket::new(stream), login: None, writable: None });
                }
            }
        }
    }

    fn poll_link(&mut self, now: Instant, cx: &mut Context<'_>) {
        let Some(link) = &mut self.link else {
            // There is nothing to write to, but this also moves a close along.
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

    /// A deadline that has moved later does not reset the timer, which fires early and is set again. So a busy link
    /// does not pay for a reset in every turn.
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
