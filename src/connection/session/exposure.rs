//! Bounds what merged reads can cost a server's heap.
//!
//! A server shares one copy of a node among its lone replies. A merged reply has a copy for each read, is built
//! whole, and has no limit. Any node may hold a megabyte, so only few merged reads in flight are *blind*. A read is
//! not blind if it is the first since a recent small result for the same node. Should that node have grown meanwhile,
//! such reads add one copy of it to a batch.

use std::{
    hash::BuildHasher,
    time::{Duration, Instant},
};

use foldhash::HashSet;

use super::value_sizes::LARGE_VALUE;
use crate::{connection::call::Call, messages::Scope};

/// A fleet that is woken by one change reads all at once, so each client starts with little.
const FIRST_BLIND_BATCH: usize = 8;
/// Two such batches are in flight, so that the server works on one while the other is answered.
const LARGEST_BLIND_BATCH: usize = 32;
/// Nodes are known to be small for no longer, and a rest this long starts batches small again.
const MEMORY_SPAN: Duration = Duration::from_secs(1);
/// As many as fill a table of 320 KiB.
const MOST_NODES_KNOWN: usize = 57_344;

/// How a merged read in flight is accounted for.
#[derive(Clone, Copy)]
pub(crate) struct Stake {
    node: u32,
    is_blind: bool,
}

/// It ends with its link: reads that brought one server down start small on the next.
#[derive(Default)]
pub(super) struct Exposure {
    /// Hashes of the nodes that were small, and have not been asked for since.
    small_nodes: HashSet<u32>,
    known_since: Option<Instant>,
    small_results: usize,
    blind_in_flight: usize,
    merged_in_flight: usize,
    latest_batch: Option<Instant>,
}

impl Exposure {
    pub fn merged_in_flight(&self) -> usize {
        self.merged_in_flight
    }

    fn blind_batch(&self) -> usize {
        (self.small_results / 2).clamp(FIRST_BLIND_BATCH, LARGEST_BLIND_BATCH)
    }

    pub fn allows_batch(&self) -> bool {
        self.blind_in_flight <= self.blind_batch()
    }

    /// Takes on as many of `reads` as one batch may carry, and returns their number.
    pub fn admit<'a>(
        &mut self,
        reads: impl Iterator<Item = &'a mut Call>,
        default: &Scope,
        now: Instant,
    ) -> usize {
        if self.latest_batch.replace(now).is_some_and(|latest| now > latest + MEMORY_SPAN) {
            self.small_results = 0;
        }
        if self.known_since.is_none_or(|since| now > since + MEMORY_SPAN) {
            self.small_nodes.clear();
            self.known_since = Some(now);
        }
        let (most_blind, before) = (self.blind_in_flight + self.blind_batch(), self.merged_in_flight);
        for read in reads {
            let name = (read.spec.opcode, &read.job.scope(default).root, read.job.subject());
            let node = self.small_nodes.hasher().hash_one(name) as u32;
            let is_blind = !self.small_nodes.remove(&node);
            if is_blind && self.blind_in_flight == most_blind {
                break;
            }
            read.stake = Some(Stake { node, is_blind });
            self.blind_in_flight += usize::from(is_blind);
            self.merged_in_flight += 1;
        }
        self.merged_in_flight - before
    }

    /// A read has a result of `size` bytes. It has no stake if it went alone.
    pub fn release(&mut self, stake: Option<Stake>, size: usize) {
        let is_small = size <= LARGE_VALUE;
        if !is_small {
            self.small_results = 0;
        }
        let Some(Stake { node, is_blind }) = stake else { return };
        self.blind_in_flight -= usize::from(is_blind);
        self.merged_in_flight -= 1;
        if is_small && self.small_nodes.len() < MOST_NODES_KNOWN {
            self.small_nodes.insert(node);
        } else {
            self.small_nodes.remove(&node);
        }
        self.small_results = self.small_results.saturating_add(is_small.into());
    }
}
