//! The search for a writable server while the session is read-only.

use std::{io, sync::Arc, time::Duration};

use actix::Addr;
use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    backoff::Backoff,
    host_provider::{HostProvider, ListHosts, Resolve},
    transports::{Endpoint, Transport},
};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Asks all servers at once, again and again, until one has a quorum.
pub(super) async fn find_writable(
    provider: Addr<HostProvider>,
    transport: Arc<dyn Transport>,
    budget: Duration,
) -> Endpoint {
    let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
    loop {
        let pause = backoff.next_pause();
        tokio::time::sleep(pause).await;
        let hosts = provider.send(ListHosts).await.unwrap_or_default();
        let undivided = pause >= LONGEST_PAUSE / 4;
        let lookups: FuturesUnordered<_> =
            hosts.into_iter().map(|host| provider.send(Resolve { host, budget, undivided })).collect();
        let mut writable = lookups
            .flat_map_unordered(None, |resolved| {
                let (endpoints, share) = resolved.ok().and_then(Result::ok).unwrap_or_default();
                let ask =
                    |endpoint| tokio::time::timeout(share, if_writable(&*transport, endpoint)).boxed_local();
                endpoints.into_iter().map(ask).collect::<FuturesUnordered<_>>()
            })
            .filter_map(|answer| std::future::ready(answer.ok().and_then(Result::ok).flatten()));
        if let Some(endpoint) = writable.next().await {
            tracing::info!(server = %endpoint, "found a writable server");
            return endpoint;
        }
    }
}

async fn if_writable(transport: &dyn Transport, endpoint: Endpoint) -> io::Result<Option<Endpoint>> {
    Ok((&ask(transport, &endpoint, b"isro").await? == b"rw").then_some(endpoint))
}

/// The start of the answer to a four-letter word.
pub(super) async fn ask(
    transport: &dyn Transport,
    endpoint: &Endpoint,
    command: &[u8],
) -> io::Result<[u8; 2]> {
    let mut stream = transport.connect(endpoint).await?;
    stream.write_all(command).await?;
    stream.flush().await?;
    let mut answer = [0; 2];
    stream.read_exact(&mut answer).await?;
    Ok(answer)
}
