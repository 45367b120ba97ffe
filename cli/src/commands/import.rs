//! Restores an export.

use std::{
    fs::File,
    io::{self, BufReader, IsTerminal, Read, Seek, SeekFrom, Write},
    path::PathBuf,
};

use actix_zookeeper::{
    Client, Error, ErrorKind,
    tree::{self, Node},
};
use futures_util::stream;

use super::bulk::{Job, Writing, advise_on_writing};
use crate::{
    context::Context,
    dump::Reader,
    failure::{Doing, Exit, Result},
    input,
    output::Meter,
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
        let destination = Destination::new(&zk, &root);
        let checker = destination.clone();
        let checked = cx.signals.interrupt(input::in_background(move || check(source, &checker))).await;
        let (checked, count) =
            checked.map_err(|failure| failure.at(input::name(&self.file)).and("nothing was imported"))?;

        let nodes = destination
            .nodes(checked)
            .map(|node| node.map_err(|failure| Error::not_sent(ErrorKind::Input).with_source(failure)));
        let Writing { overwrite, parents, dry_run } = self.writing;
        let job =
            Job::new(cx, Meter::new(if dry_run { "checking" } else { "importing" }, Some(count)), dry_run);
        let import = tree::write(&zk, stream::iter(nodes)).overwrite(overwrite).create_parents(parents);
        let done = job.complete(&zk, import.dry_run(dry_run).on_progress(job.observer())).await;
        job.summarize(cx, done.map_err(advise_on_writing)?, ["imported", "import"], &root)
    }
}

/// Where the nodes go, and how large one may be.
#[derive(Clone)]
struct Destination {
    root: String,
    chroot_size: usize,
    request_size: usize,
}

impl Destination {
    fn new(zk: &Client, root: &str) -> Self {
        let chroot_size = zk.root().trim_end_matches('/').len();
        Self { root: root.to_owned(), chroot_size, request_size: zk.config().limits.request_size }
    }

    /// The nodes of an export, with their new paths.
    fn nodes(self, export: impl Read) -> impl Iterator<Item = Result<Node>> {
        Reader::new(BufReader::new(export))
            .with_room_for(self.request_size)
            .map(move |node| self.place(node?))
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
        Ok(Node { path, ..node })
    }
}

/// Reads the whole export. Returns a file to read it from again, and the number of its nodes.
fn check(mut source: File, destination: &Destination) -> Result<(File, u64)> {
    let count = |source: &mut dyn Read| {
        destination.clone().nodes(source).try_fold(0, |count, node| node.map(|_| count + 1))
    };
    let (mut again, start, nodes) = if source.metadata().map_err(input::unreadable)?.is_file() {
        let start = source.stream_position().map_err(input::unreadable)?;
        let nodes = count(&mut source)?;
        (source, start, nodes)
    } else {
        let copy = tempfile::tempfile().doing("cannot keep a copy in the temporary directory")?;
        let nodes = count(&mut Tee { source, copy: &copy })?;
        (copy, 0, nodes)
    };
    again.seek(SeekFrom::Start(start)).map_err(input::unreadable)?;
    Ok((again, nodes))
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
