//! What a job on a tree has done.

use std::fmt;

use super::Incomplete;
use crate::Error;

/// What a job on a tree has done so far or, in a dry run, would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// Nodes that were deleted, written or given the ACL.
    pub nodes: u64,
    /// The bytes of data in the nodes that were written, or that a dry run of a delete found.
    pub bytes: u64,
    /// How many of the written nodes were there before.
    pub existing: u64,
    /// Ephemeral nodes that a copy left out, or that are among the `nodes` of a dry run of a delete.
    pub ephemeral: u64,
    /// Further nodes whose write got no answer. Always 0 when the job succeeds.
    pub uncertain: u64,
    /// Nodes without children whose sequence counters could not be reached; see [`Numbering`](super::Numbering).
    #[serde(skip_serializing_if = "is_zero")]
    pub counters_left_out: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Progress {
    pub(super) fn conclude(self, result: Result<(), Error>) -> Result<Self, Incomplete> {
        result.map(|()| self).map_err(|cause| Incomplete { cause, done: self })
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} done", self.nodes, if self.nodes == 1 { "node" } else { "nodes" })?;
        for (count, what) in [
            (self.existing, "there before"),
            (self.ephemeral, "ephemeral found"),
            (self.uncertain, "with unknown outcome"),
        ] {
            if count > 0 {
                write!(f, ", {count} {what}")?;
            }
        }
        Ok(())
    }
}

impl actix::Message for Progress {
    type Result = ();
}

pub(super) type Observer<'a> = Box<dyn FnMut(Progress) + Send + 'a>;

/// Gives a job, which has an `observer` field and a `run` method, what all jobs have.
macro_rules! job {
    ($name:ident) => {
        impl<'a> $name<'a> {
            /// Calls `observer` as the work goes on, and at its end.
            pub fn on_progress(mut self, observer: impl FnMut($crate::tree::Progress) + Send + 'a) -> Self {
                self.observer = Box::new(observer);
                self
            }
        }

        impl<'a> IntoFuture for $name<'a> {
            type Output = Result<$crate::tree::Progress, $crate::tree::Incomplete>;
            type IntoFuture = futures_util::future::BoxFuture<'a, Self::Output>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(self.run())
            }
        }
    };
}
pub(super) use job;
