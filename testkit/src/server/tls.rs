use std::net::SocketAddr;

use crate::sandbox::Sandbox;
use crate::{Authority, Identity, Result};

/// The settings of a server's TLS port.
#[derive(Clone, Debug)]
pub struct Tls {
    identity: Identity,
    trusted_pem: String,
    client_auth: ClientAuth,
    protocol: Option<TlsProtocol>,
}

/// Whether a server asks clients for a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    /// A client without one is refused. This is ZooKeeper's default.
    Need,
    /// It asks, and also accepts a client without one.
    Want,
    /// It does not ask.
    None,
}

/// A version of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsProtocol {
    /// TLS 1.2.
    V1_2,
    /// TLS 1.3.
    V1_3,
}

impl Tls {
    /// Mutual TLS under one authority, with a server certificate for `localhost` and `127.0.0.1`.
    pub fn new(authority: &Authority) -> Result<Self> {
        Ok(Self {
            identity: authority.server()?,
            trusted_pem: authority.ca_pem().to_owned(),
            client_auth: ClientAuth::Need,
            protocol: None,
        })
    }

    /// Presents this certificate instead: an expired one, say, or one for another name.
    pub fn identity(self, identity: &Identity) -> Self {
        Self { identity: identity.clone(), ..self }
    }

    /// Sets whether clients need a certificate.
    pub fn client_auth(self, client_auth: ClientAuth) -> Self {
        Self { client_auth, ..self }
    }

    /// Speaks only this version. Left alone, ZooKeeper 3.8.0 speaks 1.2 and 3.9.3 prefers 1.3.
    pub fn protocol(self, protocol: TlsProtocol) -> Self {
        Self { protocol: Some(protocol), ..self }
    }

    /// Writes the stores, and returns the lines for `zoo.cfg`.
    pub(super) fn install(&self, sandbox: &Sandbox, address: SocketAddr) -> Result<Vec<String>> {
        let keys =
            sandbox.write("server.pem", [self.identity.key_pem(), self.identity.cert_pem()].concat())?;
        let trusted = sandbox.write("ca.pem", &self.trusted_pem)?;
        let client_auth = match self.client_auth {
            ClientAuth::Need => "need",
            ClientAuth::Want => "want",
            ClientAuth::None => "none",
        };
        let mut lines = vec![
            format!("secureClientPort={}", address.port()),
            format!("secureClientPortAddress={}", address.ip()),
            "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory".to_owned(),
            format!("ssl.keyStore.location={}", keys.display()),
            format!("ssl.trustStore.location={}", trusted.display()),
            format!("ssl.clientAuth={client_auth}"),
        ];
        if let Some(protocol) = self.protocol {
            let (name, cipher_suite) = match protocol {
                TlsProtocol::V1_2 => ("TLSv1.2", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"),
                TlsProtocol::V1_3 => ("TLSv1.3", "TLS_AES_128_GCM_SHA256"),
            };
            lines.push(format!("ssl.protocol={name}"));
            lines.push(format!("ssl.enabledProtocols={name}"));
            lines.push(format!("ssl.ciphersuites={cipher_suite}"));
        }
        Ok(lines)
    }
}
