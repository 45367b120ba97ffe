//! A TLS proxy in front of real servers' plain ports.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use actix_zookeeper::transports::rustls::{
    self, HandshakeKind, NamedGroup, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::Acceptor,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::LazyConfigAcceptor;

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

pub fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::unwrap).collect()
}

pub fn key(pem: &str) -> PrivateKeyDer<'static> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).unwrap()
}

pub struct Route {
    name: Option<&'static str>,
    config: Arc<ServerConfig>,
    backend: SocketAddr,
}

impl Route {
    /// For clients that send `name` as SNI. It offers them session resumption.
    pub fn new(name: Option<&'static str>, cert_pem: &str, key_pem: &str, backend: SocketAddr) -> Self {
        let signer = provider().key_provider.load_private_key(key(key_pem)).unwrap();
        let identity = SingleCertAndKey::from(CertifiedKey::new(certificates(cert_pem), signer));
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(identity));
        Self { name, config: Arc::new(config), backend }
    }
}

pub struct Front {
    pub address: SocketAddr,
    pub handshakes: Arc<Mutex<Vec<(HandshakeKind, NamedGroup)>>>,
}

impl Front {
    pub async fn start(routes: impl Into<Arc<[Route]>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let front = Self { address: listener.local_addr().unwrap(), handshakes: Arc::default() };
        let (routes, handshakes) = (routes.into(), front.handshakes.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serve(client, routes.clone(), handshakes.clone()));
            }
        });
        front
    }
}

async fn serve(
    client: TcpStream,
    routes: Arc<[Route]>,
    log: Arc<Mutex<Vec<(HandshakeKind, NamedGroup)>>>,
) -> io::Result<()> {
    let hello = LazyConfigAcceptor::new(Acceptor::default(), client).await?;
    let route = routes.iter().find(|route| route.name == hello.client_hello().server_name());
    let route = route.ok_or(io::ErrorKind::NotFound)?;
    let mut client = hello.into_stream(route.config.clone()).await?;
    let (_, connection) = client.get_ref();
    let group = connection.negotiated_key_exchange_group().map(|group| group.name());
    log.lock().unwrap().extend(connection.handshake_kind().zip(group));
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(route.backend).await?).await.map(drop)
}
