//! What the classic and the modern tests share.

// Each binary uses its own part.
#![allow(dead_code)]

use actix_zookeeper::{Client, Error, ErrorKind, Result, Watch, WatchEvent};

pub use crate::common::rig::Rig;

pub const NOTHING: [&str; 0] = [];

pub async fn create_all(zk: &Client, paths: &[&str]) {
    for reply in paths.iter().map(|path| zk.create(*path, "")).collect::<Vec<_>>() {
        reply.await.unwrap();
    }
}

/// An event as text, without the zxid that only some servers send.
pub fn describe(event: WatchEvent) -> String {
    match event {
        WatchEvent::Node(node) => format!("{:?} {}", node.kind, node.path),
        other => format!("{other:?}"),
    }
}

/// Takes the events that are there already.
pub fn seen(watch: &mut Watch) -> Vec<String> {
    std::iter::from_fn(|| watch.next_ready()).map(describe).collect()
}

#[track_caller]
pub fn fails<T>(result: Result<T>, kind: ErrorKind) -> Error {
    let error = result.err().unwrap_or_else(|| panic!("it succeeded, where {kind:?} was due"));
    assert_eq!(error.kind(), kind, "{error}");
    error
}

pub fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names
}
