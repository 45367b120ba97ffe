//! The blocks of a PEM file.
//!
//! rustls's reader skips a block in silence if it does not know the label, or if the block follows a byte
//! order mark, an indent or another block with no final newline.

use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::zeroize::Zeroizing;

use super::{TlsError, file::Snapshot};

pub(super) const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const DER_SEQUENCE: u8 = 0x30;

/// What a block holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Certificate,
    PrivateKey,
    RevocationList,
    /// Parameters, public keys and signing requests, which tools write beside keys.
    Unused,
}

impl Kind {
    fn of_label(label: &str) -> Option<Self> {
        Some(match label {
            "CERTIFICATE" | "X509 CERTIFICATE" | "X.509 CERTIFICATE" | "TRUSTED CERTIFICATE" => {
                Self::Certificate
            }
            "X509 CRL" => Self::RevocationList,
            _ if label.ends_with("PRIVATE KEY") => Self::PrivateKey,
            _ if ["PARAMETERS", "PUBLIC KEY", "REQUEST"].iter().any(|end| label.ends_with(end)) => {
                Self::Unused
            }
            _ => return None,
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Certificate => "certificate",
            Self::PrivateKey => "private key",
            Self::RevocationList => "revocation list",
            Self::Unused => "other block",
        }
    }
}

/// The DER of every `wanted` block of a PEM file, or the whole of a DER file. There is at least one.
///
/// Blocks of the kinds in `beside` are read through another setting. Any other is logged or refused.
pub(super) fn read(
    file: &Snapshot,
    wanted: Kind,
    beside: &[Kind],
) -> Result<Vec<Zeroizing<Vec<u8>>>, TlsError> {
    if file.is_jks() {
        return Err(file.error("is a JKS store, which belongs in `key_store_file` or `trust_store_file`"));
    }
    // PEM is printable ASCII, so this leaves it the same however an editor has saved it.
    let mut text = Zeroizing::new(String::with_capacity(file.bytes.len()));
    text.extend(file.bytes.iter().filter(|byte| matches!(byte, b' '..=b'~')).map(|&byte| char::from(byte)));
    if file.bytes.starts_with(&[DER_SEQUENCE]) && !text.contains(BEGIN) {
        return Ok(vec![file.bytes.clone()]);
    }
    let damaged = || file.error("has a PEM block that is cut off or damaged");
    if text.matches(BEGIN).count() != text.matches(END).count() {
        return Err(damaged());
    }
    let mut found = Vec::new();
    for block in text.split(BEGIN).skip(1) {
        let (content, _) = block.split_once(END).ok_or_else(damaged)?;
        let (label, body) = content.split_once("-----").ok_or_else(damaged)?;
        match Kind::of_label(label.trim()) {
            Some(kind) if kind == wanted => {
                let body = Zeroizing::new(body.replace(' ', ""));
                found.push(Zeroizing::new(BASE64_STANDARD.decode(&*body).map_err(|_| damaged())?));
            }
            Some(kind) if beside.contains(&kind) => {}
            Some(_) => {
                tracing::warn!("{}", file.error(format!("has a block {label:?} that it does not use")))
            }
            None if label.contains("PKCS") || label == "CMS" => {
                return Err(file.error(format!(
                    "has a PKCS#7 block: convert it with `openssl pkcs7 -print_certs -in {} -out converted.pem`",
                    file.shell_path()
                )));
            }
            None => return Err(file.error(format!("has a PEM block of the unknown kind \"{label:.40}\""))),
        }
    }
    if found.is_empty() {
        return Err(file.error(format!("holds no {} in PEM or DER form", wanted.name())));
    }
    Ok(found)
}
