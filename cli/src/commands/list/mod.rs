//! Commands that list or count nodes.

pub(super) mod sequence;

use actix_zookeeper::{
    Client, ErrorKind,
    messages::{self, CountDescendants, GetChildren},
    path,
    tree::{self, Entry},
};
use serde_json::json;

use self::sequence::Sequential;
use super::bulk::visit;
use crate::{
    context::Context,
    failure::{Result, stat_of},
    output::{Output, hex, or_dash, stat_json, stat_lines, time},
    zkcli::TrailingWatch,
};

/// List a node's children, a name a line
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  zkctl ls /brokers/ids\n  zkctl ls -l --sort sequence /queue\n  zkctl ls -R /app | wc -l"
)]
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
    /// Print each node's bytes of data, number of children, last change and owning session
    #[arg(short, long, conflicts_with_all = ["watch", "trailing_watch"])]
    long: bool,
    /// The order of the children [default: name]
    #[arg(long, value_name = "BY", conflicts_with = "recursive")]
    sort: Option<Order>,
    #[arg(default_value = ".", hide_default_value = true)]
    path: String,
    #[command(flatten)]
    trailing: TrailingWatch,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Order {
    Name,
    /// The number at the end of a sequential node's name; other nodes come last
    Sequence,
}

impl Ls {
    pub async fn run(mut self, cx: &mut Context) -> Result {
        self.watch |= self.trailing.is_given();
        let (path, zk) = (cx.path(&self.path)?, cx.client().await?);
        if self.long {
            return self.list_long(cx, &zk, &path).await;
        } else if self.recursive {
            return self.list_subtree(cx, &zk, &path).await;
        }
        let request = GetChildren::new(&path).with_stat();
        let (mut names, stat) = if self.watch {
            cx.watches.kept(zk.send(request.watch()).await?)
        } else {
            zk.send(request).await?
        };
        names.sort_unstable();
        if self.sort == Some(Order::Sequence) {
            names.sort_by_cached_key(|name| Sequential::rank(name));
        }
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
        self.show_stat(cx, zk, root).await
    }

    async fn list_long(&self, cx: &mut Context, zk: &Client, root: &str) -> Result {
        let nodes = tree::walk(zk, root).with_system_nodes().with_stats();
        let nodes = if self.recursive { nodes } else { nodes.max_depth(1) };
        let mut unsorted = Vec::new();
        let outcome = visit(&mut cx.out, nodes, |out, node| {
            if node.depth == 0 && out.is_terminal() && !out.json {
                out.lines([long_line(["BYTES", "CHILDREN", "MODIFIED", "OWNER", "NAME"])])?;
            }
            if node.depth == 0 && !self.recursive {
                return Ok(());
            } else if self.sort != Some(Order::Sequence) {
                return self.show_long(out, &node);
            }
            unsorted.push(node);
            Ok(())
        })
        .await;
        unsorted.sort_by_cached_key(|node| Sequential::rank(path::name(&node.path)));
        unsorted.iter().try_for_each(|node| self.show_long(&mut cx.out, node))?;
        outcome?;
        self.show_stat(cx, zk, root).await
    }

    fn show_long(&self, out: &mut Output, node: &Entry) -> Result {
        if out.json {
            return out.found(&node.path, node.stat.as_ref());
        }
        let stat = node.stat.unwrap_or_default();
        let (bytes, children) = (stat.data_length.to_string(), stat.num_children.to_string());
        let owner = or_dash(stat.is_ephemeral().then(|| hex(stat.ephemeral_owner)));
        let name = if self.recursive { &node.path } else { path::name(&node.path) };
        out.lines([long_line([&bytes, &children, &time(stat.mtime), &owner, name])])
    }

    async fn show_stat(&self, cx: &mut Context, zk: &Client, root: &str) -> Result {
        if self.stat { cx.out.stat(root, &stat_of(root, zk.exists(root).await?)?) } else { Ok(()) }
    }
}

fn long_line([bytes, children, modified, owner, name]: [&str; 5]) -> String {
    format!("{bytes:>7} {children:>8}  {modified:24}  {owner:18}  {name}")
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
