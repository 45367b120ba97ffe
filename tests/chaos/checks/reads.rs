//! In call order, a client never sees an older register than it has read or written, across servers and sessions.

use std::collections::HashMap;

use super::Violation;
use crate::history::{History, Record};

pub fn check(history: &History) -> Vec<Violation> {
    let (mut newest, mut violations) = (HashMap::new(), Vec::new());
    for record in &history.records {
        let Record::Sightings(sightings) = record else { continue };
        let newest = newest.entry(&sightings.client).or_insert(0);
        for &zxid in &sightings.zxids {
            if zxid < *newest {
                let evidence = format!("{zxid:x} after {newest:x}, in {sightings:x?}");
                violations.push(Violation::new("reads never go back in time", evidence));
            }
            *newest = zxid.max(*newest);
        }
    }
    violations
}
