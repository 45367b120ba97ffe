//! Breaks every acquire at every frame that it sends or receives: by losing the frame, and by dropping the future
//! while it waits for it.

#![allow(clippy::async_yields_async, reason = "an acquire yields its release")]

use actix_zookeeper::{
    Client,
    messages::GetEphemerals,
    recipes::{
        Barrier, DoubleBarrier, Election, Group, Guard, Leadership, Mutex, PersistentNode, ReadWriteLock,
        Semaphore,
    },
};
use actix_zookeeper_testkit::{Frame, Trap, Verdict, opcode};
use futures_util::{
    FutureExt,
    future::{BoxFuture, join},
};

use crate::{
    common::{PATIENCE, rig::Rig, soon, until},
    support::{until_item, until_watches},
};

/// Owns what was acquired, and gives it back when it is awaited.
type Release = BoxFuture<'static, ()>;
type Acquire = fn(Client, String) -> BoxFuture<'static, Release>;

struct Recipe {
    acquire: Acquire,
    /// Makes `acquire` wait until it is released. With `None`, the path does not even exist.
    obstacle: Option<Acquire>,
    /// How many nodes a holder has.
    nodes: usize,
}

macro_rules! acquire {
    (|$zk:ident, $path:ident| $body:expr) => {
        |$zk: Client, $path: String| async move { $body }.boxed()
    };
}

fn releasing(release: impl Future<Output = actix_zookeeper::Result<()>> + Send + 'static) -> Release {
    release.map(Result::unwrap).boxed()
}

fn guarding(guard: actix_zookeeper::Result<Guard>) -> Release {
    releasing(guard.unwrap().release())
}

const MUTEX: Acquire = acquire!(|zk, path| guarding(Mutex::new(&zk, path).lock(PATIENCE).await));
/// The second time, it is behind a node that it has seen before.
const MUTEX_TWICE: Acquire = acquire!(|zk, path| {
    let (mutex, rival) = (Mutex::new(&zk, &path), Mutex::new(&zk, path));
    let take_turn = async |mutex: &Mutex| drop(mutex.lock(PATIENCE).await.unwrap());
    let twice = async {
        take_turn(&mutex).await;
        take_turn(&mutex).await;
    };
    // A rival whose create is lost may come last, so no guard is kept until it has had its turn.
    join(twice, take_turn(&rival)).await;
    guarding(mutex.lock(PATIENCE).await)
});
const TRY_LOCK: Acquire =
    acquire!(|zk, path| guarding(Mutex::new(&zk, path).try_lock().await.map(Option::unwrap)));
const READ: Acquire = acquire!(|zk, path| guarding(ReadWriteLock::new(&zk, path).read(PATIENCE).await));
const WRITE: Acquire =
    acquire!(|zk, path| releasing(ReadWriteLock::new(&zk, path).write(PATIENCE).await.unwrap().release()));
const DOWNGRADE: Acquire = acquire!(|zk, path| guarding(
    ReadWriteLock::new(&zk, path).write(PATIENCE).await.unwrap().downgrade().await
));
const LEASE: Acquire = acquire!(|zk, path| guarding(Semaphore::new(&zk, path, 1).acquire(PATIENCE).await));
const CAMPAIGN: Acquire =
    acquire!(|zk, path| guarding(Election::selector(&zk, path).campaign("id", PATIENCE).await));
const CANDIDATE: Acquire = acquire!(|zk, path| {
    let candidate = Election::latch(&zk, path).join("id");
    until_item(&mut candidate.changes(), |state| matches!(state, Leadership::Leader(_))).await;
    releasing(candidate.leave())
});
const NODE: Acquire = acquire!(|zk, path| releasing(
    PersistentNode::builder(&zk, path, "").start(PATIENCE).await.unwrap().close()
));
const SEQUENTIAL_NODE: Acquire = acquire!(|zk, path| {
    releasing(PersistentNode::builder(&zk, path, "").sequential().start(PATIENCE).await.unwrap().close())
});
const MEMBER: Acquire = acquire!(|zk, path| releasing(
    Group::open(&zk, path).await.unwrap().join("id", "", PATIENCE).await.unwrap().close()
));
const SET_BARRIER: Acquire = acquire!(|zk, path| {
    let barrier = Barrier::new(&zk, path);
    barrier.set().await.unwrap();
    releasing(async move { barrier.remove().await })
});
const PASS_BARRIER: Acquire = acquire!(|zk, path| {
    Barrier::new(&zk, path).wait(PATIENCE).await.unwrap();
    async {}.boxed()
});
const ENTER_ALONE: Acquire = acquire!(|zk, path| releasing(
    DoubleBarrier::new(&zk, path, 1).enter(PATIENCE).await.unwrap().leave(PATIENCE)
));
const ENTER: Acquire = acquire!(|zk, path| releasing(
    DoubleBarrier::new(&zk, path, 2).enter(PATIENCE).await.unwrap().leave(PATIENCE)
));
const ENTER_LATER: Acquire = acquire!(|zk, path| ENTER(zk, path).flatten().boxed());

