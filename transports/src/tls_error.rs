//! The ways in which TLS can fail. Each message says what to change.

use std::{io, path::PathBuf, time::SystemTime};

use humantime::format_rfc3339_seconds as date;

/// Why TLS could not be set up. The transport returns it inside an [`io::Error`]; see [`TlsError::find`].
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TlsError {
    /// A file cannot be read, or does not hold what it should.
    #[error("`{setting}` {path:?} {problem}")]
    File {
        /// The setting that names the file.
        setting: &'static str,
        /// The file.
        path: PathBuf,
        /// What is wrong with it, and what to do.
        problem: String,
    },
    /// The client's key does not belong to its certificate.
    #[error(
        "the private key in {key_file:?} does not match the certificate in {cert_file:?}: \
         use the key that the certificate was issued for"
    )]
    KeyMismatch {
        /// Where the key is.
        key_file: PathBuf,
        /// Where the certificate is.
        cert_file: PathBuf,
    },
    /// The system has no root certificates.
    #[error("no root certificates were found on this system ({cause}): install some, or set `ca_file`")]
    NoSystemRoots {
        /// What the search ran into.
        cause: String,
    },
    /// None of the cipher suites that are allowed can be used.
    #[error("none of these cipher suites is supported: allow one of {}", .supported.join(", "))]
    NoCipherSuite {
        /// The suites of the TLS versions that are allowed.
        supported: Vec<String>,
    },
    /// A name that no certificate can hold.
    #[error(
        "{name:?} is not a host name or IP address: set `server_name` to a name in the server's certificate"
    )]
    InvalidServerName {
        /// The name as given.
        name: String,
    },
    /// The server's certificate does not lead to a trusted authority.
    #[error(
        "the server's certificate has an unknown issuer, which is not in {roots}: set `ca_file` or \
         `trust_store_file` to the authority that issued it, and have the server send its intermediates"
    )]
    UnknownIssuer {
        /// What was trusted.
        roots: String,
    },
    /// A certificate in the server's chain has expired.
    #[error("the server's certificate expired at {}: renew it, or correct this machine's clock", date(*.at))]
    Expired {
        /// The end of its validity.
        at: SystemTime,
    },
    /// A certificate in the server's chain is not valid yet.
    #[error("the server's certificate is not valid before {}: check this machine's clock", date(*.until))]
    NotYetValid {
        /// The start of its validity.
        until: SystemTime,
    },
    /// The server's certificate is for another name.
    #[error("the server's certificate is not for the name {name:?}{}", name_advice(.presented))]
    WrongName {
        /// The name that was checked.
        name: String,
        /// The certificate's subject alternative names.
        presented: Vec<String>,
    },
    /// A certificate in the server's chain is on a revocation list.
    #[error("the server's certificate has been revoked: the server needs a new one")]
    Revoked,
    /// No revocation list covers a certificate in the server's chain.
    #[error(
        "no revocation list covers the server's certificate: add the list of each authority in its chain \
         to `crl_files`"
    )]
    RevocationUnknown,
    /// A revocation list is past its next update.
    #[error("a revocation list went out of date at {}: put a current one in `crl_files`", date(*.at))]
    RevocationListExpired {
        /// When the next list was due.
        at: SystemTime,
    },
    /// The server's certificate is unacceptable for another reason.
    #[error("the server's certificate {problem}")]
    BadCertificate {
        /// What is wrong with it, and what to do.
        problem: String,
    },
    /// The server demands a client certificate, and there is none.
    #[error("the server wants a client certificate: set `cert_file` and `key_file`, or `key_store_file`")]
    ClientCertificateWanted,
    /// The server did not accept the client's certificate.
    #[error("the server refused the client certificate {problem}")]
    ClientCertificateRefused {
        /// Which certificate, and what to do.
        problem: String,
    },
    /// The other side does not speak TLS.
    #[error(
        "the server did not answer in TLS, so this is probably a plain port: use its TLS port, or turn TLS \
         off (a server at its connection limit also hangs up like this)"
    )]
    NotTls,
    /// The two sides have no protocol version or cipher suite in common.
    #[error(
        "the server has no TLS version or cipher suite in common with the client ({cause}): check \
         `min_version` and `cipher_suites`, and that the server offers TLS 1.3, or 1.2 with ECDHE and AES-GCM or ChaCha20 \
         and a key that is not P-521"
    )]
    #[cfg(feature = "tls")]
    NothingInCommon {
        /// What rustls reported.
        #[source]
        cause: rustls::Error,
    },
    /// Any other failure of the protocol.
    #[error("TLS failed: {0}")]
    #[cfg(feature = "tls")]
    Protocol(#[source] rustls::Error),
}

impl TlsError {
    /// The `TlsError` inside an error of the [`Tls`](crate::Tls) transport or of its stream.
    pub fn find(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }

    /// Whether this server will fail the same way until someone changes a certificate or a setting.
    ///
    /// [`NotTls`](Self::NotTls) is not: a busy server, or a proxy whose server is starting, looks the same.
    pub fn is_permanent(&self) -> bool {
        match self {
            Self::File { .. }
            | Self::KeyMismatch { .. }
            | Self::NoSystemRoots { .. }
            | Self::NotYetValid { .. }
            | Self::NotTls => false,
            #[cfg(feature = "tls")]
            Self::Protocol(_) => false,
            _ => true,
        }
    }
}

impl From<TlsError> for io::Error {
    fn from(error: TlsError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

fn name_advice(presented: &[String]) -> String {
    if presented.is_empty() {
        return ": it has no subjectAltName; issue it again with one, or set `hostname_verification` to \
                \"common-name\", which counts unless an authority has name constraints"
            .into();
    }
    format!(" but for {presented:?}: connect by such a name, or set `server_name` to it")
}
