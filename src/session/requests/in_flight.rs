//! The calls that were sent and have no answer yet, in the order of their replies. Each gets its result here.

use std::{collections::VecDeque, time::Instant};

use super::context::Context;
use crate::{
    Error, ErrorKind, Outcome, Result,
    messages::{Credential, Effect, Role, split_write_results},
    session::{
        batcher::{Batcher, Fate, Member},
        call::Call,
        lifecycle::Reach,
        link::{Body, Purpose, Reply},
        outbox::Outbox,
    },
    watcher_registry::Update,
    wire::{Malformed, ReplyHeader, opcode},
};

const NO_BODY: Body<'_> = Body::Whole(&[]);

struct Slot {
    member: Member,
    /// The size of its result, once it has one. A duplicate has it early, and still leaves in its turn.
    result_size: Option<usize>,
}

pub(super) struct InFlight {
    slots: VecDeque<Slot>,
    /// The size of their requests.
    bytes: usize,
    reply_limit: usize,
    /// The number of the request that is being answered, and the zxid of its reply.
    answering: (u64, i64),
    /// The credentials that `AddAuth` calls have added, which each new link presents again.
    credentials: Vec<Credential>,
}

impl InFlight {
    pub fn new(reply_limit: usize) -> Self {
        Self { slots: VecDeque::new(), bytes: 0, reply_limit, answering: (0, 0), credentials: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn credentials(&self) -> &[Credential] {
        &self.credentials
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

    /// Returns how far the request is known to have come, and its calls that must go again. Fails if it is malformed.
    #[inline]
    pub fn handle_reply(
        &mut self,
        reply: &Reply<'_>,
        batcher: &mut Batcher,
        cx: &mut Context<'_>,
    ) -> Result<(Reach, Vec<Call>)> {
        let ReplyHeader { code, zxid, .. } = reply.header;
        self.answering = (reply.sent.departure.number, zxid);
        Ok(match reply.sent.purpose {
            Purpose::Single { .. } => {
                (self.complete(reply.calls_ahead, code, reply.body, batcher, cx)?, Vec::new())
            }
            Purpose::Writes { calls } => {
                self.complete_writes(calls, code, reply.body.bytes(), batcher, cx)?
            }
            Purpose::Reads { calls, .. } if code != 0 => {
                (Reach::Server, self.repeat_reads(calls, code, batcher, cx))
            }
            // The results of a merged reply follow one by one.
            _ => (Reach::Server, Vec::new()),
        })
    }

    /// Handles the next result of a merged reply, which is that of the oldest call.
    #[inline]
    pub fn handle_result(
        &mut self,
        opcode: Option<i32>,
        code: i32,
        body: Body<'_>,
        batcher: &mut Batcher,
        cx: &mut Context<'_>,
    ) -> Result<()> {
        if opcode.is_some() && opcode != self.calls().next().map(|call| call.spec().opcode) {
            return Err(Malformed("a merged result has the wrong type").into());
        }
        self.complete(0, code, body, batcher, cx).map(drop)
    }

    /// Decodes the result of the call at `place` in `slots`, and answers it and the identical reads that share that result.
    /// The reply to an overdue call is decoded too, since it may have set a watch.
    #[inline]
    fn complete(
        &mut self,
        place: usize,
        code: i32,
        body: Body<'_>,
        batcher: &mut Batcher,
        cx: &mut Context<'_>,
    ) -> Result<Reach> {
        let (effect, (request, zxid)) = (self.decode(place, code, body)?, self.answering);
        let took_effect = effect.is_some();
        match effect {
            Some(Effect::Watch(watcher)) => cx.outbox.push(Update::Register(watcher)),
            Some(Effect::Unwatch { path, kind }) => cx.outbox.push(Update::Remove { path, kind }),
            Some(Effect::Authenticated(new)) if !self.credentials.contains(&new) => {
                self.credentials.push(new)
            }
            Some(Effect::Authenticated(_)) | None => {}
        }
        let mut reach = Reach::Server;
        while let Some((mut member, size)) = self.take_decoded(place) {
            let (spec, succeeded) = (member.call.spec(), member.call.has_succeeded());
            batcher.handle_fate(&member, Fate::Answered { size, succeeded }, request, cx.now);
            if !succeeded && ErrorKind::from_code(code) == ErrorKind::MarshallingError {
                batcher.handle_exception(&member.call);
            }
            if let Some(path) = member.call.watched() {
                // The server has set the watch even if its reply was too large to read.
                let is_in_doubt = matches!(body, Body::TooLarge(_));
                cx.watches.end_call(path, spec.role, took_effect.then_some(zxid), is_in_doubt, cx.outbox);
            }
            if succeeded && matches!(spec.role, Role::Write | Role::Sync) {
                reach = if spec.opcode == opcode::SYNC { Reach::Leader } else { Reach::Quorum };
            }
            cx.outbox.answer(&mut member.call);
        }
        Ok(reach)
    }

    /// Gives the call at `place`, and its duplicates, their result.
    #[inline]
    fn decode(&mut self, mut place: usize, code: i32, body: Body<'_>) -> Result<Option<Effect>> {
        let (mut effect, limit) = (None, self.reply_limit);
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
    fn take_decoded(&mut self, place: usize) -> Option<(Member, usize)> {
        let size = self.slots.get(place)?.result_size?;
        let member = self.slots.remove(place)?.member;
        self.bytes -= member.call.size();
        Some((member, size))
    }

    fn take_first(&mut self, count: usize) -> Vec<Member> {
        let members: Vec<_> = self.slots.drain(..count).map(|slot| slot.member).collect();
        self.bytes -= members.iter().map(|member| member.call.size()).sum::<usize>();
        members
    }

    /// A transaction that fails has applied nothing, so its writes go again. The one that it blames may have failed only
    /// because of a neighbour that is now rolled back. That one is returned, to go alone.
    fn complete_writes(
        &mut self,
        count: usize,
        code: i32,
        body: &[u8],
        batcher: &mut Batcher,
        cx: &mut Context<'_>,
    ) -> Result<(Reach, Vec<Call>)> {
        let refused = match code {
            0 => match split_write_results(body, self.calls().take(count).map(|call| call.spec().opcode))? {
                Ok(results) => {
                    for result in results {
                        self.complete(0, 0, Body::Whole(result), batcher, cx)?;
                    }
                    return Ok((Reach::Quorum, Vec::new()));
                }
                Err(index) => index..index + 1,
            },
            _ if Error::from_code(code).outcome() == Outcome::Refused => 0..count,
            _ => {
                (0..count).try_for_each(|_| self.complete(0, code, NO_BODY, batcher, cx).map(drop))?;
                return Ok((Reach::Server, Vec::new()));
            }
        };
        let (mut alone, mut neighbours) = (Vec::new(), Vec::new());
        for (index, mut member) in self.take_first(count).into_iter().enumerate() {
            let was_refused = refused.contains(&index);
            batcher.handle_fate(&member, Fate::Returned { was_refused }, self.answering.0, cx.now);
            member.call.mark_unsent(was_refused);
            if was_refused { alone.push(member.call) } else { neighbours.push(member.call) }
        }
        neighbours
            .into_iter()
            .rev()
            .filter(|write| !write.is_answered())
            .for_each(|write| batcher.push_again(write));
        Ok((Reach::Server, alone))
    }

    /// A merged request has failed as a whole, perhaps because of one node. Returns its reads, to go again alone.
    fn repeat_reads(
        &mut self,
        count: usize,
        code: i32,
        batcher: &mut Batcher,
        cx: &mut Context<'_>,
    ) -> Vec<Call> {
        // A read that is repeated in order must not show more than the calls behind it, so those are repeated too.
        let is_ordered = self.calls().take(count).any(|call| !call.scope().batched);
        let has_no_effect =
            |call: &Call| matches!(call.spec().role, Role::Mergeable | Role::Read | Role::Sync);
        let recalls = is_ordered && self.calls().all(has_no_effect);
        if recalls {
            cx.link.recall_calls();
        }
        let mut again = Vec::new();
        for (index, mut member) in
            self.take_first(if recalls { self.len() } else { count }).into_iter().enumerate()
        {
            batcher.handle_fate(&member, Fate::Returned { was_refused: false }, self.answering.0, cx.now);
            if recalls || member.call.scope().batched {
                member.call.mark_unsent(index < count);
                again.push(member.call);
            } else {
                let why =
                    "a request that it shared with other reads failed, and a later call has been sent since";
                cx.outbox.fail(&mut member.call, Error::from_code(code).because(why));
            }
        }
        again
    }

    /// The link has ended. Returns the calls that go again, and those that are lost.
    ///
    /// A write is never sent again, and neither is an ordered read that would then see a later write.
    pub fn cut_off(&mut self, may_repeat: bool) -> (Vec<Call>, Vec<Call>) {
        let (last_write, mut again, mut lost) =
            (self.calls().rposition(Call::is_write), Vec::new(), Vec::new());
        for (index, Member { mut call, is_merged, .. }) in self.take_first(self.len()).into_iter().enumerate()
        {
            if may_repeat && !call.is_write() && (call.scope().batched || Some(index) > last_write) {
                call.mark_unsent(is_merged);
                again.push(call);
            } else {
                lost.push(call);
            }
        }
        (again, lost)
    }

    /// Answers the calls that are overdue. Each keeps its place until its reply has come.
    pub fn fail_overdue(&mut self, error: &Error, outbox: &mut Outbox, now: Instant) {
        let overdue =
            self.slots.iter_mut().map(|slot| &mut slot.member.call).filter(|call| call.is_overdue(now));
        overdue.for_each(|call| outbox.fail(call, error.clone()));
    }
}
