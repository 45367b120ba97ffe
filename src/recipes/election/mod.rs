//! Leader election.

mod candidate;
mod terms;

use std::time::Duration;

use actix::{Actor, Context};
use bytes::Bytes;
pub use candidate::{Candidate, Leadership};
use futures_util::future::join_all;
pub(super) use terms::serve_terms;

use super::{
    Changes, Guard, Hold, Observed, Runner,
    actor::run_actor,
    error::check_path,
    observe::{Reading, children_watched, observe},
    retry::{across_sessions, children, if_present, retry},
    task::with_handle_timeout,
    wait_queue::{LOCK_MARKERS, WaitQueue},
};
use crate::{Client, Result, Stat, messages::GetData, path};

/// Someone who leads or waits to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Participant {
    /// The id that it gave. Bytes that are not UTF-8 are replaced.
    pub id: String,
    /// Its node.
    pub path: String,
    /// The fencing token that it has or will have.
    pub token: i64,
}

impl Participant {
    fn new(path: String, (id, stat): (Bytes, Stat)) -> Self {
        Self { id: String::from_utf8_lossy(&id).into_owned(), path, token: stat.czxid }
    }
}

/// An election that the longest-standing participant wins. One can take part in it, or only observe it.
///
/// Curator has two layouts, which do not exclude each other: choose the one that the other participants use.
#[derive(Clone, Debug)]
pub struct Election(WaitQueue);

impl Election {
    /// The election at `path`, with the nodes of Curator's `LeaderLatch`.
    pub fn latch(zk: &Client, path: impl Into<String>) -> Self {
        Self(WaitQueue::new(zk, path.into(), "latch-", &["latch-"]))
    }

    /// The election at `path`, with the nodes of Curator's `LeaderSelector`, which are those of a mutex.
    pub fn selector(zk: &Client, path: impl Into<String>) -> Self {
        Self(WaitQueue::new(zk, path.into(), "lock-", LOCK_MARKERS))
    }

    /// Waits to lead for one term, as [`Mutex::lock`](super::Mutex::lock) does for the lock. Others see us as `id`.
    pub async fn campaign(&self, id: impl AsRef<str>, timeout: Duration) -> Result<Guard> {
        self.queue_as(id).acquire("campaign", timeout).await
    }

    /// Takes part until the candidate is dropped, and stands again after every term or failure. Others see us as `id`.
    pub fn join(&self, id: impl AsRef<str>) -> Candidate {
        Candidate::new(self.queue_as(id))
    }

    /// Takes part as `id`, and runs a clone of `work` whenever we lead, until the runner is closed or dropped.
    ///
    /// The work is polled only while its hold is [`Held`](super::HoldState::Held). It is dropped at the first doubt, and
    /// starts anew when the doubt has passed or with the next term. If it ends or panics, we step down and stand again
    /// after a pause. Tasks that the work spawns are not stopped with it.
    ///
    /// It runs in a task on the current tokio runtime.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime. Those of actix are tokio runtimes.
    pub fn run<W, F>(&self, id: impl AsRef<str>, work: W) -> Runner
    where
        W: FnOnce(Hold) -> F + Clone + Send + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        let queue = self.queue_as(id);
        Runner::new(&self.0.zk, &self.0.path, |control| tokio::spawn(serve_terms(queue, work, control)))
    }

    /// [`run`](Self::run) for work that is not `Send`. It stays on this thread.
    ///
    /// # Panics
    ///
    /// Outside an actix arbiter or a tokio `LocalSet`.
    pub fn run_local<W, F>(&self, id: impl AsRef<str>, work: W) -> Runner
    where
        W: FnOnce(Hold) -> F + Clone + 'static,
        F: Future<Output = ()> + 'static,
    {
        let queue = self.queue_as(id);
        Runner::new(&self.0.zk, &self.0.path, |control| {
            tokio::task::spawn_local(serve_terms(queue, work, control))
        })
    }

    /// [`run_local`](Self::run_local) with an actor that exists only while we lead. `create` makes each new one.
    ///
    /// The hold is checked before each message. At the first doubt the actor is stopped, with its timers, streams and
    /// futures, and the messages that wait for it fail. It lives on without an address, and if it stops itself, we step down.
    pub fn run_actor<A, C>(&self, id: impl AsRef<str>, create: C) -> Runner
    where
        A: Actor<Context = Context<A>>,
        C: FnOnce(Hold, &mut Context<A>) -> A + Clone + 'static,
    {
        self.run_local(id, |hold| run_actor(hold, create))
    }

    pub(super) fn queue_as(&self, id: impl AsRef<str>) -> WaitQueue {
        WaitQueue { data: Bytes::copy_from_slice(id.as_ref().as_bytes()), ..self.0.clone() }
    }

    /// Who is first in line after every earlier write, if anyone is. That one may not have heard so yet, or may be
    /// cut off.
    pub async fn leader(&self) -> Result<Option<Participant>> {
        self.ask(Self::first_in_line).await
    }

    pub(super) async fn first_in_line(self, zk: Client) -> Result<Option<Participant>> {
        loop {
            let Some(first) = self.line(&children(&zk, &self.0.path).await?).next() else { return Ok(None) };
            if let Some(node) = if_present(&zk, || zk.get(&first)).await? {
                return Ok(Some(Participant::new(first, node)));
            }
        }
    }

    /// Everyone in line, the leader first.
    pub async fn participants(&self) -> Result<Vec<Participant>> {
        self.ask(|this, zk| async move {
            let zk = &zk;
            let reads = this.line(&children(zk, &this.0.path).await?).map(|path| async move {
                Ok(if_present(zk, || zk.get(&path)).await?.map(|node| Participant::new(path, node)))
            });
            join_all(reads).await.into_iter().filter_map(Result::transpose).collect()
        })
        .await
    }

    /// The [`leader`](Self::leader) now and whenever it changes.
    pub fn leaders(&self) -> Changes<Observed<Option<Participant>>> {
        let this = self.clone();
        observe(&self.0.zk, move |zk| this.clone().watch_leader(zk))
    }

    /// While someone leads, only that node is watched, so those who come and go behind it wake nobody.
    async fn watch_leader(self, zk: Client) -> Reading<Option<Participant>> {
        check_path("read election", &self.0.path)?;
        loop {
            let (names, vacancy) = children_watched(&zk, &self.0.path).await?;
            let Some(first) = self.line(&names).next() else {
                return Ok((Observed::Current(None), vec![vacancy]));
            };
            if let Some((node, watch)) = if_present(&zk, || zk.send(GetData::new(&first).watch())).await? {
                return Ok((Observed::Current(Some(Participant::new(first, node))), vec![watch]));
            }
        }
    }

    /// Answers `question` with every earlier write in view.
    async fn ask<T, F>(&self, question: fn(Self, Client) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let this = self.clone();
        with_handle_timeout(&self.0.zk, "read election", &self.0.path, async move {
            let this = &this;
            across_sessions(&this.0.zk, |zk| async move {
                retry(&zk, || zk.quorum_sync()).await?;
                question(this.clone(), zk).await
            })
            .await
        })
        .await
    }

    fn line(&self, names: &[String]) -> std::vec::IntoIter<String> {
        let mut contenders: Vec<_> = self.0.contenders(names).collect();
        contenders.sort_unstable();
        let paths: Vec<_> = contenders.into_iter().map(|(_, name)| path::join(&self.0.path, name)).collect();
        paths.into_iter()
    }
}
