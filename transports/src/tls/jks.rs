//! Reads the keys and certificates of a store in Java's own format, JKS.
//!
//! The crate that does this panics on a damaged store, and allocates whatever its length fields say.

use der::{Decode, Tag, asn1::Any};
use pkcs8::ObjectIdentifier as Oid;
use secrecy::zeroize::Zeroizing;
use sha1::{Digest, Sha1};

use super::pkcs12::{AlgorithmAndData, Entry, OpenError, Store};

const KEY_ENTRY: u32 = 1;
const TRUSTED_ENTRY: u32 = 2;
const KEY_PROTECTOR: Oid = Oid::new_unwrap("1.3.6.1.4.1.42.2.17.1.1");
/// The format puts these words between the password and the content that it hashes.
const CHECKSUM_WORDS: &[u8] = b"Mighty Aphrodite";
const HASH_SIZE: usize = 20;

type Bytes = Zeroizing<Vec<u8>>;

pub(super) fn open(bytes: &[u8], password: &str) -> Result<Store, OpenError> {
    let password = Bytes::new(password.encode_utf16().flat_map(u16::to_be_bytes).collect());
    let mut reader = Reader(bytes);
    let (_magic, version, count) = (reader.number()?, reader.number()?, reader.number()?);
    if !matches!(version, 1 | 2) {
        return Err(OpenError::Damaged);
    }
    let mut store = Store::default();
    for index in 0..count {
        let (kind, alias, _created) = (reader.number()?, reader.text()?, reader.take(8)?);
        let (key_id, certificates) = match kind {
            KEY_ENTRY => {
                let key_id = Some(Any::new(Tag::OctetString, index.to_be_bytes())?);
                let alias = Some(String::from_utf8_lossy(alias).into_owned());
                match decrypt(reader.block()?, &password)? {
                    Some(der) => {
                        store.keys.push(Entry { der, alias, key_id: key_id.clone(), is_trusted: false })
                    }
                    None => store.has_locked_keys = true,
                }
                (key_id, reader.number()?)
            }
            TRUSTED_ENTRY => (None, 1),
            _ => return Err(OpenError::Damaged),
        };
        for _ in 0..certificates {
            if version == 2 {
                let _certificate_type = reader.text()?;
            }
            let (der, is_trusted) = (reader.block()?.to_vec().into(), key_id.is_none());
            store.certificates.push(Entry { der, alias: None, key_id: key_id.clone(), is_trusted });
        }
    }
    let content = &bytes[..bytes.len() - reader.0.len()];
    let checksum = Sha1::new().chain_update(&*password).chain_update(CHECKSUM_WORDS).chain_update(content);
    if checksum.finalize()[..] != *reader.take(HASH_SIZE)? {
        return Err(OpenError::Password);
    }
    Ok(store)
}

/// The PKCS#8 key, or `None` if it has another password.
///
/// The data is a salt, the key masked by a chain of hashes that starts from the salt, and a hash of the key.
fn decrypt(der: &[u8], password: &[u8]) -> Result<Option<Bytes>, OpenError> {
    let AlgorithmAndData { algorithm, data } = AlgorithmAndData::from_der(der)?;
    if algorithm.oid != KEY_PROTECTOR {
        return Err(OpenError::Unsupported(algorithm.oid));
    }
    let (salt, rest) = data.as_bytes().split_first_chunk::<HASH_SIZE>().ok_or(OpenError::Damaged)?;
    let (masked, check) = rest.split_last_chunk::<HASH_SIZE>().ok_or(OpenError::Damaged)?;
    let hash = |data: &[u8]| {
        <[u8; HASH_SIZE]>::from(Sha1::new().chain_update(password).chain_update(data).finalize())
    };
    let mask = std::iter::successors(Some(hash(salt)), |last| Some(hash(last))).flatten();
    let key = Bytes::new(masked.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect());
    Ok((hash(&key) == *check).then_some(key))
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, size: usize) -> Result<&'a [u8], OpenError> {
        self.0.split_off(..size).ok_or(OpenError::Damaged)
    }

    fn unsigned(&mut self, size: usize) -> Result<u32, OpenError> {
        Ok(self.take(size)?.iter().fold(0, |number, &byte| number << 8 | u32::from(byte)))
    }

    fn number(&mut self) -> Result<u32, OpenError> {
        self.unsigned(4)
    }

    fn text(&mut self) -> Result<&'a [u8], OpenError> {
        self.unsigned(2).and_then(|size| self.take(size as usize))
    }

    fn block(&mut self) -> Result<&'a [u8], OpenError> {
        self.number().and_then(|size| self.take(size as usize))
    }
}
