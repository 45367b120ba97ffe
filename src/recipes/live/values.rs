//! The last good value of each node of a cache.

use std::{collections::BTreeMap, sync::Arc};

use serde::de::DeserializeOwned;

use crate::{
    Error, path,
    recipes::{Cache, CachedNode},
};

/// The nodes by name.
pub(super) struct Values<V>(BTreeMap<String, Value<V>>);

struct Value<V> {
    good: Option<Arc<V>>,
    /// The node as it was last parsed, or `None` while it cannot be read.
    parsed: Option<CachedNode>,
    error: Option<Error>,
}

impl<V> Default for Value<V> {
    fn default() -> Self {
        Self { good: None, parsed: None, error: None }
    }
}

impl<V: DeserializeOwned> Values<V> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn good(&self) -> impl Iterator<Item = (&str, &Arc<V>)> {
        self.0.iter().filter_map(|(name, value)| Some((name.as_str(), value.good.as_ref()?)))
    }

    /// Takes over the nodes at `depth` 0 or 1 of `cache`. Returns whether a good value has changed, and all errors.
    pub fn update(&mut self, cache: &Cache, depth: usize) -> (bool, Vec<Error>) {
        let (nodes, unreadable) = match at_one_moment(cache, depth) {
            Ok(found) => found,
            Err(error) => return (false, vec![error]),
        };
        let (mut before, mut has_changed) = (std::mem::take(&mut self.0), false);
        for node in nodes {
            let (name, mut value) = (node.name().to_owned(), before.remove(node.name()).unwrap_or_default());
            has_changed |= value.parse(node);
            self.0.insert(name, value);
        }
        for (name, error) in unreadable {
            let good = before.remove(&name).and_then(|value| value.good);
            self.0.insert(name, Value { good, parsed: None, error: Some(error) });
        }
        has_changed |= before.values().any(|value| value.good.is_some());
        (has_changed, self.0.values().filter_map(|value| value.error.clone()).collect())
    }
}

impl<V: DeserializeOwned> Value<V> {
    /// Returns whether there is a new good value.
    fn parse(&mut self, node: CachedNode) -> bool {
        let is_new = self.parsed.as_ref() != Some(&node);
        if is_new {
            let parsed = node.json().inspect_err(|error| tracing::warn!(%error, "a live value is not valid"));
            self.error = parsed.map(|value| self.good = Some(Arc::new(value))).err();
        }
        self.parsed = Some(node);
        is_new && self.error.is_none()
    }
}

/// The readable nodes, and the names and errors of the others.
type Listing = (Vec<CachedNode>, Vec<(String, Error)>);

/// It fails if the cache's own path cannot be read.
fn at_one_moment(cache: &Cache, depth: usize) -> Result<Listing, Error> {
    loop {
        let hidden = cache.unreadable();
        let nodes = match depth {
            0 => Vec::from_iter(cache.get(cache.path())?),
            _ => cache.children_of(cache.path())?,
        };
        let errors =
            hidden.iter().filter_map(|node| Some((path::name(node).to_owned(), cache.get(node).err()?)));
        let errors: Vec<_> = errors.collect();
        // A node that moved between the two lists would count as deleted, and lose its last good value.
        if errors.len() == hidden.len() && hidden == cache.unreadable() {
            return Ok((nodes, errors));
        }
    }
}
