//! A hold never outlasts what the ensemble's leader has confirmed.

use std::{
    future::poll_fn,
    pin::pin,
    sync::mpsc,
    task::Poll,
    thread,
    time::{Duration, Instant},
};

use actix_zookeeper::{
    Acl, Client, ErrorKind, Perms, Result,
    config::ArbiterChoice,
    messages::{Check, Multi, SetAcl},
    recipes::{AtomicLong, Barrier, Election, Guard, HoldState, Leadership, Loss, Mutex},
};
use actix_zookeeper_testkit::{Direction, Ensemble, Proxy, Server};
use futures_util::{FutureExt, Stream, StreamExt, future::join_all};

use crate::{
    common::{PATIENCE, config, connect, rig::Rig, soon, until},
    election::elected,
    mutex::contend,
    support::{is_quorum_sync, until_children, until_item, until_watches},
};

async fn lock(zk: &Client, path: &str) -> Guard {
    Mutex::new(zk, path).lock(PATIENCE).await.unwrap()
}

/// Starting an ensemble is dear, so one test goes through its whole story.
#[tokio::test]
async fn a_member_that_is_not_heard_misleads_nobody() {
    // The members go on serving for longer than the test takes.
    let ensemble = Ensemble::builder(3)
        .partitionable()
        .each(|server| server.config("tickTime=2000").config("syncLimit=60"))
        .start()
        .unwrap();
    let (leader, followers) = (ensemble.leader().unwrap(), ensemble.followers().unwrap());
    holds_on_a_follower(leader, followers[0], || ensemble.block(followers[0], leader)).await;
    reads_on_the_leader(leader, || ensemble.block(followers[1], leader)).await;
}

/// The follower still hears the leader, so it answers pings and reads, and tells of every change.
async fn holds_on_a_follower(leader: &Server, follower: &Server, silence_follower: impl FnOnce()) {
    let mut short = config(&follower.connect_string());
    short.session_timeout = Duration::from_secs(6);
    let healthy = connect(&leader.connect_string()).await;
    let first = lock(&healthy, "/awaited").await;
    let waiter = contend(&Client::connect(short.clone()).await.unwrap(), "/awaited");
    until_children(&healthy, "/awaited", 2).await;
    let after_waiter = contend(&healthy, "/awaited");
    let holder = lock(&Client::connect(short).await.unwrap(), "/held").await;
    let after_holder = contend(&healthy, "/held");
    until_children(&healthy, "/awaited", 3).await;

    silence_follower();
    soon(holder.interrupted()).await;
    let deadline = holder.deadline();
    // The waiter's turn comes when its session is about to expire.
    first.release().await.unwrap();

    let _successor = soon(after_holder).await.unwrap().unwrap();
    assert!(!holder.is_held() && deadline.is_none_or(|deadline| deadline <= Instant::now()));
    let _successor = soon(after_waiter).await.unwrap().unwrap();
    assert!(!waiter.is_finished(), "a follower's word alone was taken for a grant");
}

/// A leader that hears from nobody may have a successor, so none of its data is known to be the latest.
async fn reads_on_the_leader(leader: &Server, take_quorum_away: impl FnOnce()) {
    const BRIEFLY: Duration = Duration::from_millis(300);
    let servers = leader.connect_string();
    let clients = join_all((0..7).map(|_| connect(&servers))).await;
    AtomicLong::new(&clients[0], "/count").set(1).await.unwrap();
    Barrier::new(&clients[0], "/up").set().await.unwrap();
    // A session each, since one call that waits would hold up the rest.
    let zk = |index: usize| clients[index].with_timeout(BRIEFLY);
    take_quorum_away();
    let reads: [(_, Result<()>); 7] = [
        ("wait", Barrier::new(&zk(0), "/down").wait(BRIEFLY).await),
        ("remove", Barrier::new(&zk(1), "/down").remove().await),
        ("set", Barrier::new(&zk(2), "/up").set().await),
        ("get", AtomicLong::new(&zk(3), "/count").get().await.map(drop)),
        ("compare", AtomicLong::new(&zk(4), "/count").compare_and_set(2, 3).await.map(drop)),
        ("leader", Election::latch(&zk(5), "/election").leader().await.map(drop)),
        ("participants", Election::latch(&zk(6), "/election").participants().await.map(drop)),
    ];
    for (name, read) in reads {
        assert_eq!(read.map_err(|error| error.kind()), Err(ErrorKind::TimedOut), "{name}");
    }
}

/// Runs `future` on a thread that has neither timers nor I/O, and returns a call that blocks until it is done.
fn elsewhere<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> impl FnOnce() -> T {
    let (done, output) = mpsc::channel();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    thread::spawn(move || drop(done.send(runtime.block_on(future))));
    move || output.recv_timeout(PATIENCE).expect("it hangs")
}

