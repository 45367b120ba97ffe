//! The commands that have left actix's mailbox. Handlers only put them here, and the driver takes them out. So all work is
//! done in one place, where a panic is caught and `now` is read once.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
};

use super::{Command, Control};

#[derive(Default)]
pub(super) struct Inbox {
    ready: RefCell<VecDeque<Command>>,
    deferred: RefCell<Vec<Command>>,
    defers_closes: Cell<bool>,
}

impl Inbox {
    #[inline]
    pub fn push(&self, command: Command) {
        match &command {
            Command::Control(control)
                if self.defers_closes.get()
                    && matches!(**control, Control::Close(..) | Control::Detach(..)) =>
            {
                self.defer(command)
            }
            _ => self.ready.borrow_mut().push_back(command),
        }
    }

    #[inline]
    pub fn pop(&self) -> Option<Command> {
        self.ready.borrow_mut().pop_front()
    }

    /// Has `command` come through the mailbox, behind every message that has been sent to any of the actor's addresses.
    pub fn defer(&self, command: Command) {
        self.deferred.borrow_mut().push(command);
    }

    /// Call it once there is a scoped mailbox: a close may then arrive before calls that were made earlier.
    pub fn defer_closes(&self) {
        self.defers_closes.set(true);
    }

    pub fn take_deferred(&self) -> Vec<Command> {
        self.deferred.take()
    }

    /// Takes back deferred commands that have come through the mailbox.
    pub fn resume(&self, deferred: Vec<Command>) {
        self.ready.borrow_mut().extend(deferred);
    }
}
