//! SIGINT, SIGTERM and SIGHUP, which end a command in good order.

use std::{fs, sync::Arc, time::Duration};

use actix_zookeeper::Client;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream, SelectAll},
};
use nix::sys::signal::Signal;
use tokio::{
    signal::unix,
    sync::{Mutex, mpsc, watch},
    time::timeout,
};

use crate::failure::{Doing, Exit, Result};

/// How long a command may take to notice a signal before the process ends without it. A full pipe can block it.
const UNHANDLED_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Signals {
    received: Arc<Mutex<mpsc::Receiver<Signal>>>,
    session: watch::Sender<Option<Client>>,
    pub catches_hangup: bool,
}

/// Signals, as they come.
pub type Caught = SelectAll<BoxStream<'static, Signal>>;

pub fn catch(signals: impl IntoIterator<Item = Signal>) -> Result<Caught> {
    let catch_one = |signal| {
        let mut deliveries =
            unix::signal(unix::SignalKind::from_raw(signal as i32)).doing("cannot catch signals")?;
        Ok(stream::poll_fn(move |cx| deliveries.poll_recv(cx)).map(move |()| signal).boxed())
    };
    signals.into_iter().map(catch_one).collect()
}

/// Whether SIGHUP is ignored, as under nohup. Only Linux can tell without changing how the signal is handled.
fn is_hangup_ignored() -> Option<bool> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u128::from_str_radix(ignored.trim(), 16).ok()? & 1 << (Signal::SIGHUP as i32 - 1) != 0)
}

impl Signals {
    pub fn listen() -> Result<Self> {
        let catches_hangup = is_hangup_ignored() == Some(false);
        let hangup = catches_hangup.then_some(Signal::SIGHUP);
        let mut caught = catch([Signal::SIGINT, Signal::SIGTERM].into_iter().chain(hangup))?;
        let (sender, received) = mpsc::channel(1);
        let (session, current) = watch::channel(None::<Client>);
        tokio::spawn(async move {
            while let Some(signal) = caught.next().await {
                let _ = sender.send(signal).await;
                if timeout(UNHANDLED_TIMEOUT, sender.reserve()).await.is_err() {
                    let closing = current.borrow().as_ref().map(Client::close);
                    if let Some(closing) = closing {
                        let _ = timeout(UNHANDLED_TIMEOUT, closing).await;
                    }
                    std::process::exit(Exit::Signal(signal).quietly().status());
                }
            }
        });
        Ok(Self { received: Arc::new(Mutex::new(received)), session, catches_hangup })
    }

    /// Names the session to close if the process has to end without its command.
    pub fn protect(&self, session: Option<Client>) {
        self.session.send_replace(session);
    }

    pub async fn next(&self) -> Signal {
        self.received.lock().await.recv().await.unwrap_or(Signal::SIGTERM)
    }

    /// Cleans up, unless a further signal ends the wait. A hangup does not: a closed terminal sends it unasked.
    pub async fn clean_up(&self, work: impl Future) {
        let another_signal = async { while self.next().await == Signal::SIGHUP {} };
        tokio::select! {
            biased;
            () = another_signal => {}
            _ = work => {}
        }
    }

    /// Drops `work` if a signal comes first.
    pub async fn interrupt<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            signal = self.next() => Err(Exit::Signal(signal).quietly()),
            result = work => result,
        }
    }
}
