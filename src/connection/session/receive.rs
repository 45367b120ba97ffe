//! From the wire to callers and the registry.

use std::time::Instant;

use super::{
    Action, Session, Stage,
    link::{Incoming, Purpose, Sent},
    loss::{Break, Flow},
    opening::begins_epoch,
    splitter::Splitter,
};
use crate::{
    Error, ErrorKind,
    messages::{Effect, Role},
    session::heartbeat::{Departure, Reach},
    watch::EventKind,
    watcher_registry::Update,
    wire::{Malformed, Reader, ReplyHeader, xid},
};

const LENGTH_SIZE: usize = 4;
const LARGEST_HANDSHAKE: usize = 256;
/// For notifications and the replies to the session's own requests. A path can be as long as a request.
const LARGEST_OTHER_FRAME: usize = 16 * 1024 * 1024;
const FEWEST_ANSWERS_IN_TURN: usize = 32;

/// How far [`Session::handle_input`] came.
pub(crate) struct Intake {
    pub used: usize,
    /// Whether it stopped to let callers run, and not for want of bytes.
    pub paused: bool,
}

impl Session {
    /// Handles the start of `input`. The rest must be offered again.
    pub fn handle_input(&mut self, input: &[u8], now: Instant) -> Intake {
        if self.link.stage > Stage::Handshake {
            self.heard = now;
        }
        // While half of the callers make their next calls, the server can work for the other half.
        let pause_at =
            self.link.calls.len().checked_sub(FEWEST_ANSWERS_IN_TURN.max(self.link.calls.len() / 2));
        let mut used = 0;
        while used < input.len() {
            if used > 0 && pause_at == Some(self.link.calls.len()) {
                return Intake { used, paused: true };
            }
            match self.receive(&input[used..], now) {
                Ok(0) => break,
                Ok(count) => used += count,
                Err(cause) => {
                    self.end_link(cause, now);
                    used = input.len();
                }
            }
        }
        Intake { used, paused: false }
    }

    fn receive(&mut self, input: &[u8], now: Instant) -> Flow<usize> {
        match &mut self.link.incoming {
            _ if self.link.stage == Stage::Down => Ok(input.len()),
            Incoming::Frame | Incoming::Skip(0) => self.receive_frame(input, now),
            Incoming::Merged(_) => self.receive_merged(input),
            Incoming::Skip(left) => {
                let used = input.len().min(*left);
                *left -= used;
                Ok(used)
            }
        }
    }

    fn receive_frame(&mut self, input: &[u8], now: Instant) -> Flow<usize> {
        let Some((length, rest)) = input.split_first_chunk::<LENGTH_SIZE>() else { return Ok(0) };
        let size = u32::from_be_bytes(*length) as usize;
        if self.link.stage == Stage::Handshake {
            return match rest.get(..size) {
                _ if size > LARGEST_HANDSHAKE => {
                    Err(Malformed("the answer is not a ZooKeeper handshake").into())
                }
                Some(frame) => self.handle_handshake(frame, now).map(|()| LENGTH_SIZE + size),
                None => Ok(0),
            };
        }
        if size < ReplyHeader::SIZE || size > i32::MAX as usize {
            return Err(Malformed("a frame has an impossible length").into());
        }
        let Ok(header) = ReplyHeader::decode(&mut Reader::new(rest)) else { return Ok(0) };
        let sent = match self.link.sent.front() {
            _ if header.xid == xid::NOTIFICATION => None,
            Some(sent) if sent.xid == header.xid => Some(*sent),
            _ => return Err(Malformed("a reply came out of turn").into()),
        };

        let body_size = size - ReplyHeader::SIZE;
        match sent {
            Some(sent @ Sent { purpose: Purpose::Merged(count), .. }) if header.code == 0 => {
                self.note_reply(sent, header, now);
                self.link.incoming = Incoming::Merged(Splitter::new(body_size, count));
            }
            Some(sent @ Sent { purpose: Purpose::Call, .. }) if size > self.config.limits.reply_size => {
                self.note_reply(sent, header, now);
                self.link.incoming = Incoming::Skip(body_size);
                self.fail_too_large(size);
            }
            Some(sent @ Sent { purpose: Purpose::ChildWatch, .. }) if header.code == 0 => {
                self.note_reply(sent, header, now);
                self.link.incoming = Incoming::Skip(body_size);
                self.outbox.push(Update::Rearmed);
            }
            _ if size > LARGEST_OTHER_FRAME && sent.is_none_or(|sent| sent.purpose != Purpose::Call) => {
                return Err(Malformed("a frame is far too long").into());
            }
            _ => {
                let Some(body) = rest.get(ReplyHeader::SIZE..size) else { return Ok(0) };
                match sent {
                    Some(sent) => self.handle_reply(sent, header, body, now)?,
                    None => self.handle_notification(header, body)?,
                }
                return Ok(LENGTH_SIZE + size);
            }
        }
        Ok(LENGTH_SIZE + ReplyHeader::SIZE)
    }

