//! What a holder is told.

use std::time::{Duration, Instant};

use actix::{Actor, Context, Handler};
use actix_zookeeper::{
    Acl, Client, DeliverTo, ErrorKind, Perms, SessionState,
    messages::{Create, Delete, Multi},
    recipes::{Election, Guard, HoldState, Loss, Mutex, PersistentNode, SharedCount},
};
use actix_zookeeper_testkit::{Frame, MemoryServer, Server, Verdict, opcode};
use futures_util::{FutureExt, StreamExt, future::try_join_all};
use tokio::sync::mpsc;

use crate::{
    common::{PATIENCE, expire, neighbour, next, reach, rig::Rig, sandbox, soon, until},
    support::{block_tasks, is_quorum_sync, line, until_children, until_watches},
};

async fn lock(zk: &Client) -> Guard {
    Mutex::new(zk, "/lock").lock(PATIENCE).await.unwrap()
}

pub fn cause_of(error: actix_zookeeper::Error) -> Loss {
    assert_eq!(error.kind(), ErrorKind::HoldLost, "{error}");
    *std::error::Error::source(&error).unwrap().downcast_ref().unwrap()
}

#[tokio::test]
async fn a_deleted_node_is_reported_and_fails_the_check() {
    let zk = sandbox().await;
    let guard = lock(&zk).await;
    let fenced = |path: &str| zk.send(Multi::new().and(guard.check()).and(Create::new(path, "")));
    fenced("/early").await.unwrap();

    // Curator's request to give the lock up, which must not use up the watch.
    until_watches(&zk, 1).await;
    zk.set(guard.path(), "__REVOKE__").await.unwrap();
    until_watches(&zk, 1).await;
    assert!(guard.is_held());

    neighbour(&zk).await.delete(guard.path()).await.unwrap();
    assert_eq!(soon(guard.interrupted()).await, HoldState::Lost(Loss::NodeDeleted));
    assert_eq!(fenced("/late").await.unwrap_err().kind(), ErrorKind::Fenced);
    assert_eq!(cause_of(guard.release().await.unwrap_err()), Loss::NodeDeleted);
}

#[tokio::test]
async fn a_release_reports_a_deletion_that_it_is_the_first_to_see() {
    let zk = sandbox().await;
    let guard = lock(&zk).await;
    let (deleted, released) = tokio::join!(zk.delete(guard.path()), guard.release());
    deleted.unwrap();
    assert_eq!(cause_of(released.unwrap_err()), Loss::NodeDeleted);
}

#[tokio::test]
async fn a_lost_link_is_doubt_until_the_leader_confirms_the_node() {
    let rig = Rig::new().await;
    let guard = lock(&rig.zk).await;
    let mut changes = guard.changes();
    assert_eq!(next(&mut changes).await, HoldState::Held);

    let check =
        rig.proxy.once(|frame| frame.link > 0 && frame.reply_to == Some(opcode::MULTI), Verdict::Hold);
    rig.proxy.cut();
    assert_eq!(next(&mut changes).await, HoldState::InDoubt);
    until(async || check.has_sprung()).await;
    assert!(rig.zk.status().state.is_connected());
    assert_eq!(guard.state(), HoldState::InDoubt);

    until(async || {
        rig.proxy.release();
        guard.is_held()
    })
    .await;
    assert_eq!(next(&mut changes).await, HoldState::Held);
    guard.release().await.unwrap();
    assert_eq!(soon(changes.collect::<Vec<_>>()).await, [HoldState::Lost(Loss::Released)]);
}

#[tokio::test]
async fn what_happened_in_an_outage_ends_the_doubt_as_a_loss() {
    for cause in [Loss::NodeDeleted, Loss::SessionEnded] {
        let rig = Rig::new().await;
        let guard = lock(&rig.zk).await;
        rig.unplug();
        assert_eq!(soon(guard.interrupted()).await, HoldState::InDoubt);
        let changes = guard.changes();
        match cause {
            Loss::NodeDeleted => rig.other.delete(guard.path()).await.unwrap(),
            _ => expire(&rig.zk, Server::shared()).await,
        }
        assert!(lock(&rig.other).await.token() > guard.token());
        rig.proxy.accept().unwrap();
        let seen = soon(changes.collect::<Vec<_>>()).await;
        assert_eq!((seen.contains(&HoldState::Held), seen.last()), (false, Some(&HoldState::Lost(cause))));
    }
}

