//! Keeps a hole out of a caller's pipelined writes when the handle itself refuses one, as too large for instance.
//!
//! Such a write never reaches the session's queue, so the write barrier cannot tell which writes are behind it. They are
//! those that the same task makes before it has looked at the reply. Other tasks are not held back.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread::{self, ThreadId},
};

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Caller {
    Task(tokio::task::Id),
    Thread(ThreadId),
}

impl Caller {
    fn current() -> Self {
        tokio::task::try_id().map_or_else(|| Self::Thread(thread::current().id()), Self::Task)
    }
}

/// The callers that have yet to see the refusal of a write.
#[derive(Debug, Default)]
pub(crate) struct Refusals {
    callers: Mutex<HashSet<Caller>>,
    /// Spares each write the lock.
    has_any: AtomicBool,
}

impl Refusals {
    /// Holds back the writes of the current caller until the result is dropped. `None` if they are held back already.
    pub fn note(self: &Arc<Self>) -> Option<Box<UnseenRefusal>> {
        let (caller, mut callers) = (Caller::current(), self.callers.lock());
        self.has_any.store(true, SeqCst);
        callers.insert(caller).then(|| Box::new(UnseenRefusal(self.clone(), caller)))
    }

    #[inline]
    pub fn hold_back_caller(&self) -> bool {
        self.has_any.load(SeqCst) && self.callers.lock().contains(&Caller::current())
    }
}

/// Kept by the reply to a refused write, in a box, so that other replies stay small.
pub(crate) struct UnseenRefusal(Arc<Refusals>, Caller);

impl Drop for UnseenRefusal {
    fn drop(&mut self) {
        let mut callers = self.0.callers.lock();
        callers.remove(&self.1);
        self.0.has_any.store(!callers.is_empty(), SeqCst);
    }
}
