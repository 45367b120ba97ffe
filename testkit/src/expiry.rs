use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::error::IoContext;
use crate::proxy::int_at;
use crate::wait::poll;
use crate::{Error, Result, opcode};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
const GRANTED_TIMEOUT_OFFSET: usize = 4;
const ERROR_OFFSET: usize = 12;
const SESSION_CLOSED_REQUIRE_SASL: i32 = -124;

/// Ends a session behind its client's back: its connection drops, and its next handshake is told
/// that the session has expired.
///
/// `address` is a plaintext client port. This takes the session over and closes it, again and again
/// if the client takes it back first, and returns once the server refuses to resume it.
///
/// A server that the kit did not start, or one with [`full_jit`](crate::ServerBuilder::full_jit), may
/// leave the connection of a client that reconnects at once open, and silent until it times out.
///
/// # Errors
///
/// If the server knew no such session to begin with, which is also its answer to a wrong password;
/// or if it enforces authentication, and so will not take the request to close.
pub fn expire_session(address: SocketAddr, session_id: i64, password: &[u8]) -> Result<()> {
    let session = format!("session {session_id:#x} at {address}");
    let connect = || {
        let stream = TcpStream::connect(address).doing(format_args!("reach {session}"))?;
        stream.set_read_timeout(Some(ATTEMPT_TIMEOUT)).doing("set a timeout")?;
        Ok::<_, Error>(stream)
    };
    let (resume, close) = (resume_request(session_id, password), close_request());
    let mut seen_alive = false;
    poll(&format!("{session} to end"), || {
        match is_resumed(&mut connect()?, &resume) {
            Ok(true) => seen_alive = true,
            Ok(false) if seen_alive => return Ok(Some(())),
            Ok(false) => {
                return Err(Error::Invalid(format!("{session} has ended already, or the password is wrong")));
            }
            // The client took the session back, or the server is between leaders.
            Err(_) => return Ok(None),
        }
        // Both in one write: the close is then at the server before the client has lost its connection.
        let mut stream = connect()?;
        let closed = is_resumed(&mut stream, &[&resume[..], &close].concat())
            .and_then(|_| int_in_reply(&mut stream, ERROR_OFFSET));
        match closed {
            Ok(SESSION_CLOSED_REQUIRE_SASL) => Err(Error::Invalid(format!(
                "{session} cannot be closed from outside, because the server enforces authentication; \
                 stall a Proxy until the session times out instead"
            ))),
            _ => Ok(None),
        }
    })
}

fn resume_request(session_id: i64, password: &[u8]) -> Vec<u8> {
    let (protocol_version, last_zxid, timeout_ms) = (0_i32, 0_i64, 30_000_i32);
    let fields = [
        &protocol_version.to_be_bytes()[..],
        &last_zxid.to_be_bytes(),
        &timeout_ms.to_be_bytes(),
        &session_id.to_be_bytes(),
        &with_length(password),
        &[u8::from(true)], // A read-only server will do.
    ];
    with_length(&fields.concat())
}

fn close_request() -> Vec<u8> {
    let xid = 1_i32;
    with_length(&[xid.to_be_bytes(), opcode::CLOSE_SESSION.to_be_bytes()].concat())
}

/// Sends bytes that begin with a handshake, and tells whether the server still had the session.
fn is_resumed(stream: &mut TcpStream, requests: &[u8]) -> io::Result<bool> {
    stream.write_all(requests)?;
    Ok(int_in_reply(stream, GRANTED_TIMEOUT_OFFSET)? > 0)
}

fn int_in_reply(stream: &mut TcpStream, offset: usize) -> io::Result<i32> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut reply = Vec::new();
    stream.take(u32::from_be_bytes(length).into()).read_to_end(&mut reply)?;
    int_at(&reply, offset).ok_or(io::ErrorKind::UnexpectedEof.into())
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}
