//! The messages that the client answers itself.

use std::{sync::atomic::Ordering, time::Instant};

use super::{
    call::ReplyTo,
    command::Control,
    driver::{Driver, News},
    session::Farewell,
};
use crate::{
    ConnectString, Error, ErrorKind, Result, host_provider::Replace, messages::Counters,
    watch::SessionEvents, watcher_registry::CountWatches,
};

fn answer<T>(caller: ReplyTo<T>, result: Result<T>) {
    if let Some(caller) = caller {
        let _ = caller.send(result);
    }
}

impl Driver {
    pub(super) fn control(&mut self, control: Control, now: Instant) {
        match control {
            Control::Stop(waiter) => self.session.close(waiter, now),
            Control::Detach(Some(scope), caller) | Control::Save(Some(scope), caller)
                if self.session.has_outlived(&scope) =>
            {
                answer(caller, Err(Error::not_sent(ErrorKind::SessionExpired).during("save session", None)))
            }
            Control::Detach(_, caller) => self.session.close(Farewell::Detach(caller), now),
            Control::Save(_, caller) => {
                answer(caller, self.session.save().map_err(|error| error.during("save session", None)))
            }
            Control::SetServers(servers, caller) => self.set_servers(servers, caller),
            Control::Subscribe(subscribe, scope, caller) => {
                let scope = scope.as_deref().unwrap_or(self.session.scope());
                let (events, subscriber) =
                    SessionEvents::new(scope.generation, subscribe.watch_events.then(|| scope.root.clone()));
                self.session.subscribe(subscriber);
                answer(caller, Ok(events));
            }
            Control::Heartbeat(true) => self.session.heartbeat.add_holder(),
            Control::Heartbeat(false) => self.session.heartbeat.remove_holder(),
            Control::Count(caller) => {
                let counters = self.counters();
                self.errands.push(Box::pin(async move {
                    answer(caller, Ok(counters.await));
                    News::Nothing
                }));
            }
        }
    }

    pub(super) fn counters(&self) -> impl Future<Output = Counters> + use<> {
        let (counters, watches) = (self.counters_at_hand(), self.registry.send(CountWatches));
        async move { Counters { watches: watches.await.unwrap_or(0), ..counters } }
    }

    /// All but the number of watches, which the registry has to be asked for.
    pub(super) fn counters_at_hand(&self) -> Counters {
        let counters = self.session.counters();
        Counters { restarts: counters.restarts + self.provider_restarts.load(Ordering::Relaxed), ..counters }
    }

    fn check_servers(&self, servers: &ConnectString) -> Result<()> {
        let refusal = |why: &str| Error::not_sent(ErrorKind::BadArguments).because(why);
        self.session.check_running()?;
        servers.validate().map_err(|fault| refusal(fault.cause()))?;
        if servers.chroot.is_some() && servers.chroot != self.setup.config.servers.chroot {
            return Err(refusal("the chroot of a client cannot change"));
        }
        Ok(())
    }

    fn set_servers(&mut self, servers: ConnectString, caller: ReplyTo<()>) {
        if let Err(error) = self.check_servers(&servers) {
            return answer(caller, Err(error.during("set servers", None)));
        }
        tracing::info!(%servers, "new server list");
        let leave = self.provider.send(Replace(servers.hosts));
        self.errands.push(Box::pin(async move {
            let leave = leave.await.unwrap_or(true);
            answer(caller, Ok(()));
            News::ServersReplaced { leave }
        }));
    }
}
