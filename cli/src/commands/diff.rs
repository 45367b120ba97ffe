//! Compares two trees.

use std::{collections::BTreeMap, future::ready};

use actix_zookeeper::{
    Client, Error,
    tree::{self, Differences, Entry, Pair, Sequence, SequenceScan},
};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use serde_json::json;

use super::{
    copy::OtherCluster,
    ends::{End, Fit, Part, open_directory, open_export},
};
use crate::{
    context::Context,
    dump::{self, Exclusions},
    failure::{Exit, Failure, Result},
    output::Output,
};

/// List the nodes in which two trees differ: subtrees, exports or directories
#[derive(clap::Args)]
#[command(
    after_help = "A line starts with - for a node only in FROM, + for one only in TO, and ~ for one that differs.
Exit status: 0 no difference, 1 a difference, 2 the comparison failed, 3 cannot connect or authenticate.

Examples:
  zkctl diff /app /app --to-config staging.toml
  zkctl diff file:all.jsonl.gz /app --part /app"
)]
pub struct Diff {
    /// Do not compare ACLs, which is many times faster
    #[arg(long)]
    no_acls: bool,
    /// Leave out ephemeral nodes, as cp and export do
    #[arg(long)]
    no_ephemerals: bool,
    #[command(flatten)]
    part: Part,
    #[command(flatten)]
    cluster: OtherCluster,
    /// /PATH, file:EXPORT (gzipped or not; file:- is standard input) or dir:DIRECTORY
    from: String,
    /// /PATH, file:EXPORT or dir:DIRECTORY
    to: String,
}

/// The nodes of a tree, with paths that start from its root.
type Nodes = BoxStream<'static, Result<Entry, Error>>;

/// Where the sequence counters of a tree come from.
enum Counters {
    Stats(SequenceScan),
    Known(BTreeMap<String, Sequence>),
}

impl Counters {
    fn note(&mut self, node: Option<&Entry>) {
        if let (Self::Stats(scan), Some(node)) = (self, node) {
            scan.note(&node.path, node.stat.as_ref());
        }
    }

    fn finish(self) -> BTreeMap<String, Sequence> {
        let mut all = match self {
            Self::Stats(scan) => scan.finish(),
            Self::Known(known) => known,
        };
        // Any node that has lost its last child has a counter, so equal trees would differ by their histories.
        all.retain(|_, sequence| sequence.children > 0);
        all
    }
}

impl Diff {
    pub async fn run(self, cx: &mut Context) -> Result {
        // As with diff(1), status 1 is kept for a difference.
        self.compare(cx).await.map_err(|failure| match failure.exit {
            Exit::Refused => Failure { exit: Exit::Usage, ..failure },
            _ => failure,
        })
    }

    async fn compare(mut self, cx: &mut Context) -> Result {
        let (from, to) =
            (End::parse(cx, &self.from, Context::path)?, End::parse(cx, &self.to, Context::path)?);
        self.part.refuse_without_export(&[&from, &to])?;
        self.cluster.refuse_without_subtree(&to)?;
        // What one side cannot hold is no difference.
        self.no_ephemerals |= from.subtree().is_none() || to.subtree().is_none();
        self.no_acls |= [&from, &to].iter().any(|end| matches!(end, End::Directory(_)));
        let other = self.cluster.connect(cx).await?;
        let outcome = async {
            let (from, to) = (self.read(cx, from, None).await?, self.read(cx, to, other.as_ref()).await?);
            compare(&mut cx.out, from, to).await
        };
        OtherCluster::finish(other.as_ref(), outcome.await).await
    }

    async fn read(&self, cx: &mut Context, end: End, other: Option<&Client>) -> Result<(Nodes, Counters)> {
        let (nodes, counters): (dump::Nodes, _) = match end {
            End::Subtree(root) => {
                let zk = if let Some(other) = other { other.clone() } else { cx.client().await? };
                cx.catch_up(&zk).await?;
                let (nodes, no_ephemerals) = (tree::walk(&zk, &root).with_data(), self.no_ephemerals);
                let nodes = if self.no_acls { nodes } else { nodes.with_acls() };
                let nodes = nodes.try_filter(move |node| ready(!(no_ephemerals && node.is_ephemeral())));
                let nodes = nodes.map_ok(move |node| node.relative_to(&root));
                return Ok((nodes.boxed(), Counters::Stats(SequenceScan::default())));
            }
            End::Export(file) => {
                let saved = self.part.read(open_export(cx, &file).await?, &file, Fit::default()).await?;
                (saved.sorted_nodes()?, saved.contents.sequences)
            }
            End::Directory(directory) => {
                (Box::new(open_directory(&directory, &Exclusions::default())?), None)
            }
        };
        let no_acls = self.no_acls;
        let nodes = dump::stream(nodes).map_ok(move |mut node| {
            node.acl.take_if(|_| no_acls);
            node.into()
        });
        Ok((nodes.boxed(), Counters::Known(counters.unwrap_or_default())))
    }
}

async fn compare(
    out: &mut Output,
    (from, mut old): (Nodes, Counters),
    (to, mut new): (Nodes, Counters),
) -> Result {
    let (mut pairs, mut outcome) = (tree::compare(from, to), Ok(()));
    let mut show = |sign: char, change: &str, path: &str, differences: &[&str]| {
        outcome = Err(Exit::Different.quietly());
        let details =
            if differences.is_empty() { String::new() } else { format!(" ({})", differences.join(", ")) };
        out.show(
            || json!({ "path": path, "change": change, "in": differences }),
            [format!("{sign} {path}{details}")],
        )
    };
    while let Some(pair) = pairs.try_next().await? {
        old.note(pair.sides().0);
        new.note(pair.sides().1);
        match &pair {
            Pair::From(node) => show('-', "removed", &node.path, &[])?,
            Pair::To(node) => show('+', "added", &node.path, &[])?,
            Pair::Both(from, to) => match &Differences::between(from, to).names()[..] {
                [] => {}
                differences => show('~', "changed", &from.path, differences)?,
            },
        }
    }
    let (old, new) = (old.finish(), new.finish());
    for (path, _) in old.iter().filter(|(path, old)| new.get(*path).is_some_and(|new| new.next != old.next)) {
        show('~', "changed", path, &["sequence"])?;
    }
    out.flush().and(outcome)
}
