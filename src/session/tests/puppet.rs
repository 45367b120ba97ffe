//! Well-formed replies to every request, with values from a tape. An empty tape gives a healthy server's.

use super::tape::Tape;
use crate::wire::{self, Malformed, MultiHeader, Reader, Writer, opcode::*, xid};

const ENSEMBLE: &[u8] = b"server.1=zk1:2888:3888:participant;2181\nversion=100000000";

pub fn handshake(request: &[u8], tape: &mut Tape<'_>) -> Result<Vec<u8>, Malformed> {
    let request = &mut Reader::new(request);
    let (_, _, timeout, id) = (request.int()?, request.long()?, request.int()?, request.long()?);
    let mut frame = Vec::new();
    wire::frame(&mut frame, |frame| {
        let mut out = Writer::new(frame);
        out.int(0);
        out.int(tape.pick(&[timeout, 0, 1, -1, i32::MAX]));
        out.long(tape.pick(&[if id == 0 { 1 } else { id }, 0, 2]));
        out.buffer(Some(&[7; 16]));
        out.bool(tape.pick(&[false, true]));
    });
    Ok(frame)
}

/// The reply to `request`, with `body` in place of its own if that is given.
pub fn reply(request: &[u8], body: Option<&[u8]>, tape: &mut Tape<'_>) -> Result<Vec<u8>, Malformed> {
    let request = &mut Reader::new(request);
    let (xid, operation, code, zxid) = (request.int()?, request.int()?, tape.code(), tape.zxid());
    let mut own = Vec::new();
    if code == 0 && body.is_none() {
        result(operation, request, tape, &mut Writer::new(&mut own))?;
    }
    Ok(reply_frame(xid, zxid, code, body.unwrap_or(&own)))
}

pub fn reply_frame(xid: i32, zxid: i64, code: i32, body: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    wire::frame(&mut frame, |frame| {
        let mut out = Writer::new(frame);
        out.int(xid);
        out.long(zxid);
        out.int(code);
        out.raw(body);
    });
    frame
}

pub fn notification(path: &[u8], tape: &mut Tape<'_>) -> Vec<u8> {
    let mut body = Vec::new();
    let mut out = Writer::new(&mut body);
    out.int(tape.byte().cast_signed().into());
    out.int(3);
    out.buffer(Some(path));
    reply_frame(xid::NOTIFICATION, tape.zxid(), 0, &body)
}

/// Reads all of an operation that a multi can hold, and as much as it needs of any other.
fn result(
    operation: i32,
    request: &mut Reader<'_>,
    tape: &mut Tape<'_>,
    out: &mut Writer<'_>,
) -> Result<(), Malformed> {
    let acl_entry = |entry: &mut Reader<'_>| Ok((entry.int()?, entry.string()?, entry.string()?));
    match operation {
        CREATE | CREATE2 | CREATE_CONTAINER | CREATE_TTL => {
            out.str(request.str()?);
            let _ = (request.buffer()?, request.vec(acl_entry)?, request.int()?);
        }
        SET_DATA => _ = (request.str()?, request.buffer()?, request.int()?),
        DELETE | CHECK => _ = (request.str()?, request.int()?),
        GET_DATA => match (request.str()?, request.bool()?, tape.byte()) {
            (.., 255) => out.buffer(None),
            (crate::ensemble::CONFIG_PATH, _, 0) => out.buffer(Some(ENSEMBLE)),
            (.., size) => out.buffer(Some(&vec![b'v'; size.into()])),
        },
        GET_CHILDREN | GET_CHILDREN2 => {
            let _ = (request.str()?, request.bool()?);
            repeat(tape, out, |out| out.str("child"));
        }
        GET_EPHEMERALS => {
            let prefix = request.str()?;
            repeat(tape, out, |out| out.str(prefix));
        }
        GET_ACL | WHO_AM_I => repeat(tape, out, |out| {
            if operation == GET_ACL {
                out.int(31);
            }
            out.str("world");
            out.str("anyone");
        }),
        SYNC => out.str(request.str()?),
        GET_ALL_CHILDREN_NUMBER => out.int(tape.pick(&[1, -1, i32::MAX])),
        RECONFIG => out.buffer(Some(ENSEMBLE)),
        SASL => out.buffer(Some(tape.bytes())),
        MULTI | MULTI_READ => {
            while let Ok(MultiHeader { opcode: part, .. }) = MultiHeader::decode(request) {
                let (code, mut body) = (tape.code(), Vec::new());
                result(part, request, tape, &mut Writer::new(&mut body))?;
                out.int(if code == 0 { part } else { ERROR });
                out.bool(false);
                out.int(code);
                if code == 0 { out.raw(&body) } else { out.int(code) }
            }
            MultiHeader::encode(None, out);
        }
        _ => {}
    }
    if matches!(
        operation,
        CREATE2
            | CREATE_CONTAINER
            | CREATE_TTL
            | EXISTS
            | GET_DATA
            | SET_DATA
            | GET_ACL
            | SET_ACL
            | GET_CHILDREN2
            | RECONFIG
    ) {
        out.raw(&[tape.byte(); crate::Stat::SIZE]);
    }
    Ok(())
}

fn repeat(tape: &mut Tape<'_>, out: &mut Writer<'_>, item: impl Fn(&mut Writer<'_>)) {
    let count = usize::from(tape.byte() % 32);
    out.length(count);
    (0..count).for_each(|_| item(out));
}
