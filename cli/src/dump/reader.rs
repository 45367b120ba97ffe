//! Reads an export, and refuses whatever could not be restored faithfully.

use std::{
    collections::{BTreeMap, HashSet},
    io::BufRead,
};

use actix_zookeeper::{
    Acl, Bytes, path,
    tree::{Node, Sequence},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer};

use super::format::{FORMAT, Header, MASKED, Totals, VERSION, is_masked};
use crate::{
    failure::{Exit, Failure, Result},
    input::Lines,
    paths,
};

const LONGEST_LINE: usize = 64 << 20;
/// More than the bytes of an entry of `sequences`, beside its path.
const SEQUENCE_OVERHEAD: usize = 64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    path: Option<String>,
    /// `Some(None)` for null data.
    #[serde(default, deserialize_with = "present")]
    data: Option<Option<String>>,
    data_base64: Option<String>,
    #[serde(default, deserialize_with = "stored_acl")]
    acl: Option<Vec<Acl>>,
    end: Option<Totals>,
}

fn present<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(value).map(Some)
}

/// A backup restores what the server held, even an entry that matches nobody.
fn stored_acl<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Vec<Acl>>, D::Error> {
    let parse = |entries: Vec<String>| entries.iter().map(|entry| Acl::parse_stored(entry)).collect();
    Option::deserialize(value)?.map(parse).transpose().map_err(serde::de::Error::custom)
}

fn bad(why: impl std::fmt::Display) -> Failure {
    Exit::Usage.because(why)
}

/// The parser sees one line at a time, so its own line number says nothing.
fn describe(error: &serde_json::Error) -> String {
    error.to_string().replace(" at line 1 column", " at column")
}

/// The nodes of an export, with paths that start from the exported node.
pub struct Reader<R> {
    lines: Lines<R>,
    nodes: u64,
    /// The latest node. The next one's parent is it or one of its ancestors.
    latest: Option<String>,
    /// The names so far at each depth, on the way down to `latest`.
    names: Vec<HashSet<Box<str>>>,
    is_finished: bool,
    /// That of the header, once it has been read.
    pub root: String,
    /// Those of the end marker, once it has been read.
    pub sequences: BTreeMap<String, Sequence>,
}

impl<R: BufRead> Reader<R> {
    pub fn new(source: R) -> Self {
        Self {
            lines: Lines::new(source, LONGEST_LINE),
            nodes: 0,
            latest: None,
            names: Vec::new(),
            is_finished: false,
            root: String::new(),
            sequences: BTreeMap::new(),
        }
    }

    /// Allows the line of any node that fits a request of this size. JSON takes up to six bytes for one.
    pub fn with_room_for(mut self, request_size: usize) -> Self {
        self.lines.longest = LONGEST_LINE.max(request_size.saturating_mul(8));
        self
    }

    fn read_header(&mut self) -> Result {
        let line = self.lines.next()?.ok_or_else(|| bad("the input is empty"))?;
        let foreign = |why: String| bad(why).at("this is not the header of a zkctl export");
        match serde_json::from_str::<Header>(line).map_err(|error| foreign(describe(&error)))? {
            Header { format, .. } if format != FORMAT => Err(foreign(format!("`format` is not {FORMAT:?}"))),
            Header { version: VERSION, root, .. } => {
                self.root = root;
                Ok(())
            }
            Header { version, .. } => {
                Err(bad(format!("the export has format version {version}, and this zkctl reads {VERSION}")))
            }
        }
    }

    fn read_node(&mut self) -> Result<Option<Node>> {
        if self.lines.number == 0 {
            self.read_header()?;
        }
        let line = self.lines.next()?.ok_or_else(|| bad("the export is truncated: it has no end marker"))?;
        let record = serde_json::from_str(line).map_err(|error| match error.is_eof() {
            true => bad("the export is truncated in the middle of this line"),
            false => bad(describe(&error)),
        })?;
        let (path, data, acl) = match record {
            Record { path: None, data: None, data_base64: None, acl: None, end: Some(totals) } => {
                return self.finish(totals).map(|()| None);
            }
            Record { path: Some(path), data: Some(text), data_base64: None, acl: Some(acl), end: None } => {
                (path, text.map(Bytes::from), acl)
            }
            Record { path: Some(path), data: None, data_base64: Some(code), acl: Some(acl), end: None } => {
                let data = BASE64_STANDARD.decode(code).map_err(|error| bad(error).at("data_base64"))?;
                (path, Some(data.into()), acl)
            }
            _ => return Err(bad("a node needs `path`, `acl`, and either `data` or `data_base64`")),
        };
        self.admit(&path, &acl)?;
        Ok(Some(Node { path, data, acl: Some(acl) }))
    }

    fn admit(&mut self, path: &str, acl: &[Acl]) -> Result {
        let previous = self.latest.replace(paths::exact(path)?);
        self.nodes += 1;
        // The end marker may name each node. JSON takes up to two bytes for one of a path.
        self.lines.longest = self.lines.longest.saturating_add(2 * path.len() + SEQUENCE_OVERHEAD);
        let fault = match (previous, path::parent(path)) {
            (None, Some(_)) => "the first node must be \"/\"",
            (Some(_), None) => "it comes twice",
            (Some(previous), Some(parent)) if path::strip_root(&previous, parent).is_none() => {
                "it must follow its parent, or another node below its parent"
            }
            (Some(_), _) if !self.is_first_of_its_name(path) => "it comes twice",
            _ if acl.is_empty() => "its ACL is empty",
            _ if is_masked(acl) => MASKED,
            _ => return Ok(()),
        };
        Err(bad(format!("{path:?}: {fault}")))
    }

    fn is_first_of_its_name(&mut self, path: &str) -> bool {
        self.names.resize_with(path.matches('/').count(), HashSet::new);
        self.names.last_mut().is_some_and(|siblings| siblings.insert(path::name(path).into()))
    }

    fn finish(&mut self, totals: Totals) -> Result {
        if totals.nodes != self.nodes {
            return Err(bad(format!(
                "the end marker counts {} nodes, and there are {}",
                totals.nodes, self.nodes
            )));
        }
        totals.sequences.keys().try_for_each(|path| paths::exact(path).map(drop))?;
        self.sequences = totals.sequences;
        self.lines.next()?.map_or(Ok(()), |_| Err(bad("there is more after the end marker")))
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<Node>;

    fn next(&mut self) -> Option<Result<Node>> {
        if self.is_finished {
            return None;
        }
        let item = self.read_node().map_err(|failure| failure.at(format!("line {}", self.lines.number)));
        self.is_finished = !matches!(item, Ok(Some(_)));
        item.transpose()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_end_marker_has_room_for_the_counter_of_every_node() {
        let queues: Vec<_> = (0..50).map(|number| format!("/\"{number}\"")).collect();
        let node = |path| json!({ "path": path, "data": null, "acl": ["world:anyone:r"] });
        let sequences: BTreeMap<_, _> = queues
            .iter()
            .map(|queue| (queue.clone(), Sequence { next: u32::MAX, children: u32::MAX }))
            .collect();
        let mut lines = vec![json!(Header::new("/")), node("/".to_owned())];
        lines.extend(
            queues
                .iter()
                .cloned()
                .map(node)
                .chain([json!({ "end": { "nodes": 51, "sequences": sequences } })]),
        );
        let export: String = lines.iter().map(|line| format!("{line}\n")).collect();

        let mut reader = Reader::new(export.as_bytes());
        reader.lines.longest = 100;
        assert_eq!(reader.by_ref().filter(Result::is_ok).count(), 51);
        assert_eq!(reader.sequences, sequences);
    }
}
