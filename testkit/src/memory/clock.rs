//! Keeps a model's time in step with tokio's clock, and wakes the pipes that can go on.

use std::{
    collections::BTreeMap,
    future::pending,
    sync::{Arc, Weak},
    task::Waker,
};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::model::{ConnectionId, Model};

/// Like a socket's buffer, this many unread bytes make the sender wait.
const SEND_BUFFER: usize = 256 * 1024;

/// What a pipe waits for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Interest {
    Read(ConnectionId),
    Write(ConnectionId),
}

impl Interest {
    fn is_ready(self, model: &Model) -> bool {
        match self {
            Self::Read(connection) => model.can_receive(connection),
            Self::Write(connection) => model.unread(connection) < SEND_BUFFER,
        }
    }
}

struct State {
    model: Model,
    waiting: BTreeMap<Interest, Waker>,
    refusals_printed: usize,
}

/// A model that runs by itself, for as long as anything refers to it.
pub(super) struct RunningModel {
    state: Mutex<State>,
    started: Instant,
    deadline: watch::Sender<Option<Instant>>,
}

impl RunningModel {
    pub fn spawn(model: Model) -> Arc<Self> {
        let state = Mutex::new(State { model, waiting: BTreeMap::new(), refusals_printed: 0 });
        let (deadline, changes) = watch::channel(None);
        let running = Arc::new(Self { state, started: Instant::now(), deadline });
        tokio::spawn(run_timers(Arc::downgrade(&running), changes));
        running
    }

    pub fn with<T>(&self, action: impl FnOnce(&mut Model) -> T) -> T {
        self.with_state(|state| action(&mut state.model))
    }

    /// Runs `action` if the pipe is ready for it, or else has `waker` woken when it is.
    pub fn when_ready<T>(
        &self,
        interest: Interest,
        waker: &Waker,
        action: impl FnOnce(&mut Model) -> T,
    ) -> Option<T> {
        self.with_state(|state| {
            if interest.is_ready(&state.model) {
                return Some(action(&mut state.model));
            }
            state.waiting.insert(interest, waker.clone());
            None
        })
    }

    pub fn disconnect(&self, connection: ConnectionId) {
        self.with_state(|state| {
            state.waiting.remove(&Interest::Read(connection));
            state.waiting.remove(&Interest::Write(connection));
            state.model.disconnect(connection);
        });
    }

    fn with_state<T>(&self, action: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        state.model.advance_to(self.started.elapsed());
        let result = action(&mut state);
        let State { model, waiting, refusals_printed } = &mut *state;
        let ready = Vec::from_iter(waiting.extract_if(.., |interest, _| interest.is_ready(model)));
        // An error on the wire is only a number, so the name goes where a failed test shows it.
        for feature in &model.refusals()[std::mem::replace(refusals_printed, model.refusals().len())..] {
            eprintln!("{}", super::lacks(feature));
        }
        let next = model.next_deadline().and_then(|deadline| self.started.checked_add(deadline));
        self.deadline.send_if_modified(|deadline| std::mem::replace(deadline, next) != next);
        drop(state);
        ready.into_iter().for_each(|(_, waker)| waker.wake());
        result
    }
}

async fn run_timers(model: Weak<RunningModel>, mut deadline: watch::Receiver<Option<Instant>>) {
    while model.upgrade().map(|model| model.with(|_| ())).is_some() {
        let next = *deadline.borrow_and_update();
        let due = async {
            match next {
                Some(instant) => sleep_until(instant).await,
                None => pending().await,
            }
        };
        tokio::select! { biased; _ = deadline.changed() => {}, () = due => {} }
    }
}
