//! What a producer was told about a job is what happened to it, and the queue keeps count.

use std::collections::HashSet;

use super::Violation;
use crate::{
    audit::Truth,
    history::{History, JobStep, Record},
};

pub const LIMIT: u32 = 20;

/// `is_lost_by_servers` takes a job's id.
pub fn check(history: &History, truth: &Truth, is_lost_by_servers: impl Fn(&str) -> bool) -> Vec<Violation> {
    let steps =
        history.records.iter().filter_map(|it| if let Record::Job(step) = it { Some(step) } else { None });
    let done =
        steps.clone().filter_map(|step| if let JobStep::Done(data) = step { Some(data) } else { None });
    let seen: HashSet<_> = done.chain(&truth.jobs).collect();
    let judge = |step: &JobStep| {
        let check = match step {
            JobStep::Put(data, id) if !seen.contains(data) && !is_lost_by_servers(id) => "no job is lost",
            JobStep::NotPut(data) if seen.contains(data) => "no job whose put was refused is in the queue",
            _ => return None,
        };
        Some(Violation::new(check, format!("{step:?}")))
    };
    let (size, jobs) = (truth.queue_size, truth.jobs.len());
    let miscount = (size as usize != jobs || size > LIMIT).then(|| {
        Violation::new(
            "the queue counts its jobs and keeps its limit",
            format!("it counts {size}, and has {jobs}"),
        )
    });
    steps.filter_map(judge).chain(miscount).collect()
}
