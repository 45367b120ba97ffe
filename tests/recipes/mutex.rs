use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering},
    },
    time::Duration,
};

use actix_zookeeper::{
    Acl, ErrorKind, Perms,
    messages::Create,
    path,
    recipes::{Guard, Mutex},
};
use actix_zookeeper_testkit::{Frame, Server, Verdict, opcode};
use futures_util::future::join_all;
use tokio::task::JoinHandle;

use crate::{
    common::{PATIENCE, expire, neighbour, rig::Rig, sandbox, soon, until},
    support::{line, until_children, until_watches},
};

pub fn contend(zk: &actix_zookeeper::Client, path: &str) -> JoinHandle<actix_zookeeper::Result<Guard>> {
    let mutex = Mutex::new(zk, path);
    tokio::spawn(async move { mutex.lock(PATIENCE).await })
}

#[tokio::test]
async fn the_node_has_curators_name_and_the_token_is_its_czxid() {
    let zk = sandbox().await;
    let guard = Mutex::new(&zk, "/deep/lock").data("me").lock(Duration::MAX).await.unwrap();
    let name = path::name(guard.path());
    assert_eq!((&name[..3], &name[39..]), ("_c_", "-lock-0000000000"));
    let (data, stat) = zk.get(guard.path()).await.unwrap();
    assert_eq!((&data[..], stat.czxid, stat.is_ephemeral()), (&b"me"[..], guard.token(), true));
    guard.release().await.unwrap();
    assert!(line(&zk, "/deep/lock").await.is_empty());
}

#[tokio::test]
async fn holders_never_overlap_and_tokens_rise() {
    let zk = sandbox().await;
    let state = Arc::new((AtomicBool::new(false), AtomicI64::new(0)));
    let contender = async |number: usize| {
        let mutex = Mutex::new(&neighbour(&zk).await, "/lock");
        for _ in 0..20 {
            let guard = mutex.lock(PATIENCE).await.unwrap();
            assert!(!state.0.swap(true, Ordering::SeqCst));
            assert!(state.1.swap(guard.token(), Ordering::SeqCst) < guard.token());
            zk.exists("/").await.unwrap();
            state.0.store(false, Ordering::SeqCst);
            if number.is_multiple_of(2) {
                guard.release().await.unwrap();
            }
        }
    };
    join_all((0..5).map(contender)).await;
    until_children(&zk, "/lock", 0).await;
}

#[tokio::test]
async fn waiters_wake_one_at_a_time_and_in_order() {
    let rig = Rig::new().await;
    let mut guard = contend(&rig.other, "/lock").await.unwrap().unwrap();
    let mut waiters = Vec::new();
    for _ in 0..5 {
        let zk = rig.twin().await;
        waiters.push((contend(&zk, "/lock"), zk.clone()));
        until_watches(&zk, 1).await;
    }
    let recording = rig.proxy.record();
    for woken in 1..=5 {
        guard.release().await.unwrap();
        guard = waiters.remove(0).0.await.unwrap().unwrap();
        for (waiter, zk) in &waiters {
            zk.sync("/").await.unwrap();
            assert_eq!((zk.counters().await.unwrap().events, waiter.is_finished()), (0, false));
        }
        let listings = recording.opcodes().into_iter().filter(|code| *code == opcode::GET_CHILDREN).count();
        assert!(listings <= woken, "{listings} listings for {woken} hand-overs");
    }
}

#[tokio::test]
async fn a_waiter_that_leaves_does_not_let_the_next_one_in() {
    let zk = sandbox().await;
    let guard = contend(&zk, "/lock").await.unwrap().unwrap();
    let leaver = contend(&zk, "/lock");
    until_children(&zk, "/lock", 2).await;
    let patient = neighbour(&zk).await;
    let waiter = contend(&patient, "/lock");
    until_watches(&patient, 1).await;
    leaver.abort();
    until(async || patient.counters().await.is_ok_and(|now| now.events == 1 && now.watches == 1)).await;
    assert!(!waiter.is_finished());
    drop(guard);
    assert!(waiter.await.unwrap().unwrap().is_held());
}

