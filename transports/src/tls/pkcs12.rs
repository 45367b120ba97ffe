//! Reads the keys and certificates of a PKCS#12 store (RFC 7292).
//!
//! The crates that do this either depend on pre-releases or drop the certificates of OpenSSL's trust stores.

use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit, block_padding::Pkcs7};
use der::{
    Decode, Encode, Sequence,
    asn1::{Any, BmpString, ObjectIdentifier as Oid, OctetString},
};
use hmac::{
    Mac, SimpleHmac,
    digest::{Digest, block_api::BlockSizeUser},
};
use pkcs8::{pkcs5::pbes2, spki::AlgorithmIdentifierOwned as Algorithm};
use secrecy::zeroize::Zeroizing;
use sha1::Sha1;

const DATA: Oid = Oid::new_unwrap("1.2.840.113549.1.7.1");
const ENCRYPTED_DATA: Oid = Oid::new_unwrap("1.2.840.113549.1.7.6");
const KEY_BAG: Oid = Oid::new_unwrap("1.2.840.113549.1.12.10.1.1");
const ENCRYPTED_KEY_BAG: Oid = Oid::new_unwrap("1.2.840.113549.1.12.10.1.2");
const CERTIFICATE_BAG: Oid = Oid::new_unwrap("1.2.840.113549.1.12.10.1.3");
const FRIENDLY_NAME: Oid = Oid::new_unwrap("1.2.840.113549.1.9.20");
const LOCAL_KEY_ID: Oid = Oid::new_unwrap("1.2.840.113549.1.9.21");
const JAVA_TRUSTED_USAGE: Oid = Oid::new_unwrap("2.16.840.1.113894.746875.1.1");
const SHA1_WITH_3DES: Oid = Oid::new_unwrap("1.2.840.113549.1.12.1.3");
const SHA1_WITH_RC2_40: Oid = Oid::new_unwrap("1.2.840.113549.1.12.1.6");

/// Bounds on one key derivation, so that a damaged count cannot stall loading. Tools use 2,048 to 600,000.
const MAX_ITERATIONS: u32 = 1_000_000;
const MAX_SCRYPT_BYTES: u128 = 1 << 30;

type Bytes = Zeroizing<Vec<u8>>;

#[derive(Debug, thiserror::Error)]
pub(super) enum OpenError {
    #[error("the password is wrong")]
    Password,
    #[error("{0}")]
    Malformed(#[from] der::Error),
    #[error("its entries cannot be read")]
    Damaged,
    #[error("it uses the algorithm {0}")]
    Unsupported(Oid),
    #[error("its key derivation takes more than {MAX_ITERATIONS} iterations or 1 GiB")]
    TooCostly,
}

/// A certificate or a PKCS#8 key.
pub(super) struct Entry {
    pub der: Bytes,
    pub alias: Option<String>,
    /// A key and its certificate have the same id.
    pub key_id: Option<Any>,
    /// Whether Java takes the certificate for a trusted authority.
    pub is_trusted: bool,
}

#[derive(Default)]
pub(super) struct Store {
    pub keys: Vec<Entry>,
    pub certificates: Vec<Entry>,
    /// Whether a key was left out because it has a password of its own, which JKS allows.
    pub has_locked_keys: bool,
}

impl Store {
    pub fn open(der: &[u8], password: &str) -> Result<Self, OpenError> {
        let pfx = Pfx::from_der(der)?;
        let utf16 = Zeroizing::new(password.encode_utf16().chain([0]).flat_map(u16::to_be_bytes).collect());
        match Self::open_with(&pfx, &Password { utf8: password, utf16 }) {
            // Some tools write an empty password without its terminator.
            Err(OpenError::Password) if password.is_empty() => {
                Self::open_with(&pfx, &Password { utf8: "", utf16: Bytes::default() })
            }
            result => result,
        }
    }

    fn open_with(pfx: &Pfx, password: &Password<'_>) -> Result<Self, OpenError> {
        let safes = pfx.auth_safe.open(password)?;
        if let Some(mac) = &pfx.mac {
            mac.verify(&safes, password)?;
        }
        let mut store = Self::default();
        for safe in Vec::<Content>::from_der(&safes)? {
            for bag in Vec::<SafeBag>::from_der(&safe.open(password)?)? {
                store.add(&bag, password)?;
            }
        }
        Ok(store)
    }

