use std::time::Duration;

use actix_zookeeper::{
    Client, ErrorKind,
    messages::{Create, Delete, Multi},
    recipes::{Barrier, DoubleBarrier, Entered},
};
use actix_zookeeper_testkit::{Server, Verdict, opcode};
use futures_util::future::join_all;
use tokio::task::JoinHandle;

use crate::{
    common::{PATIENCE, expire, neighbour, rig::Rig, sandbox, until},
    support::{line, until_children, until_watches},
};

const BRIEFLY: Duration = Duration::from_millis(50);

fn wait(zk: &Client) -> JoinHandle<()> {
    let barrier = Barrier::new(zk, "/gate");
    tokio::spawn(async move { barrier.wait(PATIENCE).await.unwrap() })
}

pub fn enter(zk: &Client, members: usize) -> JoinHandle<Entered> {
    let barrier = DoubleBarrier::new(zk, "/round", members);
    tokio::spawn(async move { barrier.enter(PATIENCE).await.unwrap() })
}

#[tokio::test]
async fn only_a_removal_opens_a_barrier() {
    let zk = sandbox().await;
    let (barrier, waiting) = (Barrier::new(&zk, "/gate"), neighbour(&zk).await);
    barrier.remove().await.unwrap();
    barrier.wait(PATIENCE).await.unwrap();
    barrier.set().await.unwrap();
    barrier.set().await.unwrap();
    assert!(matches!(barrier.wait(BRIEFLY).await, Err(error) if error.kind() == ErrorKind::TimedOut));

    let waiter = wait(&waiting);
    until_watches(&waiting, 1).await;
    zk.set("/gate", "a change").await.unwrap();
    until(async || waiting.counters().await.is_ok_and(|now| now.events == 1 && now.watches == 1)).await;
    expire(&waiting, Server::shared()).await;
    until(async || waiting.counters().await.is_ok_and(|now| now.expirations == 1 && now.watches == 1)).await;
    assert!(!waiter.is_finished());
    barrier.remove().await.unwrap();
    waiter.await.unwrap();
}

#[tokio::test]
async fn a_barrier_that_was_down_for_an_instant_lets_waiters_through() {
    for in_an_outage in [false, true] {
        let rig = Rig::new().await;
        rig.other.create("/gate", "").await.unwrap();
        let waiter = wait(&rig.zk);
        until_watches(&rig.zk, 1).await;
        if in_an_outage {
            rig.unplug();
        }
        rig.other.send(Multi::new().and(Delete::new("/gate")).and(Create::new("/gate", ""))).await.unwrap();
        rig.proxy.accept().unwrap();
        waiter.await.unwrap();
    }
}

#[tokio::test]
async fn a_removal_whose_reply_is_lost_spares_the_next_barrier() {
    let rig = Rig::new().await;
    let barrier = Barrier::new(&rig.zk, "/gate");
    barrier.set().await.unwrap();
    let reply = rig.proxy.once(|frame| frame.reply_to == Some(opcode::DELETE), Verdict::Hold);
    let (removed, ()) = tokio::join!(barrier.remove(), async {
        until(async || reply.has_sprung()).await;
        rig.other.create("/gate", "").await.unwrap();
        rig.proxy.cut();
    });
    removed.unwrap();
    assert!(rig.other.exists("/gate").await.unwrap().is_some());
}

#[tokio::test]
async fn members_enter_together_and_leave_together() {
    let zk = sandbox().await;
    let mut entering = vec![enter(&zk, 3), enter(&zk, 3)];
    until_watches(&zk, 4).await;
    assert!(entering.iter().all(|member| !member.is_finished()));
    entering.push(enter(&zk, 3));
    let mut inside: Vec<_> = join_all(entering).await.into_iter().map(Result::unwrap).collect();

    let last = inside.pop().unwrap();
    let leaving: Vec<_> = inside.into_iter().map(|member| tokio::spawn(member.leave(PATIENCE))).collect();
    until_watches(&zk, 2).await;
    assert!(leaving.iter().all(|member| !member.is_finished()));
    last.leave(PATIENCE).await.unwrap();
    for left in join_all(leaving).await {
        left.unwrap().unwrap();
    }
    assert!(line(&zk, "/round").await.is_empty());
}

#[tokio::test]
async fn one_who_gave_up_does_not_count() {
    let zk = sandbox().await;
    for _ in 0..2 {
        let entered = DoubleBarrier::new(&zk, "/round", 2).enter(BRIEFLY).await;
        assert!(matches!(entered, Err(error) if error.kind() == ErrorKind::TimedOut));
        until_children(&zk, "/round", 0).await;
    }
}

#[tokio::test]
async fn the_last_member_to_be_dropped_takes_the_signal_along() {
    let zk = sandbox().await;
    let (first, second) = (enter(&zk, 2), enter(&zk, 2));
    let (first, second) = (first.await.unwrap(), second.await.unwrap());
    assert!(matches!(first.leave(BRIEFLY).await, Err(error) if error.kind() == ErrorKind::TimedOut));
    until_children(&zk, "/round", 2).await;
    assert!(zk.exists("/round/ready").await.unwrap().is_some());
    drop(second);
    until_children(&zk, "/round", 0).await;
}

#[tokio::test]
async fn the_signal_of_a_crashed_round_lets_nobody_in() {
    let zk = sandbox().await;
    zk.create("/round", "").await.unwrap();
    zk.create("/round/ready", "").await.unwrap();
    let first = enter(&zk, 2);
    until_watches(&zk, 2).await;
    assert!(!first.is_finished());
    let (second, first) = (enter(&zk, 2).await.unwrap(), first.await.unwrap());

    // The round is under way, so a latecomer gets in although it would not make up the number.
    drop(second);
    let late = enter(&zk, 3).await.unwrap();
    let (left, also_left) = tokio::join!(first.leave(PATIENCE), late.leave(PATIENCE));
    assert_eq!((left, also_left), (Ok(()), Ok(())));
}

#[tokio::test]
async fn expiry_neither_loses_a_waiter_nor_blocks_the_way_out() {
    let zk = sandbox().await;
    let unlucky = neighbour(&zk).await;
    let first = enter(&unlucky, 2);
    until_watches(&unlucky, 2).await;
    expire(&unlucky, Server::shared()).await;
    let (second, first) = (enter(&zk, 2).await.unwrap(), first.await.unwrap());

    let leaving = tokio::spawn(second.leave(PATIENCE));
    expire(&unlucky, Server::shared()).await;
    leaving.await.unwrap().unwrap();
    first.leave(PATIENCE).await.unwrap();
}
