//! What a key store and a trust store give to TLS.

use std::sync::Arc;

use rustls::{RootCertStore, sign::CertifiedKey};
use x509_parser::certificate::X509Certificate;

use super::{
    TlsError,
    file::Snapshot,
    identity, jks, pem,
    pkcs12::{Entry, OpenError, Store},
    trust,
};

fn open(file: &Snapshot) -> Result<Store, TlsError> {
    let setting = file.setting.trim_end_matches("_file");
    let open = if file.is_jks() { jks::open } else { Store::open };
    open(&file.bytes, file.password().unwrap_or_default()).map_err(|cause| match cause {
        OpenError::Password if file.password().is_none() => {
            file.error(format!("needs a password: set `{setting}_password` or `{setting}_password_file`"))
        }
        OpenError::Password => {
            file.error(format!("does not open with the password given: correct `{setting}_password`"))
        }
        _ if file.contains(pem::BEGIN) => {
            file.error("is PEM, not JKS or PKCS#12: give it as `ca_file`, or as `cert_file` and `key_file`")
        }
        cause => file.error(format!("is cut off, damaged or not a supported JKS or PKCS#12 store ({cause})")),
    })
}

pub(super) fn roots(file: &Snapshot) -> Result<Arc<RootCertStore>, TlsError> {
    let mut certificates = open(file)?.certificates;
    // keytool marks what is trusted, and the rest is the chain of a key. openssl marks nothing.
    let has_marks = certificates.iter().any(|entry| entry.is_trusted);
    certificates.retain(|entry| if has_marks { entry.is_trusted } else { entry.key_id.is_none() });
    if certificates.is_empty() {
        return Err(file.error("holds no trusted certificate: add the authority with `keytool -importcert`"));
    }
    trust::roots(file, certificates.iter().map(|entry| entry.der[..].into()))
}

pub(super) fn identity(file: &Snapshot, alias: Option<&str>) -> Result<Arc<CertifiedKey>, TlsError> {
    let store = open(file)?;
    let certificates: Vec<_> = (store.certificates.iter())
        .filter_map(|entry| Some((entry, x509_parser::parse_x509_certificate(&entry.der).ok()?.1)))
        .collect();
    let with_certificate = store.keys.iter().filter_map(|key| {
        let leaf =
            certificates.iter().find(|(entry, _)| key.key_id.is_some() && entry.key_id == key.key_id)?;
        Some((key.alias.clone().unwrap_or_else(|| leaf.1.subject().to_string()), (key, leaf)))
    });
    let mut named: Vec<_> = with_certificate.collect();
    named.sort_by(|(left, _), (right, _)| left.cmp(right));
    let (names, keys): (Vec<_>, Vec<_>) = named.into_iter().unzip();
    let chosen = match (alias, names.len()) {
        (_, 0) if store.has_locked_keys => {
            Err("holds a key whose password is not the store's: change it with `keytool -keypasswd`"
                .to_owned())
        }
        (_, 0) => Err("holds no private key with a certificate: is it the trust store?".to_owned()),
        (None, 1) => Ok(0),
        (None, _) => Err(format!("holds several keys: set `key_alias` to one of {names:?}")),
        // keytool writes aliases in lower case, however they were typed.
        (Some(alias), _) => (names.iter().position(|name| name.to_lowercase() == alias.to_lowercase()))
            .ok_or_else(|| format!("holds no key named {alias:?}: set `key_alias` to one of {names:?}")),
    };
    let (key, leaf) = keys[chosen.map_err(|problem| file.error(problem))?];
    let chain = chain_of(leaf, &certificates).into_iter().map(|(entry, _)| entry.der.to_vec().into());
    identity::pair(chain.collect(), &key.der, file, file)
}

type Parsed<'a> = (&'a Entry, X509Certificate<'a>);

/// `leaf`, and then its issuers as far as the store holds them.
fn chain_of<'a, 'b>(leaf: &'b Parsed<'a>, certificates: &'b [Parsed<'a>]) -> Vec<&'b Parsed<'a>> {
    let (mut chain, mut issuer) = (vec![leaf], leaf.1.issuer());
    while chain.iter().all(|(_, certificate)| certificate.subject() != issuer)
        && let Some(next) =
            certificates.iter().find(|(entry, next)| !entry.is_trusted && next.subject() == issuer)
    {
        chain.push(next);
        issuer = next.1.issuer();
    }
    chain
}
