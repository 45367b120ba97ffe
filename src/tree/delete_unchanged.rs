//! Deletes chosen nodes, each only if it is still as it was read.

use std::cmp::Reverse;

use futures_util::{FutureExt, TryFutureExt};

use super::{
    Incomplete, Progress,
    bulk::{self, read_all},
    catch_up,
    delete::{delete_level, refusal},
    depth,
    progress::{Observer, job},
    system::refuse_system_path,
};
use crate::{Client, Error, ErrorKind, Result, Stat};

/// A small batch keeps the time short between a node's last check and its delete.
const LARGEST_BATCH: usize = 1024;
/// Up to this size, a merged read of a node's data is a cheaper way to its stat than a request of its own.
const SMALL_VALUE: i32 = 1024;

/// Deletes the nodes at these paths, children first, unless they have changed since their stats were read.
///
/// It passes over a node that is gone. It stops at one that has been replaced, has other data or another ACL, has
/// children that stay, or may not be deleted, unless told to [go on](DeleteUnchanged::on_refusal).
pub fn delete_unchanged<'a>(
    zk: &Client,
    nodes: impl IntoIterator<Item = (String, Stat)>,
) -> DeleteUnchanged<'a> {
    DeleteUnchanged {
        zk: zk.clone(),
        nodes: nodes.into_iter().map(|(path, stat)| (path, Revision::of(&stat))).collect(),
        on_refusal: Box::new(Err),
        observer: Box::new(drop),
    }
}

/// A conditional delete of many nodes, which starts when it is awaited; see [`delete_unchanged`].
#[must_use = "it does nothing until it is awaited"]
pub struct DeleteUnchanged<'a> {
    zk: Client,
    nodes: Vec<(String, Revision)>,
    on_refusal: Box<dyn FnMut(Error) -> Result<()> + Send + 'a>,
    observer: Observer<'a>,
}

job!(DeleteUnchanged);

impl<'a> DeleteUnchanged<'a> {
    /// Calls `handler` with the error of each node that stays: [`BadVersion`](ErrorKind::BadVersion),
    /// [`NotEmpty`](ErrorKind::NotEmpty) or [`NoAuth`](ErrorKind::NoAuth). The job goes on unless it returns an error.
    pub fn on_refusal(self, handler: impl FnMut(Error) -> Result<()> + Send + 'a) -> Self {
        Self { on_refusal: Box::new(handler), ..self }
    }

    async fn run(self) -> Result<Progress, Incomplete> {
        let Self { zk, nodes, on_refusal, mut observer } = self;
        let mut done = Progress::default();
        done.conclude(nodes.iter().try_for_each(|(path, _)| refuse_system_path(&zk, path)))?;
        let result = delete_revisions(&zk, nodes, &mut done, on_refusal, &mut observer).await;
        observer(done);
        done.conclude(result)
    }
}

/// What tells a node from a later state of it, and from another node that takes its path.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Revision {
    czxid: i64,
    version: i32,
    aversion: i32,
    is_small: bool,
}

impl Revision {
    pub fn of(stat: &Stat) -> Self {
        let Stat { czxid, version, aversion, data_length, .. } = *stat;
        Self { czxid, version, aversion, is_small: data_length <= SMALL_VALUE }
    }
}

/// Deletes each of `nodes` that still has its revision, and tells `on_refusal` of the others.
pub(super) async fn delete_revisions(
    zk: &Client,
    mut nodes: Vec<(String, Revision)>,
    done: &mut Progress,
    mut on_refusal: impl FnMut(Error) -> Result<()>,
    mut observer: impl FnMut(Progress),
) -> Result<()> {
    let (zk, size) = (zk.batched(), bulk::most_calls(zk).min(LARGEST_BATCH));
    catch_up(&zk).await?;
    // Children must go before their parents, and no other order matters.
    nodes.sort_by_cached_key(|(path, _)| Reverse(depth(path)));
    let mut rest = &nodes[..];
    while let Some((first, _)) = rest.first() {
        let level = depth(first);
        let length = rest.iter().take(size).take_while(|(path, _)| depth(path) == level).count();
        let batch;
        (batch, rest) = rest.split_at(length);
        // A delete's version cannot tell a node from a new one at its path, and the revision may be minutes old.
        let read = |(path, revision): &(String, Revision)| match revision.is_small {
            true => zk.get(path).map_ok(|(_, stat)| Some(stat)).left_future(),
            false => zk.exists(path).right_future(),
        };
        let stats = read_all(&zk, batch, read, |_, stat| Ok(stat)).await?;
        let mut unchanged = Vec::new();
        for ((path, revision), stat) in batch.iter().zip(stats) {
            match stat {
                Ok(None) => {}
                Ok(Some(now)) if Revision::of(&now) != *revision => {
                    on_refusal(refusal(ErrorKind::BadVersion, path))?;
                }
                Ok(Some(now)) if now.num_children > 0 => on_refusal(refusal(ErrorKind::NotEmpty, path))?,
                Ok(Some(now)) => unchanged.push((path.as_str(), Some(now.version))),
                Err(error) if error.kind() == ErrorKind::NoNode => {}
                Err(error) if error.kind() == ErrorKind::NoAuth => on_refusal(error)?,
                Err(error) => return Err(error),
            }
        }
        delete_level(&zk, &unchanged, done).await?.into_iter().try_for_each(&mut on_refusal)?;
        observer(*done);
    }
    Ok(())
}
