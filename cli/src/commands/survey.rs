//! Commands that show the shape and size of a subtree.

use std::{cmp::Reverse, collections::BinaryHeap};

use actix_zookeeper::{path, tree};
use indicatif::HumanBytes;
use serde_json::json;

use super::bulk::visit;
use crate::{context::Context, failure::Result, output::Output, paths};

/// Draw a subtree
#[derive(clap::Args)]
#[command(after_help = "Example:\n  zkctl tree -d 2 /brokers")]
pub struct Tree {
    /// Go at most N levels down
    #[arg(short = 'd', long, short_alias = 'L', value_name = "N")]
    max_depth: Option<usize>,
    #[arg(default_value = ".", hide_default_value = true)]
    path: String,
}

impl Tree {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (root, zk) = (cx.path(&self.path)?, cx.client().await?);
        let nodes = tree::walk(&zk, root).with_system_nodes().max_depth(self.max_depth.unwrap_or(usize::MAX));
        // What each ancestor puts before the lines below it.
        let mut margins: Vec<&str> = Vec::new();
        visit(&mut cx.out, nodes, |out, node| {
            margins.truncate(node.depth);
            let (branch, margin, name) = match (node.depth, node.is_last) {
                (0, _) => ("", "", node.path.as_str()),
                (_, false) => ("├── ", "│   ", path::name(&node.path)),
                (_, true) => ("└── ", "    ", path::name(&node.path)),
            };
            let line = [&margins.concat(), branch, name].concat();
            margins.push(margin);
            out.show(|| json!({ "path": node.path, "depth": node.depth }), [line])
        })
        .await
    }
}

/// Add up the bytes of data, the bytes of paths and the nodes in a subtree
#[derive(clap::Args)]
#[command(
    after_help = "In a pipe, each line has the bytes of data, the nodes and a path, unless -l or --top is given.

Examples:
  zkctl du -H --top 10 /
  zkctl du / | sort -n | tail"
)]
pub struct Du {
    /// Print totals for the nodes down to this level
    #[arg(short = 'd', long, value_name = "N", default_value_t = 1)]
    max_depth: usize,
    /// Print only the total of PATH
    #[arg(short, long, conflicts_with_all = ["max_depth", "top"])]
    summarize: bool,
    /// Print sizes as KiB, MiB and GiB
    #[arg(short = 'H', long)]
    human: bool,
    /// Print headings and the bytes of paths, as on a terminal
    #[arg(short, long)]
    long: bool,
    /// Print only the N subtrees with the most bytes of data and paths, the largest first, and then PATH
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[arg(default_value = ".", hide_default_value = true)]
    path: String,
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Total {
    path: String,
    data_bytes: u64,
    path_bytes: u64,
    nodes: u64,
}

impl Total {
    fn bytes(&self) -> u64 {
        self.data_bytes + self.path_bytes
    }
}

impl Du {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (root, zk) = (cx.path(&self.path)?, cx.client().await?);
        let deepest = if self.summarize { 0 } else { self.max_depth };
        let is_long = self.long || self.top.is_some() || cx.out.is_terminal();
        let mut report = Report { du: &self, is_long, needs_headings: is_long, largest: BinaryHeap::new() };
        // The totals of the latest node's ancestors, one for each level.
        let mut open: Vec<Total> = Vec::new();
        let outcome =
            visit(&mut cx.out, tree::walk(&zk, root).with_system_nodes().with_stats(), |out, node| {
                report.close(out, &mut open, node.depth)?;
                // The server stores each node under its whole path, with the chroot.
                let path_bytes = paths::below(zk.root(), &node.path).len() as u64;
                if node.depth <= deepest {
                    open.push(Total { path: node.path, ..Total::default() });
                }
                for total in &mut open {
                    total.data_bytes +=
                        node.stat.map_or(0, |stat| u64::from(stat.data_length.unsigned_abs()));
                    total.path_bytes += path_bytes;
                    total.nodes += 1;
                }
                Ok(())
            })
            .await;
        outcome.and(report.close(&mut cx.out, &mut open, 0))
    }
}

/// Prints the totals of `du`.
struct Report<'a> {
    du: &'a Du,
    is_long: bool,
    needs_headings: bool,
    /// The totals that `--top` holds back. The smallest is the first to be dropped.
    largest: BinaryHeap<(Reverse<u64>, Total)>,
}

impl Report<'_> {
    /// Takes the totals from `depth` down, to which nothing more can be added.
    fn close(&mut self, out: &mut Output, open: &mut Vec<Total>, depth: usize) -> Result {
        while open.len() > depth
            && let Some(total) = open.pop()
        {
            match self.du.top {
                Some(most) if !open.is_empty() => {
                    self.largest.push((Reverse(total.bytes()), total));
                    if self.largest.len() > most {
                        self.largest.pop();
                    }
                }
                _ => {
                    let largest = std::mem::take(&mut self.largest).into_sorted_vec();
                    largest
                        .iter()
                        .map(|(_, it)| it)
                        .chain([&total])
                        .try_for_each(|it| self.print(out, it))?;
                }
            }
        }
        Ok(())
    }

    fn print(&mut self, out: &mut Output, total: &Total) -> Result {
        let Total { path, data_bytes, path_bytes, nodes } = total;
        let size = |bytes: u64| match self.du.human {
            true => HumanBytes(bytes).to_string().replace(' ', ""),
            false => bytes.to_string(),
        };
        let row = |[total, data, paths, nodes, path]: [&str; 5]| {
            format!("{total:>11} {data:>11} {paths:>11} {nodes:>9}  {path}")
        };
        let line = match self.is_long {
            true => {
                row([&size(total.bytes()), &size(*data_bytes), &size(*path_bytes), &nodes.to_string(), path])
            }
            false => format!("{}\t{nodes}\t{path}", size(*data_bytes)),
        };
        let headings = std::mem::take(&mut self.needs_headings)
            .then(|| row(["TOTAL", "DATA", "PATHS", "NODES", "PATH"]));
        out.show(
            || json!({ "path": path, "bytes": data_bytes, "path_bytes": path_bytes, "nodes": nodes }),
            headings.into_iter().chain([line]),
        )
    }
}
