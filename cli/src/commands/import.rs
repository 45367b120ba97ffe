//! Restores an export.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, IsTerminal, Read, Seek, SeekFrom, Write},
    path::PathBuf,
};

use actix_zookeeper::{
    Client, Error, ErrorKind,
    tree::{self, Node, Numbering, Sequence, SequenceScan},
};
use futures_util::stream;

use super::bulk::{CHOOSE_SEQUENCES, Job, Verb, Writing};
use crate::{
    context::Context,
    dump::Reader,
    failure::{Doing, Exit, Result},
    input,
    output::{self, Meter},
    paths,
};

/// What the smallest request that writes a node holds beside its path and data.
const SET_OVERHEAD: usize = 20;

/// Restore an export; all of it is checked before anything is written
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  zkctl import /app -f app.jsonl --dry-run\n  zcat all.jsonl.gz | zkctl import /"
)]
pub struct Import {
    /// Read this file [default: standard input]
    #[arg(short, long, default_value = "-", hide_default_value = true)]
    file: PathBuf,
    #[command(flatten)]
    writing: Writing,
    /// Also restore nodes whose ACL matches nobody
    #[arg(long)]
    force: bool,
    /// The node that takes the place of the exported one
    path: String,
}

impl Import {
    pub async fn run(self, cx: &mut Context) -> Result {
        let root = cx.target(&self.path)?;
        let source = cx.signals.interrupt(input::open(cx, &self.file)).await?;
        if source.is_terminal() {
            return Err(Exit::Usage.because("pipe an export in, or name its file with -f"));
        }
        let zk = cx.interruptible_client().await?;
        let destination = Destination::new(&zk, &root, self.force);
        let checker = destination.clone();
        let checked = cx.signals.interrupt(input::in_background(move || check(source, &checker))).await;
        let checked =
            checked.map_err(|failure| failure.at(input::name(&self.file)).and("nothing was imported"))?;

        let Writing { overwrite, parents, .. } = self.writing;
        let Contents { nodes: count, sequences, guessed_skips } = &checked.contents;
        let numbering = self.writing.numbering();
        if numbering == Numbering::Auto && sequences.is_empty() && *guessed_skips > tree::MOST_SKIPPED_NUMBERS
        {
            output::note(format!(
                "the export has no sequence counters, and going by its names {guessed_skips} numbers would have to be \
                 skipped, so new sequential nodes may be numbered below the imported ones; {CHOOSE_SEQUENCES}"
            ));
        }
        let import = async |is_dry| {
            let nodes = destination.clone().nodes(checked.reopen()?);
            let nodes = nodes
                .map(|node| node.map_err(|failure| Error::not_sent(ErrorKind::Input).with_source(failure)));
            cx.signals.interrupt(cx.catch_up(&zk)).await?;
            let meter = Meter::new(if is_dry { "checking" } else { "importing" }, Some(*count));
            let job = Job::new(cx, meter, is_dry);
            let import = tree::write(&zk, stream::iter(nodes)).overwrite(overwrite).create_parents(parents);
            let import = if sequences.is_empty() { import } else { import.sequences(sequences.clone()) };
            job.complete(&zk, import.numbering(numbering).dry_run(is_dry).on_progress(job.observer())).await
        };
        let done = self.writing.run(cx, &zk, &root, import).await?;
        self.writing.summarize(cx, &zk, &root, Verb { plain: "import", past: "imported" }, done)
    }
}

/// Where the nodes go, and how large one may be.
#[derive(Clone)]
struct Destination {
    root: String,
    chroot_size: usize,
    request_size: usize,
    allows_unreachable: bool,
}

impl Destination {
    fn new(zk: &Client, root: &str, allows_unreachable: bool) -> Self {
        let chroot_size = zk.root().trim_end_matches('/').len();
        Self {
            root: root.to_owned(),
            chroot_size,
            request_size: zk.config().limits.request_size,
            allows_unreachable,
        }
    }

    /// The nodes of an export, with their new paths.
    fn nodes(self, export: impl Read) -> impl Iterator<Item = Result<Node>> {
        self.reader(export).map(move |node| self.place(node?))
    }

    fn reader<R: Read>(&self, export: R) -> Reader<BufReader<R>> {
        Reader::new(BufReader::new(export)).with_room_for(self.request_size)
    }

    /// Reads a whole export, and fails at its first fault.
    fn survey(&self, export: impl Read) -> Result<Contents> {
        let (mut reader, mut guess, mut nodes) = (self.reader(export), SequenceScan::default(), 0);
        for node in &mut reader {
            guess.note(&self.place(node?)?.path, None);
            nodes += 1;
        }
        let sequences = reader.sequences.into_iter().map(|(path, it)| (paths::below(&self.root, &path), it));
        let guessed_skips = guess.finish().values().map(Sequence::skipped).sum();
        Ok(Contents { nodes, sequences: sequences.collect(), guessed_skips })
    }

    fn place(&self, node: Node) -> Result<Node> {
        let (path, limit) = (paths::below(&self.root, &node.path), self.request_size);
        let size =
            SET_OVERHEAD + self.chroot_size + path.len() + node.data.as_ref().map_or(0, |data| data.len());
        if size > limit {
            return Err(
                Exit::Usage.because(format!("{path:?}: {}", ErrorKind::RequestTooLarge { size, limit }))
            );
        }
        // One entry that matches nobody is restored as the server held it. A node with no other is beyond repair.
        let faults: Option<Vec<_>> = node.acl.iter().flatten().map(|entry| entry.validate().err()).collect();
        if let Some([fault, ..]) = faults.as_deref().filter(|_| !self.allows_unreachable) {
            return Err(Exit::Usage.because(format!("{path:?}: {fault}; --force restores it all the same")));
        }
        Ok(Node { path, ..node })
    }
}

/// An export without faults, in a file that can be read again.
struct Checked {
    file: File,
    start: u64,
    contents: Contents,
}

struct Contents {
    nodes: u64,
    sequences: BTreeMap<String, Sequence>,
    /// The sequence numbers to skip if the export has no counters.
    guessed_skips: u64,
}

impl Checked {
    fn reopen(&self) -> Result<File> {
        let mut file = self.file.try_clone().map_err(input::unreadable)?;
        file.seek(SeekFrom::Start(self.start)).map_err(input::unreadable)?;
        Ok(file)
    }
}

fn check(mut source: File, destination: &Destination) -> Result<Checked> {
    if source.metadata().map_err(input::unreadable)?.is_file() {
        let start = source.stream_position().map_err(input::unreadable)?;
        let contents = destination.survey(&mut source)?;
        return Ok(Checked { file: source, start, contents });
    }
    let file = tempfile::tempfile().doing("cannot keep a copy in the temporary directory")?;
    let contents = destination.survey(Tee { source, copy: &file })?;
    Ok(Checked { file, start: 0, contents })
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
