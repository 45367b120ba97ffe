//! The figures of a run.

use std::collections::{BTreeMap, HashSet};

use crate::history::{Answer, History, JobStep, Record};

pub fn print(history: &History, faults: &BTreeMap<String, usize>) {
    let (mut totals, mut sessions) = (BTreeMap::new(), HashSet::new());
    let mut count = |what: &str, more: usize| *totals.entry(what.to_owned()).or_insert(0) += more;
    count("acknowledged writes that the servers logged and lost", history.lost_by_servers.len());
    for record in &history.records {
        match record {
            Record::Write(write) => {
                let answer = match write.answer {
                    Answer::Acknowledged(_) => "acknowledged",
                    Answer::NotSent(_) => "not sent",
                    Answer::Refused(_) => "refused",
                    Answer::Unknown(_) if history.applications(write).next().is_some() => "unknown, applied",
                    Answer::Unknown(_) => "unknown, not applied",
                };
                count(
                    &format!("{} writes {answer}", if write.fence.is_some() { "fenced" } else { "ledger" }),
                    1,
                );
            }
            Record::Job(JobStep::Put(..)) => count("jobs put", 1),
            Record::Job(JobStep::NotPut(_)) => count("jobs not put", 1),
            Record::Job(JobStep::Done(_)) => count("jobs done", 1),
            Record::Sightings(sightings) => {
                count("register reads and writes answered", sightings.zxids.len())
            }
            Record::Connected { session, .. } => {
                count("members' links", 1);
                count("members' sessions", sessions.insert(session.session_id()).into());
            }
            Record::Tally(what) => count(what, 1),
            Record::Tenure(tenure) if tenure.lock.starts_with("partition") => {
                count("spells of work on a partition whose times were compared", 1)
            }
            Record::Tenure(_) => count("holds whose times were compared", 1),
            Record::ForcedExpiry { .. } | Record::Alarm(_) => {}
        }
    }
    for (title, figures) in [("operations", &totals), ("faults", faults)] {
        println!("{title}:");
        figures.iter().for_each(|(what, count)| println!("{count:>10}  {what}"));
    }
}
