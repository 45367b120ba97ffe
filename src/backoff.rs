use std::time::Duration;

/// Pauses that double up to a limit. Each is drawn from the upper half of its range, so a fleet does not retry in step.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    next: Duration,
    longest: Duration,
}

impl Backoff {
    /// Pauses that start near `first` and never exceed `longest`.
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self { first, next: first, longest }
    }

    /// How long to pause now.
    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next.min(self.longest);
        self.next = pause.saturating_mul(2);
        pause.mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    /// Starts again from the first pause, after a success.
    pub fn reset(&mut self) {
        self.next = self.first;
    }
}

/// From a millisecond to a second.
impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(1), Duration::from_secs(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_limit_and_start_again() {
        let mut backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(10));
        for most in [2.0, 4.0, 8.0].into_iter().chain([10.0; 1000]) {
            assert!((most / 2.0..=most).contains(&backoff.next_pause().as_secs_f64()));
        }
        backoff.reset();
        assert!(backoff.next_pause() <= Duration::from_secs(2));
    }
}
