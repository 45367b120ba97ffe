//! The calls that were sent and have no answer yet, in the order of their replies.

use std::{collections::VecDeque, ops::Range, time::Instant};

use crate::{
    Error, ErrorKind, Result,
    messages::Effect,
    session::{batcher::Member, call::Call, link::Body, outbox::Outbox},
};

struct Slot {
    member: Member,
    /// The size of its result, once it has one. A duplicate has it early, and still leaves in its turn.
    result_size: Option<usize>,
}

#[derive(Default)]
pub(super) struct InFlight {
    slots: VecDeque<Slot>,
    bytes: usize,
}

impl InFlight {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// The size of their requests.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn calls(&self) -> impl DoubleEndedIterator<Item = &Call> + ExactSizeIterator {
        self.slots.iter().map(|slot| &slot.member.call)
    }

    #[inline]
    pub fn push(&mut self, mut member: Member) {
        member.call.mark_sent();
        self.bytes += member.call.size();
        self.slots.push_back(Slot { member, result_size: None });
    }

    /// Gives the call at `place`, and its duplicates, their result. Fails only if the reply is malformed.
    #[inline]
    pub fn decode(
        &mut self,
        mut place: usize,
        code: i32,
        body: Body<'_>,
        limit: usize,
    ) -> Result<Option<Effect>> {
        let mut effect = None;
        while let Some(Slot { member, result_size }) = self.slots.get_mut(place) {
            match body {
                Body::Whole(bytes) => effect = member.call.decode(code, bytes)?,
                Body::TooLarge(size) => {
                    member.call.fail(Error::not_sent(ErrorKind::ReplyTooLarge { size, limit }))
                }
            }
            *result_size = Some(body.size());
            match member.next_duplicate {
                0 => break,
                distance => place += distance as usize,
            }
        }
        Ok(effect)
    }

    /// Takes out the call at `place` if it has its result, and also returns the size of that.
    #[inline]
    pub fn take_decoded(&mut self, place: usize) -> Option<(Member, usize)> {
        let size = self.slots.get(place)?.result_size?;
        let member = self.slots.remove(place)?.member;
        self.bytes -= member.call.size();
        Some((member, size))
    }

    pub fn take(&mut self, places: Range<usize>) -> Vec<Member> {
        let members: Vec<_> = self.slots.drain(places).map(|slot| slot.member).collect();
        self.bytes -= members.iter().map(|member| member.call.size()).sum::<usize>();
        members
    }

    /// Answers the calls that are overdue. Each keeps its place until its reply has come.
    pub fn fail_overdue(&mut self, error: &Error, outbox: &mut Outbox, now: Instant) {
        let overdue =
            self.slots.iter_mut().map(|slot| &mut slot.member.call).filter(|call| call.is_overdue(now));
        overdue.for_each(|call| outbox.fail(call, error.clone()));
    }
}
