use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use crate::Result;
use crate::error::IoContext;
use crate::port::until_refused;
use crate::wait::poll;

/// Accepts connections on a thread. Once it is dropped, the port refuses them.
///
/// A child process that another test is just starting holds a copy of every socket for a moment, so
/// both opening and closing the port may take more than one try.
pub(crate) struct Listener {
    address: SocketAddr,
    is_closing: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub(crate) fn start(address: SocketAddr, serve: impl Fn(TcpStream) + Send + 'static) -> Result<Self> {
        let socket = poll(&format!("{address} to be free"), || match TcpListener::bind(address) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => Ok(None),
            outcome => outcome.map(Some).doing(format_args!("listen on {address}")),
        })?;
        let is_closing = Arc::new(AtomicBool::new(false));
        let closing = is_closing.clone();
        let run = move || {
            socket.incoming().take_while(|_| !closing.load(Ordering::SeqCst)).flatten().for_each(serve)
        };
        let thread =
            thread::Builder::new().name("testkit-proxy".into()).spawn(run).doing("start a thread")?;
        Ok(Self { address, is_closing, thread: Some(thread) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_closing.store(true, Ordering::SeqCst);
        // A connection wakes the thread.
        if let (Ok(_waker), Some(thread)) = (TcpStream::connect(self.address), self.thread.take()) {
            let _ = thread.join();
        }
        let _ = until_refused(self.address);
    }
}
