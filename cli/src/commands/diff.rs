//! Compares two subtrees.

use std::{cmp::Ordering, collections::HashSet};

use actix_zookeeper::{
    Acl, Client,
    tree::{self, Entry, SequenceScan, Walk},
};
use futures_util::TryStreamExt;
use serde_json::json;

use super::copy::OtherCluster;
use crate::{
    context::Context,
    dump::{hidden_acl, is_masked},
    failure::{Exit, Failure, Result},
    output::Output,
    paths,
};

/// List the nodes in which two subtrees differ
#[derive(clap::Args)]
#[command(
    after_help = "A line starts with - for a node only in FROM, + for one only in TO, and ~ for one that differs.
Exit status: 0 no difference, 1 a difference, 2 the comparison failed, 3 cannot connect or authenticate.

Example:
  zkctl diff /app /app --to-config staging.toml"
)]
pub struct Diff {
    /// Do not compare ACLs, which is many times faster
    #[arg(long)]
    no_acls: bool,
    /// Leave out ephemeral nodes, as cp and export do
    #[arg(long)]
    no_ephemerals: bool,
    #[command(flatten)]
    cluster: OtherCluster,
    from: String,
    to: String,
}

struct Side {
    root: String,
    nodes: Walk,
    skips_ephemerals: bool,
    sequences: SequenceScan,
}

impl Side {
    /// The next node, with its path as seen from the root.
    async fn next(&mut self) -> Result<Option<Entry>> {
        while let Some(mut node) = self.nodes.try_next().await? {
            if node.acl.as_deref().is_some_and(is_masked) {
                return Err(hidden_acl(&node.path).into());
            }
            if !(self.skips_ephemerals && node.stat.is_some_and(|stat| stat.is_ephemeral())) {
                node.path = paths::relative(&node.path, &self.root).to_owned();
                self.sequences.note(&node.path, node.stat.as_ref());
                return Ok(Some(node));
            }
        }
        Ok(None)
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

    async fn compare(&self, cx: &mut Context) -> Result {
        let (from, to) = (cx.path(&self.from)?, cx.path(&self.to)?);
        let (zk, other) = (cx.client().await?, self.cluster.connect(cx).await?);
        let target = other.as_ref().unwrap_or(&zk);
        let outcome = match tokio::try_join!(cx.catch_up(&zk), cx.catch_up(target)) {
            Ok(_) => compare(&mut cx.out, self.side(&zk, from), self.side(target, to)).await,
            Err(failure) => Err(failure),
        };
        OtherCluster::finish(other.as_ref(), outcome).await
    }

    fn side(&self, zk: &Client, root: String) -> Side {
        let nodes = tree::walk(zk, &root).with_data();
        let nodes = if self.no_acls { nodes } else { nodes.with_acls() };
        Side { root, nodes, skips_ephemerals: self.no_ephemerals, sequences: SequenceScan::default() }
    }
}

/// Both walks come in the same order, so one step at a time finds every difference.
async fn compare(out: &mut Output, mut from: Side, mut to: Side) -> Result {
    let (mut left, mut right) = (from.next().await?, to.next().await?);
    let mut outcome = Ok(());
    loop {
        let (order, node, differences) = match (&left, &right) {
            (None, None) => break,
            (Some(old), None) => (Ordering::Less, old, Vec::new()),
            (None, Some(new)) => (Ordering::Greater, new, Vec::new()),
            (Some(old), Some(new)) => match old.path.split('/').cmp(new.path.split('/')) {
                Ordering::Less => (Ordering::Less, old, Vec::new()),
                Ordering::Greater => (Ordering::Greater, new, Vec::new()),
                Ordering::Equal => (Ordering::Equal, old, differences(old, new)),
            },
        };
        if order.is_ne() || !differences.is_empty() {
            show(out, order, &node.path, &differences)?;
            outcome = Err(Exit::Different.quietly());
        }
        if order.is_le() {
            left = from.next().await?;
        }
        if order.is_ge() {
            right = to.next().await?;
        }
    }
    let (old, new) = (from.sequences.finish(), to.sequences.finish());
    for (path, _) in old.iter().filter(|(path, old)| new.get(*path).is_some_and(|new| new.next != old.next)) {
        show(out, Ordering::Equal, path, &["sequence"])?;
        outcome = Err(Exit::Different.quietly());
    }
    out.flush().and(outcome)
}

fn show(out: &mut Output, order: Ordering, path: &str, differences: &[&str]) -> Result {
    let (change, line) = match order {
        Ordering::Less => ("removed", format!("- {path}")),
        Ordering::Greater => ("added", format!("+ {path}")),
        Ordering::Equal => ("changed", format!("~ {path} ({})", differences.join(", "))),
    };
    out.show(|| json!({ "path": path, "change": change, "in": differences }), [line])
}

fn differences(old: &Entry, new: &Entry) -> Vec<&'static str> {
    fn entries(node: &Entry) -> HashSet<&Acl> {
        node.acl.iter().flatten().collect()
    }
    let is_ephemeral = |node: &Entry| node.stat.is_some_and(|stat| stat.is_ephemeral());
    let tests = [
        ("data", old.data != new.data),
        ("acl", old.acl != new.acl && entries(old) != entries(new)),
        ("ephemeral", is_ephemeral(old) != is_ephemeral(new)),
    ];
    tests.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect()
}
