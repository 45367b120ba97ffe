//! Opens streams to the HostProvider's servers in turn. A slow attempt is not cancelled, but soon has company.

use std::{
    collections::VecDeque,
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
    transports::{BoxedStream, Endpoint, Transport},
};

const LONGEST_HEAD_START: Duration = Duration::from_millis(250);

pub(super) enum Dialed {
    /// The server has `share` to answer the handshake.
    Stream {
        endpoint: Endpoint,
        stream: BoxedStream,
        share: Duration,
    },
    Failed {
        server: String,
        cause: String,
    },
}

enum Target {
    Name(Host),
    Address(Endpoint, Duration),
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
    attempts: FuturesUnordered<LocalBoxFuture<'static, Progress>>,
    /// Until it is over, no further attempt starts unless one ends.
    head_start: Pin<Box<Sleep>>,
    start_next: bool,
}

impl Dialer {
    pub fn new(provider: Addr<HostProvider>, transport: Arc<dyn Transport>) -> Self {
        Self {
            provider,
            transport,
            targets: VecDeque::new(),
            attempts: FuturesUnordered::new(),
            head_start: Box::pin(sleep(Duration::ZERO)),
            start_next: true,
        }
    }

    pub fn prefer(&mut self, endpoint: Option<Endpoint>, budget: Duration) {
        if let Some(endpoint) = endpoint {
            self.targets.push_front(Target::Address(endpoint, budget / 3));
        }
    }

    /// `budget` is the time that all the addresses of a round share.
    pub fn poll_next(&mut self, budget: Duration, cx: &mut Context<'_>) -> Poll<Dialed> {
        loop {
            if !self.targets.is_empty()
                && (std::mem::take(&mut self.start_next) || self.head_start.poll_unpin(cx).is_ready())
                && let Some(target) = self.targets.pop_front()
            {
                self.attempts.push(self.attempt(target, budget));
                self.head_start.as_mut().reset(Instant::now() + LONGEST_HEAD_START.min(budget / 16));
                continue;
            }
            if self.attempts.is_empty() {
                self.attempts.push(self.next_round(budget));
            }
            let progress = ready!(self.attempts.poll_next_unpin(cx));
            self.start_next = true;
            match progress {
                Some(Progress::Targets(targets)) => {
                    targets.into_iter().rev().for_each(|target| self.targets.push_front(target))
                }
                Some(Progress::Done(dialed)) => return Poll::Ready(dialed),
                None => {}
            }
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
        let failed = |server: &dyn ToString, cause| {
            Progress::Done(Dialed::Failed { server: server.to_string(), cause })
        };
        match target {
            Target::Name(host) => {
                let resolved = self.provider.send(Resolve { host: host.clone(), budget });
                Box::pin(async move {
                    match resolved.await {
                        Ok(Ok((endpoints, share))) => Progress::Targets(
                            endpoints.into_iter().map(|endpoint| Target::Address(endpoint, share)).collect(),
                        ),
                        Ok(Err(cause)) => failed(&host, cause),
                        Err(_) => failed(&host, "the HostProvider actor restarted".into()),
                    }
                })
            }
            Target::Address(endpoint, share) => {
                let transport = self.transport.clone();
                Box::pin(async move {
                    let started = Instant::now();
                    match timeout(share, transport.connect(&endpoint)).await {
                        Ok(Ok(stream)) => {
                            let share = share.saturating_sub(started.elapsed()).max(share / 4);
                            Progress::Done(Dialed::Stream { endpoint, stream, share })
                        }
                        Ok(Err(error)) => failed(&endpoint, error.to_string()),
                        Err(_) => failed(&endpoint, format!("did not connect within {share:.1?}")),
                    }
                })
            }
        }
    }
}
