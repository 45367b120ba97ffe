use std::time::Duration;

/// How long a link's requests take.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::session) struct RoundTrip {
    /// The quickest reply so far, which tells how far away the server is.
    quickest: Option<Duration>,
    average: Option<Duration>,
}

impl RoundTrip {
    pub fn observe(&mut self, sample: Duration) {
        self.quickest = Some(self.quickest.map_or(sample, |quickest| quickest.min(sample)));
        self.average = Some(self.average.map_or(sample, |average| (average * 7 + sample) / 8));
    }

    pub fn distance(&self) -> Duration {
        self.quickest.unwrap_or_default()
    }

    pub fn average(&self) -> Option<Duration> {
        self.average
    }
}
