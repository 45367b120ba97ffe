//! The rows for the work queue. Each backlog is written in its stored format, which is quicker than putting the jobs.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;

use super::{Recipe, turns_at};
use crate::trials::{Sample, Trial};

pub const JOB: &str = "job";
/// The same job as Curator stores it: a version, an item with its length, and an end mark.
const CURATOR_JOB: &[u8] = b"\0\x01\0\x01\x01\0\0\0\x03job\x02";
const WAITING: u64 = 100_000;
const BUCKET: u64 = 256;
/// Curator finishes only a few jobs in the usual time of a measurement.
const SHORTEST: Duration = Duration::from_millis(400);

/// Jobs a second among this many workers.
pub fn jobs(trial: &mut Trial, workers: usize) -> Result<Sample> {
    /// How many jobs each backlog has been given, and how many have been taken.
    static COUNTS: Mutex<[(u64, u64); 2]> = Mutex::new([(0, 0); 2]);
    let (is_curator, mut counts) =
        (trial.variant.contender.is_peer, COUNTS.lock().expect("nothing panics under this lock"));
    let (given, taken) = &mut counts[usize::from(is_curator)];
    let (path, nodes): (_, fn(_, _) -> _) =
        if is_curator { ("/curator-queue", theirs) } else { ("/queue", ours) };
    trial
        .stage
        .create_all(&Vec::from_iter((*given..*taken + WAITING).flat_map(|number| nodes(path, number))))?;
    *given = *taken + WAITING;
    trial.time = trial.time.max(SHORTEST);
    let (count, sample) = turns_at(trial, Recipe::Queue, workers, path)?;
    *taken += count + workers as u64;
    Ok(sample)
}

/// The job with this number, behind the directories that begin with it.
fn ours(path: &str, number: u64) -> Vec<(String, &'static [u8])> {
    let lane = format!("{path}/jobs/100-ready");
    let thousand = format!("{lane}/{:013}", number / BUCKET / 1000);
    let bucket = format!("{thousand}/{:016}", number / BUCKET);
    let job = format!("{bucket}/job-{number:032x}-{:010}", number % BUCKET);
    let directories = [
        (number == 0, path.to_owned()),
        (number == 0, format!("{path}/jobs")),
        (number == 0, lane),
        (number.is_multiple_of(BUCKET * 1000), thousand),
        (number.is_multiple_of(BUCKET), bucket),
    ];
    let new = directories.into_iter().filter_map(|(is_new, path)| is_new.then_some((path, &[][..])));
    new.chain([(job, JOB.as_bytes())]).collect()
}

fn theirs(path: &str, number: u64) -> Vec<(String, &'static [u8])> {
    let directory = (number == 0).then(|| (path.to_owned(), &[][..]));
    directory.into_iter().chain([(format!("{path}/queue-{number:010}"), CURATOR_JOB)]).collect()
}
