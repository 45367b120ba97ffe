//! The addresses of narrowed handles, each of which has a mailbox of its own.

use std::{
    sync::Arc,
    task::{Context, Wake, Waker},
    time::Duration,
};

use actix::Addr;
use actix_zookeeper::{
    Client, Connection, ErrorKind, Reply, WatchEvent,
    messages::{Close, Create, Detach, Exists, GetData},
    watch::EndReason,
};
use actix_zookeeper_testkit::Server;
use futures_util::{StreamExt, future::try_join_all};
use tokio::sync::mpsc;

use crate::common::{PATIENCE, expire, freeze, neighbour, next, sandbox, soon};

/// A narrowed handle whose address is in use.
async fn addressed(zk: &Client) -> Client {
    let narrowed = zk.with_timeout(PATIENCE);
    narrowed.addr().send(Exists::new("/")).await.unwrap().unwrap();
    narrowed
}

/// Sends more messages than the actor takes in several turns.
fn crowd(addr: &Addr<Connection>) {
    (0..2000).for_each(|_| addr.do_send(Exists::new("/")));
}

fn failing_write(zk: &Client) -> Reply<String> {
    zk.with_timeout(Duration::ZERO).send(Create::new("/first", ""))
}

#[tokio::test]
async fn a_new_address_keeps_the_session_before_the_actor_has_heard_of_it() {
    let zk = sandbox().await;
    let frozen = freeze(&zk);
    crowd(zk.addr());
    let addr = zk.with_timeout(PATIENCE).addr().clone();
    drop(zk);
    drop(frozen);
    // The second call comes after any close that the actor has sent to itself.
    for _ in 0..2 {
        soon(addr.send(GetData::new("/"))).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_write_to_a_new_address_leaves_no_hole() {
    let zk = sandbox().await;
    let frozen = freeze(&zk);
    let first = failing_write(&zk);
    crowd(zk.addr());
    let second = zk.with_timeout(PATIENCE).addr().send(Create::new("/second", ""));
    drop(frozen);
    assert_eq!(soon(first).await.unwrap_err().kind(), ErrorKind::RequestTimeout);
    assert_eq!(soon(second).await.unwrap().unwrap_err().kind(), ErrorKind::EarlierWriteFailed);
}

#[tokio::test]
async fn a_failed_write_can_be_repeated_at_once_beside_a_busy_address() {
    let zk = sandbox().await;
    let (narrowed, frozen) = (addressed(&zk).await, freeze(&zk));
    let first = failing_write(&zk);
    (0..10).for_each(|_| crowd(narrowed.addr()));
    let behind = narrowed.addr().send(Create::new("/behind", ""));
    drop(frozen);
    assert_eq!(soon(first).await.unwrap_err().kind(), ErrorKind::RequestTimeout);
    zk.create("/first", "").await.unwrap();
    assert_eq!(soon(behind).await.unwrap().unwrap_err().kind(), ErrorKind::EarlierWriteFailed);
}

#[tokio::test]
async fn whoever_hears_of_an_expiry_calls_the_next_session() {
    /// Calls from within the wake, which is as early as any caller can.
    struct Caller([Client; 2], mpsc::UnboundedSender<Reply<String>>);

    impl Wake for Caller {
        fn wake(self: Arc<Self>) {
            for zk in &self.0 {
                self.1.send(zk.send(Create::new("/next-", "").sequential())).unwrap();
            }
        }
    }

    let (zk, (calls, mut replies)) = (sandbox().await, mpsc::unbounded_channel());
    let waker = Waker::from(Arc::new(Caller([zk.clone(), addressed(&zk).await], calls)));
    let (_, mut watch) = zk.send(GetData::new("/").watch()).await.unwrap();
    assert!(watch.poll_next_unpin(&mut Context::from_waker(&waker)).is_pending());
    expire(&zk, Server::shared()).await;
    for _ in 0..2 {
        soon(replies.recv()).await.unwrap().await.unwrap();
    }
    assert_eq!(next(&mut watch).await, WatchEvent::Ended(EndReason::SessionExpired));
}

/// A handle changes mailboxes when another thread asks for its address, and its calls must keep their order then.
#[tokio::test]
async fn a_message_to_an_address_stays_behind_the_clients_own_mailbox() {
    let zk = sandbox().await;
    let (narrowed, frozen) = (addressed(&zk).await, freeze(&zk));
    crowd(zk.addr());
    let writes = [zk.create("/parent", ""), narrowed.create("/parent/child", "")];
    drop(frozen);
    try_join_all(writes).await.unwrap();
}

#[tokio::test]
async fn a_close_waits_for_the_calls_in_every_mailbox() {
    let closes: [fn(&Client); 2] = [|zk| drop(zk.send(Close)), |zk| zk.addr().do_send(Close)];
    for close in closes {
        for (writer, closer) in [(0, 1), (1, 0), (1, 2)] {
            let zk = sandbox().await;
            let handles = [zk.clone(), addressed(&zk).await, addressed(&zk).await];
            let frozen = freeze(&zk);
            crowd(handles[writer].addr());
            let write = handles[writer].create("/last", "");
            close(&handles[closer]);
            drop(frozen);
            write.await.unwrap();
            zk.close().await.unwrap();
        }
    }
}

#[tokio::test]
async fn dropping_the_last_handle_does_not_overtake_a_detach() {
    for detacher in 0..2 {
        let zk = sandbox().await;
        let other = neighbour(&zk).await;
        zk.send(Create::new("/mine", "").ephemeral()).await.unwrap();
        let handles = [addressed(&zk).await, zk];
        let frozen = freeze(&handles[1]);
        crowd(handles[1].addr());
        let saved = handles[detacher].send(Detach);
        drop(handles);
        drop(frozen);
        let session = soon(saved).await.unwrap().session_id();
        assert_eq!(other.get("/mine").await.unwrap().1.ephemeral_owner, session);
    }
}
