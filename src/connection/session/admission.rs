//! Which calls may join the queue.

use std::time::Instant;

use super::{Action, Life, Session};
use crate::{
    Error, ErrorKind, Result,
    connection::call::{Call, Job},
    messages::Scope,
    watcher_registry::Update,
};

/// What is failed in the queue must also be failed in the mailbox, where the queue's tail still is.
#[derive(Default)]
pub(super) struct Fence {
    number: u64,
    blocks: Blocked,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Blocked {
    #[default]
    Nothing,
    Writes,
    /// The calls were meant for a session that has expired.
    Everything,
}

impl Session {
    pub fn submit(&mut self, job: Box<dyn Job>, now: Instant) {
        let (call, fault) = Call::new(job, &self.scope, now);
        match fault.or_else(|| self.objection(&call)) {
            Some(error) => {
                if error.kind() == ErrorKind::QueueFull
                    && call.is_write()
                    && self.fence.blocks == Blocked::Nothing
                {
                    self.raise_fence(Blocked::Writes);
                }
                self.outbox.fail(call, error);
            }
            None => {
                self.sweep_by(call.deadline);
                self.waiting.push_back(call);
            }
        }
    }

    /// Whether `scope` is pinned to a session that has ended.
    pub fn has_outlived(&self, scope: &Scope) -> bool {
        scope.generation.is_some_and(|pinned| pinned < self.status.generation)
    }

    /// Fails with the cause once the client has stopped.
    pub fn check_running(&self) -> Result<()> {
        match &self.life {
            Life::Stopped { cause, .. } => Err(cause.clone()),
            _ => Ok(()),
        }
    }

    fn objection(&self, call: &Call) -> Option<Error> {
        let limits = &self.config.limits;
        let outlived = self.has_outlived(call.job.scope(&self.scope));
        let full = |setting: &str, limit: usize| {
            Some(Error::not_sent(ErrorKind::QueueFull).because(format!("limits.{setting} is {limit}")))
        };
        let kind = match &self.life {
            Life::Stopped { cause, .. } if !outlived => return Some(cause.clone()),
            _ if outlived || self.fence.blocks == Blocked::Everything => ErrorKind::SessionExpired,
            Life::Closing(_) => ErrorKind::Closed,
            _ if call.size > limits.request_size => {
                ErrorKind::RequestTooLarge { size: call.size, limit: limits.request_size }
            }
            _ if self.waiting.len() >= limits.calls_waiting => {
                return full("calls_waiting", limits.calls_waiting);
            }
            _ if self.waiting.bytes() + call.size > limits.bytes_waiting => {
                return full("bytes_waiting", limits.bytes_waiting);
            }
            _ if self.fence.blocks == Blocked::Writes && call.is_write() => ErrorKind::EarlierWriteFailed,
            _ => return None,
        };
        Some(Error::not_sent(kind))
    }

    /// Must come before the failures that cause it: they are then held until it has passed, so a retry gets through.
    pub(super) fn raise_fence(&mut self, blocks: Blocked) {
        self.fence = Fence { number: self.fence.number + 1, blocks: blocks.max(self.fence.blocks) };
        self.actions.push_back(Action::Fence(self.fence.number));
        self.outbox.push(Update::Barrier);
    }

    pub fn handle_fence(&mut self, number: u64) {
        if number == self.fence.number {
            self.fence.blocks = Blocked::Nothing;
        }
    }

    pub(super) fn fail_waiting(&mut self, error: &Error, condemned: impl FnMut(&Call) -> bool) {
        for call in self.waiting.extract(condemned) {
            self.outbox.fail(call, error.clone());
        }
    }
}
