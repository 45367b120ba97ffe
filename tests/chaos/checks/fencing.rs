//! In the servers' order of fenced writes, each holder of a lock has one unbroken turn, and a higher token.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Violation;
use crate::history::History;

pub fn check(history: &History) -> Vec<Violation> {
    let mut applied = BTreeMap::new();
    for write in history.writes() {
        if let Some(fence) = &write.fence {
            applied.extend(history.applications(write).map(|number| (number, fence)));
        }
    }
    let (mut latest, mut had_a_turn, mut violations) = (HashMap::new(), HashSet::new(), Vec::new());
    for (number, fence) in applied {
        let is_new = had_a_turn.insert(&fence.node);
        let Some(before) = latest.insert(&fence.lock, fence).filter(|before| *before != fence) else {
            continue;
        };
        let check = match is_new {
            false => "fenced writes never interleave",
            true if fence.token <= before.token => "fencing tokens rise",
            true => continue,
        };
        violations.push(Violation::new(check, format!("write {number} under {fence:?} follows {before:?}")));
    }
    violations
}
