//! A subtree at one end of a copy or a sync, and whether two ends overlap.

use futures_util::{StreamExt, TryStreamExt};

use super::{
    catch_up::{catch_up, last_zxid, node_id},
    system::server_path,
    walk,
};
use crate::{Client, Error, ErrorKind, Result, path};

#[derive(Clone)]
pub(super) struct End {
    pub zk: Client,
    pub path: String,
}

impl End {
    /// The path below this end for a `path` below `source`.
    pub fn place(&self, path: &str, source: &Self) -> String {
        self.below(path::strip_root(path, &source.path).unwrap_or("/"))
    }

    /// The node that is at `relative` if this end is taken for `/`.
    pub fn below(&self, relative: &str) -> String {
        match relative.strip_prefix('/') {
            Some("") | None => self.path.clone(),
            Some(rest) => path::join(&self.path, rest),
        }
    }
}

/// Fails if one end lies below the other.
pub(super) async fn refuse_overlap(operation: &'static str, from: &End, to: &End) -> Result<()> {
    let mut ends = [from, to].map(|end| server_path(&end.zk, &end.path));
    ends.sort_by_key(String::len);
    let [outer, inner] = &ends;
    if outer != inner && path::strip_root(inner, outer).is_some() && share_a_node(from, to, outer).await? {
        return Err(Error::not_sent(ErrorKind::BadArguments)
            .because(format!("the {operation} would go to {:?}, and one lies inside the other", to.path))
            .during(operation, Some(&from.path)));
    }
    Ok(())
}

/// Fails if the two ends are one node.
pub(super) async fn refuse_same_node(operation: &'static str, from: &End, to: &End) -> Result<()> {
    let path = server_path(&from.zk, &from.path);
    if path != server_path(&to.zk, &to.path) || !share_a_node(from, to, &path).await? {
        return Ok(());
    }
    // A cluster that began as a snapshot of the other has the same nodes, but counts its transactions by itself.
    let mut zxids = Vec::new();
    for zk in [&from.zk, &to.zk, &from.zk, &to.zk] {
        catch_up(zk).await?;
        zxids.push(last_zxid(zk).await?);
    }
    if zxids.is_sorted_by(|earlier, later| earlier < later) {
        return Err(Error::not_sent(ErrorKind::BadArguments)
            .because("the source and the target are the same node of the same cluster")
            .during(operation, Some(&from.path)));
    }
    Ok(())
}

/// Two clients may lead to one cluster by any names, so the ends are compared by a node that both can see.
async fn share_a_node(from: &End, to: &End, outer: &str) -> Result<bool> {
    let visible = [outer, from.zk.root(), to.zk.root()].into_iter().max_by_key(|path| path.len());
    let witness = match visible.unwrap_or(outer) {
        // The server's root looks the same everywhere.
        "/" if from.path != "/" => from.path.clone(),
        "/" => match walk(&from.zk, "/").max_depth(1).skip(1).boxed().try_next().await? {
            Some(child) => child.path,
            None => return Ok(false),
        },
        path => path.to_owned(),
    };
    let seen = id_if_visible(&from.zk, &witness).await?;
    Ok(seen.is_some() && id_if_visible(&to.zk, &witness).await? == seen)
}

async fn id_if_visible(zk: &Client, server_path: &str) -> Result<Option<(i64, i64)>> {
    let Some(local) = path::strip_root(server_path, zk.root()) else { return Ok(None) };
    node_id(zk, local).await
}
