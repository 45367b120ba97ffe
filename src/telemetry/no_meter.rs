//! The meter without the `metrics` feature, which has no size and does nothing.

use crate::ErrorKind;

#[derive(Clone, Debug, Default)]
pub(crate) struct Meter(());

impl Meter {
    #[inline]
    pub fn record_call(&self, _: &'static str, _: Stopwatch, _: Option<ErrorKind>) {}
}

pub(crate) struct Stopwatch;

impl Stopwatch {
    #[inline]
    pub fn start() -> Self {
        Self
    }
}

#[cfg(feature = "recipes")]
pub(crate) struct Tally;

#[cfg(feature = "recipes")]
impl Tally {
    pub fn new(_: &Meter) -> Self {
        Self
    }

    pub fn set(&self, _: super::Level, _: usize) {}

    pub fn count_interruption(&self, _: &'static str) {}
}