/// The paused clock keeps the whole outage within the hold's first milliseconds.
#[tokio::test(start_paused = true)]
async fn an_outage_right_after_the_grant_is_a_doubt_too() {
    let server = MemoryServer::start();
    let zk = server.client().await.unwrap();
    let (guard, granted) = (lock(&zk).await, tokio::time::Instant::now());
    let (mut changes, mut events) = (guard.changes(), zk.events().await.unwrap());
    assert_eq!(next(&mut changes).await, HoldState::Held);

    server.cut(&zk);
    reach(&mut events, SessionState::Disconnected).await;
    assert_eq!(reach(&mut events, SessionState::Connected).await.times_connected, 2);
    assert_eq!(granted.elapsed(), Duration::ZERO);
    assert_eq!([next(&mut changes).await, next(&mut changes).await], [HoldState::InDoubt, HoldState::Held]);
}

#[tokio::test]
async fn an_outage_is_a_doubt_while_the_clients_tasks_stand_still() {
    let rig = Rig::new().await;
    let guard = lock(&rig.zk).await;
    let blocked = block_tasks(&rig.zk).await;

    rig.outage(async |other| other.delete(guard.path()).await.unwrap()).await;
    until(async || rig.zk.status().times_connected == 2).await;
    assert_eq!(guard.state(), HoldState::InDoubt);
    drop(blocked);
    assert_eq!(soon(guard.lost()).await, Loss::NodeDeleted);
}

#[tokio::test(start_paused = true)]
async fn work_that_is_not_polled_during_a_doubt_is_interrupted_after_it() {
    let server = MemoryServer::start();
    let zk = server.client().await.unwrap();
    let guard = lock(&zk).await;
    let (mut changes, interrupted) = (guard.changes(), guard.interrupted());
    let mut run = Box::pin(guard.run(std::future::pending::<()>()));
    assert_eq!((next(&mut changes).await, (&mut run).now_or_never()), (HoldState::Held, None));

    server.cut(&zk);
    assert_eq!([next(&mut changes).await, next(&mut changes).await], [HoldState::InDoubt, HoldState::Held]);
    assert_eq!((soon(interrupted).await, soon(run).await), (HoldState::InDoubt, Err(HoldState::InDoubt)));
}

#[tokio::test]
async fn a_node_that_was_replaced_in_an_outage_is_lost() {
    let rig = Rig::new().await;
    let guard = lock(&rig.zk).await;
    rig.unplug();
    let swap = Multi::new().and(Delete::new(guard.path())).and(Create::new(guard.path(), ""));
    rig.other.send(swap).await.unwrap();
    rig.proxy.accept().unwrap();
    assert_eq!(soon(guard.lost()).await, Loss::NodeDeleted);
}

#[tokio::test]
async fn the_check_names_the_same_node_under_any_root() {
    let zk = sandbox().await;
    for path in ["/app", "/other"] {
        zk.create(path, "").await.unwrap();
    }
    let guard = lock(&zk.chroot("/app").unwrap()).await;
    let (hold, other) = (guard.hold(), neighbour(&zk).await.chroot("/other").unwrap());
    // A node that the holder's own path would name under the other root.
    other.create("/lock", "").await.unwrap();
    other.create(hold.path(), "").await.unwrap();
    let fenced = async |zk: &Client| zk.send(Multi::new().and(hold.check())).await.is_ok();
    assert_eq!((fenced(&zk).await, fenced(&other).await), (true, true));
    guard.release().await.unwrap();
    assert_eq!((fenced(&zk).await, fenced(&other).await), (false, false));
}

#[tokio::test]
async fn all_holds_of_a_session_share_one_heartbeat_that_keeps_them_sure() {
    let rig = Rig::with(|config| config.session_timeout = Duration::from_secs(6)).await;
    let locks = (0..20).map(|number| Mutex::new(&rig.zk, format!("/{number}"))).collect::<Vec<_>>();
    let guards = try_join_all(locks.iter().map(|mutex| mutex.lock(PATIENCE))).await.unwrap();
    let (recording, started) = (rig.proxy.record(), Instant::now());
    let is_heartbeat = |frame: &&Frame| frame.opcode.is_some() && is_quorum_sync(frame);
    let heartbeats = || recording.frames().iter().filter(is_heartbeat).count();
    until(async || heartbeats() >= 3 && guards.iter().all(|guard| guard.is_held())).await;
    assert!(heartbeats() as u128 <= 2 + started.elapsed().as_millis() / 1500);
}

