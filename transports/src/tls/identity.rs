//! The client's key and certificate chain.

use std::sync::Arc;

use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12ImportPolicy};
use pkcs8::{
    EncryptedPrivateKeyInfoRef, PrivateKeyInfoRef,
    der::{Decode, Encode},
};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer},
    sign::{CertifiedKey, SigningKey},
};
use sec1::EcPrivateKey;
use x509_parser::x509::SubjectPublicKeyInfo;

use super::{TlsError, file::Snapshot, provider};

pub(super) fn from_files(cert_file: &Snapshot, key_file: &Snapshot) -> Result<Arc<CertifiedKey>, TlsError> {
    pair(cert_file.certificates()?, &private_key(key_file)?, cert_file, key_file)
}

pub(super) fn from_key_store(file: &Snapshot, alias: Option<&str>) -> Result<Arc<CertifiedKey>, TlsError> {
    let store =
        file.store(|der, password| KeyStore::from_pkcs12(der, password, Pkcs12ImportPolicy::Strict))?;
    let keys = store.entries().filter_map(|(name, entry)| match entry {
        KeyStoreEntry::PrivateKeyChain(chain) => Some((name, chain)),
        _ => None,
    });
    let (names, chains): (Vec<_>, Vec<_>) = keys.unzip();
    let chosen = match (alias, names.len()) {
        (_, 0) => Err("holds no private key with a certificate: is it the trust store?".to_owned()),
        (None, 1) => Ok(0),
        (None, _) => Err(format!("holds several keys: set `key_alias` to one of {names:?}")),
        // keytool writes aliases in lower case, however they were typed.
        (Some(alias), _) => (names.iter().position(|name| name.to_lowercase() == alias.to_lowercase()))
            .ok_or_else(|| format!("holds no key named {alias:?}: set `key_alias` to one of {names:?}")),
    };
    let chain = chains[chosen.map_err(|problem| file.error(problem))?];
    let certificates = chain.certs().iter().map(|cert| cert.as_der().to_vec().into()).collect();
    pair(certificates, &PrivateKeyDer::Pkcs8(chain.key().as_der().into()), file, file)
}

fn private_key(file: &Snapshot) -> Result<PrivateKeyDer<'static>, TlsError> {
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
    let key = match EncryptedPrivateKeyInfoRef::from_der(&file.bytes) {
        Ok(_) => PrivateKeyDer::Pkcs8(file.bytes.to_vec().into()),
        Err(_) => file.items("private key")?.swap_remove(0),
    };
    let Ok(encrypted) = EncryptedPrivateKeyInfoRef::from_der(key.secret_der()) else {
        let undecodable = PrivateKeyDer::try_from(key.secret_der()).is_err();
        return if undecodable && file.contains("ENCRYPTED PRIVATE KEY") {
            Err(unsupported())
        } else {
            Ok(key)
        };
    };
    if encrypted.encryption_algorithm.pbes2().is_none() {
        return Err(unsupported());
    }
    let password = (file.password())
        .ok_or_else(|| file.error("holds an encrypted key: set `key_password` or `key_password_file`"))?;
    let plain = (encrypted.decrypt(password))
        .map_err(|_| file.error("does not open with the password given: correct `key_password`"))?;
    Ok(PrivatePkcs8KeyDer::from(plain.as_bytes().to_vec()).into())
}

/// Finds the certificate that belongs to `key` and puts it first.
///
/// rustls can compare the two as well, but refuses the version 1 certificates of `openssl x509 -req`.
fn pair(
    mut chain: Vec<CertificateDer<'static>>,
    key: &PrivateKeyDer<'_>,
    cert_file: &Snapshot,
    key_file: &Snapshot,
) -> Result<Arc<CertifiedKey>, TlsError> {
    let whole = load(key.clone_key());
    let leaf = chain.iter().enumerate().find_map(|(index, der)| {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let public = certificate.public_key();
        let signer = whole.clone().or_else(|| load(with_public_half(key, public)?))?;
        let matches = signer.public_key()?.as_ref() == public.raw;
        matches.then_some((index, signer))
    });
    match leaf {
        Some((index, signer)) => {
            chain[..=index].rotate_right(1);
            Ok(Arc::new(CertifiedKey::new(chain, signer)))
        }
        None if whole.is_some() || lacks_only_public_half(key) => {
            Err(TlsError::KeyMismatch { key_file: key_file.path.clone(), cert_file: cert_file.path.clone() })
        }
        None => Err(key_file.error(
            "holds a damaged or unsupported key: use RSA of 2048 to 4096 bits, ECDSA with P-256 or P-384, or \
             Ed25519",
        )),
    }
}

fn load(key: PrivateKeyDer<'static>) -> Option<Arc<dyn SigningKey>> {
    provider().key_provider.load_private_key(key).ok()
}

fn elliptic<'a>(key: &'a PrivateKeyDer<'_>) -> Option<EcPrivateKey<'a>> {
    let der = key.secret_der();
    EcPrivateKey::from_der(PrivateKeyInfoRef::from_der(der).map_or(der, |info| info.private_key.as_bytes()))
        .ok()
}

fn lacks_only_public_half(key: &PrivateKeyDer<'_>) -> bool {
    const P256_AND_P384_BYTES: [usize; 2] = [32, 48];
    elliptic(key)
        .is_some_and(|key| key.public_key.is_none() && P256_AND_P384_BYTES.contains(&key.private_key.len()))
}

/// Java writes elliptic keys without their public half, which ring demands, and checks.
fn with_public_half(
    key: &PrivateKeyDer<'_>,
    public: &SubjectPublicKeyInfo<'_>,
) -> Option<PrivateKeyDer<'static>> {
    let whole = EcPrivateKey { public_key: Some(&public.subject_public_key.data), ..elliptic(key)? };
    Some(PrivateKeyDer::Sec1(whole.to_der().ok()?.into()))
}
