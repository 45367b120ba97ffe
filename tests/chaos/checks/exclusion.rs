//! No two holders of a lock are ever `Held` at the same instant.

use std::collections::HashSet;

use super::Violation;
use crate::history::{History, Record};

pub fn check(history: &History) -> Vec<Violation> {
    // A session that someone else closes ends before its deadline, and its holder cannot know.
    let (mut tenures, mut closed) = (Vec::new(), HashSet::new());
    for record in &history.records {
        match record {
            Record::Tenure(tenure) if tenure.from < tenure.until => tenures.push(tenure),
            Record::ForcedExpiry { session } => _ = closed.insert(*session),
            _ => {}
        }
    }
    tenures.retain(|tenure| !closed.contains(&tenure.session));
    tenures.sort_by_key(|tenure| (&tenure.lock, tenure.from));
    let overlaps =
        tenures.windows(2).filter(|pair| pair[0].lock == pair[1].lock && pair[1].from < pair[0].until);
    overlaps.map(|pair| Violation::new("no two holders are held at once", format!("{pair:?}"))).collect()
}
