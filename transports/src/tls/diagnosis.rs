//! Turns what rustls and the socket report into a cause that a person can act on.

use std::{
    io::{self, ErrorKind},
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use rustls::{
    AlertDescription, CertificateError, ClientConfig, Error, InvalidMessage, SignatureScheme,
    client::ResolvesClientCert, pki_types::UnixTime, sign::CertifiedKey,
};
use x509_parser::time::ASN1Time;

use super::TlsError;

/// Sees whether one handshake asked for a client certificate, and which one it got.
///
/// Servers refuse a missing and a bad certificate with the same alerts, or with a bare close.
#[derive(Debug)]
pub(super) struct ClientAuthObserver {
    resolver: Arc<dyn ResolvesClientCert>,
    offered: OnceLock<Option<Arc<CertifiedKey>>>,
}

impl ResolvesClientCert for ClientAuthObserver {
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.offered.get_or_init(|| self.resolver.resolve(issuers, schemes)).clone()
    }

    fn only_raw_public_keys(&self) -> bool {
        self.resolver.only_raw_public_keys()
    }

    fn has_certs(&self) -> bool {
        self.resolver.has_certs()
    }
}

impl ClientAuthObserver {
    pub fn install(config: &mut ClientConfig) -> Arc<Self> {
        let observer =
            Arc::new(Self { resolver: config.client_auth_cert_resolver.clone(), offered: OnceLock::new() });
        config.client_auth_cert_resolver = observer.clone();
        observer
    }

    pub fn explain_handshake(&self, error: io::Error, roots: String) -> io::Error {
        use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
        let Some(cause) = rustls_error(&error) else {
            return if is_hangup(&error) { self.refusal().unwrap_or(TlsError::NotTls).into() } else { error };
        };
        let explained = self.refusal_by_alert(&error).unwrap_or_else(|| match cause {
            Error::InvalidCertificate(cause) => explain_certificate(cause, roots),
            Error::InvalidMessage(
                InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion,
            ) => TlsError::NotTls,
            Error::PeerIncompatible(_)
            | Error::AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion) => {
                TlsError::NothingInCommon { cause: cause.clone() }
            }
            _ => TlsError::Protocol(cause.clone()),
        });
        explained.into()
    }

    /// The refusal that `error` stands for, if it is an alert from a server that asked for a certificate.
    pub fn refusal_by_alert(&self, error: &io::Error) -> Option<TlsError> {
        matches!(rustls_error(error)?, Error::AlertReceived(_)).then(|| self.refusal())?
    }

    fn refusal(&self) -> Option<TlsError> {
        Some(match self.offered.get()? {
            None => TlsError::ClientCertificateWanted,
            Some(offered) => TlsError::ClientCertificateRefused { problem: describe_refused(offered) },
        })
    }
}

pub(super) fn rustls_error(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref()
}

fn is_hangup(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
}

fn describe_refused(offered: &CertifiedKey) -> String {
    let Some((_, leaf)) = offered.cert.first().and_then(|der| x509_parser::parse_x509_certificate(der).ok())
    else {
        return "that it was sent: use one that it trusts".to_owned();
    };
    let (subject, issuer, validity) =
        (leaf.subject().to_string(), leaf.issuer().to_string(), leaf.validity());
    if validity.not_after < ASN1Time::now() {
        format!("{subject:?}, which expired at {}: renew it", validity.not_after)
    } else if validity.not_before > ASN1Time::now() {
        format!("{subject:?}, which is not valid before {}: check the clocks", validity.not_before)
    } else {
        format!(
            "{subject:?}: check that the server trusts its issuer {issuer:?}, that `cert_file` or `key_store_file` \
             holds the intermediates, and that it allows client authentication and is not revoked"
        )
    }
}

fn explain_certificate(cause: &CertificateError, roots: String) -> TlsError {
    let time = |unix: &UnixTime| SystemTime::UNIX_EPOCH + Duration::from_secs(unix.as_secs());
    let bad = |problem: &str| TlsError::BadCertificate { problem: problem.to_owned() };
    let detail = match cause {
        CertificateError::Other(other) => other.0.downcast_ref::<webpki::Error>(),
        _ => None,
    };
    match (cause, detail) {
        (CertificateError::UnknownIssuer, _) => TlsError::UnknownIssuer { roots },
        (CertificateError::ExpiredContext { not_after, .. }, _) => TlsError::Expired { at: time(not_after) },
        (CertificateError::NotValidYetContext { not_before, .. }, _) => {
            TlsError::NotYetValid { until: time(not_before) }
        }
        (CertificateError::NotValidForNameContext { expected, presented }, _) => TlsError::WrongName {
            name: expected.to_str().into_owned(),
            presented: presented.iter().map(|name| bare_name(name).to_owned()).collect(),
        },
        (CertificateError::Revoked, _) => TlsError::Revoked,
        (CertificateError::UnknownRevocationStatus, _) => TlsError::RevocationUnknown,
        (CertificateError::ExpiredRevocationListContext { next_update, .. }, _) => {
            TlsError::RevocationListExpired { at: time(next_update) }
        }
        (CertificateError::BadSignature, _) => bad(&format!(
            "has a signature that does not verify: check whether its issuer was created again, under the same \
             name as one in {roots}"
        )),
        (_, Some(webpki::Error::CaUsedAsEndEntity)) => {
            bad("is marked as an authority: issue it again with `basicConstraints=CA:FALSE`")
        }
        (_, Some(webpki::Error::UnsupportedCertVersion)) => bad(
            "is X.509 version 1: issue it again with a subjectAltName, or have a trusted authority sign it \
             directly with SHA-2, set `hostname_verification` to \"common-name\" and give no `crl_files`",
        ),
        _ => bad(&format!("is not acceptable: {cause}")),
    }
}

/// `DnsName("a")` and `IpAddress(::1)`, as they would be written in `server_name`.
fn bare_name(presented: &str) -> &str {
    let inner = ["DnsName(", "IpAddress("].iter().find_map(|kind| presented.strip_prefix(kind));
    inner.map_or(presented, |name| name.trim_matches(['"', ')']))
}
