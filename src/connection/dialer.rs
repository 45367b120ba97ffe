//! Opens streams to the HostProvider's servers in turn. A slow attempt goes on while the next ones start.
//!
//! A round is one pass over all servers. Its `budget` of time is divided, so that each address has a `share`.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use actix::Addr;
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::time::{Instant, Sleep, sleep, timeout};

use crate::{
    config::Host,
    host_provider::{HostProvider, NextRound, Resolve},
    session::Failure,
    transports::{BoxedStream, Endpoint, Transport},
};

const LONGEST_HEAD_START: Duration = Duration::from_millis(250);
/// How long the wait for one connect may grow in an outage. With more, the kernel's ever rarer retries would notice too
/// late that the network is back.
const MOST_PATIENCE: Duration = Duration::from_secs(20);

pub(super) enum Dialed {
    /// The server has `share` to answer the handshake.
    Stream {
        endpoint: Endpoint,
        stream: BoxedStream,
        share: Duration,
    },
    Failed {
        server: String,
        failure: Failure,
    },
}

enum Target {
    Name(Host),
    Address(Endpoint, Duration),
}

/// What an attempt is about.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Attempt {
    Round,
    Name(Host),
    Address(Endpoint),
}

enum Progress {
    Targets(Vec<Target>),
    Done(Dialed),
}

pub(super) struct Dialer {
    provider: Addr<HostProvider>,
    transport: Arc<dyn Transport>,
    /// The rest of the round.
    targets: VecDeque<Target>,
    attempts: FuturesUnordered<LocalBoxFuture<'static, (Attempt, Progress)>>,
    underway: HashSet<Attempt>,
    /// What each name of the round last resolved to.
    addresses: HashMap<Host, Vec<Endpoint>>,
    /// Until it is over, no further attempt starts unless one ends.
    head_start: Pin<Box<Sleep>>,
    start_next: bool,
    since: Instant,
}

impl Dialer {
    pub fn new(provider: Addr<HostProvider>, transport: Arc<dyn Transport>) -> Self {
        Self {
            provider,
            transport,
            targets: VecDeque::new(),
            attempts: FuturesUnordered::new(),
            underway: HashSet::new(),
            addresses: HashMap::new(),
            head_start: Box::pin(sleep(Duration::ZERO)),
            start_next: true,
            since: Instant::now(),
        }
    }

    /// Has `endpoint`, if there is one, tried next.
    pub fn prefer(&mut self, endpoint: Option<Endpoint>, budget: Duration) {
        if let Some(endpoint) = endpoint {
            self.targets.push_front(Target::Address(endpoint, budget / 3));
        }
    }

    /// `budget` is the time that all the addresses of a round share.
    pub fn poll_next(&mut self, budget: Duration, cx: &mut Context<'_>) -> Poll<Dialed> {
        loop {
            if (!self.targets.is_empty() || !self.underway.contains(&Attempt::Round))
                && (self.start_next || self.head_start.poll_unpin(cx).is_ready())
            {
                self.start_attempt(budget);
                continue;
            }
            let Some((attempt, progress)) = ready!(self.attempts.poll_next_unpin(cx)) else { continue };
            self.underway.remove(&attempt);
            self.start_next = true;
            self.note_addresses(attempt, &progress);
            match progress {
                Progress::Targets(targets) => {
                    targets.into_iter().rev().for_each(|target| self.targets.push_front(target))
                }
                Progress::Done(dialed) => return Poll::Ready(dialed),
            }
        }
    }

    /// The addresses of each name, or none for a name that is not resolved.
    pub fn addresses(&self) -> impl Iterator<Item = &[Endpoint]> {
        self.addresses.values().map(Vec::as_slice)
    }

    fn note_addresses(&mut self, attempt: Attempt, progress: &Progress) {
        let mut found = Vec::new();
        if let Progress::Targets(targets) = progress {
            for target in targets {
                match target {
                    Target::Name(host) => _ = self.addresses.entry(host.clone()).or_default(),
                    Target::Address(endpoint, _) => found.push(endpoint.clone()),
                }
            }
        }
        if let Attempt::Name(host) = attempt {
            self.addresses.insert(host, found);
        }
    }

    /// The next round does not wait for the slow attempts of the last, and passes over their targets.
    fn start_attempt(&mut self, budget: Duration) {
        let target = self.targets.pop_front();
        let attempt = match &target {
            None => Attempt::Round,
            Some(Target::Name(host)) => Attempt::Name(host.clone()),
            Some(Target::Address(endpoint, _)) => Attempt::Address(endpoint.clone()),
        };
        if self.underway.insert(attempt.clone()) {
            let progress =
                target.map_or_else(|| self.next_round(budget), |target| self.attempt(target, budget));
            self.attempts.push(progress.map(|progress| (attempt, progress)).boxed_local());
            self.start_next = false;
            self.head_start.as_mut().reset(Instant::now() + LONGEST_HEAD_START.min(budget / 16));
        }
    }

    fn next_round(&self, budget: Duration) -> LocalBoxFuture<'static, Progress> {
        let round = self.provider.send(NextRound(budget));
        Box::pin(async move {
            let (pause, hosts) = match round.await {
                Ok(Ok(round)) => (round.pause, round.hosts),
                _ => (LONGEST_HEAD_START, Vec::new()),
            };
            if !pause.is_zero() {
                sleep(pause).await;
            }
            Progress::Targets(hosts.into_iter().map(Target::Name).collect())
        })
    }

    fn attempt(&self, target: Target, budget: Duration) -> LocalBoxFuture<'static, Progress> {
        let failed = |server: &dyn ToString, failure| {
            Progress::Done(Dialed::Failed { server: server.to_string(), failure })
        };
        match target {
            Target::Name(host) => {
                // Shares are there to save the session. Once it is over, they would only keep slow servers out of reach.
                let undivided = self.since.elapsed() > budget * 4 / 3;
                let resolved = self.provider.send(Resolve { host: host.clone(), budget, undivided });
                Box::pin(async move {
                    match resolved.await {
                        Ok(Ok((endpoints, share))) => Progress::Targets(
                            endpoints.into_iter().map(|endpoint| Target::Address(endpoint, share)).collect(),
                        ),
                        Ok(Err(cause)) => failed(&host, Failure::retryable(cause)),
                        Err(_) => failed(&host, Failure::retryable("the HostProvider actor restarted")),
                    }
                })
            }
            Target::Address(endpoint, share) => {
                let transport = self.transport.clone();
                // A swamped server still works through the TLS handshakes that were given up, and so never catches up.
                let patience = share.max(MOST_PATIENCE.min(self.since.elapsed()));
                Box::pin(async move {
                    let started = Instant::now();
                    match timeout(patience, transport.connect(&endpoint)).await {
                        Ok(Ok(stream)) => {
                            let share = patience.saturating_sub(started.elapsed()).clamp(share / 4, share);
                            Progress::Done(Dialed::Stream { endpoint, stream, share })
                        }
                        Ok(Err(error)) => failed(&endpoint, error.into()),
                        Err(_) => failed(
                            &endpoint,
                            Failure::retryable(format_args!("did not connect within {patience:.1?}")),
                        ),
                    }
                })
            }
        }
    }
}
