//! The watches of one connection.

use std::{collections::BTreeSet, iter::successors};

use super::{ChangeKind, Code, Tree, release::Release, request::Restore, tree::split};

/// How long a watch lasts and how far it reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchMode {
    /// It ends with its first event.
    OneShot,
    /// It stays.
    Persistent,
    /// It stays, and covers the node's descendants.
    Recursive,
}

/// Which of the server's two tables a watch is in. A persistent watch is in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchTable {
    /// Creation, deletion and changes of data.
    Data,
    /// Deletion and changes of children.
    Child,
}

use WatchMode::{OneShot, Persistent, Recursive};
use WatchTable::{Child, Data};

const MODES: [WatchMode; 3] = [OneShot, Persistent, Recursive];

pub(super) struct Watches {
    release: Release,
    /// The watched paths, by table and then by mode.
    paths: [[BTreeSet<String>; 3]; 2],
}

impl Watches {
    pub fn new(release: Release) -> Self {
        Self { release, paths: Default::default() }
    }

    fn has(&self, table: WatchTable, mode: WatchMode, path: &str) -> bool {
        self.paths[table as usize][mode as usize].contains(path)
    }

    fn take(&mut self, table: WatchTable, mode: WatchMode, path: &str) -> bool {
        self.paths[table as usize][mode as usize].remove(path)
    }

    pub fn list(&self) -> impl Iterator<Item = (&str, WatchTable, WatchMode)> {
        [Data, Child].into_iter().flat_map(move |table| {
            MODES.into_iter().flat_map(move |mode| {
                self.paths[table as usize][mode as usize].iter().map(move |path| (path.as_str(), table, mode))
            })
        })
    }

    pub fn set(&mut self, table: WatchTable, mode: WatchMode, path: &str) {
        if !self.release.has_independent_watch_modes() {
            for mode in MODES {
                self.take(table, mode, path);
            }
        }
        self.paths[table as usize][mode as usize].insert(path.into());
    }

    /// `addWatch`.
    pub fn add(&mut self, mode: WatchMode, path: &str) {
        self.set(Data, mode, path);
        if mode == Persistent || !self.release.has_independent_watch_modes() {
            self.set(Child, mode, path);
        }
    }

    /// The entries that a watcher type of `checkWatches` and `removeWatches` stands for.
    fn select(&self, watcher_type: i32) -> Result<Vec<(WatchTable, WatchMode)>, Code> {
        let (tables, modes): (&[_], &[_]) = match (watcher_type, self.release.has_independent_watch_modes()) {
            (1, true) => (&[Child], &[OneShot]),
            (1, false) => (&[Child], &MODES),
            (2, true) => (&[Data], &[OneShot]),
            (2, false) => (&[Data], &MODES),
            (3, _) => (&[Data, Child], &MODES),
            (4, true) => (&[Data, Child], &[Persistent]),
            (5, true) => (&[Data], &[Recursive]),
            _ => return Err(Code::MarshallingError),
        };
        Ok(tables.iter().flat_map(|table| modes.iter().map(|mode| (*table, *mode))).collect())
    }

    pub fn check(&self, watcher_type: i32, path: &str) -> Result<(), Code> {
        let found = self.select(watcher_type)?.into_iter().any(|(table, mode)| self.has(table, mode, path));
        found.then_some(()).ok_or(Code::NoWatcher)
    }

    pub fn remove(&mut self, watcher_type: i32, path: &str) -> Result<(), Code> {
        self.check(watcher_type, path)?;
        for (table, mode) in self.select(watcher_type)? {
            self.take(table, mode, path);
        }
        Ok(())
    }

    /// Whether a change is to be reported. It uses up the one-shot watches that it matches.
    pub fn trigger(&mut self, kind: ChangeKind, path: &str) -> bool {
        let mut direct = |table| self.take(table, OneShot, path) | self.has(table, Persistent, path);
        let found = match kind {
            ChangeKind::AclSet => return false,
            ChangeKind::ChildrenChanged => return direct(Child),
            ChangeKind::Created | ChangeKind::DataSet => direct(Data),
            ChangeKind::Deleted => direct(Data) | direct(Child),
        };
        let mut lineage =
            successors(Some(path), |path| split(path).filter(|_| *path != "/").map(|(parent, _)| parent));
        found
            || lineage.any(|path| {
                self.has(Data, Recursive, path)
                    || (kind == ChangeKind::Deleted && self.has(Child, Recursive, path))
            })
    }

    /// `setWatches`: sets the watches again, and returns the events of those that the tree has overtaken.
    pub fn restore<'a>(&mut self, restore: &'a Restore, tree: &Tree) -> Vec<(ChangeKind, &'a str)> {
        let mut missed = Vec::new();
        let mut one_shot = |table, path: &'a str, event| match event {
            Some(kind) => missed.push((kind, path)),
            None => self.set(table, OneShot, path),
        };
        let since = |zxid: Option<i64>, kind| match zxid {
            None => Some(ChangeKind::Deleted),
            Some(zxid) => (zxid > restore.last_zxid).then_some(kind),
        };
        for path in &restore.data {
            one_shot(Data, path, since(tree.node(path).map(|node| node.mzxid), ChangeKind::DataSet));
        }
        for path in &restore.exist {
            one_shot(Data, path, tree.node(path).map(|_| ChangeKind::Created));
        }
        for path in &restore.child {
            one_shot(Child, path, since(tree.node(path).map(|node| node.pzxid), ChangeKind::ChildrenChanged));
        }
        restore.persistent.iter().for_each(|path| self.add(Persistent, path));
        restore.recursive.iter().for_each(|path| self.add(Recursive, path));
        missed
    }
}
