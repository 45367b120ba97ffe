//! zkCli's commands on a subtree.

use actix_zookeeper::{
    Client, ErrorKind,
    messages::{CountDescendants, Delete, GetChildren, GetEphemerals, Multi},
    path,
};
use futures_util::{FutureExt, TryFutureExt};

use super::{
    exception::{Exception, Result, check_path},
    grammar::Call,
    printing::{print, print_list, tell},
    session::Session,
};
use crate::{commands::read::read_data, context::Context};

/// How many of the next nodes have their children asked for ahead of time.
const LOOKAHEAD: usize = 64;
const DEFAULT_BATCH: i32 = 1000;
const NOT_DELETED: &str = "Failed to delete some node(s) in the subtree!";

/// Visits the nodes in zkCli's order, which `tree::walk` does not have: all children of a node, then what lies below
/// each. A node is listed only after its visit, and one that cannot be listed ends the walk.
pub async fn visit(
    cx: &mut Context,
    zk: &Client,
    root: &str,
    watch: bool,
    mut each: impl AsyncFnMut(&mut Context, &str) -> Result,
) -> Result {
    let list = |path: &str| match GetChildren::new(path) {
        request if watch => zk.send(request.watch()).map_ok(|(names, set)| (names, Some(set))).left_future(),
        request => zk.send(request).map_ok(|names| (names, None)).right_future(),
    };
    read_data(cx, zk, root, watch).await?;
    each(cx, root).await?;
    let mut unlisted = vec![(root.to_owned(), None)];
    while let Some((parent, asked)) = unlisted.pop() {
        let (mut names, set) = match asked.unwrap_or_else(|| list(&parent)).await {
            Err(error) if error.kind() == ErrorKind::NoNode => continue,
            reply => reply?,
        };
        if let Some(set) = set {
            cx.watches.kept(((), set));
        }
        names.sort_unstable();
        let children: Vec<_> = names.iter().map(|name| path::join(&parent, name)).collect();
        for child in &children {
            each(cx, child).await?;
        }
        unlisted.extend(children.into_iter().rev().map(|child| (child, None)));
        for (path, asked) in unlisted.iter_mut().rev().take(LOOKAHEAD) {
            asked.get_or_insert_with(|| list(path));
        }
    }
    Ok(())
}

/// Unlike `tree::delete`, zkCli deletes nothing if a node cannot be listed, and each batch whole or not at all.
pub async fn delete_all(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    if call.syntax.name == "rmr" {
        tell(cx, "The command 'rmr' has been deprecated. Please use 'deleteall' instead.");
    }
    let batch = call.value("b").map_or(Ok(DEFAULT_BATCH), str::parse);
    let batch = batch.map_err(|_| Exception::new("-b argument must be an int value"))?;
    let root = call.required(0)?;
    let zk = session.client_for(root)?;
    // The server's root cannot go. zkCli finds that out in its last batch, when the others have deleted their nodes.
    if root == "/" && zk.root() == "/" {
        tell(cx, NOT_DELETED);
        return Ok(());
    }
    cx.catch_up(&zk).await.map_err(|failure| Exception::at(root, failure))?;
    let mut paths = Vec::new();
    let note = async |_: &mut Context, path: &str| {
        paths.push(path.to_owned());
        Ok(())
    };
    visit(cx, &zk, root, false, note).await?;
    paths.reverse();
    let Ok(batch @ 1..) = usize::try_from(batch) else {
        for path in paths {
            zk.delete(path).await?;
        }
        return Ok(());
    };
    for paths in paths.chunks(batch) {
        match zk.send(paths.iter().map(Delete::new).collect::<Multi>()).await {
            Ok(_) => {}
            Err(error) if error.kind().code().is_none() => return Err(error.into()),
            Err(_) => {
                tell(cx, NOT_DELETED);
                break;
            }
        }
    }
    Ok(())
}

pub async fn count(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let path = call.required(0)?;
    print(cx, session.client_for(path)?.send(CountDescendants::new(path)).await?.to_string())
}

/// The argument is the start of a path, so `/a` also finds `/ab`.
pub async fn ephemerals(cx: &mut Context, session: &Session, call: &Call<'_>) -> Result {
    let start = call.argument(0).unwrap_or("/");
    check_path(start)?;
    let mut paths = session.client()?.send(GetEphemerals::new("/")).await?;
    paths.retain(|path| path.starts_with(start));
    print_list(cx, paths)
}
