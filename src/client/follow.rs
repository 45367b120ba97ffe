//! Keeps the server list equal to the ensemble's configuration.

use std::time::Duration;

use actix::WeakAddr;
use futures_util::StreamExt;
use tokio::sync::watch;

use crate::{
    ConnectString, Connection, ErrorKind,
    messages::{GetConfig, SetServers},
    watch::Status,
};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// It holds no strong address while it waits, so it does not keep the client alive.
pub(super) async fn follow_reconfig(
    connection: WeakAddr<Connection>,
    status: watch::Receiver<Status>,
    encrypted: bool,
) {
    let mut applied = None;
    while !status.borrow().is_final {
        let Some(read) = connection.upgrade().map(|addr| addr.send(GetConfig.watch())) else { return };
        match read.await {
            Ok(Ok(((config, _), mut changed))) => {
                let hosts = config.client_hosts(encrypted);
                if applied.replace(config.version) != Some(config.version) {
                    match connection.upgrade() {
                        Some(addr) if !hosts.is_empty() => {
                            addr.do_send(SetServers(ConnectString { hosts, chroot: None }))
                        }
                        _ => tracing::warn!(
                            "the ensemble's configuration names no usable client address; keeping the list"
                        ),
                    }
                }
                changed.next().await;
            }
            Ok(Err(error)) if matches!(error.kind(), ErrorKind::Unsupported { .. }) => {
                return tracing::warn!(%error, "follow_reconfig has no effect");
            }
            Ok(Err(error)) => {
                tracing::debug!(%error, "could not read the ensemble's configuration");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            Err(_) => return,
        }
    }
}
