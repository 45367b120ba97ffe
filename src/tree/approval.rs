//! Holds a job to what its dry run has counted.

use std::{
    collections::HashSet,
    hash::{BuildHasher, Hash},
    sync::Arc,
};

use parking_lot::Mutex;

use super::end::End;
use crate::{Error, ErrorKind, Outcome, Result};

/// The nodes that a dry run would delete or overwrite, as they were then.
///
/// Give it to a dry run, which fills it, and ask someone about the counts. Then give it to the same job without
/// `dry_run`. That job leaves each node alone that was not counted or has changed since, and then fails as
/// [`BadVersion`](ErrorKind::BadVersion). Clones share their nodes.
///
/// It keeps a hash of eight bytes for a node, whatever the size of its path and data.
#[derive(Clone, Default)]
pub struct Approval(Arc<Mutex<HashSet<u64>>>);

/// What a job may do to a node.
#[derive(Clone, Copy, Hash)]
pub(super) enum Action {
    Delete,
    Overwrite,
    /// Whatever a followed sync finds done to the source's node.
    Follow,
}

/// One run's use of an [`Approval`]. Without one, it admits everything.
pub(super) struct Gate {
    approval: Option<Approval>,
    is_dry: bool,
    /// The first node that was spared, and how many more there were.
    spared: Option<(String, u64)>,
}

impl Gate {
    pub fn new(approval: Option<Approval>, is_dry: bool) -> Self {
        Self { approval, is_dry, spared: None }
    }

    /// Whether there is an approval that can refuse a node.
    pub fn is_binding(&self) -> bool {
        self.approval.is_some() && !self.is_dry
    }

    /// Whether the job may go ahead with a node in this `state`. A dry run notes it, and always may.
    pub fn admit(&mut self, action: Action, path: &str, state: impl Hash) -> bool {
        if self.is_dry {
            self.approve(action, path, state);
        } else if !self.is_approved(action, path, state) {
            self.spare(path);
            return false;
        }
        true
    }

    pub fn approve(&self, action: Action, path: &str, state: impl Hash) {
        if let Some(Approval(hashes)) = &self.approval {
            let mut hashes = hashes.lock();
            // The set's own key is random, so no one can choose a node that passes for another.
            let hash = hashes.hasher().hash_one((action, path, state));
            hashes.insert(hash);
        }
    }

    pub fn is_approved(&self, action: Action, path: &str, state: impl Hash) -> bool {
        self.approval.as_ref().is_none_or(|Approval(hashes)| {
            let hashes = hashes.lock();
            hashes.contains(&hashes.hasher().hash_one((action, path, state)))
        })
    }

    pub fn spare(&mut self, path: &str) {
        match &mut self.spared {
            Some((_, more)) => *more += 1,
            None => self.spared = Some((path.to_owned(), 0)),
        }
    }

    /// Fails if a node was spared. `root` is given if the paths start from it.
    pub fn check(&self, operation: &'static str, root: Option<&End>) -> Result<()> {
        let Some((path, more)) = &self.spared else { return Ok(()) };
        let path = root.map_or_else(|| path.clone(), |root| root.below(path));
        let error = Error::new(ErrorKind::BadVersion, Outcome::Refused).with_source(Spared { more: *more });
        Err(error.during(operation, Some(&path)))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it was not among the nodes that were counted, or has changed since, so it stays{}", others(*.more))]
struct Spared {
    more: u64,
}

fn others(count: u64) -> String {
    if count == 0 { String::new() } else { format!(" with {count} more") }
}

/// Whether a job has failed because its approval did not cover a node.
pub(super) fn is_unapproved(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|source| source.is::<Spared>())
}
