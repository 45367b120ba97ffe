//! What a server's certificate is checked against: roots and revocation lists.

use std::sync::{Arc, OnceLock};

use pkcs8::der::{
    self, Decode, Reader, SliceReader, Tag, TagNumber, Tagged,
    asn1::{AnyRef, ObjectIdentifier},
};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, CertificateRevocationListDer},
};

use super::{
    TlsError,
    file::Snapshot,
    pem::{self, Kind},
};

/// The purposes that cover a TLS server: `serverAuth` and `anyExtendedKeyUsage`.
const SERVER_PURPOSES: [ObjectIdentifier; 2] =
    [ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.1"), ObjectIdentifier::new_unwrap("2.5.29.37.0")];

pub(super) fn system_roots() -> Result<Arc<RootCertStore>, TlsError> {
    static ROOTS: OnceLock<Arc<RootCertStore>> = OnceLock::new();
    if let Some(roots) = ROOTS.get() {
        return Ok(roots.clone());
    }
    let found = rustls_native_certs::load_native_certs();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        let cause = found.errors.first().map_or_else(|| "its store is empty".to_owned(), ToString::to_string);
        return Err(TlsError::NoSystemRoots { cause });
    }
    found
        .errors
        .iter()
        .for_each(|error| tracing::warn!("some of the system's roots cannot be read: {error}"));
    Ok(ROOTS.get_or_init(|| Arc::new(roots)).clone())
}

pub(super) fn from_ca_file(file: &Snapshot) -> Result<Arc<RootCertStore>, TlsError> {
    let mut trusted = Vec::new();
    for (index, (certificate, is_trusted)) in certificates(file, &[])?.into_iter().enumerate() {
        if is_trusted {
            trusted.push(certificate);
        } else {
            let problem = format!("marks its certificate number {} as not trusted for servers", index + 1);
            tracing::warn!("{}", file.error(problem));
        }
    }
    if trusted.is_empty() {
        return Err(file.error("marks every certificate in it as not trusted for servers"));
    }
    roots(file, trusted)
}

/// Each certificate of a PEM or DER file, and whether its trust settings let it vouch for a server.
pub(super) fn certificates(
    file: &Snapshot,
    beside: &[Kind],
) -> Result<Vec<(CertificateDer<'static>, bool)>, TlsError> {
    let parse = |block: &[u8]| {
        // OpenSSL's `TRUSTED CERTIFICATE` has trust settings after the certificate.
        let (settings, _) = x509_parser::parse_x509_certificate(block).ok()?;
        let is_trusted = settings.is_empty() || allows_servers(settings).ok()?;
        Some((block[..block.len() - settings.len()].to_vec().into(), is_trusted))
    };
    let blocks = pem::read(file, Kind::Certificate, beside)?;
    blocks.iter().map(|block| parse(block)).collect::<Option<_>>().ok_or_else(|| {
        file.error(
            "holds a damaged certificate, or something else: a PKCS#12 store belongs in `key_store_file` or \
             `trust_store_file`",
        )
    })
}

/// Reads OpenSSL's `X509_CERT_AUX`, which may list the purposes that are trusted and those that are rejected.
fn allows_servers(settings: &[u8]) -> der::Result<bool> {
    let mut allowed = true;
    for field in Vec::<AnyRef>::from_der(settings)? {
        let is_trust_list = match field.tag() {
            Tag::Sequence => true,
            Tag::ContextSpecific { number: TagNumber(0), .. } => false,
            _ => continue,
        };
        let (mut purposes, mut lists_servers) = (SliceReader::new(field.value())?, false);
        while !purposes.is_finished() {
            lists_servers |= SERVER_PURPOSES.contains(&purposes.decode()?);
        }
        allowed &= lists_servers == is_trust_list;
    }
    Ok(allowed)
}

pub(super) fn roots<'a>(
    file: &Snapshot,
    certificates: impl IntoIterator<Item = CertificateDer<'a>>,
) -> Result<Arc<RootCertStore>, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates {
        roots
            .add(certificate)
            .map_err(|cause| file.error(format!("holds an unusable certificate ({cause})")))?;
    }
    Ok(Arc::new(roots))
}

pub(super) fn revocation_lists(
    file: &Snapshot,
) -> Result<Vec<CertificateRevocationListDer<'static>>, TlsError> {
    let blocks = pem::read(file, Kind::RevocationList, &[])?;
    let lists: Vec<CertificateRevocationListDer> = blocks.iter().map(|der| der.to_vec().into()).collect();
    for list in &lists {
        webpki::OwnedCertRevocationList::from_der(list).map_err(|cause| {
            file.error(format!(
                "holds a revocation list that is damaged or not supported ({cause}): it must be a complete \
                 version 2 list, which `openssl ca` writes once `crlnumber` is set"
            ))
        })?;
    }
    Ok(lists)
}

/// Puts the newest lists first, because the verifier consults only the first one that covers a certificate.
pub(super) fn newest_first(lists: &mut [CertificateRevocationListDer<'static>]) {
    lists.sort_by_cached_key(|der| {
        let list = x509_parser::parse_x509_crl(der).ok();
        std::cmp::Reverse(list.map(|(_, list)| (list.last_update(), list.crl_number().cloned())))
    });
}
