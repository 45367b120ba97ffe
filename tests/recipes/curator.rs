//! Curator on the same paths, in both directions.

use std::time::Duration;

use actix_zookeeper::{
    Client, ErrorKind,
    recipes::{
        AtomicLong, Barrier, Election, Group, Mutex, Observed, PersistentNode, ReadWriteLock, Semaphore,
        SharedCount,
    },
};
use actix_zookeeper_testkit::Server;
use tokio::sync::{self, MappedMutexGuard, MutexGuard};

use crate::{
    barriers::enter,
    common::{PATIENCE, java::Peer, sandbox, until},
    election::{elected, until_leader},
    group::until_members,
    mutex::contend,
    support::{line, until_children, until_item, until_watches},
};

/// One JVM serves all tests in turn.
struct Curator {
    peer: MappedMutexGuard<'static, Peer>,
    path: String,
}

/// A client, and Curator at `path` below its root.
async fn curator(path: &str) -> (Client, Curator) {
    static JVM: sync::Mutex<Option<Peer>> = sync::Mutex::const_new(None);
    let (zk, mut jvm) = (sandbox().await, JVM.lock().await);
    if jvm.is_none() {
        *jvm = Some(
            Peer::java("Recipes", include_str!("Recipes.java"), &[&Server::shared().connect_string()]).await,
        );
    }
    let path = format!("{}{path}", zk.root());
    (zk, Curator { peer: MutexGuard::map(jvm, |jvm| jvm.as_mut().unwrap()), path })
}

impl Curator {
    /// Starts `COMMAND [ARGUMENT]`.
    fn begin(&mut self, command: &str) {
        let (command, argument) = command.split_once(' ').unwrap_or((command, "0"));
        self.peer.tell(&format!("{command} {} {argument}", self.path));
    }

    async fn finish(&mut self, answer: &str) {
        assert_eq!(self.peer.hear().await, answer);
    }

    async fn run(&mut self, command: &str, answer: &str) {
        self.begin(command);
        assert_eq!(self.peer.hear().await, answer, "{command}");
    }

    async fn until(&mut self, command: &str, answer: &str) {
        until(async || {
            self.begin(command);
            self.peer.hear().await == answer
        })
        .await;
    }
}

#[tokio::test]
async fn mutex() {
    let (zk, mut java) = curator("/lock").await;
    let mutex = Mutex::new(&zk, "/lock");
    let guard = mutex.lock(PATIENCE).await.unwrap();
    java.run("mutex 0", "false").await;
    java.begin("mutex 60000");
    until_children(&zk, "/lock", 2).await;
    guard.release().await.unwrap();
    java.finish("true").await;

    assert!(mutex.try_lock().await.unwrap().is_none());
    let waiter = contend(&zk, "/lock");
    until_children(&zk, "/lock", 2).await;
    java.run("release mutex", "ok").await;
    assert!(waiter.await.unwrap().unwrap().is_held());
}

#[tokio::test]
async fn read_write_lock() {
    let (zk, mut java) = curator("/lock").await;
    let lock = ReadWriteLock::new(&zk, "/lock");
    let writer = lock.write(PATIENCE).await.unwrap();
    java.run("read 0", "false").await;
    java.run("write 0", "false").await;
    let reader = writer.downgrade().await.unwrap();
    java.run("write 0", "false").await;
    java.run("read 60000", "true").await;
    reader.release().await.unwrap();

    assert!(lock.try_write().await.unwrap().is_none());
    let reader = lock.try_read().await.unwrap().unwrap();
    java.run("release read", "ok").await;
    java.begin("write 60000");
    until_children(&zk, "/lock", 2).await;
    reader.release().await.unwrap();
    java.finish("true").await;

    assert!(lock.try_read().await.unwrap().is_none() && lock.try_write().await.unwrap().is_none());
    let (writer, ()) = tokio::join!(lock.write(PATIENCE), async {
        until_children(&zk, "/lock", 2).await;
        java.run("release write", "ok").await;
    });
    assert!(writer.unwrap().is_held());
}

#[tokio::test]
async fn semaphore() {
    let (zk, mut java) = curator("/pool").await;
    let pool = Semaphore::new(&zk, "/pool", 2);
    let (first, _second) = (pool.acquire(PATIENCE).await.unwrap(), pool.acquire(PATIENCE).await.unwrap());
    java.run("lease 200", "false").await;
    java.begin("lease 60000");
    until_children(&zk, "/pool/leases", 3).await;
    first.release().await.unwrap();
    java.finish("true").await;

    let waiter = tokio::spawn(async move { pool.acquire(PATIENCE).await.unwrap() });
    until_children(&zk, "/pool/leases", 3).await;
    until_watches(&zk, 2).await;
    assert!(!waiter.is_finished());
    java.run("close", "ok").await;
    assert!(waiter.await.unwrap().is_held());
}

