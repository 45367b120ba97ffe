//! What the parts of one client measure, for the `metrics` facade.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use metrics::{Histogram, Label, SharedString, counter, histogram};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Level;
use crate::ErrorKind;

/// The numbers of the clients that exist. Reusing the others keeps the label's values as few as the clients.
static NUMBERS: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// The measurements of one client.
#[derive(Clone, Debug, Default)]
pub(crate) struct Meter(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    number: usize,
    label: Label,
    levels: [AtomicUsize; Level::CachedNodes as usize + 1],
    /// Kept by operation, as asking the recorder for one would cost more than the rest of a merged read.
    durations: Mutex<BTreeMap<&'static str, Histogram>>,
}

impl Default for Shared {
    fn default() -> Self {
        let (mut numbers, mut number) = (NUMBERS.lock(), 0);
        while !numbers.insert(number) {
            number += 1;
        }
        let label = Label::new("client", SharedString::from_shared(number.to_string().into()));
        Self { number, label, levels: Default::default(), durations: Mutex::default() }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        NUMBERS.lock().remove(&self.number);
    }
}

impl Meter {
    /// The client's label, and one other if it is given.
    pub fn labels(&self, other: Option<(&'static str, &'static str)>) -> Vec<Label> {
        let other = other.map(|(key, value)| Label::from_static_parts(key, value));
        std::iter::once(self.0.label.clone()).chain(other).collect()
    }

    pub fn level(&self, level: Level) -> usize {
        self.0.levels[level as usize].load(Relaxed)
    }

    pub fn record_call(&self, operation: &'static str, stopwatch: Stopwatch, error: Option<ErrorKind>) {
        let register =
            || histogram!("zookeeper_call_duration_seconds", self.labels(Some(("operation", operation))));
        self.0.durations.lock().entry(operation).or_insert_with(register).record(stopwatch.0.elapsed());
        if let Some(kind) = error {
            counter!("zookeeper_errors_total", self.labels(Some(("kind", kind.name())))).increment(1);
        }
    }

    /// Makes later calls ask the recorder again. It may have been installed since, or have dropped idle series.
    pub fn forget_histograms(&self) {
        self.0.durations.lock().clear();
    }
}

pub(crate) struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now())
    }
}

/// What one hold or cache adds to a [`Level`], until it is dropped.
#[cfg(feature = "recipes")]
pub(crate) struct Tally {
    meter: Meter,
    share: Mutex<Option<(Level, usize)>>,
}

#[cfg(feature = "recipes")]
impl Tally {
    pub fn new(meter: &Meter) -> Self {
        Self { meter: meter.clone(), share: Mutex::default() }
    }

    /// Replaces what it added before.
    pub fn set(&self, level: Level, amount: usize) {
        self.replace(Some((level, amount)));
    }

    pub fn count_interruption(&self, cause: &'static str) {
        counter!("zookeeper_hold_interruptions_total", self.meter.labels(Some(("cause", cause))))
            .increment(1);
    }

    fn replace(&self, new: Option<(Level, usize)>) {
        let (levels, mut share) = (&self.meter.0.levels, self.share.lock());
        match (std::mem::replace(&mut *share, new), new) {
            // In one step, so that no sample has both amounts or neither.
            (Some((old, before)), Some((level, now))) if old as usize == level as usize => {
                levels[level as usize].fetch_add(now.wrapping_sub(before), Relaxed);
            }
            (old, new) => {
                old.inspect(|&(level, amount)| _ = levels[level as usize].fetch_sub(amount, Relaxed));
                new.inspect(|&(level, amount)| _ = levels[level as usize].fetch_add(amount, Relaxed));
            }
        }
    }
}

#[cfg(feature = "recipes")]
impl Drop for Tally {
    fn drop(&mut self) {
        self.replace(None);
    }
}
