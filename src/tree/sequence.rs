//! Makes sequential nodes in a copy go on from the number that the source has reached.
//!
//! The server numbers a sequential node by how many children its parent has ever had, and no call sets that counter.
//! In a plain copy of a queue it would be too low, so new items would sort first and then collide with copied ones.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    num::NonZeroU32,
};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::{
    bulk::{JobRetry, read_all},
    catch_up, depth,
    throttle::Throttle,
};
use crate::{
    Acl, Client, Error, ErrorKind, Result, Stat,
    messages::{Create, Delete, Multi},
    path,
};

/// How many numbers a job skips in all under [`Numbering::Auto`]. Each takes the server a create and a delete.
pub const MOST_SKIPPED_NUMBERS: u64 = 1_000_000;

/// The digits that the server appends to the name of a sequential node.
const DIGITS: usize = 10;
/// Without the parent's counter to go by, ten digits from here on are taken for a Unix time.
const LEAST_TIME: u32 = 1_000_000_000;
/// Numbers that are skipped in one transaction, and such transactions that are outstanding together.
const SKIPS_IN_A_MULTI: usize = 500;
const MULTIS_AT_ONCE: usize = 16;
/// More than the bytes of a create and a delete, beside their paths.
const SKIP_OVERHEAD: usize = 96;

/// What a write or a copy does about the counters of nodes whose children are numbered or all gone, such as queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Numbering {
    /// Advances them, up to [`MOST_SKIPPED_NUMBERS`] in all. If the source's counters need more, the job fails as
    /// [`TooManySkips`](ErrorKind::TooManySkips) before it writes. A counter that is only guessed from names is then
    /// left as it is, with a warning in the log. A write or a copy also leaves that of a node without children, if it is
    /// too far ahead or an ACL or a quota forbids the skips, and counts it in
    /// [`Progress::counters_left_out`](super::Progress::counters_left_out).
    #[default]
    Auto,
    /// Advances them, however long that takes.
    Continue,
    /// Leaves them. New sequential nodes can then sort before the written ones, and collide with them.
    Restart,
}

/// The counter of a node that has children whose names end in ten digits. A node that has had children and has no
/// persistent one now also has one, as it may be an empty queue or a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sequence {
    /// The number of its next sequential child, or 0 if the server gave none of these numbers.
    pub next: u32,
    /// How many children a copy of it has, which is the number at which a plain copy would go on.
    pub children: u32,
}

impl Sequence {
    /// How many numbers a new copy has to skip.
    pub fn skipped(&self) -> u64 {
        self.next.saturating_sub(self.children).into()
    }
}

/// Finds the [`Sequence`]s of a subtree, from its nodes in the order of a walk.
#[derive(Debug, Default)]
pub struct SequenceScan {
    /// The latest node and its ancestors.
    branch: Vec<Parent>,
    found: BTreeMap<String, Sequence>,
}

#[derive(Debug)]
struct Parent {
    depth: usize,
    stat: Option<Stat>,
    children: u32,
    next: Option<u32>,
}

impl SequenceScan {
    /// Removes the sequence of a node whose children have all been noted.
    pub(super) fn take(&mut self, path: &str) -> Option<Sequence> {
        self.found.remove(path)
    }

    /// Takes in the next node. Without stats, a counter is guessed from the highest number among the children.
    pub fn note(&mut self, path: &str, stat: Option<&Stat>) {
        self.note_with_counter(path, stat, stat.map_or(0, counter));
    }

    /// Takes in the next node, whose `counter` is its sequence if no child follows.
    pub(super) fn note_with_counter(&mut self, path: &str, stat: Option<&Stat>, counter: u32) {
        if stat.is_some_and(Stat::is_ephemeral) {
            return;
        }
        let depth = depth(path);
        while self.branch.pop_if(|parent| parent.depth >= depth).is_some() {}
        if let Some(parent) = self.branch.last_mut().filter(|parent| parent.depth + 1 == depth) {
            parent.children += 1;
            parent.next = parent
                .next
                .max(number_of(path).map(|number| next_after(number, parent.stat.as_ref().zip(stat))));
            match (parent.next, path::parent(path)) {
                (Some(next), Some(path)) => {
                    self.found.insert(path.to_owned(), Sequence { next, children: parent.children });
                }
                (None, Some(path)) if parent.children == 1 => _ = self.found.remove(path),
                _ => {}
            }
        }
        if counter > 0 {
            self.found.insert(path.to_owned(), Sequence { next: counter, children: 0 });
        }
        self.branch.push(Parent { depth, stat: stat.copied(), children: 0, next: None });
    }

    /// The sequences by the paths of their nodes.
    pub fn finish(self) -> BTreeMap<String, Sequence> {
        self.found
    }
}

