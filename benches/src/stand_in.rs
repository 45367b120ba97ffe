//! A server that answers at once, so that the client is the limit. It keeps no nodes.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;

use bytes::{Buf, BufMut};

use crate::nodes::append_value;

/// The size of every node's value.
pub const VALUE_SIZE: usize = 100;
/// The events sent for each write to a node that has a persistent watch.
pub const BURST: usize = 10_000;

const GET_DATA: i32 = 4;
const SET_DATA: i32 = 5;
const PING: i32 = 11;
const REMOVE_WATCHES: i32 = 18;
const MULTI_READ: i32 = 22;
const ADD_WATCH: i32 = 106;
const CLOSE_SESSION: i32 = -11;
const UNIMPLEMENTED: i32 = -6;
/// The result of a read in a multi that has failed with the code -101.
const NO_NODE: &[u8] = b"\xff\xff\xff\xff\x00\xff\xff\xff\x9b\xff\xff\xff\x9b";
const END_OF_MULTI: &[u8] = b"\xff\xff\xff\xff\x01\xff\xff\xff\xff";

/// Serves on a free loopback port until the process ends.
pub fn start() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            thread::spawn(move || serve(socket));
        }
    });
    Ok(address)
}

/// One read and one write for however many requests have arrived.
fn serve(mut socket: TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut session = Session::default();
    let (mut input, mut filled, mut output) = (vec![0; 1 << 20], 0, Vec::new());
    while !session.closed {
        match socket.read(&mut input[filled..])? {
            0 => break,
            count => filled += count,
        }
        let mut rest = &input[..filled];
        while let Some(request) = take_buffer(&mut rest) {
            session.answer(request, &mut output)?;
        }
        let used = filled - rest.len();
        input.copy_within(used..filled, 0);
        filled -= used;
        socket.write_all(&output)?;
        output.clear();
    }
    Ok(())
}

#[derive(Default)]
struct Session {
    connected: bool,
    closed: bool,
    /// The encoded events that precede the reply to each write.
    burst: Vec<u8>,
}

impl Session {
    fn answer(&mut self, mut request: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        if !std::mem::replace(&mut self.connected, true) {
            let (_version, _zxid, timeout) =
                (request.try_get_i32()?, request.try_get_i64()?, request.try_get_i32()?);
            frame(out, |out| {
                out.put_i32(0);
                out.put_i32(timeout);
                out.put_i64(1); // session id
                out.put_i32(16);
                out.put_bytes(0, 16 + 1); // password, then "not read-only"
            });
            return Ok(());
        }
        let (xid, opcode) = (request.try_get_i32()?, request.try_get_i32()?);
        let path = take_buffer(&mut request).unwrap_or_default();
        match opcode {
            GET_DATA => reply(out, xid, 0, |out| {
                out.put_i32(VALUE_SIZE as i32);
                append_value(out, path, VALUE_SIZE);
                put_stat(out, VALUE_SIZE);
            }),
            SET_DATA => {
                out.put_slice(&self.burst);
                reply(out, xid, 0, |out| put_stat(out, take_buffer(&mut request).unwrap_or_default().len()));
            }
            ADD_WATCH => {
                self.burst = data_changed(path).repeat(BURST);
                reply(out, xid, 0, |out| out.put_i32(0));
            }
            // Only a client's probe for 3.6 comes here, which holds one read.
            MULTI_READ => reply(out, xid, 0, |out| out.put_slice(&[NO_NODE, END_OF_MULTI].concat())),
            PING | REMOVE_WATCHES | CLOSE_SESSION => reply(out, xid, 0, |_| {}),
            _ => reply(out, xid, UNIMPLEMENTED, |_| {}),
        }
        self.closed |= opcode == CLOSE_SESSION;
        Ok(())
    }
}

/// Takes a length and that many bytes, if all are there.
fn take_buffer<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = input.split_first_chunk()?;
    let (buffer, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    *input = rest;
    Some(buffer)
}

fn frame(out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    out.put_i32(0);
    let start = out.len();
    body(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

fn reply(out: &mut Vec<u8>, xid: i32, error: i32, body: impl FnOnce(&mut Vec<u8>)) {
    frame(out, |out| {
        out.put_i32(xid);
        out.put_i64(1); // zxid
        out.put_i32(error);
        body(out);
    });
}

fn put_stat(out: &mut Vec<u8>, data_length: usize) {
    out.put_bytes(0, 52);
    out.put_i32(data_length as i32);
    out.put_bytes(0, 12);
}

fn data_changed(path: &[u8]) -> Vec<u8> {
    let mut event = Vec::new();
    reply(&mut event, -1, 0, |out| {
        out.put_i32(3); // NodeDataChanged
        out.put_i32(3); // SyncConnected
        frame(out, |out| out.put_slice(path));
    });
    event
}
