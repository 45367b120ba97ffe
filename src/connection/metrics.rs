//! Publishes a client's state and counters through the `metrics` facade.

use std::{cell::Cell, rc::Rc, task::Context, time::Duration};

use futures_util::future::LocalBoxFuture;
use metrics::{Unit, counter, describe_counter, describe_gauge, describe_histogram, gauge};
use tokio::time::{Interval, MissedTickBehavior};

use super::driver::TaskResult;
use crate::{
    SessionState,
    messages::Counters,
    telemetry::{Level, Meter},
};

const PERIOD: Duration = Duration::from_secs(1);

/// A metric's name, how to read it, and its description.
type Metric<T> = (&'static str, fn(&Counters) -> T, &'static str);

const GAUGES: [Metric<f64>; 5] = [
    ("zookeeper_calls_waiting", |now| now.calls_waiting as f64, "Calls not yet sent."),
    ("zookeeper_bytes_waiting", |now| now.bytes_waiting as f64, "The size of the calls not yet sent."),
    ("zookeeper_calls_in_flight", |now| now.calls_in_flight as f64, "Calls sent and not yet answered."),
    ("zookeeper_watches", |now| now.watches as f64, "Watches that are set."),
    (
        "zookeeper_round_trip_seconds",
        |now| now.round_trip.unwrap_or_default().as_secs_f64(),
        "A moving average of the time from a request to its reply.",
    ),
];

const TOTALS: [Metric<u64>; 8] = [
    ("zookeeper_calls_sent_total", |now| now.calls_sent, "Calls sent."),
    ("zookeeper_reads_sent_total", |now| now.reads_sent, "Reads sent that could be merged."),
    ("zookeeper_reads_merged_total", |now| now.reads_merged, "Reads that shared a request."),
    ("zookeeper_merged_requests_total", |now| now.merged_requests, "Requests that carried merged reads."),
    ("zookeeper_events_total", |now| now.events, "Watch notifications received."),
    ("zookeeper_reconnects_total", |now| now.reconnects, "Links opened after the first."),
    ("zookeeper_expirations_total", |now| now.expirations, "Sessions that have expired."),
    ("zookeeper_restarts_total", |now| now.restarts, "Restarts of an actor after a panic."),
];

const STATES: [(SessionState, &str); 7] = [
    (SessionState::Connecting, "connecting"),
    (SessionState::Connected, "connected"),
    (SessionState::ReadOnly, "read_only"),
    (SessionState::Disconnected, "disconnected"),
    (SessionState::Expired, "expired"),
    (SessionState::AuthFailed, "auth_failed"),
    (SessionState::Closed, "closed"),
];

const LEVELS: [(Level, &str, Option<&str>); 6] = [
    (Level::HoldsHeld, "zookeeper_holds", Some("held")),
    (Level::HoldsInDoubt, "zookeeper_holds", Some("in_doubt")),
    (Level::CachesCurrent, "zookeeper_caches", Some("current")),
    (Level::CachesStale, "zookeeper_caches", Some("stale")),
    (Level::CachesStopped, "zookeeper_caches", Some("stopped")),
    (Level::CachedNodes, "zookeeper_cached_nodes", None),
];

pub(super) struct Publisher {
    series: Rc<Series>,
    ticks: Interval,
}

impl Publisher {
    pub fn new(meter: Meter) -> Self {
        let mut ticks = tokio::time::interval(PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { series: Rc::new(Series { meter, totals: Default::default(), has_ended: false.into() }), ticks }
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
        state: SessionState,
        counters: impl Future<Output = Counters> + 'static,
    ) -> LocalBoxFuture<'static, TaskResult> {
        let series = self.series.clone();
        Box::pin(async move {
            series.record(state, &counters.await, |level| series.meter.level(level));
            TaskResult::Nothing
        })
    }

    /// Without this, the gauges would show a closed client's last second for ever.
    pub fn publish_last(&self, state: SessionState, counters: Counters) {
        self.series.record(state, &counters, |_| 0);
        self.series.has_ended.set(true);
    }
}

struct Series {
    meter: Meter,
    /// As last published. Only the growth is added, since an earlier client may have had the same label.
    totals: [Cell<u64>; TOTALS.len()],
    has_ended: Cell<bool>,
}

impl Series {
    fn record(&self, state: SessionState, now: &Counters, amount: impl Fn(Level) -> usize) {
        if self.has_ended.get() {
            return;
        }
        // The recorder may have been installed after the client started.
        describe();
        self.meter.forget_histograms();
        let labels = |state: Option<&'static str>| self.meter.labels(state.map(|state| ("state", state)));
        for (each, label) in STATES {
            gauge!("zookeeper_state", labels(Some(label))).set(u8::from(each == state));
        }
        for (level, name, label) in LEVELS {
            gauge!(name, labels(label)).set(amount(level) as f64);
        }
        for (name, read, _) in GAUGES {
            gauge!(name, labels(None)).set(read(now));
        }
        for ((name, read, _), published) in TOTALS.into_iter().zip(&self.totals) {
            let total = read(now).max(published.get());
            counter!(name, labels(None)).increment(total - published.replace(total));
        }
    }
}

fn describe() {
    GAUGES.into_iter().for_each(|(name, _, text)| describe_gauge!(name, text));
    TOTALS.into_iter().for_each(|(name, _, text)| describe_counter!(name, text));
    describe_gauge!("zookeeper_state", "1 for the state that the session is in, and 0 for the others.");
    describe_gauge!("zookeeper_holds", "Locks, leases, terms and partitions that are held or in doubt.");
    describe_gauge!("zookeeper_caches", "Caches, by whether they are following the server.");
    describe_gauge!("zookeeper_cached_nodes", "Nodes in all caches.");
    describe_counter!("zookeeper_errors_total", "Calls that failed, by the kind of their error.");
    describe_counter!("zookeeper_hold_interruptions_total", "Holds that came into doubt or were lost.");
    describe_histogram!(
        "zookeeper_call_duration_seconds",
        Unit::Seconds,
        "The time from a call to its result, with the wait to be sent."
    );
}
