//! Writes a subtree in the export format.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use actix_zookeeper::{
    Error,
    tree::{self, Walk},
};
use futures_util::TryStreamExt;
use serde_json::json;
use tempfile::NamedTempFile;

use super::bulk::Selection;
use crate::{
    context::Context,
    dump::{Header, Line, Totals},
    failure::{Doing, Exit, Failure, Result},
    input,
    output::{self, Data, Meter, counted},
    paths,
};

/// Save a subtree with its data and ACLs as JSON Lines, leaving out ephemeral nodes
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  zkctl export /app -f app.jsonl\n  zkctl export / | gzip > all.jsonl.gz")]
pub struct Export {
    /// Write this file, which only you can read; it is replaced only by a whole export [default: standard output]
    #[arg(short, long, short_alias = 'o', alias = "output")]
    file: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    path: String,
}

impl Export {
    pub async fn run(self, cx: &mut Context) -> Result {
        let root = cx.path(&self.path)?;
        let (exclusions, zk) = (self.selection.exclusions(&[&root])?, cx.client().await?);
        let start = root.clone();
        let nodes = tree::walk(&zk, &root).with_data().with_acls().rate(self.selection.rate);
        let nodes = nodes.exclude(move |path| exclusions.matches(paths::relative(path, &start)));
        cx.catch_up(&zk).await?;
        let mut meter = Meter::over("exporting", &zk, &root).await;
        let Some(file) = self.file.filter(|file| !input::is_standard(file)) else {
            if cx.out.is_terminal() {
                meter.hide();
            }
            let exported = export(nodes, &root, meter, |line| cx.out.object(&line)).await;
            let totals = exported.map_err(|failure| stopped(failure, "the output has no end marker"))?;
            if totals.ephemeral > 0 {
                cx.out.flush()?;
                output::note(summary(&totals));
            }
            return Ok(());
        };
        let totals = export_to_file(nodes, &root, meter, &file).await?;
        cx.out.show(
            || json!({ "path": root, "nodes": totals.nodes, "ephemeral": totals.ephemeral }),
            [summary(&totals)],
        )
    }
}

fn summary(&Totals { nodes, ephemeral, .. }: &Totals) -> String {
    let left_out = if ephemeral > 0 { format!(", {ephemeral} ephemeral left out") } else { String::new() };
    format!("exported {}{left_out}", counted(nodes, "node"))
}

fn stopped(failure: Failure, consequence: &str) -> Failure {
    if matches!(failure.exit, Exit::Signal(_)) { failure } else { failure.and(consequence) }
}

async fn export_to_file(nodes: Walk, root: &str, meter: Meter, named: &Path) -> Result<Totals> {
    let step = format!("cannot write {}", named.display());
    let write = async |file: &File| {
        let mut sink = BufWriter::with_capacity(1 << 16, file);
        let put = |line: Line| {
            serde_json::to_writer(&mut sink, &line).doing(&step)?;
            sink.write_all(b"\n").doing(&step)
        };
        let totals = export(nodes, root, meter, put).await?;
        sink.flush().doing(&step).map(|()| totals)
    };
    // A device or a named pipe must be written to, never replaced.
    if named.metadata().is_ok_and(|existing| !existing.is_file()) {
        return write(&File::options().write(true).open(named).doing(&step)?).await;
    }
    let file = named.canonicalize().or_else(|_| std::path::absolute(named)).doing(&step)?;
    let draft =
        NamedTempFile::with_prefix_in(".zkctl-export-", file.parent().unwrap_or(&file)).doing(&step)?;
    let unchanged = format!("{} was not written", named.display());
    let totals = write(draft.as_file()).await.map_err(|failure| stopped(failure, &unchanged))?;
    draft.as_file().sync_all().doing(&step)?;
    draft.persist(&file).doing(&step)?;
    Ok(totals)
}

async fn export(
    mut nodes: Walk,
    root: &str,
    meter: Meter,
    mut put: impl FnMut(Line) -> Result,
) -> Result<Totals> {
    let mut totals = Totals::default();
    let after = |error: Error, totals: &Totals| {
        Failure::from(error).and(format!("stopped after {}", counted(totals.nodes, "node")))
    };
    let mut sequences = tree::SequenceScan::default();
    while let Some(node) = nodes.try_next().await.map_err(|error| after(error, &totals))? {
        let acl = node.acl.as_deref().unwrap_or_default();
        if node.depth == 0 {
            put(Line::Header(Header::new(root)))?;
        }
        if node.is_ephemeral() {
            totals.ephemeral += 1;
        } else {
            let path = paths::relative(&node.path, root);
            sequences.note(path, node.stat.as_ref());
            put(Line::Node { path, data: Data::new(node.data.as_deref()), acl })?;
            totals.nodes += 1;
        }
        meter.set(totals.nodes + totals.ephemeral);
    }
    totals.sequences = sequences.finish();
    put(Line::End { end: totals.clone() }).map(|()| totals)
}
