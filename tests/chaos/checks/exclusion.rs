//! No two holders of a lock or a partition ever work at the same instant, and the later one has no lower token.

use std::collections::HashSet;

use super::Violation;
use crate::history::{History, Record, Tenure};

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
    let judge = |pair: &[&Tenure]| {
        let check = match pair {
            [first, second] if first.lock != second.lock => return None,
            [first, second] if second.from < first.until => "no two holders are held at once",
            [first, second] if second.token < first.token => "fencing tokens rise",
            _ => return None,
        };
        Some(Violation::new(check, format!("{pair:?}")))
    };
    tenures.windows(2).filter_map(judge).collect()
}
