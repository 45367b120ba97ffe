//! Creates a node together with its missing ancestors.

use crate::{
    Client, Error, ErrorKind, Request, Result,
    messages::{Create, CreateWithStat},
    path,
};

/// Only someone who deletes the ancestors as fast as they are made gets this far.
const MOST_RETRIES: usize = 100;
/// A server keeps each node's whole path, so a chain of nodes costs it the square of its length.
const MOST_MISSING: usize = 1000;

/// The kind of node that a missing ancestor is created as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Parents {
    /// Containers, which the server removes once they are empty again, as Curator makes them.
    /// Persistent nodes on ZooKeeper 3.4, which has no containers.
    #[default]
    Container,
    /// Persistent nodes.
    Persistent,
}

/// A request that creates one node: [`Create`] or [`CreateWithStat`].
pub trait Creation: Request + Clone {}

impl Creation for Create {}
impl Creation for CreateWithStat {}

/// Sends `create`. If its parent is missing, creates the missing ancestors and sends it again.
///
/// Ancestors get empty data and the handle's default ACL. One that is removed meanwhile is made again. The handle's
/// own root is never created. A write whose outcome is unknown is not repeated: its error is returned.
/// If more than 1,000 ancestors are missing, none is created.
pub async fn create_with_parents<C: Creation>(zk: &Client, create: C, parents: Parents) -> Result<C::Output> {
    let mut retries = 0;
    loop {
        let error = match zk.send(create.clone()).await {
            Err(error) if error.kind() == ErrorKind::NoNode && retries < MOST_RETRIES => error,
            result => return result,
        };
        match error.path().and_then(path::parent) {
            None | Some("/") => return Err(error),
            Some(parent) => create_ancestors(zk, parent, parents).await?,
        }
        retries += 1;
    }
}

/// Goes up first, since an ancestor that exists may lie where we are not allowed to create.
pub(super) async fn create_ancestors(zk: &Client, deepest: &str, parents: Parents) -> Result<()> {
    let too_far = std::iter::successors(Some(deepest), |path| path::parent(path)).nth(MOST_MISSING);
    if let Some(too_far) = too_far
        && let Ok(None) = zk.exists(too_far).await
    {
        let cause = format!("more than {MOST_MISSING} ancestors would have to be created");
        return Err(Error::not_sent(ErrorKind::BadArguments).because(cause).during("create", Some(deepest)));
    }
    let mut missing = Vec::new();
    let mut ancestor = deepest;
    while let Err(error) = ensure(zk, ancestor, parents).await {
        missing.push(ancestor);
        match path::parent(ancestor) {
            Some(parent) if error.kind() == ErrorKind::NoNode && parent != "/" => ancestor = parent,
            _ => return Err(error),
        }
    }
    for ancestor in missing.into_iter().rev() {
        match ensure(zk, ancestor, parents).await {
            // Removed again already. The caller starts over.
            Err(error) if error.kind() == ErrorKind::NoNode => break,
            result => result?,
        }
    }
    Ok(())
}

async fn ensure(zk: &Client, path: &str, parents: Parents) -> Result<()> {
    let persistent = Create::new(path, "");
    let first =
        if parents == Parents::Container { persistent.clone().container() } else { persistent.clone() };
    let result = match zk.send(first).await {
        Err(error) if matches!(error.kind(), ErrorKind::Unsupported { .. }) => zk.send(persistent).await,
        result => result,
    };
    match result {
        Err(error) if error.kind() != ErrorKind::NodeExists => Err(error),
        _ => Ok(()),
    }
}
