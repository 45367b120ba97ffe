//! Compares the sequence counters of a sync's two ends. No I/O.

use std::collections::BTreeMap;

use super::Summary;
use crate::tree::{Entry, MOST_SKIPPED_NUMBERS, Numbering, Sequence, SequenceScan, sequence::source_counter};

/// Where the source's counters come from.
pub(super) enum Basis {
    Stats,
    Given(BTreeMap<String, Sequence>),
    /// The highest number among a node's children.
    Names,
}

pub(super) struct Counters {
    basis: Basis,
    scan: SequenceScan,
    target_has_counters: bool,
    /// How many more numbers may be skipped for counters that are guessed.
    guesses_allowed: u64,
    /// The counters to advance. Their `children` are the target's counters.
    behind: BTreeMap<String, Sequence>,
}

impl Counters {
    /// `None` if counters are not to be compared.
    pub fn new(basis: Basis, numbering: Numbering, target_has_counters: bool) -> Option<Self> {
        let guesses_allowed = match numbering {
            Numbering::Restart => return None,
            Numbering::Auto => MOST_SKIPPED_NUMBERS,
            Numbering::Continue => u64::MAX,
        };
        let scan = SequenceScan::default();
        Some(Self { basis, scan, target_has_counters, guesses_allowed, behind: BTreeMap::new() })
    }

    /// Takes in the source's next node.
    pub fn note(&mut self, node: &Entry) {
        self.scan.note(&node.path, node.stat.as_ref());
    }

    /// Whether the counter of this node of the source may have to be advanced.
    pub fn has_counter(&self, node: &Entry) -> bool {
        let given = if let Basis::Given(given) = &self.basis { Some(given) } else { None };
        source_counter(&node.path, node.stat.as_ref(), given) > 0
    }

    /// Compares the counter of a node whose children have all been noted with the one that the target will have.
    pub fn settle(&mut self, path: String, reached: u32, summary: &mut Summary) {
        let found = self.scan.take(&path);
        let source = if let Basis::Given(given) = &self.basis { given.get(&path).copied() } else { found };
        let Some(Sequence { next: next @ 1.., .. }) = source else { return };
        let (is_guess, gap) = (matches!(self.basis, Basis::Names), Sequence { next, children: reached });
        if !self.target_has_counters {
            summary.counters_left_out += u64::from(!is_guess && source.is_some_and(|it| it.skipped() > 0));
        } else if reached == next {
            summary.counters_equal += 1;
        } else if reached > next {
            summary.counters_ahead += u64::from(!is_guess);
        } else if is_guess && gap.skipped() > self.guesses_allowed {
            summary.counters_left_out += 1;
        } else {
            self.guesses_allowed = self.guesses_allowed.saturating_sub(gap.skipped());
            summary.counters_advanced += 1;
            self.behind.insert(path, gap);
        }
    }

    pub fn into_behind(self) -> BTreeMap<String, Sequence> {
        self.behind
    }
}