    fn add(&mut self, bag: &SafeBag, password: &Password<'_>) -> Result<(), OpenError> {
        let (list, der) = match bag.kind {
            KEY_BAG => (&mut self.keys, bag.value.to_der()?.into()),
            ENCRYPTED_KEY_BAG => {
                let key: AlgorithmAndData = bag.value.decode_as()?;
                (&mut self.keys, password.decrypt(&key.algorithm, key.data.as_bytes())?)
            }
            CERTIFICATE_BAG => {
                (&mut self.certificates, bag.value.decode_as::<Content>()?.value.value().to_vec().into())
            }
            // Secret keys and the like are of no use to TLS.
            _ => return Ok(()),
        };
        let attributes: Vec<Attribute> = bag.attributes.as_ref().map_or(Ok(Vec::new()), items_of_set)?;
        let find = |kind| {
            let attribute = attributes.iter().find(|attribute| attribute.kind == kind)?;
            items_of_set::<Any>(&attribute.values).ok()?.pop()
        };
        list.push(Entry {
            der,
            alias: find(FRIENDLY_NAME).and_then(|name| Some(name.decode_as::<BmpString>().ok()?.to_string())),
            key_id: find(LOCAL_KEY_ID),
            is_trusted: find(JAVA_TRUSTED_USAGE).is_some(),
        });
        Ok(())
    }
}

/// Reads a SET as a SEQUENCE, because tools do not sort it as DER demands.
fn items_of_set<T: for<'a> Decode<'a, Error = der::Error> + 'static>(set: &Any) -> der::Result<Vec<T>> {
    Any::new(der::Tag::Sequence, set.value())?.decode_as()
}

#[derive(Sequence)]
struct Pfx {
    version: u8,
    auth_safe: Content,
    mac: Option<MacData>,
}

/// A `ContentInfo` or a `CertBag`.
#[derive(Sequence)]
struct Content {
    kind: Oid,
    #[asn1(context_specific = "0")]
    value: Any,
}

impl Content {
    fn open(&self, password: &Password<'_>) -> Result<Bytes, OpenError> {
        match self.kind {
            DATA => Ok(self.value.value().to_vec().into()),
            ENCRYPTED_DATA => {
                let EncryptedData { content, .. } = self.value.decode_as()?;
                password.decrypt(&content.algorithm, content.data.as_bytes())
            }
            other => Err(OpenError::Unsupported(other)),
        }
    }
}

#[derive(Sequence)]
struct EncryptedData {
    version: u8,
    content: EncryptedContent,
}

#[derive(Sequence)]
struct EncryptedContent {
    kind: Oid,
    algorithm: Algorithm,
    #[asn1(context_specific = "0", tag_mode = "IMPLICIT")]
    data: OctetString,
}

#[derive(Sequence)]
struct SafeBag {
    kind: Oid,
    #[asn1(context_specific = "0")]
    value: Any,
    attributes: Option<Any>,
}

#[derive(Sequence)]
struct Attribute {
    kind: Oid,
    values: Any,
}

/// An `EncryptedPrivateKeyInfo` or a `DigestInfo`.
#[derive(Sequence)]
pub(super) struct AlgorithmAndData {
    pub algorithm: Algorithm,
    pub data: OctetString,
}

#[derive(Sequence)]
struct MacData {
    digest: AlgorithmAndData,
    salt: OctetString,
    iterations: Option<u32>,
}

impl MacData {
    fn verify(&self, data: &[u8], password: &Password<'_>) -> Result<(), OpenError> {
        let hash = self.digest.algorithm.oid;
        let verify = match hash.to_string().as_str() {
            "1.3.14.3.2.26" => Self::verify_with::<Sha1>,
            "2.16.840.1.101.3.4.2.1" => Self::verify_with::<sha2::Sha256>,
            "2.16.840.1.101.3.4.2.2" => Self::verify_with::<sha2::Sha384>,
            "2.16.840.1.101.3.4.2.3" => Self::verify_with::<sha2::Sha512>,
            "2.16.840.1.101.3.4.2.4" => Self::verify_with::<sha2::Sha224>,
            "2.16.840.1.101.3.4.2.5" => Self::verify_with::<sha2::Sha512_224>,
            "2.16.840.1.101.3.4.2.6" => Self::verify_with::<sha2::Sha512_256>,
            _ => return Err(OpenError::Unsupported(hash)),
        };
        verify(self, data, password)
    }

