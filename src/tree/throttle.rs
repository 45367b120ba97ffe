//! Holds work to a number of nodes a second.

use std::{num::NonZeroU32, time::Duration};

use tokio::time::Instant;

use crate::Client;

/// Work goes in steps of this length, and may make up for as much lost time.
const STEP: Duration = Duration::from_millis(100);

pub(super) struct Throttle {
    zk: Client,
    rate: Option<NonZeroU32>,
    due: Instant,
}

impl Throttle {
    pub fn new(zk: &Client, rate: Option<NonZeroU32>) -> Self {
        Self { zk: zk.clone(), rate, due: Instant::now() }
    }

    /// How many nodes to handle at once, where `most` would be right without a limit.
    pub fn step(&self, most: usize) -> usize {
        self.rate.map_or(most, |rate| ((STEP.as_secs_f64() * f64::from(rate.get())) as usize).clamp(1, most))
    }

    /// Waits until it is the turn of this many more nodes.
    pub async fn admit(&mut self, nodes: usize) {
        let Some(rate) = self.rate else { return };
        let now = Instant::now();
        let start = self.due.max(now.checked_sub(STEP).unwrap_or(now));
        self.due = start + Duration::from_secs(nodes as u64) / rate.get();
        if self.due > now {
            sleep(&self.zk, self.due - now).await;
        }
    }
}

/// Needs no runtime of the caller's. It ends early if the client stops, which the next call then says.
pub(super) fn sleep(zk: &Client, time: Duration) -> impl Future<Output = ()> + Send + Unpin + use<> {
    let task =
        tokio_util::task::AbortOnDropHandle::new(zk.spawn(async move { tokio::time::sleep(time).await }));
    futures_util::FutureExt::map(task, drop)
}