#[tokio::test]
async fn a_guard_dropped_in_an_outage_is_released_after_it() {
    let rig = Rig::new().await;
    let guard = lock(&rig.zk).await;
    let hold = guard.hold();
    rig.unplug();
    drop(guard);
    assert_eq!(hold.state(), HoldState::Lost(Loss::Released));
    assert_eq!(line(&rig.other, "/lock").await.len(), 1);
    rig.proxy.accept().unwrap();
    until_children(&rig.other, "/lock", 0).await;
    assert_eq!(rig.zk.status().generation, 0);
}

#[tokio::test]
async fn closing_the_client_ends_the_hold() {
    let zk = sandbox().await;
    let guard = lock(&zk).await;
    until_watches(&zk, 1).await;
    let changes = guard.changes();
    zk.close().await.unwrap();
    let last = soon(changes.collect::<Vec<_>>()).await.pop();
    assert!(matches!(last, Some(HoldState::Lost(Loss::SessionEnded | Loss::NodeDeleted))), "{last:?}");
    assert!(matches!(guard.release().await, Err(error) if error.kind() == ErrorKind::HoldLost));
}

#[tokio::test]
async fn a_node_that_cannot_be_watched_is_not_relied_on() {
    let zk = sandbox().await;
    zk.create("/lock", "").await.unwrap();
    let guard = lock(&zk.with_default_acl([Acl::world(Perms::WRITE)])).await;
    assert_eq!(soon(guard.lost()).await, Loss::Unwatchable);
    drop(guard);
    until_children(&zk, "/lock", 0).await;
}

#[tokio::test]
async fn no_recipe_keeps_a_dropped_client_alive() {
    let other = sandbox().await;
    let zk = neighbour(&other).await;
    zk.send(Create::new("/sign-of-life", "").ephemeral()).await.unwrap();
    let (guard, waiter) = (lock(&zk).await, crate::mutex::contend(&zk, "/lock"));
    let node = PersistentNode::builder(&zk, "/node", "").start(PATIENCE).await.unwrap();
    let election = Election::latch(&zk, "/election");
    let streams = (election.leaders(), SharedCount::new(&zk, "/count").changes());
    let candidates = [election.join("a"), election.join("b")];
    until_children(&other, "/election", 2).await;
    waiter.abort();
    drop((zk, guard, waiter, node, election, streams, candidates));
    until(async || other.exists("/sign-of-life").await.unwrap().is_none()).await;
}

#[tokio::test]
async fn it_needs_no_runtime() {
    fn block_on<T>(future: impl Future<Output = T>) -> T {
        let mut future = std::pin::pin!(future);
        loop {
            match future.as_mut().now_or_never() {
                Some(output) => return output,
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }
    let mutex = Mutex::new(&sandbox().await, "/lock");
    let plain = std::thread::spawn(move || {
        let guard = block_on(mutex.lock(PATIENCE)).unwrap();
        assert!(
            matches!(block_on(mutex.lock(Duration::from_millis(5))), Err(error) if error.kind() == ErrorKind::TimedOut)
        );
        drop(guard);
        block_on(block_on(mutex.lock(PATIENCE)).unwrap().release())
    });
    plain.join().unwrap().unwrap();
}

struct Forwarder(mpsc::UnboundedSender<HoldState>);

impl Actor for Forwarder {
    type Context = Context<Self>;
}

impl Handler<HoldState> for Forwarder {
    type Result = ();

    fn handle(&mut self, state: HoldState, _: &mut Context<Self>) {
        self.0.send(state).unwrap();
    }
}

#[test]
fn changes_reach_an_actor() {
    actix::System::new().block_on(async {
        let guard = lock(&sandbox().await).await;
        let (sender, mut handled) = mpsc::unbounded_channel();
        guard.changes().deliver_to(Forwarder(sender).start().recipient()).detach();
        assert_eq!(soon(handled.recv()).await, Some(HoldState::Held));
        drop(guard);
        assert_eq!(soon(handled.recv()).await, Some(HoldState::Lost(Loss::Released)));
    });
}