    fn handle_notification(&mut self, header: ReplyHeader, body: &[u8]) -> Flow {
        let mut reader = Reader::new(body);
        let (number, _state, path) = (reader.int()?, reader.int()?, reader.str()?);
        // A new link marks a gap, which an event that is passed over would not.
        let kind = EventKind::from_wire(number).ok_or(Malformed("a notification has an unknown type"))?;
        self.counters.events += 1;
        self.link.watches.children.heard(kind, path);
        self.outbox.notify(kind, path, (header.zxid > 0).then_some(header.zxid));
        Ok(())
    }

    fn note_reply(&mut self, sent: Sent, header: ReplyHeader, now: Instant) {
        self.link.sent.pop_front();
        self.time_reply(sent.at, now);
        self.link.last_reply = now;
        if !self.link.read_only && !self.link.retiring && (header.code == 0 || header.zxid > 0) {
            self.confirmed = Some(sent.at);
        }
        if self.link.stage >= Stage::Probing && !begins_epoch(header.zxid) {
            self.last_transaction = self.last_transaction.max(header.zxid);
        }
        // Only a call's reply proves that every watch is set and has had its events up to this zxid.
        if matches!(sent.purpose, Purpose::Call | Purpose::Merged(_)) {
            self.last_zxid = self.last_zxid.max(header.zxid);
        }
    }

