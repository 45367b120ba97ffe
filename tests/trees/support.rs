//! Trees to work on, and ways to look at them that do not depend on the code under test.

use std::collections::BTreeMap;

use actix_zookeeper::{
    Acl, Bytes, Client, Config,
    messages::{AddAuth, Create, GetAcl, Multi},
    path,
    recipes::{Cache, CacheEvent, CacheEvents, CacheState},
    tree::Node,
};
use actix_zookeeper_testkit::{Direction, Frame, Proxy, Server, Trap, Verdict, opcode};
use futures_util::{Stream, stream};

use crate::common::{config, soon};

/// The paths of a tree in the order of a walk, with as many children on each level as `shape` says.
pub fn paths(root: &str, shape: &[usize]) -> Vec<String> {
    let below = shape.split_first().into_iter().flat_map(|(&width, rest)| {
        (0..width).flat_map(move |index| paths(&path::join(root, &format!("n{index:05}")), rest))
    });
    std::iter::once(root.to_owned()).chain(below).collect()
}

/// Creates the nodes, each with its path as its data.
pub async fn plant(zk: &Client, paths: &[impl AsRef<str>]) {
    for chunk in paths.chunks(100) {
        let creates = chunk.iter().map(|path| Create::new(path.as_ref(), path.as_ref()));
        zk.send(Multi::from_iter(creates)).await.unwrap();
    }
}

/// The data of all nodes at and below `root`, by their paths without that prefix.
pub async fn contents(zk: &Client, root: &str) -> BTreeMap<String, Bytes> {
    let (mut found, mut level) = (BTreeMap::new(), vec![root.to_owned()]);
    while !level.is_empty() {
        let reads: Vec<_> = level.drain(..).map(|path| (zk.get(&path), zk.children(&path), path)).collect();
        for (data, children, path) in reads {
            level.extend(children.await.unwrap().iter().map(|name| path::join(&path, name)));
            found.insert(path::strip_root(&path, root).unwrap().to_owned(), data.await.unwrap().0);
        }
    }
    found
}

pub async fn acl_of(zk: &Client, path: &str) -> Vec<Acl> {
    zk.send(GetAcl::new(path)).await.unwrap().0
}

pub async fn log_in(zk: &Client, user: &str) {
    zk.send(AddAuth::digest(user, "secret")).await.unwrap();
}

pub fn only(user: &str) -> Vec<Acl> {
    vec![Acl::digest(user, "secret", actix_zookeeper::Perms::all())]
}

pub fn node(path: &str, acl: Option<Vec<Acl>>) -> Node {
    Node { path: path.to_owned(), data: Some(Bytes::copy_from_slice(path.as_bytes())), acl }
}

pub fn nodes(
    paths: &[String],
    acl: Option<Vec<Acl>>,
) -> impl Stream<Item = Result<Node, actix_zookeeper::Error>> + use<> {
    stream::iter(paths.iter().map(|path| Ok(node(path, acl.clone()))).collect::<Vec<_>>())
}

/// Another session with the same root as `zk`, on changed settings.
pub async fn tuned(zk: &Client, change: impl FnOnce(&mut Config)) -> Client {
    let mut config = config(&(Server::shared().connect_string() + zk.root()));
    change(&mut config);
    Client::connect(config).await.unwrap()
}

/// Another session with the same root as `zk`, through a proxy.
pub async fn proxied(zk: &Client) -> (Client, Proxy) {
    let proxy = Proxy::start(Server::shared().address()).unwrap();
    (crate::common::connect(&(proxy.connect_string() + zk.root())).await, proxy)
}

/// Matches the `nth` frame, counted from 1, for which `matches` holds.
pub fn nth(mut nth: usize, matches: impl Fn(&Frame) -> bool) -> impl FnMut(&Frame) -> bool {
    move |frame| {
        nth -= usize::from(matches(frame));
        nth == 0
    }
}

/// Cuts the link at the `nth` request with `opcode`: before the server gets it, or in place of its reply.
pub fn lose(proxy: &Proxy, opcode: i32, number: usize, reply: bool) -> Trap {
    let matches = move |frame: &Frame| Some(opcode) == if reply { frame.reply_to } else { frame.opcode };
    proxy.once(nth(number, matches), Verdict::CutBefore)
}

/// Matches a create, a set or a delete of a path that holds `part`, alone or in a `multi`.
pub fn is_write_of(part: &str) -> impl Fn(&Frame) -> bool + use<> {
    let (part, writes) = (part.to_owned(), [opcode::CREATE, opcode::SET_DATA, opcode::DELETE, opcode::MULTI]);
    move |frame| frame.opcode.is_some_and(|opcode| writes.contains(&opcode)) && frame.contains(&part)
}

/// Runs `job`, and loses the first request that `matches`, or else its reply. `meddle` runs before the client notices.
pub async fn with_loss<T>(
    proxy: &Proxy,
    matches: impl Fn(&Frame) -> bool + Send + 'static,
    is_applied: bool,
    job: impl IntoFuture<Output = T>,
    meddle: impl AsyncFnOnce(),
) -> T {
    let trap = proxy.once(matches, Verdict::Hold);
    let interfere = async {
        sprung(&trap).await;
        proxy.stall(Direction::ToClient);
        if is_applied {
            proxy.release();
        }
        meddle().await;
        proxy.cut();
        proxy.resume(Direction::ToClient);
    };
    soon(async { tokio::join!(job.into_future(), interfere).0 }).await
}

pub async fn sprung(trap: &Trap) {
    soon(crate::common::until(async || trap.has_sprung())).await;
}

/// The next event as a word and a path.
pub async fn told(events: &mut CacheEvents) -> String {
    match crate::common::next(events).await {
        CacheEvent::Created(node) => format!("created {}", node.path),
        CacheEvent::Changed { new, .. } => format!("changed {}", new.path),
        CacheEvent::Deleted(node) => format!("deleted {}", node.path),
        CacheEvent::Unreadable(error) => format!("unreadable {}", error.path().unwrap()),
        CacheEvent::State(CacheState::Stopped(_)) => "Stopped".into(),
        CacheEvent::State(state) => format!("{state:?}"),
        CacheEvent::Gap => "Gap".into(),
    }
}

pub async fn assert_told(events: &mut CacheEvents, expected: &[&str]) {
    for line in expected {
        assert_eq!(told(events).await, *line);
    }
}

/// A cache's nodes in the form of [`contents`].
pub fn cached(cache: &Cache) -> BTreeMap<String, Bytes> {
    let relative = |path: &str| path::strip_root(path, cache.path()).unwrap().to_owned();
    cache.nodes().iter().map(|node| (relative(&node.path), node.data.clone())).collect()
}
