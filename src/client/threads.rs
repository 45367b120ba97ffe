//! The threads of a client that does not run on its caller's arbiter.

use std::{
    cell::Cell,
    future::poll_fn,
    io,
    sync::{Arc, OnceLock},
    task::{Context, Poll, ready},
    thread,
};

use actix::System;
use futures_util::{FutureExt, future::OptionFuture};
use tokio::{
    runtime::{Builder, Handle, Runtime},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;

fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

/// Calls `start` on a new thread, which then runs the actors until the returned token is cancelled. They get a system of
/// their own: an arbiter needs one, and would die with the application's. `start` is told if there can be none.
pub(super) fn start_actors(
    start: impl FnOnce(io::Result<()>) -> Option<CancellationToken> + Send + 'static,
) -> io::Result<()> {
    let run = move || match runtime() {
        Ok(runtime) => {
            let runtime = Cell::new(Some(runtime));
            System::with_tokio_rt(|| runtime.take().expect("a system builds one runtime")).block_on(async {
                OptionFuture::from(start(Ok(())).map(CancellationToken::cancelled_owned)).await;
            });
        }
        Err(error) => drop(start(Err(error))),
    };
    thread::Builder::new().name("zookeeper".into()).spawn(run).map(drop)
}

/// A simulation's leave for the current task to be polled once.
pub(super) type Gate = Arc<dyn Fn(&mut Context<'_>) -> Poll<()> + Send + Sync>;

/// Where recipes and other background tasks run. It is not the actors' thread, so no task can hold up the pings.
pub(super) struct Tasks {
    actors: Handle,
    own: OnceLock<Handle>,
    finished: CancellationToken,
    pub gate: Option<Gate>,
}

impl Tasks {
    /// Must be called where the actors run. With `shares_thread`, the tasks run there too.
    pub fn new(shares_thread: bool, finished: CancellationToken, gate: Option<Gate>) -> Self {
        let actors = Handle::current();
        let own = if shares_thread { actors.clone().into() } else { OnceLock::new() };
        Self { actors, own, finished, gate }
    }

    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.runtime().spawn(match self.gate.clone() {
            None => task.left_future(),
            Some(gate) => {
                let mut task = task.boxed();
                let gated = poll_fn(move |cx| {
                    ready!(gate(cx));
                    task.poll_unpin(cx)
                });
                gated.right_future()
            }
        })
    }

    /// The thread starts with the first task, and ends with the actors.
    fn runtime(&self) -> &Handle {
        self.own.get_or_init(|| {
            self.start().unwrap_or_else(|error| {
                tracing::warn!(%error, "no thread for background tasks, so they share the actors'");
                self.actors.clone()
            })
        })
    }

    fn start(&self) -> io::Result<Handle> {
        let (finished, (started, handle)) = (self.finished.clone(), std::sync::mpsc::channel());
        thread::Builder::new().name("zookeeper-tasks".into()).spawn(move || match runtime() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                runtime.block_on(finished.cancelled());
            }
            Err(error) => _ = started.send(Err(error)),
        })?;
        handle.recv().map_err(io::Error::other)?
    }
}
