//! Holds a queue to its limit without making producers take turns.
//!
//! Each put creates sequential children of the open round's node, one for each place that it takes. That node also has
//! a stop: a child with the name that the first place too many would get, so the server itself refuses that put. Whoever
//! finds the round used up replaces it with one that has as much room as the limit now leaves. Rounds also number the
//! buckets, and keep every sequence counter far from its end.

use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::{try_join_all, try_join3};
use serde::{Deserialize, Serialize};

use super::{
    layout::{DEAD, GATE, JOBS, Layout, REMOVED, damaged, weight},
    scan::{Scan, Wanted},
};
use crate::{
    Client, Error, ErrorKind, Outcome, Result,
    messages::{Create, Delete, Multi, MultiOp},
    recipes::retry::{children, if_present, retry},
    retry::Retry,
    tree,
};

/// The most places in a round, and the number of places after which a new bucket starts.
const ROUND: u32 = 256;

/// What the producers of one handle know about the gate.
#[derive(Debug, Default)]
pub(super) struct Gate {
    reads_started: AtomicU64,
    /// The number of the last read, and what it found.
    known: tokio::sync::Mutex<(u64, Option<State>)>,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Open { first: u64 },
    Full { room: u32 },
}

/// A round that had room when it was read.
#[derive(Clone, Copy)]
pub(super) struct Admission {
    read: u64,
    /// How many places were given out before the round, which is also its name.
    first: u64,
}

impl Admission {
    pub fn bucket(self) -> u64 {
        self.first / u64::from(ROUND)
    }

    /// The steps that fail unless the round is still open and has `weight` places.
    pub fn places(self, layout: &Layout, weight: u32) -> impl Iterator<Item = Create> {
        let place = Create::new(format!("{}/", round_path(layout, self.first)), "").sequential();
        std::iter::repeat_n(place, weight as usize)
    }
}

impl Gate {
    /// A round to try. `refused` is the one that has just failed. Puts that wait together share one read.
    pub async fn admit(
        &self,
        zk: &Client,
        layout: &Layout,
        limit: u32,
        weight: u32,
        refused: Option<Admission>,
    ) -> Result<Admission> {
        let too_old = self.reads_started.load(Ordering::SeqCst);
        let mut known = self.known.lock().await;
        loop {
            match *known {
                (read, Some(State::Open { first })) if refused.is_none_or(|it| it.read != read) => {
                    return Ok(Admission { read, first });
                }
                (read, Some(State::Full { room })) if read > too_old && room < weight => {
                    return Err(Error::new(ErrorKind::Full, Outcome::Refused).because(format!(
                        "{room} of its {limit} places are free, and the job takes {weight}"
                    )));
                }
                _ => {}
            }
            let read = self.reads_started.fetch_add(1, Ordering::SeqCst) + 1;
            *known = (read, Some(open(zk, layout, limit, weight, refused.map(|it| it.first)).await?));
        }
    }
}

/// The data of a round's node.
#[derive(Serialize, Deserialize)]
struct Terms {
    limit: u32,
    room: u32,
    /// The places in use when the round began, and the version that the node `removed` had then.
    size: u32,
    removed: i32,
}

/// The gate as it is now.
struct Reading {
    /// The open round's name and terms, and the names of its children.
    round: Option<(u64, Terms, Vec<String>)>,
    /// The places given out so far, those of them still in use, and the version of the node `removed`.
    given: u64,
    size: u32,
    removed: i32,
}

fn round_path(layout: &Layout, first: u64) -> String {
    layout.child(GATE, &first.to_string())
}

/// The places in use.
pub(super) async fn size(zk: &Client, layout: &Layout) -> Result<u32> {
    Ok(read(zk, layout).await?.size)
}

