//! One member in one session. It follows the assignment, and writes it while it is the oldest member.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    time::Duration,
};

use futures_util::StreamExt;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{OPERATION, Partitions, assignment::Assignment};
use crate::{
    Error, ErrorKind, Outcome, Result, Watch,
    messages::{Create, GetData, SetData},
    path,
    recipes::{
        Loss,
        observe::{any_event, children_watched},
        owned_node::OwnedNode,
        retry::{children, if_present, retry},
    },
    tree::{Parents, create_with_parents},
};

/// Members tend to come and go together. Partitions move once the list has been the same for this long.
const QUIET: Duration = Duration::from_millis(100);
/// A list that keeps changing holds the partitions up for no longer than this.
const LONGEST_WAIT_FOR_QUIET: Duration = Duration::from_secs(1);
/// The length of the `_c_<uuid>-` with which the name of a member's node starts.
const PROTECTION: usize = 40;

pub(super) struct Member {
    /// Its handle is pinned to the session.
    partitions: Partitions,
    id: String,
    node: String,
    /// When we first saw each member as away. All members keep this, so a new coordinator does not start the delay over.
    away_since: BTreeMap<String, Instant>,
}

struct Stored {
    assignment: Assignment,
    version: i32,
    watch: Watch,
}

struct Role {
    /// The ids of all members, if we are the coordinator.
    live: Option<BTreeSet<String>>,
    watches: Vec<Watch>,
}

impl Member {
    /// Adds the member's node, unless the path has another number of partitions.
    pub async fn join(partitions: Partitions, id: String) -> Result<(Self, OwnedNode)> {
        agree_on_count(&partitions).await?;
        let (zk, directory) = (&partitions.zk, partitions.members_path());
        let node =
            OwnedNode::sequential(zk, &directory, &format!("{id}-"), "", Parents::Container).await?.node;
        Ok((Self { partitions, id, node: node.path.clone(), away_since: BTreeMap::new() }, node))
    }

    /// Keeps `share` up to date with the partitions that are assigned to this member.
    pub async fn follow(mut self, share: watch::Sender<BTreeSet<u32>>) -> Result<Infallible> {
        let mut role = self.read_role().await?;
        let mut stored = self.read_assignment(&share).await?;
        loop {
            let mut next_return = Duration::MAX;
            if let Some(live) = &role.live {
                next_return = self.coordinate(&stored, live).await?;
            }
            tokio::select! {
                biased;
                _ = stored.watch.next() => stored = self.read_assignment(&share).await?,
                () = any_event(&mut role.watches) => role = self.read_role().await?,
                () = sleep(next_return) => {}
            }
        }
    }

    async fn read_assignment(&mut self, share: &watch::Sender<BTreeSet<u32>>) -> Result<Stored> {
        let Partitions { zk, path, count, .. } = &self.partitions;
        let ((data, stat), watch) = retry(zk, || zk.send(GetData::new(path).watch())).await?;
        let assignment = Assignment::decode(&data, *count, path)?;
        let since = |id| self.away_since.get(id).copied().unwrap_or_else(Instant::now);
        self.away_since = assignment.away().iter().map(|id| (id.clone(), since(id))).collect();
        share.send_replace(assignment.share_of(&self.id));
        Ok(Stored { assignment, version: stat.version, watch })
    }

    /// Only the coordinator watches the list. Each other member watches its own node and the one before it.
    async fn read_role(&self) -> Result<Role> {
        let (zk, directory) = (&self.partitions.zk, self.partitions.members_path());
        let watch = async |node: &str| if_present(zk, || zk.send(GetData::new(node).watch())).await;
        loop {
            let names = children(zk, &directory).await?;
            let Some(predecessor) = self.predecessor(&names)? else { return self.read_members().await };
            if let Some((_, predecessor)) = watch(&path::join(&directory, predecessor)).await?
                && let Some((_, own)) = watch(&self.node).await?
            {
                return Ok(Role { live: None, watches: vec![predecessor, own] });
            }
        }
    }

    async fn read_members(&self) -> Result<Role> {
        let (zk, directory, started) = (&self.partitions.zk, self.partitions.members_path(), Instant::now());
        loop {
            let (names, mut watch) = children_watched(zk, &directory).await?;
            self.predecessor(&names)?;
            if started.elapsed() >= LONGEST_WAIT_FOR_QUIET || timeout(QUIET, watch.next()).await.is_err() {
                let live = names.iter().filter_map(|name| Some(parse(name)?.1.to_owned())).collect();
                return Ok(Role { live: Some(live), watches: vec![watch] });
            }
        }
    }

    /// The member that joined last before this one. It fails if our own node is not among `names`.
    fn predecessor<'a>(&self, names: &'a [String]) -> Result<Option<&'a str>> {
        let own = names.iter().find(|name| *name == path::name(&self.node));
        let Some((own, _)) = own.and_then(|name| parse(name)) else {
            let lost = Error::new(ErrorKind::HoldLost, Outcome::Refused).with_source(Loss::NodeDeleted);
            return Err(lost.during(OPERATION, Some(&self.node)));
        };
        let members = names.iter().filter_map(|name| Some((parse(name)?.0, name.as_str())));
        Ok(members.filter(|(number, _)| *number < own).max().map(|(_, name)| name))
    }

    /// Stores a new assignment if one is due. Returns the time until the next return delay is over.
    async fn coordinate(&self, stored: &Stored, live: &BTreeSet<String>) -> Result<Duration> {
        let (Partitions { zk, path, return_delay, .. }, now) = (&self.partitions, Instant::now());
        let time_left =
            |id: &str| return_delay.saturating_sub(now - *self.away_since.get(id).unwrap_or(&now));
        let next = stored.assignment.rebalanced(live, |id| !time_left(id).is_zero());
        if next != stored.assignment {
            let write = SetData::new(path, next.encode()).version(stored.version);
            // Whoever has changed the node, its watch has fired.
            unless_overtaken(retry(zk, || zk.send(write.clone())).await)?;
        }
        Ok(next.away().iter().map(|id| time_left(id)).min().unwrap_or(Duration::MAX))
    }
}

/// The first member stores the number of partitions, and every other must have been given the same.
async fn agree_on_count(Partitions { zk, path, count, .. }: &Partitions) -> Result<()> {
    let first = Assignment::new(*count).encode();
    loop {
        match if_present(zk, || zk.get(path)).await? {
            Some((data, _)) if !data.is_empty() => return Assignment::decode(&data, *count, path).map(drop),
            Some((_, stat)) => {
                let write = SetData::new(path, first.clone()).version(stat.version);
                unless_overtaken(retry(zk, || zk.send(write.clone())).await)?;
            }
            None => {
                let create = || create_with_parents(zk, Create::new(path, first.clone()), Parents::Container);
                unless_overtaken(retry(zk, create).await)?;
            }
        }
    }
}

/// Passes over the refusal of a write that someone else's write came before.
fn unless_overtaken<T>(written: Result<T>) -> Result<()> {
    match written {
        Err(error) if !matches!(error.kind(), ErrorKind::BadVersion | ErrorKind::NodeExists) => Err(error),
        _ => Ok(()),
    }
}

/// The number and the id in `_c_<uuid>-<id>-<number>`.
fn parse(name: &str) -> Option<(u32, &str)> {
    let (id, number) = name.get(PROTECTION..).filter(|_| name.starts_with("_c_"))?.rsplit_once('-')?;
    Some((number.parse().ok()?, id))
}
