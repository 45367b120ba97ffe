//! Holders that keep a lock across faults, and report when they took themselves to hold it.

use std::{
    future::poll_fn,
    pin::pin,
    time::{Duration, Instant},
};

use actix_zookeeper::{Client, path, recipes::Mutex};
use fastrand::Rng;
use nix::time::ClockId;
use parking_lot::Mutex as Cell;
use tokio::time::sleep;

use crate::{history::Tenure, protocol::LOCKS};

/// A clock that both processes share.
pub fn now() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().unwrap().into()
}

/// Waits for the lock of this number, and keeps it for up to 20 s while `goes_on`. A doubt only pauses the work.
pub async fn hold_for_long(
    name: &str,
    zk: &Client,
    lock: usize,
    rng: &mut Rng,
    goes_on: impl Fn() -> bool,
) -> Option<Tenure> {
    let (zk, lock) = (zk.session(), format!("long-{lock}"));
    let mutex = Mutex::new(&zk, path::join(LOCKS, &lock));
    let give_up = async {
        while goes_on() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    let guard = tokio::select! {
        guard = mutex.lock(Duration::MAX) => guard.ok()?,
        () = give_up => return None,
    };
    let (session, end) =
        (zk.status().session_id?, Instant::now() + Duration::from_millis(rng.u64(2000..20_000)));
    let is_wanted = || goes_on() && Instant::now() < end;

    // `run` checks the hold after `before_poll` is read and before the work is polled. So the hold was held at some
    // time before `from` and at some time after `until`, wherever the process may have been stopped.
    let (before_poll, span) = (Cell::new(now()), Cell::new(None));
    let work = async || {
        while is_wanted() {
            span.lock().get_or_insert((now(), Duration::ZERO)).1 = *before_poll.lock();
            sleep(Duration::from_millis(20)).await;
        }
    };
    while is_wanted() && guard.deadline().is_some() {
        let mut run = pin!(guard.run(work()));
        let timed = poll_fn(|cx| {
            *before_poll.lock() = now();
            run.as_mut().poll(cx)
        });
        if timed.await.is_err() {
            sleep(Duration::from_millis(20)).await;
        }
    }
    let (from, until) = span.into_inner()?;
    Some(Tenure { client: name.to_owned(), session, lock, token: guard.token(), from, until })
}
