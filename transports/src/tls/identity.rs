//! The client's key and certificate chain.

use std::sync::Arc;

use pkcs8::{EncryptedPrivateKeyInfoRef, der::Decode};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer},
    sign::CertifiedKey,
};
use secrecy::zeroize::Zeroizing;

use super::{
    TlsError,
    file::Snapshot,
    pem::{self, Kind},
    provider, trust,
};

pub(super) fn from_files(cert_file: &Snapshot, key_file: &Snapshot) -> Result<Arc<CertifiedKey>, TlsError> {
    let certificates = trust::certificates(cert_file, &[Kind::PrivateKey, Kind::Unused])?;
    let chain = certificates.into_iter().map(|(certificate, _)| certificate).collect();
    pair(chain, &private_key(key_file)?, cert_file, key_file)
}

/// The DER of the file's key, decrypted.
fn private_key(file: &Snapshot) -> Result<Zeroizing<Vec<u8>>, TlsError> {
    let unsupported = || {
        file.error(format!(
            "holds a key encrypted in an old way: convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc -in \
             {} -out converted.key`",
            file.shell_path()
        ))
    };
    if file.contains("Proc-Type: 4,ENCRYPTED") {
        return Err(unsupported());
    }
    let mut keys = pem::read(file, Kind::PrivateKey, &[Kind::Certificate, Kind::Unused])?;
    if keys.len() > 1 {
        tracing::warn!("{}", file.error("holds several private keys, and only the first is used"));
    }
    let key = keys.swap_remove(0);
    let Ok(encrypted) = EncryptedPrivateKeyInfoRef::from_der(&key) else {
        let is_unreadable =
            PrivateKeyDer::try_from(&key[..]).is_err() && file.contains("ENCRYPTED PRIVATE KEY");
        return if is_unreadable { Err(unsupported()) } else { Ok(key) };
    };
    if encrypted.encryption_algorithm.pbes2().is_none() {
        return Err(unsupported());
    }
    let password = (file.password())
        .ok_or_else(|| file.error("holds an encrypted key: set `key_password` or `key_password_file`"))?;
    let plain = (encrypted.decrypt(password))
        .map_err(|_| file.error("does not open with the password given: correct `key_password`"))?;
    Ok(Zeroizing::new(plain.as_bytes().to_vec()))
}

/// Finds the certificate that belongs to `key` and puts it first.
///
/// rustls can compare the two as well, but refuses the version 1 certificates of `openssl x509 -req`.
pub(super) fn pair(
    mut chain: Vec<CertificateDer<'static>>,
    key: &[u8],
    cert_file: &Snapshot,
    key_file: &Snapshot,
) -> Result<Arc<CertifiedKey>, TlsError> {
    let load = |key: PrivateKeyDer<'_>| provider().key_provider.load_private_key(key.clone_key()).ok();
    let signer = PrivateKeyDer::try_from(key).ok().and_then(load).ok_or_else(|| {
        key_file.error(
            "holds a damaged or unsupported key: use RSA of 2048 to 8192 bits, ECDSA with P-256, P-384 or \
             P-521, or Ed25519",
        )
    })?;
    let public_key = signer.public_key();
    let is_leaf = |der: &CertificateDer<'_>| {
        x509_parser::parse_x509_certificate(der)
            .is_ok_and(|(_, certificate)| Some(certificate.public_key().raw) == public_key.as_deref())
    };
    let leaf = chain.iter().position(is_leaf).ok_or_else(|| TlsError::KeyMismatch {
        key_file: key_file.path.clone(),
        cert_file: cert_file.path.clone(),
    })?;
    chain[..=leaf].rotate_right(1);
    Ok(Arc::new(CertifiedKey::new(chain, signer)))
}
