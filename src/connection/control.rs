//! The messages that the client answers itself.

use std::time::Instant;

use super::{
    call::ReplyTo,
    command::Control,
    driver::{Driver, News},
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
            Control::Save(caller) => {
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
        let (counters, watches) = (self.session.counters(), self.registry.send(CountWatches));
        async move { Counters { watches: watches.await.unwrap_or(0), ..counters } }
    }

    fn set_servers(&mut self, servers: ConnectString, caller: ReplyTo<()>) {
        let refusal =
            |why| Err(Error::not_sent(ErrorKind::BadArguments).because(why).during("set servers", None));
        if servers.hosts.is_empty() {
            return answer(caller, refusal("the list is empty"));
        }
        if servers.chroot.is_some() && servers.chroot != self.setup.config.servers.chroot {
            return answer(caller, refusal("the chroot of a client cannot change"));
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