/// The number at the end of `path`, if it has the form that the server gives it.
pub(super) fn number_of(path: &str) -> Option<u32> {
    let digits = path.get(path.len().checked_sub(DIGITS)?..)?;
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}

/// What a child with this number shows of its parent's counter, given the stats of the parent and the child.
fn next_after(number: u32, stats: Option<(&Stat, &Stat)>) -> u32 {
    let Some((parent, child)) = stats else { return if number < LEAST_TIME { number + 1 } else { 0 } };
    match number.checked_sub(counter(parent)) {
        None => counter(parent),
        // The child was created after the walk had read its parent.
        Some(ahead) if child.czxid > parent.pzxid && u64::from(ahead) < MOST_SKIPPED_NUMBERS => {
            number.saturating_add(1)
        }
        Some(_) => 0,
    }
}

/// How many children the node has ever had. `cversion` counts each one's creation, and each one's deletion.
pub(super) fn counter(stat: &Stat) -> u32 {
    stat.cversion.wrapping_add(stat.num_children).cast_unsigned() / 2
}

/// The counter of a source's node, from its stat or else from the sequences that are `known`. It is 0 without either.
pub(super) fn source_counter(
    path: &str,
    stat: Option<&Stat>,
    known: Option<&BTreeMap<String, Sequence>>,
) -> u32 {
    stat.map(counter).or_else(|| Some(known?.get(path)?.next)).unwrap_or(0)
}

/// How many numbers each node has yet to skip, once it has its children. Nodes with none are left out.
async fn gaps<'a>(zk: &Client, sequences: &'a BTreeMap<String, Sequence>) -> Result<Vec<(&'a str, u64)>> {
    let behind: Vec<_> = sequences.iter().filter(|(_, sequence)| sequence.skipped() > 0).collect();
    let counters =
        read_all(zk, &behind, |(path, _)| zk.exists(path), |_, stat| Ok(stat?.as_ref().map_or(0, counter)));
    let gaps = behind.iter().zip(counters.await?).map(|((path, sequence), counter)| {
        (path.as_str(), Sequence { children: sequence.children.max(counter), ..**sequence }.skipped())
    });
    Ok(gaps.filter(|(_, gap)| *gap > 0).collect())
}

/// The [`gaps`], or none if the sequences are within the limit whatever the target has.
async fn gaps_near_limit<'a>(
    zk: &Client,
    sequences: &'a BTreeMap<String, Sequence>,
) -> Result<Vec<(&'a str, u64)>> {
    let is_within = sequences.values().map(Sequence::skipped).sum::<u64>() <= MOST_SKIPPED_NUMBERS;
    if is_within { Ok(Vec::new()) } else { gaps(zk, sequences).await }
}

/// How many more numbers may be skipped after these gaps. Fails if they are too many.
fn skips_left(gaps: &[(&str, u64)]) -> Result<u64> {
    let total: u64 = gaps.iter().map(|(_, gap)| gap).sum();
    MOST_SKIPPED_NUMBERS.checked_sub(total).ok_or_else(|| {
        Error::not_sent(ErrorKind::TooManySkips)
            .because(format!(
                "{total} numbers take a create and a delete each, and the limit is {MOST_SKIPPED_NUMBERS}"
            ))
            .during("write", gaps.iter().max_by_key(|(_, gap)| *gap).map(|(path, _)| *path))
    })
}

/// Fails if these sequences would take too long to continue.
pub(super) async fn refuse_long_gaps(zk: &Client, sequences: &BTreeMap<String, Sequence>) -> Result<()> {
    skips_left(&gaps_near_limit(zk, sequences).await?).map(drop)
}

/// The nodes without children whose counters would take too long to continue. Fails if those of the others would.
///
/// A new child of such a node can neither collide with a copied one nor sort before it, so a busy lock need not stop a restore.
pub(super) async fn counters_to_leave(
    zk: &Client,
    sequences: &BTreeMap<String, Sequence>,
) -> Result<BTreeSet<String>> {
    let gaps = gaps_near_limit(zk, sequences).await?;
    let (mut emptied, numbered): (Vec<_>, Vec<_>) =
        gaps.into_iter().partition(|(path, _)| sequences[*path].children == 0);
    let mut allowed = skips_left(&numbered)?;
    emptied.sort_by_key(|(_, gap)| *gap);
    let too_long = emptied.into_iter().filter(|(path, gap)| !take_skips(&mut allowed, path, *gap));
    Ok(too_long.map(|(path, _)| path.to_owned()).collect())
}

/// Takes `gap` out of what is `allowed`, or logs a warning and returns false if that is not enough.
fn take_skips(allowed: &mut u64, path: &str, gap: u64) -> bool {
    let Some(left) = allowed.checked_sub(gap) else {
        tracing::warn!(path, "new sequential nodes will be numbered below those of the source");
        return false;
    };
    *allowed = left;
    true
}

