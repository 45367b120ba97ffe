//! Restores an export.

use std::path::PathBuf;

use actix_zookeeper::tree::{self, Approval, Node, Numbering, Sequence};

use super::{
    bulk::{CHOOSE_SEQUENCES, Job, Verb, Writing},
    ends::{Fit, Part, open_export},
};
use crate::{
    context::Context,
    dump,
    failure::Result,
    output::{self, Meter},
    paths,
};

/// Restore an export, gzipped or not; all of it is checked before anything is written
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  zkctl import /app -f app.jsonl --dry-run\n  zkctl import /app/db -f all.jsonl.gz --part /app/db"
)]
pub struct Import {
    /// Read this file [default: standard input]
    #[arg(short, long, default_value = "-", hide_default_value = true)]
    file: PathBuf,
    #[command(flatten)]
    part: Part,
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
        let source = cx.signals.interrupt(open_export(cx, &self.file)).await?;
        let zk = cx.interruptible_client().await?;
        let saved = self.part.read(source, &self.file, Fit::subtree(&zk, &root, self.force));
        let saved =
            cx.signals.interrupt(saved).await.map_err(|failure| failure.and("nothing was imported"))?;

        let Writing { overwrite, parents, .. } = self.writing;
        let (contents, numbering) = (&saved.contents, self.writing.sequences.numbering());
        let guessed_skips: u64 = contents.guessed.values().map(Sequence::skipped).sum();
        if numbering == Numbering::Auto
            && contents.sequences.is_none()
            && guessed_skips > tree::MOST_SKIPPED_NUMBERS
        {
            output::note(format!(
                "the export has no sequence counters, and going by its names {guessed_skips} numbers would have to be \
                 skipped, so new sequential nodes may be numbered below the imported ones; {CHOOSE_SEQUENCES}"
            ));
        }
        let import = async |is_dry, approval: Option<Approval>| {
            let place = |node: Node| Node { path: paths::below(&root, &node.path), ..node };
            let nodes = dump::stream(saved.nodes()?.map(|node| node.map(place)));
            cx.signals.interrupt(cx.catch_up(&zk)).await?;
            let meter = Meter::new(if is_dry { "checking" } else { "importing" }, Some(contents.nodes));
            let job = Job::new(cx, meter, is_dry);
            let import =
                tree::write(&zk, nodes).overwrite(overwrite).create_parents(parents).approval(approval);
            let import = match &contents.sequences {
                Some(all) => {
                    import.sequences(all.iter().map(|(path, it)| (paths::below(&root, path), *it)).collect())
                }
                None => import,
            };
            job.complete(&zk, import.numbering(numbering).dry_run(is_dry).on_progress(job.observer())).await
        };
        let done = self.writing.run(cx, &zk, &root, import).await?;
        self.writing.summarize(cx, &zk, &root, Verb { plain: "import", past: "imported" }, done)
    }
}
