//! The handles' way into the Connection's mailbox.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use actix::{Addr, Message};
use parking_lot::Mutex;

use super::{Command, Connection, Order};

/// Sends commands in bundles: while one waits in the mailbox, later commands join it at the cost of a push.
#[derive(Default)]
pub(crate) struct Mail {
    /// Not empty exactly while a [`Bundle`] is in the mailbox.
    bundled: Mutex<Vec<Order>>,
    address_is_out: AtomicBool,
}

impl Mail {
    pub fn send(self: &Arc<Self>, addr: &Addr<Connection>, command: Command) {
        if self.address_is_out.load(Ordering::Relaxed) {
            return addr.do_send(command);
        }
        let mut bundled = self.bundled.lock();
        bundled.push(command.0);
        // Sent under the lock, so that whoever joins finds it in the mailbox. A refused one takes the lock itself.
        let refused = (bundled.len() == 1).then(|| addr.try_send(Bundle(Some(self.clone()))));
        drop(bundled);
        drop(refused);
    }

    /// Others can write to the mailbox from now on, and a command that joined a bundle could overtake them.
    pub fn stop_bundling(&self) {
        if !self.address_is_out.load(Ordering::Relaxed) {
            self.address_is_out.store(true, Ordering::Relaxed);
        }
    }
}

pub(super) struct Bundle(Option<Arc<Mail>>);

impl Bundle {
    /// Takes the commands, and leaves `spare`, which must be empty, for the next.
    pub fn open(&mut self, spare: Vec<Order>) -> Vec<Order> {
        self.0.take().map(|mail| std::mem::replace(&mut *mail.bundled.lock(), spare)).unwrap_or_default()
    }
}

// If the actor is gone, dropping the commands answers their callers.
impl Drop for Bundle {
    fn drop(&mut self) {
        self.open(Vec::new());
    }
}

impl Message for Bundle {
    type Result = ();
}
