use std::ops::Deref;

use super::{Cache, CacheState};

/// A value that was read from a cache, and whether the cache was following the server at that moment.
///
/// It dereferences to the value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot<T> {
    pub(super) value: T,
    pub(super) state: CacheState,
}

/// The state of a view of `cache`, which is not current while the mirrored node cannot be read.
pub(super) fn view_state(cache: &Cache) -> CacheState {
    Snapshot::of_children(cache, |_| ()).state
}

impl<T> Snapshot<T> {
    /// What `read` makes of the children in `cache`. If their parent cannot be read, their absence is not current.
    pub(super) fn of_children(cache: &Cache, read: impl FnOnce(&CacheState) -> T) -> Self {
        // The state comes first, so that a value from before a reload is never called current.
        let state = cache.state();
        let value = read(&state);
        match state {
            CacheState::Current if cache.get(cache.path()).is_err() => {
                Self { value, state: CacheState::Stale }
            }
            state => Self { value, state },
        }
    }

    /// Whether the value lacked only the changes that were on their way. If not, it may be of any age.
    pub fn is_current(&self) -> bool {
        self.state == CacheState::Current
    }

    /// The state that the cache was in.
    pub fn state(&self) -> &CacheState {
        &self.state
    }

    /// The value, current or not.
    pub fn into_inner(self) -> T {
        self.value
    }
}

impl<T> Deref for Snapshot<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: PartialEq> PartialEq<T> for Snapshot<T> {
    fn eq(&self, value: &T) -> bool {
        self.value == *value
    }
}

impl<T: IntoIterator> IntoIterator for Snapshot<T> {
    type Item = T::Item;
    type IntoIter = T::IntoIter;

    fn into_iter(self) -> T::IntoIter {
        self.value.into_iter()
    }
}
