//! SIGINT and SIGTERM, which end a command in good order.

use std::{sync::Arc, time::Duration};

use actix_zookeeper::Client;
use nix::sys::signal::Signal;
use tokio::{
    signal::unix,
    sync::{Mutex, mpsc, watch},
    time::timeout,
};

use crate::failure::{Doing, Exit, Result};

/// How long a signal may lie unseen, as it does while a full pipe blocks the output.
const UNSEEN: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Signals {
    received: Arc<Mutex<mpsc::Receiver<Signal>>>,
    session: watch::Sender<Option<Client>>,
}

pub fn catch(signal: Signal) -> Result<unix::Signal> {
    unix::signal(unix::SignalKind::from_raw(signal as i32)).doing("cannot catch signals")
}

impl Signals {
    pub fn listen() -> Result<Self> {
        let (mut interrupt, mut terminate) = (catch(Signal::SIGINT)?, catch(Signal::SIGTERM)?);
        let (sender, received) = mpsc::channel(1);
        let (session, current) = watch::channel(None::<Client>);
        tokio::spawn(async move {
            loop {
                let signal = tokio::select! {
                    _ = interrupt.recv() => Signal::SIGINT,
                    _ = terminate.recv() => Signal::SIGTERM,
                };
                let _ = sender.send(signal).await;
                if timeout(UNSEEN, sender.reserve()).await.is_err() {
                    let closing = current.borrow().as_ref().map(Client::close);
                    if let Some(closing) = closing {
                        let _ = timeout(UNSEEN, closing).await;
                    }
                    std::process::exit(Exit::Signal(signal).quietly().status());
                }
            }
        });
        Ok(Self { received: Arc::new(Mutex::new(received)), session })
    }

    /// Names the session to close if the process has to end without its command.
    pub fn protect(&self, session: Option<Client>) {
        self.session.send_replace(session);
    }

    pub async fn next(&self) -> Signal {
        self.received.lock().await.recv().await.unwrap_or(Signal::SIGTERM)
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
