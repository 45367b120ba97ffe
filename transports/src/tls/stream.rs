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
}

impl ExplainedStream {
    pub fn new(inner: Inner, observer: Arc<ClientAuthObserver>) -> Self {
        Self { inner, observer: Some(observer), refused: None }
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
    fn explain_write(&mut self, cx: &mut Context<'_>, error: io::Error) -> io::Error {
        match Pin::new(&mut self.inner).poll_fill_buf(cx) {
            Poll::Ready(Err(unread)) => self.refusal(&unread).map_or(error, Into::into),
            _ => error,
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
        Pin::new(&mut self.inner).poll_write(cx, buf).map_err(|error| self.explain_write(cx, error))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(cx).map_err(|error| self.explain_write(cx, error))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}
