//! Decides which task runs next, so that the order comes from the seed and a thread can stand still.
//!
//! tokio's own order would not do: its `watch` channel wakes its receivers in a random order that no test can seed.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use send_wrapper::SendWrapper;
use tokio::{
    task::{self, JoinHandle},
    time::Instant,
};

/// So many turns without time passing mean that a task spins.
const MOST_TURNS_AT_ONCE: u32 = 20_000;

#[derive(Clone, Default)]
pub struct Scheduler(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    threads: Vec<Stops>,
    /// The tasks that have been woken, with their threads. Task ids rise in the order of spawning.
    waiting: BTreeMap<task::Id, (usize, Waker)>,
    allowed: Vec<task::Id>,
    scheduler: Option<Waker>,
}

#[derive(Clone, Copy, Default)]
struct Stops {
    begun: u32,
    ended: u32,
}

impl State {
    fn wake_scheduler(&mut self) {
        self.scheduler.take().into_iter().for_each(Waker::wake);
    }

    fn take_runnable(&mut self) -> Vec<(task::Id, Waker)> {
        let runs = |thread: usize| self.threads[thread].begun == self.threads[thread].ended;
        let runnable = self.waiting.extract_if(.., |_, (thread, _)| runs(*thread));
        runnable.map(|(task, (_, waker))| (task, waker)).collect()
    }
}

impl Scheduler {
    pub fn thread(&self) -> Thread {
        let threads = &mut self.0.lock().threads;
        threads.push(Stops::default());
        Thread { scheduler: self.clone(), number: threads.len() - 1 }
    }

    /// Gives turns until `is_over`. In each turn, the tasks that were woken run once, in a random order.
    pub async fn run(self, is_over: impl Fn() -> bool) {
        let (mut instant, mut turns) = (Instant::now(), 0);
        while !is_over() {
            let mut turn = poll_fn(|cx| self.poll_runnable(cx)).await;
            turns = if std::mem::replace(&mut instant, Instant::now()) == instant { turns + 1 } else { 0 };
            assert!(turns < MOST_TURNS_AT_ONCE, "a task spins");
            fastrand::shuffle(&mut turn);
            self.0.lock().allowed = turn.iter().map(|(task, _)| *task).collect();
            turn.into_iter().for_each(|(_, waker)| waker.wake());
            // First the turn's tasks run, and then those that they have woken come to the gate.
            go_to_back_of_queue().await;
            go_to_back_of_queue().await;
        }
    }

    fn poll_runnable(&self, cx: &mut Context<'_>) -> Poll<Vec<(task::Id, Waker)>> {
        let mut state = self.0.lock();
        let runnable = state.take_runnable();
        state.scheduler = runnable.is_empty().then(|| cx.waker().clone());
        if runnable.is_empty() { Poll::Pending } else { Poll::Ready(runnable) }
    }
}

/// Unlike `yield_now`, this does not run tokio's timers, which takes far longer.
fn go_to_back_of_queue() -> impl Future<Output = ()> {
    let mut has_waited = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

/// Tasks that stand still together, as those of one thread do.
#[derive(Clone)]
pub struct Thread {
    scheduler: Scheduler,
    number: usize,
}

impl Thread {
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) -> JoinHandle<()> {
        let (thread, mut task) = (self.clone(), SendWrapper::new(task.boxed_local()));
        tokio::spawn(poll_fn(move |cx| {
            ready!(thread.poll_turn(cx));
            task.poll_unpin(cx)
        }))
    }

    /// Whether the current task, which belongs to this thread, may be polled now.
    pub fn poll_turn(&self, cx: &mut Context<'_>) -> Poll<()> {
        let (mut state, task) = (self.scheduler.0.lock(), task::id());
        if let Some(place) = state.allowed.iter().position(|allowed| *allowed == task) {
            state.allowed.swap_remove(place);
            return Poll::Ready(());
        }
        state.waiting.insert(task, (self.number, cx.waker().clone()));
        state.wake_scheduler();
        Poll::Pending
    }

    /// Stops the thread from the next turn on, until each `stop` has had its `resume`.
    pub fn stop(&self) {
        self.scheduler.0.lock().threads[self.number].begun += 1;
    }

    pub fn resume(&self) {
        let mut state = self.scheduler.0.lock();
        state.threads[self.number].ended += 1;
        state.wake_scheduler();
    }

    /// A number that changes whenever the thread has stood still.
    pub fn stops_ended(&self) -> u32 {
        self.scheduler.0.lock().threads[self.number].ended
    }
}
