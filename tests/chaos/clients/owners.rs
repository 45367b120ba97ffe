//! Runners that share partitions and a leadership across faults, and report when their work ran.

use std::time::{Duration, Instant};

use actix_zookeeper::{
    Client, path,
    recipes::{Election, Hold, Partitions},
};
use fastrand::Rng;
use tokio::{
    join,
    time::{sleep, timeout},
};

use super::holders::now;
use crate::{history::Tenure, protocol::LOCKS};

const PARTITIONS: u32 = 16;
const STEP: Duration = Duration::from_millis(50);

/// Takes part for up to 20 s while `goes_on`. Each piece of work goes to `report` when it is dropped.
pub async fn own_for_long(
    name: &str,
    zk: &Client,
    rng: &mut Rng,
    goes_on: impl Fn() -> bool,
    report: impl Fn(Tenure) + Clone + Send + 'static,
) {
    let (client, session) = (name.to_owned(), zk.clone());
    let work = async move |lock: String, hold: Hold| {
        let (session, token, from) = (session.status().session_id.unwrap_or(0), hold.token(), now());
        let tenure = Some(Tenure { client, session, lock, token, from, until: from });
        let mut shift = Shift { tenure, hold, report };
        loop {
            // The runner checks the hold after this reading and before the next poll, wherever the process is stopped.
            let before_poll = now();
            sleep(STEP).await;
            shift.extend(before_poll);
        }
    };
    let lead = work.clone();
    let leader = Election::latch(zk, path::join(LOCKS, "leader"))
        .run(name, move |hold| lead("leader".to_owned(), hold));
    let owner = Partitions::new(zk, path::join(LOCKS, "partitions"), PARTITIONS)
        .run(name, move |partition, hold| work(format!("partition-{partition}"), hold));

    let end = Instant::now() + Duration::from_millis(rng.u64(2000..20_000));
    while goes_on() && Instant::now() < end {
        sleep(STEP).await;
    }
    // In an outage the rest is left to the background, as with runners that are dropped.
    let _ = timeout(Duration::from_secs(1), async { join!(leader.close(), owner.close()) }).await;
}

struct Shift<R: Fn(Tenure)> {
    tenure: Option<Tenure>,
    hold: Hold,
    report: R,
}

impl<R: Fn(Tenure)> Shift<R> {
    fn extend(&mut self, until: Duration) {
        self.tenure.iter_mut().for_each(|tenure| tenure.until = until);
    }
}

impl<R: Fn(Tenure)> Drop for Shift<R> {
    fn drop(&mut self) {
        // In an orderly hand-over the work counts to its last instant.
        let end = now();
        if self.hold.is_held() {
            self.extend(end);
        }
        self.tenure.take().into_iter().for_each(&self.report);
    }
}
