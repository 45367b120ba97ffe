//! How events reach their consumers: actors, slow ones, and the subscription.

use std::sync::Arc;

use actix::{
    Actor, ActorContext, Arbiter, AsyncContext, Context, Handler, ResponseFuture, StreamHandler, System,
};
use actix_zookeeper::{
    Client, DeliverTo, SessionEvent, SessionState, Watch, WatchEvent,
    messages::{CheckWatches, Create, GetData, Subscribe},
    recipes::{Cache, CacheEvent},
    watch::SessionEvents,
};
use tokio::sync::{Semaphore, mpsc};

use crate::{
    common::{neighbour, reach, sandbox, soon, until},
    support::{Rig, create_all, describe, seen},
};

/// Reports each event. As a recipient, it then needs a permit to go on.
struct Listener {
    heard: mpsc::UnboundedSender<String>,
    permits: Arc<Semaphore>,
}

impl Listener {
    fn new(permits: usize) -> (Self, mpsc::UnboundedReceiver<String>) {
        let (heard, reports) = mpsc::unbounded_channel();
        (Self { heard, permits: Arc::new(Semaphore::new(permits)) }, reports)
    }

    fn of_stream(self, watch: Watch) {
        Self::create(|ctx| {
            ctx.add_stream(watch);
            self
        });
    }
}

impl Actor for Listener {
    type Context = Context<Self>;
}

impl StreamHandler<WatchEvent> for Listener {
    fn handle(&mut self, event: WatchEvent, ctx: &mut Context<Self>) {
        let event = describe(event);
        if event == "Created /stop" {
            ctx.stop();
        }
        self.heard.send(event).unwrap();
    }
}

impl Handler<WatchEvent> for Listener {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, event: WatchEvent, ctx: &mut Context<Self>) -> Self::Result {
        StreamHandler::handle(self, event, ctx);
        let permit = self.permits.clone().acquire_owned();
        Box::pin(async move { permit.await.unwrap().forget() })
    }
}

async fn assert_hears(reports: &mut mpsc::UnboundedReceiver<String>, expected: &[&str]) {
    for event in expected {
        assert_eq!(soon(reports.recv()).await.as_deref(), Some(*event));
    }
}

async fn assert_unwatched(zk: &Client) {
    until(async || !zk.send(CheckWatches::new("/")).await.unwrap()).await;
}

#[test]
fn an_actor_takes_a_watch_as_a_stream() {
    System::new().block_on(async {
        let zk = sandbox().await;
        let (listener, mut reports) = Listener::new(0);
        listener.of_stream(zk.watch_recursive("/").await.unwrap());
        create_all(&zk, &["/a", "/stop"]).await;
        assert_hears(&mut reports, &["Created /a", "Created /stop"]).await;
        assert_unwatched(&zk).await;

        let (listener, mut reports) = Listener::new(0);
        listener.of_stream(zk.watch("/").await.unwrap());
        zk.close().await.unwrap();
        assert_hears(&mut reports, &["Ended(Closed)"]).await;
        assert_eq!(soon(reports.recv()).await, None);
    });
}

#[test]
fn a_delivery_ends_with_its_guard_or_its_actor() {
    System::new().block_on(async {
        let zk = sandbox().await;
        let (listener, mut reports) = Listener::new(100);
        let recipient = listener.start().recipient();
        let delivery = zk.watch_recursive("/").await.unwrap().deliver_to(recipient.clone());
        create_all(&zk, &["/a", "/b"]).await;
        assert_hears(&mut reports, &["Created /a", "Created /b"]).await;
        drop(delivery);
        assert_unwatched(&zk).await;

        zk.watch_recursive("/").await.unwrap().deliver_to(recipient).detach();
        create_all(&zk, &["/stop", "/unheard"]).await;
        assert_hears(&mut reports, &["Created /stop"]).await;
        assert_unwatched(&zk).await;
    });
}

