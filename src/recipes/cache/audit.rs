//! Looks for the changes that cause no event.
//!
//! A change of an ACL causes none, and newer servers send none for a node that the client may not read. A node that
//! turns unreadable and is then deleted would therefore stay in the mirror. The parent's stat shows such a deletion,
//! so each audit reads that of every parent. It reads the other nodes in turns.

use std::collections::BTreeSet;

use futures_util::{FutureExt, TryFutureExt, future::join_all};

use super::{
    extent::Extent,
    key::Key,
    mirror::{Mirror, is_unreadable},
    reads_at_once,
    store::Store,
};
use crate::{Client, ErrorKind, Result, Stat, path};

/// How many nodes each audit reads beside the parents.
const NODES_IN_TURN: usize = 256;
/// A value above this size is not downloaded for its stat.
const LARGE_VALUE: usize = 4096;

pub(super) struct Auditor {
    extent: Extent,
    store: Store,
    /// The first of the nodes whose turn is next.
    turn: Key,
}

impl Auditor {
    pub fn new(extent: Extent, store: Store) -> Self {
        Self { extent, store, turn: Key::default() }
    }

    /// Adds the paths at which the mirror differs from the server, even if it fails later. Events may be on their way for some.
    pub async fn run(&mut self, zk: &Client, differing: &mut Vec<String>) -> Result<()> {
        for keys in self.choose().chunks(reads_at_once(zk)) {
            let stats = join_all(keys.iter().map(|key| self.stat(zk, key)).collect::<Vec<_>>()).await;
            let mut to_list = Vec::new();
            for (key, stat) in keys.iter().zip(stats) {
                let (mirror, path) = (self.store.read(), key.to_path());
                match stat {
                    Ok(Some(stat)) if mirror.get(key).is_some_and(|node| node.has_stat(&stat)) => {
                        let listed = mirror.parents().get(key);
                        let has_changed = listed.map_or(stat.num_children > 0, |pzxid| *pzxid != stat.pzxid);
                        if has_changed && self.extent.includes_children_of(&path) {
                            to_list.push((path, stat.pzxid));
                        }
                    }
                    Ok(Some(stat))
                        if mirror.get(key).is_some() && self.extent.includes_children_of(&path) =>
                    {
                        to_list.push((path.clone(), stat.pzxid));
                        differing.push(path);
                    }
                    Ok(None) if !mirror.knows(key) => {}
                    Err(error) if !is_unreadable(&error) => return Err(error),
                    Err(_) if mirror.unreadable().contains_key(key) => {}
                    _ => differing.push(path),
                }
            }
            self.compare_children(zk, to_list, differing).await?;
        }
        Ok(())
    }

    fn choose(&mut self) -> Vec<Key> {
        let mirror = self.store.read();
        let mut in_turn: Vec<_> = mirror.keys_from(&self.turn).take(NODES_IN_TURN + 1).cloned().collect();
        self.turn = if in_turn.len() > NODES_IN_TURN { in_turn.pop() } else { None }.unwrap_or_default();
        let forbidden = mirror.unreadable().iter().filter(|(_, error)| error.kind() == ErrorKind::NoAuth);
        let always = mirror.parents().keys().chain(forbidden.map(|(key, _)| key)).cloned();
        let root = Some(Key::new(&self.extent.path)).filter(|root| !mirror.unreadable().contains_key(root));
        always.chain(in_turn).chain(root).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn stat(&self, zk: &Client, key: &Key) -> impl Future<Output = Result<Option<Stat>>> + use<> {
        if self.store.read().get(key).is_some_and(|node| node.data_length() > LARGE_VALUE) {
            return zk.exists(key.to_path()).left_future();
        }
        let read = zk.batched().get(key.to_path()).map_ok(|(_, stat)| Some(stat));
        let absent =
            |error: crate::Error| if error.kind() == ErrorKind::NoNode { Ok(None) } else { Err(error) };
        read.map(move |result| result.or_else(absent)).right_future()
    }

    async fn compare_children(
        &self,
        zk: &Client,
        parents: Vec<(String, i64)>,
        differing: &mut Vec<String>,
    ) -> Result<()> {
        let batched = zk.batched();
        let listings: Vec<_> = parents.iter().map(|(path, _)| batched.children(path)).collect();
        let mut listed = Vec::new();
        for ((parent, pzxid), listing) in parents.into_iter().zip(listings) {
            let key = Key::new(&parent);
            match listing.await {
                Ok(names) => {
                    let is_system = |path: &String| path == "/zookeeper" && zk.root() == "/";
                    let paths =
                        names.iter().map(|name| path::join(&parent, name)).filter(|path| !is_system(path));
                    let on_server: BTreeSet<_> = paths.map(|path| Key::new(&path)).collect();
                    let mirrored = known_children(&self.store.read(), &key);
                    differing.extend(on_server.symmetric_difference(&mirrored).map(Key::to_path));
                }
                Err(error) if error.kind() == ErrorKind::NoNode || is_unreadable(&error) => {
                    differing.push(parent)
                }
                Err(error) => return Err(error),
            }
            listed.push((key, pzxid));
        }
        let note =
            |mirror: &mut Mirror| listed.into_iter().for_each(|(key, pzxid)| mirror.note_listed(key, pzxid));
        self.store.change(note).await
    }
}

fn known_children(mirror: &Mirror, parent: &Key) -> BTreeSet<Key> {
    let unreadable = mirror.unreadable().range(parent.next()..parent.after_subtree()).map(|(key, _)| key);
    let unreadable = unreadable.filter(|key| parent.levels_to(key) == Some(1));
    mirror.children(parent).map(|(key, _)| key).chain(unreadable).cloned().collect()
}
