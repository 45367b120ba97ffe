//! The turns of work that runs under an election or on partitions. No peer has either.

use std::future::pending;

use actix_zookeeper::Client;
use actix_zookeeper::recipes::{Election, Partitions};
use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::Contest;
use crate::worker::SESSION_TIMEOUT as PATIENCE;

const PARTITIONS: usize = 1000;

/// In each turn the leader closes its runner and starts another, and the work of the next in line begins.
pub async fn hand_over(sessions: &[&Client], contest: &Contest) -> Result<()> {
    let (started, mut starts) = mpsc::unbounded_channel();
    let stand = |number: usize| {
        let started = started.clone();
        Election::latch(sessions[number], &contest.path).run("candidate", async move |_| {
            let _ = started.send(number);
            pending().await
        })
    };
    let mut runners: Vec<_> = (0..sessions.len()).map(|number| Some(stand(number))).collect();
    let mut leader = starts.recv().await.context("nobody leads")?;
    for _ in contest.turns() {
        runners[leader].take().context("two lead at once")?.close().await?;
        runners[leader] = Some(stand(leader));
        leader = timeout(PATIENCE, starts.recv()).await?.context("nobody leads")?;
        contest.take_turn(leader)?;
    }
    Ok(())
}

/// One turn: all sessions join on a new path, until each works on its even share.
pub async fn settle(sessions: &[&Client], contest: &Contest) -> Result<()> {
    let (shares, mut turns) = (watch::Sender::new(vec![0; sessions.len()]), contest.turns());
    let partitions = |zk: &Client| Partitions::new(zk, &contest.path, PARTITIONS as u32);
    turns.next();
    let join = |(member, zk): (usize, &&Client)| {
        let shares = shares.clone();
        partitions(zk).run(member.to_string(), async move |_, _| {
            shares.send_modify(|shares| shares[member] += 1);
            let _working = Working { shares, member };
            pending().await
        })
    };
    let runners: Vec<_> = sessions.iter().enumerate().map(join).collect();
    let is_even = |shares: &Vec<usize>| shares.iter().all(|share| share * shares.len() == PARTITIONS);
    timeout(PATIENCE, shares.subscribe().wait_for(is_even)).await??;
    turns.next();
    ensure!(partitions(sessions[0]).owners().await?.iter().all(Option::is_some), "a partition has no owner");
    try_join_all(runners.into_iter().map(|runner| runner.close())).await?;
    Ok(())
}

struct Working {
    shares: watch::Sender<Vec<usize>>,
    member: usize,
}

impl Drop for Working {
    fn drop(&mut self) {
        self.shares.send_modify(|shares| shares[self.member] -= 1);
    }
}
