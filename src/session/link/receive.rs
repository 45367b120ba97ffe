//! Cuts a link's input into frames, and matches each reply with its request.

use std::collections::VecDeque;

use super::{
    incoming::{Body, Incoming, Reply},
    internal::Internal,
    sent::{Purpose, Sent},
    splitter::Splitter,
    watch_request::WatchRequest,
};
use crate::{
    ErrorKind, EventKind,
    wire::{ConnectResponse, Malformed, Reader, ReplyHeader, xid},
};

const LENGTH_SIZE: usize = 4;
const LARGEST_HANDSHAKE: usize = 256;
/// For every frame that `limits.reply_size` does not cover. A path in a notification can be as long as a request.
const LARGEST_OTHER_FRAME: usize = 16 * 1024 * 1024;

/// What the next bytes are.
pub(super) enum Receiver {
    /// So many that nobody will read, and then a frame.
    Frame {
        skip: usize,
    },
    Results(Splitter),
}

impl Default for Receiver {
    fn default() -> Self {
        Self::Frame { skip: 0 }
    }
}

/// How much of the input was used, and what it held.
type Progress<'a> = Result<(usize, Option<Incoming<'a>>), Malformed>;

impl Receiver {
    pub fn is_splitting(&self) -> bool {
        matches!(self, Self::Results(_))
    }

    pub fn handshake(input: &[u8]) -> Progress<'_> {
        match split_length(input) {
            Some((size, _)) if size > LARGEST_HANDSHAKE => {
                Err(Malformed("the answer is not a ZooKeeper handshake"))
            }
            Some((size, rest)) if size <= rest.len() => {
                let frame = &mut Reader::new(&rest[..size]);
                let incoming = match size {
                    ReplyHeader::SIZE => {
                        Incoming::RefusedHandshake(ErrorKind::from_code(ReplyHeader::decode(frame)?.code))
                    }
                    _ => Incoming::Handshake(ConnectResponse::decode(frame)?),
                };
                Ok((LENGTH_SIZE + size, Some(incoming)))
            }
            _ => Ok((0, None)),
        }
    }

    #[inline]
    pub fn next<'a>(
        &mut self,
        input: &'a [u8],
        in_flight: &mut VecDeque<Sent>,
        limit: usize,
    ) -> Progress<'a> {
        match self {
            Self::Frame { skip: 0 } => self.frame(input, in_flight, limit),
            Self::Frame { skip } => {
                let used = input.len().min(*skip);
                *skip -= used;
                Ok((used, None))
            }
            Self::Results(splitter) => {
                let progress = splitter.next(input, limit)?;
                if let Some(skip) = splitter.rest_of_frame() {
                    *self = Self::Frame { skip };
                }
                Ok(progress)
            }
        }
    }

    #[inline]
    fn frame<'a>(&mut self, input: &'a [u8], in_flight: &mut VecDeque<Sent>, limit: usize) -> Progress<'a> {
        let Some((size, rest)) = split_length(input) else { return Ok((0, None)) };
        if size < ReplyHeader::SIZE || size > i32::MAX as usize {
            return Err(Malformed("a frame has an impossible length"));
        }
        let Ok(header) = ReplyHeader::decode(&mut Reader::new(rest)) else { return Ok((0, None)) };
        let place = (header.xid != xid::NOTIFICATION).then(|| find(in_flight, header)).transpose()?;

        let skip = Self::Frame { skip: size - ReplyHeader::SIZE };
        let (next, body) = match place.map(|place| &in_flight[place].purpose) {
            Some(&Purpose::Reads { results, .. }) if header.code == 0 => {
                (Self::Results(Splitter::new(size - ReplyHeader::SIZE, results)), Body::Whole(&[]))
            }
            Some(Purpose::Recalled | Purpose::Watches(WatchRequest::WatchChildren(_))) => {
                (skip, Body::Whole(&[]))
            }
            Some(Purpose::Single { .. }) if size > limit => (skip, Body::TooLarge(size)),
            Some(Purpose::Internal(Internal::CountEphemerals)) if size > LARGEST_OTHER_FRAME => {
                (skip, Body::TooLarge(size))
            }
            Some(
                Purpose::Internal(_) | Purpose::Watches(_) | Purpose::Reads { .. } | Purpose::Writes { .. },
            )
            | None
                if size > LARGEST_OTHER_FRAME =>
            {
                return Err(Malformed("a frame is far too long"));
            }
            _ => match rest.get(ReplyHeader::SIZE..size) {
                Some(body) => (Self::default(), Body::Whole(body)),
                None => return Ok((0, None)),
            },
        };
        *self = next;
        let calls_ahead = in_flight.iter().take(place.unwrap_or(0)).map(|sent| sent.purpose.calls()).sum();
        let incoming = match place.and_then(|place| in_flight.remove(place)) {
            Some(sent) => Incoming::Reply(Reply { sent, header, body, calls_ahead }),
            None => notification(header, body.bytes())?,
        };
        Ok((LENGTH_SIZE + ReplyHeader::SIZE + body.bytes().len(), Some(incoming)))
    }
}

fn notification(header: ReplyHeader, body: &[u8]) -> Result<Incoming<'_>, Malformed> {
    let mut reader = Reader::new(body);
    let (number, _state, path) = (reader.int()?, reader.int()?, reader.str()?);
    // A new link marks a gap, which an event that is passed over would not.
    let kind = EventKind::from_wire(number).ok_or(Malformed("a notification has an unknown type"))?;
    Ok(Incoming::Notification { kind, path, zxid: (header.zxid > 0).then_some(header.zxid) })
}

fn split_length(input: &[u8]) -> Option<(usize, &[u8])> {
    input.split_first_chunk().map(|(length, rest)| (u32::from_be_bytes(*length) as usize, rest))
}

/// Replies come in order, except that a server with `enableEagerACLCheck` refuses a write as soon as it sees it.
#[inline]
fn find(in_flight: &VecDeque<Sent>, header: ReplyHeader) -> Result<usize, Malformed> {
    let may_overtake = |sent: &Sent| header.code != 0 && sent.purpose == Purpose::Single { calls: 1 };
    let place = in_flight.iter().position(|sent| sent.xid == header.xid);
    place
        .filter(|place| *place == 0 || may_overtake(&in_flight[*place]))
        .ok_or(Malformed("a reply came out of turn"))
}