    fn handle_reply(&mut self, sent: Sent, header: ReplyHeader, body: &[u8], now: Instant) -> Flow {
        let kind = ErrorKind::from_code(header.code);
        match (kind, sent.purpose) {
            (ErrorKind::AuthFailed | ErrorKind::AuthRequired, Purpose::Sasl) => {
                return Err(Break::refused(
                    ErrorKind::AuthFailed,
                    "the server refused the SASL login; check [sasl]",
                ));
            }
            (ErrorKind::AuthFailed, Purpose::Credential) => {
                return Err(Break::refused(
                    kind,
                    "the server refused a credential or does not know its scheme; check [[auth]]",
                ));
            }
            (ErrorKind::AuthRequired, _) => {
                return Err(Break::refused(kind, "set [sasl] or [[auth]] as it demands"));
            }
            (ErrorKind::SessionExpired, Purpose::CloseSession) => return Err(Break::SessionGone),
            // The next handshake tells what has become of the session.
            (ErrorKind::SessionExpired | ErrorKind::SessionMoved, _) => {
                return Err(Break::Lost(kind.to_string()));
            }
            _ => self.note_reply(sent, header, now),
        }
        let passed = |body| crate::messages::QuorumSync::read_reply(&mut Reader::new(body)).is_ok();
        let reach = match (sent.purpose, self.link.calls.front().map(|call| call.spec)) {
            _ if header.code != 0 => Reach::Server,
            (Purpose::Heartbeat(Reach::Quorum), _) if !passed(body) => Reach::Server,
            (Purpose::Heartbeat(reach), _) => reach,
            (Purpose::Call, Some(spec))
                if spec.role == Role::Write && spec.opcode != crate::wire::opcode::MULTI =>
            {
                Reach::Quorum
            }
            _ => Reach::Server,
        };
        if let Purpose::Heartbeat(wanted) = sent.purpose {
            self.heartbeat.beat_answered(reach == wanted);
        }
        self.heartbeat.handle_reply(
            Departure { at: sent.at, number: sent.number },
            reach,
            self.link.requests,
            now,
        );
        match sent.purpose {
            Purpose::Heartbeat(_) => {}
            Purpose::Call => self.complete(header.code, body)?,
            Purpose::LoneCall => {
                self.complete(header.code, body)?;
                // The server hangs up after refusing a credential.
                if header.code != 0 {
                    return Err(Break::Reconnect);
                }
            }
            Purpose::Merged(count) => (0..count).try_for_each(|_| self.complete(header.code, &[]))?,
            Purpose::Ping | Purpose::ChildWatch => {}
            Purpose::ChildrenCheck => self.handle_children_check(header.code, body)?,
            Purpose::RemoveWatches => self.link.watches.removals_in_flight -= 1,
            Purpose::Probe(version) => self.handle_probe(version, header.code, now)?,
            Purpose::SetWatches { standing } if header.code != 0 => {
                return Err(self.watches_refused(kind, standing));
            }
            _ if header.code != 0 => return Err(Break::Lost(kind.to_string())),
            Purpose::SetWatches { .. } => self.outbox.push(Update::Rearmed),
            Purpose::Credential => {}
            Purpose::Sasl => {
                self.actions.push_back(Action::Challenge(Reader::new(body).buffer()?.map(<[u8]>::to_vec)))
            }
            Purpose::CatchUp => self.handle_catch_up(header.zxid)?,
            Purpose::CloseSession => return Err(Break::SessionGone),
        }
        self.advance(now);
        Ok(())
    }

    /// Finishes the oldest call in flight. A late reply is decoded too, since it may have set a watch.
    pub(super) fn complete(&mut self, code: i32, body: &[u8]) -> Flow {
        let Some(call) = self.link.calls.front_mut() else { return Ok(()) };
        let effect =
            call.job.decode(code, body, &self.scope, call.watched.as_ref(), self.outbox.is_settled());
        let effect = effect.map_err(Break::Garbled)?;
        let took_effect = effect.is_some();
        match effect {
            Some(Effect::Watch(watcher)) => {
                self.outbox.push(Update::Register(watcher));
            }
            Some(Effect::Unwatch { path, kind }) => self.outbox.push(Update::Remove { path, kind }),
            Some(Effect::Authenticated(credential)) if !self.credentials.contains(&credential) => {
                self.credentials.push(credential);
            }
            Some(Effect::Authenticated(_)) | None => {}
        }
        self.retire_call(took_effect, body.len());
        Ok(())
    }

    pub(super) fn fail_too_large(&mut self, size: usize) {
        if let Some(call) = self.link.calls.front_mut() {
            // The server has set the watch all the same.
            if let Some(path) = &call.watched {
                self.outbox.push(Update::Review(path.clone()));
            }
            call.job.fail(Error::not_sent(ErrorKind::ReplyTooLarge {
                size,
                limit: self.config.limits.reply_size,
            }));
        }
        self.retire_call(false, size);
    }

    fn retire_call(&mut self, took_effect: bool, reply_size: usize) {
        let Some(mut call) = self.link.calls.pop_front() else { return };
        if call.spec.role == Role::Mergeable {
            self.value_sizes.observe(reply_size);
            self.link.exposure.release(call.stake, reply_size);
        }
        match (call.watched.take(), call.spec.role) {
            (Some(path), Role::Watch(asked)) => {
                self.link.watches.answered(path, asked, took_effect, self.last_zxid, &mut self.outbox)
            }
            (Some(path), _) => self.link.watches.answered_removal(path, took_effect, &mut self.outbox),
            (None, _) => {}
        }
        self.outbox.release(call);
    }
}
