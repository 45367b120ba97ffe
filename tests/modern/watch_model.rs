//! Any mix of watches, set and dropped in any order and across reconnects, sees what a model says.

use std::collections::BTreeMap;

use actix_zookeeper::{
    Client, ErrorKind, EventKind, Result, Watch,
    messages::{CheckWatches, Exists, GetChildren, GetData, RemoveWatches},
    path,
    watch::WatchKind::{self, *},
};
use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::{
    common::until,
    property::check,
    support::{Rig, seen},
};

const PATHS: [&str; 4] = ["/a", "/a/b", "/a/b/c", "/a/d"];

type Path = &'static str;

#[derive(Clone, Copy, Debug)]
enum Write {
    /// Creates the node or deletes it.
    Toggle(Path),
    Set(Path),
}

/// Nothing is awaited between two steps, so they race each other and the replies.
#[derive(Clone, Debug)]
enum Step {
    Watch(Path, WatchKind),
    Drop(usize),
    Remove(Path, Option<WatchKind>),
    Write(Write),
    Compare,
    Outage(Vec<Write>),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let path = || prop_oneof![Just("/a"), select(&PATHS[..])];
    let kind = || select(&[Data, Creation, Children, Persistent, Recursive][..]);
    let write =
        || prop_oneof![2 => select(&PATHS[..]).prop_map(Write::Toggle), 1 => path().prop_map(Write::Set)];
    let step = prop_oneof![
        12 => (path(), kind()).prop_map(|(path, kind)| Step::Watch(path, kind)),
        10 => (0..8usize).prop_map(Step::Drop),
        1 => (path(), proptest::option::of(kind())).prop_map(|(path, kind)| Step::Remove(path, kind)),
        14 => write().prop_map(Step::Write),
        8 => Just(Step::Compare),
        1 => vec(write(), 0..5).prop_map(Step::Outage),
    ];
    vec(step, 1..150)
}

enum Handle {
    Coming(BoxFuture<'static, Result<Watch>>),
    Here(Watch),
}

struct Watcher {
    path: Path,
    kind: WatchKind,
    handle: Handle,
    ended: bool,
    due: Vec<String>,
    /// The node lost its children and then went, unheard: either event is true.
    either_event: bool,
}

impl Watcher {
    fn hear(&mut self, event: EventKind, path: &str) {
        let of_children = event == EventKind::ChildrenChanged;
        let hears = match self.kind {
            Recursive => !of_children && path::strip_root(path, self.path).is_some(),
            _ if path != self.path => false,
            Persistent => true,
            Children => of_children || event == EventKind::Deleted,
            Data | Creation => !of_children,
        };
        if hears && !self.ended {
            self.due.push(format!("{event:?} {path}"));
            self.ended = !matches!(self.kind, Persistent | Recursive);
        }
    }
}

/// When a node's data and its list of children last changed.
#[derive(Clone, Copy)]
struct Node {
    data: u32,
    children: u32,
}

#[derive(Default)]
struct Model {
    clock: u32,
    nodes: BTreeMap<Path, Node>,
    watchers: Vec<Watcher>,
    replies: Vec<BoxFuture<'static, Result<()>>>,
}

impl Model {
    /// Sends the write if it can succeed, and returns its events.
    fn write(&mut self, zk: &Client, write: Write) -> Vec<(EventKind, Path)> {
        self.clock += 1;
        let path = match write {
            Write::Toggle(path) => path,
            Write::Set(path) => {
                let Some(node) = self.nodes.get_mut(path) else { return Vec::new() };
                node.data = self.clock;
                self.replies.push(zk.set(path, "").map_ok(drop).boxed());
                return vec![(EventKind::DataChanged, path)];
            }
        };
        let parent = path::parent(path).unwrap();
        let is_orphan = parent != "/" && !self.nodes.contains_key(parent);
        if is_orphan || self.nodes.keys().any(|other| path::parent(other) == Some(path)) {
            return Vec::new();
        }
        self.nodes.entry(parent).and_modify(|node| node.children = self.clock);
        let event = if self.nodes.remove(path).is_some() {
            self.replies.push(zk.delete(path).boxed());
            EventKind::Deleted
        } else {
            self.nodes.insert(path, Node { data: self.clock, children: self.clock });
            self.replies.push(zk.create(path, "").map_ok(drop).boxed());
            EventKind::Created
        };
        vec![(event, path), (EventKind::ChildrenChanged, parent)]
    }

