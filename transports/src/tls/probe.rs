//! Finds out whether a port speaks TLS.

use std::sync::Arc;

use rustls::{ClientConfig, ClientConnection, RootCertStore};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{is_valid_sni, parse_server_name, provider};
use crate::{Endpoint, plaintext::open_tcp};

const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const MAJOR_VERSION: u8 = 3;

/// Whether `endpoint` answers a ClientHello with a TLS record. Nothing else is sent.
pub(crate) async fn answers_hello(endpoint: &Endpoint) -> bool {
    matches!(first_bytes(endpoint).await, Some([ALERT | HANDSHAKE, MAJOR_VERSION]))
}

async fn first_bytes(endpoint: &Endpoint) -> Option<[u8; 2]> {
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .ok()?
        .with_root_certificates(RootCertStore::empty())
        .with_no_client_auth();
    let name = parse_server_name(&endpoint.host).ok().filter(is_valid_sni);
    let name = name.unwrap_or_else(|| endpoint.address.ip().into());
    let mut hello = Vec::new();
    ClientConnection::new(Arc::new(config), name).ok()?.write_tls(&mut hello).ok()?;

    let mut tcp = open_tcp(endpoint).await.ok()?;
    tcp.write_all(&hello).await.ok()?;
    let mut answer = [0; 2];
    tcp.read_exact(&mut answer).await.ok()?;
    Some(answer)
}
