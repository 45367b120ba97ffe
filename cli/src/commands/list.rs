//! Commands that list or count nodes.

use actix_zookeeper::{
    Client, ErrorKind,
    messages::{self, CountDescendants, GetChildren},
    path, tree,
};
use serde_json::json;

use super::bulk::visit;
use crate::{
    context::Context,
    failure::{Result, stat_of},
    output::{stat_json, stat_lines},
    zkcli::TrailingWatch,
};

/// List a node's children, a name a line
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  zkctl ls /brokers/ids\n  zkctl ls -R /app | wc -l")]
pub struct Ls {
    /// Also print the node's stat
    #[arg(short, long)]
    stat: bool,
    /// Report the next change of the list
    #[arg(short, long)]
    watch: bool,
    /// Print the path of the node and of all below it
    #[arg(short = 'R', long)]
    recursive: bool,
    #[arg(default_value = ".", hide_default_value = true)]
    path: String,
    #[command(flatten)]
    trailing: TrailingWatch,
}

impl Ls {
    pub async fn run(mut self, cx: &mut Context) -> Result {
        self.watch |= self.trailing.is_given();
        let (path, zk) = (cx.path(&self.path)?, cx.client().await?);
        if self.recursive {
            return self.list_subtree(cx, &zk, &path).await;
        }
        let request = GetChildren::new(&path).with_stat();
        let (mut names, stat) = if self.watch {
            cx.watches.kept(zk.send(request.watch()).await?)
        } else {
            zk.send(request).await?
        };
        names.sort_unstable();
        cx.out.show(|| json!({ "path": path, "children": names, "stat": stat_json(&stat) }), &names)?;
        if self.stat && !cx.out.json { cx.out.lines(stat_lines(&stat)) } else { Ok(()) }
    }

    async fn list_subtree(&self, cx: &mut Context, zk: &Client, root: &str) -> Result {
        if self.watch {
            list_and_watch(cx, zk, root).await?;
        } else {
            let nodes = tree::walk(zk, root).with_system_nodes();
            visit(&mut cx.out, nodes, |out, node| out.path(&node.path)).await?;
        }
        if self.stat { cx.out.stat(root, &stat_of(root, zk.exists(root).await?)?) } else { Ok(()) }
    }
}

/// Each list is read together with its watch, so that no change falls between the two.
async fn list_and_watch(cx: &mut Context, zk: &Client, root: &str) -> Result {
    let ask = |path: String| (zk.send(GetChildren::new(&path).watch()), path);
    let mut asked = vec![ask(root.to_owned())];
    while let Some((reply, path)) = asked.pop() {
        let mut names = match reply.await {
            Err(error) if error.kind() == ErrorKind::NoNode && path != root => continue,
            reply => cx.watches.kept(reply?),
        };
        cx.out.path(&path)?;
        names.sort_unstable();
        asked.extend(names.iter().rev().map(|name| ask(path::join(&path, name))));
    }
    Ok(())
}

/// List this session's ephemeral nodes
#[derive(clap::Args)]
pub struct GetEphemerals {
    /// Only those at or below this node
    #[arg(default_value = "/")]
    path: String,
}

impl GetEphemerals {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.path(&self.path)?, cx.client().await?);
        let paths = zk.send(messages::GetEphemerals::new(&path)).await?;
        cx.out.show(|| json!({ "path": path, "ephemerals": paths }), &paths)
    }
}

/// Count the nodes below a node, at all depths
#[derive(clap::Args)]
pub struct GetAllChildrenNumber {
    path: String,
}

impl GetAllChildrenNumber {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.path(&self.path)?, cx.client().await?);
        let count = zk.send(CountDescendants::new(&path)).await?;
        cx.out.show(|| json!({ "path": path, "descendants": count }), [count])
    }
}
