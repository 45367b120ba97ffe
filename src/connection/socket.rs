use std::{
    io,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Instant,
};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWrite};

use crate::{session::Session, transports::BoxedStream};

const READ_ROOM: usize = 64 * 1024;
/// An emptied input buffer larger than this is given back.
const KEPT_INPUT: usize = 4 * 1024 * 1024;
/// After reading this much, the other tasks of the arbiter get their turn, the registry among them.
const BYTES_PER_TURN: usize = 128 * 1024;

/// A stream, and the bytes read from it that the session has not used yet.
pub(super) struct Socket {
    stream: BoxedStream,
    input: BytesMut,
    /// Why the stream has ended. The session is told once it has had all the input.
    end: Option<io::Error>,
    /// Why writing has failed. The server's last words, such as a TLS alert, say more, so those are read first.
    write_error: Option<io::Error>,
    unflushed: bool,
}

impl Socket {
    pub fn new(stream: BoxedStream) -> Self {
        Self { stream, input: BytesMut::new(), end: None, write_error: None, unflushed: false }
    }

    /// Reads what has come and gives it to the session, and writes what the session has to send. Reading goes on while
    /// writing is blocked.
    pub fn exchange(&mut self, session: &mut Session, now: Instant, cx: &mut Context<'_>) {
        let known = self.input.len();
        // Only a read that comes up empty has the task woken for more.
        match self.read(cx) {
            true => self.end = self.write_error.take(),
            false => cx.waker().wake_by_ref(),
        }
        // Before the input is handled, so that the server has work while the replies are handed out.
        if self.end.is_none() {
            self.send(session, now, cx);
        }
        let held = self.input.len();
        if held > known {
            let used = session.handle_input(&self.input, now);
            self.input.advance(used);
            if held > KEPT_INPUT && used > held / 2 {
                self.input = BytesMut::from(&self.input[..]);
            }
        }
        match self.end.take() {
            Some(error) => session.handle_stream_end(Some(error).filter(|error| !is_hangup(error)), now),
            None if held > known => self.send(session, now, cx),
            None => {}
        }
    }

    /// Returns whether it has read all that there is for now.
    fn read(&mut self, cx: &mut Context<'_>) -> bool {
        let enough = self.input.len() + BYTES_PER_TURN;
        while self.end.is_none() && self.input.len() < enough {
            self.input.reserve(READ_ROOM);
            match pin!(self.stream.read_buf(&mut self.input)).poll(cx) {
                Poll::Pending => return true,
                Poll::Ready(Ok(0)) => self.end = Some(io::ErrorKind::UnexpectedEof.into()),
                Poll::Ready(Ok(_)) => {}
                Poll::Ready(Err(error)) => self.end = Some(error),
            }
        }
        false
    }

    fn send(&mut self, session: &mut Session, now: Instant, cx: &mut Context<'_>) {
        if self.write_error.is_none()
            && let Err(error) = self.write(session, now, cx)
        {
            self.write_error = Some(error);
            cx.waker().wake_by_ref();
        }
    }

    fn write(&mut self, session: &mut Session, now: Instant, cx: &mut Context<'_>) -> io::Result<()> {
        loop {
            let output = session.poll_transmit(now);
            if output.is_empty() {
                break;
            }
            match Pin::new(&mut self.stream).poll_write(cx, output)? {
                Poll::Pending => break,
                Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
                Poll::Ready(count) => session.handle_written(count),
            }
            self.unflushed = true;
        }
        if self.unflushed {
            self.unflushed = Pin::new(&mut self.stream).poll_flush(cx)?.is_pending();
        }
        Ok(())
    }
}

/// Whether the error only says, in the system's words, that the other side has closed.
fn is_hangup(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::UnexpectedEof
        || (error.raw_os_error().is_some()
            && matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe))
}
