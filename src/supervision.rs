//! Turns a panic into a restart. An actix `Supervisor` restarts an actor that stops, but a panic only kills it.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
};

/// Runs `work`. After a panic it returns the message, and the actor must stop and put its state right.
pub(crate) fn contain<T>(actor: &str, work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| report(actor, &*panic))
}

/// For a `Drop` that wakes a task. It may run during a panic, where a second one would abort the process.
pub(crate) fn in_drop(work: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(work));
}

pub(crate) fn report(actor: &str, panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
    let message = format!("the {actor} actor panicked: {}", text.unwrap_or("no message"));
    // The subscriber may be the very thing that panics.
    let _ = catch_unwind(|| tracing::error!("{message}; restarting it"));
    message
}
