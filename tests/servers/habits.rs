//! A proxy that gives ZooKeeper the habits of ClickHouse Keeper, as its source shows them. No real Keeper takes part.

use std::collections::HashMap;

use actix_zookeeper_testkit::{Direction, Frame, Proxy, Verdict, opcode};
use bytes::{Buf, BufMut};

const REQUEST_HEADER: usize = 8;
const REPLY_HEADER: usize = 16;
const MULTI_HEADER: usize = 9;
const STAT: usize = 68;
/// Where a handshake names the session to resume.
const SESSION_ID: std::ops::Range<usize> = 16..24;

#[derive(Clone, Debug, Default)]
pub struct Habits {
    /// In the reply to a `multiRead`, a failed read keeps its type, has its code in the header, and has no body.
    pub bare_errors: bool,
    /// It answers a resume with a new session, and hangs up on `closeSession` without a reply.
    pub forgets_sessions: bool,
    /// It hangs up on these opcodes without a reply, also inside a multi.
    pub lacks: Vec<i32>,
}

impl Habits {
    pub fn give_to(self, proxy: &Proxy) {
        let mut reads = HashMap::new();
        proxy.intercept(move |frame| {
            if frame.is_handshake && frame.direction == Direction::ToServer && self.forgets_sessions {
                let mut bytes = frame.bytes.clone();
                bytes[SESSION_ID].fill(0);
                return Verdict::Replace(bytes);
            }
            match (frame.opcode, frame.reply_to) {
                (Some(_), _) if self.lacks.iter().any(|opcode| names(frame, *opcode)) => Verdict::CutBefore,
                (_, Some(opcode::CLOSE_SESSION)) if self.forgets_sessions => Verdict::CutBefore,
                (Some(opcode::MULTI_READ), _) => {
                    reads.insert((frame.link, frame.xid), types_of_reads(frame));
                    Verdict::Pass
                }
                (_, Some(opcode::MULTI_READ)) if self.bare_errors => {
                    Verdict::Replace(with_bare_errors(frame, &reads[&(frame.link, frame.xid)]))
                }
                _ => Verdict::Pass,
            }
        });
    }
}

/// Whether the request is a multi without operations, which has crashed Keeper.
pub fn is_empty_multi(frame: &Frame) -> bool {
    matches!(frame.opcode, Some(opcode::MULTI | opcode::MULTI_READ))
        && frame.bytes.len() <= REQUEST_HEADER + MULTI_HEADER
}

fn names(request: &Frame, opcode: i32) -> bool {
    let part = [&opcode.to_be_bytes()[..], &[0], &(-1_i32).to_be_bytes()].concat();
    request.opcode == Some(opcode) || (request.opcode == Some(opcode::MULTI) && request.contains(part))
}

fn skip_buffer(bytes: &mut &[u8]) {
    let length = bytes.get_i32().max(0);
    bytes.advance(length as usize);
}

fn types_of_reads(request: &Frame) -> Vec<i32> {
    let (mut rest, mut types) = (&request.bytes[REQUEST_HEADER..], Vec::new());
    while let (kind, 0, _) = (rest.get_i32(), rest.get_u8(), rest.get_i32()) {
        types.push(kind);
        skip_buffer(&mut rest);
        let _watch = rest.get_u8();
    }
    types
}

fn with_bare_errors(reply: &Frame, types: &[i32]) -> Vec<u8> {
    let (header, mut rest) = reply.bytes.split_at(REPLY_HEADER);
    let mut changed = header.to_vec();
    for asked in types {
        let start = rest;
        match (rest.get_i32(), rest.get_u8(), rest.get_i32()).0 {
            opcode::GET_DATA => {
                skip_buffer(&mut rest);
                rest.advance(STAT);
            }
            opcode::GET_CHILDREN => (0..rest.get_i32()).for_each(|_| skip_buffer(&mut rest)),
            _ => {
                changed.put_i32(*asked);
                changed.put_u8(0);
                changed.put_i32(rest.get_i32());
                continue;
            }
        }
        changed.extend(&start[..start.len() - rest.len()]);
    }
    [&changed, rest].concat()
}