/// Gives `verdict` to the frame that is `step` frames from now.
fn trap(rig: &Rig, step: usize, verdict: Verdict) -> Trap {
    let mut seen = 0;
    let counts = |frame: &Frame| !frame.is_handshake && frame.opcode.or(frame.reply_to) != Some(opcode::PING);
    let is_next = move |frame: &Frame| {
        seen += usize::from(counts(frame));
        seen > step
    };
    rig.proxy.once(is_next, verdict)
}

async fn until_nodes(zk: &Client, count: usize) {
    until(async || zk.send(GetEphemerals::new("/")).await.is_ok_and(|nodes| nodes.len() == count)).await;
}

impl Recipe {
    /// Acquires behind the obstacle, which goes once we wait for it, and releases.
    async fn round(&self, rig: &Rig, path: &str) {
        let obstacle = match self.obstacle {
            Some(obstacle) => Some(obstacle(rig.other.clone(), path.into()).await),
            None => None,
        };
        let give_way = async {
            if let Some(obstacle) = obstacle {
                until(async || rig.zk.counters().await.unwrap().watches > 0).await;
                obstacle.await;
            }
        };
        let contend = async {
            let release = (self.acquire)(rig.zk.clone(), path.into()).await;
            until_nodes(&rig.zk, self.nodes).await;
            release.await;
        };
        soon(async { tokio::join!(give_way, contend) }).await;
    }

    async fn assert_clean(rig: &Rig) {
        // Behind whatever was still on its way.
        until(async || rig.zk.sync("/").await.is_ok()).await;
        until_nodes(&rig.zk, 0).await;
        until_watches(&rig.zk, 0).await;
        assert_eq!(rig.zk.status().generation, 0, "only an expiry cleaned up");
    }

    async fn lose_each_frame(&self) {
        let rig = Rig::new().await;
        for step in 0.. {
            let trap = trap(&rig, step, Verdict::CutBefore);
            self.round(&rig, &format!("/{step}/it")).await;
            rig.proxy.stop_intercepting();
            Self::assert_clean(&rig).await;
            if !trap.has_sprung() {
                return assert!(step >= 4, "only {step} frames were seen");
            }
        }
    }

    async fn drop_at_each_frame(&self, then_cut: bool) {
        let rig = Rig::new().await;
        for step in 0.. {
            let (trap, path) = (trap(&rig, step, Verdict::Hold), format!("/{step}/it"));
            tokio::select! {
                () = self.round(&rig, &path) => {}
                () = until(async || trap.has_sprung()) => {}
            }
            rig.proxy.stop_intercepting();
            if then_cut {
                rig.proxy.cut();
            }
            // A frame may have been judged, and not be held yet.
            let release = until(async || {
                rig.proxy.release();
                false
            });
            tokio::select! {
                () = release => {}
                () = Self::assert_clean(&rig) => {}
            }
            if !trap.has_sprung() {
                return assert!(step >= 4, "only {step} frames were seen");
            }
        }
    }
}

macro_rules! sweeps {
    ($($name:ident: $acquire:expr, $obstacle:expr, $nodes:expr;)*) => {$(
        #[tokio::test]
        async fn $name() {
            let recipe = Recipe { acquire: $acquire, obstacle: $obstacle, nodes: $nodes };
            tokio::join!(recipe.lose_each_frame(), recipe.drop_at_each_frame(false), recipe.drop_at_each_frame(true));
        }
    )*};
}

sweeps! {
    mutex_on_a_new_path: MUTEX, None, 1;
    mutex_behind_a_holder: MUTEX, Some(MUTEX), 1;
    mutex_twice: MUTEX_TWICE, Some(MUTEX), 1;
    try_lock: TRY_LOCK, None, 1;
    reader_behind_a_writer: READ, Some(WRITE), 1;
    writer_behind_a_reader_and_its_downgrade: DOWNGRADE, Some(READ), 1;
    lease_on_a_new_path: LEASE, None, 1;
    lease_behind_a_holder: LEASE, Some(LEASE), 1;
    campaign_behind_a_leader: CAMPAIGN, Some(CAMPAIGN), 1;
    candidate_behind_a_leader: CANDIDATE, Some(CANDIDATE), 1;
    node_on_a_new_path: NODE, None, 1;
    node_behind_another: NODE, Some(NODE), 1;
    sequential_node: SEQUENTIAL_NODE, None, 1;
    group_member: MEMBER, None, 1;
    barrier_set_and_removed: SET_BARRIER, None, 0;
    barrier_waited_for: PASS_BARRIER, Some(SET_BARRIER), 0;
    double_barrier_as_the_last: ENTER_ALONE, None, 1;
    double_barrier_as_the_first: ENTER, Some(ENTER_LATER), 1;
}
