//! Starts a writer, and hands it nodes as fast as it takes them.

use std::{collections::BTreeMap, sync::Arc};

use tokio::{
    sync::{Semaphore, mpsc, oneshot, watch},
    task::JoinHandle,
};
use tracing::Instrument;

use super::{
    Node, Options,
    draft::Found,
    writer::{Queued, Writer},
};
use crate::{
    Client, Error, ErrorKind, Outcome, Result, path,
    tree::{Progress, Sequence, bulk},
};

/// A node to write.
pub(in crate::tree) struct Input {
    pub node: Node,
    pub place: Place,
    /// Whether its counter may be advanced even if no child is written.
    pub has_counter: bool,
}

/// What a comparison has found at a node's path. The node's writes are conditional on it.
pub(in crate::tree) enum Place {
    NotCompared,
    Free,
    Taken(Box<Found>),
}

pub(in crate::tree) struct Feed {
    queue: mpsc::Sender<Queued>,
    room: Arc<Semaphore>,
    most_bytes: usize,
    /// The latest node. It waits for the next, which shows whether it has children.
    held: Option<Input>,
    sequences: oneshot::Sender<BTreeMap<String, Sequence>>,
    writer: JoinHandle<Result<()>>,
    progress: watch::Receiver<Progress>,
}

impl Feed {
    pub fn start(zk: &Client, options: Options) -> Self {
        let (queue, queued) = mpsc::channel(bulk::most_calls(zk));
        let (sequences, finished) = oneshot::channel();
        let (reporter, progress) = watch::channel(Progress::default());
        // A task of its own, so that it puts the ACLs right even if the feed is dropped.
        let writer =
            zk.spawn(Writer::new(zk.clone(), options, reporter).run(queued, finished).in_current_span());
        let most_bytes = bulk::most_bytes(zk);
        let room = Arc::new(Semaphore::new(most_bytes));
        Self { queue, room, most_bytes, held: None, sequences, writer, progress }
    }

    pub fn progress(&self) -> watch::Receiver<Progress> {
        self.progress.clone()
    }

    /// Waits until the writer stops early. [`finish`](Self::finish) then has its error.
    pub async fn stopped(&self) {
        self.queue.closed().await
    }

    /// Returns false if the writer has stopped.
    pub async fn push(&mut self, input: Input) -> bool {
        let has_children = self
            .held
            .as_ref()
            .is_some_and(|held| path::strip_root(&input.node.path, &held.node.path).is_some());
        let is_running = self.release(has_children).await;
        self.held = Some(input);
        is_running
    }

    /// Waits for the writer. It advances the counters of `sequences` last, and none if the input has failed.
    pub async fn finish(mut self, sequences: Option<BTreeMap<String, Sequence>>) -> (Progress, Result<()>) {
        self.release(false).await;
        let Self { queue, sequences: sender, writer, progress, .. } = self;
        drop((queue, sequences.map(|sequences| sender.send(sequences))));
        let written = writer.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Closed, Outcome::Unknown)));
        (*progress.borrow(), written)
    }

    async fn release(&mut self, has_children: bool) -> bool {
        let Some(input) = self.held.take() else { return true };
        let bytes = u32::try_from(input.node.bytes().min(self.most_bytes)).unwrap_or(u32::MAX);
        let Ok(_room) = self.room.clone().acquire_many_owned(bytes).await else { return false };
        self.queue.send(Queued { input, has_children, _room }).await.is_ok()
    }
}
