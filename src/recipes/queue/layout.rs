//! The names of a queue's nodes. They are a stored format, which `docs/queue.md` describes.

use std::time::Duration;

use crate::{
    Client, Error, ErrorKind, Outcome, Result,
    messages::{Create, MultiOp, SetData},
    path,
    recipes::retry::retry,
    tree::{Parents, create_with_parents},
};

pub(super) const JOBS: &str = "jobs";
pub(super) const DEAD: &str = "dead";
pub(super) const CLAIMS: &str = "claims";
pub(super) const LINE: &str = "line";
pub(super) const GATE: &str = "gate";
pub(super) const RECEIPTS: &str = "receipts";
pub(super) const REMOVED: &str = "removed";
const CLOCK: &str = "clock";

/// Due times are counted in ticks of this many milliseconds.
const TICK: i64 = 100;
/// A due time has this many digits, which last until the year 5138.
const TICK_DIGITS: usize = 12;

/// The places that a job takes of the queue's limit.
pub(super) fn weight(data_length: usize) -> u32 {
    u32::try_from(1 + data_length / 2048).unwrap_or(u32::MAX)
}

/// A queue's path.
#[derive(Clone, Debug)]
pub(super) struct Layout(String);

impl Layout {
    pub fn new(path: String) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &str {
        &self.0
    }

    pub fn node(&self, name: &str) -> String {
        path::join(&self.0, name)
    }

    pub fn child(&self, node: &str, name: &str) -> String {
        path::join(&self.node(node), name)
    }

    /// Creates the nodes that every queue has. Whoever misses one of them calls this.
    pub async fn create(&self, zk: &Client) -> Result<()> {
        for name in [JOBS, DEAD, CLOCK, REMOVED, RECEIPTS, CLAIMS] {
            let create = Create::new(self.node(name), "");
            match retry(zk, || create_with_parents(zk, create.clone(), Parents::Persistent)).await {
                Err(error) if error.kind() != ErrorKind::NodeExists => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// The leader's clock in Unix milliseconds. It is the one clock that all clients share.
    pub async fn now(&self, zk: &Client) -> Result<i64> {
        loop {
            match retry(zk, || zk.set(self.node(CLOCK), "")).await {
                Err(error) if error.kind() == ErrorKind::NoNode => self.create(zk).await?,
                result => return Ok(result?.mtime),
            }
        }
    }

    /// The first tick by which `delay` will have passed, or `None` if there is no delay.
    pub async fn due(&self, zk: &Client, delay: Duration) -> Result<Option<i64>> {
        if delay.is_zero() {
            return Ok(None);
        }
        let delay = i64::try_from(delay.as_micros().div_ceil(1000)).unwrap_or(i64::MAX);
        let tick = self.now(zk).await?.saturating_add(delay) / TICK + 1;
        Ok(Some(tick.min(10_i64.pow(TICK_DIGITS as u32) - 1)))
    }

    /// The step that wakes the first waiting worker.
    pub fn signal(&self) -> MultiOp {
        SetData::new(self.node(JOBS), "").into()
    }

    /// The steps that give a job's places back.
    pub fn count_removal(&self, data_length: usize) -> impl Iterator<Item = MultiOp> {
        (0..weight(data_length)).map(|_| SetData::new(self.node(REMOVED), "").into())
    }

    /// The directories of a bucket below `top`, which is [`JOBS`] or [`DEAD`], from the outermost to the bucket.
    pub fn directories(&self, top: &str, priority: u8, due: Option<i64>, bucket: u64) -> Vec<String> {
        let mut names = match due.map(|tick| format!("{tick:0TICK_DIGITS$}")) {
            None => vec![format!("{priority:03}-ready"), format!("{:013}", bucket / 1000)],
            Some(tick) => {
                vec![format!("{priority:03}-delayed"), tick[..6].into(), tick[6..9].into(), tick[9..].into()]
            }
        };
        names.push(format!("{bucket:016}"));
        let descend = |parent: &mut String, name: &String| {
            *parent = path::join(parent, name);
            Some(parent.clone())
        };
        names.iter().scan(self.node(top), descend).collect()
    }
}

/// The earliest time, in Unix milliseconds, at which a job in a directory is due. The path starts at its lane.
pub(super) fn earliest_due(directory: &str) -> i64 {
    let Some((_, levels)) = directory.split_once("-delayed/") else { return 0 };
    let digits: String = levels.split('/').take(3).collect();
    format!("{digits:0<TICK_DIGITS$}").parse::<i64>().map_or(0, |tick| tick.saturating_mul(TICK))
}

/// Whether `name` is that of a lane or of a directory in one.
pub(super) fn is_directory(name: &str) -> bool {
    let number = name.strip_suffix("-ready").or(name.strip_suffix("-delayed")).unwrap_or(name);
    !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())
}

/// What a job's name has before its sequence number.
pub(super) fn job_prefix(id: &str) -> String {
    format!("job-{id}-")
}

/// The id and the sequence number in a job's name.
pub(super) fn parse_job(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("job-")?.split_once('-')
}

/// A job's node, and what its path says.
#[derive(Clone, Debug)]
pub(super) struct JobNode {
    pub path: String,
    pub id: String,
    pub priority: u8,
    pub bucket: u64,
}

impl JobNode {
    /// `directory` lies below `top`, and holds the job `name`.
    pub fn parse(top: &str, directory: &str, name: &str) -> Option<Self> {
        Some(Self {
            path: format!("{top}/{directory}/{name}"),
            id: parse_job(name)?.0.to_owned(),
            priority: directory.split_once('-')?.0.parse().ok()?,
            bucket: path::name(directory).parse().ok()?,
        })
    }
}

/// A node of the queue is not as the queue would have written it.
pub(super) fn damaged(path: &str) -> Error {
    Error::new(ErrorKind::InvalidData, Outcome::Refused)
        .because("it is not a node of a work queue")
        .during("read queue", Some(path))
}