#[test]
fn a_client_that_stands_still_is_in_doubt_in_time_however_it_is_asked() {
    const SESSION: Duration = Duration::from_secs(4);
    actix::System::new().block_on(async {
        let rig =
            Rig::with(|config| (config.session_timeout, config.arbiter) = (SESSION, ArbiterChoice::Caller))
                .await;
        let (a, b, c) = tokio::join!(lock(&rig.zk, "/a"), lock(&rig.zk, "/b"), lock(&rig.zk, "/c"));
        let candidate = Election::latch(&rig.zk, "/election").join("me");
        elected(&candidate).await;

        // This thread runs the client, and from here on it handles no ping, timer or event.
        // An expiring server may still tell of the deleted nodes, which would be another cause of the loss.
        rig.proxy.stall(Direction::ToClient);
        let (mut states, mut leadership) = (b.changes(), candidate.changes());
        let told = [
            elsewhere(a.interrupted().map(drop).boxed()),
            elsewhere(async move { next_such(&mut states, |state| *state != HoldState::Held).await }.boxed()),
            elsewhere(
                async move { next_such(&mut leadership, |now| *now == Leadership::Follower).await }.boxed(),
            ),
        ];
        let mutex = Mutex::new(&rig.other, "/c");
        let successor = elsewhere(async move { mutex.lock(PATIENCE).await.unwrap() });

        let doubt_at = c.deadline().unwrap() - SESSION / 4;
        let mut polls = 0;
        {
            let mut work = pin!(c.run(poll_fn(|_| {
                polls += 1;
                Poll::<()>::Pending
            })));
            if work.as_mut().now_or_never().is_none() {
                thread::sleep(doubt_at.saturating_duration_since(Instant::now()));
                assert_eq!(work.now_or_never(), Some(Err(HoldState::InDoubt)));
            }
        }
        assert!(polls <= 1, "the work went on in doubt");
        told.into_iter().for_each(|wait| wait());
        assert!(successor().token() > c.token());
        assert!(Instant::now() >= doubt_at + SESSION / 4);
        rig.proxy.cut();
        rig.proxy.resume_both();
        assert_eq!(soon(c.lost()).await, Loss::SessionEnded);
        assert_eq!(c.deadline(), None);
    });
}

/// [`until_item`] without its timeout, which needs a runtime with timers.
async fn next_such<T>(stream: &mut (impl Stream<Item = T> + Unpin), wanted: impl Fn(&T) -> bool) {
    while !wanted(&stream.next().await.unwrap()) {}
}

#[tokio::test]
async fn the_heartbeat_passes_a_long_queue_of_writes_and_is_never_refused() {
    const SESSION: Duration = Duration::from_secs(5);
    let server = Server::builder().config("audit.enable=true").start().unwrap();
    let proxy = Proxy::start(server.address()).unwrap();
    let mut config = config(&proxy.connect_string());
    (config.session_timeout, config.limits.calls_in_flight) = (SESSION, 1);
    let zk = Client::connect(config).await.unwrap();
    zk.create("/busy", "").await.unwrap();
    let guard = lock(&zk, "/lock").await;
    until_watches(&zk, 1).await;
    zk.send(SetAcl::new("/", [Acl::world(Perms::all() - Perms::READ)])).await.unwrap();
    let failures = || server.log().matches("result=failure").count();
    let before = failures();

    // The writes go one at a time, and each takes 100 ms.
    proxy.delay(Duration::from_millis(50));
    let (started, mut was_held_late) = (Instant::now(), false);
    for write in (0..65).map(|_| zk.set("/busy", "")).collect::<Vec<_>>() {
        was_held_late |= started.elapsed() > SESSION && guard.is_held();
        write.await.unwrap();
    }
    assert!(was_held_late);

    // Now only heartbeats move the deadline.
    let beats = proxy.record();
    until(async || beats.frames().iter().any(|frame| frame.reply_to.is_some() && is_quorum_sync(frame)))
        .await;
    assert_eq!(failures(), before, "{}", server.log());
    zk.send(Multi::new().and(Check::new("/"))).await.unwrap_err();
    until(async || failures() > before).await;
}

#[tokio::test]
async fn a_waiter_and_a_released_hold_cost_no_writes() {
    let rig = Rig::with(|config| config.session_timeout = Duration::from_secs(4)).await;
    let _holder = lock(&rig.other, "/awaited").await;
    let guard = lock(&rig.zk, "/released").await;
    until_watches(&rig.zk, 1).await;
    let hold = guard.hold();
    guard.release().await.unwrap();
    let _waiter = contend(&rig.zk, "/awaited");
    until_children(&rig.other, "/awaited", 2).await;
    until_watches(&rig.zk, 1).await;

    // A heartbeat would be due within half the session timeout, and pings take a third each.
    let sent = rig.proxy.record();
    until(async || sent.opcodes().len() >= 2).await;
    assert!(!sent.frames().iter().any(is_quorum_sync));
    assert_eq!(hold.deadline(), None);
}

#[tokio::test]
async fn a_hold_is_not_held_while_its_client_closes() {
    let rig = Rig::new().await;
    let guard = lock(&rig.zk, "/lock").await;
    let mut states = guard.changes();
    until_watches(&rig.zk, 1).await;
    rig.proxy.stall(Direction::ToClient);
    let _closing = rig.zk.close();
    let _successor = lock(&rig.other, "/lock").await;
    assert!(!guard.is_held());
    rig.proxy.resume_both();
    until_item(&mut states, |state| matches!(state, HoldState::Lost(_))).await;
}
