//! The HostProvider actor: it owns the server list and resolves its names.

mod resolver;
mod rotation;

use std::{
    panic::AssertUnwindSafe,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::{self, Poll},
    time::Duration,
};

use actix::{
    Actor, ActorContext, ActorFuture, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message,
    MessageResult, ResponseActFuture, Supervised, Supervisor, WrapFuture,
};
use futures_util::FutureExt;
pub use resolver::{Resolver, SystemResolver};
use rotation::Rotation;
pub(crate) use rotation::Round;

use crate::{config::Host, supervision, transports::Endpoint};

pub(crate) struct HostProvider {
    rotation: Rotation,
    resolver: Arc<dyn Resolver>,
    restarts: Arc<AtomicU64>,
}

impl HostProvider {
    pub fn supervised(hosts: Vec<Host>, resolver: Arc<dyn Resolver>, restarts: Arc<AtomicU64>) -> Addr<Self> {
        Supervisor::start(move |ctx: &mut Context<Self>| {
            ctx.set_mailbox_capacity(0);
            Self { rotation: Rotation::new(hosts, fastrand::Rng::new()), resolver, restarts }
        })
    }

    /// Runs a step at the actor's edge. After a panic it restarts, and the caller sees a failed attempt.
    fn guarded<T>(
        &mut self,
        ctx: &mut Context<Self>,
        step: impl FnOnce(&mut Rotation) -> T,
    ) -> Result<T, String> {
        supervision::contain(NAME, || step(&mut self.rotation)).inspect_err(|_| ctx.stop())
    }
}

const NAME: &str = "HostProvider";

impl Actor for HostProvider {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.spawn(StopWhenUnused);
    }
}

/// A lookup that hangs would keep the actor alive after its last address is gone.
struct StopWhenUnused;

impl ActorFuture<HostProvider> for StopWhenUnused {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        _: &mut HostProvider,
        ctx: &mut Context<HostProvider>,
        _: &mut task::Context<'_>,
    ) -> Poll<()> {
        if !ctx.connected() {
            ctx.stop();
        }
        Poll::Pending
    }
}

// A restart costs the attempts in progress, so the pause between rounds limits its rate.
impl Supervised for HostProvider {
    fn restarting(&mut self, _: &mut Context<Self>) {
        self.restarts.fetch_add(1, Ordering::Relaxed);
    }
}

/// Asks for the next pass over the servers, for a session with this timeout.
pub(crate) struct NextRound(pub Duration);

impl Message for NextRound {
    type Result = Result<Round, String>;
}

impl Handler<NextRound> for HostProvider {
    type Result = Result<Round, String>;

    fn handle(&mut self, NextRound(timeout): NextRound, ctx: &mut Context<Self>) -> Self::Result {
        self.guarded(ctx, |rotation| rotation.next_round(timeout))
    }
}

/// Asks for the addresses of a name, and for the share of `budget` that each address may take.
pub(crate) struct Resolve {
    pub host: Host,
    pub budget: Duration,
    /// Gives the lookup and each address all of the budget, for servers that are slower than their share.
    pub undivided: bool,
}

impl Message for Resolve {
    type Result = Result<(Vec<Endpoint>, Duration), String>;
}

impl Handler<Resolve> for HostProvider {
    type Result = ResponseActFuture<Self, <Resolve as Message>::Result>;

    fn handle(
        &mut self,
        Resolve { host, budget, undivided }: Resolve,
        _: &mut Context<Self>,
    ) -> Self::Result {
        let share = move |count: usize| if undivided { budget } else { budget.div_f64(count.max(1) as f64) };
        let (resolver, name) = (self.resolver.clone(), host.name.clone());
        let limit = share(self.rotation.address_count());
        let lookup = async move { tokio::time::timeout(limit, resolver.resolve(&name, host.port)).await };
        Box::pin(AssertUnwindSafe(lookup).catch_unwind().into_actor(self).map(move |outcome, actor, ctx| {
            match outcome {
                Ok(Ok(Ok(addresses))) if addresses.is_empty() => Err("the name has no address".to_owned()),
                Ok(Ok(Ok(addresses))) => actor.guarded(ctx, |rotation| {
                    (rotation.resolved(host, addresses), share(rotation.attempt_count()))
                }),
                Ok(Ok(Err(error))) => Err(format!("the name was not resolved: {error}")),
                Ok(Err(_)) => Err(format!("the name was not resolved within {limit:.1?}")),
                Err(panic) => {
                    ctx.stop();
                    Err(supervision::report(NAME, &*panic))
                }
            }
        }))
    }
}

/// A link to this server is open.
pub(crate) struct Connected(pub Endpoint);

impl Message for Connected {
    type Result = ();
}

impl Handler<Connected> for HostProvider {
    type Result = ();

    fn handle(&mut self, Connected(endpoint): Connected, ctx: &mut Context<Self>) {
        let _ = self.guarded(ctx, |rotation| rotation.connected(endpoint));
    }
}

/// Replaces the list. The answer is whether to leave the current server.
pub(crate) struct Replace(pub Vec<Host>);

impl Message for Replace {
    type Result = bool;
}

impl Handler<Replace> for HostProvider {
    type Result = bool;

    fn handle(&mut self, Replace(hosts): Replace, ctx: &mut Context<Self>) -> bool {
        self.guarded(ctx, |rotation| rotation.replace(hosts)).unwrap_or(true)
    }
}

pub(crate) struct ListHosts;

impl Message for ListHosts {
    type Result = Vec<Host>;
}

impl Handler<ListHosts> for HostProvider {
    type Result = MessageResult<ListHosts>;

    fn handle(&mut self, _: ListHosts, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.rotation.hosts().to_vec())
    }
}