/// Leaves out the guessed sequences that would take too long to continue.
pub(super) fn drop_long_gaps(sequences: &mut BTreeMap<String, Sequence>) {
    let mut allowed = MOST_SKIPPED_NUMBERS;
    sequences.retain(|path, sequence| take_skips(&mut allowed, path, sequence.skipped()));
}

/// Advances each node's counter to its sequence's `next`. The nodes must have their children.
///
/// Returns how many counters it has left. Under [`Numbering::Auto`], those are the ones of nodes without children below
/// which the server refuses a skip.
pub(super) async fn advance(
    zk: &Client,
    sequences: &BTreeMap<String, Sequence>,
    numbering: Numbering,
    rate: Option<NonZeroU32>,
) -> Result<u64> {
    let mut run = Advance {
        zk,
        sequences,
        numbering,
        retry: JobRetry::new(zk),
        throttle: Throttle::new(zk, rate),
        name: format!("skip-{:016x}", fastrand::u64(..)),
        mixes_parents: true,
        left_out: BTreeSet::new(),
    };
    // After a failure the counters are read again, so a lost reply never skips a number twice.
    while let Err(error) = run.skip(gaps(zk, sequences).await?.into()).await {
        if run.mixes_parents && is_refusal(&error) {
            run.mixes_parents = false;
        } else {
            run.retry.after(error).await?;
        }
        catch_up(zk).await?;
    }
    Ok(run.left_out.len() as u64)
}

/// Whether a skip has failed because of its parent: for its ACL, its quota, or because it is gone.
fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NoAuth | ErrorKind::QuotaExceeded | ErrorKind::NoNode)
}

struct Advance<'a> {
    zk: &'a Client,
    sequences: &'a BTreeMap<String, Sequence>,
    numbering: Numbering,
    retry: JobRetry,
    throttle: Throttle,
    /// That of the child which is created and deleted.
    name: String,
    /// Whether several parents share a transaction. That ends at the first refusal, since one parent would fail them all.
    mixes_parents: bool,
    left_out: BTreeSet<&'a str>,
}

impl<'a> Advance<'a> {
    async fn skip(&mut self, mut gaps: VecDeque<(&'a str, u64)>) -> Result<()> {
        let skips_in_a_multi = self.throttle.step(SKIPS_IN_A_MULTI);
        let multis_at_once = self.throttle.step(SKIPS_IN_A_MULTI * MULTIS_AT_ONCE) / skips_in_a_multi;
        loop {
            let multis = std::iter::from_fn(|| self.next_multi(&mut gaps, skips_in_a_multi));
            let next: Vec<_> = multis.take(multis_at_once).collect();
            if next.is_empty() {
                return Ok(());
            }
            self.throttle.admit(next.iter().map(|(.., skips)| skips).sum()).await;
            let (parents, sent): (Vec<_>, Vec<_>) =
                next.into_iter().map(|(parent, multi, _)| (parent, self.zk.send(multi))).unzip();
            for (parent, result) in parents.into_iter().zip(join_all(sent).await) {
                match result {
                    Ok(_) => self.retry.note_progress(),
                    Err(error) if is_refusal(&error) && self.may_leave(parent) => {
                        if self.left_out.insert(parent) {
                            tracing::warn!(%error, "new sequential nodes will be numbered below those of the source");
                        }
                    }
                    Err(error) => return Err(error),
                }
            }
        }
    }

    fn may_leave(&self, parent: &str) -> bool {
        !self.mixes_parents && self.numbering == Numbering::Auto && self.sequences[parent].children == 0
    }

    /// Takes up to `most` skips out of `gaps`. Returns their first parent, their transaction and their number.
    ///
    /// A skip creates and deletes a child within the transaction, so that no reader ever finds it.
    fn next_multi(
        &self,
        gaps: &mut VecDeque<(&'a str, u64)>,
        most: usize,
    ) -> Option<(&'a str, Multi, usize)> {
        while gaps.front().is_some_and(|(parent, _)| self.left_out.contains(parent)) {
            gaps.pop_front();
        }
        let (first, _) = *gaps.front()?;
        let limits = &self.zk.config().limits;
        let room = limits.request_size.min(limits.reply_size).min(1 << 20) / 4;
        let (mut multi, mut skips, mut bytes) = (Multi::new(), 0, 0);
        while let Some((parent, gap)) = gaps.front_mut() {
            let child = path::join(parent, &self.name);
            bytes += 2 * (self.zk.root().len() + child.len()) + SKIP_OVERHEAD;
            if skips > 0 && (skips == most || bytes > room || !self.mixes_parents && *parent != first) {
                break;
            }
            multi = multi.and(Create::null(&child).acl([Acl::open()])).and(Delete::new(&child));
            skips += 1;
            *gap -= 1;
            if *gap == 0 {
                gaps.pop_front();
            }
        }
        Some((first, multi, skips))
    }
}
