use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// How long the kit waits for anything. Generous, because only a failing test waits it out.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// Repeats `check` until it gives a value or an error.
pub(crate) fn poll<T>(what: &str, mut check: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(value) = check()? {
            return Ok(value);
        }
        thread::sleep(Duration::from_millis(15));
    }
    Err(Error::Timeout(what.to_owned()))
}

/// The time to allow each probe of one wait. A server that is just starting can take a connection and
/// never answer it, so this begins short; it grows, for a machine that is merely slow.
pub(crate) fn probe_timeout() -> impl Fn() -> Duration {
    let start = Instant::now();
    move || Duration::from_millis(100) + start.elapsed() / 4
}

/// Locks even a poisoned mutex: a test that panicked must still clean up.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