#[test]
fn a_detached_delivery_ends_with_its_actor_though_no_event_comes() {
    struct Idle;

    impl Actor for Idle {
        type Context = Context<Self>;
    }

    impl Handler<WatchEvent> for Idle {
        type Result = ();

        fn handle(&mut self, _: WatchEvent, _: &mut Context<Self>) {}
    }

    impl Handler<CacheEvent> for Idle {
        type Result = ();

        fn handle(&mut self, _: CacheEvent, _: &mut Context<Self>) {}
    }

    System::new().block_on(async {
        let (witness, arbiter) = (sandbox().await, Arbiter::new());
        let (zk, actor) = (neighbour(&witness).await, Idle::start_in_arbiter(&arbiter.handle(), |_| Idle));
        zk.send(Create::new("/mine", "").ephemeral()).await.unwrap();
        witness.watch("/quiet").await.unwrap().deliver_to(actor.clone().recipient()).detach();
        Cache::tree(&zk, "/quiet").await.unwrap().events().deliver_to(actor.recipient()).detach();
        drop(zk);
        assert!(witness.exists("/mine").await.unwrap().is_some());

        arbiter.stop();
        until(async || witness.exists("/mine").await.unwrap().is_none()).await;
        until(async || !witness.send(CheckWatches::new("/quiet")).await.unwrap()).await;
    });
}

#[test]
fn a_slow_recipient_gets_a_gap_and_holds_nobody_up() {
    System::new().block_on(async {
        let Rig { zk, .. } = &Rig::with(|config| config.limits.watch_buffer = 2).await;
        let (listener, mut reports) = Listener::new(0);
        let permits = listener.permits.clone();
        let _delivery = zk.watch_recursive("/").await.unwrap().deliver_to(listener.start().recipient());
        create_all(zk, &["/1"]).await;
        assert_hears(&mut reports, &["Created /1"]).await;
        create_all(zk, &["/2", "/3", "/4", "/5"]).await;
        permits.add_permits(100);
        assert_hears(&mut reports, &["Created /2", "Created /3", "Gap(Overflow)"]).await;
        create_all(zk, &["/6"]).await;
        assert_hears(&mut reports, &["Created /6"]).await;
    });
}

#[tokio::test]
async fn an_overflow_concerns_one_watch_and_leaves_room_for_its_end() {
    let Rig { zk, .. } = &Rig::with(|config| config.limits.watch_buffer = 2).await;
    let (mut slow, mut quick) =
        (zk.watch_recursive("/").await.unwrap(), zk.watch_recursive("/").await.unwrap());
    for path in ["/1", "/2", "/3", "/4"] {
        zk.create(path, "").await.unwrap();
        assert_eq!(seen(&mut quick), [format!("Created {path}")]);
    }
    zk.close().await.unwrap();
    assert_eq!(seen(&mut slow), ["Created /1", "Created /2", "Gap(Overflow)", "Ended(Closed)"]);
}

fn announced(events: &mut SessionEvents) -> Vec<String> {
    let describe = |event| match event {
        SessionEvent::State(status) => status.state.to_string(),
        SessionEvent::Node(node) => describe(WatchEvent::Node(node)),
        other => format!("{other:?}"),
    };
    std::iter::from_fn(|| events.next_ready()).map(describe).collect()
}

#[tokio::test]
async fn a_subscription_gets_each_watch_event_once_among_the_states() {
    let rig = Rig::new().await;
    let zk = &rig.zk;
    create_all(zk, &["/a", "/b", "/unwatched"]).await;
    let with_events = Subscribe::new().with_watch_events();
    let mut subscriptions = [
        zk.events().await.unwrap(),
        zk.send(with_events).await.unwrap(),
        zk.chroot("/b").unwrap().send(with_events).await.unwrap(),
    ];
    for events in &mut subscriptions {
        reach(events, SessionState::Connected).await;
    }
    let _persistent = [zk.watch("/a").await.unwrap(), zk.watch_recursive("/a").await.unwrap()];
    let _one_shot = zk.send(GetData::new("/b").watch()).await.unwrap();
    zk.set("/a", "").await.unwrap();
    zk.set("/unwatched", "").await.unwrap();
    rig.outage(async |other| _ = other.set("/b", "").await.unwrap()).await;
    zk.close().await.unwrap();

    let gap = "Gap(Reconnected)";
    let expected = [
        vec!["disconnected", "connected", "closed"],
        vec!["DataChanged /a", "disconnected", "DataChanged /b", gap, "connected", "closed"],
        vec!["disconnected", "DataChanged /", gap, "connected", "closed"],
    ];
    assert_eq!(subscriptions.each_mut().map(announced), expected);
}
