//! Which member should own each partition: the stored form, and how it follows the members.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::{Deserialize, Serialize};

use super::OPERATION;
use crate::{Error, ErrorKind, Outcome, Result};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Assignment {
    format: u32,
    count: u32,
    /// The partitions of each member that has any.
    members: BTreeMap<String, BTreeSet<u32>>,
    /// The members that are gone, and whose partitions wait for their return.
    away: BTreeSet<String>,
}

impl Assignment {
    pub fn new(count: u32) -> Self {
        Self { format: FORMAT, count, members: BTreeMap::new(), away: BTreeSet::new() }
    }

    /// Reads the data of the node at `path`, which must be an assignment of `count` partitions.
    pub fn decode(data: &[u8], count: u32, path: &str) -> Result<Self> {
        let invalid = || Error::new(ErrorKind::InvalidData, Outcome::Refused).during(OPERATION, Some(path));
        let stored: Self = serde_json::from_slice(data)
            .map_err(|error| invalid().because("it is no assignment of partitions").with_source(error))?;
        let mut seen = BTreeSet::new();
        let fault = if stored.format != FORMAT {
            format!("the assignment has format {}, and this client reads format {FORMAT}", stored.format)
        } else if stored.count != count {
            format!("the path has {} partitions, and this client was given {count}", stored.count)
        } else if let Some(bad) = stored.members.values().flatten().find(|&&n| n >= count || !seen.insert(n))
        {
            format!("partition {bad} is assigned twice or does not exist")
        } else {
            return Ok(stored);
        };
        Err(invalid().because(fault))
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("numbers and maps with text keys are always valid JSON")
    }

    pub fn share_of(&self, id: &str) -> BTreeSet<u32> {
        self.members.get(id).cloned().unwrap_or_default()
    }

    pub fn away(&self) -> &BTreeSet<String> {
        &self.away
    }

    /// Spreads the partitions evenly over `live`, with the fewest moves.
    ///
    /// A member that is gone keeps its partitions for as long as it `is_awaited`.
    pub fn rebalanced(&self, live: &BTreeSet<String>, is_awaited: impl Fn(&str) -> bool) -> Self {
        let mut members = self.members.clone();
        members.retain(|id, _| !live.contains(id) && is_awaited(id));
        let away = members.keys().cloned().collect();
        let available = self.count as usize - members.values().map(BTreeSet::len).sum::<usize>();

        // The remainder goes to those who have the most, since they need not be given anything for it.
        let mut shares: Vec<_> = live.iter().map(|id| (id.clone(), self.share_of(id))).collect();
        shares.sort_by_key(|(_, share)| Reverse(share.len()));
        let quota = |rank| available / live.len() + usize::from(rank < available % live.len());
        for (rank, (_, share)) in shares.iter_mut().enumerate() {
            *share = share.iter().copied().take(quota(rank)).collect();
        }

        let kept = members.values().chain(shares.iter().map(|(_, share)| share));
        let kept: BTreeSet<u32> = kept.flatten().copied().collect();
        let mut free = (0..self.count).filter(|partition| !kept.contains(partition));
        for (rank, (_, share)) in shares.iter_mut().enumerate() {
            share.extend(free.by_ref().take(quota(rank) - share.len()));
        }
        members.extend(shares.into_iter().filter(|(_, share)| !share.is_empty()));
        Self { members, away, ..*self }
    }
}
