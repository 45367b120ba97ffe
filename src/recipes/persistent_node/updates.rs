//! The calls of [`set_data`](super::PersistentNode::set_data) that are not written yet.

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use crate::{Error, Result};

/// New data, and who waits for it to be written.
#[derive(Debug)]
pub(super) struct Update {
    pub data: Bytes,
    pub caller: Option<oneshot::Sender<Result<()>>>,
}

impl Update {
    fn is_awaited(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| !caller.is_closed())
    }

    fn answer(&mut self, result: Result<()>) {
        if let Some(caller) = self.caller.take() {
            let _ = caller.send(result);
        }
    }
}

pub(super) struct Updates {
    inbox: mpsc::UnboundedReceiver<Update>,
    /// Oldest first. Only the newest is written, which answers for all.
    unwritten: Vec<Update>,
}

impl Updates {
    pub fn new(inbox: mpsc::UnboundedReceiver<Update>) -> Self {
        Self { inbox, unwritten: Vec::new() }
    }

    /// Waits for one more. Returns `None` if no more can come.
    pub async fn receive(&mut self) -> Option<()> {
        self.inbox.recv().await.map(|update| self.unwritten.push(update))
    }

    /// Takes in those that have arrived, and forgets the outdated ones that nobody waits for.
    pub fn collect(&mut self) {
        self.unwritten.extend(std::iter::from_fn(|| self.inbox.try_recv().ok()));
        let newest = self.unwritten.pop();
        self.unwritten.retain(Update::is_awaited);
        self.unwritten.extend(newest);
    }

    /// The data to write next.
    pub fn newest(&self) -> Option<&Bytes> {
        self.unwritten.last().map(|update| &update.data)
    }

    /// Whether a caller waits for the newest data.
    pub fn is_awaited(&self) -> bool {
        self.unwritten.last().is_some_and(Update::is_awaited)
    }

    /// The server has the newest data.
    pub fn confirm(&mut self) {
        self.unwritten.drain(..).for_each(|mut update| update.answer(Ok(())));
    }

    /// Tells the callers why their data cannot be written now, and keeps it for later.
    pub fn postpone(&mut self, reason: impl Fn() -> Error) {
        self.unwritten.iter_mut().for_each(|update| update.answer(Err(reason())));
    }

    /// Drops the newest data, and tells its caller why. Gives `error` back if there is no such data.
    pub fn refuse(&mut self, error: Error) -> Result<()> {
        self.unwritten.pop().ok_or_else(|| error.clone())?.answer(Err(error));
        Ok(())
    }
}
