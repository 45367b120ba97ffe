//! The calls that make up one request.

use foldhash::HashMap;

use crate::{
    session::{
        call::{Call, NodeKey},
        link::Purpose,
    },
    wire::{MultiHeader, REQUEST_HEADER_SIZE, Writer, opcode},
};

/// The limit on a request also holds between servers, for its transaction, in which an `auth` ACL is spelled out.
const GROWTH_OF_A_CREATE: usize = 256;

/// Why the batcher let a call go, which it needs to know again when the result has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::session) enum Reason {
    /// It goes as it would with any client.
    Plain,
    /// Its node was small a moment ago. `copy` is the size of the copy that it adds to a merged reply, if it adds one.
    Small { copy: Option<u32> },
    /// It is part of a stage of this group of reads of unknown size.
    Staged { group: u32, is_merged: bool },
    /// It is a write that may share a transaction.
    Grouped,
}

/// A call in a request.
pub(in crate::session) struct Member {
    pub call: Call,
    pub reason: Reason,
    /// Whether an earlier member reads the same, so that the request need not name this one.
    pub is_duplicate: bool,
    /// How many places behind it its next duplicate is, or 0.
    pub next_duplicate: u32,
    /// Whether its request carries other operations too.
    pub is_merged: bool,
}

impl Member {
    /// A call that the batcher has had no say in.
    pub fn alone(call: Call) -> Self {
        Self { call, reason: Reason::Plain, is_duplicate: false, next_duplicate: 0, is_merged: false }
    }
}

#[derive(Default)]
pub(in crate::session) struct Batch {
    members: Vec<Member>,
    /// The place of the last member that reads each node.
    readers: HashMap<NodeKey, u32>,
    operations: usize,
    bytes: usize,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// How many operations the request names.
    pub fn operations(&self) -> usize {
        self.operations
    }

    pub fn calls(&self) -> usize {
        self.members.len()
    }

    /// Whether the request stays within `most_bytes` with one more operation. The first always fits.
    pub fn fits(&self, call: &Call, most_bytes: usize) -> bool {
        self.is_empty() || REQUEST_HEADER_SIZE + MultiHeader::SIZE + self.bytes + weight(call) <= most_bytes
    }

    /// Whether a member reads the same as `call`.
    pub fn covers(&self, call: &Call) -> bool {
        self.last_reader(call).is_some()
    }

    fn last_reader(&self, call: &Call) -> Option<u32> {
        let place = *self.readers.get(&call.node())?;
        self.members[place as usize].call.reads_the_same_as(call).then_some(place)
    }

    pub fn push(&mut self, call: Call, reason: Reason) {
        let place = self.members.len() as u32;
        let mut is_duplicate = false;
        if call.is_mergeable()
            && let Some(earlier) = self.readers.insert(call.node(), place)
            && let earlier_member = &mut self.members[earlier as usize]
            && earlier_member.call.reads_the_same_as(&call)
        {
            (earlier_member.next_duplicate, is_duplicate) = (place - earlier, true);
        } else {
            self.operations += 1;
            self.bytes += weight(&call);
        }
        self.members.push(Member { call, reason, is_duplicate, next_duplicate: 0, is_merged: false });
    }

    /// The opcode and the purpose of the request. One operation goes as itself.
    pub fn request(&self) -> Option<(i32, Purpose)> {
        let (first, calls) = (&self.members.first()?.call, self.members.len());
        Some(match self.operations {
            1 => (first.spec().opcode, Purpose::Single { calls }),
            _ if first.is_write() => (opcode::MULTI, Purpose::Writes { calls }),
            results => (opcode::MULTI_READ, Purpose::Reads { results, calls }),
        })
    }

    pub fn encode(&self, output: &mut Vec<u8>) {
        let is_multi = self.operations > 1;
        for Member { call, .. } in self.members.iter().filter(|member| !member.is_duplicate) {
            if is_multi {
                MultiHeader::encode(Some(call.spec().opcode), &mut Writer::new(output));
            }
            call.encode(output, None);
        }
        if is_multi {
            MultiHeader::encode(None, &mut Writer::new(output));
        }
    }

    /// Empties the batch, and keeps its memory for the next.
    pub fn drain(&mut self) -> impl Iterator<Item = Member> {
        let is_merged = std::mem::take(&mut self.operations) > 1;
        self.readers.clear();
        self.bytes = 0;
        self.members.drain(..).map(move |member| Member { is_merged, ..member })
    }
}

/// In a multi, each operation swaps its request header for a multi header.
fn weight(call: &Call) -> usize {
    let growth = if call.spec().opcode == opcode::CREATE { GROWTH_OF_A_CREATE } else { 0 };
    call.size() - REQUEST_HEADER_SIZE + MultiHeader::SIZE + growth
}
