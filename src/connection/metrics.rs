//! Publishes the counters through the `metrics` facade.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    task::Context,
    time::Duration,
};

use futures_util::future::LocalBoxFuture;
use metrics::{counter, gauge};
use tokio::time::{Interval, MissedTickBehavior};

use super::driver::TaskResult;
use crate::messages::Counters;

const PERIOD: Duration = Duration::from_secs(1);

static CLIENTS: AtomicU64 = AtomicU64::new(0);

pub(super) struct Publisher {
    /// Tells the clients of one process apart.
    client: u64,
    ticks: Interval,
}

impl Publisher {
    pub fn new() -> Self {
        let mut ticks = tokio::time::interval(PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { client: CLIENTS.fetch_add(1, Ordering::Relaxed), ticks }
    }

    /// When it returns true, the task is polled again.
    pub fn poll_due(&mut self, cx: &mut Context<'_>) -> bool {
        let due = self.ticks.poll_tick(cx).is_ready();
        if due {
            cx.waker().wake_by_ref();
        }
        due
    }

    pub fn publish(
        &self,
        counters: impl Future<Output = Counters> + 'static,
    ) -> LocalBoxFuture<'static, TaskResult> {
        let client = self.client;
        Box::pin(async move {
            record(client, counters.await);
            TaskResult::Nothing
        })
    }

    /// Or the gauges would show a closed client's last second for ever.
    pub fn publish_last(&self, counters: Counters) {
        record(self.client, counters);
    }
}

fn record(client: u64, now: Counters) {
    let labels = [("client", client.to_string())];
    for (name, value) in [
        ("zookeeper_calls_waiting", now.calls_waiting as f64),
        ("zookeeper_bytes_waiting", now.bytes_waiting as f64),
        ("zookeeper_calls_in_flight", now.calls_in_flight as f64),
        ("zookeeper_watches", now.watches as f64),
        ("zookeeper_round_trip_seconds", now.round_trip.unwrap_or_default().as_secs_f64()),
    ] {
        gauge!(name, &labels).set(value);
    }
    for (name, value) in [
        ("zookeeper_calls_sent_total", now.calls_sent),
        ("zookeeper_reads_sent_total", now.reads_sent),
        ("zookeeper_reads_merged_total", now.reads_merged),
        ("zookeeper_merged_requests_total", now.merged_requests),
        ("zookeeper_events_total", now.events),
        ("zookeeper_reconnects_total", now.reconnects),
        ("zookeeper_expirations_total", now.expirations),
        ("zookeeper_restarts_total", now.restarts),
    ] {
        counter!(name, &labels).absolute(value);
    }
}