    fn watch(&mut self, zk: &Client, path: Path, kind: WatchKind) {
        let reply = match kind {
            Data => zk.send(GetData::new(path).watch()).map_ok(|reply| reply.1).boxed(),
            Creation => zk.send(Exists::new(path).watch()).map_ok(|reply| reply.1).boxed(),
            Children => zk.send(GetChildren::new(path).watch()).map_ok(|reply| reply.1).boxed(),
            Persistent => zk.watch(path).boxed(),
            Recursive => zk.watch_recursive(path).boxed(),
        };
        let kind = match (kind, self.nodes.contains_key(path)) {
            // It fails, and must disturb no other.
            (Data | Children, false) => return,
            (Creation, true) => Data,
            _ => kind,
        };
        let handle = Handle::Coming(reply);
        self.watchers.push(Watcher {
            path,
            kind,
            handle,
            ended: false,
            due: Vec::new(),
            either_event: false,
        });
    }

    fn remove(&mut self, zk: &Client, path: Path, kind: Option<WatchKind>) {
        let all = RemoveWatches::new(path);
        let reply = zk.send(kind.into_iter().fold(all, RemoveWatches::kind));
        self.replies.push(Box::pin(reply.map(|result| match result {
            Err(error) if error.kind() == ErrorKind::NoWatcher => Ok(()),
            result => result,
        })));
        for watcher in self.watchers.iter_mut().filter(|watcher| !watcher.ended) {
            if watcher.path == path && kind.is_none_or(|kind| kind == watcher.kind) {
                watcher.due.push("Ended(Removed)".into());
                watcher.ended = true;
            }
        }
    }

    async fn outage(&mut self, rig: &Rig, writes: Vec<Write>) {
        self.compare().await;
        let since = self.clock;
        rig.outage(async |other| {
            writes.into_iter().for_each(|write| drop(self.write(other, write)));
            self.await_replies().await;
        })
        .await;
        for watcher in &mut self.watchers {
            let event = match (watcher.kind, self.nodes.get(watcher.path)) {
                (Persistent | Recursive, _) | (Creation, None) => {
                    watcher.due.push("Gap(Reconnected)".into());
                    continue;
                }
                (Creation, Some(_)) => EventKind::Created,
                (Data | Children, None) => EventKind::Deleted,
                (Data, Some(node)) if node.data > since => EventKind::DataChanged,
                (Children, Some(node)) if node.children > since => EventKind::ChildrenChanged,
                _ => continue,
            };
            watcher.either_event = watcher.kind == Children && event == EventKind::Deleted;
            watcher.hear(event, watcher.path);
        }
    }

    async fn await_replies(&mut self) {
        for reply in self.replies.drain(..) {
            reply.await.unwrap();
        }
    }

    /// It waits for replies alone: their events must be there already.
    async fn compare(&mut self) {
        self.await_replies().await;
        for watcher in &mut self.watchers {
            if let Handle::Coming(reply) = &mut watcher.handle {
                watcher.handle = Handle::Here(reply.await.unwrap());
            }
            let Handle::Here(watch) = &mut watcher.handle else { unreachable!() };
            let mut events = seen(watch);
            if watcher.either_event {
                events.iter_mut().for_each(|event| *event = event.replace("ChildrenChanged", "Deleted"));
            }
            assert_eq!(events, std::mem::take(&mut watcher.due), "{watch:?}");
        }
        self.watchers.retain(|watcher| !watcher.ended);
    }
}

async fn run(steps: Vec<Step>) {
    let (rig, mut model) = (Rig::new().await, Model::default());
    let zk = &rig.zk;
    model.write(zk, Write::Toggle("/a"));
    for step in steps {
        match step {
            Step::Watch(path, kind) => model.watch(zk, path, kind),
            Step::Drop(_) if model.watchers.is_empty() => {}
            Step::Drop(index) => drop(model.watchers.remove(index % model.watchers.len())),
            Step::Remove(path, kind) => model.remove(zk, path, kind),
            Step::Write(write) => {
                for (event, path) in model.write(zk, write) {
                    model.watchers.iter_mut().for_each(|watcher| watcher.hear(event, path));
                }
            }
            Step::Compare => model.compare().await,
            Step::Outage(writes) => model.outage(&rig, writes).await,
        }
    }
    model.compare().await;

    // The server keeps a watch only where somebody listens.
    for path in PATHS {
        model.watchers.retain(|watcher| watcher.path != path);
        until(async || !zk.send(CheckWatches::new(path)).await.unwrap()).await;
    }
    until(async || zk.counters().await.unwrap().watches == 0).await;
}

#[test]
fn every_watch_sees_exactly_its_own_events() {
    check(60, steps(), run);
}
