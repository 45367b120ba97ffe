//! The export files of `zkctl`. It has no library, so its modules are compiled in.

#![no_main]
#![allow(dead_code)]

#[path = "../../cli/src/failure.rs"]
mod failure;
#[path = "../../cli/src/dump/format.rs"]
mod format;
#[path = "../../cli/src/input.rs"]
mod input;
#[path = "../../cli/src/output/data.rs"]
mod output;
#[path = "../../cli/src/paths.rs"]
mod paths;
#[path = "../../cli/src/dump/reader.rs"]
mod reader;

/// As much of it as `input` needs to compile.
mod context {
    pub struct Context {
        pub mode: Mode,
    }

    pub enum Mode {
        Single,
        Script,
    }
}

use std::collections::HashSet;

use actix_zookeeper::{Acl, path, tree::Node};
use actix_zookeeper_fuzz::fuzz_target;
use format::{Header, Line, Totals};
use reader::Reader;

fn read(file: &[u8]) -> Option<Vec<Node>> {
    let mut nodes = Vec::new();
    let mut known = HashSet::new();
    for node in Reader::new(file) {
        let node = node.ok()?;
        assert_eq!(path::validate(&node.path), Ok(()));
        assert!(path::parent(&node.path).is_none_or(|parent| known.contains(parent)), "it has no parent");
        assert!(known.insert(node.path.clone()), "{:?} comes twice", node.path);
        nodes.push(node);
    }
    Some(nodes)
}

fn write(nodes: &[Node]) -> String {
    let body = nodes.iter().map(|Node { path, data, acl }| Line::Node {
        path,
        data: output::Data::new(data.as_deref()),
        acl: acl.as_deref().unwrap(),
    });
    let end = Line::End { end: Totals { nodes: nodes.len() as u64, ..Totals::default() } };
    let lines = [Line::Header(Header::new("/"))].into_iter().chain(body).chain([end]);
    lines.map(|line| serde_json::to_string(&line).unwrap() + "\n").collect()
}

fuzz_target!(|file: &[u8]| {
    // Few changes to JSON leave it JSON, so the input is also tried as the paths of a file that is otherwise right.
    if let Ok(paths) = str::from_utf8(file) {
        let node = |path: &str| Node { path: path.into(), data: None, acl: Some(vec![Acl::open()]) };
        let nodes: Vec<_> = paths.splitn(32, ' ').map(node).collect();
        assert!(read(write(&nodes).as_bytes()).is_none_or(|read| read == nodes));
    }

    let Some(nodes) = read(file) else { return };
    let clean = write(&nodes);
    let as_saved_on_windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    for again in [&clean, &as_saved_on_windows] {
        assert_eq!(read(again.as_bytes()).as_ref(), Some(&nodes));
    }
    assert_eq!(read(&clean.as_bytes()[..file.len() % (clean.len() - 1)]), None, "a part passes as whole");
});