#[tokio::test]
async fn a_timeout_and_a_failed_try_leave_nothing() {
    let zk = sandbox().await;
    let mutex = Mutex::new(&zk, "/lock");
    let guard = mutex.try_lock().await.unwrap().unwrap();
    assert!(mutex.try_lock().await.unwrap().is_none());
    assert_eq!(line(&zk, "/lock").await.len(), 1);
    let error = mutex.lock(Duration::from_millis(50)).await.unwrap_err();
    assert_eq!(error.to_string(), r#"lock "/lock": gave up waiting"#);
    until_children(&zk, "/lock", 1).await;
    drop(guard);
    until_watches(&zk, 0).await;
}

#[tokio::test]
async fn a_timeout_in_an_outage_names_it() {
    let rig = Rig::new().await;
    rig.unplug();
    until(async || !rig.zk.status().state.is_connected()).await;
    let error = Mutex::new(&rig.zk, "/lock").lock(Duration::from_millis(20)).await.unwrap_err();
    assert!(error.to_string().contains(&rig.proxy.connect_string()), "{error}");
}

#[tokio::test]
async fn a_waiter_queues_again_after_expiry_and_after_its_node_is_deleted() {
    let zk = sandbox().await;
    let guard = contend(&zk, "/lock").await.unwrap().unwrap();
    let unlucky = neighbour(&zk).await;
    let (waiter, pinned) = (contend(&unlucky, "/lock"), contend(&unlucky.session(), "/lock"));
    until_watches(&unlucky, 2).await;
    let before = line(&zk, "/lock").await;

    expire(&unlucky, Server::shared()).await;
    assert_eq!(pinned.await.unwrap().unwrap_err().kind(), ErrorKind::SessionExpired);
    until_children(&zk, "/lock", 2).await;
    let second = line(&zk, "/lock").await.remove(1);
    assert!(!before.contains(&second));

    zk.delete(path::join("/lock", &second)).await.unwrap();
    drop(guard);
    let guard = waiter.await.unwrap().unwrap();
    assert_eq!(line(&zk, "/lock").await, [path::name(guard.path())]);
}

#[tokio::test]
async fn other_children_do_not_block_it() {
    let zk = sandbox().await;
    for path in ["/lock", "/lock/!x", "/lock/0000000000"] {
        zk.create(path, "").await.unwrap();
    }
    assert!(Mutex::new(&zk, "/lock").try_lock().await.unwrap().is_some());
}

#[tokio::test]
async fn a_used_up_sequence_is_refused_and_the_node_deleted() {
    for suffix in ["2147483647", "-000000001"] {
        let rig = Rig::new().await;
        rig.zk.create("/lock", "").await.unwrap();
        let recording = rig.proxy.record();
        rig.proxy.intercept(move |frame| {
            let mut bytes = frame.bytes.clone();
            let at = bytes.windows(10).position(|window| window == b"0000000000");
            let Some(at) = at.filter(|_| frame.reply_to == Some(opcode::CREATE2)) else {
                return Verdict::Pass;
            };
            bytes[at..at + 10].copy_from_slice(suffix.as_bytes());
            Verdict::Replace(bytes)
        });
        let error = Mutex::new(&rig.zk, "/lock").lock(PATIENCE).await.unwrap_err();
        assert_eq!((error.kind(), error.path()), (ErrorKind::SequenceExhausted, Some("/lock")));
        let deletes = |frame: &Frame| frame.opcode == Some(opcode::DELETE) && frame.contains(suffix);
        until(async || recording.frames().iter().any(deletes)).await;
    }
}

#[tokio::test]
async fn what_cannot_work_fails_at_once_and_says_why() {
    let zk = sandbox().await;
    let fail = async |mutex: Mutex| soon(mutex.lock(Duration::MAX)).await.unwrap_err();
    for path in ["", "lock", "/lock/"] {
        assert!(matches!(fail(Mutex::new(&zk, path)).await.kind(), ErrorKind::InvalidPath(_)), "{path}");
    }
    assert!(fail(Mutex::new(&zk, "/lock").marker("a/b")).await.to_string().contains("marker"));

    zk.send(Create::new("/closed", "").acl([Acl::world(Perms::READ)])).await.unwrap();
    assert_eq!(fail(Mutex::new(&zk, "/closed/a/b")).await.kind(), ErrorKind::NoAuth);
    let rootless = zk.chroot("/missing").unwrap();
    assert_eq!(fail(Mutex::new(&rootless, "/lock")).await.kind(), ErrorKind::NoNode);
    zk.close().await.unwrap();
    assert_eq!(fail(Mutex::new(&zk, "/lock")).await.kind(), ErrorKind::Closed);
}

/// Leaves a mutex holding the lock that it won with a waiter behind it.
async fn won_before_a_waiter(rig: &Rig) -> (Mutex, Guard, JoinHandle<actix_zookeeper::Result<Guard>>) {
    let (mutex, first) = (Mutex::new(&rig.zk, "/lock"), contend(&rig.other, "/lock").await.unwrap().unwrap());
    let (guard, waiter) = tokio::join!(mutex.lock(PATIENCE), async {
        until_children(&rig.other, "/lock", 2).await;
        let waiter = contend(&rig.other, "/lock");
        until_children(&rig.other, "/lock", 3).await;
        drop(first);
        Some(waiter)
    });
    (mutex, guard.unwrap(), waiter.unwrap())
}

#[tokio::test]
async fn on_a_busy_lock_a_turn_takes_a_single_listing() {
    let rig = Rig::new().await;
    let (mutex, guard, waiter) = won_before_a_waiter(&rig).await;
    guard.release().await.unwrap();
    let holder = waiter.await.unwrap().unwrap();
    until_watches(&rig.zk, 0).await;
    let recording = rig.proxy.record();
    let listings = || recording.opcodes().into_iter().filter(|code| *code == opcode::GET_CHILDREN).count();
    let (guard, ()) = tokio::join!(mutex.lock(PATIENCE), async {
        until_watches(&rig.zk, 1).await;
        assert_eq!(listings(), 0);
        drop(holder);
    });
    assert_eq!((guard.unwrap().is_held(), listings()), (true, 1));
}

#[tokio::test]
async fn a_wrong_guess_at_the_predecessor_lets_nobody_in() {
    for guessed_has_gone in [false, true] {
        let rig = Rig::new().await;
        let (mutex, guard, guessed) = won_before_a_waiter(&rig).await;
        let between = contend(&rig.other, "/lock");
        until_children(&rig.other, "/lock", 3).await;
        guard.release().await.unwrap();
        let guessed = Some(guessed.await.unwrap().unwrap()).filter(|_| !guessed_has_gone);
        until_children(&rig.other, "/lock", 2 - usize::from(guessed_has_gone)).await;

        let recording = rig.proxy.record();
        let again = tokio::spawn(async move { mutex.lock(PATIENCE).await.unwrap() });
        let predecessor =
            line(&rig.other, "/lock").await.into_iter().find(|name| name.ends_with("03")).unwrap();
        let watches = |frame: &Frame| frame.opcode == Some(opcode::GET_DATA) && frame.contains(&predecessor);
        until(async || recording.frames().iter().any(watches)).await;
        drop(guessed);
        let between = between.await.unwrap().unwrap();
        assert!(!again.is_finished());
        drop(between);
        assert!(again.await.unwrap().is_held());
    }
}