async fn leadership_passes_both_ways(layout: &str, election: fn(&Client, &'static str) -> Election) {
    let (zk, mut java) = curator("/election").await;
    let election = election(&zk, "/election");
    let mut leaders = election.leaders();
    let term = election.campaign("rust", PATIENCE).await.unwrap();
    java.run(&format!("{layout} java"), "ok").await;
    until_children(&zk, "/election", 2).await;
    java.run("leads", "false rust").await;
    term.release().await.unwrap();
    java.until("leads", "true java").await;
    until_leader(&mut leaders, Some("java")).await;

    let candidate = election.join("rust");
    until_children(&zk, "/election", 2).await;
    assert_eq!((candidate.term(), &*election.leader().await.unwrap().unwrap().id), (None, "java"));
    java.run("close", "ok").await;
    elected(&candidate).await;
    until_leader(&mut leaders, Some("rust")).await;
}

#[tokio::test]
async fn leader_latch() {
    leadership_passes_both_ways("latch", Election::latch).await;
}

#[tokio::test]
async fn leader_selector() {
    leadership_passes_both_ways("selector", Election::selector).await;
}

#[tokio::test]
async fn barrier() {
    let (zk, mut java) = curator("/gate").await;
    let barrier = Barrier::new(&zk, "/gate");
    barrier.set().await.unwrap();
    java.run("wait 20", "false").await;
    java.begin("wait 60000");
    barrier.remove().await.unwrap();
    java.finish("true").await;

    java.run("set-barrier", "ok").await;
    let (passed, ()) = tokio::join!(barrier.wait(PATIENCE), async {
        until_watches(&zk, 1).await;
        java.run("remove-barrier", "ok").await;
    });
    passed.unwrap();
}

#[tokio::test]
async fn double_barrier() {
    let (zk, mut java) = curator("/round").await;
    java.begin("enter");
    until_children(&zk, "/round", 1).await;
    let inside = enter(&zk, 2).await.unwrap();
    java.finish("ok").await;
    java.begin("leave");
    inside.leave(PATIENCE).await.unwrap();
    java.finish("ok").await;
    assert!(line(&zk, "/round").await.is_empty());

    until_watches(&zk, 0).await;
    let entering = enter(&zk, 2);
    until_watches(&zk, 2).await;
    java.run("enter", "ok").await;
    let inside = entering.await.unwrap();
    until_watches(&zk, 0).await;
    let leaving = tokio::spawn(inside.leave(PATIENCE));
    until_watches(&zk, 1).await;
    assert!(!leaving.is_finished());
    java.run("leave", "ok").await;
    leaving.await.unwrap().unwrap();
}

#[tokio::test]
async fn shared_count() {
    let (zk, mut java) = curator("/count").await;
    let count = SharedCount::new(&zk, "/count");
    count.set(-70_000).await.unwrap();
    java.run("count", "-70000").await;
    count.add(1).await.unwrap();
    java.until("count", "-69999").await;
    let mut changes = count.changes();
    java.run("set-count 123456", "ok").await;
    until_item(&mut changes, |seen| matches!(seen, Observed::Current(counted) if counted.value == 123_456))
        .await;
}

#[tokio::test]
async fn atomic_long() {
    let (zk, mut java) = curator("/long").await;
    java.run("add 5000000000", "5000000000").await;
    assert_eq!(AtomicLong::new(&zk, "/long").add(-6_000_000_000).await.unwrap().value, -1_000_000_000);
    java.run("add 1", "-999999999").await;
}

#[tokio::test]
async fn persistent_node() {
    let (zk, mut java) = curator("/node").await;
    let ours = || PersistentNode::builder(&zk, "/node", "rust");
    java.run("node java", "true").await;
    until(async || {
        matches!(ours().start(Duration::from_millis(50)).await, Err(error) if matches!(error.kind(), ErrorKind::Occupied { .. }))
    })
    .await;
    assert_eq!(zk.get("/node").await.unwrap().0, "java");
    let (node, ()) = tokio::join!(ours().start(PATIENCE), java.run("close", "ok"));
    let node = node.unwrap();

    // Curator adopts the node whoever owns it, and deletes it when it is closed.
    java.run("node java", "true").await;
    java.run("close", "ok").await;
    until(async || zk.get(node.path()).await.is_ok_and(|(data, _)| data == "rust")).await;
}

#[tokio::test]
async fn group_member() {
    let (zk, mut java) = curator("/group").await;
    let group = Group::open(&zk, "/group").await.unwrap();
    let (member, mut changes) = (group.join("rust", "crab", PATIENCE).await.unwrap(), group.changes());
    java.run("join cup", "ok").await;
    java.until("members", "{java=cup, rust=crab}").await;
    until_members(&mut changes, &[("java", "cup"), ("rust", "crab")]).await;
    member.close().await.unwrap();
    java.until("members", "{java=cup}").await;
    java.run("close", "ok").await;
    until_members(&mut changes, &[]).await;
}
