//! The Watcher registry actor: it owns the watch tables and delivers events.

mod registry;
mod tables;
mod update;

use std::{collections::VecDeque, sync::Arc};

use actix::{
    Actor, ActorContext, Addr, AsyncContext, Context, Handler, Message, Supervised, Supervisor, WeakRecipient,
};
pub(crate) use registry::Registry;
use tokio::sync::watch;
pub(crate) use update::{Interest, Report, Reports, Snapshot, Update, Updates};

use crate::{
    supervision::contain,
    watch::{Status, WatchDropped},
};

const NAME: &str = "WatcherRegistry";

/// Feeds a [`Registry`], catches its panics, and sends its reports to the Connection.
pub(crate) struct WatcherRegistry {
    registry: Registry,
    /// Updates not yet applied. They outlive a restart, so every batch is acknowledged.
    backlog: VecDeque<Update>,
    connection: WeakRecipient<Reports>,
    panicked: bool,
}

impl WatcherRegistry {
    pub fn supervised(
        connection: WeakRecipient<Reports>,
        status: watch::Sender<Status>,
        buffer_limit: usize,
    ) -> Addr<Self> {
        Supervisor::start(move |ctx: &mut Context<Self>| {
            ctx.set_mailbox_capacity(0);
            let myself = ctx.address().downgrade();
            let owner = move |dropped: WatchDropped| {
                if let Some(myself) = myself.upgrade() {
                    myself.do_send(dropped);
                }
            };
            let registry = Registry::new(status, Arc::new(Box::new(owner)), buffer_limit);
            Self { registry, backlog: VecDeque::new(), connection, panicked: false }
        })
    }

    /// Runs `first`, applies the backlog, and sends the reports.
    fn work(&mut self, ctx: &mut Context<Self>, first: impl FnOnce(&mut Registry)) {
        // The mailbox goes on delivering between `stop` and the restart.
        if self.panicked {
            return;
        }
        let outcome = contain(NAME, || {
            first(&mut self.registry);
            while let Some(update) = self.backlog.pop_front() {
                self.registry.apply(update);
            }
        });
        if outcome.is_err() {
            self.panicked = true;
            ctx.stop();
        } else if !self.registry.reports.is_empty() {
            let reports = Reports(std::mem::take(&mut self.registry.reports));
            if let Some(connection) = self.connection.upgrade() {
                connection.do_send(reports);
            }
        }
    }
}

impl Actor for WatcherRegistry {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        // Each panic uses up an update or a waker, so restarts cannot spin.
        if std::mem::take(&mut self.panicked) {
            self.work(ctx, Registry::recover);
        }
    }
}

impl Supervised for WatcherRegistry {}

impl Handler<Updates> for WatcherRegistry {
    type Result = ();

    fn handle(&mut self, Updates(updates): Updates, ctx: &mut Context<Self>) {
        if self.backlog.is_empty() {
            self.backlog = updates.into();
        } else {
            self.backlog.extend(updates);
        }
        self.work(ctx, |_| {});
    }
}

impl Handler<WatchDropped> for WatcherRegistry {
    type Result = ();

    fn handle(&mut self, dropped: WatchDropped, ctx: &mut Context<Self>) {
        self.work(ctx, |registry| registry.remove(&dropped));
    }
}

pub(crate) struct CountWatches;

impl Message for CountWatches {
    type Result = usize;
}

impl Handler<CountWatches> for WatcherRegistry {
    type Result = usize;

    fn handle(&mut self, _: CountWatches, _: &mut Context<Self>) -> usize {
        self.registry.watch_count()
    }
}
