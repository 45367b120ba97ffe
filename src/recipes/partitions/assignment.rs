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

#[cfg(test)]
mod tests {
    use super::*;

    /// The partitions whose member differs, each with its old and its new one.
    fn moves<'a>(before: &'a Assignment, after: &'a Assignment) -> Vec<(&'a str, &'a str)> {
        let member = |assignment: &'a Assignment, partition| {
            assignment.members.iter().find(|(_, share)| share.contains(&partition)).unwrap().0.as_str()
        };
        let all = (0..before.count).map(|partition| (member(before, partition), member(after, partition)));
        all.filter(|(old, new)| old != new).collect()
    }

    #[test]
    fn shares_stay_even_and_a_join_or_a_leave_moves_only_its_own() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in 1..60 {
            let mut live = BTreeSet::from(["0".to_owned()]);
            let mut before = Assignment::new(count).rebalanced(&live, |_| false);
            for _ in 0..100 {
                let id = rng.u8(1..12).to_string();
                let joins = live.insert(id.clone()) || !live.remove(&id);
                let after = before.rebalanced(&live, |_| false);
                let is_its_own = |&(old, new): &(&str, &str)| id == if joins { new } else { old };
                assert!(moves(&before, &after).iter().all(is_its_own), "{id}: {before:?} {after:?}");
                let even = count as usize / live.len()..=(count as usize).div_ceil(live.len());
                assert!(live.iter().all(|id| even.contains(&after.share_of(id).len())), "{after:?}");
                assert_eq!(after.rebalanced(&live, |_| false), after);
                before = Assignment::decode(&after.encode(), count, "/").unwrap();
            }
        }
    }

    #[test]
    fn an_awaited_member_keeps_its_partitions_while_others_come_and_go() {
        let live = |ids: &str| ids.chars().map(String::from).collect();
        let all = Assignment::new(12).rebalanced(&live("abc"), |_| false);
        let mut assignment = all.clone();
        for ids in ["ab", "abde", "e", "ab"] {
            assignment = assignment.rebalanced(&live(ids), |id| id == "c");
            assert_eq!((assignment.share_of("c"), assignment.away()), (all.share_of("c"), &live("c")));
        }
        assert_eq!(moves(&assignment, &assignment.rebalanced(&live("abc"), |_| true)), []);
    }
}