    fn verify_with<D: Digest + BlockSizeUser>(
        &self,
        data: &[u8],
        password: &Password<'_>,
    ) -> Result<(), OpenError> {
        let salt = Salt { bytes: self.salt.clone(), iterations: self.iterations.unwrap_or(1) };
        let key = password.derive::<D>(Purpose::Mac, &salt, <D as Digest>::output_size())?;
        let mac = SimpleHmac::<D>::new_from_slice(&key).map_err(|_| OpenError::Password)?;
        mac.chain_update(data).verify_slice(self.digest.data.as_bytes()).map_err(|_| OpenError::Password)
    }
}

#[derive(Sequence)]
struct Salt {
    bytes: OctetString,
    iterations: u32,
}

#[derive(Clone, Copy)]
enum Purpose {
    Key = 1,
    Iv = 2,
    Mac = 3,
}

/// PBES2 takes a password as UTF-8, and PKCS#12's own key derivation takes it as UTF-16.
struct Password<'a> {
    utf8: &'a str,
    utf16: Bytes,
}

impl Password<'_> {
    fn decrypt(&self, algorithm: &Algorithm, data: &[u8]) -> Result<Bytes, OpenError> {
        let parameters = algorithm.parameters.as_ref().ok_or(OpenError::Unsupported(algorithm.oid))?;
        match algorithm.oid {
            pbes2::PBES2_OID => self.decrypt_pbes2(&parameters.decode_as()?, data),
            SHA1_WITH_3DES => self.decrypt_legacy::<des::TdesEde3>(&parameters.decode_as()?, 24, data),
            SHA1_WITH_RC2_40 => self.decrypt_legacy::<rc2::Rc2>(&parameters.decode_as()?, 5, data),
            other => Err(OpenError::Unsupported(other)),
        }
    }

    fn decrypt_pbes2(&self, parameters: &pbes2::Parameters, data: &[u8]) -> Result<Bytes, OpenError> {
        let too_costly = parameters.kdf.pbkdf2().is_some_and(|kdf| kdf.iteration_count > MAX_ITERATIONS)
            || parameters.kdf.scrypt().is_some_and(|kdf| {
                let blocks = u128::from(kdf.block_size) * u128::from(kdf.parallelization);
                128 * blocks * u128::from(kdf.cost_parameter) > MAX_SCRYPT_BYTES
            });
        if too_costly {
            return Err(OpenError::TooCostly);
        }
        parameters.decrypt(self.utf8, data).map(Bytes::new).map_err(|_| OpenError::Password)
    }

    fn decrypt_legacy<C: BlockCipherDecrypt + KeyInit>(
        &self,
        salt: &Salt,
        key_size: usize,
        data: &[u8],
    ) -> Result<Bytes, OpenError> {
        let key = self.derive::<Sha1>(Purpose::Key, salt, key_size)?;
        let iv = self.derive::<Sha1>(Purpose::Iv, salt, C::block_size())?;
        let cipher = cbc::Decryptor::<C>::new_from_slices(&key, &iv).map_err(|_| OpenError::Password)?;
        cipher.decrypt_padded_vec::<Pkcs7>(data).map(Bytes::new).map_err(|_| OpenError::Password)
    }

    /// The key derivation of RFC 7292, appendix B.2.
    fn derive<D: Digest + BlockSizeUser>(
        &self,
        purpose: Purpose,
        salt: &Salt,
        size: usize,
    ) -> Result<Bytes, OpenError> {
        if salt.iterations > MAX_ITERATIONS {
            return Err(OpenError::TooCostly);
        }
        let block = D::block_size();
        let fill_blocks = |bytes: &[u8]| {
            Bytes::new(bytes.iter().copied().cycle().take(bytes.len().next_multiple_of(block)).collect())
        };
        let mut input =
            Bytes::new([&fill_blocks(salt.bytes.as_bytes())[..], &fill_blocks(&self.utf16)].concat());
        let mut output = Bytes::default();
        while output.len() < size {
            let first = D::new().chain_update(vec![purpose as u8; block]).chain_update(&*input).finalize();
            let hash = (1..salt.iterations).fold(first, |hash, _| D::digest(hash));
            output.extend_from_slice(&hash);
            // Each block of the input grows by the repeated hash plus one, as big-endian numbers.
            for chunk in input.chunks_mut(block) {
                let mut carry = 1;
                for (byte, addend) in chunk.iter_mut().zip(fill_blocks(&hash).iter()).rev() {
                    [carry, *byte] = (u16::from(*byte) + u16::from(*addend) + u16::from(carry)).to_be_bytes();
                }
            }
        }
        output.truncate(size);
        Ok(output)
    }
}
