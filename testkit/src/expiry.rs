use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::error::IoContext;
use crate::wait::poll;
use crate::{Error, Result, opcode};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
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
    let mut seen_alive = false;
    poll(&format!("{session} to end"), || {
        let mut stream = TcpStream::connect(address).doing(format_args!("reach {session}"))?;
        match resume(&mut stream, session_id, password) {
            Ok(true) => seen_alive = true,
            Ok(false) if seen_alive => return Ok(Some(())),
            Ok(false) => {
                return Err(Error::Invalid(format!("{session} has ended already, or the password is wrong")));
            }
            // The client took the session back, or the server is between leaders.
            Err(_) => return Ok(None),
        }
        match close(&mut stream) {
            Ok(SESSION_CLOSED_REQUIRE_SASL) => Err(Error::Invalid(format!(
                "{session} cannot be closed from outside, because the server enforces authentication; \
                 stall a Proxy until the session times out instead"
            ))),
            _ => Ok(None),
        }
    })
}

/// Whether the server still has the session.
fn resume(stream: &mut TcpStream, session_id: i64, password: &[u8]) -> io::Result<bool> {
    stream.set_read_timeout(Some(ATTEMPT_TIMEOUT))?;
    let (protocol_version, last_zxid, timeout_ms) = (0_i32, 0_i64, 30_000_i32);
    let request = [
        &protocol_version.to_be_bytes()[..],
        &last_zxid.to_be_bytes(),
        &timeout_ms.to_be_bytes(),
        &session_id.to_be_bytes(),
        &with_length(password),
        &[u8::from(true)], // A read-only server will do.
    ];
    Ok(exchange(stream, &request.concat(), 4)? > 0)
}

/// The error code of the reply.
fn close(stream: &mut TcpStream) -> io::Result<i32> {
    exchange(stream, &[1_i32.to_be_bytes(), opcode::CLOSE_SESSION.to_be_bytes()].concat(), 12)
}

/// Sends a frame, and returns the integer at `offset` in the reply.
fn exchange(stream: &mut TcpStream, request: &[u8], offset: usize) -> io::Result<i32> {
    stream.write_all(&with_length(request))?;
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut reply = Vec::new();
    stream.take(u32::from_be_bytes(length).into()).read_to_end(&mut reply)?;
    crate::proxy::int_at(&reply, offset).ok_or(io::ErrorKind::UnexpectedEof.into())
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}
