//! The lock rows: several sessions of one process take the same lock over and over.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::rows::SMALL;
use crate::trials::{Sample, Trial};
use crate::worker::{Client, Runtime, Target};

/// Hand-overs a second among this many sessions.
pub fn hand_overs(trial: &mut Trial, sessions: usize) -> Result<Sample> {
    let endpoint = trial.stage.plain(SMALL)?;
    trial.process.run(&format!("sessions\t{}\t{sessions}", endpoint.servers))?;
    trial.timed(&endpoint, "lock\t/lock")
}

/// What the sessions share, to check and count their turns.
pub struct Contest {
    pub path: String,
    end: Instant,
    held: AtomicBool,
    last_holder: AtomicUsize,
    hand_overs: AtomicU64,
}

impl Contest {
    pub fn goes_on(&self) -> bool {
        Instant::now() < self.end
    }

    /// The work that `session` does under the lock.
    pub fn take_turn(&self, session: usize) -> Result<()> {
        ensure!(!self.held.swap(true, SeqCst), "two sessions held the lock at once");
        self.hand_overs.fetch_add(u64::from(self.last_holder.swap(session, SeqCst) != session), SeqCst);
        self.held.store(false, SeqCst);
        Ok(())
    }
}

pub async fn open<C: Client>(servers: &str, count: usize) -> Result<Vec<C>> {
    let target = Target { servers, options: &[] };
    futures_util::future::try_join_all((0..count).map(|_| C::connect(&target))).await
}

pub async fn contend<C: Client>(sessions: &[C], runtime: Runtime, path: &str, time: Duration) -> Result<u64> {
    let contest = Arc::new(Contest {
        path: path.to_owned(),
        end: Instant::now() + time,
        held: AtomicBool::new(false),
        last_holder: AtomicUsize::new(0),
        hand_overs: AtomicU64::new(0),
    });
    let tasks = sessions.iter().cloned().enumerate().map(|(number, session)| {
        let contest = contest.clone();
        runtime.spawn(async move { session.contend(&contest, number).await })
    });
    for task in tasks.collect::<Vec<_>>() {
        task.await??;
    }
    Ok(contest.hand_overs.load(SeqCst))
}
