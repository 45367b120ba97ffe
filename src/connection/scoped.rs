//! The mailboxes behind the addresses of narrowed handles. An actix address carries nothing but its mailbox, so each
//! such handle needs one of its own for its scope to apply.
//!
//! Their commands are forwarded to the actor's own mailbox. That stays the one queue on whose order the write barrier
//! and a close rely.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    task::{Context, Poll},
};

use actix::{
    Addr, Handler, Message,
    dev::{Envelope, channel::AddressReceiver},
};
use futures_util::{FutureExt, Stream, StreamExt, stream::SelectAll};

use super::Connection;
use crate::session::Scope;

/// After this many messages the link gets its turn, as it does with the actor's own mailbox.
const MESSAGES_PER_TURN: usize = 256;

pub(super) type Scoped = (Envelope<Connection>, Arc<Scope>);

/// A mailbox whose messages get `scope`. It ends with its last address.
pub(crate) struct ScopedMailbox {
    pub receiver: AddressReceiver<Connection>,
    pub scope: Arc<Scope>,
}

impl Stream for ScopedMailbox {
    type Item = Scoped;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Scoped>> {
        match self.receiver.poll_next_unpin(cx) {
            Poll::Pending if !self.receiver.connected() && self.receiver.is_empty() => Poll::Ready(None),
            polled => polled.map(|message| Some((message?, self.scope.clone()))),
        }
    }
}

pub(super) struct ScopedMailboxes {
    mailboxes: SelectAll<ScopedMailbox>,
    /// New mailboxes bypass the actor's own, as their messages count from the moment that they are sent.
    added: mpsc::Receiver<ScopedMailbox>,
}

impl ScopedMailboxes {
    pub fn new(added: mpsc::Receiver<ScopedMailbox>) -> Self {
        Self { mailboxes: SelectAll::new(), added }
    }

    pub fn is_empty(&self) -> bool {
        self.mailboxes.is_empty()
    }

    /// Gives `handle` the messages of one turn.
    pub fn take_turn(&mut self, cx: &mut Context<'_>, mut handle: impl FnMut(Scoped)) {
        self.mailboxes.extend(self.added.try_iter());
        if self.is_empty() {
            return;
        }
        for _ in 0..MESSAGES_PER_TURN {
            let Poll::Ready(Some(message)) = self.mailboxes.poll_next_unpin(cx) else { return };
            handle(message);
        }
        cx.waker().wake_by_ref();
    }

    /// Gives `handle` every message that has been sent so far.
    pub fn drain(&mut self, mut handle: impl FnMut(Scoped)) {
        self.mailboxes.extend(self.added.try_iter());
        for mailbox in self.mailboxes.iter_mut().filter(|mailbox| !mailbox.receiver.is_empty()) {
            let is_drained = Arc::<AtomicBool>::default();
            Addr::new(mailbox.receiver.sender()).do_send(DrainEnd(is_drained.clone()));
            while !is_drained.load(Ordering::Relaxed)
                && let Some(message) = mailbox.next().now_or_never().flatten()
            {
                handle(message);
            }
        }
    }
}

/// Ends the drain of a mailbox, which busy senders may never let run empty.
struct DrainEnd(Arc<AtomicBool>);

impl Message for DrainEnd {
    type Result = ();
}

impl Handler<DrainEnd> for Connection {
    type Result = ();

    fn handle(&mut self, DrainEnd(is_drained): DrainEnd, _: &mut Self::Context) {
        is_drained.store(true, Ordering::Relaxed);
    }
}
