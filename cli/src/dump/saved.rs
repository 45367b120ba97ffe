//! An export that has been checked in full, and can be read again: gzipped or not, whole or a part of it.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write},
};

use actix_zookeeper::{
    path,
    tree::{Node, Sequence, SequenceScan, walk_order},
};
use flate2::bufread::MultiGzDecoder;

use super::{Nodes, Reader};
use crate::{
    failure::{Doing, Exit, Result},
    input, paths,
};

/// No text starts with it.
const GZIP_FIRST_BYTE: u8 = 0x1f;

/// How to read an export.
#[derive(Clone)]
pub struct Reading {
    /// The node of the export that stands for `/`.
    pub part: String,
    /// The size of the requests that the nodes have to fit.
    pub request_size: usize,
}

pub struct Saved {
    file: File,
    start: u64,
    reading: Reading,
    pub contents: Contents,
}

pub struct Contents {
    pub nodes: u64,
    /// `None` if the export has no counters.
    pub sequences: Option<BTreeMap<String, Sequence>>,
    /// The counters, going by the nodes' names.
    pub guessed: BTreeMap<String, Sequence>,
    is_sorted: bool,
    /// The node that was exported.
    root: String,
}

impl Saved {
    /// Reads a whole export, and fails at its first fault, or at the first node of the part that `check` refuses.
    pub fn check(mut source: File, reading: Reading, check: impl Fn(&Node) -> Result) -> Result<Self> {
        if source.metadata().map_err(input::unreadable)?.is_file() {
            let start = source.stream_position().map_err(input::unreadable)?;
            let contents = reading.survey(&mut source, check)?;
            return Ok(Self { file: source, start, reading, contents });
        }
        let file = tempfile::tempfile().doing("cannot keep a copy in the temporary directory")?;
        let contents = reading.survey(Tee { source, copy: &file }, check)?;
        Ok(Self { file, start: 0, reading, contents })
    }

    /// The paths that the part and the exported node had in their cluster.
    pub fn roots(&self) -> [String; 2] {
        let root = &self.contents.root;
        [format!("{}{}", root.trim_end_matches('/'), self.reading.part), root.clone()]
    }

    /// The nodes as the export has them.
    pub fn nodes(&self) -> Result<Nodes> {
        let (mut file, reading) = (self.file.try_clone().map_err(input::unreadable)?, self.reading.clone());
        file.seek(SeekFrom::Start(self.start)).map_err(input::unreadable)?;
        Ok(Box::new(reading.reader(file)?.filter_map(move |node| reading.select(node))))
    }

    /// The nodes in the order of a walk. An export whose siblings are in another order is sorted in memory.
    pub fn sorted_nodes(&self) -> Result<Nodes> {
        if self.contents.is_sorted {
            return self.nodes();
        }
        let mut nodes: Vec<_> = self.nodes()?.collect::<Result<_>>()?;
        nodes.sort_unstable_by(|one, other| walk_order(&one.path, &other.path));
        Ok(Box::new(nodes.into_iter().map(Ok)))
    }
}

impl Reading {
    fn reader<'r>(&self, export: impl Read + Send + 'r) -> Result<Reader<Box<dyn BufRead + Send + 'r>>> {
        let mut export = BufReader::new(export);
        let text: Box<dyn BufRead + Send> = match export.fill_buf().map_err(input::unreadable)? {
            [GZIP_FIRST_BYTE, ..] => Box::new(BufReader::new(MultiGzDecoder::new(export))),
            _ => Box::new(export),
        };
        Ok(Reader::new(text).with_room_for(self.request_size))
    }

    fn select(&self, node: Result<Node>) -> Option<Result<Node>> {
        let select =
            |node: Node| Some(Node { path: path::strip_root(&node.path, &self.part)?.to_owned(), ..node });
        node.map(select).transpose()
    }

    fn survey(&self, export: impl Read + Send, check: impl Fn(&Node) -> Result) -> Result<Contents> {
        let (mut reader, mut guess) = (self.reader(export)?, SequenceScan::default());
        let (mut nodes, mut is_sorted, mut latest) = (0, true, String::new());
        for node in reader.by_ref().filter_map(|node| self.select(node)) {
            let node = node?;
            check(&node)?;
            guess.note(&node.path, None);
            is_sorted &= walk_order(&latest, &node.path).is_lt();
            (nodes, latest) = (nodes + 1, node.path);
        }
        if nodes == 0 {
            return Err(Exit::Usage.because(format!(
                "the export has no node {:?}; its paths start from the exported node",
                self.part
            )));
        }
        let of_part =
            reader.sequences.iter().filter(|(path, _)| path::strip_root(path, &self.part).is_some());
        let of_part = of_part.map(|(path, it)| (paths::relative(path, &self.part).to_owned(), *it));
        let sequences = (!reader.sequences.is_empty()).then(|| of_part.collect());
        Ok(Contents { nodes, sequences, guessed: guess.finish(), is_sorted, root: reader.root })
    }
}

/// Keeps what a pipe gives only once.
struct Tee<'a> {
    source: File,
    copy: &'a File,
}

impl Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let kept = self.copy.write_all(&buffer[..length]);
        kept.map_err(|error| {
            io::Error::other(format!("its copy in the temporary directory failed: {error}"))
        })?;
        Ok(length)
    }
}
