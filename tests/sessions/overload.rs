//! An application that makes calls faster than they can be sent, or that blocks, keeps its session and its memory.

use std::{
    sync::{Arc, Mutex as StdMutex, mpsc},
    task::{Context, Wake, Waker},
    time::Duration,
};

use actix_zookeeper::{
    Client, ErrorKind,
    recipes::{Cache, Mutex},
};
use actix_zookeeper_testkit::{Proxy, Verdict, opcode};
use futures_util::{FutureExt, StreamExt, future::try_join_all};
use tokio_util::sync::CancellationToken;

use crate::{
    common::{PATIENCE, freeze, soon, until},
    support::{Proxied, disconnect, failure, grant, is_handshake_reply, proxied},
};

const ROOM: usize = 1 << 20;

#[tokio::test]
async fn the_limits_cover_calls_that_the_actor_has_not_seen_yet() {
    let Proxied { zk, proxy: _proxy, .. } = proxied(|config| config.limits.calls_waiting = 10).await;
    let frozen = freeze(&zk);
    let admitted: Vec<_> = (0..10).map(|_| zk.get("/")).collect();
    for handle in [zk.batched(), zk.session(), zk.clone()] {
        assert_eq!(failure(handle.get("/").now_or_never().unwrap()).0, ErrorKind::QueueFull);
    }
    drop(frozen);
    try_join_all(admitted).await.unwrap();
}

#[tokio::test]
async fn a_thread_that_writes_flat_out_stops_neither_the_link_nor_a_lock() {
    for narrow in [Client::ordered, Client::batched] {
        let Proxied { zk, proxy: _proxy, witness } =
            proxied(|config| config.limits.bytes_waiting = ROOM).await;
        let guard = Mutex::new(&zk, "/lock").lock(PATIENCE).await.unwrap();
        let (stop, writer) = (CancellationToken::new(), narrow(&zk));
        let stops = stop.clone().drop_guard();
        let flood = tokio::task::spawn_blocking(move || {
            while !stop.is_cancelled() {
                drop(writer.set("/", [0; 1000]));
            }
        });
        until(async || {
            // A write that is being refused counts for a moment.
            assert!(zk.counters().await.unwrap().bytes_waiting < ROOM + 2000);
            witness.get("/").await.unwrap().1.version > 3000
        })
        .await;
        drop(stops);
        flood.await.unwrap();
        until(async || zk.counters().await.unwrap().bytes_waiting == 0).await;
        assert!(guard.is_held());
    }
}

#[tokio::test]
async fn a_producer_that_waits_until_the_client_is_ready_is_never_refused() {
    for (calls, bytes) in [(10, ROOM), (1000, 10_000)] {
        let Proxied { zk, proxy, .. } =
            proxied(|config| (config.limits.calls_waiting, config.limits.bytes_waiting) = (calls, bytes))
                .await;
        disconnect(&zk, &proxy).await;
        let mut writes = Vec::new();
        while zk.ready().now_or_never().is_some() {
            writes.push(zk.set("/", [0; 1000]));
        }
        assert!((5..=6).contains(&writes.len()), "{}", writes.len());
        proxy.accept().unwrap();
        while writes.len() < 500 {
            soon(zk.ready()).await;
            writes.push(zk.set("/", [0; 1000]));
        }
        assert_eq!(try_join_all(writes).await.unwrap()[499].version, 500);
    }
}

#[tokio::test]
async fn a_producer_stops_waiting_when_the_calls_before_it_fail() {
    let Proxied { zk, proxy, .. } = proxied(|config| config.limits.calls_waiting = 2).await;
    disconnect(&zk, &proxy).await;
    let hasty = zk.with_timeout(Duration::from_millis(20));
    for handle in [hasty.batched(), hasty] {
        let _overdue = (handle.get("/"), handle.set("/", ""));
        soon(zk.ready()).await;
    }
}

/// Moves the client to a link on which it pings every second, and waits for such a ping and its reply.
async fn assert_pings(proxy: &Proxy) {
    proxy.intercept(|frame| match is_handshake_reply(frame) {
        true => grant(frame, Duration::from_secs(3)),
        false => Verdict::Pass,
    });
    let recording = proxy.record();
    proxy.cut();
    until(async || recording.frames().iter().any(|frame| frame.reply_to == Some(opcode::PING))).await;
}

#[tokio::test]
async fn a_task_that_blocks_does_not_stop_the_pings() {
    let Proxied { zk, proxy, .. } = proxied(|_| {}).await;
    let ((release, released), (started, is_blocking)) = (mpsc::channel::<()>(), mpsc::channel());
    let task = zk.spawn(async move { started.send(()).map(|()| released.recv()) });
    is_blocking.recv().unwrap();
    assert_pings(&proxy).await;
    assert!(!task.is_finished());
    drop(release);
}

/// A cache's task stands still like this while it waits for a long `Cache::nodes` to let go of the nodes.
#[tokio::test]
async fn a_cache_that_stands_still_does_not_stop_the_pings() {
    struct Block(mpsc::Sender<()>, StdMutex<mpsc::Receiver<()>>);

    impl Wake for Block {
        fn wake(self: Arc<Self>) {
            if self.0.send(()).is_ok() {
                let _ = self.1.lock().unwrap().recv();
            }
        }
    }

    let Proxied { zk, proxy, witness } = proxied(|_| {}).await;
    let cache = Cache::tree(&zk, "/").await.unwrap();
    let mut events = cache.events();
    let ((_release, released), (entered, is_blocking)) = (mpsc::channel::<()>(), mpsc::channel());
    let waker = Waker::from(Arc::new(Block(entered, released.into())));
    while events.poll_next_unpin(&mut Context::from_waker(&waker)).is_ready() {}
    witness.create("/new", "").await.unwrap();
    is_blocking.recv_timeout(PATIENCE).unwrap();
    assert_pings(&proxy).await;
}
