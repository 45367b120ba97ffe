//! Calls that are given up on a server that does not answer.

use std::time::Duration;

use actix_zookeeper::{
    Client, ErrorKind, Outcome,
    recipes::{AtomicLong, Barrier, Election, Mutex, ReadWriteLock, Semaphore},
};
use actix_zookeeper_testkit::{Direction, Recording, Verdict, opcode};
use futures_util::future::join_all;

use crate::{
    common::{PATIENCE, rig::Rig, soon, until},
    election::elected,
    mutex::contend,
    support::{until_children, until_watches},
};

const ATTEMPTS: usize = 200;
const BRIEFLY: Duration = Duration::from_millis(200);

fn count(sent: &Recording, wanted: impl Fn(i32) -> bool) -> usize {
    sent.opcodes().into_iter().filter(|code| wanted(*code)).count()
}

fn listings(sent: &Recording) -> usize {
    count(sent, |code| code == opcode::GET_CHILDREN)
}

/// A client sends its first create of this kind alone, to learn whether the server knows it.
async fn warm_rig() -> Rig {
    let rig = Rig::new().await;
    Mutex::new(&rig.zk, "/first").lock(PATIENCE).await.unwrap().release().await.unwrap();
    until_watches(&rig.zk, 0).await;
    rig
}

/// Each attempt has a mutex of its own, as each request of a service would.
async fn give_up(zk: &Client) {
    let attempts = (0..ATTEMPTS).map(|_| async { Mutex::new(zk, "/lock").lock(BRIEFLY).await.unwrap_err() });
    assert!(join_all(attempts).await.iter().all(|error| error.kind() == ErrorKind::TimedOut));
}

#[tokio::test]
async fn attempts_during_a_pause_neither_pile_up_nor_list_for_themselves() {
    for loses_replies in [false, true] {
        let rig = warm_rig().await;
        rig.zk.create("/lock", "").await.unwrap();
        let sent = rig.proxy.record();
        rig.proxy.stall(Direction::ToClient);
        until(async || {
            give_up(&rig.zk).await;
            count(&sent, opcode::is_create) > 0
        })
        .await;
        for _ in 0..2 {
            give_up(&rig.zk).await;
        }
        if loses_replies {
            rig.proxy.cut();
        }
        rig.proxy.resume_both();

        Mutex::new(&rig.zk, "/lock").lock(PATIENCE).await.unwrap().release().await.unwrap();
        until_children(&rig.other, "/lock", 0).await;
        let (creates, listings) = (count(&sent, opcode::is_create), listings(&sent));
        assert!(creates <= ATTEMPTS + 1, "{creates} creates");
        // Clean-ups that must look for their nodes share a listing unless they are far apart.
        assert!(listings <= if loses_replies { ATTEMPTS / 2 } else { 4 }, "{listings} listings");
    }
}

#[tokio::test]
async fn waiters_of_one_client_share_their_listings_and_all_get_their_turn() {
    let rig = warm_rig().await;
    let guard = Mutex::new(&rig.other, "/lock").lock(PATIENCE).await.unwrap();
    let sent = rig.proxy.record();
    rig.proxy.stall(Direction::ToClient);
    let waiters: Vec<_> = (0..50).map(|_| contend(&rig.zk, "/lock")).collect();
    until_children(&rig.other, "/lock", 51).await;
    rig.proxy.resume_both();
    until_watches(&rig.zk, 50).await;
    assert!(listings(&sent) <= 3, "{} listings", listings(&sent));
    drop(guard);
    join_all(waiters.into_iter().map(async |waiter| drop(waiter.await.unwrap().unwrap()))).await;
}

#[tokio::test]
async fn every_call_ends_by_the_handles_timeout_and_names_its_operation() {
    let rig = Rig::with(|config| config.request_timeout = 10 * PATIENCE).await;
    let zk = rig.zk.with_timeout(BRIEFLY);
    let (mutex, election) = (Mutex::new(&zk, "/mutex"), Election::latch(&zk, "/election"));
    let (barrier, counter) = (Barrier::new(&zk, "/barrier"), AtomicLong::new(&zk, "/count"));
    let guard = mutex.lock(PATIENCE).await.unwrap();
    let lease = Semaphore::new(&zk, "/leases", 1).acquire(PATIENCE).await.unwrap();
    let writer = ReadWriteLock::new(&zk, "/shared").write(PATIENCE).await.unwrap();
    let candidate = election.join("me");
    elected(&candidate).await;

    rig.proxy.stall_both();
    let errors = soon(async {
        [
            ("release", guard.release().await.err()),
            ("release", lease.release().await.err()),
            ("downgrade", writer.downgrade().await.err()),
            ("leave election", candidate.leave().await.err()),
            ("try to lock", mutex.try_lock().await.err()),
            ("read election", election.leader().await.err()),
            ("set barrier", barrier.set().await.err()),
            ("remove barrier", barrier.remove().await.err()),
            ("read counter", counter.get().await.err()),
            ("change counter", counter.add(1).await.err()),
        ]
    });
    for (operation, error) in errors.await {
        let error = error.expect(operation);
        assert_eq!((error.operation(), error.kind()), (operation, ErrorKind::TimedOut), "{error}");
    }
}

#[tokio::test]
async fn a_counter_that_times_out_says_whether_it_may_have_written() {
    for (held, outcome) in [(opcode::GET_DATA, Outcome::NotSent), (opcode::SET_DATA, Outcome::Unknown)] {
        let rig = Rig::new().await;
        AtomicLong::new(&rig.zk, "/count").set(1).await.unwrap();
        let trap = rig.proxy.once(move |frame| frame.opcode == Some(held), Verdict::Hold);
        let counter = AtomicLong::new(&rig.zk.with_timeout(BRIEFLY), "/count");
        // On a slow machine an attempt may end before it gets as far as its write, or even before its read is sent.
        let is_far_enough = || held == opcode::SET_DATA || trap.has_sprung();
        until(async || counter.add(1).await.unwrap_err().outcome() == outcome && is_far_enough()).await;
        until(async || trap.has_sprung()).await;
    }
}
