//! What a test sees of the frames, and says about them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::{Frame, Verdict};
use crate::Result;
use crate::wait::{lock, poll};

type Hook = Arc<Mutex<dyn FnMut(&Frame) -> Verdict + Send>>;

#[derive(Default)]
pub(super) struct Hooks {
    hook: Mutex<Option<Hook>>,
    recordings: Mutex<Vec<Weak<Mutex<Vec<Frame>>>>>,
}

/// The frames that have reached a [`Proxy`](crate::Proxy) since [`record`](crate::Proxy::record),
/// whatever became of them. Dropping it stops the recording.
#[derive(Debug)]
pub struct Recording(Arc<Mutex<Vec<Frame>>>);

/// Tells whether the frame that [`Proxy::once`](crate::Proxy::once) waits for has come.
#[derive(Clone, Debug)]
pub struct Trap(Arc<AtomicBool>);

impl Hooks {
    pub(super) fn set(&self, hook: impl FnMut(&Frame) -> Verdict + Send + 'static) {
        *lock(&self.hook) = Some(Arc::new(Mutex::new(hook)));
    }

    pub(super) fn clear(&self) {
        *lock(&self.hook) = None;
    }

    pub(super) fn set_trap(
        &self,
        mut matches: impl FnMut(&Frame) -> bool + Send + 'static,
        verdict: Verdict,
    ) -> Trap {
        let trap = Trap(Arc::default());
        let sprung = trap.clone();
        self.set(move |frame| {
            if sprung.has_sprung() || !matches(frame) {
                return Verdict::Pass;
            }
            sprung.0.store(true, Ordering::SeqCst);
            verdict.clone()
        });
        trap
    }

    pub(super) fn record(&self) -> Recording {
        let recording = Recording(Arc::default());
        lock(&self.recordings).push(Arc::downgrade(&recording.0));
        recording
    }

    pub(super) fn judge(&self, frame: &Frame) -> Verdict {
        lock(&self.recordings)
            .retain(|frames| frames.upgrade().map(|frames| lock(&frames).push(frame.clone())).is_some());
        // Taken out of its slot first, so that a hook may replace itself.
        let hook = lock(&self.hook).clone();
        hook.map_or(Verdict::Pass, |hook| lock(&hook)(frame))
    }
}

impl Recording {
    /// The frames of both directions, in the order that they came.
    pub fn frames(&self) -> Vec<Frame> {
        lock(&self.0).clone()
    }

    /// The opcodes of the requests, pings included.
    pub fn opcodes(&self) -> Vec<i32> {
        lock(&self.0).iter().filter_map(|frame| frame.opcode).collect()
    }
}

impl Trap {
    /// Whether the frame has come.
    pub fn has_sprung(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    /// Blocks until the frame has come. The client must be running on another thread.
    pub fn wait(&self) -> Result<()> {
        poll("the frame that the proxy is to catch", || Ok(self.has_sprung().then_some(())))
    }
}
