//! The stream of an open TLS connection.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, ReadBuf},
    net::TcpStream,
};

use super::{
    TlsError,
    diagnosis::{ClientAuthObserver, rustls_error},
};

type Inner = tokio_rustls::client::TlsStream<BufReader<TcpStream>>;

/// Names the cause of errors. In TLS 1.3 the server judges the client's certificate after the handshake.
pub(super) struct ExplainedStream {
    inner: Inner,
    /// Kept until the first byte shows that the server has accepted us.
    observer: Option<Arc<ClientAuthObserver>>,
    /// The alert is read only once, and whichever side asks later must get the same cause.
    refused: Option<TlsError>,
    /// The error of a write that waits for its cause.
    write_error: Option<io::Error>,
}

impl ExplainedStream {
    pub fn new(inner: Inner, observer: Arc<ClientAuthObserver>) -> Self {
        Self { inner, observer: Some(observer), refused: None, write_error: None }
    }

    fn refusal(&mut self, error: &io::Error) -> Option<TlsError> {
        if self.refused.is_none() {
            self.refused = self.observer.as_ref()?.refusal_by_alert(error);
        }
        self.refused.clone()
    }

    fn explain_read(&mut self, error: io::Error) -> io::Error {
        match self.refusal(&error).or_else(|| rustls_error(&error).cloned().map(TlsError::Protocol)) {
            Some(explained) => explained.into(),
            None if error.kind() == io::ErrorKind::UnexpectedEof => {
                io::Error::new(error.kind(), "the server closed the connection")
            }
            None => error,
        }
    }

    /// A write can meet the server's close while the alert that gives the reason is still unread.
    fn poll_explained<T>(
        &mut self,
        cx: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut Inner>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let error = match self.write_error.take() {
            Some(error) => error,
            None => match ready!(write(Pin::new(&mut self.inner), cx)) {
                Ok(written) => return Poll::Ready(Ok(written)),
                Err(error) => error,
            },
        };
        match Pin::new(&mut self.inner).poll_fill_buf(cx) {
            Poll::Ready(Err(unread)) => Poll::Ready(Err(self.refusal(&unread).map_or(error, Into::into))),
            // A closed socket is readable, but the runtime may not have noticed that yet.
            Poll::Pending if self.observer.is_some() => {
                self.write_error = Some(error);
                Poll::Pending
            }
            _ => Poll::Ready(Err(error)),
        }
    }
}

impl AsyncRead for ExplainedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.inner).poll_read(cx, buf)).map_err(|error| self.explain_read(error))?;
        if buf.filled().len() > before {
            self.observer = None;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ExplainedStream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_explained(cx, |inner, cx| inner.poll_write(cx, buf))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_explained(cx, Inner::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}
