//! The mailboxes behind the addresses of narrowed handles. An actix address carries nothing but its mailbox, so each
//! such handle needs one of its own for its scope to apply.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use actix::dev::{Envelope, channel::AddressReceiver};
use futures_util::{
    StreamExt,
    stream::{LocalBoxStream, SelectAll, poll_fn},
};

use super::{Command, Connection, Control, Inbox};
use crate::session::Scope;

/// After this many messages the link gets its turn, as it does with the actor's own mailbox.
const MESSAGES_PER_TURN: usize = 256;

type Scoped = (Envelope<Connection>, Arc<Scope>);

#[derive(Default)]
pub(super) struct ScopedMailboxes {
    mailboxes: SelectAll<LocalBoxStream<'static, Scoped>>,
    /// Commands that must come after every message that was sent before them, to whichever mailbox.
    deferred: Vec<Command>,
    taken_this_turn: usize,
}

impl ScopedMailboxes {
    /// It goes away with its last address.
    pub fn add(&mut self, mut mailbox: AddressReceiver<Connection>, scope: Arc<Scope>) {
        let messages = poll_fn(move |cx| match mailbox.poll_next_unpin(cx) {
            Poll::Pending if !mailbox.connected() && mailbox.is_empty() => Poll::Ready(None),
            polled => polled.map(|message| Some((message?, scope.clone()))),
        });
        self.mailboxes.push(messages.boxed_local());
    }

    pub fn is_empty(&self) -> bool {
        self.mailboxes.is_empty()
    }

    /// Returns the command, unless it has to wait for these mailboxes.
    #[inline]
    pub fn pass(&mut self, command: Command) -> Option<Command> {
        match &command {
            Command::Control(control)
                if !self.is_empty()
                    && matches!(**control, Control::Marker(_) | Control::Close(..) | Control::Detach(..)) =>
            {
                self.deferred.push(command);
                None
            }
            _ => Some(command),
        }
    }

    /// The next message of this turn. Once there is none left, the deferred commands go to `inbox`.
    pub fn poll_next(&mut self, inbox: &Inbox, cx: &mut Context<'_>) -> Option<Scoped> {
        if self.taken_this_turn == MESSAGES_PER_TURN {
            cx.waker().wake_by_ref();
        } else if !self.is_empty()
            && let Poll::Ready(Some(message)) = self.mailboxes.poll_next_unpin(cx)
        {
            self.taken_this_turn += 1;
            return Some(message);
        } else {
            inbox.borrow_mut().extend(self.deferred.drain(..));
        }
        self.taken_this_turn = 0;
        None
    }
}
