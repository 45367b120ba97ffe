use std::collections::VecDeque;

use crate::connection::call::Call;

/// An emptied queue larger than this gives its memory back.
const KEPT_CAPACITY: usize = 16 * 1024;

/// The calls not yet sent, in order, and their size.
#[derive(Default)]
pub(super) struct Queue {
    calls: VecDeque<Call>,
    bytes: usize,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.calls.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn front(&self) -> Option<&Call> {
        self.calls.front()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Call> {
        self.calls.iter_mut()
    }

    #[inline]
    pub fn push_back(&mut self, call: Call) {
        self.bytes += call.size;
        self.calls.push_back(call);
    }

    pub fn push_front(&mut self, call: Call) {
        self.bytes += call.size;
        self.calls.push_front(call);
    }

    #[inline]
    pub fn pop_front(&mut self) -> Option<Call> {
        let call = self.calls.pop_front()?;
        self.bytes -= call.size;
        if self.calls.is_empty() {
            self.calls.shrink_to(KEPT_CAPACITY);
        }
        Some(call)
    }

    /// Takes out the calls that `condemned` picks, which sees all of them in order.
    pub fn extract(&mut self, mut condemned: impl FnMut(&Call) -> bool) -> Vec<Call> {
        let mut calls = Vec::from(std::mem::take(&mut self.calls));
        let taken: Vec<_> = calls.extract_if(.., |call| condemned(call)).collect();
        self.calls = calls.into();
        self.bytes -= taken.iter().map(|call| call.size).sum::<usize>();
        taken
    }
}
