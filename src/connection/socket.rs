use std::{
    io,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Instant,
};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWrite};

use super::session::Session;
use crate::transports::BoxedStream;

const READ_ROOM: usize = 64 * 1024;
/// An emptied input buffer larger than this is given back.
const KEPT_INPUT: usize = 4 * 1024 * 1024;
/// After this many reads the other tasks of the arbiter get their turn, the registry among them.
const READS_PER_TURN: usize = 4;

/// A stream, and the bytes read from it that the session cannot use yet.
pub(super) struct Socket {
    stream: BoxedStream,
    input: BytesMut,
    unflushed: bool,
}

impl Socket {
    pub fn new(stream: BoxedStream) -> Self {
        Self { stream, input: BytesMut::new(), unflushed: false }
    }

    /// Reads what has come, and writes what is due. Reading goes on while writing is blocked.
    pub fn exchange(&mut self, session: &mut Session, now: Instant, cx: &mut Context<'_>) {
        let link = session.link_number();
        let mut outcome = self.read(session, now, cx);
        if outcome.is_ok()
            && let Err(error) = self.write(session, now, cx)
        {
            // The server's last words, such as a TLS alert, say more than a broken pipe.
            outcome = Err(self.read(session, now, cx).err().flatten().or(Some(error)));
        }
        if let Err(error) = outcome
            && session.link_number() == link
        {
            session.handle_stream_end(error.filter(|error| !is_hangup(error)), now);
        }
    }

    /// Fails with `None` at the end of the stream.
    fn read(
        &mut self,
        session: &mut Session,
        now: Instant,
        cx: &mut Context<'_>,
    ) -> Result<(), Option<io::Error>> {
        for _ in 0..READS_PER_TURN {
            self.input.reserve(READ_ROOM);
            match pin!(self.stream.read_buf(&mut self.input)).poll(cx) {
                Poll::Pending => return Ok(()),
                Poll::Ready(Ok(0)) => return Err(None),
                Poll::Ready(Ok(_)) => {}
                Poll::Ready(Err(error)) => return Err(Some(error)),
            }
            let (held, used) = (self.input.len(), session.handle_input(&self.input, now));
            self.input.advance(used);
            if held > KEPT_INPUT && used > held / 2 {
                self.input = BytesMut::from(&self.input[..]);
            }
        }
        cx.waker().wake_by_ref();
        Ok(())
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
