//! The spans and the measurements of calls and recipes.

#[cfg_attr(not(feature = "metrics"), path = "no_meter.rs")]
mod meter;

use tracing::{Span, field::Empty};

#[cfg(feature = "recipes")]
pub(crate) use self::meter::Tally;
pub(crate) use self::meter::{Meter, Stopwatch};
use crate::ErrorKind;

/// Something of which a client has a number at any moment.
#[cfg(any(feature = "metrics", feature = "recipes"))]
#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    HoldsHeld,
    HoldsInDoubt,
    CachesCurrent,
    CachesStale,
    CachesStopped,
    CachedNodes,
}

/// The span and the duration of one call.
pub(crate) struct CallTrace {
    /// Boxed, so that calls do not pay for its size while spans are off.
    span: Option<Box<Span>>,
    stopwatch: Stopwatch,
}

impl CallTrace {
    /// Starts a child of this thread's current span.
    #[inline]
    pub fn start(operation: &'static str, path: Option<&str>) -> Self {
        let span = tracing::debug_span!("zookeeper.call", operation, path, error = Empty);
        Self { span: (!span.is_disabled()).then(|| Box::new(span)), stopwatch: Stopwatch::start() }
    }

    #[inline]
    pub fn finish(self, meter: &Meter, operation: &'static str, error: Option<ErrorKind>) {
        if let Some(span) = &self.span {
            record_error(span, error);
        }
        meter.record_call(operation, self.stopwatch, error);
    }
}

/// The span of one step of a recipe, such as taking a lock.
#[cfg(feature = "recipes")]
pub(crate) fn recipe_span(operation: &'static str, path: Option<&str>) -> Span {
    tracing::debug_span!("zookeeper.recipe", operation, path, error = Empty)
}

/// A span gets only an error's kind, because its text may quote a node's data.
pub(crate) fn record_error(span: &Span, error: Option<ErrorKind>) {
    if let Some(kind) = error {
        span.record("error", kind.name());
    }
}
