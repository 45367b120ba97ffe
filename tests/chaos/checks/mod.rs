//! The promises, each as a function from what was recorded to the evidence against it.

mod convergence;
mod exclusion;
mod fencing;
pub mod jobs;
mod orphans;
mod reads;
pub mod resources;
mod writes;

use crate::{
    audit::Truth,
    history::{History, Record},
    protocol::View,
};

#[derive(Debug)]
pub struct Violation {
    pub check: &'static str,
    pub evidence: String,
}

impl Violation {
    pub fn new(check: &'static str, evidence: String) -> Self {
        Self { check, evidence }
    }
}

/// What must be true at all times.
pub fn of_history(history: &History) -> Vec<Violation> {
    let alarms = history.records.iter().filter_map(|record| match record {
        Record::Alarm(alarm) => {
            Some(Violation::new("no client panics, stops or sees a reset", alarm.clone()))
        }
        _ => None,
    });
    sorted([
        writes::check(history),
        reads::check(history),
        fencing::check(history),
        exclusion::check(history),
        alarms.collect(),
    ])
}

/// What must come true once the faults and the load have stopped.
pub fn of_audit(truth: &Truth, views: &[View]) -> Vec<Violation> {
    sorted([convergence::check(truth, views), orphans::check(truth, views), resources::check_idle(views)])
}

fn sorted(findings: impl IntoIterator<Item = Vec<Violation>>) -> Vec<Violation> {
    let mut violations: Vec<_> = findings.into_iter().flatten().collect();
    violations.sort_by_key(|violation| violation.check);
    violations
}
