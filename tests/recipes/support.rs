//! Ways to look at a recipe's nodes, watches and streams.

use actix_zookeeper::{Client, ErrorKind};
use actix_zookeeper_testkit::{Frame, opcode};
use futures_util::Stream;
use tokio::sync::oneshot;

use crate::common::{next, soon, until};

/// The children of `path` in the order of their numbers. A missing node has none.
pub async fn line(zk: &Client, path: &str) -> Vec<String> {
    let mut names = match zk.children(path).await {
        Err(error) if error.kind() == ErrorKind::NoNode => Vec::new(),
        names => names.unwrap(),
    };
    names.sort_by_key(|name| name[name.len().saturating_sub(10)..].to_owned());
    names
}

pub async fn until_children(zk: &Client, path: &str, count: usize) {
    until(async || line(zk, path).await.len() == count).await;
}

pub async fn until_watches(zk: &Client, count: usize) {
    until(async || zk.counters().await.unwrap().watches == count).await;
}

/// Keeps the client's tasks, and so its recipes, from their turns until the result is dropped. Its connection goes on.
pub async fn block_tasks(zk: &Client) -> impl Sized + use<> {
    let ((go_on, stopped), (blocks, is_blocked)) = (std::sync::mpsc::channel::<()>(), oneshot::channel());
    zk.spawn(async move { blocks.send(()).map(|()| stopped.recv()) });
    soon(is_blocked).await.unwrap();
    go_on
}

/// Whether `frame` is a multi of a single check, or the reply to one. Heartbeats look the same.
pub fn is_quorum_sync(frame: &Frame) -> bool {
    // Each part of a multi starts with its opcode, a flag and an error code.
    const CHECK_PASSED: [u8; 9] = [0, 0, 0, 13, 0, 0, 0, 0, 0];
    match (frame.opcode, frame.reply_to) {
        (Some(opcode::MULTI), _) => frame.contains("/zookeeper/config"),
        (_, Some(opcode::MULTI)) => frame.bytes.len() == 34 && frame.bytes[16..25] == CHECK_PASSED,
        _ => false,
    }
}

/// Passes over items until one is `wanted`.
pub async fn until_item<S: Stream + Unpin>(stream: &mut S, wanted: impl Fn(&S::Item) -> bool) -> S::Item {
    loop {
        let item = next(stream).await;
        if wanted(&item) {
            return item;
        }
    }
}
