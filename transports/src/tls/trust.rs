//! What a server's certificate is checked against: roots and revocation lists.

use std::sync::{Arc, OnceLock};

use p12_keystore::Pkcs12Archive;
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, CertificateRevocationListDer},
};

use super::{TlsError, file::Snapshot};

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
    Ok(ROOTS.get_or_init(|| Arc::new(roots)).clone())
}

pub(super) fn from_ca_file(file: &Snapshot) -> Result<Arc<RootCertStore>, TlsError> {
    roots(file, file.certificates()?)
}

pub(super) fn from_trust_store(file: &Snapshot) -> Result<Arc<RootCertStore>, TlsError> {
    let bags = file.store(Pkcs12Archive::from_pkcs12)?.certs;
    // keytool marks what is trusted, and the rest is the chain of a key. openssl marks nothing.
    let marked = bags.iter().any(|bag| bag.trusted);
    let trusted = bags.iter().filter(|bag| if marked { bag.trusted } else { bag.local_key_id.is_none() });
    roots(file, trusted.map(|bag| CertificateDer::from(bag.cert.as_der())))
}

fn roots<'a>(
    file: &Snapshot,
    certificates: impl IntoIterator<Item = CertificateDer<'a>>,
) -> Result<Arc<RootCertStore>, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates {
        roots
            .add(certificate)
            .map_err(|cause| file.error(format!("holds an unusable certificate ({cause})")))?;
    }
    if roots.is_empty() {
        return Err(file.error("holds no trusted certificate: add the authority with `keytool -importcert`"));
    }
    Ok(Arc::new(roots))
}

pub(super) fn revocation_lists(
    file: &Snapshot,
) -> Result<Vec<CertificateRevocationListDer<'static>>, TlsError> {
    let lists: Vec<CertificateRevocationListDer> = file.items("revocation list")?;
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