/// Finds or opens a round with room for `weight`. One that has `refused` a put is replaced, whatever it seems to have.
async fn open(zk: &Client, layout: &Layout, limit: u32, weight: u32, refused: Option<u64>) -> Result<State> {
    let mut policy = Retry::forever(zk);
    loop {
        let Reading { round, given, size, removed } = read(zk, layout).await?;
        let room = limit.saturating_sub(size).min(ROUND);
        let mut steps: Vec<MultiOp> = Vec::new();
        match round {
            _ if room < weight => return Ok(State::Full { room }),
            Some((first, terms, _))
                if refused != Some(first)
                    && terms.limit <= limit
                    && given + u64::from(weight) <= first + u64::from(terms.room) =>
            {
                return Ok(State::Open { first });
            }
            // A place that was taken since the read makes the last of these fail.
            Some((first, _, names)) => {
                let old = round_path(layout, first);
                steps.extend(names.iter().map(|name| Delete::new(format!("{old}/{name}")).into()));
                steps.push(Delete::new(old).into());
            }
            None => {
                layout.create(zk).await?;
                // An empty gate is one whose deletion by hand was cut short.
                drop(zk.delete(layout.node(GATE)));
                steps.push(Create::new(layout.node(GATE), "").into());
            }
        }
        let new = round_path(layout, given);
        steps.push(Create::new(&new, tree::to_json(&new, &Terms { limit, room, size, removed })?).into());
        // The stop itself uses up the number 0.
        steps.push(Create::new(format!("{new}/{:010}", room + 1), "").into());
        match zk.send(Multi::from_iter(steps)).await {
            Ok(_) => return Ok(State::Open { first: given }),
            Err(error) if is_race(&error) => {}
            Err(error) => policy.after(error).await?,
        }
    }
}

fn is_race(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NoNode | ErrorKind::NodeExists | ErrorKind::NotEmpty)
}

async fn read(zk: &Client, layout: &Layout) -> Result<Reading> {
    let (gate, counter) = (layout.node(GATE), layout.node(REMOVED));
    let removed =
        || async { Ok::<_, Error>(retry(zk, || zk.exists(&counter)).await?.map_or(0, |stat| stat.version)) };
    loop {
        let (synced, names) = tokio::join!(biased; retry(zk, || zk.quorum_sync()), children(zk, &gate));
        synced?;
        let first: u64 = match &names?[..] {
            [] => return count(zk, layout, removed().await?).await,
            [name] => name.parse().ok().filter(|first: &u64| first.to_string() == *name && *first < 1 << 60),
            _ => None,
        }
        .ok_or_else(|| damaged(&gate))?;
        let path = round_path(layout, first);
        let (terms, names) = (if_present(zk, || zk.get(&path)), if_present(zk, || zk.children(&path)));
        let (Some((terms, _)), Some(names), removed) = try_join3(terms, names, removed()).await? else {
            continue;
        };
        let terms: Terms = tree::from_json(&path, &terms)?;
        let taken = names.len().saturating_sub(1) as u32;
        // Versions wrap around, and a queue that was restored from an export starts them again.
        let removals = removed.wrapping_sub(terms.removed).max(0).unsigned_abs();
        let size = terms.size.saturating_add(taken).saturating_sub(removals);
        return Ok(Reading {
            given: first + u64::from(taken),
            size,
            removed,
            round: Some((first, terms, names)),
        });
    }
}

/// Counts the jobs of a queue that has no gate: it is new, or an operator has deleted the gate to have them counted.
async fn count(zk: &Client, layout: &Layout, removed: i32) -> Result<Reading> {
    let mut reading = Reading { round: None, given: 0, size: 0, removed };
    let all = Wanted { count: usize::MAX, claimed: Default::default(), now: i64::MAX };
    for top in [JOBS, DEAD] {
        for jobs in Scan::start(zk, layout.node(top), &[]).find(&all).await?.jobs.chunks(ROUND as usize) {
            let stats = jobs.iter().map(|job| retry(zk, || zk.exists(&job.path)));
            for (job, stat) in jobs.iter().zip(try_join_all(stats).await?) {
                let places = stat.map_or(0, |stat| weight(stat.data_length.unsigned_abs() as usize));
                reading.size = reading.size.saturating_add(places);
                reading.given = reading.given.max(job.bucket.saturating_add(1).saturating_mul(ROUND.into()));
            }
        }
    }
    Ok(reading)
}
