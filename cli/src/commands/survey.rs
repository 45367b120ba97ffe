//! Commands that show the shape and size of a subtree.

use actix_zookeeper::{path, tree};
use indicatif::HumanBytes;
use serde_json::json;

use super::bulk::visit;
use crate::{context::Context, failure::Result, output::Output};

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

/// Add up the bytes of data and the nodes in a subtree
#[derive(clap::Args)]
#[command(after_help = "Each line has bytes, nodes and a path.\n\nExample:\n  zkctl du / | sort -n | tail")]
pub struct Du {
    /// Print totals for the nodes down to this level
    #[arg(short = 'd', long, value_name = "N", default_value_t = 1)]
    max_depth: usize,
    /// Print only the total of PATH
    #[arg(short, long, conflicts_with = "max_depth")]
    summarize: bool,
    /// Print sizes as KiB, MiB and GiB
    #[arg(short = 'H', long)]
    human: bool,
    #[arg(default_value = ".", hide_default_value = true)]
    path: String,
}

struct Total {
    path: String,
    bytes: u64,
    nodes: u64,
}

impl Du {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (root, zk) = (cx.path(&self.path)?, cx.client().await?);
        let deepest = if self.summarize { 0 } else { self.max_depth };
        // The totals of the latest node's ancestors, one for each level.
        let mut open: Vec<Total> = Vec::new();
        let outcome =
            visit(&mut cx.out, tree::walk(&zk, root).with_system_nodes().with_data(), |out, node| {
                self.close(out, &mut open, node.depth)?;
                if node.depth <= deepest {
                    open.push(Total { path: node.path, bytes: 0, nodes: 0 });
                }
                for total in &mut open {
                    total.bytes += node.data.as_ref().map_or(0, |data| data.len() as u64);
                    total.nodes += 1;
                }
                Ok(())
            })
            .await;
        outcome.and(self.close(&mut cx.out, &mut open, 0))
    }

    /// Prints the totals from `depth` down, to which nothing more can be added.
    fn close(&self, out: &mut Output, open: &mut Vec<Total>, depth: usize) -> Result {
        open.drain(depth.min(open.len())..).rev().try_for_each(|Total { path, bytes, nodes }| {
            let size =
                if self.human { HumanBytes(bytes).to_string().replace(' ', "") } else { bytes.to_string() };
            out.show(
                || json!({ "path": path, "bytes": bytes, "nodes": nodes }),
                [format!("{size}\t{nodes}\t{path}")],
            )
        })
    }
}
